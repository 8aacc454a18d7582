import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.covariance import ledoit_wolf

from discframe import (
    InputError,
    Layout,
    LowRankCorrelation,
    Moments,
    Observations,
    adjust,
    score_forecast,
)


def series(count):
    return Layout.of(xr.Dataset({"y": ("t", np.zeros(count))}, {"t": np.arange(count)}))


def random_moments(rng, points, outputs):
    """Moments built in parts, and the dense covariance that they should have."""
    correlation = np.corrcoef(rng.normal(size=(outputs, outputs + 2)))
    mean, sd, nugget, factor = rng.uniform(0.5, 2, (4, points, outputs))
    moments = (
        Moments.exact(series(outputs), mean)
        .plus(0, sd, LowRankCorrelation.from_matrix(correlation))
        .times(factor)
        .plus(1, nugget)
    )
    scale = sd * factor
    return moments, scale[:, :, None] * correlation * scale[:, None] + nugget[
        :, None
    ] ** 2 * np.eye(outputs)


@given(st.integers(0, 999), st.integers(1, 4), st.integers(2, 6))
def test_parts_add_up_to_the_dense_covariance(seed, points, outputs):
    moments, dense = random_moments(np.random.default_rng(seed), points, outputs)
    np.testing.assert_allclose(moments.covariance(), dense, atol=1e-12)
    np.testing.assert_allclose(moments.variance["y"], dense.diagonal(0, 1, 2))
    last = moments.select({"y": {"t": [1, 0]}}).at(points - 1)
    np.testing.assert_allclose(last.covariance(), dense[-1, 1::-1, 1::-1], atol=1e-12)


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 3))
def test_the_update_is_gaussian_conditioning(seed, seen, unseen):
    rng = np.random.default_rng(seed)
    prior, dense = random_moments(rng, 3, seen + unseen)
    z, root = rng.normal(size=seen), rng.normal(size=(seen, seen + 3))
    error = root @ root.T
    observations = Observations({"y": xr.DataArray(z, {"t": np.arange(seen)})}, covariance=error)
    adjusted, log_density = adjust(prior, observations)
    for point, (mean, covariance) in enumerate(zip(prior.means, dense, strict=True)):
        # The information form: a different route from (5.2) to the same conditional.
        pick = np.eye(seen, seen + unseen)
        posterior = np.linalg.inv(np.linalg.inv(covariance) + pick.T @ np.linalg.solve(error, pick))
        centre = posterior @ (
            np.linalg.solve(covariance, mean) + pick.T @ np.linalg.solve(error, z)
        )
        np.testing.assert_allclose(adjusted.means[point], centre, atol=1e-7)
        np.testing.assert_allclose(adjusted.variances[point], posterior.diagonal(), atol=1e-7)
        np.testing.assert_allclose(adjusted.covariance()[point], posterior, atol=1e-7)
        marginal = stats.multivariate_normal(mean[:seen], covariance[:seen, :seen] + error)
        assert log_density[point] == pytest.approx(marginal.logpdf(z))


def test_the_update_takes_exact_and_repeated_observations():
    together = LowRankCorrelation(np.ones((3, 1)))
    prior = Moments.exact(series(3), np.zeros((1, 3))).plus(0, [1e-9, 1, 1e9], together)
    exact = Observations({"y": xr.DataArray([2e-9, 2.0], {"t": [0, 1]})}, sd=0)
    assert adjust(prior, exact)[0].means[0, 2] == pytest.approx(2e9)
    twice = Observations(xr.Dataset({"y": ("t", [1.0, 2.0])}, {"t": [1, 1]}), sd=1)
    adjusted = adjust(prior, twice)[0]
    assert (adjusted.means[0, 1], adjusted.variances[0, 1]) == pytest.approx((1, 1 / 3))


