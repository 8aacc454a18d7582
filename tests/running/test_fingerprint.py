import subprocess
import sys
from pathlib import Path

import pytest

from discframe import ParameterSpace
from discframe.running.fingerprint import fingerprint
from discframe_adapters import FunctionSimulator

SOURCE = '''
import functools
import numpy as np
from scipy import interpolate, stats

DATA = "/project/data.csv"
TABLE = {"gain": 2.0, "kinds": {"x", "y", "z"}}
GRID = np.arange(3.0)
CURVE = interpolate.CubicSpline([0, 1, 2], [0, 1, 4])
SPREAD = stats.norm(0, 1)
calls, tally, total = [], {"n": 0}, 0

@functools.cache
def helper(a):
    return a + 1

class Part:
    def __init__(self, size):
        self.size, self.used = size, 0

    def apply(self, a):
        self.used += 1
        return self.size * a

def make(power):
    part = Part(3)

    def model(a, offset=0.5):
        """What it does."""
        global total
        calls.append(a)
        tally["n"] += 1
        total += 1
        scale = sum(each * TABLE["gain"] for each in GRID) + len(DATA)
        return helper(a) ** power * scale + part.apply(offset) + CURVE(a) + SPREAD.cdf(a)

    return model

model = make(2)
'''


def simulator_of(source=SOURCE, upper=1, **options):
    names = {"__name__": "notebook"}
    exec(source, names)
    return FunctionSimulator(names["model"], ParameterSpace({"a": (0, upper)}), **options)


def digest(simulator, project="/project"):
    return fingerprint(simulator, Path(project))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("** power *", "** power /"),
        ("offset=0.5", "offset=0.6"),
        ("make(2)", "make(3)"),
        ("a + 1", "a + 2"),
        ('"gain": 2.0', '"gain": 2.1'),
        ("arange(3.0)", "arange(4.0)"),
        ("[0, 1, 4]", "[0, 1, 5]"),
        ("norm(0, 1)", "norm(0, 2)"),
        ("stats.norm", "stats.cauchy"),
        ("Part(3)", "Part(4)"),
        ("self.size * a", "self.size + a"),
        ("each * TABLE", "each + TABLE"),
        ("data.csv", "other.csv"),
    ],
)
def test_whatever_the_outputs_depend_on_changes_it(old, new):
    assert digest(simulator_of(SOURCE.replace(old, new))) != digest(simulator_of())


def test_comments_ranges_counters_and_the_projects_place_do_not():
    expected = digest(simulator_of())
    edited = simulator_of(
        "# A comment.\n" + SOURCE.replace("What it does.", "More."), upper=2, fast=True
    )
    assert not edited.run({"a": [0.5]}).failed.any()
    assert digest(edited) == expected
    assert digest(simulator_of(SOURCE.replace("/project", "/moved")), "/moved") == expected
    assert digest(simulator_of(version="v2")) != expected


def test_it_is_the_same_in_another_process_and_follows_the_users_modules(tmp_path):
    (tmp_path / "main.py").write_text(
        SOURCE
        + """
import pathlib, physics
from discframe import ParameterSpace
from discframe.running.fingerprint import fingerprint
from discframe_adapters import FunctionSimulator

def whole(a):
    import late
    return physics.force(model(a)) + late.VALUE

print(fingerprint(FunctionSimulator(whole, ParameterSpace({"a": (0, 1)})), pathlib.Path.cwd()))
"""
    )

    def printed(constant, value):
        (tmp_path / "physics.py").write_text(
            f"G = {constant}\ndef force(mass):\n    return G * mass\n"
        )
        (tmp_path / "late.py").write_text(f"VALUE = {value}\n")
        return subprocess.check_output([sys.executable, "-B", "main.py"], cwd=tmp_path)

    first = printed(9.8, 1)
    assert printed(9.8, 1) == first != printed(1.6, 1)
    assert printed(9.8, 2) != first


@pytest.mark.parametrize(
    "source",
    [
        "P = {'k': K}\ndef model(a):\n    P['a'] = a\n    return P['k'] * a",
        "P = {'k': K}\ndef model(a):\n    P.update(a=a)\n    return P['k'] * a",
        "import pandas\nF = pandas.Series([K])\ndef model(a):\n    return F.add(a)",
        "level = K\ndef model(a):\n    global level\n    level += 1\n    return level",
        "import numpy\nR = numpy.random.default_rng(K)\ndef model(a):\n    return R.random()",
        "class C:\n    space = K\ndef model(a):\n    return C.space",
        "class C:\n    def __getitem__(self, a):\n        return K\nmodel = lambda a: C()[a]",
        "class C:\n    def __init__(self, s):\n        self.s = s\n    def __call__(self, a):\n"
        "        self.s += a\n        return self.s\nmodel = C(K)",
    ],
)
def test_state_that_is_written_still_counts_if_it_is_read(source):
    assert len({digest(simulator_of(source.replace("K", value))) for value in "25"}) == 2
