import numpy as np
import pytest
import xarray as xr
from scipy import stats

from discframe import (
    DiscrepancyAssessment,
    Experiment,
    ExternalDiscrepancy,
    FixedParameter,
    InputError,
    InternalDiscrepancy,
    Layout,
    Moments,
    ParameterSpace,
    Runs,
    SimulatorError,
    StructuralDiscrepancy,
    Study,
)
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace({"x": (0, 1)})


def experiment(changes, x=None):
    """An experiment whose runs differ from f = 10 by ``changes`` (inputs, draws, outputs)."""
    inputs, draws, outputs = changes.shape
    x = np.linspace(0, 1, inputs) if x is None else x

    def runs(x, values):
        return Runs.from_data(
            SPACE, xr.Dataset({"x": ("run", x), "y": (("run", "t"), values)}, {"t": range(outputs)})
        )

    return Experiment(
        runs(x.repeat(draws), 10 + changes.reshape(-1, outputs)),
        runs(x, np.full((inputs, outputs), 10)),
    )


def test_bias_and_variance_are_those_of_the_paper_and_the_correction_has_the_other_sign():
    changes = np.random.default_rng(0).normal(3, 2, (4, 30, 2))
    found = experiment(changes)
    np.testing.assert_allclose(found.bias["y"], -changes.mean(axis=1))
    np.testing.assert_allclose(found.variance["y"], changes.var(axis=1, ddof=1))
    corrected = InternalDiscrepancy(found, form="average").moments({"x": [0.5]})
    np.testing.assert_allclose(corrected.mean["y"][0], changes.mean(axis=(0, 1)))


@pytest.mark.parametrize("draws", [5, 200])
def test_log_sd_is_unbiased_and_knows_its_error(draws):
    summary = experiment(np.random.default_rng(1).normal(0, 2, (400, draws, 10))).summary
    assert np.exp(2 * summary.log_sd.mean()) == pytest.approx(4, rel=0.06)
    assert summary.log_sd_noise.mean() == pytest.approx(summary.log_sd.var(), rel=0.2)


def test_heavy_tails_raise_the_error_of_log_sd():
    summary = experiment(np.random.default_rng(2).laplace(size=(200, 300, 10))).summary
    assert summary.log_sd_noise.mean() == pytest.approx(summary.log_sd.var(), rel=0.15)
    assert summary.log_sd_noise.mean() == pytest.approx((6 - 1) / (4 * 300), rel=0.15)


@pytest.mark.parametrize("draws", [8, 200])
def test_the_test_for_variation_has_its_size(draws):
    variation = InternalDiscrepancy(
        experiment(np.random.default_rng(3).normal(1, 2, (20, draws, 600)))
    ).variation
    for rate in (variation["y"] < 0.05).mean("t"):
        assert 0.015 < rate < 0.09


def test_what_varies_is_emulated_and_what_does_not_is_averaged():
    x, rng = np.linspace(0, 1, 30)[:, None], np.random.default_rng(4)
    noise = rng.normal(size=(3, 30, 200))
    changes = np.stack(
        [2 * x + noise[0], np.exp(x) * noise[1], 0 * noise[2], 0 * noise[2] + x**2], axis=-1
    )
    internal = InternalDiscrepancy(experiment(changes))
    assert internal.variation["y"].sel(statistic="bias", t=0) < 1e-9
    assert internal.variation["y"].sel(statistic="sd", t=1) < 1e-9
    found = internal.moments({"x": [0.11, 0.87]})
    np.testing.assert_allclose(
        found.mean["y"], [[0.22, 0, 0, 0.0121], [1.74, 0, 0, 0.7569]], atol=0.1
    )
    np.testing.assert_allclose(
        found.sd["y"], [[1, np.exp(0.11), 0, 0], [1, np.exp(0.87), 0, 0]], rtol=0.06, atol=1e-3
    )


def test_the_uncertain_bias_counts_towards_the_variance():
    """With few draws, a new draw's squared error about the estimated mean is covered on average."""
    rng = np.random.default_rng(5)
    found = InternalDiscrepancy(experiment(rng.normal(size=(1, 6, 4000)))).moments({"x": [0]})
    assert np.mean((rng.normal(size=4000) - found.means) ** 2) <= found.variances.mean() < 2


def test_the_correlation_is_found_across_outputs():
    target = np.array([[1, 0.9, -0.5], [0.9, 1, -0.3], [-0.5, -0.3, 1]])
    draws = np.random.default_rng(6).multivariate_normal(np.zeros(3), target, (10, 300))
    changes = draws * np.linspace(1, 50, 10)[:, None, None] * [1, 1e-6, 1e6]
    np.testing.assert_allclose(
        InternalDiscrepancy(experiment(changes)).moments({"x": [0.3]}).correlation()[0],
        target,
        atol=0.04,
    )


def test_more_outputs_than_draws_still_give_a_usable_covariance():
    found = experiment(np.random.default_rng(7).normal(size=(1, 10, 1)) * np.arange(1, 51))
    assert np.linalg.eigvalsh(found.moments().correlation()[0]).min() > 0