def test_pooling_gives_the_moments_of_the_mixture():
    rng = np.random.default_rng(0)
    moments, dense = random_moments(rng, 3, 4)
    counts = [50_000, 100_000, 250_000]
    draws = np.vstack(
        [rng.multivariate_normal(*each) for each in zip(moments.means, dense, counts, strict=True)]
    )
    pooled = moments.pooled(counts)
    np.testing.assert_allclose(pooled.mean["y"], draws.mean(axis=0), atol=0.02)
    np.testing.assert_allclose(pooled.covariance(), np.cov(draws.T), rtol=0.01, atol=0.04)
    np.testing.assert_allclose(pooled.variances[0], np.diag(pooled.covariance()))


def test_pooling_leaves_out_missing_outputs():
    values = np.array([[1, 1, np.nan], [3, np.nan, np.nan]])
    pooled = Moments.exact(series(3), values).plus(0, 1).pooled()
    np.testing.assert_array_equal(pooled.mean["y"], [2, 1, np.nan])
    np.testing.assert_array_equal(pooled.variance["y"], [2, 1, np.nan])


@pytest.mark.parametrize(("samples", "outputs"), [(500, 6), (20, 60)])
def test_an_estimated_correlation_is_shrunk_as_ledoit_and_wolf_do(samples, outputs):
    rng = np.random.default_rng(1)
    draws = rng.normal(size=(samples, 2)) @ rng.normal(size=(2, outputs)) + rng.normal(
        size=(samples, outputs)
    )
    each = np.arange(outputs)
    ours = LowRankCorrelation.estimate(draws).block(each, each)
    theirs = ledoit_wolf(draws / np.sqrt((draws**2).mean(axis=0)), assume_centered=True)[0]
    np.testing.assert_allclose(ours, theirs, atol=0.02)
    assert np.linalg.eigvalsh(ours).min() > 0.005


def test_many_outputs_need_no_square_matrix():
    count = 100_000
    correlation = LowRankCorrelation.estimate(
        np.random.default_rng(0).normal(size=(20, 1)) * np.ones(count)
    )
    prior = Moments.exact(series(count), np.zeros((2, count))).plus(0, 1, correlation)
    adjusted = adjust(prior, Observations({"y": xr.DataArray([1.0], {"t": [0]})}, 0))[0]
    assert adjusted.pooled().mean["y"][-1] > 0.7
    with pytest.raises(InputError, match="fewer outputs"):
        adjusted.covariance()


def test_intervals_and_scores_are_gaussian():
    forecast = Moments.exact(series(2), np.zeros((1, 2))).plus(0, 3).pooled()
    np.testing.assert_allclose(forecast.interval(0.9)[1]["y"], stats.norm(0, 3).ppf(0.95))
    scores = score_forecast(
        forecast, Observations({"y": xr.DataArray([1.0, 11], {"t": [0, 1]})}, 4)
    )
    expected = {
        "coverage": 0.5,
        "log_score": stats.norm(0, 5).logpdf([1, 11]).mean(),
        "rmse": 61**0.5,
    }
    assert scores == pytest.approx(expected)


@pytest.mark.parametrize("outputs", [[3, 0, 2], [1, 2, 1]])
@pytest.mark.parametrize("missing", [False, True])
def test_uncorrelated_parts_fill_a_diagonal_unless_outputs_repeat_or_are_missing(outputs, missing):
    sd, nugget, factor = np.random.default_rng(0).uniform(0.5, 2, (3, 2, 4))
    factor[1, 2] = np.nan if missing else factor[1, 2]
    moments = Moments.exact(series(4), sd).plus(0, sd).times(factor).plus(0, nugget)
    scaled = (sd * factor)[:, :, None] * np.eye(4) * (sd * factor)[:, None]
    dense = scaled + nugget[:, None] ** 2 * np.eye(4)
    points, outputs = np.array([1, 0]), np.array(outputs)

    block = moments.structure.block(points, outputs, outputs)
    np.testing.assert_allclose(block, dense[np.ix_(points, outputs, outputs)])
    variances = moments.structure.uncorrelated(points, outputs)
    if missing or len(set(outputs)) < len(outputs):
        assert variances is None
    else:
        np.testing.assert_allclose(variances, block.diagonal(0, 1, 2))
