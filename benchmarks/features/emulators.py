"""The cases of fitting, predicting and checking emulators."""

import numpy as np

import discframe as df
from benchmarks.features.setups import (
    SPACE,
    case,
    lake,
    runs_of,
)
from discframe_adapters import FunctionSimulator


def _emulating(emulator, runs):
    points = df.sobol(SPACE, 1000, seed=1)
    return lambda: emulator.fit(runs).predict(points).sd


@case("runs", 100)
def bayes_linear(count):
    return _emulating(df.BayesLinearEmulator(), runs_of(count, 2))


@case("outputs", 10)
def bayes_linear_outputs(outputs):
    return _emulating(df.BayesLinearEmulator(), runs_of(100, outputs))


@case("points", 20_000)
def predict(count):
    fitted, points = df.BayesLinearEmulator().fit(runs_of(100)), df.sobol(SPACE, count)
    return lambda: fitted.predict(points).sd


@case("runs", 40, least=15)
def gpy(count):
    return _emulating(df.GPyEmulator(), runs_of(count, 1))


@case("runs", 200)
def stochastic(count):
    design = SPACE.array(df.sobol(SPACE, count // 5)).repeat(5, axis=0)
    return _emulating(df.StochasticEmulator(), lake(2, noise=1).run(design))


@case("outputs", 2000)
def field(outputs):
    return _emulating(df.FieldEmulator(), runs_of(60, outputs))


@case("coarse runs", 100)
def multi_fidelity(count):
    return _emulating(df.MultiFidelityEmulator(runs_of(count, 1, start=90)), runs_of(20, 1))


@case("runs", 50)
def constrained(count):
    known = df.KnownFormEmulator(mean=lambda inputs: inputs["level"])
    return _emulating(df.BoundedEmulator(lower=-10, emulator=known), runs_of(count, 1))


@case("runs", 50)
def symmetric(count):
    even = FunctionSimulator(lambda swing, **rest: {"y": np.cos(swing - 5) * rest["rate"]}, SPACE)
    runs = even.run(df.sobol(SPACE, count))
    return _emulating(df.SymmetricEmulator([{"swing": "mirror(swing)"}]), runs)


@case("fresh runs", 200)
def diagnose(count):
    fitted = df.BayesLinearEmulator().fit(runs_of(60))
    fresh = lake(4).run(df.sobol(SPACE, count, seed=1))
    return lambda: df.diagnose(fitted, fresh).to_dataset()


@case("outputs", 4)
def sensitivity(outputs):
    fitted = df.BayesLinearEmulator().fit(runs_of(60, outputs))
    return lambda: (df.sensitivity(fitted), df.main_effects(fitted))
