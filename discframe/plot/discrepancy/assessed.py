"""Reading a study's experiments, for the plots that show them."""

import numpy as np

from discframe.core.arrays import Array
from discframe.core.discrepancy import Discrepancy
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.discrepancy.attribution import Attribution, attribute
from discframe.discrepancy.experiment import Experiment
from discframe.discrepancy.experimenting import TOGETHER, experiment_of, sources
from discframe.discrepancy.internal import InternalDiscrepancy
from discframe.plot.arguments import is_state_space, lacks, require_study
from discframe.study.record import Study


def experiment_in(study: Study) -> Experiment:
    """The experiment on all sources, of a study that must have one."""
    internal = getattr(require_study(study).discrepancy, "internal", study.discrepancy)
    if is_state_space(study) and internal is None and not study.experiments:
        raise lacks(study, "experiments", "a DiscrepancyAssessment")
    # The discrepancy's own copy has its summaries already worked out.
    return (
        internal.experiment if isinstance(internal, InternalDiscrepancy) else experiment_of(study)
    )


def attribution_in(study: Study) -> Attribution | None:
    """The attribution, if several sources were run alone and they changed something."""
    if TOGETHER not in study.experiments or len(sources(study)) == 1:
        return None
    found = attribute(study)
    return found if found.ranking.notna().any() else None


def simulated(experiment: Experiment, outputs: Layout) -> Moments:
    """f(x) for an experiment at one input: the mean of its unperturbed runs, or NaN."""
    runs = experiment.unperturbed.successful()
    here = (runs.input_array == experiment.input_array[0]).all(axis=1)
    values = runs.output_array[here][:, runs.layout.locate(outputs)]
    present = np.isfinite(values).sum(axis=0)
    mean = np.nansum(values, axis=0) / np.where(present, present, np.nan)
    return Moments.exact(outputs, mean[None])


def reality(experiment: Experiment, discrepancy: Discrepancy, outputs: Layout) -> Moments:
    """The moments of the real system at an experiment's one input. It needs no new run."""
    needed = discrepancy.needs(outputs)
    moments = discrepancy.apply(_inputs(experiment), simulated(experiment, needed))
    return moments.take(np.arange(len(outputs)))


def measured_sd(experiment: Experiment, outputs: Layout) -> Array:
    """The sd that an experiment found, (inputs, outputs)."""
    return np.asarray(np.sqrt(experiment.summary.variance[:, experiment.layout.locate(outputs)]))


def total_sd(experiment: Experiment, external: Discrepancy | None, outputs: Layout) -> Array:
    """The sd of the measured and the external discrepancy together, at an experiment's one input.

    The study's own discrepancy would say much the same, but must fit two emulators an output.
    """
    needed = outputs if external is None else external.needs(outputs)
    columns = experiment.layout.locate(needed)
    moments = simulated(experiment, needed).plus(
        experiment.summary.mean[:, columns],
        measured_sd(experiment, needed),
        experiment.correlation.take(columns),
    )
    if external is not None:
        moments = external.apply(_inputs(experiment), moments)
    return np.sqrt(moments.variances[:, : len(outputs)])


def _inputs(experiment: Experiment) -> dict[str, Array]:
    return experiment.perturbed.space.columns(experiment.input_array[:1])
