import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from discframe import (
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    FixedParameter,
    HistoryMatch,
    InputError,
    Observations,
    ParameterSpace,
    Peak,
    Perturbation,
    Pipeline,
    SimulatorError,
    Study,
    Total,
    sources,
)
from discframe.analysis.budget import within_budget
from discframe_adapters import FunctionSimulator

INITIAL = FixedParameter("initial", stats.norm(103, 4))
CAUTIOUS = HistoryMatch(ExternalDiscrepancy(relative_sd=0.15))


def test_the_assessed_discrepancy_has_its_closed_form(decay):
    steps = Pipeline(
        [CAUTIOUS, DiscrepancyAssessment([INITIAL], ExternalDiscrepancy(relative_sd=0.02))]
    )
    study = steps.run(Study(decay.simulator(), decay.observed))
    found, shape = study.discrepancy.moments({"rate": [0.3]}), np.exp(-0.3 * decay.time)
    np.testing.assert_allclose(found.mean["mass"][0], 3 * shape, rtol=0.1)
    np.testing.assert_allclose(found.sd["mass"][0], np.hypot(4, 0.02 * 103) * shape, rtol=0.06)
    assert found.correlation()[0, 0, 1] == pytest.approx(16 / (16 + 2.06**2), abs=0.03)
    assert len(study.experiments["all sources"]) <= 1200
    assert "rejudged" not in study.results


def test_each_source_is_measured_alone_at_the_best_match(decay):
    class Offset(Perturbation):
        def draw(self, count, rng, defaults):
            return {"offset": rng.normal(0, 2, count)}

    assessment = DiscrepancyAssessment([INITIAL, Offset()], draws=2000, draws_alone=2000, inputs=5)
    study = Pipeline([CAUTIOUS, assessment]).run(Study(decay.simulator(), decay.observed))
    found, assessed = sources(study), study.discrepancy.internal.experiment.inputs
    (rate,) = {experiment.inputs["rate"].item() for experiment in found.values()}
    assert rate == assessed["rate"][np.argmin(study.region.implausibility(assessed).values)]
    initial = 4 * np.exp(-rate * decay.time)
    for name, sd in {"initial": initial, "Offset": 2, "all sources": np.hypot(initial, 2)}.items():
        np.testing.assert_allclose(found[name].sd["mass"][0], sd, rtol=0.06)


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("error", [1.0, 0.01], ids=["narrow", "empty"])
def test_a_wave_that_was_too_bold_is_judged_again_and_the_growth_assessed(decay, fast, error):
    observed = Observations(decay.observed.values, error)
    bold = HistoryMatch().run(Study(decay.simulator(fast), observed))
    study = DiscrepancyAssessment([FixedParameter("initial", stats.norm(100, 10))], draws=200).run(
        bold
    )
    rates = np.linspace(0.1, 1, 901)
    shape = np.exp(-np.outer(rates, [1, 2, 3]))
    valid = (
        np.abs(100 * shape - observed.values["mass"].values) <= 3 * np.hypot(10 * shape, error)
    ).all(axis=1)
    assert bold.region.contains({"rate": rates[valid]}).mean() < 0.3
    assert (study.region.contains({"rate": rates}) != valid).sum() < 0.08 * valid.sum()
    assessed = study.discrepancy.internal.experiment.inputs["rate"]
    assert assessed.min() < rates[valid].min() + 0.02
    assert assessed.max() > rates[valid].max() - 0.02
    assert study.results["rejudged"]


def test_repeating_reuses_runs_but_another_perturbation_does_not(decay):
    where = {"rate": [0.2, 0.3]}
    study = DiscrepancyAssessment([INITIAL], inputs=where).run(Study(decay.simulator()))
    made = decay.runs
    again = DiscrepancyAssessment([INITIAL], ExternalDiscrepancy(1), inputs=where).run(study)
    assert decay.runs == made
    wider = DiscrepancyAssessment(
        [FixedParameter("initial", stats.norm(103, 8))], inputs=where
    ).run(again)
    assert decay.runs == made + 400
    xr.testing.assert_allclose(
        wider.discrepancy.internal.experiment.sd, 2 * study.discrepancy.internal.experiment.sd
    )


def test_derived_outputs_get_a_discrepancy_with_no_new_runs(decay):
    study = Pipeline([CAUTIOUS, DiscrepancyAssessment([INITIAL])]).run(
        Study(decay.simulator(), decay.observed)
    )
    made = decay.runs
    found = study.derive(Total("mass")).discrepancy.moments({"rate": [0.3]})
    assert found.sd["mass_total"].item() == pytest.approx(
        4 * np.exp(-0.3 * decay.time).sum(), rel=0.06
    )
    assert decay.runs == made


def test_perturbed_runs_made_elsewhere_need_no_simulator(decay):
    simulator, rates = decay.simulator(), np.linspace(0.1, 1, 12)
    perturbed = simulator.run({"rate": rates.repeat(200)}, INITIAL.sample(simulator, 2400))
    study = Study(
        None,
        decay.observed,
        runs=simulator.run({"rate": rates}),
        experiments={"all sources": perturbed},
    )
    study = Pipeline([DiscrepancyAssessment(), HistoryMatch()]).run(study)
    assert study.discrepancy.moments({"rate": [0.3]}).sd["mass"][0, 0] == pytest.approx(
        4 * np.exp(-0.3), rel=0.08
    )
    assert study.region.contains({"rate": [0.28, 0.45]}).tolist() == [True, False]


