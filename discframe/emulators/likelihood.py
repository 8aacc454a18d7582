"""Estimating an emulator's length scales, nugget, variance and warp by restricted likelihood."""

from functools import cached_property

import numpy as np
from attrs import evolve, frozen
from scipy.linalg import blas, lapack

from discframe.core.arrays import Array, Mask
from discframe.emulators.correlation import CorrelationFunction, squared_distances
from discframe.emulators.group import Group

# The vector that is estimated holds these logarithms, and then that of each 1 / length².
VARIANCE, NUGGET, SHIFT = 0, 1, 2
WEIGHTS = slice(3, None)

LEAST_NUGGET = 1e-11
LEAST_WEIGHT = 1e-7
_LONGEST_STEP = 2.0
_LEAST_GAIN = 0.05  # a step that lowers the loss by less is the last
# The weak prior: log weights scatter about their own mean, and large weights are unlikely.
_WEIGHT_SPREAD = 4.0
# Noise hides weak effects, and a weight left near zero would claim that there are none.
_NOISY_WEIGHT_SPREAD = 1.5
_WEIGHT_COST = 0.1


@frozen(eq=False)
class Problem:
    """The runs of one output, and the form of its emulator.

    Attributes:
        points: (runs, inputs), each input spanning about [-1, 1].
        values: (runs,), spanning [0, 1].
        noise: The known variance of each value's error.
        basis: The regression functions at the runs, (runs, terms).
        correlation: The shape of the residual's correlation.
        warped: Whether log(values + shift) is emulated in place of the values.
        active: Which inputs the correlation depends on.
        group: Symmetries of the output, over which the correlation is averaged.
    """

    points: Array
    values: Array
    noise: Array
    basis: Array
    correlation: CorrelationFunction
    warped: bool = False
    active: Mask | bool = True
    group: Group | None = None

    @cached_property
    def noisy(self) -> bool:
        """Whether there is known noise, which stops the variance being profiled out."""
        return bool(self.noise.any())

    @cached_property
    def powers(self) -> Array:
        """[1, x, x²] at each run, from which all length-scale derivatives follow."""
        return np.column_stack([np.ones(len(self.points)), self.points, self.points**2])

    @cached_property
    def bounds(self) -> Array:
        """The least and greatest value of each estimate, (2, estimates)."""
        weights = [(LEAST_WEIGHT, 1e4)] * self.points.shape[1]
        return np.asarray(np.log([(1e-14, 1e10), (LEAST_NUGGET, 1e4), (1e-30, 30), *weights]).T)

    @cached_property
    def weight_spread(self) -> float:
        """The prior sd of the log weights about their own mean."""
        return _NOISY_WEIGHT_SPREAD if self.noisy else _WEIGHT_SPREAD

    @cached_property
    def prior_curvature(self) -> Array:
        """The second derivatives of the prior on the spread of the log weights."""
        inputs = self.points.shape[1]
        curvature = np.zeros((WEIGHTS.start + inputs,) * 2)
        curvature[WEIGHTS, WEIGHTS] = (np.eye(inputs) - 1 / inputs) / self.weight_spread**2
        return curvature

    @cached_property
    def _resolved(self) -> Array:
        # Runs at the edge would make the likelihood unbounded as the shift falls to zero.
        return self.values.clip(self.values[self.values > 0].min(initial=1) / 2)

    def take(self, rows: Mask) -> "Problem":
        """Some of the runs."""
        return evolve(
            self,
            points=self.points[rows],
            values=self.values[rows],
            noise=self.noise[rows],
            basis=self.basis[rows],
        )

    def warp(self, shift: Array | float) -> tuple[Array, Array]:
        """For each shift, log(1 + values / shift) and the factor that makes its Jacobian one."""
        shift = np.asarray(shift)[..., None]
        factor = np.exp(np.log(self._resolved + shift).sum(-1, keepdims=True) / len(self.values))
        return np.log1p(self.values / shift), factor


