import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.datasets import nile
from statsmodels.tsa.statespace.kalman_filter import KalmanFilter

from benchmarks.linear import Autoregression, Relaxation, observed
from discframe import (
    CollapseError,
    ExternalDiscrepancy,
    InputError,
    Noise,
    Normal,
    Observations,
    ParameterSpace,
    ParticleFilter,
    ParticleSmoother,
    SDEModel,
    StateSpaceModel,
    Study,
    score_forecast,
)
from discframe.statespace.filter import systematic
from discframe.statespace.paths import highest_density
from discframe.testing import check_simulator

RIVER = {"memory": 1, "noise": 38.3, "error": 122.9}
RELAXING = {"rate": 0.6, "noise": 1.0, "error": 0.1}
UNEVEN = np.cumsum(np.random.default_rng(0).uniform(0.03, 0.8, 20))


def noise(shape, seed=0):
    return Noise(shape, seed, np, float)


def filtered(model, observations, inputs, **options):
    return ParticleFilter(inputs, **options).run(Study(model, observations)).results["filtering"]


def assert_unbiased(filtering, exact):
    ratios = np.exp(filtering.log_likelihoods - exact)
    assert stats.sem(ratios) < 0.06
    assert abs(ratios.mean() - 1) < 3.5 * stats.sem(ratios)


@pytest.fixture(scope="module", params=[[], [0, *range(20, 40), *range(60, 80)]])
def river(request):
    flow = np.append(nile.load().data["volume"], [np.nan] * 5)
    flow[request.param] = np.nan
    ranges = {"memory": (0, 1), "noise": (1, 100), "error": (10, 300)}
    model = Autoregression(np.arange(1871, 1976), ranges, 1000, 300)
    return Study(model, observed(flow, model.times)), model.kalman(flow, **RIVER)


def test_normals_are_normal_and_independent():
    source = noise((1, 5000))
    drawn = np.concatenate([source.normal() for _ in range(60)]).ravel()
    assert stats.kstest(drawn, "norm").pvalue > 0.001
    assert abs(np.mean(np.abs(drawn) > 3) / (2 * stats.norm.sf(3)) - 1) < 0.15
    assert len(np.unique(drawn)) > 0.97 * len(drawn)


