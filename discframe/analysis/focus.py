"""Letting emulators leave out far runs, where that predicts the region better."""

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array, Mask, group_rows
from discframe.core.cross_validation import (
    interval_score,
)
from discframe.core.emulator import Emulator
from discframe.core.surface import Surface, Training, Wrapper

_SHRINK = 0.65
_LEAST_RUNS_AN_INPUT = 6
_MOST_TRIES = 3


@frozen(eq=False)
class Focused(Emulator):
    """Fits each output to all the runs and to the nearer ones, and keeps the best fit.

    A stationary emulator must take its length scales from everywhere that it has runs, though
    an output is often far smoother in a small region. Fits are compared by their held-out
    predictions of the runs in, or nearest to, the region.

    Args:
        emulator: What to fit. Its surfaces must give held-out predictions.
        remoteness: How far each run is outside the region, by the bytes of its unit inputs.
    """

    emulator: Emulator
    remoteness: dict[bytes, float]

    def fit_output(self, training: Training) -> Surface:
        """Fit one output."""
        best = self.emulator.fit_output(training)
        inputs, group = group_rows(training.inputs)
        distances = np.array([self.remoteness[row.tobytes()] for row in inputs])
        rank = np.argsort(np.argsort(distances, kind="stable"))[group]
        judges = max((distances == 0).sum(), 20)
        least, size = max(_LEAST_RUNS_AN_INPUT * len(training.space), judges, 30), len(inputs)
        for _ in range(_MOST_TRIES):
            if (size := max(int(_SHRINK * size), least)) > 0.8 * len(inputs):
                break
            near = rank < size
            local = _Local(self.emulator.fit_output(training.take(near)), training, near)
            if _loss(local, training, rank < judges) < _loss(best, training, rank < judges):
                best = local
            if size == least:
                break
        return best


def _loss(surface: Surface, training: Training, rows: Mask) -> float:
    """The mean interval score of the held-out three-sd intervals: narrow, but not missed."""
    held_out = surface.held_out()
    assert held_out is not None
    return interval_score((training.values - held_out[0])[rows], 3 * np.sqrt(held_out[1][rows]))


@frozen(eq=False)
class _Local(Wrapper):
    """A surface that was fitted to the ``near`` rows of ``training``."""

    training: Training
    near: Mask

    def held_out(self) -> tuple[Array, Array]:
        mean, variance = self.predict(self.training.inputs)
        predicted = np.array([mean, variance + self.scatter(self.training.inputs)])
        predicted[:, self.near] = self.surface.held_out()
        return predicted[0], predicted[1]
