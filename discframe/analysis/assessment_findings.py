"""What an assessment of discrepancy found, in words."""

import logging

import numpy as np

from discframe.core.arrays import group_rows
from discframe.core.errors import counted, listing
from discframe.core.failures import commonest_failure
from discframe.core.region import Region
from discframe.core.words import percent
from discframe.discrepancy.attribution import attribute
from discframe.discrepancy.experiment import Experiment
from discframe.discrepancy.experimenting import TOGETHER, internal_of, note_lost_outputs, sources
from discframe.study.record import Study


def note_assessment(study: Study, names: list[str]) -> Study:
    """Say what was measured for the sources ``names``, and warn of failed or idle ones."""
    internal = internal_of(study)
    experiment, emulated = internal.experiment, internal.emulated
    study = study.noting(
        f"Discrepancy was assessed with {runs_in_words(study, experiment)}. "
        f"Of {counted(len(experiment.layout), 'output')}, the bias is emulated for "
        f"{emulated['bias']} and the sd for {emulated['sd']}; the rest are averaged.",
        sources=names,
    )
    if len(found := sources(study)) > 1 and not _is_idle(found[TOGETHER]):
        shares = (f"{name} {share:z.0%}" for name, share in attribute(study).ranking.items())
        study = study.noting(f"Its sources' mean shares are: {listing(shares)}.")
    for name, runs in study.experiments.items():
        if runs.failed.any():
            inputs = counted(len(group_rows(runs.input_array[runs.failed])[0]), "input")
            finding = (
                f"{runs.failed.sum()} of {len(runs)} runs of {name} failed, at "
                f"{inputs}, so the discrepancy "
                f"there may be understated. {commonest_failure(runs.errors)}"
            )
            study = study.noting(finding, level=logging.WARNING)
    idle = [name for name, each in found.items() if name != TOGETHER and _is_idle(each)]
    if not idle and _is_idle(experiment):
        idle = [TOGETHER]
    if idle:
        study = study.noting(
            f"Perturbing {listing(idle)} changed no output.", level=logging.WARNING
        )
    return note_lost_outputs(study, experiment.layout)


def runs_in_words(study: Study, experiment: Experiment) -> str:
    """How many perturbed runs a study has, and how many of them are those of ``experiment``."""
    total, own = sum(map(len, study.experiments.values())), len(experiment.perturbed)
    where = f"at {counted(len(experiment.input_array), 'set')} of inputs"
    if total == own:
        return f"{counted(total, 'perturbed run')} {where}"
    return (
        f"{total:,} perturbed runs: {own:,} of all sources together {where}, and "
        f"{total - own:,} of one source at a time"
    )


def _is_idle(experiment: Experiment) -> bool:
    return not np.nan_to_num([experiment.summary.mean, experiment.summary.variance]).any()


def note_growth(study: Study, cautious: Region, added: int) -> Study:
    """Say which waves of ``cautious`` were judged again, and how many inputs that ``added``."""
    region = study.region
    pairs = enumerate(zip(cautious.waves, region.waves, strict=True), 1)
    bold = [number for number, (old, new) in pairs if old is not new]
    regained = 1 - cautious.contains(region.witnesses).mean() if region.volume else 0
    waves, were = ("Wave", "was") if len(bold) == 1 else ("Waves", "were")
    finding = (
        f"{waves} {listing(bold)} in places assumed less discrepancy than was found, and {were} "
        f"judged again with that. The region is now {percent(region.volume)} of the space"
    )
    if regained >= 0.005:
        finding += (
            f", of which {regained:.0%} had been ruled out; the assessment took in "
            f"{counted(added, 'more set')} of inputs there"
        )
    return study.noting(f"{finding}.", rejudged=bold)
