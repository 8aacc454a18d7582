"""Emulating a correlation between very many outputs that changes with the inputs."""

from collections.abc import Callable
from copy import copy
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from discframe.core.arrays import (
    WORKING_VALUES,
    Array,
    Index,
    chunks,
    divide,
    group_rows,
    split_rows,
)
from discframe.core.correlation import MOST_RANK, matching
from discframe.emulators.smoother import metrics

Draws = tuple[Array, Array | None]
"""Z (draws, outputs), where Z'Z is a covariance; and the same for any noise that it includes."""

Samples = Callable[[int], Draws]

_WIDTHS = (0.15, 0.25, 0.35, 0.5, 0.7, 1.0, np.inf)  # in units of the inputs' own spread
_SHRINKAGES = 10 ** np.arange(-4, 0.1, 0.25)
_DETAIL = 0.003  # the width is chosen for what stands above independent errors of this variance
_POOLED = 0.05  # the weight that every input has, however far away
_NEGLIGIBLE = 1e-4  # a direction with less than this share of one output's variance is dropped
_MOST_HELD_OUT = 16
_FEATURES = 6
_FOLDS = 4  # with fewer inputs than this, each one's draws are split to stand for as many
_INTRICATE = 10  # the rank from which each output's errors count as wholly its own


class LocalCorrelation:
    """R(x), the correlation of a weighted average of the covariances measured at some inputs.

    ::

        C(x) = sum w_i(x) U C_i U',    R(x) = (1 - s) C(x) / sqrt(diag diag') + a diagonal

    The weights are positive and fall with distance, so R is positive semi-definite at every x.
    The basis U (outputs, rank) is shared, and what it leaves out counts as independent. The
    weights' width and the shrinkage s are those that best predict each input's draws from the
    others'.

    Args:
        inputs: (inputs, dimensions).
        counts: The weight of each input's measurement, such as its degrees of freedom.
        samples: The draws at each, with every output on about the same scale.
        local: Whether R may change with x.

    Attributes:
        width: The width that was chosen; infinite if one correlation serves everywhere.
        shrinkage: s.
    """

    def __init__(self, inputs: Array, counts: Array, samples: Samples, local: bool) -> None:
        draws_in_all = max(counts.sum(), 1)
        if len(inputs) < _FOLDS:
            inputs, counts = inputs.repeat(_FOLDS, axis=0), counts.repeat(_FOLDS) / _FOLDS
            samples = partial(_fold, samples)
        self._inputs, self._log_counts = inputs, np.log(np.maximum(counts, 1e-9))
        basis = _leading_directions(samples, len(inputs))
        cores, noises, variances = [], [], []
        for draws, noise in map(samples, range(len(inputs))):
            noise = draws[:0] if noise is None else noise
            cores.append(_gram(draws @ basis))
            noises.append(_gram(noise @ basis))
            total = (draws**2).sum(axis=0)
            variances.append([total, total - (noise**2).sum(axis=0)])
        sizes, axes = np.linalg.eigh(np.mean(cores, axis=0))
        axes = axes[:, sizes > _NEGLIGIBLE]
        self._basis, self._cores = basis @ axes, axes.T @ np.array(cores) @ axes
        totals, self._variances = np.stack(variances, axis=1)
        self._metric, self.width, shrinkage = self._cross_validate(
            totals, _WIDTHS if local else _WIDTHS[-1:]
        )
        # Each output's sd and bias have errors of their own, which the draws in hand cannot show.
        own = min(self._basis.shape[1] / _INTRICATE, 1) / draws_in_all
        self.shrinkage = max(shrinkage, float(own))
        if np.any(noises):
            # A difference of covariances is averaged before it is made positive, or it would grow.
            weights = self.weights(inputs)
            self._cores = _power(_mix(weights, self._cores - axes.T @ noises @ axes), 1)
            self._variances = weights @ self._variances
        self._within = self._diagonals(self._cores)
        self._variances = np.maximum(self._variances, self._within)

    def _diagonals(self, cores: Array) -> Array:
        return np.array([((self._basis @ core) * self._basis).sum(axis=1) for core in cores])

    def carried(self, before: Draws, after: Draws) -> "LocalCorrelation":
        """The same, if at one input the draws ``before`` had been ``after``.

        The linear map that carries one covariance to the other with the least movement is applied
        at every input. It adds no new direction, so observations correct as much as they did.
        """
        cores, variances = [], []
        for draws, noise in before, after:
            noise = draws[:0] if noise is None else noise
            cores.append(_power(_gram(draws @ self._basis) - _gram(noise @ self._basis), 1))
            variances.append(((draws**2).sum(axis=0) - (noise**2).sum(axis=0)).clip(0))
        # Directions that these few draws do not reach change as the rest do on average.
        typical = variances[1].sum() / variances[0].sum() if variances[0].any() else 1
        ridge = _NEGLIGIBLE * np.eye(len(cores[0]))
        root, inverse = _power(cores[0] + ridge, 0.5), _power(cores[0] + ridge, -0.5)
        carry = inverse @ _power(root @ (cores[1] + typical * ridge) @ root, 0.5) @ inverse
        ratio = np.where(variances[0] > 0, divide(*variances[::-1]), typical)
        changed = copy(self)
        changed._cores = carry @ self._cores @ carry
        changed._within = self._diagonals(changed._cores)
        changed._variances = changed._within + ratio * (self._variances - self._within)
        return changed

    def variances(self, points: Array, outputs: Index) -> Array:
        """The diagonal of C(x), (points, outputs)."""
        return np.asarray(self.weights(points) @ self._variances[:, outputs])

    def _weights(self, squares: Array, width: float) -> Array:
        near = softmax(self._log_counts - squares / (2 * width**2), axis=1)
        return np.asarray((1 - _POOLED) * near + _POOLED * softmax(self._log_counts))

    def weights(self, points: Array) -> Array:
        """w_i(x), of shape (points, inputs)."""
        squares = cdist(points @ self._metric, self._inputs @ self._metric, "sqeuclidean")
        return self._weights(squares, self.width)

    def _features(self) -> Array:
        """The largest entries of each input's covariance, roughly in units of their errors."""
        leading = self._cores[:, -_FEATURES:, -_FEATURES:]
        size = np.sqrt(leading.mean(axis=0).diagonal())
        scaled = leading / np.outer(size, size) * np.sqrt(np.exp(self._log_counts).mean())
        return np.asarray(scaled.reshape(len(scaled), -1))

    def _cross_validate(
        self, totals: Array, widths: tuple[float, ...]
    ) -> tuple[Array, float, float]:
        count, (outputs, rank) = len(self._inputs), self._basis.shape
        held = np.unique(np.linspace(0, count - 1, _MOST_HELD_OUT).astype(int))
        outside = (totals.sum(axis=1) - np.trace(self._cores, axis1=1, axis2=2)).clip(0)
        shrinkage = np.append(_SHRINKAGES, _DETAIL)[:, None, None]
        # What the basis leaves out is independent, and so shrinks the correlation already.
        floor = shrinkage + (1 - shrinkage) * outside.mean() / outputs
        options, deviances = [], []
        for number, metric in enumerate(metrics(self._inputs, self._features())):
            squares = cdist(self._inputs[held] @ metric, self._inputs @ metric, "sqeuclidean")
            squares[np.arange(len(held)), held] = 1e9
            # The last width is infinite, which is the same under every metric.
            for width in widths[:-1] if number else widths:
                weights = self._weights(squares, width)
                weights[np.arange(len(held)), held] = 0
                weights /= weights.sum(axis=1, keepdims=True)
                sizes, axes = np.linalg.eigh(_mix(weights, self._cores))
                seen = ((self._cores[held] @ axes) * axes).sum(axis=1)
                expected = (1 - shrinkage) * sizes.clip(0) + floor
                rest = (outputs - rank) * np.log(floor) + outside[held, None] / floor
                each = (np.log(expected) + seen / expected).sum(axis=2) + rest[..., 0]
                options.append((metric, width))
                deviances.append(each @ np.exp(self._log_counts[held]))
        table = np.array(deviances)
        best = table[:, :-1][:, _SHRINKAGES >= _DETAIL].min(axis=1).argmin()
        metric, width = options[best]
        return metric, width, float(_SHRINKAGES[table[best, :-1].argmin()])

    def _scale(self, weights: Array, outputs: Index) -> Array:
        variances = weights @ self._variances[:, outputs]
        return np.sqrt(np.where(variances > 0, divide(1 - self.shrinkage, variances), 0))

    def block(self, points: Array, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns) of R at ``points`` (points, dimensions)."""
        weights, left, right = self.weights(points), self._basis[rows], self._basis[columns].T
        if len(points) < len(self._cores):
            block = left @ _mix(weights, self._cores) @ right
        else:
            block = _mix(weights, left @ self._cores @ right)
        block *= self._scale(weights, rows)[:, :, None]
        block *= self._scale(weights, columns)[:, None, :]
        block[:, rows[:, None] == columns] = 1
        return np.asarray(block)

    def times(self, points: Array, rows: Index, columns: Index, matrix: Array) -> Array:
        """Those entries times ``matrix`` (points or one, columns, any), without forming them."""
        weights = self.weights(points)
        left, right = self._scale(weights, rows), self._scale(weights, columns)
        inner = self._basis[columns].T @ (right[:, :, None] * matrix)
        shared = left[:, :, None] * (self._basis[rows] @ (_mix(weights, self._cores) @ inner))
        rest = 1 - left**2 * (weights @ self._within[:, rows])
        return np.asarray(shared + rest[:, :, None] * matching(rows, columns, matrix))

    def draw(self, points: Array, outputs: Index, rng: np.random.Generator) -> Array:
        """A standard Gaussian vector with the correlation R for each point: (points, outputs)."""
        drawn = rng.normal(size=(len(points), len(outputs)))
        scores, basis = rng.normal(size=(len(points), self._basis.shape[1])), self._basis[outputs]
        distinct, group = group_rows(points)
        members = split_rows(group)
        for part in chunks(len(distinct), WORKING_VALUES // (basis.shape[1] ** 2 + len(outputs))):
            weights = self.weights(distinct[part])
            # The symmetric root changes smoothly with x, so a seed gives like draws at like inputs.
            scales, roots = self._scale(weights, outputs), _power(_mix(weights, self._cores), 0.5)
            rests = np.sqrt((1 - scales**2 * (weights @ self._within[:, outputs])).clip(0))
            for here, root, scale, rest in zip(members[part], roots, scales, rests, strict=True):
                drawn[here] = rest * drawn[here] + scale * (scores[here] @ root @ basis.T)
        return drawn


def _fold(samples: Samples, number: int) -> Draws:
    (draws, noise), rows = samples(number // _FOLDS), slice(number % _FOLDS, None, _FOLDS)
    scale = np.sqrt(len(draws) / max(len(draws[rows]), 1))
    return scale * draws[rows], None if noise is None else scale * noise[rows]


def _power(matrices: Array, power: float) -> Array:
    """Symmetric matrices raised to a power, with any negative part left out."""
    sizes, axes = np.linalg.eigh(matrices)
    return np.asarray(axes * sizes.clip(0)[..., None, :] ** power @ axes.mT)


def _gram(matrix: Array) -> Array:
    return matrix.T @ matrix


def _mix(weights: Array, matrices: Array) -> Array:
    return np.tensordot(weights, matrices, 1)


def _leading_directions(samples: Samples, inputs: int) -> Array:
    """An orthonormal basis (outputs, rank) for the draws, found one input at a time."""
    outputs = samples(0)[0].shape[1]
    if outputs <= MOST_RANK:
        return np.eye(outputs)
    rng, span = np.random.default_rng(0), np.zeros((outputs, MOST_RANK))
    for draws, _ in map(samples, range(inputs)):
        span += draws.T @ rng.normal(size=(len(draws), MOST_RANK))
    # One step of subspace iteration favours the largest directions, where the rank cuts any off.
    basis, span = np.linalg.qr(span)[0], np.zeros_like(span)
    for draws, _ in map(samples, range(inputs)):
        span += draws.T @ (draws @ basis)
    return np.linalg.qr(span)[0]
