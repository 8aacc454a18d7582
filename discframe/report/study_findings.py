"""What a study found, in plain words."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from discframe.analysis.assessment_findings import runs_in_words
from discframe.core.arrays import divide
from discframe.core.errors import counted, listing
from discframe.core.failures import commonest_failure
from discframe.core.forecast import PooledForecast
from discframe.core.words import percent, plus_or_minus, span
from discframe.plot.discrepancy.assessed import (
    attribution_in,
    experiment_in,
    measured_sd,
    simulated,
)
from discframe.plot.drawing.style import interval
from discframe.report import conclusions, statespace
from discframe.report.page import Finding
from discframe.report.summary import Summary
from discframe.study.record import Study

_LEAST_COVERAGE = 0.88  # of errors within two sd; chance alone seldom takes 95% so low
_MOST_LOST = 0.1
_EVEN = 0.9  # weights that are worth this share of their number go unremarked
_HELD = 0.01  # a decision that spans this share of its options is as good as fixed


def findings(study: Study, summary: Summary | None) -> list[Finding]:
    """The findings, with the furthest result first."""
    found = [*_conclusions(study), *statespace.findings(study)]
    if summary:
        found += [*_region(summary), *_emulators(summary)]
    if study.experiments:
        found.append(_discrepancy(study))
    if shares := attribution_in(study):
        found.append(conclusions.attribution_finding(shares))
    if failed := int(study.runs.failed.sum()):
        headline = f"{failed:,} of {counted(len(study.runs), 'run')} failed."
        cause = commonest_failure(study.runs.errors).rstrip(".")
        found.append(Finding(headline, f"{cause}.", True))
    latest = study.findings[-1:] or ["Nothing has been matched, assessed or forecast yet."]
    return found or [Finding(*latest)]


def _conclusions(study: Study) -> Iterator[Finding]:
    if choices := study.results.get("choices"):
        yield conclusions.choices_finding(choices)
    if risk := study.results.get("risk"):
        yield conclusions.risk_finding(risk)
    if study.forecast is not None:
        pooled = ("path", "") if "paths" in study.results else ("set of inputs", "sets of inputs")
        yield _forecast(study.forecast, pooled, choices.options if choices else xr.Dataset())
    for name in ("consistency", "news"):
        if check := study.results.get(name):
            yield conclusions.check_finding(check, news=name == "news")
    if study.posterior is not None:
        yield conclusions.posterior_finding(study.posterior)


def _forecast(forecast: PooledForecast, pooled: tuple[str, str], options: xr.Dataset) -> Finding:
    last = forecast.take(np.array([len(forecast.layout) - 1]))
    detail = (
        "That is a mean and an sd for the real system, and the 95% interval is "
        f"{span(*interval(last)[:, 0])}. The forecast covers "
        f"{counted(len(forecast.layout), 'value')} and pools "
        f"{counted(len(forecast.weights), *pooled)}"
    )
    if (worth := round(forecast.effective_inputs)) < _EVEN * len(forecast.weights):
        detail += f", whose weights make them worth {worth:,}"
    detail += "."
    for name, tried in options.items():
        if np.ptp(values := forecast.inputs[name].values) > _HELD * np.ptp(tried.values):
            detail += f" It is for no one option: {name} is {span(values.min(), values.max())}."
    value = plus_or_minus(last.means[0, 0], np.sqrt(last.variances[0, 0]))
    return Finding(f"The forecast of {last.layout.labels[0]} is {value}.", detail)


def _region(summary: Summary) -> Iterator[Finding]:
    if conflict := summary["conflict"]:
        headline, _, detail = conflict["explanation"].partition(". ")
        yield Finding(f"{headline}.", detail, caution=True)
    if far := summary["unreachable"]:
        headline = f"Far outside every run is the target for {listing(far, 4)}."
        yield Finding(headline, "Check its units.", caution=True)
    if conflict:
        return
    detail = f"The standard error is {percent(summary['volume_se'], 2)}"
    if (retained := summary["retained_runs"]) is not None:
        detail += f", and the region holds {retained:,} of {counted(summary['runs'], 'run')}"
    detail += "."
    if summary["waves"][-1]["diagnostics"]:
        rule = summary["rule"]
        other = "standard" if rule == "guarded" else "guarded"
        volume = percent(summary["volumes"][other]["volume"])
        detail += f" This is by the {rule} rule; the {other} rule would leave {volume}."
    yield Finding(f"{percent(summary['volume'])} of the input space is not ruled out.", detail)
    needed = "More runs are needed." if summary["more_runs_needed"] else "No more runs are needed."
    yield Finding(needed, summary["reason"])


def _emulators(summary: Summary) -> Iterator[Finding]:
    if not (found := summary["waves"][-1]["diagnostics"]):
        return
    if absent := found["not_emulated"]:
        reasons = listing((f"{label} ({reason})" for label, reason in absent.items()), 3)
        headline = f"The last wave could not use {counted(len(absent), 'target')}."
        yield Finding(headline, f"These rule nothing out: {reasons}.", caution=True)
    if absent.keys() >= found["outputs"].keys():
        return
    detail = (
        f"Of their errors at all {counted(summary['waves'][-1]['training_runs'], 'run')} that they "
        f"learn from, {found['within_2_sd']:.0%} are within two sd, where 95% should be."
    )
    lost, acceptable = found["wrongly_ruled_out"], found["acceptable_runs"]
    if acceptable:
        detail += f" They would rule out {lost} of the {counted(acceptable, 'matching run')}."
    sound = found["within_2_sd"] >= _LEAST_COVERAGE and lost <= _MOST_LOST * acceptable
    verdict = "pass" if sound else "are overconfident in"
    yield Finding(f"The emulators {verdict} cross-validation.", detail, caution=not sound)


def _discrepancy(study: Study) -> Finding:
    experiment = experiment_in(study)
    runs, outputs = experiment.perturbed, experiment.layout
    shares = divide(measured_sd(experiment, outputs)[:1], abs(simulated(experiment, outputs).means))
    detail = f"That is at the best match assessed. There were {runs_in_words(study, experiment)}."
    if failed := int(runs.failed.sum()):
        detail += f" It may be understated, since {failed:,} of them failed."
    if not (known := np.isfinite(shares)).any():
        return Finding("The internal discrepancy was assessed.", detail, bool(failed))
    typical = percent(float(np.median(shares[known])), 2)
    headline = f"The internal discrepancy's sd is typically {typical} of an output."
    return Finding(headline, detail, bool(failed))
