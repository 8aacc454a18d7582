"""Scaling an emulator's variance to the errors that it makes out of sample."""

from collections.abc import Sequence

import numpy as np
from attrs import evolve, frozen

from discframe.core.arrays import Array, Mask, divide

_FACTORS = np.exp(np.linspace(0, 14, 141))
_SLOPES = np.linspace(-0.5, 0.5, 21)
_SLOPE_SD = 0.1
_FEW_RUNS = 14  # at this many, doubt about the factor itself doubles it
_RUNS_TO_SHRINK = 150  # at this many, a factor below one is half believed
_KURTOSIS = 6.0  # of standardised errors, above which their tails set the factor
_TINY = 1e-100


@frozen
class Inflation:
    """What multiplies a variance v: factor v^slope, with v held between ``least`` and ``most``.

    The slope lets a tight cluster of runs, where v is small, have a different factor from the
    sparse runs around it. It is above -1, so a bound on v gives a bound on the product.
    """

    factor: float = 1.0
    slope: float = 0.0
    least: float = 1.0
    most: float = 1.0

    def __call__(self, variance: Array) -> Array:
        """The multiplier of each variance."""
        if not self.slope:
            return np.full(len(variance), self.factor)
        return np.asarray(self.factor * variance.clip(self.least, self.most) ** self.slope)

    def covariance(self, first: Array, second: Array) -> Array:
        """The multiplier of the covariance between points with these variances."""
        return np.sqrt(np.outer(self(first), self(second)))


def calibrate(
    folds: Sequence[Mask], error: Array, variance: Array, scatter: Array, estimated: int
) -> tuple[Inflation, Array]:
    """Find the inflation that a cross-validation calls for.

    Args:
        folds: The runs that were held out together.
        error: Each run's value less its held-out mean, (runs,).
        variance: The held-out variance of the emulator's own error.
        scatter: The variance of each run's noise and scatter, which is not inflated.
        estimated: How many quantities were chosen with all the runs in sight.

    Returns:
        The inflation, and the variance of each held-out error. That is scaled by the other folds
        only, so that an error cannot excuse itself.
    """
    shape = Inflation() if scatter.any() else _shape(error, variance)
    variance = variance * shape(variance)
    held_out = scatter.copy()
    for fold in folds:
        rest = fold if fold.all() else ~fold
        held_out[fold] += variance[fold] * _factor(error[rest], variance[rest], scatter[rest])
    # The folds start from what was chosen with all the runs, and so flatter it.
    runs = len(error)
    optimism = runs / max(runs - estimated, runs / 4) * (1 + (_FEW_RUNS / runs) ** 2)
    factor = shape.factor * optimism * _factor(error, variance, scatter)
    return evolve(shape, factor=factor), held_out


def _shape(error: Array, variance: Array) -> Inflation:
    """The likeliest slope, with a multiplier of one at a typical variance."""
    least, most = np.sort(variance)[[len(error) // 10, -1 - len(error) // 10]] + _TINY
    logs = np.log(variance.clip(least, most))
    centre = logs.mean()
    sizes = np.exp(np.outer(_SLOPES, centre - logs)) @ (error**2 / (variance + _TINY))
    slope = _SLOPES[(len(error) * np.log(sizes + _TINY) + (_SLOPES / _SLOPE_SD) ** 2).argmin()]
    return Inflation(np.exp(-slope * centre), slope, least, most)


def _factor(error: Array, variance: Array, scatter: Array) -> float:
    """The factor that gives the standardised errors a mean square of one, erring upwards."""
    if not scatter.any():
        squares = error**2 / (variance + _TINY)
        # A few large errors, as at a step, call for more than their mean square to be within 3 sd.
        tails = np.sqrt(squares @ squares / len(error) / _KURTOSIS)
        needed = max(float(squares.sum()) / len(error), float(tails), 0.01)
        return max(needed, float(needed ** (len(error) / (len(error) + _RUNS_TO_SHRINK))))
    mean_square = divide(error**2, _FACTORS[:, None] * variance + scatter).mean(axis=1)
    # Where scatter dominates, an excess within sampling error says nothing about the emulator.
    noisy = divide(scatter, variance + scatter).mean()
    allowed = 1 + noisy * 2 * np.sqrt(2 / len(error))
    return float(_FACTORS[min((mean_square > allowed).sum(), len(_FACTORS) - 1)])
