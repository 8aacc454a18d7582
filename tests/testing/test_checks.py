import subprocess
import sys
import threading
from contextlib import nullcontext

import numpy as np
import pytest
import xarray as xr
from attrs import evolve
from scipy import stats

import discframe as df
from discframe import testing
from discframe_adapters import FunctionSimulator, ODESimulator

SPACE = df.ParameterSpace({"a": (1, 2), "b": (1, 2)})
TIME = np.arange(1, 4)


def problems(check, *arguments, **options):
    with pytest.raises(testing.ConformanceError) as caught:
        check(*arguments, **options)
    assert isinstance(caught.value, AssertionError)
    return caught.value.problems


def only(advice, check, *arguments):
    (problem,) = problems(check, *arguments)
    assert advice in problem


def subclass(base, method, function, **attributes):
    return type("Mine", (base,), {method: lambda _, *given: function(*given), **attributes})()


def simulator(function=lambda x, s, seed: x["a"] * TIME + x["b"] + s["c"], **attributes):
    attributes = {"space": SPACE, "settings": {"c": 1.0}, "coords": {"time": TIME}} | attributes
    return subclass(df.Simulator, "simulate", lambda *g: {"y": function(*g)}, **attributes)


def total(x, s):
    return x["a"] + x["b"] + s["c"]


def fresh():
    return np.random.default_rng().normal()


@pytest.fixture(scope="module")
def ode():
    def rates(time, state, a, b, inflow=0.5):
        return [inflow - a * state[0] / b]

    return ODESimulator(rates, SPACE, {"mass": 3.0}, np.arange(4.0))


def test_the_built_in_simulators_pass(decay, ode):
    testing.check_simulator(decay.simulator())
    assert decay.runs <= 15
    testing.check_simulator(ode)
    testing.check_simulator(FunctionSimulator(lambda a, b, rng: a + b + rng.normal(), SPACE))


@pytest.mark.parametrize(
    ("function", "attributes", "advice"),
    [
        (
            lambda x, s, seed: total(x, s) + fresh(),
            {"stochastic": True},
            "randomness from the seed",
        ),
        (lambda x, s, seed: total(x, s) + seed, {}, "Set stochastic = True"),
        (lambda x, s, seed: total(x, s), {"stochastic": True}, "the seed changes nothing"),
        (lambda x, s, seed: x["a"] + x["b"], {}, "setting 'c' changes no output"),
        (lambda x, s, seed: x["a"] + s["c"] + seed, {"stochastic": True}, "input 'b' changes no"),
        (lambda x, s, seed: total(x, s).cumsum(), {"vectorised": True}, "made in a batch"),
        (lambda x, s, seed: 1 / 0, {}, "ZeroDivisionError"),
        (lambda x, s, seed: 1, {"space": None}, "Set its attribute space"),
    ],
)
def test_a_broken_simulator(function, attributes, advice):
    only(advice, testing.check_simulator, simulator(function, **attributes))


def test_every_problem_is_listed_and_some_can_be_excused():
    broken = simulator(lambda x, s, seed: x["a"])
    broken.lock = threading.Lock()
    assert len(problems(testing.check_simulator, broken)) == 3
    (problem,) = problems(testing.check_simulator, broken, ignore=["b", "c"])
    assert "Workers need a copy" in problem


def test_a_simulator_that_writes_to_its_defaults():
    def overwrite(x, s, seed):
        s["c"][0] = 0
        return x["a"] + x["b"] + s["c"][1]

    only(
        "Copy a setting", testing.check_simulator, simulator(overwrite, settings={"c": np.ones(2)})
    )


def test_a_class_is_not_an_instance():
    with pytest.raises(df.InputError, match="an instance"):
        testing.check_emulator(df.BayesLinearEmulator)


