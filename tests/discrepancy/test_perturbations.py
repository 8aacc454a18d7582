"""Each kind of perturbation, through each kind of simulator, on a model with known moments.

Each of two groups starts at ``start`` and gains ``gain x rate + rain`` a day for four days. The
output is their total, to which a coarse solver adds an error equal to its tolerance.
"""

import json
import sys

import f90nml
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import discframe as df
from discframe import testing
from discframe_adapters import FunctionSimulator, ODESimulator, SubprocessSimulator

SPACE = df.ParameterSpace({"rate": (0, 5), "uptake": (0, 5), "soil": (0, 5)})
POINT = {"rate": 2.0, "uptake": 3.0, "soil": 1.5}
STEP, TIME = 0.25, np.arange(0, 4.1, 0.25)
WEIGHTS = STEP * np.r_[0.5, np.ones(15), 0.5]  # the trapezium rule
AGES, X = ["young", "middle", "old"], np.arange(5.0)
RAIN = 1 + np.sin(TIME)
VARYING = {"rate": {"time": TIME}, "uptake": {"age": AGES}, "soil": {"x": X, "y": X[:2]}}
DEFAULTS = {"gain": 1.0, "initial_store": 10.0, "noise_store": 0.0, "rain": RAIN, "error": 0.5}
GRIDS = {**VARYING, "rain": {"time": TIME}, "noise_store": {"time": TIME[1:] - STEP / 2}}


def store(rate, uptake, soil, gain, initial_store, noise_store, rain, error):
    steady = 4 * (np.sum(uptake, -1) + np.sum(soil, (-2, -1)) + gain)
    return {"store": initial_store + steady + (rate + rain) @ WEIGHTS + noise_store.sum(-1) + error}


def function(*, vectorised):
    return FunctionSimulator(store, SPACE, settings=DEFAULTS, varying=GRIDS, vectorised=vectorised)


def ode():
    def rates(time, state, rate, uptake, soil, rain, gain=1.0, error=0.5):
        return uptake.sum(axis=0) + soil.sum(axis=(0, 1)) + gain + rate + rain + error / 4

    return ODESimulator(
        rates,
        SPACE,
        {"store": 10},
        [4],
        start=0,
        intervals=16,
        forcing={"rain": {"time": TIME, "values": RAIN}},
        varying={name: VARYING[name] for name in ("uptake", "soil")},
        max_step=4,
    )


class Subclass(df.Simulator):
    space, vectorised = SPACE, True

    def __init__(self):
        self.settings = {
            "gain": 1.0,
            "error": 0.5,
            "initial.store": 10.0,
            "rain": xr.DataArray(RAIN, {"time": TIME}),
            "noise.store": xr.DataArray(np.zeros(16), GRIDS["noise_store"]),
        } | {
            f"variation.{name}": xr.DataArray(1.0, grid, list(grid))
            for name, grid in VARYING.items()
        }

    def simulate(self, inputs, settings, seed):
        given = {name.replace(".", "_"): np.asarray(value) for name, value in settings.items()}
        for name, grid in VARYING.items():
            shared = inputs[name].reshape(-1, *[1] * len(grid))
            given[name] = shared * given.pop(f"variation_{name}")
        return store(**given)


def lognormal_sum(level, weights, sd, correlation):
    """The variance of level x sum(weights x factors)."""
    return level**2 * weights @ np.expm1(sd**2 * correlation) @ weights


def lags(labels):
    return np.abs(np.subtract.outer(labels, labels))


SMOOTH, ROUGH = np.exp(-((lags(TIME) / 1.5) ** 2)), np.exp(-lags(TIME) / 1.5)
SOIL = np.kron(np.exp(-((lags(X) / 2) ** 2)), np.exp(-(lags(X[:2]) ** 2)))
DRIFT, GAIN = (
    df.TimeVarying("rate", relative_sd=0.2, timescale=1.5),
    df.FixedParameter("gain", stats.norm(1.2, 0.3)),
)
DRIFTED = lognormal_sum(2, WEIGHTS, 0.2, SMOOTH)

