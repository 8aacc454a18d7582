import warnings

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from discframe import (
    Calibration,
    Discrepancy,
    ExternalDiscrepancy,
    Forecast,
    HistoryMatch,
    InputError,
    Observations,
    Parameter,
    ParameterSpace,
    Posterior,
    Study,
)
from discframe_adapters import FunctionSimulator


def direct(function, ranges, **options):
    return FunctionSimulator(
        function, ParameterSpace(ranges), vectorised=True, fast=True, **options
    )


def distance(draws, grid, density):
    """The Kolmogorov-Smirnov distance from a density on a grid."""
    return stats.kstest(draws, lambda x: np.interp(x, grid, density.cumsum() / density.sum()))[0]


class Growing(Discrepancy):
    def reality(self, inputs, prediction):
        return prediction.plus(0, np.exp(3 * inputs["x"])[:, None])


def test_the_posterior_has_the_prior_and_the_determinant_of_the_discrepancy():
    simulator = direct(lambda x: {"y": x}, {"x": Parameter(0, 1, prior=stats.beta(3, 2))})
    study = Calibration(Growing(), draws=4000).run(Study(simulator, Observations({"y": 1.5}, 0.2)))
    grid, draws = np.linspace(0, 1, 2001), study.posterior.input_array[:, 0]
    sd = np.hypot(np.exp(3 * grid), 0.2)
    density = stats.beta(3, 2).pdf(grid) * stats.norm.pdf(1.5, grid, sd)
    assert study.posterior.converged
    assert distance(draws, grid, density) < 0.03
    assert distance(draws, grid, density * sd) > 0.15


def test_separate_modes_get_their_weights_and_the_region_bounds_them():
    simulator = direct(lambda x: {"y": np.where(x > 0, x, -3 * x), "x2": x}, {"x": (-2, 2)})
    study = HistoryMatch(cutoff=1).run(Study(simulator, Observations({"y": 1.0}, 0.02)))
    draws = Calibration().run(study).posterior.input_array[:, 0]
    assert np.mean(draws > 0) == pytest.approx(0.75, abs=0.04)
    assert draws[draws > 0].std() == pytest.approx(stats.truncnorm(-1, 1, 1, 0.02).std(), rel=0.07)


@pytest.fixture(scope="module")
def linear():
    """Six inputs with Gaussian priors, whose posterior and forecast have closed forms."""
    rng, names = np.random.default_rng(0), list("abcdef")
    design, ranges = (
        rng.normal(size=(9, 6)),
        dict.fromkeys(names, Parameter(-9, 9, prior=stats.norm())),
    )
    simulator = direct(
        lambda a, b, c, d, e, f: {"y": np.column_stack([a, b, c, d, e, f]) @ design.T},
        ranges,
        coords={"t": np.arange(9)},
    )
    discrepancy = ExternalDiscrepancy(0.1, correlation=0.8)
    joint = design @ design.T + 0.01 * (0.8 + 0.2 * np.eye(9))
    z, past = rng.multivariate_normal(np.zeros(9), joint)[:7], joint[:7, :7] + 0.05**2 * np.eye(7)

    def given(prior, cross):
        return cross @ np.linalg.solve(past, z), prior - cross @ np.linalg.solve(past, cross.T)

    seen = Observations({"y": xr.DataArray(z, {"t": np.arange(7)})}, 0.05)
    study = Calibration().run(Study(simulator, seen, discrepancy=discrepancy))
    return study, given(np.eye(6), design[:7].T), given(joint[7:, 7:], joint[7:, :7])


def test_a_narrow_posterior_in_six_inputs_has_its_closed_form(linear):
    study, (mean, covariance), _ = linear
    white = np.linalg.solve(np.linalg.cholesky(covariance), (study.posterior.input_array - mean).T)
    np.testing.assert_allclose(white.mean(axis=1), 0, atol=0.12)
    np.testing.assert_allclose(np.cov(white), np.eye(6), atol=0.15)