def test_failed_perturbed_runs_are_counted_at_each_input(caplog):
    def model(x, shift=0.0):
        return x + shift if x < 0.5 or shift < 0 else np.nan

    start = Study(FunctionSimulator(model, ParameterSpace({"x": (0, 1)})))
    study = DiscrepancyAssessment(
        [FixedParameter("shift", stats.norm(-1, 1))], inputs={"x": [0.2, 0.8]}, draws=400
    )
    with pytest.raises(SimulatorError, match="The run at every input failed"):
        DiscrepancyAssessment(study.perturbations, inputs={"x": [0.8]}).run(start)
    start = Study(FunctionSimulator(lambda x, shift=-1.0: model(x, shift), start.space))
    failures = study.run(start).discrepancy.internal.experiment.failures
    assert failures.values.tolist() == [0, pytest.approx(400 * 0.159, abs=25)]
    assert "failed, at 1 input," in caplog.text


def test_lost_peaks_and_idle_sources_are_reported(caplog):
    time = np.linspace(0, 1, 21)
    simulator = FunctionSimulator(
        lambda x, shift=0.0, unused=0.0: {"y": -((time - x - shift) ** 2)},
        ParameterSpace({"x": (0, 1)}),
        coords={"time": time},
    )
    both = [FixedParameter(name, stats.norm(0, 0.2)) for name in ("shift", "unused")]
    study = DiscrepancyAssessment(both, inputs={"x": [0.9]}).run(
        Study(simulator, derived=[Peak("y")])
    )
    lost = study.discrepancy.internal.experiment.lost["y_peak_time"].item()
    assert lost == pytest.approx(200 * stats.norm.sf(0.075 / 0.2), abs=25)
    assert "lack y_peak_time" in caplog.text
    assert "Perturbing unused changed no output" in caplog.text


def test_a_later_match_with_its_own_discrepancy_keeps_the_measured_one(decay):
    study = Pipeline([DiscrepancyAssessment([INITIAL]), CAUTIOUS]).run(
        Study(decay.simulator(), decay.observed)
    )
    assert study.discrepancy.moments({"rate": [0.3]}).mean["mass"][0, 0] > 1.5


@pytest.mark.parametrize("budget", [12, 40, 300])
@pytest.mark.parametrize("bold", [False, True])
def test_a_budget_is_nearly_spent_and_never_passed(decay, budget, bold):
    study = (HistoryMatch() if bold else CAUTIOUS).run(Study(decay.simulator(), decay.observed))
    offset, made = FixedParameter("offset", stats.norm(0, 2)), decay.runs
    assessment = DiscrepancyAssessment([INITIAL, offset], budget=budget)
    assert assessment.planned_runs(study) <= budget
    study = assessment.run(study)
    assert 0.75 * budget <= decay.runs - made <= budget
    sd = study.discrepancy.moments({"rate": [0.3]}).sd["mass"][0, 0]
    assert np.log(sd / np.hypot(4 * np.exp(-0.3), 2)) == pytest.approx(0, abs=3 / budget**0.5)


@given(st.integers(30, 10**5), st.integers(1, 40), st.integers(0, 6), st.booleans())
def test_any_plan_fits_its_budget(budget, dimensions, sources, paired):
    plan = within_budget(budget, dimensions, sources, paired, None, None, None)
    assert plan.runs <= budget < plan._replace(draws=plan.draws + 1).runs
    assert plan.draws >= 4


def test_the_default_budget_holds_when_the_region_grows(decay):
    bold, wide = HistoryMatch().run(Study(decay.simulator(), decay.observed)), stats.norm(100, 10)
    made = decay.runs
    study = DiscrepancyAssessment([FixedParameter("initial", wide)], inputs=10).run(bold)
    assert study.results["rejudged"]
    assert decay.runs - made <= 1200


def test_too_small_a_budget_is_refused_before_any_run(decay):
    with pytest.raises(InputError, match="budget of 50 runs is too small"):
        DiscrepancyAssessment([INITIAL], budget=50, inputs=30).run(Study(decay.simulator()))
    assert decay.runs == 0


@pytest.mark.parametrize("vectorised", [False, True])
def test_a_noisy_simulators_sources_are_each_paired_within_the_budget(vectorised):
    made = []

    def noisy(level, rng, shift=0.0, tilt=0.0):
        made.append(np.size(level))
        return {"y": rng.normal(level) + shift + tilt}

    simulator = FunctionSimulator(noisy, ParameterSpace({"level": (0, 9)}), vectorised=vectorised)
    parts = [FixedParameter("shift", sd=0.01), FixedParameter("tilt", sd=0.02)]
    study = DiscrepancyAssessment(parts, budget=600, draws=30, draws_alone=20).run(Study(simulator))
    assert sum(made) <= 600
    for experiment in sources(study).values():  # unpaired, the noise would hide these
        assert 0.005 < experiment.variance["y"].item() ** 0.5 < 0.035
