import tomllib
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import discframe as df
from discframe.cli.studyfile.building import instance
from discframe.running.codec import decode, encode
from discframe_adapters import FunctionSimulator, ODESimulator

SPACE = df.ParameterSpace({"rate": (0, 1), "start": (1, 2), "plain": (0, 1)})
DAYS = pd.date_range("2024-02-27", periods=6, freq="2D")
WELLS = {"well": {"x": [0.0, 3.0, 1.0], "y": [0.0, 4.0, 0.0]}}
RAIN = xr.DataArray(np.arange(6.0), {"time": DAYS})
MODEL = FunctionSimulator(
    lambda **_: 1.0,
    SPACE,
    settings={
        "rain": RAIN,
        "contact": np.array([1.0, 2.0, 6.0]),
        "conductivity": 3.0,
        "heat": xr.DataArray(np.full(4, 20.0), {"x": np.arange(4.0)}),
        "noise_heat": xr.DataArray(np.zeros((2, 6)), {"x": [0, 1], "time": DAYS}),
        "leak": 0.0,
        "cells": 10,
        "method": "euler",
    },
    varying={"rate": {"time": DAYS, "age": ["young", "old"]}, "conductivity": WELLS, "start": {}},
)


def drawn(perturbation, count=20_000):
    (values,) = perturbation.sample(MODEL, count).values()
    return values


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.lists(st.floats(0.1, 100), min_size=3, max_size=3), st.sampled_from(["sd", "relative_sd"])
)
def test_subgroups_can_keep_their_weighted_mean(weights, size):
    groups = df.Subgroups("contact", keep_mean=True, weights=weights, signed=True, **{size: 0.5})
    values = drawn(groups, 5)
    np.testing.assert_allclose(values @ weights, np.dot([1, 2, 6], weights))
    assert (values.std(axis=0) > 0).all()


def test_groups_and_time_each_hold_along_the_other_and_multiply():
    groups = df.Subgroups("rate", relative_sd=0.3, keep_mean=True, weights={"old": 3, "young": 1})
    drift = df.TimeVarying("rate", relative_sd=0.2, timescale=4)
    assert (np.ptp(drawn(groups, 5), axis=1) == 0).all()
    assert (np.ptp(drawn(drift, 5), axis=2) == 0).all()
    paths = np.log(drawn(df.Combined([groups, drift])) @ [0.25, 0.75])
    expected = 0.04 * np.exp(-((np.arange(6) / 2) ** 2))  # the dates are two days apart
    np.testing.assert_allclose(np.cov(paths.T)[0], expected, atol=0.0016)


def test_scattered_points_are_correlated_by_their_coordinates():
    offsets = drawn(df.SpaceVarying("conductivity", sd=2, lengths={"x": 5, "y": 5}, signed=True))
    np.testing.assert_allclose(np.cov(offsets.T)[0], 4 * np.exp([0, -1, -1 / 25]), atol=0.16)


def test_noise_in_a_field_is_white_in_time_and_correlated_in_space():
    steps = drawn(df.StateNoise("heat", sd=0.5, lengths={"x": 1})).reshape(-1, 12)
    expected = 0.25 * 2 * np.kron([[1, np.exp(-1)], [np.exp(-1), 1]], np.eye(6))
    np.testing.assert_allclose(np.cov(steps.T), expected, atol=0.02)


def test_a_start_may_be_a_field_or_an_input():
    fields = drawn(df.InitialCondition("heat", sd=2, lengths={"x": 2}))
    np.testing.assert_allclose(fields.mean(axis=0), 20, atol=0.06)
    np.testing.assert_allclose(np.cov(fields.T)[0], 4 * np.exp(-(np.arange(4) ** 2) / 4), atol=0.16)
    simulator = FunctionSimulator(lambda start, **_: start, SPACE, varying={"start": {}})
    factors = df.InitialCondition("start", factor=stats.uniform(2, 1)).sample(simulator, 1)
    runs = simulator.run({"rate": [0], "plain": [0], "start": [1.5]}, factors)
    assert 3 < runs.output_array.item() == 1.5 * factors["variation.start"].item()


