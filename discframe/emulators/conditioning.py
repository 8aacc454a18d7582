"""The Bayes linear adjustment of a function by its values at some runs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from discframe.core.arrays import Array


class Terms(NamedTuple):
    """All that the adjustment needs to know of some points.

    Attributes:
        basis: The regression functions g, (points, functions).
        with_runs: c, (runs, points).
    """

    basis: Array
    with_runs: Array


class Conditioning:
    """Adjusts f(x) = g(x)' a + u(x), for any covariance of u.

    With A the covariance of u between the runs, c that of x with the runs, both over ``variance``,
    and G the regression functions at the runs::

        E f(x)   = g' E a + c' A^-1 (values - G E a)
        Var f(x) = Var u(x) - variance c' A^-1 c + h' Var(a) h,   h = g - G' A^-1 c

    Args:
        matrix: A, with the runs' noise, (runs, runs). It is overwritten.
        basis: G, (runs, functions).
        values: (runs,).
        variance: The unit of A and c.
        mean: E a beforehand; None if a is wholly unknown.
        root: Any R with R R' = Var a beforehand.

    Attributes:
        coefficient_mean: E a, adjusted.
        coefficient_root: R with R R' = Var a, adjusted.
    """

    def __init__(
        self,
        matrix: Array,
        basis: Array,
        values: Array,
        variance: float = 1.0,
        mean: Array | None = None,
        root: Array | None = None,
    ) -> None:
        self._whiten, self._values, self._variance = _inverse_root(matrix), values, variance
        basis, white = self._whiten @ basis, self._whiten @ values
        # a = mean + root b, where b has precision I beforehand, or 0 if nothing is known.
        count, known = basis.shape[1], root is not None
        mean = np.zeros(count) if mean is None else mean
        root = np.eye(count) if root is None else root
        stacked = np.vstack([basis @ root / np.sqrt(variance), np.eye(root.shape[1]) * known])
        self.coefficient_root: Array = _over_triangle(root, stacked)
        loadings = basis @ self.coefficient_root
        self.coefficient_mean: Array = (
            mean + self.coefficient_root @ ((white - basis @ mean) @ loadings) / variance
        )
        residual = white - basis @ self.coefficient_mean
        # One product with these gives both the mean and h' R.
        self._from_runs = self._whiten.T @ np.column_stack([residual, -loadings])
        self._from_terms = np.column_stack([self.coefficient_mean, self.coefficient_root])

    def explain(
        self,
        basis: Array,
        own: Array,
        blocks: Iterable[tuple[slice, Array]],
        used: int | None = None,
    ) -> tuple[Array, Array]:
        """E f above the rows of R' h, and Var f, with a column for each point.

        Args:
            basis: g, (points, functions).
            own: Var u(x) over ``variance``, (points,).
            blocks: Some of the points at a time, each with its c, which is overwritten.
            used: Let only so many leading runs explain u, for a quick upper bound on Var f.
        """
        whiten = np.asfortranarray(self._whiten[:used, :used])
        linear, left = self._from_terms.T @ basis.T, own.copy()
        for part, block in blocks:
            linear[:, part] += self._from_runs.T @ block
            white = blas.dtrmm(
                1.0, whiten, block[:used].T, side=1, lower=True, trans_a=True, overwrite_b=True
            )
            left[part] -= np.einsum("ij,ij->i", white, white)
        residual = self._variance * np.maximum(left, 0)
        return linear, residual + np.einsum("ij,ij->j", linear[1:], linear[1:])

    def covariance(self, prior: Array, ours: Terms, theirs: Terms) -> Array:
        """Cov(f(x), f(x')), given that of u over ``variance``."""
        white = [self._whiten @ each.with_runs for each in (ours, theirs)]
        loadings = [
            each.basis @ self.coefficient_root + each.with_runs.T @ self._from_runs[:, 1:]
            for each in (ours, theirs)
        ]
        return np.asarray(
            self._variance * (prior - white[0].T @ white[1]) + loadings[0] @ loadings[1].T
        )

    def leave_one_out(self) -> tuple[Array, Array]:
        """The mean and variance of each value given the others."""
        regression = (self._from_runs[:, 1:] ** 2).sum(axis=1) / self._variance
        precision = np.maximum((self._whiten**2).sum(axis=0) - regression, 1e-12)
        return self._values - self._from_runs[:, 0] / precision, self._variance / precision


def _inverse_root(matrix: Array) -> Array:
    """L^-1 for the Cholesky factor L of a symmetric matrix, which is overwritten."""
    if not matrix.size:
        return matrix
    root, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The runs' covariance is not positive definite.")
    return np.asarray(lapack.dtrtri(root, lower=True, overwrite_c=True)[0])


def _over_triangle(matrix: Array, tall: Array) -> Array:
    """The product of ``matrix`` and R^-1 for ``tall`` = Q R, without NumPy's overheads."""
    if not matrix.size:
        return matrix
    triangle = lapack.dgeqrf(tall)[0][: tall.shape[1]]
    if len(triangle) < tall.shape[1] or not triangle.diagonal().all():
        raise np.linalg.LinAlgError("The runs cannot tell the regression terms apart.")
    return np.asarray(blas.dtrsm(1.0, triangle, matrix, side=1))