@given(st.integers(1, 6), st.integers(1, 30), st.integers(1, 40), st.integers(0, 10**6))
def test_each_particle_is_copied_as_often_as_its_weight_says(rows, size, count, seed):
    rng = np.random.default_rng(seed)
    shares = rng.exponential(size=(rows, size)) ** 4 * (rng.random((rows, size)) < 0.7)
    shares[np.arange(rows), rng.integers(size, size=rows)] = 1
    chosen = systematic(shares, count, noise((1, 1), seed))
    copies = np.bincount(chosen.ravel(), minlength=shares.size).reshape(shares.shape)
    assert (chosen // size == np.arange(rows)[:, None]).all()
    assert (np.abs(copies - count * shares / shares.sum(axis=1, keepdims=True)) < 1).all()
    assert not copies[shares == 0].any()


def test_the_filter_agrees_with_kalmans_on_the_nile(river):
    study, exact = river
    found = ParticleFilter(RIVER, repeats=60).run(study).results["filtering"]
    sd = np.sqrt(exact.filtered_state_cov[0, 0, :100])
    assert_unbiased(found, exact.llf)
    assert np.abs((found.mean["x"] - exact.filtered_state[0, :100]) / sd).max() < 0.06
    assert np.abs(found.sd["x"] / sd - 1).max() < 0.05
    np.testing.assert_allclose(found.to_dataset()["log_likelihood"], exact.llf_obs[:100], atol=0.1)


def test_the_smoother_and_its_forecast_agree_with_kalmans(river):
    study, exact = river
    study = ParticleSmoother(RIVER, filters=600, particles=300).run(study)
    paths, sd = study.results["paths"], np.sqrt(exact.smoothed_state_cov[0, 0])
    assert np.abs((paths.mean["x"] - exact.smoothed_state[0]) / sd).max() < 0.2
    assert np.abs(paths.sd["x"] / sd - 1).max() < 0.15
    lower, upper = paths.bands()["x"].min("piece")[:, 0], paths.bands()["x"].max("piece")[:, 1]
    held = np.diff(stats.norm.cdf([lower, upper], exact.smoothed_state[0], sd), axis=0)
    assert 0.94 < held.mean() < 0.965
    assert study.forecast.mean["time"].values.tolist() == list(range(1971, 1976))
    np.testing.assert_allclose(study.forecast.mean["y"], exact.forecasts[0, 100:], atol=10)
    spread = np.sqrt(exact.forecasts_error_cov[0, 0, 100:])
    np.testing.assert_allclose(study.forecast.sd["y"], spread, rtol=0.03)
    assert score_forecast(study.forecast, observed([800.0], [1972]))["coverage"] == 1


@pytest.mark.parametrize(("proposal", "particles"), [("bootstrap", 400), ("bridge", 40)])
def test_an_sde_at_uneven_times_has_an_unbiased_likelihood(proposal, particles):
    model = Relaxation(UNEVEN)
    values = model.sample(RELAXING, 2)["y"].values
    values[[0, 5]] = np.nan
    options = {"proposal": proposal, "particles": particles, "repeats": 400}
    found = filtered(model, observed(values, UNEVEN), RELAXING, **options)
    assert_unbiased(found, model.kalman(values, **RELAXING).llf)


def test_steered_particles_are_equal_for_brownian_motion():
    model, inputs = Relaxation([0, 1.05]), {"rate": 0, "noise": 1, "error": 0.01}
    model.initial = lambda inputs, noise: {"x": 0.0}
    found = filtered(model, observed([2.0], [1.05]), inputs, proposal="bridge", particles=5000)
    exact = stats.norm(0, np.sqrt(1.0501)).logpdf(2)
    assert found.log_likelihood == pytest.approx(exact, abs=0.015)
    assert found.sizes[0, -1] == pytest.approx(4500, rel=0.02)  # a tenth are not steered


def test_the_bridge_does_little_harm_where_the_drift_is_far_from_fixed():
    times, inputs = np.arange(12) * 4.0, {"rate": 2, "noise": 1, "error": 0.3}
    values = Relaxation(times).sample(inputs, 1)["y"].values
    options = {"proposal": "bridge", "particles": 200, "repeats": 200}
    found = filtered(Relaxation(times), observed(values, times), inputs, **options)
    assert_unbiased(found, Relaxation(times).kalman(values, **inputs).llf)


class Pair(SDEModel):
    """Two walks, of which one is seen alone and both are seen summed."""

    space, times, step = ParameterSpace({"rate": (0, 1)}), np.arange(12), 0.5

    def initial(self, inputs, noise):
        return {"a": noise.normal(), "b": 0}

    def drift(self, state, time, inputs):
        return {"b": inputs["rate"] * (state["a"] - state["b"])}

    def diffusion(self, state, time, inputs):
        return {"a": 0.5, "b": 0.8}

    def observe(self, state, time, inputs):
        return {"total": Normal(state["a"] + 2 * state["b"], 0.3), "first": state["a"]}


@pytest.mark.parametrize("proposal", ["bootstrap", "bridge"])
def test_outputs_may_be_partly_missing_and_have_errors_of_their_own(proposal):
    world, rng = Pair().sample({"rate": 0.4}, 3), np.random.default_rng(1)
    world["first"] += rng.normal(0, 0.6, 12)
    world["total"][[2, 3, 9]], world["first"][[3, 4, 5]] = np.nan, np.nan
    half, exact = np.array([[1, 0], [0.2, 0.8]]), KalmanFilter(2, 2)
    shocks = np.diag([0.25, 0.64]) / 2
    exact.bind(np.column_stack([world["total"], world["first"]]))
    exact["design"], exact["obs_cov"] = [[1, 2], [1, 0]], np.diag([0.09 + 0.16, 0.36])
    exact["transition"], exact["selection"] = half @ half, np.eye(2)
    exact["state_cov"] = half @ shocks @ half.T + shocks
    exact.initialize_known(np.zeros(2), np.diag([1.0, 0]))
    seen = Observations(world[["first", "total"]], {"first": 0.6, "total": 0.4})
    found = filtered(Pair(), seen, {"rate": 0.4}, proposal=proposal, particles=200, repeats=300)
    assert_unbiased(found, exact.loglike())


@pytest.mark.parametrize("proposal", ["bootstrap", "bridge"])
def test_repeated_times_are_separate_measurements_in_any_order(proposal):
    times, values = np.array([0, 0.3, 0.3, 0.7, 0.7, 0.7]), np.array([0, 0.4, 0.6, 0.1, 0.3, 0])
    inputs, shuffled = {**RELAXING, "error": 0.3}, [4, 0, 2, 5, 1, 3]
    options = {"proposal": proposal, "particles": 100, "repeats": 200}
    found = filtered(Relaxation(times), observed(values, times), inputs, **options)
    assert_unbiased(found, Relaxation(times).kalman(values, **inputs).llf)
    again = observed(values[shuffled], times[shuffled])
    same = filtered(Relaxation(times[shuffled]), again, inputs, **options)
    assert same.log_likelihood == found.log_likelihood


class Counts(StateSpaceModel):
    """A hidden switch between two Poisson rates, on dates."""

    space = ParameterSpace({"high": (2, 9)})
    settings = {"change": 0.2}  # noqa: RUF012
    times = np.arange("2020-03-01", "2020-03-09", dtype="M8[D]")

    def initial(self, inputs, noise):
        return {"on": noise.uniform() < 0.5}

    def transition(self, state, start, end, inputs, noise):
        return {"on": state["on"] ^ (noise.uniform() < inputs["change"] * (end - start))}

    def observe(self, state, time, inputs):
        return {"cases": stats.poisson(np.where(state["on"], inputs["high"], 1))}


def counts(values, sd=0):
    return Observations({"cases": xr.DataArray(values, {"time": Counts.times[: len(values)]})}, sd)


def test_counts_agree_with_the_forward_algorithm():
    values, forward = [0, 1, 6, 4, 5, 0], np.array([0.5, 0.5])
    for value in values:
        forward = forward * stats.poisson([1, 5]).pmf(value) @ [[0.8, 0.2], [0.2, 0.8]]
    found = filtered(Counts(), counts(values), {"high": 5}, repeats=50)
    assert_unbiased(found, np.log(forward.sum()))
    study = ParticleSmoother({"high": 5}, particles=100).run(Study(Counts(), counts(values)))
    expected = forward @ [1, 5] / forward.sum()
    assert study.forecast.means[0, 0] == pytest.approx(expected, abs=0.2)


def test_a_model_is_a_stochastic_simulator():
    check_simulator(Counts())
    check_simulator(Relaxation(UNEVEN))
    runs = Relaxation([0, 1]).run({**RELAXING, "rate": np.full(4000, 0.6)}).outputs["y"]
    exact = Relaxation([0, 1]).kalman([np.nan, np.nan], **RELAXING).forecasts_error_cov[0, 0]
    np.testing.assert_allclose(runs.var("run"), exact, rtol=0.08)
    fixed = Counts().run({"high": np.full(500, 9)}, {"change": np.zeros(500)}).outputs["cases"]
    assert np.corrcoef(fixed[:, 0], fixed[:, -1])[0, 1] > 0.65


def test_a_collapse_names_its_observation_and_keeps_the_steps_before():
    study = Study(Counts(), counts([1, 2, -1, 3]))
    with pytest.raises(CollapseError, match=r"cases\[time=2020-03-03\] = -1") as caught:
        ParticleFilter({"high": 5}).run(study)
    steps = caught.value.study.results["filtering"].to_dataset()
    assert (steps["ess"].values > 0).tolist() == [True, True, False, False]
    with pytest.raises(CollapseError, match="2020-03-03"):
        ParticleSmoother({"high": 5}, filters=3).run(study)


def test_an_outlier_is_named_in_a_warning(caplog):
    filtered(Relaxation([0, 1, 2]), observed([0, 30, 0], [0, 1, 2]), {**RELAXING, "error": 0.5})
    assert "At y[time=1] = 30" in caplog.text


def test_particles_that_overflow_lose_their_weight_and_spoil_nothing():
    class Explosive(Relaxation):
        def drift(self, state, time, inputs):
            return {"x": np.where(state["x"] > 1, np.nan, 0)}

    found = filtered(Explosive([0, 1, 2]), observed([0, 0, 0], [0, 1, 2]), {**RELAXING, "error": 1})
    assert np.isfinite(found.to_dataset().to_dataarray()).all()


def test_bands_follow_separate_groups():
    rng = np.random.default_rng(0)
    both = np.concatenate([rng.normal(-6, 1, 4000), rng.normal(6, 1, 4000)])
    np.testing.assert_allclose(highest_density(both, 0.95, 500), [[-8, -4], [4, 8]], atol=0.2)
    np.testing.assert_allclose(
        highest_density(np.sign(both), 0.95, 60), [[-1, -1], [1, 1]], atol=0.02
    )
    skewed = highest_density(rng.exponential(size=20000), 0.9, 10**6)
    np.testing.assert_allclose(skewed, [[0, np.log(10)]], atol=0.08)
    assert highest_density(np.ones(9), 0.95, 9).tolist() == [[1, 1]]


def changed(**methods):
    return type("Changed", (Relaxation,), methods)([0, 1])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (changed(diffusion=lambda *_: {"z": 1}), "diffusion gives z, but the state has x"),
        (changed(drift=lambda *_: 3.0), "drift must return a dict"),
        (changed(initial=lambda *_: {"x": np.zeros(5)}), r"gives 'x' the shape \(5,\)"),
        (changed(observe=lambda _, state, *__: {"y": state["x"]}), "'y' has no error"),
        (changed(observe=lambda *_: {"x": Normal(0, 1)}), "x cannot name an output"),
        (changed(step=0), "needs a step above zero"),
        (changed(step=1e-12), "the limit is"),
        (Relaxation([0, np.nan]), "none missing"),
        (Relaxation([0, 2]), r"no output y\[time=1\]"),
    ],
)
def test_a_faulty_model_is_refused_by_cause(model, message):
    with pytest.raises(InputError, match=message):
        filtered(model, observed([0.0, 1.0], [0, 1]), RELAXING)