# The perturbation, and the mean and variance of what it adds to the output.
CASES = {
    "fixed": (GAIN, 0.8, 1.44),
    "fixed by an sd": (df.FixedParameter("gain", sd=0.3), 0, 1.44),
    "fixed by a relative sd": (df.FixedParameter("gain", relative_sd=0.3), 0, 16 * np.expm1(0.09)),
    "subgroups": (
        df.Subgroups("uptake", relative_sd=0.2),
        0,
        lognormal_sum(12, np.ones(3), 0.2, np.eye(3)),
    ),
    "ordered subgroups": (
        df.Subgroups("uptake", relative_sd=0.2, lengths={"age": 2}),
        0,
        lognormal_sum(12, np.ones(3), 0.2, np.exp(-lags(X[:3]) / 2)),
    ),
    "time": (DRIFT, 0, DRIFTED),
    "space": (
        df.SpaceVarying("soil", relative_sd=0.2, lengths={"x": 2, "y": 1}),
        0,
        lognormal_sum(6, np.ones(10), 0.2, SOIL),
    ),
    "state noise": (df.StateNoise("store", sd=0.3), 0, 0.36),
    "resolution": (df.SolverResolution({"error": [0.0, 0.2]}), -0.4, 0.01),
    "start": (df.InitialCondition("store", stats.norm(11, 2)), 1, 4),
    "start by a factor": (df.InitialCondition("store", factor=stats.norm(1, 0.1)), 0, 1),
    "forcing": (
        df.Forcing("rain", sd=0.5, timescale=1.5, smoothness=0.5, signed=True),
        0,
        0.25 * WEIGHTS @ ROUGH @ WEIGHTS,
    ),
    "forcing by factors": (
        df.Forcing("rain", relative_sd=0.2),
        0,
        lognormal_sum(1, WEIGHTS * RAIN, 0.2, np.eye(17)),
    ),
    "ensemble": (df.Alternatives("rain", [RAIN, RAIN + 1], [3, 1]), 1, 3),
    "combined": (df.Combined([GAIN, DRIFT]), 0.8, 1.44 + DRIFTED),
    "twice": (df.Combined([DRIFT, DRIFT]), 0, lognormal_sum(2, WEIGHTS, 0.2, 2 * SMOOTH)),
    "doubled": (df.Scaled(DRIFT, 2), 0, lognormal_sum(2, WEIGHTS, 0.4, SMOOTH)),
    "levels": (df.Scaled(GAIN, [0.5, 2], [2, 1]), 0.8, 1.5 * (1.44 + 0.64) - 0.64),
    "mixture": (df.Mixture([GAIN, DRIFT]), 0.4, (1.44 + 0.64 + DRIFTED) / 2 - 0.16),
}
BASE = 10 + 4 * (9 + 15 + 1) + 8 + WEIGHTS @ RAIN + 0.5
EVERYTHING = df.Combined(
    [CASES[case][0] for case in CASES if case not in ("combined", "levels", "mixture")]
)


def added(simulator, settings):
    count = len(next(iter(settings.values())))
    runs = simulator.run({name: np.full(count, at) for name, at in POINT.items()}, settings)
    assert not runs.failed.any(), runs.errors[0]
    return runs.output_array[:, 0] - BASE


def assert_moments(values, mean, variance):
    """Each is within four standard errors."""
    squares = (values - mean) ** 2
    assert abs(values.mean() - mean) <= 4 * np.sqrt(variance / len(values))
    assert abs(squares.mean() - variance) <= 4 * squares.std() / np.sqrt(len(values)) + 1e-7


@pytest.fixture(scope="module")
def simulators():
    return {"vectorised": function(vectorised=True), "ode": ode(), "subclass": Subclass()}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("kind", ["vectorised", "ode", "subclass"])
def test_the_outputs_have_the_closed_form_bias_and_variance(simulators, kind, case):
    simulator, (perturbation, mean, variance) = simulators[kind], CASES[case]
    testing.check_perturbation(perturbation, simulator)
    count = 1000 if kind == "ode" else 6000
    assert_moments(added(simulator, perturbation.sample(simulator, count)), mean, variance)


@pytest.mark.parametrize("case", CASES)
def test_a_plain_function_gets_what_a_vectorised_one_does(simulators, case):
    plain = function(vectorised=False)
    settings = CASES[case][0].sample(plain, 3)
    np.testing.assert_allclose(
        added(plain, settings), added(simulators["vectorised"], settings), atol=1e-12
    )


NAMES = [*SPACE, *DEFAULTS]
READERS = {
    "templates": lambda path: {
        name: np.loadtxt(block.splitlines())
        for name, block in zip(NAMES, path.read_text().split(";"), strict=True)
    },
    "namelists": lambda path: {k: np.transpose(v) for k, v in f90nml.read(path)["model"].items()},
    "json_file": lambda path: {k: np.array(v) for k, v in json.loads(path.read_text()).items()},
}


@pytest.mark.skipif(sys.platform == "win32", reason="programs need POSIX")
@pytest.mark.parametrize("route", READERS)
def test_every_kind_reaches_a_programs_input_file(simulators, tmp_path, route):
    texts = {
        "templates": ";".join(f"{{{{ {name} }}}}" for name in NAMES),
        "namelists": f"&model {', '.join(f'{name}=0' for name in NAMES)} /\n",
    }
    (tmp_path / "in").write_text(texts.get(route, ""))
    program = SubprocessSimulator(
        ["cp", "in", "seen"],
        SPACE,
        settings=DEFAULTS,
        varying=GRIDS,
        parser=lambda folder: store(**READERS[route](folder / "seen")),
        base=tmp_path,
        **{route: "in"},
    )
    testing.check_perturbation(EVERYTHING, program)
    settings = EVERYTHING.sample(program, 3)
    np.testing.assert_allclose(added(program, settings), added(simulators["vectorised"], settings))
    assert program.run({k: [v] for k, v in POINT.items()}).output_array == pytest.approx(BASE)


def test_an_assessment_of_every_kind_finds_the_total_and_is_stored(simulators, tmp_path):
    kinds = ["fixed", "subgroups", "time", "space", "state noise", "resolution", "start", "forcing"]
    parts, means, variances = zip(*(CASES[kind] for kind in kinds), strict=True)
    point = {name: [at] for name, at in POINT.items()}
    assessment = df.DiscrepancyAssessment([df.Combined(parts)], inputs=point, draws=2000)
    assessment.run(df.Study(simulators["vectorised"], folder=tmp_path))
    moments = df.Study.open(tmp_path).discrepancy.moments(point)
    sd = np.sqrt(sum(variances))
    assert moments.mean["store"].item() == pytest.approx(sum(means), abs=4 * sd / np.sqrt(2000))
    assert moments.sd["store"].item() == pytest.approx(sd, rel=4 / np.sqrt(4000))
