"""An emulator of form (2.2), adjusted by runs."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from attrs import frozen
from scipy.linalg import blas, lapack

from discframe.core.arrays import Array, chunks
from discframe.emulators.correlation import CorrelationFunction
from discframe.emulators.regression import Term, evaluate

_CACHED_VALUES = 2**16  # correlations at a time, so that they stay in the processor's cache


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
    """

    terms: tuple[Term, ...]
    correlation: CorrelationFunction
    inverse_lengths: Array
    variance: float
    nugget: float
    coefficient_mean: Array | None = None
    coefficient_root: Array | None = None


def inverse_root(matrix: Array) -> Array:
    """L^-1 for the Cholesky factor L of a symmetric matrix, which is overwritten."""
    if not matrix.size:
        return matrix
    root, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("The runs' covariance is not positive definite.")
    return np.asarray(lapack.dtrtri(root, lower=True, overwrite_c=True)[0])


class Adjusted:
    """Beliefs about f after the Bayes linear adjustment by its values at ``points``.

    With A the runs' covariance over ``variance``, c the correlations of x with the runs, and G
    the regression functions at the runs::

        E f(x)   = g' E a + c' A^-1 (values - G E a)
        Var f(x) = variance (1 + nugget - c' A^-1 c) + h' Var(a) h,   h = g - G' A^-1 c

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
    """

    def __init__(
        self, beliefs: Beliefs, points: Array, values: Array, noise: Array, repeatable: bool
    ) -> None:
        self.beliefs, self.points, self.values = beliefs, points, values
        self._nugget = beliefs.nugget if repeatable else 0.0
        self._active = np.flatnonzero(beliefs.inverse_lengths)
        self._scaled = self._scale(points)
        matrix = beliefs.correlation.between(self._scaled, self._scaled)
        np.fill_diagonal(matrix, 1 + beliefs.nugget + noise / beliefs.variance)
        self._whiten = inverse_root(matrix)
        basis, white = self._whiten @ evaluate(beliefs.terms, points), self._whiten @ values
        # a = mean + root b, where b has precision I beforehand, or 0 if nothing is known.
        count = len(beliefs.terms)
        mean = np.zeros(count) if beliefs.coefficient_mean is None else beliefs.coefficient_mean
        root = np.eye(count) if beliefs.coefficient_root is None else beliefs.coefficient_root
        known = np.eye(root.shape[1]) * (beliefs.coefficient_root is not None)
        stacked = np.vstack([basis @ root / np.sqrt(beliefs.variance), known])
        self.coefficient_root: Array = root @ np.linalg.inv(np.linalg.qr(stacked, mode="r"))
        loadings = basis @ self.coefficient_root
        self.coefficient_mean: Array = (
            mean + self.coefficient_root @ ((white - basis @ mean) @ loadings) / beliefs.variance
        )
        residual = white - basis @ self.coefficient_mean
        # One product with these gives both the mean and h' R.
        self._from_runs = self._whiten.T @ np.column_stack([residual, -loadings])
        self._from_terms = np.column_stack([self.coefficient_mean, self.coefficient_root])

    def _scale(self, points: Array) -> Array:
        return points[:, self._active] * self.beliefs.inverse_lengths[self._active]

    @cached_property
    def _run_at(self) -> dict[bytes, int]:
        return {point.tobytes(): run for run, point in enumerate(self.points)}

    @cached_property
    def _firsts(self) -> Array:
        return np.append(np.sort(self.points[:, 0]), np.inf)

    def _correlations(self, points: Array, size: int) -> Iterator[tuple[slice, Array]]:
        """C (points, runs), for ``size`` points at a time."""
        scaled, first = self._scale(points), points[:, 0]
        suspects = self._firsts[self._firsts.searchsorted(first)] == first
        for part in chunks(len(points), size):
            block = self.beliefs.correlation.between(scaled[part], self._scaled)
            for row in np.flatnonzero(suspects[part]):
                if (run := self._run_at.get(points[part][row].tobytes())) is not None:
                    block[row, run] = 1 + self._nugget
            yield part, block

    def predict(self, points: Array, share: float = 1.0) -> tuple[Array, Array]:
        """E f and Var f. A ``share`` below one gives a quicker upper bound on the variance.

        The bound lets only that share of the runs explain u; the mean is always exact.
        """
        used = max(int(share * len(self.points)), 1)
        whiten = np.asfortranarray(self._whiten[:used, :used])
        linear = evaluate(self.beliefs.terms, points) @ self._from_terms
        explained = np.empty(len(points))
        for part, block in self._correlations(points, max(_CACHED_VALUES // len(self.points), 128)):
            linear[part] += block @ self._from_runs
            white = blas.dtrmm(1.0, whiten, block[:, :used].T, lower=True, overwrite_b=True)
            explained[part] = np.einsum("ij,ij->j", white, white)
        residual = self.beliefs.variance * (1 + self._nugget - explained).clip(0)
        return linear[:, 0], residual + np.einsum("ij,ij->i", linear[:, 1:], linear[:, 1:])

    def covariance(self, points: Array, others: Array) -> Array:
        """Cov(f(x), f(x')), of shape (points, others)."""
        white, loadings = [], []
        for each in (points, others):
            ((_, block),) = self._correlations(each, len(each))
            white.append(block @ self._whiten.T)
            loadings.append(
                evaluate(self.beliefs.terms, each) @ self.coefficient_root
                + block @ self._from_runs[:, 1:]
            )
        prior = self.beliefs.correlation.between(self._scale(points), self._scale(others))
        prior += self._nugget * (points[:, None] == others).all(axis=2)
        return np.asarray(
            self.beliefs.variance * (prior - white[0] @ white[1].T) + loadings[0] @ loadings[1].T
        )

    def leave_one_out(self) -> tuple[Array, Array]:
        """The mean and variance of each value given the others, with the beliefs held fixed."""
        precision = (self._whiten**2).sum(axis=0) - (self._from_runs[:, 1:] ** 2).sum(
            axis=1
        ) / self.beliefs.variance
        precision = np.maximum(precision, 1e-12)
        return self.values - self._from_runs[:, 0] / precision, self.beliefs.variance / precision
