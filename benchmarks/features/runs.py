"""The cases of designs, running, storing and tables."""

from functools import partial

import numpy as np
import pandas as pd

import discframe as df
from benchmarks.features.setups import (
    EXTERNAL,
    SPACE,
    case,
    lake,
    matched,
    observed,
)
from discframe import tables
from discframe_adapters import FunctionSimulator, ODESimulator, SubprocessSimulator


@case("points", 200)
def latin_hypercube(count):
    return lambda: df.latin_hypercube(SPACE, count)


@case("points", 10_000)
def sobol(count):
    return lambda: df.sobol(SPACE, count)


@case("points", 2)
def entropy_design(count):
    return partial(df.entropy_design, matched().region, count)


def _simulating(simulator, count, folder=None):
    return partial(df.Study(simulator, folder=folder).simulate, df.sobol(SPACE, count))


def _function():
    return FunctionSimulator(lambda rate, level, swing, pace: {"y": rate * level}, SPACE)


def _ode():
    def rates(time, mass, rate, level, swing, pace):
        return rate * (level - mass) + swing * np.cos(pace * time)

    return ODESimulator(rates, SPACE, {"mass": 100}, np.arange(13))


def _program():
    echo = ["echo", "y = {{ rate * level + swing * pace }}"]
    return SubprocessSimulator(echo, SPACE, outputs="stdout")


@case("runs", 2000)
def function(count):
    return _simulating(_function(), count)


@case("runs", 2000)
def function_in_folder(count):
    return _simulating(_function(), count, "study")


@case("runs", 2000)
def ode(count):
    return _simulating(_ode(), count)


@case("runs", 2000)
def ode_in_folder(count):
    return _simulating(_ode(), count, "study")


@case("runs", 20)
def program(count):
    return _simulating(_program(), count)


@case("runs", 20)
def program_in_folder(count):
    return _simulating(_program(), count, "study")


@case("runs", 2000)
def runs_recalled(count):
    _simulating(_function(), count, "study")()
    return _simulating(_function(), count, "study")


@case("outputs", 10, least=2)
def study_open(outputs):
    start = observed(lake(outputs))
    df.HistoryMatch(EXTERNAL, runs=30, waves=1).run(
        df.Study(start.simulator, start.observations, folder="study")
    )
    return lambda: df.Study.open("study").region.volume


def _table(rows):
    outputs = pd.DataFrame(np.random.default_rng(0).random((rows, 16))).add_prefix("y")
    return df.sobol(SPACE, rows).to_dataframe().join(outputs)


@case("rows", 2000)
def write_table(rows):
    return partial(tables.write_table, "runs.csv", _table(rows))


@case("rows", 2000)
def read_runs(rows):
    tables.write_table("runs.csv", _table(rows))
    return partial(tables.read_runs, "runs.csv", SPACE)


@case("rows", 2000)
def read_observations(rows):
    hours = pd.date_range("2020", periods=rows, freq="h")
    pd.DataFrame({"time": hours, "level": np.arange(rows) / 7}).to_csv("seen.csv", index=False)
    return partial(tables.read_observations, "seen.csv", sd=1)
