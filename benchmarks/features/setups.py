"""Cheap simulators, and the studies from which the cases start."""

from functools import cache

import numpy as np
import xarray as xr
from scipy import stats

import discframe as df
from discframe_adapters import FunctionSimulator

RANGES = {"rate": (0.1, 1), "level": (5, 30), "swing": (0, 10), "pace": (1, 3)}
SPACE = df.ParameterSpace(RANGES)
TRUTH = {"rate": 0.4, "level": 15.0, "swing": 4.0, "pace": 2.0}
EXTERNAL = df.ExternalDiscrepancy(relative_sd=0.05)
SOURCES = [
    df.FixedParameter("initial", stats.norm(103, 4)),
    df.FixedParameter("drift", stats.norm(0, 0.2)),
]


def case(grows=None, size=None, least=1):
    """Mark a function that takes a size, prepares in an empty folder, and returns what to time.

    Args:
        grows: What the size counts, if the feature has one.
        size: The usual size.
        least: The smallest size that makes sense.
    """

    def mark(function):
        function.grows, function.size, function.least = grows, size, least
        return function

    return mark


def lake(outputs=10, noise=0.0, start=100.0, fast=False):
    """A vectorised simulator of a mass that decays and swings, at ``outputs`` times."""
    time = np.linspace(0, 5, outputs + 1)[1:]

    def mass(rate, level, swing, pace, initial=start, drift=0.0):
        decay = np.exp(-np.outer(time, rate))
        seasons = swing * np.sin(np.outer(time, pace) / 2)
        return {"mass": (level + (initial - level) * decay + seasons + np.outer(time, drift)).T}

    def noisy(rate, level, swing, pace, rng):
        return {"mass": rng.normal(mass(rate, level, swing, pace)["mass"], noise)}

    function = noisy if noise else mass
    return FunctionSimulator(function, SPACE, vectorised=True, fast=fast, coords={"time": time})


def runs_of(count, outputs=4, **options):
    """Runs of the lake at a Sobol design."""
    return lake(outputs, **options).run(df.sobol(SPACE, count))


def observed(simulator, sd=1.0):
    """A study in which the first half of the lake's times were observed."""
    mass = simulator.run(TRUTH).outputs["mass"].isel(run=0, drop=True)
    return df.Study(simulator, df.Observations(mass[: mass.size // 2], sd))


@cache
def matched(outputs=10, runs=60):
    """The lake after two waves."""
    return df.HistoryMatch(EXTERNAL, runs=runs, waves=2).run(observed(lake(outputs)))


@cache
def assessed(outputs=10):
    """The same, with two sources of discrepancy measured."""
    return df.DiscrepancyAssessment(SOURCES, EXTERNAL, inputs=12, draws=30).run(matched(outputs))


@cache
def finished(outputs=10):
    """The same, with a forecast."""
    return df.Forecast().run(assessed(outputs))


def counted():
    """A study of eight noisy weekly counts, with two inputs."""
    weeks = {"week": np.arange(8)}

    def cases(start, growth, rng):
        return {"cases": rng.poisson(start[:, None] * np.exp(np.outer(growth, weeks["week"])))}

    space = df.ParameterSpace({"start": (1, 20), "growth": (0, 0.5)})
    simulator = FunctionSimulator(cases, space, vectorised=True, fast=True, coords=weeks)
    counts = xr.DataArray([4, 7, 8, 14, 13, 25, 29, 44], weeks, name="cases")
    return df.Study(simulator, df.Observations(counts, sd=0))


def gauged(count):
    """A study of a level that reverts to zero, seen with error at ``count`` times."""

    class Level(df.SDEModel):
        space = df.ParameterSpace({"rate": (0.1, 2)})
        times = np.arange(count) / 2
        step = 0.5

        def initial(self, inputs, noise):
            return {"level": noise.normal()}

        def drift(self, state, time, inputs):
            return {"level": -inputs["rate"] * state["level"]}

        def diffusion(self, state, time, inputs):
            return {"level": 0.4}

        def observe(self, state, time, inputs):
            return {"gauge": state["level"]}

    gauge = Level().sample({"rate": 0.7})["gauge"] + np.random.default_rng(0).normal(0, 0.5, count)
    return df.Study(Level(), df.Observations(gauge, sd=0.5))