def test_the_built_in_perturbations_pass(ode):
    every = [
        df.FixedParameter("inflow", stats.norm(1, 0.1)),
        df.InitialCondition("mass", stats.norm(3, 0.1)),
        df.TimeVarying("a", relative_sd=0.1, timescale=1.0),
        df.StateNoise("mass", relative_sd=0.1),
        df.SolverTolerance(),
    ]
    for each in [*every, df.Combined(every)]:
        testing.check_perturbation(each, ode)


@pytest.mark.parametrize(
    ("draw", "advice"),
    [
        (lambda n, rng: {"c": stats.norm().rvs(n)}, "random_state=rng"),
        (lambda n, rng: {"c": np.random.default_rng(1).normal(size=n)}, "a seed of its own"),
        (lambda n, rng: {"c": np.full(n, rng.normal())}, "independent draws"),
        (lambda n, rng: {"c": [np.sin] * n}, "not plain data"),
        (lambda n, rng: {"c": rng.normal()}, "needs the shape"),
        (lambda n, rng: {"d": rng.normal(size=n)}, "no setting 'd'"),
        (lambda n, rng: rng.normal(size=n), "must return a dict"),
    ],
)
def test_a_broken_perturbation(draw, advice):
    broken = subclass(df.Perturbation, "draw", lambda n, rng, defaults: draw(n, rng))
    only(advice, testing.check_perturbation, broken, simulator())


@pytest.mark.parametrize("kind", ["BayesLinearEmulator", "StochasticEmulator", "GPyEmulator"])
def test_the_built_in_emulators_pass(kind):
    testing.check_emulator(getattr(df, kind)())


def kernel(x, y):
    return np.exp(-((x[:, None] - y) ** 2).sum(axis=-1))


def flat(x, mean=0.0, variance=1.0):
    return np.full(len(x), mean), np.full(len(x), variance)


def emulator(**methods):
    def fit(training):
        given = {"predict": flat, "covariance": kernel} | methods
        return type("Flat", (df.Surface,), {k: staticmethod(f) for k, f in given.items()})()

    return subclass(df.Emulator, "fit_output", fit)


@pytest.mark.parametrize(
    ("methods", "advice"),
    [
        ({"predict": lambda x: flat(x, 0, -1)}, "negative variance"),
        ({"predict": lambda x: (x, x)}, "two finite arrays"),
        ({"predict": lambda x: flat(x, x.mean())}, "depends on the other points"),
        ({"predict": lambda x: flat(x, fresh())}, "Fitting the same runs twice"),
        ({"covariance": lambda x, y: 2 * kernel(x, y)}, "at odds with its variance"),
        ({"covariance": lambda x, y: 2 - kernel(x, y)}, "positive semi-definite"),
        ({"covariance": lambda x, y: kernel(y, x)}, "a row for each of inputs"),
        ({"envelope": lambda x: flat(x, 0, 0.5)}, "envelope does not contain"),
        ({"scatter": lambda x: -x[:, 0]}, "scatter must"),
        ({"held_out": lambda: 1 / 0}, "held_out raised ZeroDivisionError"),
    ],
)
def test_a_broken_emulator(methods, advice):
    testing.check_emulator(emulator())
    assert advice in problems(testing.check_emulator, emulator(**methods))[0]


@pytest.mark.parametrize(
    ("reality", "advice"),
    [
        (lambda x, p: p.plus(sd=np.arange(len(p.layout))), "which others are asked"),
        (lambda x, p: p.plus(sd=[1, 2, 3]), "never by its position"),
        (lambda x, p: p.plus(sd=x["a"].mean()), "other points asked"),
        (lambda x, p: df.Moments.exact(p.layout, p.means).plus(sd=1), "drops the emulator's"),
        (lambda x, p: evolve(p, reducible=0 * p.means), "forgets which variance"),
        (lambda x, p: evolve(p, variances=p.variances + 1), "at odds with its variance"),
        (lambda x, p: p.plus(fresh()), "two answers"),
        (lambda x, p: p.plus(sd=np.nan), "not finite"),
        (lambda x, p: p.means, "must return Moments"),
    ],
)
def test_a_broken_discrepancy(reality, advice):
    broken = subclass(df.Discrepancy, "reality", reality)
    only(advice, testing.check_discrepancy, broken, simulator())


