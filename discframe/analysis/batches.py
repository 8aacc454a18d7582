"""Gathering small batches of runs into waves of a useful size."""

import numpy as np
from attrs import evolve

from discframe.core.arrays import group_rows
from discframe.core.emulator import FittedEmulator
from discframe.core.observations import Observations
from discframe.study.record import Study


def without_short_wave(study: Study, targets: Observations, size: int) -> Study:
    """The study with its last wave undone, if that had fewer than ``size`` new inputs.

    The next wave then takes its place, its runs and its number. A region costs time for every wave
    that it has, and a wave of one more run says nearly the same as the one before it. The first
    wave always stays, as does one that was direct, or judged anything but ``targets``.
    """
    waves, runs = study.region.waves, study.runs
    if (
        len(waves) < 2
        or not isinstance(waves[-1].predictor, FittedEmulator)
        or len(group_rows(runs.input_array[runs.wave == len(waves)])[0]) >= size
        or not set(waves[-1].observations.layout.labels) <= set(targets.layout.labels)
    ):
        return study
    return study.replace(
        region=evolve(study.region, waves=waves[:-1]),
        runs=evolve(runs, wave=np.minimum(runs.wave, len(waves))),
        findings=_without_wave(study.findings, len(waves)),
    )


def _without_wave(findings: tuple[str, ...], number: int) -> tuple[str, ...]:
    """The findings but for a wave's: from what it leaves, to how its emulators fared."""
    kept, inside = [], False
    for finding in findings:
        inside = inside or finding.startswith((f"Wave {number} leaves", f"Wave {number}:"))
        if not inside:
            kept.append(finding)
        inside = inside and not finding.startswith("Of its cross-validated")
    return tuple(kept)