def test_the_total_follows_equation_4_1():
    internal = InternalDiscrepancy(experiment(np.random.default_rng(8).normal(1, 2, (5, 50, 2))))
    external = ExternalDiscrepancy(
        sd=0.5, relative_sd=0.1, mean={"y": [1, -1]}, scale={"y": [2, 3]}
    )
    prediction = Moments.exact(internal.experiment.layout, np.array([[10.0, 20]])).plus(
        0, [1, 2], reducible=True
    )
    reality = StructuralDiscrepancy(internal, external).reality({"x": np.array([0.5])}, prediction)
    inner, scale = internal.moments({"x": [0.5]}), np.diag([2, 3])
    mean = scale @ ([10, 20] + inner.means[0])
    covariance = scale @ (np.diag([1, 4]) + inner.covariance().values[0]) @ scale
    covariance += np.diag(0.25 + 0.01 * (mean**2 + covariance.diagonal()))
    np.testing.assert_allclose(reality.means[0], mean + np.array([1, -1]))
    np.testing.assert_allclose(reality.covariance()[0], covariance)
    np.testing.assert_allclose(reality.reducible, [[4, 36]])


def test_external_discrepancy_is_relative_to_the_model_and_matched_by_label(decay):
    by_time = xr.DataArray([0.2, 0.1], {"time": [2, 1]})
    discrepancy = ExternalDiscrepancy(relative_sd={"mass": by_time})
    found = discrepancy.moments(
        {"rate": [0.5]}, {"mass": {"time": [1, 2]}}, simulator=decay.simulator()
    )
    np.testing.assert_allclose(found.sd["mass"][0], [10 * np.exp(-0.5), 20 * np.exp(-1)])
    assert not found.means.any()
    with pytest.raises(InputError, match=r"no value for mass\[time=3\]"):
        discrepancy.moments({"rate": [0.5]}, simulator=decay.simulator())
    with pytest.raises(InputError, match="relative_sd is negative"):
        ExternalDiscrepancy(relative_sd=-0.1)


@pytest.mark.parametrize("paths_part", [False, True])
def test_a_stochastic_simulators_own_noise_is_not_discrepancy(paths_part):
    def model(x, seed, shift=0.0):
        rng = np.random.default_rng([seed, int(paths_part and shift != 0)])
        return {"y": x + shift + rng.normal(0, 1.5)}

    assessment = DiscrepancyAssessment(
        [FixedParameter("shift", stats.norm(2, 2))], inputs=10, draws=500
    )
    found = assessment.run(Study(FunctionSimulator(model, SPACE))).discrepancy.moments({"x": [0.5]})
    assert (found.mean["y"].item(), found.sd["y"].item()) == pytest.approx((2, 2), rel=0.08)


def test_perturbed_runs_need_an_unperturbed_partner():
    found = experiment(np.ones((3, 4, 1)))
    with pytest.raises(InputError, match="x=1 need 1 unperturbed"):
        Experiment(found.perturbed, found.unperturbed.take(slice(2))).moments()
    with pytest.raises(InputError, match="not assessed for every output"):
        InternalDiscrepancy(found).reality(
            {"x": [0]}, Moments.exact(Layout.of(xr.Dataset({"z": 0})), np.zeros((1, 1)))
        )


def test_an_sd_that_is_zero_in_part_of_the_space_is_small_there():
    x = np.linspace(0, 1, 30)
    changes = 5 * (x > 0.7)[:, None, None] * np.random.default_rng(9).normal(size=(30, 200, 1))
    low, high = InternalDiscrepancy(experiment(changes)).moments({"x": [0.3, 0.9]}).sd["y"][:, 0]
    assert low < 0.5
    assert high == pytest.approx(5, rel=0.25)


def test_draws_shared_between_inputs_do_not_average_out():
    draws = np.random.default_rng(10).normal(size=(1, 5, 3000))
    alone, repeated = (
        InternalDiscrepancy(experiment(draws.repeat(count, axis=0))).moments({"x": [0]})
        for count in (1, 20)
    )
    assert repeated.variances.mean() == pytest.approx(alone.variances.mean(), rel=0.1)


@pytest.mark.parametrize("paired", [True, False])
def test_noise_is_taken_out_of_the_variance_and_the_correlation(paired):
    def counts(x, rng, boost=1.0):
        return {"y": rng.poisson(np.outer(boost * np.ones(len(x)), [100, 200]))}

    simulator, x = FunctionSimulator(counts, SPACE, vectorised=True), np.linspace(0, 1, 20)
    settings = FixedParameter("boost", stats.norm(1, 0.08)).sample(simulator, 8000)
    perturbed = simulator.run({"x": x.repeat(400)}, settings)
    unperturbed = simulator.run({"x": x.repeat(400 if paired else 60)}, seed=0 if paired else 1)
    found = InternalDiscrepancy(Experiment(perturbed, unperturbed)).moments({"x": [0.5]})
    np.testing.assert_allclose(found.sd["y"][0], [8, 16], rtol=0.12)
    assert found.correlation()[0, 0, 1] > 0.85


def test_randomness_that_takes_no_seed_is_refused():
    noisy = FunctionSimulator(
        lambda x, shift=0.0: x + shift + np.random.default_rng().normal(), SPACE
    )
    with pytest.raises(SimulatorError, match="seed or rng"):
        DiscrepancyAssessment([FixedParameter("shift", stats.norm())]).run(Study(noisy))
