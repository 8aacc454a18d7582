import numpy as np
import pytest
import xarray as xr
from scipy import stats

from discframe import (
    ControlChoice,
    Derived,
    DiscrepancyAssessment,
    DiscrepancyScaling,
    ExternalDiscrepancy,
    FixedParameter,
    Forecast,
    HistoryMatch,
    InputError,
    Observations,
    ParameterSpace,
    Pipeline,
    Study,
)
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace({"load": (0, 20), "relief": (0, 4)})
OPTIONS = {"relief": [0, 1, 2, 3]}


def model(load, relief, shared=0.0, later=0.0):
    return {"past": load + shared, "future": 2 * load + shared + later - relief}


def cost(outputs, relief):
    return (outputs["future"] - 17) ** 2 + relief


@pytest.fixture(scope="module", params=[True, False], ids=["direct", "emulated"])
def study(request):
    """The future is 20 - relief - shared - twice the error + later, with a variance of 6."""
    simulator = FunctionSimulator(model, SPACE, vectorised=True, fast=request.param)
    sources = [
        FixedParameter("shared", stats.norm(0, 1)),
        FixedParameter("later", stats.norm(0, 2)),
    ]
    steps = [DiscrepancyAssessment(sources, draws=400, draws_alone=4000), HistoryMatch(cutoff=5)]
    return Pipeline(steps).run(Study(simulator, Observations({"past": 10}, 0.5)))


def test_loss_and_risk_have_their_closed_forms(study):
    choice = ControlChoice(OPTIONS, cost, above={"future": 22}, forecast=Forecast(inputs=2000))
    choices = choice.run(study).results["choices"]
    table, relief = choices.to_dataset(), np.array(OPTIONS["relief"])
    np.testing.assert_allclose(table["loss"], (3 - relief) ** 2 + 6 + relief, rtol=0.07)
    np.testing.assert_allclose(table["risk"], stats.norm.sf(22, 20 - relief, 6**0.5), atol=0.02)
    assert table["regret_se"][2] < table["loss_se"][2]
    assert choices.best(most_risk=0.035) == {"relief": 3}
    with pytest.raises(InputError, match="No option has a risk"):
        choices.best(most_risk=0.001)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"options": {"load": [5, 15]}, "loss": lambda y, load: y["future"]}, "was observed"),
        ({"options": {"relief": [9]}, "above": 1}, "within the range"),
        ({"options": {"relif": [1]}, "above": 1}, "no input 'relif'"),
        ({"options": OPTIONS, "above": {"past": 1}}, "names none"),
        ({"options": OPTIONS, "loss": lambda y, relief: 1.0}, "one number for each"),
        ({"options": OPTIONS}, "needs a loss"),
        ({"options": OPTIONS, "forecast": Forecast(above=4)}, "above= and below= to the Control"),
    ],
)
def test_a_choice_that_makes_no_sense_is_refused(study, arguments, message):
    with pytest.raises(InputError, match=message):
        ControlChoice(**arguments).run(study)


def test_region_and_forecast_respond_to_each_source_with_no_new_run(study):
    forecast = Forecast(inputs={"load": np.linspace(0, 20, 400), "relief": 0})
    scaled = DiscrepancyScaling([0, 1.5], sources=["shared", "later"], forecast=forecast).run(study)
    response, factors = scaled.results["scaling"], np.array([0, 1, 1.5])
    variances = [factors**2 + 1 + 4, 1 + 1 + 4 * factors**2]
    np.testing.assert_allclose(response.sd["future"], np.sqrt(variances), rtol=0.06)
    volumes = [np.hypot(factors, 0.5) / 2, np.full(3, np.hypot(1, 0.5) / 2)]
    np.testing.assert_allclose(response.to_dataset()["volume"], volumes, atol=0.04)
    assert (scaled.runs, scaled.region) == (study.runs, study.region)


def test_scaling_never_calls_a_slow_simulator_and_survives_an_empty_region(decay):
    observed = Observations(decay.observed.values, 0.01)
    study = HistoryMatch(ExternalDiscrepancy(3)).run(Study(decay.simulator(), observed))
    made = decay.runs
    study = DiscrepancyScaling([0]).run(study)
    assert decay.runs == made
    assert study.results["scaling"].to_dataset()["volume"].sel(factor=0).item() == 0
    assert "no input is left" in study.findings[-1]


@pytest.mark.parametrize("lacking", ["run", "output"])
def test_an_option_that_fails_never_passes_for_a_safe_one(lacking):
    def fragile(load, relief):
        broken = (relief > 2) & (load > 10) & (lacking == "run")
        return {"past": load, "future": np.where(broken, np.nan, load + relief)}

    within = Derived("level", lambda y: y["future"].where(y["future"] < 14.5), vectorised=True)
    simulator = FunctionSimulator(fragile, SPACE, vectorised=True, fast=True)
    study = Study(simulator, Observations({"past": 10}, 1), derived=[within])
    with pytest.raises(InputError, match=r"\{'relief': 3.0\}"):
        ControlChoice({"relief": [0, 3]}, above={"level": 11}).run(study)


