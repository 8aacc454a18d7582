"""The report on any study."""

from collections.abc import Callable, Iterator

from matplotlib.figure import Figure

from discframe import plot
from discframe.core.errors import InputError, StoreError, counted
from discframe.core.words import series
from discframe.plot.arguments import is_state_space
from discframe.plot.discrepancy.assessed import attribution_in
from discframe.report import conclusions, statespace
from discframe.report import study_tables as tables
from discframe.report.page import Page, Picture, Section
from discframe.report.study_findings import findings
from discframe.report.summary import Summary, match_summary, weighted_inputs
from discframe.study.record import Study

_DPI = 150  # sharp on a screen, in half the time of a figure for print

_CAPTIONS: dict[Callable[[Study], Figure], tuple[str, str]] = {
    plot.forecast: (
        "The forecast.",
        "It is of the real system, pooled over the inputs by their weights. The line is the mean, "
        "and the band can be skewed about it.",
    ),
    plot.choices: (
        "What each option would bring.",
        "Reality is drawn under each option, with the discrepancy and the inputs' uncertainty.",
    ),
    plot.consistency: (
        "How surprising each observation is.",
        "Each is judged by the others. One beyond the dashed lines is flagged.",
    ),
    plot.posterior: (
        "The posterior of the inputs.",
        "Where it differs from the prior, the observations have been informative.",
    ),
    plot.paths: (
        "The state's path, given all the observations.",
        "The band holds 95% of the paths at each time. It splits where they form separate groups.",
    ),
    plot.filtering: (
        "The state, given the observations so far.",
        "An observation that the model did not expect pulls the last two panels down.",
    ),
    plot.generations: (
        "How ABC went.",
        "A closer tolerance is a better approximation, and accepts fewer of the runs.",
    ),
    plot.log_likelihood: (
        "The estimates of the log likelihood.",
        "Later waves should gather near the top, around one peak or a few.",
    ),
    plot.reduction: (
        "The informed directions.",
        "Above the dashed line, the observations say more about a direction than the prior does.",
    ),
    plot.attribution: (
        "Each source's part.",
        "The interaction is what the sources do together, beyond the sum of what each does alone.",
    ),
    plot.scaling: (
        "How the region and the forecast respond.",
        "The steepest line on the right is the source whose mending would help the forecast most.",
    ),
    plot.implausibility: (
        "Where the matching inputs lie.",
        "Minimum implausibility says whether any choice of the other inputs could match. Optical "
        "depth is the share of those choices that could.",
    ),
    plot.space_removed: (
        "What each target rules out.",
        "A target whose bar is short does little to narrow the inputs.",
    ),
    plot.validation: (
        "Predictions against runs.",
        "Each run is predicted without it. About 95% of errors should be within two sd.",
    ),
    plot.slices: (
        "What the emulators expect.",
        "One input varies in each panel, and the others stay at the best match.",
    ),
    plot.discrepancy_sources: (
        "Where the discrepancy comes from.",
        "This is the sd that each source gives at the best-matching input that was assessed.",
    ),
    plot.correlation: (
        "How the internal discrepancy is correlated.",
        "Red marks outputs that the perturbations push the same way, and blue those pushed apart.",
    ),
    plot.inputs: ("The runs' inputs.", "Colours show the first wave that rules each run out."),
    plot.outputs: ("The runs' outputs.", "They are coloured as the inputs are."),
}


def study_report(study: Study, summary: Summary | None = None) -> Page:
    """Whatever a study holds, with its findings first and its furthest results next.

    Args:
        study: The study, at any stage.
        summary: Its :func:`match_summary`, if that has been worked out already.
    """
    if summary is None and study.region.waves:
        summary = match_summary(study)
    with plot.detached():
        sections = list(_sections(study, summary))
    further = study.forecast or study.posterior or study.experiments or "choices" in study.results
    title = "History match" if summary and not further else "Study"
    return Page(f"{title} report", _introduction(study), findings(study, summary), sections)


