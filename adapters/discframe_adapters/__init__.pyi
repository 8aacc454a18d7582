from .function import FunctionSimulator as FunctionSimulator
from .ode.simulator import ODESimulator as ODESimulator
from .program.formats import read_number as read_number
from .program.outputs import OutputFile as OutputFile
from .program.simulator import SubprocessSimulator as SubprocessSimulator
from .registry import adapter_names as adapter_names
from .registry import load_adapter as load_adapter
from .umbridge import UMBridgeSimulator as UMBridgeSimulator
