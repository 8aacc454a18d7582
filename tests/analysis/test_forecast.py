import numpy as np
import pytest
import xarray as xr
from scipy import stats

from discframe import (
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    FixedParameter,
    Forecast,
    HistoryMatch,
    InputError,
    Observations,
    Parameter,
    ParameterSpace,
    Peak,
    Pipeline,
    Study,
    latin_hypercube,
)
from discframe_adapters import FunctionSimulator

INITIAL = FixedParameter("initial", stats.norm(103, 4))
WORKFLOW = Pipeline(
    [
        HistoryMatch(ExternalDiscrepancy(relative_sd=0.15)),
        DiscrepancyAssessment([INITIAL], external=ExternalDiscrepancy(relative_sd=0.02)),
        HistoryMatch(),
        Forecast(),
    ]
)


@pytest.mark.parametrize("fast", [True, False])
def test_each_input_is_adjusted_as_the_closed_form_says_and_then_pooled(decay, fast):
    forecast = WORKFLOW.run(Study(decay.simulator(fast), decay.observed)).forecast
    shape = np.exp(-np.outer(forecast.inputs["rate"], decay.time))
    past, future = shape[:, :3], shape[:, 3:]
    # Given the rate, the start is the one unknown, and has a conjugate Gaussian update.
    external = 0.02**2 * (103**2 + 16) * shape**2
    error = 1 + external[:, :3]
    precision = 1 / 16 + (past**2 / error).sum(axis=1, keepdims=True)
    start = (103 / 16 + (past * [78, 57.5, 43] / error).sum(axis=1, keepdims=True)) / precision
    mean, variance = start * future, future**2 / precision + external[:, 3:]
    np.testing.assert_allclose(forecast.simulated.mean["mass"], 100 * future, rtol=1e-3)
    np.testing.assert_allclose(forecast.unadjusted.mean["mass"], 103 * future, rtol=5e-3)
    np.testing.assert_allclose(forecast.adjusted.mean["mass"], mean, rtol=5e-3)
    np.testing.assert_allclose(forecast.adjusted.variance["mass"], variance, rtol=0.05)
    between = np.cov(mean.T, aweights=forecast.weights, bias=True).diagonal()
    np.testing.assert_allclose(
        forecast.variance["mass"], forecast.weights @ variance + between, rtol=0.05
    )
    assert forecast.mean["time"].values.tolist() == [4, 5, 6]
    assert (forecast.sd["mass"] < forecast.before.sd["mass"]).all()


def test_forecasts_cover_over_repeated_worlds(decay):
    rng, errors = np.random.default_rng(0), []
    assessed = WORKFLOW.steps[1].run(Study(decay.simulator(fast=True)))
    for seed in range(120):
        real = (
            rng.normal(103, 4) * np.exp(-rng.uniform(0.1, 1) * decay.time) * rng.normal(1, 0.02, 6)
        )
        observed = Observations(
            {"mass": xr.DataArray(rng.normal(real[:3], 1), {"time": [1, 2, 3]})}, 1
        )
        forecast = Forecast().run(assessed.replace(observations=observed, seed=seed)).forecast
        errors.append((forecast.means[0] - real[3:]) / forecast.sd["mass"].values)
    assert np.mean(np.abs(errors) < 1.96) >= 0.9
    assert np.sqrt(np.mean(np.square(errors))) == pytest.approx(1, abs=0.2)


def test_the_same_seed_gives_the_same_forecast(decay):
    first, again, other = (
        WORKFLOW.run(Study(decay.simulator(), decay.observed, seed=s)).forecast for s in (1, 1, 2)
    )
    xr.testing.assert_identical(first.to_dataset(), again.to_dataset())
    assert not first.mean.equals(other.mean)


