"""Keeping the region's waves from cutting a posterior that they were not made for."""

import numpy as np
from attrs import evolve

from discframe.analysis.abc.gp_wave import LikelihoodWave
from discframe.core.arrays import Array, Mask
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import listing
from discframe.core.posterior import Posterior
from discframe.core.region import Region
from discframe.core.wave import Wave
from discframe.study.record import Study

_TRIED_POINTS = 500
_MOST_AT_EDGE = 0.02  # a share of the posterior
_MARGIN = 1.1  # a draw is at the edge if a miss so many times as large would be cut


def reopened(study: Study, discrepancy: Discrepancy | None, likelihood: str = "") -> Study:
    """The study, with its waves judged again for the posterior that is now wanted.

    Args:
        study: The study.
        discrepancy: That in use. It replaces that of any wave that was bolder.
        likelihood: Names what GP-ABC is to emulate. Waves made for another are withdrawn.
    """
    region = study.region
    waves = tuple(
        evolve(wave, likelihood=None)
        if isinstance(wave, LikelihoodWave) and wave.likelihood not in (None, likelihood)
        else wave
        for wave in region.waves
    )
    if waves != region.waves:
        region = evolve(region, waves=waves)
        study = study.noting(
            "Earlier waves of GP-ABC emulated another likelihood, and now rule nothing out."
        )
    if discrepancy and waves:
        points = [study.runs.successful().input_array, study.region.witnesses]
        judged = region.rejudged(discrepancy, np.vstack([each[:_TRIED_POINTS] for each in points]))
        if judged is not region:
            region = judged
            study = study.noting("Earlier waves assumed less discrepancy, and were judged again.")
    return study.replace(region=region)


def edge_warning(region: Region, posterior: Posterior) -> str:
    """Which waves the posterior presses on; empty if none."""
    if not region.waves:
        return ""
    draws = region.space.array(posterior.sample(_TRIED_POINTS * 2))
    pressed = {
        number: wave
        for number, wave in enumerate(region.waves, 1)
        if _at_edge(wave, draws, last=wave is region.waves[-1]).mean() > _MOST_AT_EDGE
    }
    if not pressed:
        return ""
    advice = (
        "Raise the threshold: the priors and the data may disagree."
        if all(isinstance(wave, LikelihoodWave) for wave in pressed.values())
        else "Match with a higher cutoff or more discrepancy, or start from the whole space."
    )
    return (
        f"The posterior presses on the edge of wave {listing(pressed)}, so it may be "
        f"too narrow or misplaced. {advice}"
    )


def _at_edge(wave: Wave, inputs: Array, *, last: bool) -> Mask:
    if isinstance(wave, LikelihoodWave):
        # The last emulator gives the posterior, and is not to be trusted below its own cut.
        return wave.at_edge(inputs, 0 if last else wave.cutoff)
    if wave.multivariate:
        return wave.score(inputs) * _MARGIN > 1
    # A one-sided target is meant to cut the posterior.
    measured = np.isfinite(wave.observations.upper - wave.observations.lower)
    misses = []
    for part in wave.in_chunks(len(inputs)):
        misfit = wave.misfit(inputs[part])
        scores = wave.target_scores(misfit._replace(miss=misfit.miss * _MARGIN))
        misses.append((scores[:, measured] > 1).sum(axis=1))
    return np.asarray(np.concatenate(misses) >= wave.nth)