class Fit:
    """The restricted likelihood at one set of estimates.

    The regression coefficients are integrated out, and the variance is profiled out unless
    there is known noise. For A = C + nugget I + noise / variance, and P = A^-1 less its
    projection on the basis G::

        2 loss = (n - q) log variance + z' P z / variance + log |A| + log |G' A^-1 G|

    Attributes:
        loss: Minus the log likelihood and the log of a weak prior; infinite if A is singular.
        residual: The part of z that the basis leaves, whitened.
        misfit: z' P z.
        weights: 1 / length² for each input; zero for an inactive one.
        factor: What the warped values were multiplied by.
    """

    def __init__(self, problem: Problem, estimates: Array) -> None:
        self.problem, self.estimates = problem, estimates.copy()
        self._sizes = sizes = np.exp(estimates)
        self.weights = sizes[WEIGHTS] * problem.active
        if problem.group is not None:
            self.weights = problem.group.ties @ self.weights
        matrix, own, self._slope = self._correlations()
        self._noise = problem.noise / sizes[VARIANCE]
        matrix.flat[:: len(matrix) + 1] = own + sizes[NUGGET] + self._noise
        self._root, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        self.loss = np.inf
        if failed:
            return
        self._target, self.factor = problem.values, 1.0
        if problem.warped:
            warped, factor = problem.warp(sizes[SHIFT])
            self._target, self.factor = warped * factor, float(factor[0])
        white = self._whiten(np.concatenate([problem.basis, self._target[:, None]], axis=1))
        packed, reflectors, *_ = lapack.dgeqrf(white)
        self._orthogonal, pivots = lapack.dorgqr(packed, reflectors)[0], packed.diagonal()
        self._orthogonal[:, -1] *= pivots[-1]
        self._directions, self.residual = self._orthogonal[:, :-1], self._orthogonal[:, -1]
        self.freedom = len(matrix) - problem.basis.shape[1]
        self.misfit = max(pivots[-1] ** 2, 1e-300)
        if not problem.noisy:
            sizes[VARIANCE] = self.misfit / self.freedom
            self.estimates[VARIANCE] = np.log(sizes[VARIANCE])
        determinants = (
            np.log(self._root.diagonal()).sum() + np.log(np.abs(pivots[:-1]) + 1e-300).sum()
        )
        spread = estimates[WEIGHTS] - estimates[WEIGHTS].sum() / len(self.weights)
        self._pull = spread / problem.weight_spread**2
        prior = 0.5 * spread @ self._pull + _WEIGHT_COST * sizes[WEIGHTS].sum()
        self.loss = (
            determinants
            + prior
            + 0.5 * (self.freedom * self.estimates[VARIANCE] + self.misfit / sizes[VARIANCE])
        )

    def _correlations(self) -> tuple[Array, Array | float, Array]:
        """C, its diagonal, and its slope in the squared distance."""
        problem, scaled = self.problem, self.problem.points * np.sqrt(self.weights)
        if problem.group is not None:
            matrix, slopes = problem.group.with_slopes(problem.correlation, scaled)
            return matrix, matrix.diagonal().copy(), slopes
        matrix, slope = problem.correlation.with_slope(squared_distances(scaled, scaled))
        return matrix.copy(), 1.0, slope

    def _whiten(self, columns: Array, transposed: bool = False) -> Array:
        return np.asarray(blas.dtrsm(1.0, self._root, columns, lower=True, trans_a=transposed))

    def unexplained(self, columns: Array) -> Array:
        """W with W' W = columns' P columns: what neither the basis nor the correlation explains."""
        white = self._whiten(columns)
        return np.asarray(white - self._directions @ (self._directions.T @ white))

    def leave_one_out(self) -> Array:
        """The error in predicting each z from the others, with the estimates held fixed."""
        solved, precision = self._precision()
        return np.asarray(solved / np.maximum(precision.diagonal(), 1e-12) / self.factor)

    def denoised(self) -> Array:
        """Each z less the expectation of its known noise."""
        solved = self._whiten(self.residual[:, None], transposed=True)[:, 0]
        return np.asarray(self._target - self._noise * solved)

    def _precision(self) -> tuple[Array, Array]:
        """P z, and the lower triangle of P."""
        solved = self._whiten(self._orthogonal, transposed=True)
        precision = lapack.dpotri(self._root, lower=True)[0]
        precision = blas.dsyrk(-1.0, solved[:, :-1], 1.0, precision, lower=True, overwrite_c=True)
        return solved[:, -1], precision

    def derivatives(self) -> tuple[Array, Array]:
        """The gradient and curvature of the loss, prior and all."""
        gradient, information = self.evidence
        gradient, information = gradient.copy(), information + self.problem.prior_curvature
        cost = _WEIGHT_COST * self._sizes[WEIGHTS]
        gradient[WEIGHTS] += self._pull + cost
        information.reshape(-1)[:: len(gradient) + 1][WEIGHTS] += cost
        return gradient, information

    @cached_property
    def evidence(self) -> tuple[Array, Array]:
        """The gradient of the loss without its prior, and the average information as curvature.

        Each estimate with dA = D has gradient (tr(P D) - a' D a / variance) / 2 for a = P z.
        The information of two is (D a)' P (D' a) / (2 variance). Only matrix products are
        needed, never an array of runs x runs x inputs.
        """
        problem, sizes = self.problem, self._sizes
        alpha, precision = self._precision()
        diagonal = precision.diagonal().copy()
        traces, moves = np.zeros(len(sizes)), np.zeros((len(alpha), len(sizes)))
        traces[VARIANCE] = self.freedom - diagonal @ self._noise
        moves[:, VARIANCE] = self._target - self._noise * alpha
        traces[NUGGET], moves[:, NUGGET] = sizes[NUGGET] * diagonal.sum(), sizes[NUGGET] * alpha
        traces[WEIGHTS], moves[:, WEIGHTS] = self._weight_derivatives(precision, alpha)
        gradient = 0.5 * (traces - alpha @ moves / sizes[VARIANCE])
        if problem.warped:
            warped, factor = problem.warp(sizes[SHIFT] * np.exp(1e-6))
            change = (warped * factor - self._target) / 1e-6
            gradient[SHIFT] = alpha @ change / sizes[VARIANCE]
            moves[:, SHIFT] = -np.sqrt(2) * change
        white = self.unexplained(moves)
        return gradient, white.T @ white / (2 * sizes[VARIANCE])

    def _weight_derivatives(self, precision: Array, alpha: Array) -> tuple[Array, Array]:
        """tr(P D) and D a for each log weight. ``precision`` is overwritten."""
        points, powers, group = self.problem.points, self.problem.powers, self.problem.group
        if group is not None:
            return group.derivatives(points * np.sqrt(self.weights), self._slope, precision, alpha)
        inputs = points.shape[1]
        plain, squares = slice(1, inputs + 1), slice(inputs + 1, None)
        precision *= self._slope.T
        summed = blas.dsymm(1.0, precision, powers[:, : inputs + 1], lower=True)
        spread = self._slope @ (powers * alpha[:, None])
        traces = (points * summed[:, plain]).sum(axis=0) - summed[:, 0] @ powers[:, squares]
        moves = 2 * points * spread[:, plain] - powers[:, squares] * spread[:, :1]
        return 2 * self.weights * traces, self.weights * (moves - spread[:, squares])


