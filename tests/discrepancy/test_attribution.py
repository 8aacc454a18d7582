import numpy as np
import pytest
import xarray as xr
from scipy import stats

from discframe import (
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    FixedParameter,
    InputError,
    Moments,
    Observations,
    ParameterSpace,
    Study,
    adjust,
    attribute,
    rescale,
)
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace({"x": (0, 1)})
SOURCES = [FixedParameter("a", stats.norm(1, 1)), FixedParameter("b", stats.norm(2, 2))]


def model(x, a=0.0, b=0.0):
    return {"sum": x + a + b, "difference": x + 3 * a - b, "product": x + a + b + a * b, "x": x}


def assessed(seed=0, function=model, sources=SOURCES, **options):
    simulator = FunctionSimulator(function, SPACE, vectorised=True)
    options = {"inputs": 1, "draws": 100, "draws_alone": 100} | options
    return DiscrepancyAssessment(sources, **options).run(Study(simulator, seed=seed))


def test_sources_that_add_have_no_interaction_and_shares_sum_to_one():
    found = attribute(assessed(draws=20))
    assert found.sources == ("a", "b", "interaction")
    for measure in found.bias, found.variance:
        np.testing.assert_allclose(measure["sum"].sel(source="interaction"), 0, atol=1e-12)
    shares = found.variance_share.sel(estimate="value")
    np.testing.assert_allclose(shares[["sum", "product"]].sum("source").to_dataarray(), 1)
    assert shares["x"].isnull().all()
    assert attribute(assessed(), "difference").ranking.index[0] == "a"


def test_estimates_and_their_errors_agree_with_the_closed_form_over_repeats():
    # a + b + ab has the mean 5 and the variance 4 + 9 + 16, of which a and b alone give 1 and 4.
    truth = np.array([[-1, -2, -2], [1, 4, 24], [0.2, 0.4, 0.4], np.array([1, 4, 24]) / 29])
    studies = (assessed(seed, draws=400, draws_alone=400) for seed in range(60))
    found = np.array([attribute(each).to_dataset()["product"] for each in studies])
    errors = (found[:, :, 0] - truth) / found[:, :, 1]
    assert np.abs(errors.mean(axis=0)).max() < 0.5
    np.testing.assert_allclose(errors.std(axis=0), 1, atol=0.3)


def test_a_stochastic_simulators_noise_belongs_to_no_source():
    def noisy(x, seed, a=0.0, b=0.0):
        rng = np.random.default_rng([seed, int(np.any(a)), int(np.any(b))])
        return {"y": x + a + b + rng.normal(0, 2, len(x))}

    found = attribute(assessed(function=noisy, draws=20_000, draws_alone=20_000)).variance["y"]
    assert (np.abs(found[0] - [1, 4, 0]) < 3.5 * found[1]).all()
    assert found[1].max() < 0.3


def test_a_lone_source_has_everything_and_sources_never_run_alone_are_refused():
    shares = attribute(assessed(sources=SOURCES[:1])).variance_share["sum"].sel(estimate="value")
    assert shares.to_series().to_dict() == {"a": 1, "interaction": 0}
    with pytest.raises(InputError, match="No source was run alone"):
        attribute(assessed(draws_alone=0))


@pytest.mark.parametrize("a", [0, 0.5, 1, 2])
def test_a_scaled_source_gives_the_covariance_of_that_model(a):
    external = ExternalDiscrepancy(sd=0.5, scale=2)
    study = assessed(draws=8000, draws_alone=8000, external=external)
    outputs = study.layout.select(["sum", "difference"])
    prediction = Moments.exact(outputs, np.zeros((1, 2))).plus(0, 0.3, reducible=True)
    found = rescale(study, {"a": a, "external": 3}).apply({"x": np.array([0.5])}, prediction)
    inner = a**2 * np.outer([1, 3], [1, 3]) + 4 * np.outer([1, -1], [1, -1]) + 0.09 * np.eye(2)
    expected = 4 * inner + 1.5**2 * np.eye(2)
    np.testing.assert_allclose(found.covariance()[0], expected, atol=0.04 * expected.max())
    np.testing.assert_allclose(found.means, [[6, 2]], atol=0.25)
    np.testing.assert_allclose(found.reducible, 4 * 0.09)


@pytest.mark.parametrize("factors", [{"floor": 0}, {"floor": 2}, {"start": 0}, {"start": 2}])
def test_precise_observations_correct_a_scaled_source_as_they_would_the_real_one(factors):
    time = np.arange(1, 9)
    simulator = FunctionSimulator(
        lambda x, start=100.0, floor=0.0: {"y": start * np.exp(-x * time) + floor},
        ParameterSpace({"x": (0.25, 0.35)}),
        coords={"time": time},
    )
    sources = [FixedParameter("start", stats.norm(100, 4)), FixedParameter("floor", stats.norm())]
    study = DiscrepancyAssessment(sources).run(Study(simulator))
    seen = Observations({"y": xr.DataArray(np.zeros(4), {"time": time[:4]})}, 0.2)
    at = study.discrepancy.internal.experiment.input_array[:1]
    found = adjust(rescale(study, factors).moments(at, simulator=simulator), seen)[0]
    loadings = np.array(
        [4 * factors.get("start", 1) * np.exp(-at[0] * time), [factors.get("floor", 1)] * 8]
    )
    prior = loadings.T @ loadings
    exact = prior - prior[:, :4] @ np.linalg.solve(prior[:4, :4] + 0.04 * np.eye(4), prior[:4])
    np.testing.assert_allclose(np.sqrt(found.variances[0, 4:] / exact.diagonal()[4:]), 1, atol=0.25)


def test_an_unknown_source_is_refused():
    with pytest.raises(InputError, match="no source 'c'"):
        rescale(assessed(), {"c": 2})
