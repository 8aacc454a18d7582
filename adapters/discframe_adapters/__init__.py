"""Ways to present a model to discframe as a Simulator."""

from discframe_adapters.function import FunctionSimulator
from discframe_adapters.ode import ODESimulator

__all__ = ["FunctionSimulator", "ODESimulator"]
