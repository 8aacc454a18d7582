"""Errors that are polynomials in the inputs, with uncertain coefficients."""

import numpy as np
from attrs import frozen

from discframe.core.arrays import WORKING_VALUES, Array, Index, chunks
from discframe.core.covariance import Covariance
from discframe.core.layout import Layout
from discframe.core.moments import Moments

_ONLY = np.zeros(1, np.intp)


def error(layout: Layout, means: Array, variances: Array, structure: Covariance) -> Moments:
    """The moments of an error that no more runs of the simulator would remove."""
    return Moments(layout, means, variances, np.broadcast_to(0.0, means.shape), structure)


def squares(basis: Array, loadings: Array) -> Array:
    """|g' L|² (points, outputs), for g (points, terms) and L (outputs, terms, rank)."""
    total = np.empty((len(loadings), len(basis)))
    for part in chunks(len(loadings), WORKING_VALUES // max(len(basis) * loadings.shape[2], 1)):
        each = basis @ loadings[part]
        total[part] = np.einsum("opr,opr->op", each, each)
    return total.T


@frozen(eq=False)
class TermByTerm(Covariance):
    """The covariance of sum g_j v_j, where v_j is uncorrelated between terms.

    Args:
        basis: g, (points, terms).
        terms: The covariance between outputs of each v_j, as one point.
    """

    basis: Array
    terms: tuple[Covariance, ...]

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns)."""
        total = np.zeros((len(points), len(rows), len(columns)))
        for values, term in zip(self.basis[points].T, self.terms, strict=True):
            total += values[:, None, None] ** 2 * term.block(_ONLY, rows, columns)
        return total

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        """A draw for each of ``points``."""
        total = np.zeros((len(points), len(outputs)))
        for values, term in zip(self.basis[points].T, self.terms, strict=True):
            total += values[:, None] * term.draw(np.zeros_like(points), outputs, rng)
        return total


@frozen(eq=False)
class CommonCauses(Covariance):
    """The covariance of g' L z, where all outputs share the uncorrelated causes z.

    Args:
        basis: g, (points, terms).
        loadings: L, (outputs, terms, causes).
    """

    basis: Array
    loadings: Array

    def _effects(self, points: Index, outputs: Index) -> Array:
        return np.asarray((self.basis[points] @ self.loadings[outputs]).swapaxes(0, 1))

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns)."""
        return self._effects(points, rows) @ self._effects(points, columns).mT

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        """A draw for each of ``points``."""
        causes = rng.normal(size=(len(points), self.loadings.shape[2]))
        drawn = np.empty((len(points), len(outputs)))
        for part in chunks(len(points), WORKING_VALUES // (len(outputs) * causes.shape[1])):
            drawn[part] = np.einsum(
                "poc,pc->po", self._effects(points[part], outputs), causes[part]
            )
        return drawn
