import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

from discframe import InputError, StationaryProcess

SMOOTHNESSES = [0.5, 1.5, 2.5, np.inf]


def matern(lag, smoothness):
    """From the Bessel function, and stretched to be 1/e at one."""
    if smoothness == np.inf:
        return np.exp(-(lag**2))

    def unscaled(s):
        return 2 * (s / 2) ** smoothness * special.kv(smoothness, s) / special.gamma(smoothness)

    return unscaled(optimize.brentq(lambda s: unscaled(s) - np.exp(-1), 0.1, 9) * lag + 1e-12)


def assert_covariance(draws, expected):
    """No entry is five standard errors out."""
    error = np.abs(draws.T @ draws / len(draws) - expected)
    assert (error < 5 * np.sqrt((1 + expected**2) / len(draws))).all()


@pytest.mark.parametrize("smoothness", SMOOTHNESSES)
def test_the_correlation_is_a_product_of_materns(smoothness):
    x, y = np.array([0, 1, 2, 7.0]), np.array([0, 3, 0, 1.0])
    block = StationaryProcess({"x": 2, "y": 5}, smoothness).correlation(
        {"x": x, "y": y}, {"x": [0], "y": [0]}
    )
    expected = matern(x / 2, smoothness) * matern(y / 5, smoothness)
    np.testing.assert_allclose(block[:, 0], expected, atol=1e-9)


@pytest.mark.parametrize("kind", [pd.DatetimeIndex, lambda d: d.date, lambda d: d.astype(str)])
def test_dates_count_in_days(kind):
    dates = kind(pd.to_datetime(["2024-02-27", "2024-03-01"]))
    assert StationaryProcess({"time": 3}).correlation({"time": dates})[0, 1] == pytest.approx(
        np.exp(-1)
    )


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sampled_from(SMOOTHNESSES), st.floats(0.05, 50), st.booleans())
def test_draws_on_grids_and_at_scattered_points_have_that_correlation(smoothness, length, grid):
    rng = np.random.default_rng(0)
    coords = {
        "x": ("x" if grid else "well", rng.random(6)),
        "y": ("y" if grid else "well", rng.random(6)),
        "time": ("time", [2, 0, 1]),
    }
    sizes = xr.Dataset(coords=coords).sizes
    cells = xr.DataArray(np.zeros(list(sizes.values())), coords, list(sizes))
    process = StationaryProcess({"time": 2, "y": 1, "x": length}, smoothness)
    draws = process.sample(cells, 3000, rng)
    assert draws.shape == (3000, *cells.shape)
    assert_covariance(draws.reshape(3000, -1)[:, ::3], process.correlation(cells)[::3, ::3])


@pytest.mark.parametrize("smoothness", [0.5, 2.5, np.inf])
@pytest.mark.parametrize("regular", [True, False])
def test_so_do_draws_at_too_many_sites_to_factorise(smoothness, regular):
    rng = np.random.default_rng(1)
    time = np.arange(2100.0) + (0 if regular else rng.random(2100))
    process, some = StationaryProcess({"time": 8}, smoothness), [0, 2, 5, 8, 16, 1000, 2099]
    draws = process.sample({"time": time}, 300, rng)
    assert_covariance(draws[:, some], process.correlation({"time": time[some]}))
    assert stats.kstest(draws[:, 0], "norm").pvalue > 1e-3
    for lag in (4, 8):  # pooling over time is a far sharper test
        expected = matern((time[lag:] - time[:-lag]) / 8, smoothness).mean()
        assert (draws[:, lag:] * draws[:, :-lag]).mean() == pytest.approx(expected, abs=0.025)


def test_it_is_constant_along_a_coordinate_with_no_length():
    cells = xr.DataArray(np.zeros((2, 3)), {"sex": ["f", "m"], "time": [0, 1, 2]})
    draws = StationaryProcess({"time": 1}).sample(cells, 4, np.random.default_rng(0))
    assert (draws[:, 0] == draws[:, 1]).all()
    assert len(np.unique(draws)) == 12


def test_a_large_grid_needs_little_more_memory_than_its_draws():
    x = np.arange(300.0)
    tracemalloc.start()
    draws = StationaryProcess({"x": 3, "y": 3}, 0.5).sample(
        {"x": x[:, None], "y": x}, 20, np.random.default_rng(0)
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < draws.nbytes + 60e6
    assert (draws[:, 3:, 3:] * draws[:, :-3, :-3]).mean() == pytest.approx(np.exp(-2), abs=0.015)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: StationaryProcess(3), "lengths must be a number"),
        (lambda: StationaryProcess({"x": 0}), "lengths must be a number"),
        (lambda: StationaryProcess({"x": 1}, 2), "smoothness must be"),
        (lambda: StationaryProcess({"tim": 1}).correlation({"time": [1]}), "Did you mean 'time'"),
        (lambda: StationaryProcess({"x": 1}).correlation({"x": ["a"]}), "numbers or dates"),
        (lambda: StationaryProcess({"x": 1}).sample({"x": range(10**4)}, 10**6, None), "limit"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize("smoothness", SMOOTHNESSES)
@pytest.mark.parametrize(("count", "power"), [(1, 1), (9, 1), (501, 1), (501, 1.01)])
def test_a_product_along_a_coordinate_is_that_with_the_matrix(smoothness, count, power):
    sites = 7 + np.linspace(0, 3, count) ** power
    values = np.random.default_rng(0).normal(size=(count, 2))
    lags, where = np.unique(np.abs(sites[:, None] - sites).round(13), return_inverse=True)
    product = StationaryProcess({"x": 1}, smoothness).along(sites, values)
    np.testing.assert_allclose(product, matern(lags, smoothness)[where] @ values, atol=1e-8)
