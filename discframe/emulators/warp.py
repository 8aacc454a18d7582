"""Output transforms that make a skewed output easier to emulate."""

from typing import Self

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array

Pair = tuple[Array, Array]

_LARGEST_EXPONENT = 150.0
_LARGEST_SKEW = 0.3  # the most variance of z that counts towards the mean of y


@frozen
class Linear:
    """y = origin + unit z."""

    origin: float = 0.0
    unit: float = 1.0

    def forward(self, values: Array) -> Array:
        """z, given y."""
        return (values - self.origin) / self.unit

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance of y, given those of z."""
        return self.origin + self.unit * mean, self.unit**2 * variance

    def covariance(self, first: Pair, second: Pair, covariance: Array) -> Array:
        """The covariance of y, given that of z and its means and variances."""
        return self.unit**2 * covariance

    def lift(self, scatter: Array | float) -> Array | float:
        """What to add to z so that it maps to the mean of y over a scatter in z."""
        return 0.0

    def scatter(self, mean: Array, variance: Array, scatter: Array | float) -> Array:
        """The variance of y that a scatter in z causes, given the moments of the lifted z."""
        return np.zeros(len(mean)) + self.unit**2 * scatter

    def __str__(self) -> str:
        return "y"


@frozen
class ShiftedLog:
    """y = edge + unit (exp(z) - 1), where ``edge`` is the most extreme run on the bounded side.

    The bound, edge - unit, is estimated rather than taken as zero, so the emulator does not
    depend on where the output's units put their zero. A negative ``unit`` bounds y from above.

    Args:
        edge: The value at z = 0.
        unit: The distance from the bound to ``edge``.
        certain: Whether the bound is known rather than estimated.
    """

    edge: float
    unit: float
    certain: bool = False

    @classmethod
    def plain(cls, values: Array) -> Self:
        """The ordinary logarithm, for positive values."""
        return cls(values.min(), values.min(), certain=True)

    def forward(self, values: Array) -> Array:
        """z, given y."""
        return np.log1p((values - self.edge) / self.unit)

    def tangent(self, values: Array, noise: Array, at: Array | None = None) -> Pair:
        """The z and noise for a noisy y, to first order about z = ``at`` or else y itself."""
        at = self.forward(values) if at is None else at
        slope = self.unit * np.exp(at)
        return at + (values - self.edge - self.unit * np.expm1(at)) / slope, noise / slope**2

    def moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """The mean and variance of y, for a Gaussian z.

        A lognormal's mean grows without limit on the strength of a tail that no run
        supports, so the variance of z counts towards the mean only up to a point.
        """
        growth = np.expm1(
            np.minimum(mean + np.minimum(variance, _LARGEST_SKEW) / 2, _LARGEST_EXPONENT)
        )
        spread = (1 + growth) ** 2 * np.expm1(np.minimum(variance, _LARGEST_EXPONENT / 3))
        spread += self._doubt(mean) ** 2
        return self.edge + self.unit * growth, self.unit**2 * spread

    def _doubt(self, mean: Array) -> Array:
        # No run shows that the output flattens past the edge, so allow that it may not.
        beyond = np.minimum(mean, 0) * (not self.certain)
        return np.asarray(np.expm1(beyond) - beyond)

    def covariance(self, first: Pair, second: Pair, covariance: Array) -> Array:
        """The covariance of y, given that of z and its means and variances."""
        heights = [self.moments(*each)[0] - self.edge + self.unit for each in (first, second)]
        doubt = self.unit**2 * np.outer(self._doubt(first[0]), self._doubt(second[0]))
        return np.outer(*heights) * np.expm1(np.minimum(covariance, _LARGEST_EXPONENT / 3)) + doubt

    def lift(self, scatter: Array | float) -> Array | float:
        """What to add to z so that it maps to the mean of y over a scatter in z."""
        return scatter / 2

    def scatter(self, mean: Array, variance: Array, scatter: Array | float) -> Array:
        """The variance of y that a scatter in z causes, given the moments of the lifted z."""
        centre, spread = self.moments(mean, variance)
        square = (centre - self.edge + self.unit) ** 2 + spread
        return np.asarray(square * np.expm1(np.minimum(scatter, _LARGEST_EXPONENT / 3)))

    def __str__(self) -> str:
        bound = self.edge - self.unit
        if self.unit < 0:
            return f"log({bound:.6g} - y)"
        return f"log(y {'+' if bound < 0 else '-'} {abs(bound):.6g})" if bound else "log(y)"


Warp = Linear | ShiftedLog
