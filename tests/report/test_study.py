import json

import numpy as np
import pytest
from scipy import stats

from discframe import (
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    FixedParameter,
    Forecast,
    HistoryMatch,
    Observations,
    ParameterSpace,
    Pipeline,
    Runs,
    Study,
)
from discframe.core.words import plus_or_minus
from discframe.report import Picture, match_summary, study_report

NAME = "<b>$\\y{$"


def told(target):
    x = np.linspace(0, 1, 24)
    runs = Runs.from_data(ParameterSpace({"x": (0, 1)}), {"x": x, NAME: 2 * x})
    return HistoryMatch().tell(Study(None, Observations({NAME: target}, sd=0.1), runs=runs), runs)


def pictures(page):
    assert "cannot be drawn" not in page.html()
    return [part for each in page.sections for part in each.parts if isinstance(part, Picture)]


def test_one_input_one_output_and_one_wave():
    page = study_report(told(1.0))
    assert float(page.findings[0].headline.split("%")[0]) == pytest.approx(30, abs=3)
    assert page.findings[1].headline == "No more runs are needed."
    assert len(pictures(page)) >= 5
    assert "<b>" not in page.html()


def test_an_empty_region_leads_with_its_cause():
    study = told(300.0)
    summary = json.loads(json.dumps(match_summary(study), allow_nan=False))
    assert summary["conflict"]["nearest"]["x"] == pytest.approx(1, abs=0.01)
    page = study_report(study, summary)
    assert page.findings[0].headline == "No matching input was found."
    assert page.findings[0].caution
    assert NAME in page.findings[1].headline
    assert pictures(page)


@pytest.mark.parametrize(
    ("mean", "sd", "text"),
    [
        (54.959, 1.007, "55.0 ± 1.0"),
        (12345.6, 432.1, "12,350 ± 430"),
        (-0.0001, 0.05, "0.000 ± 0.050"),
        (3, 0, "3 ± 0"),
        (2.5e-9, 1e-10, "2.5e-09 ± 1e-10"),
    ],
)
def test_a_mean_is_given_to_the_place_of_its_sd(mean, sd, text):
    assert plus_or_minus(mean, sd) == text


def test_a_whole_study_leads_with_its_forecast(decay):
    study = Study(decay.simulator(fast=True), decay.observed)
    assert study_report(study).findings[0].headline.startswith("Nothing has been matched")
    study = Pipeline(
        [
            HistoryMatch(ExternalDiscrepancy(relative_sd=0.15)),
            DiscrepancyAssessment([FixedParameter("initial", stats.norm(100, 4))]),
            Forecast(),
        ]
    ).run(study)
    page = study_report(study)
    assert page.findings[0].headline.startswith("The forecast of mass[time=6] is ")
    share = page.findings[-1].headline.split("typically ")[1].split("%")[0]
    assert float(share) == pytest.approx(4, abs=0.4)
    assert {"Forecast", "Waves", "Discrepancy", "Runs"} <= {each.heading for each in page.sections}
    assert pictures(page)
