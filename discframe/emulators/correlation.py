"""Correlation functions for an emulator's residual process u."""

from abc import ABC, abstractmethod

import numpy as np
from attrs import field, frozen

from discframe.core.arrays import Array
from discframe.core.display import Described
from discframe.core.errors import InputError

# The polynomials in -s that multiply exp(-s) in a Matérn correlation and in its slope.
_MATERN = {
    1.5: ((-1, 1), (0, 3)),
    2.5: ((1 / 3, -1, 1), (-5 / 3, 5 / 3)),
    3.5: ((-1 / 15, 2 / 5, -1, 1), (7 / 15, -7 / 5, 7 / 5)),
}


class CorrelationFunction(Described, ABC):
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


@frozen
class Matern(CorrelationFunction):
    """The Matérn correlation in s = 2 r sqrt(smoothness), for outputs that are less smooth.

    Args:
        smoothness: 1.5 gives (1 + s) exp(-s), 2.5 gives (1 + s + s²/3) exp(-s), and 3.5 gives
            (1 + s + 2s²/5 + s³/15) exp(-s).
    """

    smoothness: float = field(default=2.5)

    @smoothness.validator
    def _check(self, _: object, value: float) -> None:
        if value not in _MATERN:
            raise InputError(f"smoothness must be 1.5, 2.5 or 3.5, not {value!r}.")

    def __call__(self, squared: Array) -> Array:
        """The correlation at each r²."""
        exponent = self._exponent(squared)
        values = _horner(_MATERN[self.smoothness][0], exponent)
        values *= np.exp(exponent, out=exponent)
        return values

    def with_slope(self, squared: Array) -> tuple[Array, Array]:
        """The correlation, and minus its derivative in r²."""
        exponent = self._exponent(squared)
        values, slope = (_horner(each, exponent) for each in _MATERN[self.smoothness])
        values *= np.exp(exponent, out=exponent)
        slope *= exponent
        return values, slope

    def _exponent(self, squared: Array) -> Array:
        np.sqrt(squared, out=squared)
        squared *= -2 * self.smoothness**0.5
        return squared


def _horner(coefficients: tuple[float, ...], at: Array) -> Array:
    """A polynomial, highest power first; unlike ``np.polyval`` it makes only one array."""
    values = at * coefficients[0]
    for coefficient in coefficients[1:-1]:
        values += coefficient
        values *= at
    values += coefficients[-1]
    return values


def squared_distances(points: Array, others: Array) -> Array:
    """|p - o|² for every pair, (points, others), by one matrix product."""
    squared = partners(lifted(points)) @ lifted(others)
    return np.abs(squared, out=squared)


def lifted(points: Array) -> Array:
    """The columns [1, |p|², p], of shape (inputs + 2, points)."""
    columns = np.empty((points.shape[1] + 2, len(points)))
    columns[0], columns[2:] = 1, points.T
    np.einsum("ij,ij->j", columns[2:], columns[2:], out=columns[1])
    return columns


def partners(columns: Array) -> Array:
    """The rows [|p|², 1, -2p], whose product with a lifted point is the squared distance."""
    rows = -2 * columns
    rows[0], rows[1] = columns[1], 1
    return rows.T
