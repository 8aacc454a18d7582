"""Covariances between outputs, kept in parts so that no outputs x outputs matrix is needed."""

from abc import ABC, abstractmethod

import numpy as np
from attrs import frozen

from discframe.core.arrays import WORKING_VALUES, Array, Index, chunks
from discframe.core.correlation import Correlation, by_columns, matching


class Covariance(ABC):
    """One covariance matrix between outputs at each of several points."""

    @abstractmethod
    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns)."""

    @abstractmethod
    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        """An independent Gaussian vector about zero for each of ``points``: (points, outputs).

        Points may repeat, but outputs may not.
        """

    def times(self, points: Index, rows: Index, columns: Index, matrix: Array) -> Array:
        """The entries (points, rows, columns) times ``matrix`` (points or one, columns, any).

        Where it can, a subclass does this without the entries.
        """
        parts = chunks(len(rows), WORKING_VALUES // max(len(points) * len(columns), 1))
        return np.hstack([self.block(points, rows[part], columns) @ matrix for part in parts])

    def uncorrelated(self, points: Index, outputs: Index) -> Array | None:
        """The variances (points, outputs), if all the other entries are known to be zero."""
        return None


@frozen(eq=False)
class Scaled(Covariance):
    """S R S, for S = diag(sd) with ``sd`` (points, outputs); R = I if there is no correlation."""

    sd: Array
    correlation: Correlation | None = None

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns)."""
        shape = (
            self.correlation.block(rows, columns) if self.correlation else rows[:, None] == columns
        )
        left, right = self.sd[np.ix_(points, rows)], self.sd[np.ix_(points, columns)]
        return np.asarray(left[:, :, None] * shape * right[:, None, :])

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        """A draw for each of ``points``."""
        sd = self.sd[np.ix_(points, outputs)]
        if self.correlation:
            return sd * self.correlation.draw(len(points), outputs, rng)
        return sd * rng.normal(size=sd.shape)

    def times(self, points: Index, rows: Index, columns: Index, matrix: Array) -> Array:
        """Those entries times a matrix."""
        at = points if self.sd.strides[0] else points[:1]  # a broadcast sd is the same at all
        inner = self.sd[np.ix_(at, columns)][:, :, None] * matrix
        if (correlation := self.correlation) is None:
            inner = matching(rows, columns, inner)
        else:
            inner = by_columns(lambda flat: correlation.times(rows, columns, flat), inner)
        product = self.sd[np.ix_(at, rows)][:, :, None] * inner
        return np.broadcast_to(product, (len(points), *product.shape[1:]))

    def uncorrelated(self, points: Index, outputs: Index) -> Array | None:
        """The variances, if nothing else counts."""
        if self.correlation is not None or len(np.unique(outputs)) < len(outputs):
            return None
        variances = self.sd[np.ix_(points, outputs)] ** 2
        return variances if np.isfinite(variances).all() else None  # NaN fills a row and a column


@frozen(eq=False)
class LowRank(Covariance):
    """B' diag(v) B + diag(rest), where only v changes between points.

    Args:
        patterns: B, (rank, outputs).
        variances: v, (points, rank).
        rest: (outputs,).
    """

    patterns: Array
    variances: Array
    rest: Array

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns)."""
        left = self.patterns[:, rows].T * self.variances[points, None]
        own = (rows[:, None] == columns) * self.rest[columns]
        return np.asarray(left @ self.patterns[:, columns] + own)

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        """A draw for each of ``points``."""
        scores = rng.normal(size=(len(points), len(self.patterns))) * np.sqrt(
            self.variances[points]
        )
        own = rng.normal(size=(len(points), len(outputs))) * np.sqrt(self.rest[outputs])
        return np.asarray(scores @ self.patterns[:, outputs] + own)

    def times(self, points: Index, rows: Index, columns: Index, matrix: Array) -> Array:
        """Those entries times a matrix."""
        inner = self.variances[points, :, None] * (self.patterns[:, columns] @ matrix)
        own = self.rest[rows, None] * matching(rows, columns, matrix)
        return np.asarray(self.patterns[:, rows].T @ inner + own)


@frozen(eq=False)
class Rooted(Covariance):
    """L L' at each point, for ``roots`` L (points, outputs, any)."""

    roots: Array

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns)."""
        return self.roots[np.ix_(points, rows)] @ self.roots[np.ix_(points, columns)].mT

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        """A draw for each of ``points``."""
        white = rng.normal(size=(len(points), self.roots.shape[2], 1))
        return (self.roots[np.ix_(points, outputs)] @ white)[..., 0]


@frozen(eq=False)
class Sum(Covariance):
    """The covariance of a sum of uncorrelated parts."""

    parts: tuple[Covariance, ...]

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns)."""
        total = np.zeros((len(points), len(rows), len(columns)))
        square, diagonal = np.array_equal(rows, columns), np.arange(len(rows))
        for part in self.parts:
            if square and (variances := part.uncorrelated(points, rows)) is not None:
                total[:, diagonal, diagonal] += variances
            else:
                total += part.block(points, rows, columns)
        return total

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        """A draw for each of ``points``."""
        total = np.zeros((len(points), len(outputs)))
        for part in self.parts:
            total += part.draw(points, outputs, rng)
        return total

    def times(self, points: Index, rows: Index, columns: Index, matrix: Array) -> Array:
        """Those entries times a matrix."""
        total = np.zeros((len(points), len(rows), matrix.shape[2]))
        for part in self.parts:
            total += part.times(points, rows, columns, matrix)
        return total

    def uncorrelated(self, points: Index, outputs: Index) -> Array | None:
        """The variances, if nothing else counts."""
        total = np.zeros((len(points), len(outputs)))
        for part in self.parts:
            if (variances := part.uncorrelated(points, outputs)) is None:
                return None
            total += variances
        return total


