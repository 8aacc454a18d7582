"""An emulator of form (2.2), adjusted by runs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import NDArray

from discframe.core.arrays import Array, Index, chunks
from discframe.emulators.conditioning import Conditioning, Terms
from discframe.emulators.correlation import CorrelationFunction, lifted, partners
from discframe.emulators.group import Group
from discframe.emulators.regression import Term, evaluate

_CACHED_VALUES = 2**15  # correlations at a time, so that they stay in the processor's cache
_LEAST_BOUNDING_RUNS = 32
_BUCKETS = 14  # bits of the hash by which a point is first compared with the runs


@frozen(eq=False)
class Beliefs:
    """Prior beliefs about f(x) = sum a_j g_j(x) + u(x).

    Cov(u(x), u(x')) = variance (corr(x, x') + nugget [x = x']).

    Attributes:
        terms: The regression functions g.
        correlation: The shape of corr.
        inverse_lengths: One over each input's length scale; zero for an inactive input.
        variance: The variance of the smooth part of u.
        nugget: The variance of its uncorrelated part, relative to ``variance``.
        coefficient_mean: E a; None if a is wholly unknown.
        coefficient_root: Any R with R R' = Var a.
        group: Symmetries of f, over which g and corr are averaged.
    """

    terms: tuple[Term, ...]
    correlation: CorrelationFunction
    inverse_lengths: Array
    variance: float
    nugget: float
    coefficient_mean: Array | None = None
    coefficient_root: Array | None = None
    group: Group | None = None

    def between(self, points: Array, others: Array) -> Array:
        """The correlations (points, others), for inputs already divided by their lengths."""
        if self.group is None:
            return self.correlation.between(points, others)
        return self.group.between(self.correlation, points, others)

    def own(self, points: Array) -> Array:
        """The diagonal of :meth:`between`, which only a group takes below one."""
        if self.group is None:
            return np.ones(len(points))
        return self.group.own(self.correlation, points)


class Adjusted:
    """Beliefs about f after the Bayes linear adjustment by its values at ``points``.

    Args:
        beliefs: The prior.
        points: (runs, inputs).
        values: (runs,).
        noise: The known variance of each value's error, (runs,).
        repeatable: Whether the nugget is part of f, and so known wherever there is a run.
            Otherwise it is scatter about f, and predictions leave it out.

    Attributes:
        coefficient_mean: E a, adjusted.
        coefficient_root: R with R R' = Var a, adjusted.
        scatter: The variance of a run about f, apart from its known noise.
    """

    def __init__(
        self, beliefs: Beliefs, points: Array, values: Array, noise: Array, repeatable: bool
    ) -> None:
        self._arguments = beliefs, points, values, noise, repeatable
        # Every fourth run comes first, so that the leading runs stand for every wave of a design.
        self._order = np.argsort(np.arange(len(points)) % 4, kind="stable")
        points, values, noise = points[self._order], values[self._order], noise[self._order]
        self.beliefs, self._points = beliefs, points
        self._nugget = beliefs.nugget if repeatable else 0.0
        self.scatter = float(beliefs.variance * (beliefs.nugget - self._nugget))
        self._active = np.flatnonzero(beliefs.inverse_lengths)
        columns = lifted(self._scale(points))
        self._partners = partners(columns)
        matrix = self._correlate(columns)
        np.fill_diagonal(matrix, self._own(points) + beliefs.nugget + noise / beliefs.variance)
        prior = beliefs.variance, beliefs.coefficient_mean, beliefs.coefficient_root
        self._update = Conditioning(matrix, self._basis(points), values, *prior)
        self.coefficient_mean: Array = self._update.coefficient_mean
        self.coefficient_root: Array = self._update.coefficient_root

    def to_stored(self) -> tuple[Any, ...]:
        """What a study's folder keeps: far less than the factor, which is quick to find again."""
        return self._arguments

    @classmethod
    def from_stored(cls, stored: tuple[Any, ...]) -> "Adjusted":
        """The inverse of :meth:`to_stored`."""
        return cls(*stored)

    def _scale(self, points: Array) -> Array:
        scaled = points.T[self._active]
        scaled *= self.beliefs.inverse_lengths[self._active, None]
        return scaled.T

    def _basis(self, points: Array) -> Array:
        return evaluate(self.beliefs.terms, points, self.beliefs.group)

    def _own(self, points: Array) -> Array:
        # Without a group only their number matters, and scaling them would take time.
        return self.beliefs.own(points if self.beliefs.group is None else self._scale(points))

    def _correlate(self, columns: Array) -> Array:
        if self.beliefs.group is not None:
            return self.beliefs.between(columns[2:].T, self._scale(self._points)).T.copy()
        squared = self._partners @ columns
        return self.beliefs.correlation(np.abs(squared, out=squared))

    def _runs_among(self, points: Array) -> tuple[Index, Index]:
        """The runs that are at any of ``points``, and at which."""
        known, hashes = _hash(self._points), _hash(points)
        buckets = np.zeros(2**_BUCKETS, bool)
        buckets[known >> 64 - _BUCKETS] = True
        at = np.flatnonzero(buckets[(hashes >> 64 - _BUCKETS).view(np.int64)])
        if not at.size:
            return at, at
        order = known.argsort()
        runs = order[known.searchsorted(hashes[at], sorter=order) % len(known)]
        same = (self._points[runs] == points[at]).all(axis=1)
        return runs[same], at[same]

    def _correlations(self, points: Array, size: int) -> Iterator[tuple[slice, Array]]:
        """C (runs, points), for ``size`` points at a time."""
        columns, (runs, at) = lifted(self._scale(points)), self._runs_among(points)
        for part in chunks(len(points), size):
            block = self._correlate(columns[:, part])
            if at.size:
                here = (at >= part.start) & (at < part.stop)
                block[runs[here], at[here] - part.start] = (
                    self._own(points[at[here]]) + self._nugget
                )
            yield part, block

    def predict(self, points: Array, bound: bool = False) -> tuple[Array, Array]:
        """E f and Var f, or with ``bound`` a quicker upper bound on the variance.

        The bound lets only a quarter of the runs explain u; the mean is always exact.
        """
        linear, variance = self._explain(points, bound)
        return linear[0], variance

    def with_coefficients(self, points: Array) -> tuple[Array, Array]:
        """Cov(f(x), b) as (points, columns of R), where a = E a + R b; and Var f(x)."""
        linear, variance = self._explain(points, bound=False)
        return linear[1:].T, variance

    def _explain(self, points: Array, bound: bool) -> tuple[Array, Array]:
        """The mean above the rows of R' h, and the variance."""
        runs = len(self._points)
        return self._update.explain(
            self._basis(points),
            self._own(points) + self._nugget,
            self._correlations(points, max(_CACHED_VALUES // runs, 128)),
            max(runs // 4, _LEAST_BOUNDING_RUNS) if bound else None,
        )

    def _terms(self, points: Array) -> Terms:
        ((_, block),) = self._correlations(points, len(points))
        return Terms(self._basis(points), block)

    def covariance(self, points: Array, others: Array) -> Array:
        """Cov(f(x), f(x')), of shape (points, others)."""
        prior = self.beliefs.between(self._scale(points), self._scale(others))
        prior += self._nugget * (points[:, None] == others).all(axis=2)
        return self._update.covariance(prior, self._terms(points), self._terms(others))

    def leave_one_out(self) -> tuple[Array, Array]:
        """The mean and variance of each value given the others, with the beliefs held fixed."""
        (mean, variance), back = self._update.leave_one_out(), self._order.argsort()
        return mean[back], variance[back]


def _hash(points: Array) -> NDArray[np.uint64]:
    """A number for each point, the same for equal points."""
    odd = (2 * np.arange(points.shape[1], dtype=np.uint64) + 1) ** 9 * np.uint64(0x9E3779B97F4A7C15)
    bits = points.view(np.uint64)
    return np.asarray(np.einsum("ij,j->i", bits ^ (bits >> 32), odd))
