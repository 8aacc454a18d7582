import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from discframe import InputError, Layout, Observations

FIELD = xr.Dataset(
    {"heat": (("time", "site"), np.arange(12.0).reshape(4, 3)), "total": 99.0},
    {"time": np.arange(4) * 0.1, "site": ["a", "b", "c"]},
)


def matched(observations, outputs=FIELD):
    layout = Layout.of(outputs)
    return layout.flatten(outputs)[observations.locate(layout)]


@given(st.permutations(range(4)), st.permutations(range(3)), st.integers(1, 4))
def test_matching_is_by_label_in_any_order(times, sites, count):
    shuffled = FIELD[["total", "heat"]].isel(time=times[:count], site=sites).transpose()
    observations = Observations(shuffled, 1.0)
    np.testing.assert_array_equal(matched(observations), observations.moments.means[0])


@pytest.mark.parametrize("label", [0.3, np.float32(0.3), 0.1 + 0.2])
def test_float_labels_match_to_within_rounding(label):
    heat = xr.DataArray([[0.0]], {"time": np.array([label]), "site": ["b"]})
    assert matched(Observations({"heat": heat}, 1)) == [10]


@pytest.mark.parametrize(
    "label",
    [
        "2024-01-03",
        datetime.date(2024, 1, 3),
        np.datetime64("2024-01-03", "D"),
        pd.Timestamp("2024-01-03"),
    ],
)
def test_dates_match_in_any_type(label):
    outputs = xr.Dataset(
        {"y": ("time", [5.0, 6, 7])}, {"time": pd.date_range("2024-01-01", periods=3)}
    )
    assert matched(Observations({"y": xr.DataArray([0.0], {"time": [label]})}, 1), outputs) == [7]


def test_a_selection_keeps_its_label():
    np.testing.assert_array_equal(
        matched(Observations(FIELD[["heat"]].sel(site="c"), 1)), [2, 5, 8, 11]
    )


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"Heat": 1.0}, "Did you mean 'heat'"),
        (
            {"heat": xr.DataArray([[1.0]], {"time": [0.25], "site": ["a"]})},
            r"heat\[time=0.25, site=a\]",
        ),
        ({"heat": xr.DataArray([1.0], {"time": [0.1]})}, "dimensions"),
        ({"heat": xr.DataArray(np.ones((4, 3)), dims=["time", "site"])}, "give it coordinates"),
        (
            {"heat": xr.DataArray([[1.0]], {"time": pd.to_datetime(["2024"]), "site": ["a"]})},
            "dates on one side",
        ),
    ],
)
def test_an_observation_without_an_output_is_named(values, cause):
    with pytest.raises(InputError, match=cause):
        matched(Observations(values, 1))


def test_gaps_are_left_out_and_counted():
    values = FIELD.where(FIELD["heat"] % 2 == 0)[["heat"]]
    observations = Observations(values, 0.1 * values)
    assert (len(observations), observations.gaps) == (6, 6)
    xr.testing.assert_allclose(observations.sd, 0.1 * values)


def test_variables_may_be_observed_at_different_times():
    observations = Observations(
        {"a": xr.DataArray([1.0], {"time": [1]}), "b": xr.DataArray([2.0], {"time": [2]})},
        {"a": 1, "b": 2},
    )
    assert observations.layout.labels == ["a[time=1]", "b[time=2]"]


def test_sd_is_matched_by_label_and_broadcast():
    by_site = xr.DataArray([3.0, 1, 2], {"site": ["c", "a", "b"]})
    sd = Observations(FIELD, {"heat": by_site, "total": 7}).sd
    np.testing.assert_array_equal(sd["heat"], np.tile([1, 2, 3], (4, 1)))


@pytest.mark.parametrize(
    ("errors", "cause"),
    [
        ({"sd": -1}, "negative for a"),
        ({"sd": {"a": 1}}, "missing or infinite for b"),
        ({"sd": {"a": 1, "b": 1, "c": 1}}, "no output 'c'"),
        ({}, "exactly one"),
        ({"covariance": np.eye(3)}, r"shape \(2, 2\)"),
        ({"covariance": [[1, 2], [2, 1]]}, "positive semi-definite"),
        ({"covariance": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"covariance": [[-1, 0], [0, 1]]}, "negative for a"),
    ],
)
def test_bad_errors_name_their_cause(errors, cause):
    with pytest.raises(InputError, match=cause):
        Observations({"a": 1.0, "b": 2.0}, **errors)


def test_a_covariance_may_include_or_omit_gaps():
    full = np.array([[4e-12, 0, 1], [0, 9, 0], [1, 0, 1e12]])
    values = {"y": xr.DataArray([1, np.nan, 3], {"time": [1, 2, 3]})}
    without = full[::2, ::2]
    for covariance in (full, without, {"y": full}):
        np.testing.assert_allclose(
            Observations(values, covariance=covariance).moments.covariance()[0], without
        )


def test_intervals_may_be_open():
    targets = Observations.between({"a": 1, "b": 2}, {"a": 4, "c": 5})
    np.testing.assert_array_equal([targets.lower, targets.upper], [[1, 2, -np.inf], [4, np.inf, 5]])
    as_values = targets.measurements()
    assert (float(as_values.values["a"]), float(as_values.sd["a"] ** 2)) == pytest.approx(
        (2.5, 0.75)
    )
    assert len(as_values) == 1
    with pytest.raises(InputError, match="reversed for a"):
        Observations.between({"a": 2}, {"a": 1})


