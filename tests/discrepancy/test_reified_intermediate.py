import numpy as np
import pytest
import xarray as xr
from scipy import stats

from discframe import (
    ExternalDiscrepancy,
    Forecast,
    HistoryMatch,
    InputError,
    IntermediateModel,
    Observations,
    Parameter,
    ParameterSpace,
    ReifiedDiscrepancy,
    Study,
    latin_hypercube,
)
from discframe.testing import check_discrepancy
from discframe_adapters import FunctionSimulator

TIME = np.arange(1.0, 4.0)
SPACE = ParameterSpace({"a": (0.0, 1.0), "b": (1.0, 2.0)})
LEAK = Parameter(0.0, 1.0, prior=stats.beta(2, 5))
WIDER = ParameterSpace({"leak": LEAK, "b": (1.0, 2.0), "a": (0.0, 1.0)})
POINTS = np.array([[0.1, 1.9], [0.5, 1.5], [0.9, 1.2]])


def values(a, b, leak=0.0):
    return (b + a * TIME) * np.exp(-leak * (TIME - 1.5) / 3)


def leaky(a, b, leak=0.0):
    return xr.Dataset({"y": ("time", values(a, b, leak))}, {"time": TIME})


def plain(a, b):
    return {"y": values(a[:, None], b[:, None])}


PLAIN = FunctionSimulator(plain, SPACE, vectorised=True, fast=True, coords={"time": TIME})


def intermediate(count):
    richer = FunctionSimulator(leaky, WIDER).run(latin_hypercube(WIDER, count, 1))
    return IntermediateModel(richer, PLAIN.run(richer.inputs))


@pytest.fixture(scope="module")
def model():
    return intermediate(40)


def test_it_integrates_out_the_extra_inputs_under_their_priors(model):
    found, leaks = model.moments(POINTS, simulator=PLAIN), LEAK.prior.rvs((10**5, 1), 0)
    for point, mean, covariance in zip(POINTS, found.means, found.covariance().values, strict=True):
        changes = values(*point, leaks) - values(*point)
        np.testing.assert_allclose(mean, changes.mean(axis=0), atol=0.005)
        np.testing.assert_allclose(covariance, np.cov(changes.T), rtol=0.05)
    sample = found.at(0).sample(40_000)["y"].values
    np.testing.assert_allclose(np.cov(sample.T), found.at(0).covariance(), rtol=0.04)
    assert not found.reducible.any()


def test_with_few_runs_the_emulators_own_error_is_counted():
    model, points = intermediate(8), SPACE.from_unit(np.random.default_rng(0).random((20, 2)))
    found, leaks = model.moments(points, simulator=PLAIN), LEAK.prior.rvs(2000, 0)
    for (a, b), variance in zip(points, found.variances, strict=True):
        emulated = model.difference.predict({"a": a, "b": b, "leak": leaks})
        np.testing.assert_allclose(variance, emulated.pooled().variances[0], rtol=0.1)
        assert (variance > 1.05 * emulated.means.var(axis=0)).any()


def test_the_direct_link_acts_on_the_coefficients_of_the_intermediate():
    # f = b + a t has the slope t / 2 in a, so f' = 2 f has the slope t.
    steeper = {"a": ExternalDiscrepancy(scale=1.5, relative_sd=0.1)}
    reified = ReifiedDiscrepancy(by_term=steeper, intermediate=ExternalDiscrepancy(0.3, scale=2))
    found, slope = reified.moments(POINTS, simulator=PLAIN), np.outer(2 * POINTS[:, 0] - 1, TIME)
    np.testing.assert_allclose(found.means, values(*POINTS.T[:, :, None]) + slope / 2, atol=1e-9)
    np.testing.assert_allclose(found.variances, 0.09 + (0.15 * slope) ** 2)


def test_it_conforms(model):
    check_discrepancy(model, PLAIN)


def test_structural_reification_forecasts_what_the_simulator_cannot(model, tmp_path):
    truth = leaky(0.6, 1.4, leak=0.5)
    start = Study(PLAIN, Observations(truth.isel(time=[0, 1]), 0.01), seed=1, folder=tmp_path)
    reified = ReifiedDiscrepancy(ExternalDiscrepancy(0.005), intermediate=model)
    study = Forecast().run(HistoryMatch(reified, runs=30).run(start))
    assert study.region.contains({"a": 0.6, "b": 1.4}).all()
    lower, upper = (end["y"].item() for end in study.forecast.interval(0.99))
    assert lower < truth["y"][-1] < upper < values(0.6, 1.4)[-1]
    before, after = (
        each.discrepancy.moments(POINTS) for each in (study, Study.open(tmp_path, PLAIN))
    )
    np.testing.assert_allclose(after.covariance(), before.covariance())


def test_mistakes_are_named(model):
    richer, plain = model.richer, model.plain
    with pytest.raises(InputError, match="lack the simulator's inputs leak"):
        IntermediateModel(plain, richer)
    with pytest.raises(InputError, match="plain run at the same inputs"):
        IntermediateModel(richer, plain.take(slice(5)))
    with pytest.raises(InputError, match="needs 4 inputs"):
        IntermediateModel(richer.take(slice(3)), plain)
    with pytest.raises(InputError, match=r"no output y\[time=3\]"):
        IntermediateModel(richer.select({"y": {"time": [1, 2]}}), plain).moments(
            POINTS, simulator=PLAIN
        )
