"""Measures of how badly a prediction misses the observations."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy import special

from discframe.core.arrays import WORKING_VALUES, Array, Index, chunks, divide
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.update import Whitener

GUARD = 3.0
"""How many emulator sds the guarded rule allows."""

_ROUNDING = 1e-13

FEW_TARGETS = 50
"""Up to this many targets, the default cutoff is the usual three."""


def default_cutoff(targets: int) -> float:
    """Three, or with many targets enough more that chance alone does not rule out the truth.

    Of 1,000 independent errors, some exceed three sd nine times in ten. Past 50 targets the
    cutoff rises, so that this chance falls as 50 / targets from its 13% there, to 0.5%.
    """
    if targets <= FEW_TARGETS:
        return 3.0
    chance = max(2 * NormalDist().cdf(-3) * FEW_TARGETS**2 / targets, 0.005)
    return -NormalDist().inv_cdf(chance / (2 * targets))


class Misfit(NamedTuple):
    """The parts of (7.2), each (points, targets)."""

    miss: Array  # the expectation of reality minus the target; infinite if there is none
    tolerance: Array  # the sd that no number of runs would remove
    emulator_sd: Array

    @classmethod
    def of(
        cls, reality: Moments, observations: Observations, targets: Index | slice = slice(None)
    ) -> "Misfit":
        """Compare the moments of reality with some of the observations, column by column."""
        miss = reality.means - reality.means.clip(
            observations.lower[targets], observations.upper[targets]
        )
        miss[np.abs(miss) <= _ROUNDING * np.abs(reality.means)] = 0
        error = observations.moments.variances[:, targets]
        tolerance = np.sqrt((reality.variances - reality.reducible).clip(0) + error)
        # A failed run, or an output that does not exist, matches nothing.
        missing = np.isnan(miss + tolerance)
        return cls(
            np.where(missing, np.inf, miss),
            np.where(missing, 1.0, tolerance),
            np.where(missing, 0.0, np.sqrt(reality.reducible)),
        )

    @property
    def implausibility(self) -> Array:
        """The miss in units of the total sd."""
        return divide(np.abs(self.miss), np.hypot(self.tolerance, self.emulator_sd))

    def guarded(self, guard: float = GUARD) -> Array:
        """The implausibility that would remain if the emulator were ``guard`` sds out."""
        return divide((np.abs(self.miss) - guard * self.emulator_sd).clip(0), self.tolerance)


def multivariate(reality: Moments, observations: Observations) -> Array:
    """sqrt(d' V^-1 d) at each point, for the misses d and their whole covariance V.

    An interval has no one miss to correlate, so intervals are left out.
    """
    values = np.flatnonzero(observations.lower == observations.upper)
    misses = reality.means[:, values] - observations.lower[values]
    distance = np.full(len(misses), np.inf)
    usable = np.flatnonzero(np.isfinite(misses + reality.variances[:, values]).all(axis=1))
    error = observations.moments.structure.block(np.array([0]), values, values)
    for part in chunks(len(usable), WORKING_VALUES // max(len(values), 1) ** 2):
        points = usable[part]
        whiten = Whitener(reality.structure.block(points, values, values) + error)
        distance[points] = np.linalg.norm(whiten(misses[points, :, None]), axis=(1, 2))
    return distance


def multivariate_cutoff(cutoff: float, targets: int) -> float:
    """The length that a Gaussian vector exceeds as rarely as one error exceeds ``cutoff``."""
    return float(np.sqrt(special.chdtri(max(targets, 1), 2 * special.ndtr(-cutoff))))
