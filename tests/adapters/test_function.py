import sys

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from discframe import InputError, Parameter, ParameterSpace, SimulatorError
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace({"a": (0, 10)})
POINTS = {"a": [1.0, 2.0, 3.0]}
TIME = np.array([1, 2, 3])


def outer(a):
    return np.multiply.outer(a, TIME)


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda a: xr.Dataset({"y": ("time", a * TIME)}, {"time": TIME}), {}),
        (lambda a: xr.DataArray(a * TIME, {"time": TIME}, name="y"), {}),
        (lambda a: {"y": xr.DataArray(a * TIME, {"time": TIME})}, {}),
        (lambda a: pd.DataFrame({"y": a * TIME}, pd.Index(TIME, name="time")), {}),
        (lambda a: {"y": a * TIME}, {"coords": {"time": TIME}}),
        (lambda a: a * TIME, {"coords": {"time": TIME}, "outputs": "y"}),
        (lambda a: {"y": a * TIME}, {"coords": {"time": {"start": 1, "stop": 3, "step": 1}}}),
        (lambda a: pd.DataFrame({"y": a * TIME}, pd.Index(TIME, name="time")), {"outputs": ["y"]}),
        (
            lambda a: xr.Dataset({"y": (("time", "run"), outer(a).T)}, {"time": TIME}),
            {"vectorised": True},
        ),
        (
            lambda a: xr.Dataset({"y": (("draw", "time"), outer(a))}, {"time": TIME, "draw": a}),
            {"vectorised": True},
        ),
        (lambda a: {"y": outer(a)}, {"vectorised": True, "coords": {"time": TIME}}),
        (lambda a: (outer(a),), {"vectorised": True, "coords": {"time": TIME}, "outputs": ["y"]}),
    ],
)
def test_every_form_of_result_gives_the_same_runs(function, options):
    outputs = FunctionSimulator(function, SPACE, **options).run(POINTS).outputs
    expected = xr.Dataset({"y": (("run", "time"), outer(POINTS["a"]))}, {"time": TIME})
    xr.testing.assert_equal(outputs, expected)


@pytest.mark.parametrize("vectorised", [False, True])
def test_an_arrays_entries_can_be_named(vectorised):
    simulator = FunctionSimulator(outer, SPACE, vectorised=vectorised, outputs=["p", "q", "r"])
    assert simulator.run(POINTS).outputs["q"].values.tolist() == [2, 4, 6]
    assert FunctionSimulator(outer, SPACE, vectorised=vectorised).run(POINTS).outputs[
        "output"
    ].shape == (3, 3)


def test_outputs_are_placed_by_label_whatever_their_order():
    def shuffling(a):
        order = np.roll(TIME, int(a))
        return xr.Dataset({"y": ("time", a * order, {"units": "kg"})}, {"time": order})

    outputs = FunctionSimulator(shuffling, SPACE).run(POINTS).outputs
    np.testing.assert_array_equal(outputs["y"].sortby("time"), outer(POINTS["a"]))
    assert outputs["y"].attrs == {"units": "kg"}


@pytest.mark.parametrize("bad", [0, 1])
@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (sys.exit, "SystemExit"),
        (lambda: None, "returned None"),
        (lambda: np.nan, "returned nan"),
        (lambda: {"y": [np.nan]}, "every output"),
        (lambda: {"y": [1, np.inf, 3]}, "y[time=2] is inf"),
    ],
)
def test_a_failed_run_is_recorded_and_the_rest_go_on(failure, cause, bad):
    def model(a):
        return failure() if a == POINTS["a"][bad] else {"y": a * TIME}

    runs = FunctionSimulator(model, SPACE, coords={"time": TIME}).run(POINTS)
    assert runs.failed.tolist() == [run == bad for run in range(3)]
    assert cause in runs.errors[bad]
    np.testing.assert_array_equal(runs.output_array[2], 3 * TIME)


def test_one_bad_run_does_not_spoil_a_vectorised_block():
    def model(a):
        if (a == 2).any():
            raise RuntimeError("diverged")
        return {"y": a}

    runs = FunctionSimulator(model, SPACE, vectorised=True).run(POINTS)
    assert runs.errors.tolist() == ["", "RuntimeError: diverged", ""]


@pytest.mark.parametrize(
    "model",
    [
        lambda a: np.ones(1 + (a > 2)),
        lambda a: {"y" if a < 3 else "z": a},
        lambda a: xr.DataArray([a], {"time": [a > 2]}),
    ],
)
def test_outputs_that_change_shape_are_an_error_that_keeps_the_runs(model):
    with pytest.raises(SimulatorError, match="change shape") as caught:
        FunctionSimulator(model, SPACE).run(POINTS)
    assert len(caught.value.runs) == 2


def test_unusable_results_name_their_cause():
    with pytest.raises(SimulatorError, match="runs first"):
        FunctionSimulator(lambda a: outer(a).T, SPACE, vectorised=True).run({"a": [1, 2]})
    with pytest.raises(SimulatorError, match="'y' must be real numbers"):
        FunctionSimulator(lambda a: {"y": "high"}, SPACE).run(POINTS)
    with pytest.raises(SimulatorError, match=r"shape \(2,\)"):
        FunctionSimulator(lambda a: [a, a], SPACE, coords={"time": TIME}).run(POINTS)


def test_a_signature_that_does_not_fit_is_refused_at_once():
    with pytest.raises(InputError, match="no argument 'a'"):
        FunctionSimulator(lambda b=1: b, SPACE)
    with pytest.raises(InputError, match="needs b"):
        FunctionSimulator(lambda a, b: b, SPACE)
    with pytest.raises(InputError, match="both an input and a setting"):
        FunctionSimulator(outer, SPACE, settings={"a": 1})
    with pytest.raises(InputError, match="'y' is given more than once"):
        FunctionSimulator(outer, SPACE, outputs=["y", "z", "y"])
    with pytest.raises(InputError, match="coords must be"):
        FunctionSimulator(outer, SPACE, coords=TIME)


def test_a_lists_items_may_differ_in_shape():
    simulator = FunctionSimulator(lambda a: [a * TIME, a], SPACE, outputs=["series", "last"])
    assert simulator.run({"a": [2]}).output_array.tolist() == [[2, 4, 6, 2]]


def test_open_keywords_do_not_swallow_a_perturbation():
    simulator = FunctionSimulator(lambda **given: given["a"] * given["k"], SPACE, settings={"k": 2})
    assert simulator.run(POINTS, {"k": [1, 1, 0]}).output_array.ravel().tolist() == [1, 2, 0]
    with pytest.raises(InputError, match="no setting 'j'"):
        simulator.run(POINTS, {"j": [1, 1, 1]})


def test_integers_arrive_as_integers():
    space = ParameterSpace({"n": Parameter(1, 300, integer=True)})
    assert FunctionSimulator(lambda n: len(range(n)), space).run({"n": [220]}).output_array == 220


def test_a_stochastic_run_is_seeded_by_its_identity():
    simulator = FunctionSimulator(lambda a, rng, shift=0.0: rng.normal() + shift, SPACE)
    first = simulator.run({"a": [1, 2, 1]}, seed=4).output_array.ravel()
    assert len(set(first)) == 3
    assert simulator.run({"a": [2]}, seed=4).output_array == first[1]
    assert simulator.run({"a": [2]}, seed=5).output_array != first[1]
    paired = simulator.run({"a": [1, 2, 1]}, {"shift": [1, 1, 1]}, seed=4).output_array.ravel()
    np.testing.assert_allclose(paired - first, 1)
