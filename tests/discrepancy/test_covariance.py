import tracemalloc

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process.kernels import Matern

from discframe import (
    BayesLinearEmulator,
    Experiment,
    InternalDiscrepancy,
    Observations,
    ParameterSpace,
    Runs,
    adjust,
)
from discframe.emulators.smoother import Smoother


def experiment(inputs, changes):
    """Runs that differ from f = 0 by ``changes`` (inputs, draws, outputs)."""
    count, draws, outputs = changes.shape
    space = ParameterSpace({f"x{i}": (0, 1) for i in range(inputs.shape[1])})

    def runs(x, values):
        data = space.dataset(x, "run").assign(y=(("run", "t"), values))
        return Runs.from_data(space, data.assign_coords(t=range(outputs)), stochastic=False)

    return Experiment(
        runs(inputs.repeat(draws, axis=0), changes.reshape(-1, outputs)),
        runs(inputs, np.zeros((count, outputs))),
    )


def turning(inputs, draws, rng):
    """Two outputs whose correlation is cos(pi x0)."""
    first, second = rng.normal(size=(2, len(inputs), draws))
    angle = np.pi * inputs[:, :1]
    return np.stack([5 * first, np.cos(angle) * first + np.sin(angle) * second], axis=-1)


def test_a_correlation_that_changes_sign_is_followed():
    rng = np.random.default_rng(0)
    inputs = rng.random((60, 3))
    found = experiment(inputs, turning(inputs, 100, rng))
    points = np.column_stack([[0.15, 0.5, 0.85], np.full((3, 2), 0.5)])
    local = InternalDiscrepancy(found).moments(points).correlation()[:, 0, 1]
    np.testing.assert_allclose(local, np.cos(np.pi * points[:, 0]), atol=0.15)
    pooled = InternalDiscrepancy(found, form="average").moments(points).correlation()[:, 0, 1]
    assert np.ptp(pooled.values) < 1e-12


@given(st.integers(1, 12), st.integers(2, 9), st.integers(1, 30), st.integers(0, 99))
def test_the_covariance_is_positive_semi_definite_everywhere(inputs, draws, outputs, seed):
    rng = np.random.default_rng(seed)
    changes = rng.standard_t(3, (inputs, draws, 3)) @ rng.normal(size=(inputs, 3, outputs))
    changes *= (rng.random((inputs, 1, outputs)) > 0.2) * 10 ** rng.uniform(-8, 8, outputs)
    internal = InternalDiscrepancy(experiment(rng.random((inputs, 2)) / 2, changes))
    found = internal.moments(rng.random((20, 2)))
    assert np.linalg.eigvalsh(found.correlation()).min() > -1e-9
    np.testing.assert_allclose(np.diagonal(found.covariance(), axis1=1, axis2=2), found.variances)
    np.testing.assert_allclose(found.at(3).correlation(), found.correlation()[3], atol=1e-9)


def test_joint_draws_have_the_emulated_covariance():
    rng = np.random.default_rng(1)
    inputs = rng.random((20, 1))
    found = InternalDiscrepancy(experiment(inputs, turning(inputs, 50, rng))).moments(
        [[0.2], [0.9]]
    )
    drawn = found.sample(20_000)["y"].values
    for point in range(2):
        expected = found.covariance()[point].values
        scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
        np.testing.assert_allclose(np.cov(drawn[:, point].T) / scale, expected / scale, atol=0.04)


def test_many_outputs_need_no_square_matrix():
    rng, outputs = np.random.default_rng(2), 20_000
    shapes, inputs = np.sin(np.outer([1, 2, 3], np.linspace(1, 2, outputs))), rng.random((8, 1))
    changes = (1 + inputs[:, :, None]) * rng.normal(size=(8, 12, 3)) @ shapes
    found = experiment(inputs, changes)
    tracemalloc.start()
    reality = InternalDiscrepancy(found).moments({"x0": [0.5]})
    real = np.array([1.0, -2.0, 0.5]) @ shapes
    seen = Observations({"y": xr.DataArray(real[::2000], {"t": range(0, outputs, 2000)})}, 1e-3)
    adjusted = adjust(reality, seen)[0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * outputs**2
    assert np.abs(adjusted.means[0] - real).mean() < 0.1 * np.abs(real).mean()


def test_the_smoother_is_a_gaussian_process_with_an_unknown_mean():
    rng = np.random.default_rng(3)
    inputs, points = rng.random((25, 1)), rng.random((7, 1))
    noise = 0.01 * rng.uniform(0.5, 2, (25, 1))
    values = np.sin(5 * inputs) + np.sqrt(noise) * rng.normal(size=(25, 1))
    fitted = Smoother(inputs, values, noise)
    length = 1 / abs(fitted._kernels[fitted._kernel[0]].metric.item())
    signal = fitted._signal[0] * noise.mean()

    def kernel(a, b):
        return signal * Matern(length, nu=2.5)(a, b) + 1e5

    gain = np.linalg.solve(kernel(inputs, inputs) + np.diag(noise[:, 0]), kernel(inputs, points))
    mean, variance = fitted.predict(points, np.array([0]))
    np.testing.assert_allclose(mean, gain.T @ values, atol=1e-5)
    expected = np.diag(kernel(points, points) - kernel(points, inputs) @ gain)
    np.testing.assert_allclose(variance[:, 0], expected, rtol=1e-3)


def test_the_smoother_covers_and_finds_the_direction_that_matters():
    rng = np.random.default_rng(4)
    inputs, points, slopes = rng.random((60, 8)), rng.random((200, 8)), rng.normal(2, 0.5, 300)

    def truth(x):
        return np.sin(x[:, :2].sum(axis=1, keepdims=True) * slopes / 2)

    noisy = truth(inputs) + 0.1 * rng.normal(size=(60, 300))
    mean, variance = Smoother(inputs, noisy, np.full((60, 300), 0.01)).predict(
        points, np.arange(300)
    )
    assert np.sqrt(np.mean((mean - truth(points)) ** 2)) < 0.1
    assert 0.9 < np.mean(np.abs(mean - truth(points)) < 1.96 * np.sqrt(variance)) < 0.995


@pytest.mark.parametrize("emulator", [None, BayesLinearEmulator()])
def test_a_bias_in_proportion_to_the_sd_is_right_where_both_are_small(emulator):
    rng, inputs = np.random.default_rng(5), np.linspace(0, 1, 20)[:, None]
    changes = 1000 ** inputs[:, :, None] * rng.normal(0.5, 1, (20, 60, 1))
    found = InternalDiscrepancy(experiment(inputs, changes), emulator).moments({"x0": [0.1, 0.9]})
    np.testing.assert_allclose(found.sd["y"][:, 0], 1000 ** np.array([0.1, 0.9]), rtol=0.15)
    np.testing.assert_allclose(found.mean["y"] / found.sd["y"], 0.5, atol=0.12)


def test_three_very_different_inputs_each_keep_their_own_sd():
    inputs, sds = np.array([[0.1], [0.5], [0.9]]), np.array([1, 20, 3])
    changes = sds[:, None, None] * np.random.default_rng(6).normal(size=(3, 200, 1))
    found = InternalDiscrepancy(experiment(inputs, changes)).moments(inputs)
    np.testing.assert_allclose(found.sd["y"][:, 0], sds, rtol=0.15)