def test_gaps_are_forecast_and_observed_outputs_can_be_asked_for(decay):
    observed = Observations({"mass": xr.DataArray([78, np.nan, 43], {"time": [1, 2, 3]})}, 1)
    study = HistoryMatch(ExternalDiscrepancy(2)).run(Study(decay.simulator(), observed))
    assert Forecast().run(study).forecast.mean["time"].values.tolist() == [2, 4, 5, 6]
    smoothed = Forecast({"mass": {"time": 1}}, inputs={"rate": [0.3]}).run(study).forecast
    assert smoothed.mean["mass"].item() == pytest.approx(
        0.2 * 100 * np.exp(-0.3) + 0.8 * 78, abs=0.01
    )


def test_it_works_on_runs_alone_and_carries_emulator_error(decay):
    runs = decay.simulator().run(latin_hypercube(decay.space, 8))
    forecast = Forecast("mass", inputs={"rate": [0.33]}).run(Study(runs=runs)).forecast
    error = np.abs(forecast.mean["mass"] - 100 * np.exp(-0.33 * decay.time))
    assert (error < 4 * forecast.sd["mass"]).all()
    assert (forecast.sd["mass"] < 5).all()


def test_inputs_are_drawn_from_their_priors_within_the_region():
    space = ParameterSpace(dict.fromkeys("abcd", Parameter(0, 1, prior=stats.norm(0.5, 0.05))))
    simulator = FunctionSimulator(
        lambda a, b, c, d: {"a_seen": a, "y": a + b + c + d}, space, vectorised=True, fast=True
    )
    study = HistoryMatch().run(Study(simulator, Observations.between({"a_seen": 0.5})))
    forecast, half = Forecast(inputs=2000).run(study).forecast, stats.halfnorm(0.5, 0.05)
    assert float(forecast.mean["y"]) == pytest.approx(1.5 + half.mean(), abs=0.01)
    assert float(forecast.sd["y"]) == pytest.approx(np.sqrt(3 * 0.05**2 + half.var()), rel=0.06)


@pytest.mark.parametrize("lacking", ["peak", "run"])
def test_emulators_do_not_invent_what_the_simulator_lacks(lacking):
    time = np.linspace(0, 1, 21)

    def model(a):
        return np.nan if lacking == "run" and a > 0.975 else {"y": -((time - a) ** 2)}

    simulator = FunctionSimulator(model, ParameterSpace({"a": (0, 3)}), coords={"time": time})
    study = Study(simulator, derived=[Peak("y")]).simulate(latin_hypercube(simulator.space, 40))
    forecast = Forecast("y_peak_time", inputs=1000).run(study).forecast
    assert float(forecast.mean["y_peak_time"]) == pytest.approx(0.5, abs=0.07)
    assert float(forecast.missing["y_peak_time"]) == pytest.approx(0.68, abs=0.07)
    region = (
        HistoryMatch(budget=0)
        .run(study.replace(observations=Observations({"y_peak_time": 1.0}, 0.5)))
        .region
    )
    assert region.contains({"a": [0.5, 0.9, 1.5, 2.4]}).tolist() == [True, True, False, False]


def test_a_peak_that_some_inputs_lack_is_pooled_over_the_rest():
    time = np.linspace(0, 1, 21)
    simulator = FunctionSimulator(
        lambda a: {"y": -((time - a) ** 2)},
        ParameterSpace({"a": (0, 2)}),
        fast=True,
        coords={"time": time},
    )
    study = Forecast("y_peak_time", inputs={"a": [0.33, 0.53, 1.5, 1.6]}).run(
        Study(simulator, derived=[Peak("y")])
    )
    assert float(study.forecast.mean["y_peak_time"]) == pytest.approx(0.43)
    assert float(study.forecast.missing["y_peak_time"]) == 0.5
    assert "no y_peak_time" in study.findings[-1]
    never = Forecast("y_peak_time", inputs={"a": [1.5]}).run(study).forecast
    assert never.check(Observations({"y_peak_time": 0.5}, 1)).flagged == ["y_peak_time"]