def first_estimates(variance: float, inputs: int) -> Array:
    """Where a search starts: a small nugget, and the same long length for every input."""
    return np.asarray(np.log([variance, 1e-3, 1.0, *np.full(inputs, 0.3 / inputs)]))


def improve(fit: Fit, steps: int) -> Fit:
    """Take Newton steps until the loss stops falling."""
    lower, upper = fit.problem.bounds
    for _ in range(steps):
        gradient, information = fit.derivatives()
        room = np.where(gradient > 0, fit.estimates - lower, upper - fit.estimates)
        # Damping by the gradient limits the step along directions in which the loss is flat.
        diagonal = information.reshape(-1)[:: len(gradient) + 1]
        diagonal += np.minimum(np.abs(gradient), 1.0) / _LONGEST_STEP + 1e-9 * (1 + diagonal)
        diagonal[room <= 0] = 1e100  # holds an estimate at its bound
        step = lapack.dposv(information, -gradient)[1]
        step /= max(np.abs(step[NUGGET:]).max() / (1.5 * _LONGEST_STEP), 1)
        if -gradient @ step < _LEAST_GAIN:
            break
        for share in (1.0, 0.4, 0.1):
            trial = Fit(
                fit.problem, np.minimum(np.maximum(fit.estimates + share * step, lower), upper)
            )
            if trial.loss < fit.loss:
                break
        else:
            break
        fit, gain = trial, fit.loss - trial.loss
        if gain < _LEAST_GAIN:
            break
    return fit