@pytest.mark.parametrize("weighting", ["fit", "posterior"])
def test_weighted_forecasts_have_their_closed_form(linear, weighting):
    study, _, (mean, covariance) = linear
    forecast = Forecast(weighting=weighting, inputs=1500).run(study).forecast
    sd = np.sqrt(covariance.diagonal())
    np.testing.assert_allclose((forecast.means[0] - mean) / sd, 0, atol=0.12)
    np.testing.assert_allclose(forecast.covariance(), covariance, atol=0.12 * sd.prod())
    drawn = forecast.sample(20_000)["y"].values
    np.testing.assert_allclose(np.cov(drawn.T), forecast.covariance(), atol=0.04 * sd.prod())


def test_arviz_opens_it_and_agrees(linear, tmp_path):
    posterior = linear[0].posterior
    posterior.to_datatree().to_netcdf(tmp_path / "posterior.nc")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it announces its next version
        import arviz

        table = arviz.summary(arviz.from_netcdf(tmp_path / "posterior.nc"), round_to="none")
    np.testing.assert_allclose(table["mean"], posterior.summary["mean"])
    np.testing.assert_allclose(table["r_hat"], posterior.summary["r_hat"], rtol=1e-6)


def test_emulator_error_widens_the_posterior(decay):
    simulator = decay.simulator()
    few, many = (simulator.run({"rate": np.linspace(0.1, 1, count)}) for count in (4, 20))
    seen = Observations(simulator.run({"rate": [0.27]}).outputs.isel(run=0), 0.01)
    rough, fine = (
        Calibration().run(Study(None, seen, runs=runs)).posterior.summary.loc["rate"]
        for runs in (few, many)
    )
    assert rough["sd"] > 10 * fine["sd"]
    assert all(abs(each["mean"] - 0.27) < 3 * each["sd"] for each in (rough, fine))


def test_integer_and_fixed_inputs_and_the_same_seed():
    ranges = {"n": Parameter(1, 4, integer=True), "fixed": (2, 2)}
    study = Study(direct(lambda n, fixed: {"y": n * fixed}, ranges), Observations({"y": 5.5}, 2))
    first, again = (Calibration().run(study).posterior for _ in range(2))
    np.testing.assert_array_equal(first.draws, again.draws)
    density = stats.norm.pdf(5.5, [2, 4, 6, 8], 2)
    counts = np.bincount(first.to_dataset()["n"].values.ravel())[1:]
    np.testing.assert_allclose(counts / counts.sum(), density / density.sum(), atol=0.04)
    assert first.converged


def test_chains_that_disagree_have_not_converged():
    draws = np.random.default_rng(0).normal(size=(4, 1000, 1))
    space = ParameterSpace({"x": (-9, 9)})
    assert Posterior(space, draws).converged
    assert not Posterior(space, draws + np.arange(4)[:, None, None] / 3).converged


def test_what_is_missing_is_named(decay):
    with pytest.raises(InputError, match="needs observations"):
        Calibration().run(Study(decay.simulator()))
    with pytest.raises(InputError, match="run a Calibration first"):
        Forecast(weighting="posterior").run(Study(decay.simulator(), decay.observed))


def test_an_exact_observation_of_a_perfect_model_pins_the_input(decay):
    simulator = decay.simulator(fast=True)
    exact = Observations(simulator.run({"rate": [0.3]}).outputs.isel(run=0, time=[0, 1]), 0)
    forecast = Forecast().run(Study(simulator, exact)).forecast
    np.testing.assert_allclose(forecast.inputs["rate"], 0.3, rtol=1e-5)
    impossible = Observations({"mass": xr.DataArray([70.0, 70.0], {"time": [1, 2]})}, 0)
    assert not Forecast().run(Study(simulator, impossible)).results["consistency"].consistent


def test_a_posterior_keeps_its_discrepancy_and_goes_when_that_changes(decay):
    study = Calibration(ExternalDiscrepancy(9)).run(Study(decay.simulator(True), decay.observed))
    assert (Forecast(weighting="posterior").run(study).forecast.adjusted.variances > 80).all()
    assert HistoryMatch(ExternalDiscrepancy(5)).run(study).posterior is None