def test_what_a_filter_cannot_use_is_refused(decay):
    model, values = Relaxation([0, 1]), {"y": xr.DataArray([0.0, 1.0], {"time": [0, 1]})}
    usual = Study(model, Observations(values, 0))
    for study, message in [
        (Study(model), "needs observations"),
        (Study(model, Observations(values, covariance=[[1, 0.5], [0.5, 1]])), "independent"),
        (Study(model, Observations.between(values, {"y": values["y"] + 1})), "intervals"),
        (usual.replace(discrepancy=ExternalDiscrepancy(relative_sd=0.1)), "discrepancy=None"),
        (Study(decay.simulator(), decay.observed), "StateSpaceModel"),
        (Study(Counts(), counts([1], sd=1)), "sd=0"),
    ]:
        with pytest.raises(InputError, match=message):
            ParticleFilter(RELAXING).run(study)
    with pytest.raises(InputError, match="no bridge"):
        filtered(Counts(), counts([1]), {"high": 5}, proposal="bridge")
    with pytest.raises(InputError, match="within their ranges"):
        ParticleFilter({**RELAXING, "rate": 9}).run(usual)
    with pytest.raises(InputError, match="needs inputs, or a posterior"):
        ParticleSmoother().run(usual)


def test_the_smoother_adds_particles_until_its_filters_agree():
    model = Relaxation(UNEVEN)
    values = model.sample(RELAXING, 2)["y"].values
    study = ParticleSmoother(RELAXING, particles=2).run(Study(model, observed(values, UNEVEN)))
    exact = model.kalman(values, **RELAXING)
    misses = study.results["paths"].mean["x"] - exact.smoothed_state[0]
    assert np.abs(misses / np.sqrt(exact.smoothed_state_cov[0, 0])).max() < 0.35


