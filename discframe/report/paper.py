"""The report on the paper's study."""

from discframe.examples.paper import PaperStudy
from discframe.examples.predator_prey import PRESENT, PRINTED_AMPLITUDE_SD
from discframe.plot import detached
from discframe.report import paper_figures as figures
from discframe.report.page import Page, Section
from discframe.report.paper_findings import findings
from discframe.report.paper_tables import forecast_table, region_table


def paper_report(paper: PaperStudy, amplitude_sd: float = PRINTED_AMPLITUDE_SD) -> Page:
    """The findings of the paper's study, with our versions of its six figures.

    Args:
        paper: The finished study.
        amplitude_sd: The sd of the seasonal amplitude c with which it was run, to be quoted.
    """
    introduction = (
        "A Lotka\N{EN DASH}Volterra model is matched to noisy counts of prey and predators up to "
        f"time {PRESENT:g}, and then forecasts the next peak of each. The counts come from a "
        "synthetic world that the model cannot reproduce exactly, so the forecast must allow for "
        "the model's own error, or discrepancy, and can be checked against the truth. The study "
        "follows section 7 of Goldstein, Vernon and Cumming (2025), and its figures are numbered "
        f"as theirs are. This world has seed {paper.final.seed}, and the experiments give the "
        f"seasonal amplitude c an sd of {amplitude_sd:g}."
    )
    with detached():
        sections = [
            Section("Forecast against truth", [forecast_table(paper)]),
            Section("Matching the past", [*figures.matching(paper), region_table(paper)]),
            Section("Measuring the discrepancy", figures.discrepancy(paper)),
            Section("Forecasting the second peaks", figures.forecasting(paper)),
        ]
    return Page("The predator and prey study", introduction, findings(paper), sections)