def test_a_users_form_is_used_and_scaled_about_one():
    def tilt(grid, count, rng):
        return 1 + np.outer(np.arange(count), grid["y"])

    field = df.SpaceVarying("conductivity", factor=tilt)
    assert drawn(field, 2).tolist() == [[1, 1, 1], [1, 5, 1]]
    assert drawn(df.Scaled(field, 0.5), 2).tolist() == [[1, 1, 1], [1, 3, 1]]


def test_an_ensemble_is_matched_by_label():
    members = xr.concat([RAIN + 10, RAIN + 20], "member").isel(time=slice(None, None, -1)).T
    values = drawn(df.Alternatives("rain", members), 50) - RAIN.values
    assert {tuple(row) for row in values} == {(10,) * 6, (20,) * 6}


def test_a_value_is_multiplied_and_then_added_to_in_any_order():
    parts = [
        df.TimeVarying("rain", offset=lambda t, n, rng: np.ones((n, 6))),
        df.TimeVarying("rain", factor=lambda t, n, rng: np.full((n, 6), 3)),
        df.Alternatives("rain", [RAIN.values + 1]),
    ]
    for order in (parts, parts[::-1]):
        np.testing.assert_array_equal(drawn(df.Combined(order), 1)[0], 3 * (RAIN + 1) + 1)


def test_levels_of_resolution_go_together_and_keep_their_types():
    careful = df.SolverResolution({"cells": [20, 40], "method": ["heun", "rk4"]})
    for each in (careful, df.Scaled(careful, 2)):
        values = each.sample(MODEL, 50)
        assert set(zip(*values.values(), strict=True)) == {(20, "heun"), (40, "rk4")}
        assert values["cells"].dtype.kind == "i"


def test_scaling_keeps_positive_values_positive_and_works_on_a_users_class():
    class Shift(df.Perturbation):
        def draw(self, count, rng, defaults):
            return {"conductivity": 3 + rng.normal(size=count)}

    spread = df.FixedParameter("conductivity", stats.lognorm(1, scale=3))
    np.testing.assert_allclose(drawn(df.Scaled(spread, 2), 9), 3 * (drawn(spread, 9) / 3) ** 2)
    np.testing.assert_allclose(drawn(df.Scaled(Shift(), 2), 9) - 3, 2 * (drawn(Shift(), 9) - 3))