@frozen(eq=False)
class Mapped(Covariance):
    """The covariance of some ``outputs`` of another, each times ``factor`` (points, outputs)."""

    source: Covariance
    outputs: Index
    factor: Array | None = None

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns)."""
        block = self.source.block(points, self.outputs[rows], self.outputs[columns])
        if self.factor is None:
            return block
        left, right = self.factor[np.ix_(points, rows)], self.factor[np.ix_(points, columns)]
        return left[:, :, None] * block * right[:, None, :]

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        """A draw for each of ``points``."""
        distinct, each = np.unique(self.outputs[outputs], return_inverse=True)
        drawn = self.source.draw(points, distinct, rng)[:, each]
        return drawn if self.factor is None else drawn * self.factor[np.ix_(points, outputs)]

    def times(self, points: Index, rows: Index, columns: Index, matrix: Array) -> Array:
        """Those entries times a matrix."""
        if self.factor is None:
            return self.source.times(points, self.outputs[rows], self.outputs[columns], matrix)
        matrix = self.factor[np.ix_(points, columns)][:, :, None] * matrix
        inner = self.source.times(points, self.outputs[rows], self.outputs[columns], matrix)
        return self.factor[np.ix_(points, rows)][:, :, None] * inner

    def uncorrelated(self, points: Index, outputs: Index) -> Array | None:
        """The variances, if nothing else counts."""
        variances = self.source.uncorrelated(points, self.outputs[outputs])
        if variances is None or self.factor is None:
            return variances
        variances = variances * self.factor[np.ix_(points, outputs)] ** 2
        return variances if np.isfinite(variances).all() else None


@frozen(eq=False)
class AtPoints(Covariance):
    """Another covariance at some of its ``points``."""

    source: Covariance
    points: Index

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns)."""
        return self.source.block(self.points[points], rows, columns)

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        """A draw for each of ``points``."""
        return self.source.draw(self.points[points], outputs, rng)

    def times(self, points: Index, rows: Index, columns: Index, matrix: Array) -> Array:
        """Those entries times a matrix."""
        return self.source.times(self.points[points], rows, columns, matrix)

    def uncorrelated(self, points: Index, outputs: Index) -> Array | None:
        """The variances, if nothing else counts."""
        return self.source.uncorrelated(self.points[points], outputs)


@frozen(eq=False)
class Pooled(Covariance):
    """The law of total covariance, as a single point.

    Args:
        source: The covariance at each point.
        weights: (points, outputs); each column sums to one, and is zero where it is missing.
        offsets: Each point's mean minus the pooled mean, (points, outputs).
        chances: The weight of each point, whatever outputs it has; they sum to one.
    """

    source: Covariance
    weights: Array
    offsets: Array
    chances: Array

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns)."""
        total = np.zeros((len(rows), len(columns)))
        for point, (root, offset) in enumerate(
            zip(np.sqrt(self.weights), self.offsets, strict=True)
        ):
            within = np.nan_to_num(self.source.block(np.array([point]), rows, columns)[0])
            between = np.outer(offset[rows], offset[columns])
            total += np.outer(root[rows], root[columns]) * (within + between)
        return np.broadcast_to(total, (len(points), *total.shape))

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        """Draws from the mixture that was pooled; NaN where the point drawn lacks an output."""
        chosen = rng.choice(len(self.chances), len(points), p=self.chances)
        cells = np.ix_(chosen, outputs)
        drawn = self.offsets[cells] + self.source.draw(chosen, outputs, rng)
        return np.where(self.weights[cells] > 0, drawn, np.nan)
