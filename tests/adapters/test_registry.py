import subprocess
import sys

import pytest

import discframe_adapters
from discframe import InputError, ParameterSpace
from discframe_adapters import adapter_names, load_adapter

MODULE = """
from discframe import Simulator

class Doubler(Simulator):
    def __init__(self, space):
        self.space = space

    def simulate(self, inputs, settings, seed):
        return {"y": 2 * inputs["x"]}
"""
POINTS = """
[discframe.adapters]
doubler = small_adapter:Doubler
broken = small_adapter:Absent
stranger = pathlib:Path
ode = small_adapter:Doubler
"""


@pytest.fixture
def _distribution(tmp_path, monkeypatch):
    (tmp_path / "small_adapter.py").write_text(MODULE)
    (info := tmp_path / "small_adapter-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: small-adapter\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(POINTS)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("small_adapter", None)


@pytest.mark.parametrize("name", ["Function", "ODE", "Subprocess", "UMBridge"])
def test_ours_are_registered(name):
    assert load_adapter(name.lower()) is getattr(discframe_adapters, f"{name}Simulator")


@pytest.mark.usefixtures("_distribution")
def test_another_packages_adapter_is_listed_and_runs():
    assert {"doubler", "subprocess"} <= set(adapter_names())
    assert "small_adapter" not in sys.modules
    simulator = load_adapter("doubler")(ParameterSpace({"x": (0, 5)}))
    assert simulator.run({"x": [2]}).outputs["y"].item() == 4


@pytest.mark.usefixtures("_distribution")
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("subproces", "Did you mean 'subprocess'"),
        ("broken", "Cannot load .* small_adapter:Absent"),
        ("stranger", "not a Simulator"),
        ("ode", "Several packages"),
    ],
)
def test_what_cannot_be_loaded_is_explained(name, message):
    with pytest.raises(InputError, match=message):
        load_adapter(name)


def test_the_import_loads_no_adapter():
    code = "import sys, discframe_adapters; assert not {'numpy', 'jinja2'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)
