"""Maps from the whole line into an output's bounds, and the moments of a Gaussian under them."""

from math import factorial

import numpy as np
from attrs import frozen
from numpy.polynomial import hermite_e, legendre
from scipy import special

from discframe.core.arrays import Array, chunks, divide

ORDERS = 6

_REACH = 7.5  # sds
_NODES, _WEIGHTS = legendre.leggauss(40)
_NORMS = np.sqrt([factorial(order) for order in range(1, ORDERS + 1)])
_LARGEST_EXPONENT = 150.0
_POINTS_AT_ONCE = 1024


@frozen
class Link:
    """z = log(y - lower + margin) - log(upper + margin - y), leaving out a side with no bound.

    The way back stops at the bounds, so a ``margin`` above zero lets y reach them. With an
    infinite margin, z is y itself.
    """

    lower: float
    upper: float
    margin: float

    @property
    def _poles(self) -> tuple[float, float]:
        return self.lower - self.margin, self.upper + self.margin

    def forward(self, values: Array) -> Array:
        """z, given y within the bounds."""
        if np.isinf(self.margin):
            return values
        with np.errstate(divide="ignore"):
            return np.asarray(
                sum(
                    side * np.log(side * (values - pole))
                    for side, pole in zip((1, -1), self._poles, strict=True)
                    if np.isfinite(pole)
                )
            )

    def backward(self, linked: Array) -> tuple[Array, Array]:
        """y, and the slope dy/dz that it has between the bounds."""
        low, high = self._poles
        if np.isinf(self.margin):
            values, slope = linked, np.ones(linked.shape)
        elif np.isfinite(high - low):
            share = special.expit(linked)
            values, slope = low + (high - low) * share, (high - low) * share * (1 - share)
        else:
            side, pole = (1, low) if np.isfinite(low) else (-1, high)
            slope = np.exp(np.minimum(side * linked, _LARGEST_EXPONENT))
            values = pole + side * slope
        return values.clip(self.lower, self.upper), slope

    def expansion(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        """E y for a Gaussian z, and its coefficients a (points, ORDERS + 1) in Hermite polynomials.

        If two values of z have the correlation r, then Cov(y, y') = sum a_k a'_k r^k. The last
        coefficient takes what the others leave of the variance, so that the variance is exact.
        """
        expected, coefficients = np.empty(len(mean)), np.empty((len(mean), ORDERS + 1))
        for part in chunks(len(mean), _POINTS_AT_ONCE):
            sd = np.sqrt(variance[part, None].clip(0))
            expected[part], coefficients[part] = self._expansion(mean[part, None], sd)
        return expected, coefficients

    def _expansion(self, mean: Array, sd: Array) -> tuple[Array, Array]:
        # y has a kink at each bound, so integrate between them, and add the mass that is on them.
        edges = self.forward(np.array([self.lower, self.upper]))
        ends = divide(edges - mean, sd).clip(-_REACH, _REACH)
        half = np.diff(ends) / 2
        nodes = ends[:, :1] + half * (1 + _NODES)
        density = half * _WEIGHTS * np.exp(-(nodes**2) / 2) / np.sqrt(2 * np.pi)
        values, slope = self.backward(mean + sd * np.hstack([nodes, ends]))
        mass = np.hstack([density, special.ndtr(ends * [1, -1])])
        mass /= mass.sum(axis=1, keepdims=True)
        expected = (mass * values).sum(axis=1).clip(self.lower, self.upper)
        variance = (mass * (values - expected[:, None]) ** 2).sum(axis=1)
        # By Stein's identity, E y He_k = sd E y' He_(k-1), to which the bounds add nothing.
        polynomials = hermite_e.hermevander(nodes, ORDERS - 1)
        leading = sd * np.einsum("ij,ijk->ik", density * slope[:, :-2], polynomials) / _NORMS
        explained = (leading**2).sum(axis=1)
        leading *= np.sqrt(divide(variance, explained).clip(0, 1))[:, None]
        return expected, np.column_stack([leading, np.sqrt((variance - explained).clip(0))])