@pytest.mark.parametrize("fast", [True, False], ids=["direct", "emulated"])
def test_a_risk_leaves_out_the_past_and_follows_the_standing_forecast(fast):
    year = np.arange(1, 7)

    def stock(load, relief):
        # The stock was low in year 1, and the relief is first felt in year 4.
        return {"index": load + 0 * year, "stock": load - 20 * (year == 1) + relief * (year > 3)}

    simulator = FunctionSimulator(stock, SPACE, coords={"year": year}, fast=fast)
    study = Study(simulator, Observations({"index": xr.DataArray([10.0], {"year": [2]})}, 1))
    study = HistoryMatch(ExternalDiscrepancy({"stock": 1e-3}), waves=1).run(study)

    def choices(study, **more):
        choice = ControlChoice({"relief": [0, 1]}, below={"stock": 9}, **more)
        return choice.run(study).results["choices"]

    with pytest.raises(InputError, match=r"would count stock\[year=1\]"):
        Forecast(below={"stock": 9}).run(study)
    found = choices(study)
    assert str(found.thresholds) == "stock is below 9 at any of 4 values (year 3 to 6)"
    np.testing.assert_allclose(found.to_dataset()["risk"], stats.norm.cdf(-1), atol=0.06)
    study = Forecast({"stock": {"year": {"start": 4, "stop": 6, "step": 2}}}).run(study)
    found = choices(study)
    assert str(found.thresholds).endswith("(year 4, 6)")
    np.testing.assert_allclose(found.to_dataset()["risk"], stats.norm.cdf([-1, -2]), atol=0.06)
    np.testing.assert_allclose(choices(study, forecast=Forecast("stock")).to_dataset()["risk"], 1)


def gauged(dim, times):
    """A level of 5 at two places, which relief lowers after the third time. One has a gauge."""

    def level(load, relief):
        return {"level": np.outer(load - relief * (np.arange(6) > 2), [1, 1])}

    simulator = FunctionSimulator(level, SPACE, coords={dim: times, "x": [0, 10]}, fast=True)
    seen = xr.DataArray(np.full((3, 1), 5.0), {dim: times[:3], "x": [0]})
    return Study(
        simulator, Observations({"level": seen}, 0.1), discrepancy=ExternalDiscrepancy(0.1)
    )


@pytest.mark.parametrize(
    ("dim", "times"),
    [
        ("time", np.arange(6)),
        ("day", np.arange("2024-01-01", "2024-01-07", dtype="M8[D]").astype("M8[ns]")),
        ("year", np.arange(6)),
    ],
)
def test_the_past_is_past_where_there_is_no_gauge_too(dim, times):
    study = gauged(dim, times)
    choices = ControlChoice({"relief": [0, 4]}, above={"level": 4}).run(study).results["choices"]
    np.testing.assert_allclose(choices.to_dataset()["risk"], [1, 0])
    assert len(choices.thresholds.layout) == 6
    with pytest.raises(InputError, match="would count"):
        Forecast(above=4).run(study)


def test_an_earlier_forecast_narrows_the_risk_but_not_the_loss():
    study = Forecast({"level": {"time": [5], "x": [0]}}).run(gauged("time", np.arange(6)))
    choice = ControlChoice(
        {"relief": [0, 4]}, lambda y, relief: y["level"].sum(["time", "x"]), above=4
    )
    choices = choice.run(study).results["choices"]
    np.testing.assert_allclose(choices.to_dataset()["loss"], [45, 21], atol=0.5)
    assert len(choices.thresholds.layout) == 1


def test_a_forecasts_risk_has_its_closed_form_and_goes_with_it(study):
    held = {"decisions": {"relief": 0}, "inputs": 2000}
    study = Forecast(above={"future": 23}, below={"future": 17}, **held).run(study)
    risk, exact = study.results["risk"], 2 * stats.norm.sf(3, 0, 6**0.5)
    assert [risk.chance, *risk.each] == pytest.approx([exact] * 2, abs=0.025)
    assert "future is above 23, or future is below 17" in study.findings[-1]
    assert "risk" not in Forecast().run(study).results


def test_a_forecast_can_hold_a_decision(study):
    forecast = Forecast(decisions={"relief": 3}).run(study).forecast
    assert float(forecast.mean["future"]) == pytest.approx(17, abs=0.5)
    with pytest.raises(InputError, match="within the range"):
        Forecast(decisions={"relief": 5}).run(study)