@given(st.lists(st.booleans(), min_size=13, max_size=13).filter(any))
def test_any_subset_of_outputs_is_labelled_with_its_own_values(chosen):
    layout = Layout.of(FIELD).take(np.array(chosen))
    labelled = layout.dataset(layout.flatten(FIELD))
    assert sum(int(variable.count()) for variable in labelled.values()) == sum(chosen)
    assert all(float(np.abs(difference).max()) == 0 for difference in (labelled - FIELD).values())


def test_outputs_are_selected_by_name_and_label():
    layout = Layout.of(FIELD)
    assert layout.select("total").labels == ["total"]
    assert layout.columns({"heat": {"time": slice(0.15, None), "site": "b"}}).tolist() == [7, 10]
    with pytest.raises(InputError, match="no site=z"):
        layout.select({"heat": {"site": ["z"]}})


SITES = ["west", "east", "north"]
UNEVEN = {
    "a": xr.DataArray([1.0, 2, 3], {"site": SITES}),
    "b": xr.DataArray([4.0, 5], {"site": ["south", "east"]}),
}


@pytest.mark.parametrize(
    "errors",
    [
        {"sd": {"a": [3, 1, 2], "b": [5, 4]}},
        {"covariance": np.diag([9, 1, 4, 25, 16])},
        {
            "covariance": {
                "a": pd.DataFrame(np.diag([4, 1, 9]), SITES[::-1], SITES[::-1]),
                "b": np.diag([25, 16]),
            }
        },
    ],
)
def test_errors_follow_the_order_in_which_each_variable_was_given(errors):
    sd = Observations(UNEVEN, **errors).sd
    assert sd["a"].sel(site=SITES).values.tolist() == [3, 1, 2]
    assert sd["b"].sel(site=["south", "east"]).values.tolist() == [5, 4]


def test_a_label_may_repeat_beside_a_variable_with_other_labels():
    outputs = xr.Dataset(
        {"a": ("time", [10.0, 20, 30]), "b": ("time", [1.0, 2, 3])}, {"time": [1, 2, 3]}
    )
    values = {
        "a": xr.DataArray([0.0, 0, 0], {"time": [2, 1, 2]}),
        "b": xr.DataArray([0.0], {"time": [3]}),
    }
    assert matched(Observations(values, 1), outputs).tolist() == [20, 10, 20, 3]


FLOW = pd.Series([0.0, -40, 20], pd.date_range("2024-01-01", periods=3, name="time"), name="flow")


def test_a_relative_error_adds_in_quadrature():
    observed = Observations({"a": FLOW, "b": 5.0}, {"a": 3}, relative_sd=0.1)
    np.testing.assert_allclose(observed.moments.variances[0], [9, 25, 13, 0.25])
    with pytest.raises(InputError, match="missing or infinite for b"):
        Observations({"a": 1.0, "b": 5.0}, relative_sd={"a": 0.1})
    with pytest.raises(InputError, match="exactly one"):
        Observations({"a": 1.0}, relative_sd=0.1, covariance=[[1]])


def test_a_zero_is_never_exact_by_accident(caplog):
    with pytest.raises(InputError, match=r"no error for flow\[time=2024-01-01\].*detection limit"):
        Observations(FLOW, relative_sd=0.1)
    assert Observations(FLOW, 0, relative_sd=0.1).moments.variances[0, 0] == 0
    Observations(FLOW, 0)
    assert not caplog.records
    Observations(FLOW, 0.1 * FLOW.abs())
    assert "its sd are zero for flow[time=2024-01-01]." in caplog.text


@pytest.mark.parametrize("form", [lambda s: s, pd.Series.to_frame, lambda s: {"flow": s}])
def test_pandas_needs_only_a_named_index(form):
    observed = Observations(form(FLOW), form(FLOW[::-1] + 50))
    xr.testing.assert_equal(observed.values["flow"], FLOW.to_xarray())
    np.testing.assert_allclose(observed.sd["flow"], [50, 10, 70])
    with pytest.raises(InputError, match="rename_axis"):
        Observations(form(FLOW.rename_axis(None)), 1)


def test_each_level_of_an_index_is_a_dimension():
    assert list(matched(Observations(FIELD["heat"].to_series()[[True, False] * 6], 1))) == [
        *range(0, 12, 2)
    ]


def test_the_table_keeps_each_label(tmp_path):
    table = Observations({"flow": FLOW, **FIELD[["total"]]}, 1).to_dataset()
    assert list(table["variable"].values) == ["flow"] * 3 + ["total"]
    assert table.swap_dims(output="time")["value"][:3].sel(time="2024-01-03") == 20
    assert np.isnat(table["time"].values[3])
    table = Observations(FIELD, 1).to_dataset()
    table.to_netcdf(tmp_path / "table.nc")
    rows = table.isel(output=slice(12))
    np.testing.assert_array_equal(FIELD["heat"].sel(time=rows.time, site=rows.site), rows["value"])


def test_an_output_is_chosen_as_it_prints():
    for layout in (Layout.of(FIELD), Observations(FLOW, 1).layout):
        assert list(layout.columns(layout.labels[::-1])) == [*range(len(layout))][::-1]
    layout, label = Layout.of(FIELD), "heat[time=0.3, site=b]"
    assert list(layout.columns([label, "heat"])) == [10, *range(10), 11]
    chance = Observations(FIELD, 1).moments.exceedance({label: 10})["heat"]
    assert chance.item() == pytest.approx(0.5)
    with pytest.raises(InputError, match=r"are written heat\[time=0, site=a\] to"):
        layout.columns("heat[time=7, site=b]")
    with pytest.raises(InputError, match="no value of"):
        layout.select("total").columns(label)