class Epidemic(StateSpaceModel):
    """Written as people do: whole numbers, a dict that is changed, and dates as text."""

    space, times = ParameterSpace({"chance": (0, 1)}), ("2024-01-01", "2024-01-02", "2024-01-03")

    def initial(self, inputs, noise):
        return {"well": 10, "total": 0.1}

    def transition(self, state, start, end, inputs, noise):
        state["well"] = noise.rng.binomial(state["well"], inputs["chance"], noise.shape)
        share = noise.uniform()
        state["total"] = state["total"] * share + state["total"] * (1 - share)
        return state

    def observe(self, state, time, inputs):
        return {"seen": stats.binom(state["well"], 0.5)}


def test_a_model_may_change_its_dict_and_its_counts_are_forecast_as_counts():
    seen = Observations({"seen": xr.DataArray([4.0], {"time": ["2024-01-01"]})}, 0)
    study = ParticleSmoother({"chance": 0.5}, particles=20).run(Study(Epidemic(), seen))
    paths, (lower, upper) = study.results["paths"], study.forecast.interval(0.9)
    np.testing.assert_allclose(paths.mean["well"], [10, 5, 2.5], atol=0.2)
    np.testing.assert_allclose(paths.bands()["total"][:, 0], 0.1)
    exact = stats.binom(10, 0.125).interval(0.9)
    np.testing.assert_allclose([lower["seen"][-1], upper["seen"][-1]], exact, atol=1e-6)
    later = Observations({"seen": xr.DataArray([1.0], {"time": ["2024-01-03"]})}, 0)
    assert np.isnan(score_forecast(study.forecast, later)["log_score"])


def test_writing_into_a_states_array_is_refused():
    def switch(self, state, time, inputs):
        state["x"][state["x"] < -99] = 0
        return state

    with pytest.raises(InputError, match="writes into an array"):
        Study(changed(switch=switch))


def test_a_particle_that_fails_in_a_gap_is_in_no_path():
    model = changed(drift=lambda _, state, *__: {"x": np.where(state["x"] > 1, np.nan, 0)})
    study = ParticleSmoother(RELAXING, filters=20).run(Study(model, observed([0.9], [0])))
    assert np.isfinite(study.results["paths"].draws["x"]).all()