def test_a_mixture_changes_the_same_settings_whichever_part_is_chosen():
    either = df.Mixture(
        [df.Alternatives("method", ["rk4"]), df.Forcing("rain", relative_sd=1)], [1, 0]
    )
    values = either.sample(MODEL, 1)
    assert (values["method"].tolist(), values["rain"].tolist()) == (["rk4"], [list(range(6))])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: df.FixedParameter("k", stats.norm()), "an argument that has a default"),
        (lambda: df.FixedParameter("leak", factor=stats.norm()), "no factor changes"),
        (lambda: df.Subgroups("plain", relative_sd=0.1, dim="age"), r"varying=\{'plain': \{'age'"),
        (lambda: df.Subgroups("cells", relative_sd=0.1), "two or more groups"),
        (lambda: df.Subgroups("rate", relative_sd=0.1, weights=[1, 2]), "only with keep_mean"),
        (
            lambda: df.Subgroups("rate", relative_sd=0.1, keep_mean=True, weights=[1]),
            "must be 2 numbers",
        ),
        (
            lambda: df.Subgroups("rate", relative_sd=0.1, keep_mean=True, weights={"old": 1}),
            "young, old",
        ),
        (
            lambda: df.TimeVarying("plain", relative_sd=0.1, timescale=5),
            r"varying=\{'plain': \{'time'",
        ),
        (lambda: df.TimeVarying("cells", relative_sd=0.1, timescale=5), "no coordinate 'time'"),
        (lambda: df.TimeVarying("rate", factor=lambda t, n, rng: t), "must return the shape"),
        (
            lambda: df.SpaceVarying("conductivity", relative_sd=0.1, lengths={"z": 1}),
            "no coordinate 'z'",
        ),
        (lambda: df.SpaceVarying("conductivity", relative_sd=0.1), "needs lengths"),
        (lambda: df.StateNoise("mass", sd=0.1), "noise_mass=0.0"),
        (lambda: df.StateNoise("heat", sd=0.1, power=0.5), "would ignore the power"),
        (lambda: df.SolverResolution({"cells": 10}), "already has"),
        (lambda: df.SolverResolution({"cells": [1, 2], "leak": [1]}), "lists of one length"),
        (lambda: df.SolverTolerance(), "no setting 'rtol'"),
        (lambda: df.InitialCondition("plain", stats.norm()), r"varying=\{'plain': \{\}\}"),
        (lambda: df.InitialCondition("start", stats.norm()), "give factor"),
        (lambda: df.Forcing("method", sd=1), "must be a number"),
        (lambda: df.Alternatives("rain", [1, 2]), r"shape \(6,\)"),
        (lambda: df.Alternatives("method", ["euler"]), "is the default"),
        (lambda: df.Scaled(df.Alternatives("method", ["rk4"]), 2), "can be scaled"),
        (lambda: df.Scaled(df.Forcing("rain", relative_sd=1), 0), "not all zero"),
        (lambda: df.Forcing("rain"), "exactly one of sd, relative_sd, but has none"),
        (lambda: df.FixedParameter("leak", stats.norm(), sd=1), "but has distribution, sd"),
        (lambda: df.TimeVarying("rate", relative_sd=0.1), "needs a timescale"),
        (lambda: df.Forcing("rain", sd=1, timescale=1, lengths={"time": 2}), "only other"),
        (lambda: df.Subgroups("rate", sd=1, lengths={"time": 2}), "no coordinate 'time'"),
        (lambda: df.StateNoise("heat", relative_sd=0.1), "would ignore the power 1"),
        (lambda: df.StateNoise("heat", relative_sd=0.1, power=0.5), "only with sd"),
        (lambda: df.Forcing("rain", sd=0.2), "never negative.*relative_sd"),
        (lambda: df.Scaled(df.Forcing("heat", sd=2), 5), "as low as 20, so an sd of 10"),
        (lambda: df.Mixture([]), "at least one"),
        (lambda: df.FixedParameter("cells", 0.2), "sd= .* relative_sd="),
        (lambda: df.InitialCondition("start", 8), "sd= .* relative_sd="),
        (lambda: df.TimeVarying("rate", factor=stats.lognorm(0.1)), "are functions"),
        (lambda: df.SpaceVarying("conductivity", offset=0.0), "are functions"),
    ],
)
def test_what_would_be_ignored_or_misread_is_refused(make, message):
    with pytest.raises(df.InputError, match=message):
        make().sample(MODEL, 2)


def test_a_forcing_goes_below_zero_only_if_it_is_signed():
    assert drawn(df.Forcing("rain", relative_sd=1)).min() == 0
    assert drawn(df.Forcing("heat", sd=2)).min() > 0
    assert drawn(df.Forcing("rain", sd=0.2, signed=True)).min() < 0


@pytest.mark.parametrize(
    "make",
    [
        partial(df.TimeVarying, "rate", timescale=4),
        partial(df.SpaceVarying, "conductivity", lengths={"x": 5}),
        partial(df.Subgroups, "contact"),
    ],
)
def test_a_parameter_goes_below_zero_only_if_it_is_signed(make):
    with pytest.raises(df.InputError, match="never negative"):
        drawn(df.Combined(make(sd=2)))
    assert drawn(make(sd=2, signed=True)).min() < -3


def test_an_input_is_judged_by_the_low_end_of_its_range():
    def sampled(lower):
        space = df.ParameterSpace({"k": (lower, 5)})
        simulator = ODESimulator(lambda time, a, k: -k * a, space, {"a": 1}, [0, 10])
        return df.TimeVarying("k", sd=0.15, timescale=1).sample(simulator, 100)["offset.k"]

    with pytest.raises(df.InputError, match=r"as low as 0\.05"):
        sampled(0.05)
    assert sampled(1).min() > -1
    assert sampled(-1).min() < 0