def test_nothing_left_to_forecast_is_refused(decay):
    observed = Observations(decay.simulator().run({"rate": [0.3]}).outputs.isel(run=0), 1)
    with pytest.raises(InputError, match="Every output was observed"):
        Forecast().run(Study(decay.simulator(), observed))


def test_given_inputs_are_weighted_by_the_density_of_the_observations(decay, caplog):
    study, rates = Study(decay.simulator(fast=True), decay.observed), np.linspace(0.2, 0.6, 50)
    weighted, equal = (
        Forecast(inputs={"rate": rates}, weighting=how).run(study).forecast
        for how in ("fit", "equal")
    )
    expected = 100 * np.exp(-np.outer(rates, [1, 2, 3]))
    density = stats.norm.pdf([78, 57.5, 43], expected).prod(axis=1)
    np.testing.assert_allclose(weighted.weights, density / density.sum(), atol=1e-9)
    np.testing.assert_allclose(equal.weights, 1 / 50)
    assert "may be too narrow" in caplog.text


def test_intervals_and_exceedance_follow_a_skewed_forecast():
    space = ParameterSpace({"a": Parameter(-6, 6, prior=stats.norm())})
    simulator = FunctionSimulator(lambda a: {"y": np.exp(a)}, space, vectorised=True, fast=True)
    inputs = {"a": stats.norm.ppf((np.arange(2000) + 0.5) / 2000)}
    small = ExternalDiscrepancy(relative_sd=0.01)
    forecast = Forecast(inputs=inputs, discrepancy=small).run(Study(simulator)).forecast
    found = [float(end["y"]) for end in forecast.interval(0.9)]
    np.testing.assert_allclose(found, stats.lognorm(1).interval(0.9), rtol=0.005)
    assert float(forecast.exceedance(3)["y"]) == pytest.approx(stats.lognorm(1).sf(3), abs=0.001)
    assert float(forecast.exceedance({"y": 1}, below=True)["y"]) == pytest.approx(0.5, abs=0.001)
    assert stats.kstest(forecast.sample(3000)["y"], stats.lognorm(1).cdf).statistic < 0.04


def line():
    simulator = FunctionSimulator(
        lambda a: {"y": np.outer(a, np.ones(12))},
        ParameterSpace({"a": (-9, 9)}),
        vectorised=True,
        fast=True,
        coords={"t": np.arange(12)},
    )
    return Study(simulator, discrepancy=ExternalDiscrepancy(0.6, lengths={"t": 4}))


def seen(values, start=0):
    return Observations({"y": xr.DataArray(values, {"t": start + np.arange(len(values))})}, 0.1)


def test_updating_gives_the_forecast_from_all_the_observations():
    values = np.sin(np.arange(8) / 3)
    early = Forecast().run(line().replace(observations=seen(values[:5])))
    updated = early.observing(seen(values[5:], 5))
    assert updated.forecast is None
    assert updated.results["news"].consistent
    at_once = Forecast().run(line().replace(observations=seen(values))).forecast
    xr.testing.assert_allclose(Forecast().run(updated).forecast.to_dataset(), at_once.to_dataset())
    assert early.observing(seen([4.0], 5)).results["news"].flagged == ["y[t=5]"]


def test_the_check_flags_a_slip_that_the_correlation_exposes_and_seldom_a_true_world():
    study, alarms = line(), 0
    errors = study.discrepancy.moments({"a": [0]}, simulator=study.simulator).plus(0, 0.1)
    for values in errors.sample(40)["y"].values[:, 0, :10]:
        found = Forecast(inputs=50).run(study.replace(observations=seen(values)))
        alarms += not found.results["consistency"].consistent
    assert alarms <= 2
    values[4] += 1  # well within three sds of the discrepancy itself
    found = Forecast().run(study.replace(observations=seen(values))).results["consistency"]
    assert found.flagged[0] == "y[t=4]"
    assert found.scores["y"].sel(t=4) > found.limit
