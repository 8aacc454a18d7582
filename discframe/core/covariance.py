"""Covariances between outputs, kept in parts so that no outputs x outputs matrix is needed."""

from abc import ABC, abstractmethod
from typing import Protocol, Self

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array, Index, divide
from discframe.core.errors import InputError
from discframe.core.threads import threads_for

MOST_RANK = 256
"""The rank kept of an estimated correlation. What it leaves out counts as independent."""


class Correlation(Protocol):
    """A correlation between outputs that can give any block of its matrix."""

    def block(self, rows: Index, columns: Index) -> Array:
        """The entries (rows, columns)."""

    def draw(self, count: int, outputs: Index, rng: np.random.Generator) -> Array:
        """Standard Gaussian vectors (count, outputs) with this correlation; no output repeats."""


@frozen(eq=False)
class LowRankCorrelation:
    """The correlation F F' + D, where the diagonal D makes each output's total one.

    Args:
        factor: F, of shape (outputs, rank), whose rows have length at most one.
    """

    factor: Array

    @classmethod
    def from_matrix(cls, matrix: Array) -> Self:
        """Factorise a correlation matrix."""
        if not np.allclose(matrix, matrix.T, atol=1e-8):
            raise InputError("The matrix is not symmetric.")
        values, vectors = np.linalg.eigh(matrix)
        if values.min() < -1e-8 * len(matrix):
            raise InputError("The matrix is not positive semi-definite.")
        return cls(vectors[:, values > 0] * np.sqrt(values[values > 0]))

    @classmethod
    def estimate(cls, deviations: Array, noise: Array | None = None) -> Self:
        """Estimate from samples (samples, outputs) about a mean of zero; NaN is missing.

        The sample correlation R is shrunk to (1 - w) R + w I, with the weight of Ledoit and
        Wolf: w = sum Var r_ij / sum r_ij², over i ≠ j. So it is never singular by chance.

        Args:
            deviations: The samples.
            noise: As many samples of a noise that they include, whose covariance is taken out.
        """
        unit = np.nan_to_num(deviations)
        samples, outputs = unit.shape
        noise = unit[:0] if noise is None else np.nan_to_num(noise)
        totals = (unit**2).sum(axis=0)
        lengths = np.sqrt(np.maximum(totals - (noise**2).sum(axis=0), 1e-3 * totals))
        unit, noise = divide(unit, lengths), divide(noise, np.where(lengths, lengths, np.inf))
        # Subspace iteration, which is exact unless MOST_RANK cuts it short.
        basis = np.random.default_rng(0).normal(size=(outputs, min(samples, outputs, MOST_RANK)))
        with threads_for(min(samples, outputs)):
            for _ in range(2):
                basis = np.linalg.qr(unit.T @ (unit @ basis))[0]
            signal_part, noise_part = unit @ basis, noise @ basis
            values, vectors = np.linalg.eigh(
                signal_part.T @ signal_part - noise_part.T @ noise_part
            )
        factor = basis @ vectors[:, values > 1e-12] * np.sqrt(values[values > 1e-12])
        squares, diagonal = unit**2, (factor**2).sum(axis=1)
        signal = (values.clip(0) ** 2).sum() - (diagonal**2).sum()
        error = (squares.sum(axis=1) ** 2).sum() - (squares**2).sum() - signal / max(samples, 1)
        weight = np.clip(error / signal, 0, 1) if signal > 1e-12 and samples > 1 else 1.0
        return cls(factor * np.sqrt((1 - weight) / np.maximum(diagonal, 1))[:, None])

    def take(self, outputs: Index) -> "LowRankCorrelation":
        """The correlation among some of the outputs."""
        return LowRankCorrelation(self.factor[outputs])

    def block(self, rows: Index, columns: Index) -> Array:
        """The entries (rows, columns)."""
        return np.where(rows[:, None] == columns, 1.0, self.factor[rows] @ self.factor[columns].T)

    def draw(self, count: int, outputs: Index, rng: np.random.Generator) -> Array:
        """Standard Gaussian vectors (count, outputs) with this correlation."""
        factor = self.factor[outputs]
        rest = np.sqrt((1 - (factor**2).sum(axis=1)).clip(0))
        shared = rng.normal(size=(count, factor.shape[1])) @ factor.T
        return np.asarray(shared + rest * rng.normal(size=shared.shape))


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


@frozen(eq=False)
class Sum(Covariance):
    """The covariance of a sum of uncorrelated parts."""

    parts: tuple[Covariance, ...]

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns)."""
        total = np.zeros((len(points), len(rows), len(columns)))
        for part in self.parts:
            total += part.block(points, rows, columns)
        return total

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        """A draw for each of ``points``."""
        total = np.zeros((len(points), len(outputs)))
        for part in self.parts:
            total += part.draw(points, outputs, rng)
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
