import inspect
import sys
from pathlib import Path

import attrs
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import discframe as df
from discframe.core.display import Described
from discframe_adapters import FunctionSimulator, ODESimulator, SubprocessSimulator

SPACE = df.ParameterSpace({"a": (0, 1)})
MARKUP = "<b>a&b"


def model(a, offset=0.0):
    return {"y": a + offset}


def rates(time, state, a):
    return [-a * state[0]]


class Mine(df.Discrepancy):
    def __init__(self):
        self.sd, self.helper, self._cache = np.ones(1000), object(), {}

    def reality(self, inputs, prediction):
        return prediction


@pytest.mark.parametrize(
    ("made", "text"),
    [
        (df.HistoryMatch(waves=2), "HistoryMatch(waves=2)"),
        (df.ExternalDiscrepancy(relative_sd=0.1), "ExternalDiscrepancy(relative_sd=0.1)"),
        (
            df.FixedParameter("x", stats.norm(1, scale=2)),
            "FixedParameter(name='x', distribution=norm(1, scale=2))",
        ),
        (df.KnownFormEmulator(model), "KnownFormEmulator(mean=model)"),
        (Mine(), "Mine(sd=<ndarray of shape (1000,)>, helper=<object>)"),
        (df.Pipeline([df.Calibration()]), "Pipeline([\n    Calibration(),\n])"),
        (
            FunctionSimulator(model, SPACE),
            "<FunctionSimulator of model: inputs a; settings offset>",
        ),
    ],
)
def test_an_object_shows_only_what_was_chosen(made, text):
    assert repr(made) == text


def test_the_other_simulators_name_their_model():
    assert "of rates: inputs a" in repr(ODESimulator(rates, SPACE, {"y": 1.0}, [0.0, 1.0]))
    program = SubprocessSimulator([sys.executable, "{{ a }}"], SPACE, parser=model)
    assert f"of {Path(sys.executable).name}: inputs a" in repr(program)


def test_no_public_class_loses_its_summary_to_the_one_that_attrs_writes():
    classes = [each for name in df.__all__ if inspect.isclass(each := getattr(df, name))]
    described = [each for each in classes if issubclass(each, Described) and attrs.has(each)]
    generated = [each for each in described if "attrs" in each.__repr__.__code__.co_filename]
    assert len(described) > 40
    assert {each.__name__ for each in generated} <= {"Matern", "SquaredExponential"}


def test_printing_makes_no_run(decay):
    study = df.HistoryMatch().run(df.Study(decay.simulator(fast=True), decay.observed))
    unmeasured, before = study.region.under("standard"), decay.runs
    study = study.replace(region=unmeasured)
    assert "not yet measured" in repr(unmeasured)
    assert "not yet measured" in study._repr_html_()
    assert "found" not in unmeasured._repr_html_()
    assert decay.runs == before
    assert f"{unmeasured.volume:.3g} of the space" in repr(unmeasured)
    assert f"{unmeasured.witnesses.max():.4g}" in repr(unmeasured)


def test_a_long_table_is_cut():
    many = df.Observations({"y": xr.DataArray(np.arange(10.0**5), dims="t")}, sd=1)
    wide = df.ParameterSpace({f"x{number}": (0, 1) for number in range(1000)})
    for each in (many, wide):
        assert repr(each).endswith("...")
        assert repr(each).count("\n") < 30
        assert each._repr_html_().count("<tr") < 30


def test_a_users_text_stays_text_in_a_notebook():
    space, observed = df.ParameterSpace({MARKUP: (0, 1)}), df.Observations({MARKUP: 1}, sd=1)
    study = df.Study(space=space, observations=observed).noting(MARKUP, **{MARKUP: 1})
    for each in (space, observed, observed.moments, study):
        assert "<b>" not in each._repr_html_()
        assert "&lt;b&gt;a&amp;b" in each._repr_html_()


def test_some_of_every_variable_is_printed():
    series = xr.DataArray(np.arange(100.0), dims="t")
    observed = df.Observations({"a": series, "b": series, "peak": 7}, sd=1)
    for text in (repr(observed), repr(observed.moments), observed.moments._repr_html_()):
        assert all(label in text for label in ("a[t=0]", "b[t=0]", "peak", "..."))
        assert "a[t=50]" not in text


@pytest.mark.parametrize(
    ("name", "home"),
    [("read_observations", "discframe.tables"), ("FunctionSimulator", "discframe_adapters")],
)
def test_a_name_from_another_module_is_pointed_to(name, home):
    with pytest.raises(AttributeError, match=f"Look in {home}"):
        getattr(df, name)
