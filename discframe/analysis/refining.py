"""Making runs where the observations point, until the emulators are good enough there."""

import logging
from collections.abc import Callable

import numpy as np

from discframe.analysis.prediction import is_direct, new_inputs, usual_runs
from discframe.analysis.reality import Reality
from discframe.core.arrays import Array
from discframe.core.designs import representative, whitening
from discframe.core.emulator import Emulator
from discframe.core.seeds import generator
from discframe.core.weights import resample
from discframe.study.record import Study

_ROUNDS = 3
_TOLERABLE = 0.25  # the emulators' share of the observations' variance

Weigh = Callable[[Study, Reality], tuple[Array, Array]]
"""Gives inputs (points, inputs), and weights that fit them to the observations."""


def most_runs(study: Study, emulator: Emulator | None, *, refining: bool = True) -> int:
    """The most runs that :func:`ready_to_emulate` makes, and then :func:`refined`."""
    if study.simulator is None or is_direct(study, emulator):
        return 0
    return usual_runs(study) + (_ROUNDS * _round_size(study) if refining else 0)


def _round_size(study: Study) -> int:
    return usual_runs(study) // 3


def ready_to_emulate(study: Study, emulator: Emulator | None) -> Study:
    """The study, with enough runs in its region for emulators of it, if it needs them."""
    if is_direct(study, emulator) or study.simulator is None or not study.region.volume:
        return study
    needed = usual_runs(study) - len(study.retained())
    return study.simulate(new_inputs(study, needed)) if needed > 0 else study


def refined(
    study: Study, believe: Callable[[Study], Reality], weigh: Weigh
) -> tuple[Study, Reality, Array, Array]:
    """The study after any further runs, what it believes of reality, and the weighted inputs.

    An emulator's errors have longer tails than a Gaussian's. So where they make up much of the
    likelihood's variance, its posterior is too sure.
    """
    rounds = 0 if study.simulator is None else _ROUNDS
    while True:
        with study.kept_on_error():
            reality = believe(study)
            inputs, weights = weigh(study, reality)
            drawn = inputs[resample(weights, 200, generator(study.seed, "refining"))]
            share = reality.emulator_share(drawn)
        if share <= _TOLERABLE:
            return study, reality, inputs, weights
        if not rounds:
            finding = (
                f"Emulator error is {share:.0%} of the variance at the inputs that fit, so the "
                "intervals may be too narrow. More runs near those inputs would help."
            )
            return study.noting(finding, level=logging.WARNING), reality, inputs, weights
        unit = study.space.to_unit(drawn)
        chosen = representative(unit @ whitening(unit), _round_size(study), unit[:0])
        study, rounds = study.simulate(drawn[np.unique(chosen)]), rounds - 1
