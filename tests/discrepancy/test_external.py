"""External discrepancy against dense closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.linalg import block_diag

from discframe import ExternalDiscrepancy, InputError, Moments, Observations
from discframe.core.correlation import LowRankCorrelation
from discframe.core.layout import Layout
from discframe.core.update import adjust
from discframe.running.codec import decode, encode

TIME = np.array([0.0, 1.0, 2.5, 3.0])
LAYOUT = Layout.of(
    xr.Dataset({"a": ("time", TIME), "b": ("time", TIME), "peak": 0.0}, {"time": TIME})
)
INPUTS = {"rate": np.array([0.0, 0.5, 2.0]), "size": np.array([1.0, 3.0, 2.0])}
ROUGH = np.exp(-np.abs(TIME[:, None] - TIME) / 2)
DELAY = 0.7 * np.eye(4) + 0.3 * np.eye(4, k=-1)
MIXING = {"b": {"a": DELAY, "b": -0.5}, "peak": {"a": [[0, 0, 1, 2]]}}
M = np.eye(9)
M[4:8, :8], M[8] = np.hstack([DELAY, -0.5 * np.eye(4)]), [0, 0, 1, 2, 0, 0, 0, 0, 0]


def zeros(layout=LAYOUT):
    return Moments.exact(layout, np.zeros((3, len(layout))))


def uncertain(seed=0):
    rng = np.random.default_rng(seed)
    correlation = LowRankCorrelation(rng.uniform(-0.7, 0.7, (9, 2)))
    exact = Moments.exact(LAYOUT, rng.normal(0, 3, (3, 9)))
    return exact.plus(0, rng.uniform(0.5, 2, (3, 9)), correlation, reducible=True)


def correlation_of(layout=LAYOUT, **arguments):
    moments = ExternalDiscrepancy(1.0, **arguments).apply(INPUTS, zeros(layout)).at(0)
    assert_draws_agree(moments)
    return moments.covariance().values


def assert_draws_agree(moments):
    drawn = moments.layout.flatten(moments.sample(8000, seed=1), "sample") - moments.means
    products = drawn[:, :, None] * drawn[:, None]
    error = np.abs(products.mean(axis=0) - moments.covariance().values)
    assert (error <= 5 * products.std(axis=0) / np.sqrt(8000) + 1e-12).all()


def test_lengths_and_between_give_a_kronecker_product():
    expected = block_diag(np.kron([[1, -0.6], [-0.6, 1]], ROUGH), 1)
    whole = xr.DataArray([[-0.6, 1], [1, -0.6]], {"one": ["a", "b"], "other": ["b", "a"]})
    for between in (-0.6, {"b": {"a": -0.6}}, whole):
        found = correlation_of(lengths={"time": 2}, smoothness=0.5, between=between)
        np.testing.assert_allclose(found, expected, atol=1e-12)


def test_common_errors():
    ones = np.ones((4, 4))
    np.testing.assert_allclose(correlation_of(correlation=1), 1)
    np.testing.assert_allclose(correlation_of(lengths={"time": np.inf}), block_diag(ones, ones, 1))
    np.testing.assert_allclose(
        correlation_of(lengths={"time": np.inf}, between=0.3), 0.3 + 0.7 * block_diag(ones, ones, 1)
    )
    np.testing.assert_allclose(
        correlation_of(between=1), block_diag(np.kron(np.ones((2, 2)), np.eye(4)), 1)
    )


def test_dates_scattered_sites_and_a_dimension_with_no_length():
    east, north = np.array([0.0, 1.0, 0.2]), np.array([0.0, 0.5, 2.0])
    coords = {"day": pd.to_datetime(["2024-02-28", "2024-03-01"])}
    coords |= {"east": ("site", east), "north": ("site", north)}
    layout = Layout.of(xr.Dataset({"rain": (("day", "site"), np.zeros((2, 3)))}, coords))
    space = np.exp(-((east[:, None] - east) ** 2) - ((north[:, None] - north) / 2) ** 2)
    days = [[1, np.exp(-0.25)], [np.exp(-0.25), 1]]
    for lengths, expected in (
        ({"east": 1, "north": 2, "day": 4}, np.kron(days, space)),
        ({"east": 1, "north": 2}, np.kron(np.eye(2), space)),
        ({"day": 4}, np.kron(days, np.eye(3))),
    ):
        found = correlation_of(layout, lengths=lengths, smoothness=np.inf)
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_labelled_matrix_and_a_repeated_output():
    expected = np.eye(9)
    expected[2, 8] = expected[8, 2] = -0.8
    pairs = {"peak": {"a[time=2.5]": -0.8}}
    np.testing.assert_allclose(correlation_of(correlation=pairs), expected)
    whole = uncertain().at(0).correlation()
    np.testing.assert_allclose(correlation_of(correlation=whole[::-1]), whole)
    twice = ExternalDiscrepancy(1, correlation=pairs).apply(INPUTS, zeros(LAYOUT.take([2, 2])))
    np.testing.assert_allclose(twice.covariance(), 1)
    drawn = twice.structure.draw(np.arange(3), np.arange(2), np.random.default_rng(0))
    np.testing.assert_array_equal(drawn[:, 0], drawn[:, 1])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    st.dictionaries(st.sampled_from("xyz"), st.sampled_from([0.3, 5.0, np.inf])),
    st.sampled_from([0.5, 1.5, 2.5, np.inf]),
    st.floats(-0.2, 1),
)
def test_variables_that_lack_coordinates_stay_positive_semi_definite(lengths, smoothness, between):
    dims = {"p": "xy", "q": "yx", "r": "x", "s": "", "t": "zy", "u": "y"}
    data = xr.Dataset({name: (tuple(on), np.zeros((3,) * len(on))) for name, on in dims.items()})
    external = ExternalDiscrepancy(1, lengths=lengths, smoothness=smoothness, between=between)
    found = external.apply(INPUTS, zeros(Layout.of(data))).at(0).covariance()
    assert np.linalg.eigvalsh(found).min() > -1e-10
    np.testing.assert_allclose(np.diag(found), 1)
    assert float(found.loc["p[x=0, y=2]", "q[y=2, x=0]"]) == pytest.approx(between, abs=1e-12)


def test_a_common_factor_on_an_uncertain_prediction_is_the_product_that_it_says():
    prediction = uncertain().at(0)
    first = {name: values[:1] for name, values in INPUTS.items()}
    found = ExternalDiscrepancy(relative_sd=0.5, correlation=1).apply(first, prediction)
    rng = np.random.default_rng(0)
    f = rng.multivariate_normal(prediction.means[0], prediction.covariance(), 200_000)
    expected = np.cov(f * rng.normal(1, 0.5, (len(f), 1)), rowvar=False)
    sd = np.sqrt(np.diag(expected))
    assert (np.abs(found.covariance().values - expected) < 0.02 * np.outer(sd, sd)).all()


def test_everything_at_once_and_stored():
    external = ExternalDiscrepancy(
        sd=xr.DataArray([1.0, 3.0], {"rate": [0, 1]}),
        relative_sd=0.2,
        mean={"peak": 4.0},
        scale={"b": 2.0},
        matrix=MIXING,
        lengths={"time": 2},
        smoothness=0.5,
    )
    prediction, matrix = uncertain(), np.repeat([1, 2, 1], [4, 4, 1])[:, None] * M
    mean, variance = prediction.means @ matrix.T, matrix @ prediction.covariance().values @ matrix.T
    squares = mean[:, :, None] * mean[:, None] + variance
    error = block_diag(ROUGH, ROUGH, 1) * (np.array([1, 4, 9])[:, None, None] + 0.04 * squares)
    found = external.apply(INPUTS, prediction)
    for each in (
        found,
        decode(*encode(found)),
        decode(*encode(external)).apply(INPUTS, prediction),
        pickle.loads(pickle.dumps(external)).apply(INPUTS, prediction),
    ):
        np.testing.assert_allclose(each.means, mean + 4 * np.eye(9)[8])
        np.testing.assert_allclose(each.covariance(), variance + error, atol=1e-12)
        np.testing.assert_allclose(each.variances, np.diagonal(variance + error, 0, 1, 2))
        np.testing.assert_allclose(each.reducible, np.diagonal(variance, 0, 1, 2))
    assert_draws_agree(found.at(1))


def test_the_reducible_part_is_never_understated():
    external, common = ExternalDiscrepancy(matrix=MIXING), LowRankCorrelation(np.ones((9, 1)))
    for seed in range(5):
        true = np.diagonal(M @ uncertain(seed).covariance().values @ M.T, 0, 1, 2)
        found = external.apply(INPUTS, uncertain(seed).plus(0, 10, common))
        assert (true <= found.reducible + 1e-12).all()
        assert (found.reducible <= found.variances).all()
    found = external.apply(INPUTS, zeros().plus(0, 0.1, common, reducible=True).plus(0, 2))
    np.testing.assert_allclose(found.reducible[:, 8], 0.3**2)


def test_a_row_is_missing_only_if_its_own_sources_are():
    external, prediction = ExternalDiscrepancy(matrix=MIXING), uncertain()
    whole, needed = external.apply(INPUTS, prediction), external.needs(LAYOUT.take([6]))
    assert needed.labels == ["b[time=2.5]", "a[time=1]", "a[time=2.5]"]
    part = external.apply(INPUTS, prediction.take(np.array([6, 1, 2, 8])))
    np.testing.assert_allclose(part.variances[:, 0], whole.variances[:, 6])
    assert np.isnan([part.means[:, 3], part.variances[:, 3]]).all()
    gap = np.where(np.arange(9) == 0, np.nan, 0)
    found = external.apply(INPUTS, prediction.plus(gap, gap))
    spoilt = np.where(M[:, 0], np.nan, 1)
    np.testing.assert_allclose(found.variances, whole.variances * spoilt)
    np.testing.assert_allclose(found.covariance(), whole.covariance() * np.outer(spoilt, spoilt))


def test_a_labelled_weight_acts_along_one_dimension_and_leaves_other_rows():
    data = {"x": (("area", "time"), np.zeros((2, 4))), "y": (("time", "area"), np.zeros((4, 2)))}
    layout = Layout.of(xr.Dataset(data, {"time": TIME}))
    weight = xr.DataArray([[2.0, 3.0]], {"time": [3.0], "earlier": [1.0, 0.0]})
    values = Moments.exact(layout, np.random.default_rng(0).normal(size=(3, 16)))
    found = ExternalDiscrepancy(matrix={"y": {"x": weight}}).apply(INPUTS, values).mean
    expected = values.mean.copy(deep=True)
    expected.y.loc[{"time": 3}] = 2 * expected.x.sel(time=1) + 3 * expected.x.sel(time=0)
    xr.testing.assert_allclose(found, expected)


def test_functions_and_tables_of_the_inputs():
    rate, size = (each[:, None] for each in INPUTS.values())
    table = xr.DataArray([4.0, 0.0], {"size": [4, 0]}) * xr.DataArray([1, 2], {"rate": [0, 1]})
    external = ExternalDiscrepancy(
        sd={"a": lambda rate, power=2: np.outer(rate**power, TIME), "peak": 5.0},
        mean={"b": (table * xr.DataArray(TIME, {"time": TIME}))[..., ::-1]},
        relative_sd=lambda **inputs: 0 * inputs["size"],
    )
    found = external.apply(INPUTS, zeros())
    np.testing.assert_allclose(found.sd.a, rate**2 * TIME)
    np.testing.assert_allclose(found.sd.peak, 5)
    np.testing.assert_allclose(found.mean.b, size * (1 + rate.clip(0, 1)) * TIME)
    none = {name: values[:0] for name, values in INPUTS.items()}
    assert external.apply(none, zeros().at(np.arange(0))).means.shape == (0, 9)
    some = np.array([7, 2])
    part = external.apply(INPUTS, zeros(LAYOUT.take(some)))
    np.testing.assert_array_equal(
        part.means + part.variances, (found.means + found.variances)[:, some]
    )


def test_a_hundred_thousand_outputs():
    coords = {"time": np.arange(1000), "depth": np.arange(100)}
    layout = Layout.of(xr.Dataset({"heat": (tuple(coords), np.zeros((1000, 100)))}, coords))
    smoothing = sparse.diags_array([0.5, 0.5], offsets=[0, -1], shape=(10**5, 10**5))
    external = ExternalDiscrepancy(
        1, matrix={"heat": {"heat": smoothing}}, lengths={"time": 2, "depth": 3}, smoothness=0.5
    )
    prior = external.apply(
        {"x": np.ones(1)}, Moments.exact(layout, np.zeros((1, 10**5))).plus(0, 2)
    )
    np.testing.assert_allclose(prior.variances[0, 1:], 3)
    seen = Observations({"heat": xr.DataArray([[4.0]], {"time": [9], "depth": [9]})}, sd=1)
    after = adjust(prior, seen)[0]
    assert after.mean.heat.sel(time=11, depth=12).item() == pytest.approx(np.exp(-2))
    assert prior.sample(2).heat.var().item() == pytest.approx(3, rel=0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"lengths": {"tim": 1}}, "Did you mean 'time'"),
        ({"lengths": {"time": 0}}, "above zero"),
        ({"lengths": 3}, "by coordinate"),
        ({"smoothness": 1}, "smoothness must be"),
        ({"between": 2}, "-1 to 1"),
        ({"between": -0.9, "lengths": {"time": np.inf}}, "3 variables cannot all"),
        ({"between": {"a": {"peak": 0.5}}}, "cannot link a, peak"),
        ({"between": {"a": {"b": 0.5}, "b": {"a": 0.4}}}, "not symmetric"),
        ({"between": {"a": {"b": 1.2}}}, "not positive semi-definite"),
        ({"correlation": {"a[time=7]": {"peak": 0.5}}}, "no output 'a"),
        ({"correlation": np.eye(9)}, "labelled DataArray"),
        ({"correlation": 1, "between": 0.5}, "add two discrepancies"),
        ({"matrix": np.eye(9)}, "sources by name"),
        ({"matrix": {"a": {"c": 1}}}, "no output 'c'"),
        ({"matrix": {"a": {"peak": 1}}}, "have the dimensions time"),
        ({"matrix": {"a": {"b": np.eye(3)}}}, r"needs the shape \(4, 4\)"),
        ({"matrix": {"a": {"b": np.nan}}}, "finite"),
        ({"matrix": {"a": {"b": xr.DataArray([[1]], {"time": [7], "t": [0]})}}}, "time=7"),
        ({"sd": lambda rat: rat}, "Did you mean 'rate'"),
        ({"sd": lambda rate: -rate}, "negative"),
        ({"sd": lambda rate: np.where(rate > 1, np.nan, 1)}, "no value .* at rate=2"),
        ({"sd": {"a": lambda: np.ones(4)}}, r"must return the shape \(3,\) or \(3, 4\)"),
        ({"sd": xr.DataArray([1, 2], {"rat": [0, 1]})}, "Did you mean 'rate'"),
        ({"sd": {"a": xr.DataArray([[1], [2]], {"rate": [0, 1], "time": [0]})}}, "no value for a"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        ExternalDiscrepancy(**arguments).apply(INPUTS, zeros())