def _introduction(study: Study) -> str:
    runs = counted(len(study.runs), "run")
    if unkept := study.results.get("unkept_calls"):
        runs = f"{counted(len(study.runs) + unkept, 'run')} ({len(study.runs):,} kept)"
    held, filtered = [counted(len(study.space), "input")], is_state_space(study)
    if len(study.runs) or not filtered:
        held.append(runs)
    if study.observations is not None:
        held.append(counted(len(study.observations), "observation" if filtered else "target"))
    if waves := len(study.region.waves):
        held.append(counted(waves, "wave"))
    return f"This study has {series(held)}. Its seed is {study.seed}."


def _sections(study: Study, summary: Summary | None) -> Iterator[Section]:
    def pictures(*plots: Callable[[Study], Figure]) -> list[Picture | str]:
        return [_picture(each, study) for each in plots]

    if choices := study.results.get("choices"):
        yield Section("Choices", [*pictures(plot.choices), conclusions.choices_table(choices)])
    if study.forecast is not None:
        yield Section("Forecast", [*pictures(plot.forecast), tables.forecast(study.forecast)])
    if study.posterior is None and (inputs := weighted_inputs(study)):
        yield Section("Estimates of the inputs", [tables.estimates(inputs)])
    if "consistency" in study.results:
        yield Section("Check of the observations", pictures(plot.consistency))
    if study.posterior is not None:
        table = conclusions.posterior_table(study.posterior)
        yield Section("Posterior", [*pictures(plot.posterior), table])
    if evidence := study.results.get("evidence"):
        yield Section("Evidence", [statespace.evidence_table(evidence)])
    if "paths" in study.results:
        yield Section("Paths", pictures(plot.paths))
    if filtering := study.results.get("filtering"):
        table = statespace.surprises_table(study, filtering)
        yield Section("Filtering", [*pictures(plot.filtering), table])
    if generations := study.results.get("generations"):
        table = conclusions.generations_table(generations)
        yield Section("ABC's generations", [*pictures(plot.generations), table])
    if "log_likelihood" in study.results:
        yield Section("GP-ABC's waves", pictures(plot.log_likelihood))
    if "reduction" in study.results:
        yield Section("What the observations inform", pictures(plot.reduction))
    if summary:
        if conflict := summary["conflict"]:
            yield Section("Why nothing matches", tables.conflict(study, conflict))
        else:
            parts = [*pictures(plot.implausibility), tables.ranges(study, summary["best_match"])]
            yield Section("The inputs that remain", [*parts, *pictures(plot.space_removed)])
        yield Section("Waves", [tables.waves(summary)])
        if diagnostics := summary["waves"][-1]["diagnostics"]:
            checks = [*pictures(plot.validation), tables.emulators(diagnostics)]
            yield Section("The last wave's emulators", [*checks, *pictures(plot.slices)])
    if study.experiments:
        between = pictures(plot.correlation) if len(study.runs.layout) > 1 else []
        yield Section("Discrepancy", [*pictures(plot.discrepancy_sources), *between])
    if shares := attribution_in(study):
        table = conclusions.attribution_table(shares)
        yield Section("Attribution", [*pictures(plot.attribution), table])
    if response := study.results.get("scaling"):
        table = conclusions.scaling_table(response)
        yield Section("Scaling the discrepancy", [*pictures(plot.scaling), table])
    if not study.runs.failed.all():
        yield Section("Runs", pictures(plot.inputs, plot.outputs))
    if failures := tables.failures(study):
        yield Section("Failed runs", [failures])
    if study.observations is not None:
        yield Section("Observations", [tables.observations(study.observations)])
    if study.findings:
        yield Section("Each step", list(study.findings))


def _picture(draw: Callable[[Study], Figure], study: Study) -> Picture | str:
    title, caption = _CAPTIONS[draw]
    try:
        return Picture.of(draw(study), title, caption, dpi=_DPI)
    except InputError as error:
        return f"{title} This cannot be drawn. {error}"
    except StoreError:
        return f"{title} This needs code that is not stored, so run the study again to draw it."
