"""Correlation functions for an emulator's residual process u."""

from abc import ABC, abstractmethod

import numpy as np
from attrs import field, frozen

from discframe.core.arrays import Array
from discframe.core.errors import InputError


class CorrelationFunction(ABC):
    """Corr(u(x), u(x')) as a function of r² = sum ((x_i - x'_i) / length_i)²."""

    @abstractmethod
    def __call__(self, squared: Array) -> Array:
        """The correlation at each r², which is one at zero. ``squared`` may be overwritten."""

    def with_slope(self, squared: Array) -> tuple[Array, Array]:
        """The correlation, and minus its derivative in r²; by default from differences."""
        step = 1e-5 * squared + 1e-14
        slope = (self(np.maximum(squared - step, 0)) - self(squared + step)) / (2 * step)
        return self(squared), slope

    def between(self, points: Array, others: Array) -> Array:
        """The correlations (points, others), for inputs already divided by their lengths."""
        return self(squared_distances(points, others))


@frozen
class SquaredExponential(CorrelationFunction):
    """exp(-r²), for outputs that are smooth."""

    def __call__(self, squared: Array) -> Array:
        """The correlation at each r²."""
        return np.exp(np.negative(squared, out=squared), out=squared)

    def with_slope(self, squared: Array) -> tuple[Array, Array]:
        """The correlation, and minus its derivative in r²."""
        values = self(squared)
        return values, values

    def between(self, points: Array, others: Array) -> Array:
        """The correlations (points, others), for inputs already divided by their lengths."""
        exponent = _left(points) @ -_right(others)
        return np.exp(exponent, out=exponent)


@frozen
class Matern(CorrelationFunction):
    """The Matérn correlation in s = 2 r sqrt(smoothness), for rougher outputs.

    Args:
        smoothness: 1.5 gives (1 + s) exp(-s), and 2.5 gives (1 + s + s²/3) exp(-s).
    """

    smoothness: float = field(default=2.5)

    @smoothness.validator
    def _check(self, _: object, value: float) -> None:
        if value not in (1.5, 2.5):
            raise InputError(f"smoothness must be 1.5 or 2.5, not {value!r}.")

    def __call__(self, squared: Array) -> Array:
        """The correlation at each r²."""
        return self._parts(squared)[0]

    def with_slope(self, squared: Array) -> tuple[Array, Array]:
        """The correlation, and minus its derivative in r²."""
        values, slope = self._parts(squared)
        return values, slope * (3 if self.smoothness == 1.5 else 5 / 3)

    def _parts(self, squared: Array) -> tuple[Array, Array]:
        squared *= 4 * self.smoothness
        distance = np.sqrt(squared)
        decay = np.exp(-distance)
        distance += 1
        distance *= decay
        if self.smoothness == 1.5:
            return distance, decay
        decay *= squared
        decay /= 3
        decay += distance
        return decay, distance


def squared_distances(points: Array, others: Array) -> Array:
    """|p - o|² for every pair, (points, others), by one matrix product."""
    squared = _left(points) @ _right(others)
    return np.abs(squared, out=squared)


def _left(points: Array) -> Array:
    rows = np.ones((len(points), points.shape[1] + 2))
    rows[:, 2:], rows[:, 0] = points, np.einsum("ij,ij->i", points, points)
    return rows


def _right(others: Array) -> Array:
    columns = np.ones((others.shape[1] + 2, len(others)))
    columns[2:], columns[1] = -2 * others.T, np.einsum("ij,ij->i", others, others)
    return columns