def test_the_built_in_analyses_and_discrepancies_pass(decay):
    external = df.ExternalDiscrepancy(sd=1, relative_sd=0.1, mean=2, scale=0.9)
    study = df.Study(decay.simulator(), decay.observed)
    varied = [df.FixedParameter("initial", stats.norm(103, 4))]
    assess = df.DiscrepancyAssessment(varied, external, inputs=6, draws=10)
    for analysis in (df.HistoryMatch(external, waves=1), df.Pipeline([assess, df.Forecast()])):
        testing.check_analysis(analysis, study)
    total = assess.run(study).discrepancy
    for discrepancy in (external, total.internal, total):
        testing.check_discrepancy(discrepancy, decay.simulator())


def wasteful(study):
    study.simulate({"a": [1.5], "b": [1.5]})
    return study


def meddling(study):
    study.results["mine"] = 1
    return study


@pytest.mark.parametrize(
    ("apply", "advice"),
    [
        (lambda s: s.replace(runs=s.runs.take(slice(1))), "loses runs"),
        (wasteful, "does not keep"),
        (meddling, "changed the study"),
        (lambda s: s.noting("Done.", x=xr.DataArray(fresh())), "different results"),
        (lambda s: df.Study(s.simulator, runs=s.runs), "loses the study's findings"),
        (lambda s: None, "must return the next Study"),
    ],
)
def test_a_broken_analysis(apply, advice):
    study = df.Study(simulator()).simulate(df.latin_hypercube(SPACE, 3))
    only(advice, testing.check_analysis, subclass(df.Analysis, "apply", apply), study)


class Widening(df.Discrepancy):
    def __init__(self, sd):
        self.sd = sd

    def reality(self, inputs, prediction):
        return prediction.plus(sd=self.sd() if callable(self.sd) else self.sd)


class Forgetful(Widening):
    def to_stored(self):
        return None

    @classmethod
    def from_stored(cls, _):
        return cls(1.0)


class Nested(df.Emulator):
    def fit_output(self, training):
        class Flat(df.Surface):
            predict, covariance = staticmethod(flat), staticmethod(kernel)

        return Flat()


class Tabulating(df.Analysis):
    def apply(self, study):
        return study.noting("Done.", table=study.runs.inputs.to_dataframe())


@pytest.mark.parametrize(
    ("check", "subject", "others", "advice"),
    [
        (testing.check_discrepancy, Widening(lambda: 2.0), [simulator()], "needs <lambda>"),
        (testing.check_discrepancy, Forgetful(2.0), [simulator()], "not the same after"),
        (testing.check_emulator, Nested(), [], "fit_output.<locals>.Flat"),
        (testing.check_analysis, Tabulating(), [df.Study(simulator())], "needs a DataFrame"),
    ],
)
def test_what_would_not_survive_a_folder(check, subject, others, advice):
    only(advice, check, subject, *others)
    check(subject, *others, stored=False)


@pytest.mark.parametrize(("sd", "passes"), [(2.0, True), (lambda: 2.0, False)])
def test_the_check_of_storing_agrees_with_a_real_folder(tmp_path, sd, passes):
    study = df.Study(simulator(), discrepancy=Widening(sd), folder=tmp_path)
    study.simulate(df.latin_hypercube(SPACE, 2)).save()
    opened = df.Study.open(tmp_path).discrepancy
    with nullcontext() if passes else pytest.raises(df.StoreError):
        opened.apply({}, df.Moments.exact(study.with_outputs_known().layout, np.ones((1, 3))))
    with nullcontext() if passes else pytest.raises(testing.ConformanceError):
        testing.check_discrepancy(Widening(sd), simulator())


def test_pytest_is_not_needed():
    code = "import sys; sys.modules['pytest'] = None; import discframe.testing"
    subprocess.run([sys.executable, "-c", code], check=True)
