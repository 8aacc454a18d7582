"""The work of ``discframe run``."""

from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import NamedTuple

from discframe.analysis.assessment import DiscrepancyAssessment
from discframe.cli.console import command, result, say
from discframe.cli.files import REPORT, SUMMARY, prepare
from discframe.cli.store import STORE, digests_of, remember
from discframe.cli.studyfile.cluster import Queue, Scheduler, connected, read_cluster
from discframe.cli.studyfile.places import at
from discframe.cli.studyfile.reading import StudyFile
from discframe.core.errors import EmptyRegionError
from discframe.statespace.filter import CollapseError
from discframe.statespace.filtering import ParticleFilter
from discframe.statespace.pmmh import PMMH
from discframe.statespace.smc2 import SMC2
from discframe.statespace.smoothing import ParticleSmoother
from discframe.study.analysis import Analysis, Pipeline
from discframe.study.record import Study


class _Job(NamedTuple):
    study: Study
    pipeline: Pipeline
    cluster: Scheduler | Queue | None


@contextmanager
def _opened(path: Path, workers: int | None) -> Iterator[_Job]:
    """What a study file describes. Its folder is current, for paths in the user's code too."""
    with chdir(path.parent):
        with at(str(path)):
            file = StudyFile.read(Path(path.name))
            cluster = None if file.cluster is None else read_cluster(file.cluster, workers)
            job = _Job(*file.build(), cluster)
        yield job


def plan(path: Path, workers: int | None) -> None:
    """Say how many runs a study may make. Nothing is run or written."""
    with _opened(path, workers) as (study, pipeline, _):
        if _only_filters(pipeline):
            result("These steps follow particles through the observations, and store no runs.")
        else:
            result(f"At most {pipeline.planned_runs(study):,} runs are planned.")
        for number, step in enumerate(pipeline.steps, 1):
            work = _filter_size(step) or f"{step.planned_runs(study):,}"
            result(f"  {number}. {type(step).__name__}: {work}")
        if any(isinstance(step, DiscrepancyAssessment) for step in pipeline.steps):
            result(
                "An assessment with no budget adds more if a wave assumed too little discrepancy."
            )
        if Path(STORE).is_dir() and not _only_filters(pipeline):
            say(f"Stored runs are not made again. To count them: {command('status', path.parent)}")


def _filter_size(step: Analysis) -> str | None:
    """The size of a step that runs filters; None for any other."""
    if isinstance(step, ParticleFilter):
        return f"{step.repeats:,} x {step.particles:,} particles"
    if not isinstance(step, SMC2 | PMMH | ParticleSmoother):
        return None
    each = f"filters of up to {max(step.particles, step.most_particles):,} particles"
    if isinstance(step, SMC2):
        return f"{step.repeats:,} x {step.points:,} points, with {each}"
    if isinstance(step, PMMH):
        return f"up to {step.most_steps:,} steps, with {each}"
    return f"{step.filters:,} {each}"


def _only_filters(pipeline: Pipeline) -> bool:
    return all(map(_filter_size, pipeline.steps))


def carry_out(path: Path, workers: int | None, retry_failed: bool) -> None:
    """Run or resume a study, and report on it."""
    with _opened(path, workers) as (study, pipeline, cluster), ExitStack() as stack:
        prepare(Path(), REPORT, SUMMARY)
        digests = digests_of(Path(path.name))
        doing = "Resuming" if Path(STORE).is_dir() else "Starting"
        planned = f", which plans up to {pipeline.planned_runs(study):,} runs in all"
        say(f"{doing} {path}{'' if _only_filters(pipeline) else planned}.")
        study = study.replace(folder=Path(STORE).absolute(), retry_failed=retry_failed)
        if cluster is None:
            study = study.replace(workers=workers or 1)
        else:
            study = study.replace(executor=stack.enter_context(connected(cluster)))
        study, collapse = _as_far_as_possible(pipeline, study)
        stack.close()  # the report needs no cluster
        if collapse is None:
            remember(Path(STORE), digests)
        say("Drawing the figures.")

        from discframe.cli.reporting import Report

        report = Report.of(study) if collapse is None else Report.of_stopped(study, collapse)
    report.write(path.parent)
    if collapse is not None:
        raise collapse


def _as_far_as_possible(pipeline: Pipeline, study: Study) -> tuple[Study, CollapseError | None]:
    """The study that was reached, and any collapse of a filter, which its report helps to explain.

    An empty region is a result, though later steps need inputs from it.
    """
    try:
        return pipeline.run(study), None
    except CollapseError as error:
        return error.study, error
    except EmptyRegionError as error:
        reached: Study = error.study
        if reached.region.volume:
            raise
    study = reached.noting("The remaining steps were left out, since they need matching inputs.")
    study.save()
    return study, None
