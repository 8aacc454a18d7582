"""Correlations between outputs that need no outputs x outputs matrix."""

from collections.abc import Callable
from typing import Protocol, Self

import numpy as np
from attrs import frozen
from scipy.sparse import csr_array

from discframe.core.arrays import WORKING_VALUES, Array, Index, chunks, divide
from discframe.core.display import Described
from discframe.core.errors import InputError
from discframe.core.threads import threads_for

MOST_RANK = 256
"""The rank kept of an estimated correlation. What it leaves out counts as independent."""


def matching(rows: Index, columns: Index, matrix: Array) -> Array:
    """The identity's block (rows, columns) times ``matrix`` (any, columns, any)."""
    if np.array_equal(rows, columns) and (np.diff(rows) > 0).all():
        return matrix
    size = max(rows.max(initial=0), columns.max(initial=0)) + 1
    gather = csr_array(
        (np.ones(len(columns)), (columns, np.arange(len(columns)))), (size, len(columns))
    )
    return by_columns(lambda flat: np.asarray(gather @ flat)[rows], matrix)


def by_columns(apply: Callable[[Array], Array], stack: Array) -> Array:
    """Apply one linear map to every matrix of a stack at once."""
    count, inner, width = stack.shape
    found = apply(stack.swapaxes(0, 1).reshape(inner, count * width))
    return found.reshape(len(found), count, width).swapaxes(0, 1)


class Correlation(Protocol):
    """A correlation between outputs that can give any block of its matrix."""

    def block(self, rows: Index, columns: Index) -> Array:
        """The entries (rows, columns)."""

    def draw(self, count: int, outputs: Index, rng: np.random.Generator) -> Array:
        """Standard Gaussian vectors (count, outputs) with this correlation; no output repeats."""

    def times(self, rows: Index, columns: Index, matrix: Array) -> Array:
        """The entries (rows, columns) times ``matrix`` (columns, any)."""
        parts = chunks(len(rows), WORKING_VALUES // max(len(columns), 1))
        return np.vstack([self.block(rows[part], columns) @ matrix for part in parts])


@frozen(eq=False, repr=False)
class LowRankCorrelation(Described, Correlation):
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

    def times(self, rows: Index, columns: Index, matrix: Array) -> Array:
        """The entries (rows, columns) times ``matrix`` (columns, any)."""
        left, own = self.factor[rows], matching(rows, columns, matrix[None])[0]
        rest = 1 - (left**2).sum(axis=1, keepdims=True)
        return np.asarray(left @ (self.factor[columns].T @ matrix) + rest * own)
