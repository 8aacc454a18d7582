import re

import numpy as np
import pytest
from attrs import evolve
from matplotlib import pyplot

from discframe import (
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    Forecast,
    HistoryMatch,
    Observations,
    Study,
)
from discframe.examples import predator_prey
from discframe.examples.paper import CAUTIOUS, EXTERNAL, PaperStudy
from discframe.examples.predator_prey import PEAKS, TRUE_INPUT, World, peak_names
from discframe.report import paper_report
from discframe.report.paper_findings import findings
from discframe.report.paper_tables import forecast_table


@pytest.fixture(scope="module")
def paper():
    """The paper's stages, with far fewer runs."""
    world = World.gillespie(1)
    start = Study(predator_prey.simulator(), world.past, seed=1)
    cautious = HistoryMatch(CAUTIOUS, runs=80).run(start)
    assessment = DiscrepancyAssessment(
        predator_prey.perturbations(), EXTERNAL, inputs=4, draws=30, draws_alone=10, form="average"
    )
    assessed = assessment.run(cautious).derive(*PEAKS)
    forecast = Forecast(peak_names(2), inputs=8, given=world.first_peaks).run(assessed)
    return PaperStudy(world, cautious, assessed, forecast, forecast)


def with_truth(paper, peaks):
    return evolve(paper, world=evolve(paper.world, peaks=paper.world.peaks.assign(peaks)))


def matched_to(paper, observations):
    study = Study(paper.final.simulator, observations)
    return HistoryMatch(ExternalDiscrepancy(relative_sd=0.05), runs=5).run(study)


def test_a_forecast_that_is_right(paper):
    forecast, adjustment, *_ = findings(with_truth(paper, paper.final.forecast.mean))
    assert "hold all 4" in forecast.headline
    assert "moved the forecast towards the truth" in adjustment.headline
    assert not forecast.caution


def test_an_adjustment_that_does_not_help(paper):
    adjustment = findings(with_truth(paper, paper.final.forecast.before.mean))[1]
    assert "did not move" in adjustment.headline
    assert "0 of 4" in adjustment.detail
    assert adjustment.caution


def test_a_miss_is_named_and_marked_in_the_table(paper):
    final, name = paper.final.forecast, "predator_peak2_size"
    missed = with_truth(paper, final.mean.assign({name: final.mean[name] + 5 * final.sd[name]}))
    finding = findings(missed)[0]
    assert "3 of the 4" in finding.headline
    assert "5.0 sd, in the predator peak size" in finding.detail
    row = forecast_table(missed).rows[1]
    assert row[0] == "Wave 3, adjusted"
    assert (
        " ".join(row[4].split())
        == f"{float(final.mean[name]):,.0f} ± {float(final.sd[name]):,.0f} †"
    )
    assert "†" not in "".join(row[:4])


def test_a_world_without_second_peaks(paper):
    extinct = with_truth(paper, dict.fromkeys(peak_names(2), np.nan))
    assert all("cannot be checked" in each.headline for each in findings(extinct)[:2])
    assert forecast_table(extinct).rows[0] == ["Truth", *["no peak"] * 4]


@pytest.mark.parametrize(("results", "words"), [({}, "enough"), ({"rejudged": [1]}, "too bold")])
def test_the_verdict_on_the_first_match(paper, results, words):
    changed = evolve(paper, assessed=paper.assessed.replace(results=results))
    assert words in findings(changed)[3].headline


@pytest.mark.parametrize(("birth", "words"), [(1.0, "includes the true"), (1.25, "was ruled out")])
def test_whether_the_true_input_is_kept(paper, birth, words):
    run = paper.final.simulator.run(TRUE_INPUT | {"birth": birth})
    seen = Observations(run.outputs.isel(run=0, time=[20, 40]), 50)
    assert words in findings(evolve(paper, final=matched_to(paper, seen)))[2].headline


def test_an_empty_region_still_gets_a_whole_truthful_page(paper):
    pyplot.close("all")
    impossible = Observations(paper.world.past.values.isel(time=[0, 4]) * 10, 50)
    html = paper_report(evolve(paper, final=matched_to(paper, impossible))).html()
    assert "There is no final forecast." in html
    assert "no input was found that matches" in html
    assert "Wave 3, adjusted" not in html
    numbers = re.findall(r"<strong>Figure (\w+)\.", html)
    assert numbers == ["1", "2a", "2b", "3a", "3b", "4", "5", "6"]
    assert not pyplot.get_fignums()


def test_failed_experiments_are_a_caution(paper):
    runs = paper.assessed.experiments["all sources"]
    errors = runs.errors.copy()
    errors[:3] = "It broke."
    study = paper.assessed.replace(experiments={"all sources": evolve(runs, errors=errors)})
    finding = findings(evolve(paper, assessed=study))[4]
    assert f"3 of {len(runs)} runs failed" in finding.detail
    assert finding.caution