@pytest.mark.parametrize(
    "kind",
    [
        df.FixedParameter,
        df.Forcing,
        df.InitialCondition,
        df.SpaceVarying,
        df.StateNoise,
        df.Subgroups,
        df.TimeVarying,
    ],
)
def test_a_percentage_is_not_taken_for_a_share(kind):
    with pytest.raises(df.InputError, match="not a percentage"):
        kind("rate", relative_sd=5)


def test_a_state_takes_one_kind_of_noise():
    simulator = ODESimulator(lambda time, a, **_: -a, SPACE, {"a": 1}, [0, 1])
    both = df.Combined([df.StateNoise("a", sd=1), df.StateNoise("a", relative_sd=0.1)])
    with pytest.raises(df.InputError, match="one kind of noise"):
        both.sample(simulator, 2)


@pytest.mark.parametrize("kind", [df.Forcing, df.SpaceVarying])
def test_a_timescale_means_the_same_in_every_kind(kind):
    size = {"relative_sd": 0.2, "timescale": 4}
    expected = drawn(df.TimeVarying("rain", **size), 3)
    np.testing.assert_array_equal(drawn(kind("rain", **size), 3), expected)


def test_an_odes_noise_is_proportional_only_if_it_is_relative():
    ode = ODESimulator(lambda t, y, **_: -y, SPACE, {"y": 1}, [0, 1])
    assert df.StateNoise("y", sd=1).sample(ode, 1)["noise_power.y"] == 0
    assert df.StateNoise("y", relative_sd=1).sample(ode, 1)["noise_power.y"] == 1


def test_an_odes_start_that_is_an_input_takes_only_factors():
    ode = ODESimulator(lambda t, y, rate, plain: -y, SPACE, {"y": "start"}, [0, 1])
    with pytest.raises(df.InputError, match="give factor or relative_sd"):
        df.InitialCondition("y", sd=1).sample(ode, 1)
    assert df.InitialCondition("y", relative_sd=1).sample(ode, 1).keys() == {"initial_factor.y"}


def test_every_kind_comes_from_toml_and_survives_storage():
    tables = tomllib.loads("""all = [
        {kind = "Subgroups", names = "rate", relative_sd = 1, keep_mean = true, weights = [1, 2]},
        {kind = "Subgroups", names = "rate", relative_sd = 1, keep_mean = true, weights = {old = 1, young = 2}},
        {kind = "TimeVarying", names = ["rate"], sd = 1, signed = true, timescale = 9, smoothness = inf},
        {kind = "SpaceVarying", names = "conductivity", sd = 1, signed = true, lengths = {x = 2, y = 1}},
        {kind = "StateNoise", names = "heat", sd = 1, lengths = {x = 1}, smoothness = 0.5},
        {kind = "SolverResolution", settings = {cells = [20, 40], method = "rk4"}},
        {kind = "InitialCondition", name = "heat", sd = 1, lengths = {x = 1}},
        {kind = "InitialCondition", name = "heat", distribution = {kind = "norm"}},
        {kind = "InitialCondition", name = "start", factor = {kind = "lognorm", s = 0.1}},
        {kind = "FixedParameter", name = "leak", sd = 1},
        {kind = "Alternatives", name = "contact", values = [[1, 2, 3], [4, 5, 6]]},
        {kind = "Scaled", by = [1, 2], perturbation = {kind = "Forcing", name = "rain", relative_sd = 1, timescale = 3}},
        {kind = "Mixture", weights = [1], parts = [{kind = "Forcing", name = "leak", sd = 1}]},
    ]""")  # noqa: E501
    for table in tables["all"]:
        made = instance(df.Perturbation, table)
        np.testing.assert_equal(decode(*encode(made)).sample(MODEL, 3), made.sample(MODEL, 3))
