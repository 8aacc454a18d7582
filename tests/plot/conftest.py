"""Small studies, each awkward in its own way, and a check that a figure is fit to print."""

from itertools import combinations

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot
from scipy import stats

from discframe import (
    ControlChoice,
    Derived,
    DiscrepancyAssessment,
    DiscrepancyScaling,
    ExternalDiscrepancy,
    FixedParameter,
    Forecast,
    HistoryMatch,
    Observations,
    Parameter,
    ParameterSpace,
    Pipeline,
    Posterior,
    Study,
)
from discframe_adapters import FunctionSimulator

mpl.use("agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def _studied(model, space, observed, *, outputs=None, derived=()):
    simulator = FunctionSimulator(model, ParameterSpace(space), vectorised=True, fast=True)
    sources = [
        FixedParameter("start", stats.norm(101, 3)),
        FixedParameter("drift", stats.norm(0, 0.02)),
    ]
    external = ExternalDiscrepancy(relative_sd=0.02)
    steps = [
        HistoryMatch(ExternalDiscrepancy(relative_sd=0.15), runs=60),
        DiscrepancyAssessment(sources, external, inputs=6, draws=30, form="average"),
        HistoryMatch(runs=1),
        Forecast(outputs, inputs=12),
    ]
    return Pipeline(steps).run(Study(simulator, observed, seed=1, derived=derived))


def _mass(rate, start, drift, time):
    rate, start, drift = (
        xr.DataArray(v, dims="run") for v in np.broadcast_arrays(rate, start, drift)
    )
    return start * np.exp(-(rate + drift) * time)


def make_decay():
    """One input, and one series with units."""
    time = xr.DataArray(np.arange(1, 7), dims="time", attrs={"units": "h"})

    def model(rate, start=100.0, drift=0.0):
        mass = _mass(rate, start, drift, time).drop_attrs().assign_attrs(units="kg")
        return xr.Dataset({"mass": mass}, {"time": time})

    seen = xr.Dataset({"mass": ("time", [75.0, 55.5, 41.0])}, {"time": [1, 2, 3]})
    return _studied(model, {"rate": (0.1, 1.0)}, Observations(seen, sd=1.0))


def make_single():
    """One scalar output, which is both observed and forecast."""

    def model(rate, start=100.0, drift=0.0):
        return xr.Dataset({"left": _mass(rate, start, drift, 2)})

    return _studied(model, {"rate": (0.1, 1.0)}, Observations({"left": 55}, 1), outputs="left")


def make_scalars():
    """Many scalars and inputs, with closed and open intervals as targets."""

    def model(start=100.0, drift=0.0, **x):
        return xr.Dataset({f"y{i}": _mass(x["x7"], start, drift, i / 10) for i in range(1, 31)})

    targets = Observations.between({"y10": 70, "y25": 30}, {"y10": 78, "y30": 55})
    return _studied(model, {f"x{i}": (0.1, 1.0) for i in range(9)}, targets)


def make_awkward():
    """Odd names, dates, text labels, a field, gaps, failures and a derived output that may lack."""
    days = pd.date_range("2024-02-20", periods=20)
    sites = ["_north", "Zürich $1 $2", "<b>south</b>", "a site with a very long name indeed"]
    age = xr.DataArray(np.linspace(0.2, 5, 20), {"day": days})
    share = xr.DataArray([1, 0.8, 0.5, 0.3], {"site": sites})

    def model(start=100.0, drift=0.0, **x):
        rate = np.where(x["_n <é>"] == 4, np.nan, x["cost $a^$"])
        mass = _mass(rate, start, drift, age)
        return xr.Dataset(
            {
                "_cost $x^$": (mass * share).assign_attrs(units="$"),
                "débit <total>": mass.mean("day") * share,
            }
        )

    def sometimes(runs):
        level = runs["débit <total>"].isel(site=0, drop=True)
        return level.where(level > 50)

    seen = (100 * np.exp(-0.3 * age) * share).isel(day=slice(8)).copy()
    seen[3:5] = np.nan
    space = {"cost $a^$": Parameter(0.01, 3, "log"), "_n <é>": Parameter(1, 4, integer=True)}
    derived = [Derived("high $ level $", sometimes, vectorised=True)]
    return _studied(model, space, Observations({"_cost $x^$": seen}, 2), derived=derived)


@pytest.fixture(scope="session")
def decay():
    return make_decay()


@pytest.fixture(scope="session")
def single():
    return make_single()


@pytest.fixture(scope="session")
def scalars():
    return make_scalars()


@pytest.fixture(scope="session")
def awkward():
    return make_awkward()


@pytest.fixture(scope="session")
def decided():
    """A decision input that acts after time 3, its options compared and the discrepancy scaled."""
    time = xr.DataArray(np.arange(1, 7), dims="time")

    def model(rate, dose, start=100.0, drift=0.0):
        added = xr.DataArray(dose, dims="run") * (time > 3)
        return xr.Dataset({"mass": _mass(rate, start, drift, time) + added}, {"time": time})

    def loss(outputs, dose):
        return (outputs["mass"].sel(time=6) - 21) ** 2

    seen = xr.Dataset({"mass": ("time", [75.0, 55.5, 41.0])}, {"time": [1, 2, 3]})
    study = _studied(model, {"rate": (0.1, 1.0), "dose": (0, 10)}, Observations(seen, sd=1.0))
    forecast = Forecast(inputs=20)
    steps = [
        ControlChoice({"dose": [10, 0, 4]}, loss, above={"mass": 35}, forecast=forecast),
        DiscrepancyScaling([3], sources=["internal", "external"], forecast=forecast),
    ]
    return Pipeline(steps).run(study)


@pytest.fixture
def sampled():
    """Gives a study a weighted sample, which favours high values of its first input."""

    def sampled(study):
        unit = np.random.default_rng(0).random((4000, len(study.space)))
        found = Posterior(study.space, study.space.from_unit(unit)[None], unit[None, :, 0])
        return study.replace(posterior=found)

    return sampled


def _tick_labels(axis):
    low, high = sorted(axis.get_view_interval())
    ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
    return [text for at, text in ticks if low <= at <= high]


def check_printable(figure):
    """No text leaves the figure or touches other text, and the legend covers no axes."""
    figure.draw_without_rendering()
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for axes in figure.axes:
        texts += [axes.title, axes.xaxis.label, axes.yaxis.label]
        texts += _tick_labels(axes.xaxis) + _tick_labels(axes.yaxis)
        for legend in figure.legends:
            assert not legend.get_window_extent().overlaps(axes.bbox)
    shown = {text: text.get_window_extent().padded(-1) for text in texts if text.get_text()}
    for text, box in shown.items():
        assert figure.bbox.contains(*box.min), text
        assert figure.bbox.contains(*box.max), text
    # The box around slanted text is far larger than the text.
    upright = [text for text in shown if text.get_rotation() % 90 == 0]
    for one, other in combinations(upright, 2):
        assert not shown[one].overlaps(shown[other]), (one, other)


@pytest.fixture
def printable():
    return check_printable


def _matched(model, space, observed, *, fast=False, **options):
    simulator = FunctionSimulator(model, ParameterSpace(space), vectorised=True, fast=fast)
    return HistoryMatch(**options).run(Study(simulator, observed, seed=1))


def make_ball(radius=0.012):
    """A ball in five dimensions, about 1e-9 of the space, matched directly."""

    def model(**x):
        return {"distance": np.sqrt(sum((each - 0.4) ** 2 for each in x.values()))}

    space = dict.fromkeys("abcde", (0, 1))
    return _matched(model, space, Observations({"distance": 0}, radius / 3), fast=True, runs=5)


def make_emulated():
    """Emulators, with every kind of input and of target, and odd names."""

    def model(**x):
        a, n, c = np.log10(x["cost $a^$"]), x["_n"], x["c"]
        return {"$y^$": a + c, "_wavy": np.sin(5 * c) + 0.1 * n, "big": 1e7 * np.exp(a + 3 * c)}

    space = {
        "cost $a^$": Parameter(0.01, 10, "log"),
        "_n": Parameter(1, 4, integer=True),
        "c": (0, 1),
        "held": (2, 2),
    }
    targets = Observations.between({"$y^$": -0.2, "_wavy": 0.5}, {"$y^$": 0.1, "big": 3e7}, 0.02)
    return _matched(model, space, targets, runs=20, waves=1)


def make_empty():
    """Two targets in conflict, and one emulated wave."""

    def model(a, b):
        return {"sum": a + b, "twice": 2 * (a + b), "gap": a - b}

    observed = Observations({"sum": 0.5, "twice": 3, "gap": 0}, 0.05)
    return _matched(model, {"a": (0, 1), "b": (0, 1)}, observed, runs=12, waves=1)


def make_noisy():
    """One input and one output of a stochastic simulator."""

    def model(rate, seed):
        return {"count": np.random.default_rng(seed).poisson(100 * rate)}

    observed = Observations({"count": 40}, 2)
    return _matched(model, {"rate": (0.1, 1)}, observed, runs=12, waves=1)


@pytest.fixture(scope="session")
def ball():
    return make_ball()


@pytest.fixture(scope="session")
def emulated():
    return make_emulated()


@pytest.fixture(scope="session")
def empty():
    return make_empty()


@pytest.fixture(scope="session")
def noisy():
    return make_noisy()
