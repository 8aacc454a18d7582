"""Distances between summaries, with scales and regressions that are learnt from a pilot."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from discframe.core.arrays import Array
from discframe.core.errors import InputError

DistanceFunction = Callable[[Array, Array], ArrayLike]
"""Takes simulated summaries (runs, summaries) and observed ones (summaries,); returns (runs,)."""

NORMS = {"euclidean": 2, "manhattan": 1, "maximum": np.inf}
TERMS = 3
"""How many terms a regression has for each summary."""

_ROUNDING = 1e-9
_PENALTIES = np.logspace(-8, 1, 19)


def measure(distance: str | DistanceFunction, simulated: Array, observed: Array) -> Array:
    """The distance of each row of ``simulated``, or NaN."""
    if isinstance(distance, str):
        with np.errstate(over="ignore"):
            return np.asarray(np.linalg.norm(simulated - observed, NORMS[distance], axis=1))
    found, usable = np.full(len(simulated), np.nan), ~np.isnan(simulated).any(axis=1)
    if usable.any():
        with np.errstate(all="ignore"):  # NaN rejects its run, and is counted
            given = np.asarray(distance(simulated[usable], observed.copy()), float)
        if given.shape != (usable.sum(),):
            raise InputError(
                f"The distance must be one number a run, but {usable.sum()} runs gave the shape "
                f"{given.shape}."
            )
        if (given < -_ROUNDING).any():
            raise InputError(
                f"A distance cannot be negative, but one is {np.nanmin(given):.3g}. Take its "
                "absolute value."
            )
        found[usable] = given.clip(0)
    return found


class Scaling(NamedTuple):
    """Takes summaries to the space in which distance is measured.

    Attributes:
        centre: Subtracted from the summaries.
        scale: Then divides them.
        slopes: If summaries are learnt, the coefficients (terms, inputs) that give them.
    """

    centre: Array
    scale: Array
    slopes: Array | None = None

    @classmethod
    def by_spread(cls, summaries: Array) -> "Scaling":
        """Divide by the median absolute deviation, as an sd; or by the sd, if that is zero."""
        centre = np.median(summaries, axis=0)
        robust, sd = 1.4826 * np.median(np.abs(summaries - centre), axis=0), summaries.std(axis=0)
        varies = np.ptp(summaries, axis=0) > 0
        return cls(centre, np.where(robust > 0, robust, np.where(varies, sd, 1)))

    @classmethod
    def by_regression(cls, summaries: Array, scores: Array) -> "Scaling":
        """Estimate each input's posterior mean score, as Fearnhead and Prangle (2012) propose.

        Each is a ridge regression, with the penalty that generalised cross-validation prefers. The
        results are in prior sds and are not scaled again, so an input that the data say nothing
        about adds nearly nothing to the distance.
        """
        plain = cls.by_spread(summaries)
        terms, targets = _terms(plain(summaries)), scores - scores.mean(axis=0)
        sd = np.where(np.ptp(terms, axis=0) > 0, terms.std(axis=0), np.inf)
        left, sizes, right = np.linalg.svd((terms - terms.mean(axis=0)) / sd, full_matrices=False)
        along, damped = left.T @ targets, sizes**2 + len(terms) * _PENALTIES[:, None]
        kept = sizes**2 / damped
        errors = (targets**2).sum(axis=0) - (kept * (2 - kept)) @ along**2
        best = (errors / (len(terms) - kept.sum(axis=1, keepdims=True)) ** 2).argmin(axis=0)
        return plain._replace(slopes=right.T @ ((sizes / damped)[best].T * along) / sd[:, None])

    def __call__(self, summaries: Array) -> Array:
        """Apply it to (runs, summaries)."""
        scaled = (summaries - self.centre) / self.scale
        return scaled if self.slopes is None else _terms(scaled) @ self.slopes


def _terms(scaled: Array) -> Array:
    # Powers of a heavy-tailed summary would let a few runs decide the whole fit.
    tamed = np.arcsinh(scaled)
    return np.hstack([scaled, tamed, tamed**2])
