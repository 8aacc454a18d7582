"""Smoothing a noisy statistic of very many outputs over a few inputs, all at once."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import null_space
from scipy.spatial.distance import cdist

from discframe.core.arrays import WORKING_VALUES, Array, Index, Mask, chunks, divide
from discframe.core.designs import whitening
from discframe.core.summary import column_means

_LENGTHS = (0.25, 1, 2, 4, 8)  # in units of the inputs' own spread
_SIGNALS = 10 ** np.arange(-1, 10, 0.25)  # the variance of the surface over that of the noise
_EVIDENCE = 2.0  # the fall in deviance that a surface must earn over a constant
_LEAST_NOISE = 1e-7  # as a share of the values' variance, so that exact values can be fitted


def metrics(inputs: Array, values: Array) -> list[Array]:
    """Matrices W, for which distances between rows of ``inputs @ W`` suit ``values``.

    The first treats all directions of the design alike. The second, if there are inputs enough,
    stresses those along which the outputs change, as all of them together show.

    Args:
        inputs: (inputs assessed, dimensions).
        values: (inputs assessed, outputs), in units of their sampling error.
    """
    centred = inputs - inputs.mean(axis=0)
    whiten = whitening(inputs)
    whiten = whiten[:, (centred @ whiten).std(axis=0) > 0.5]  # the directions that it spans
    count, dimensions = len(inputs), whiten.shape[1]
    found = [whiten / np.sqrt(max(dimensions, 1))]
    if dimensions > 1 and count > 2 * dimensions + 2:
        values = values - values.mean(axis=0)
        slopes = (centred @ whiten).T @ divide(values, np.hypot(1, values.std(axis=0))) / count
        strength, directions = np.linalg.eigh(slopes @ slopes.T)
        if (strength := strength + 0.01 * strength.mean()).min() > 0:
            found.append(whiten @ directions * np.sqrt(strength / strength.sum()))
    return found


class _Kernel(NamedTuple):
    """A Matérn 5/2 correlation between the inputs, diagonalised with the mean taken out."""

    metric: Array
    inputs: Array
    average: Array  # each input's weight in the mean
    with_mean: Array  # each input's correlation with that mean
    contrasts: Array  # (inputs, inputs - 1): uncorrelated in both the noise and the surface
    variances: Array  # of the surface in each contrast; that of the noise is one

    @classmethod
    def of(cls, metric: Array, inputs: Array, noise: Array) -> "_Kernel":
        matrix, root = _matern(inputs @ metric, inputs @ metric), noise**-0.5
        average, basis = root**2 / (root**2).sum(), root[:, None] * null_space(root[None])
        variances, vectors = np.linalg.eigh(basis.T @ matrix @ basis)
        return cls(metric, inputs, average, matrix @ average, basis @ vectors, variances.clip(0))

    def about_mean(self, points: Array) -> tuple[Array, Array]:
        """For the surface less its mean: its covariance with the contrasts, and its variance."""
        correlations = _matern(points @ self.metric, self.inputs @ self.metric)
        variance = 1 - 2 * correlations @ self.average + self.with_mean @ self.average
        return (correlations - self.with_mean) @ self.contrasts, variance


def _matern(points: Array, others: Array) -> Array:
    distance = np.sqrt(5) * cdist(points, others)
    return np.asarray((1 + distance + distance**2 / 3) * np.exp(-distance))


class Smoother:
    """A Gaussian process for each output, about an unknown constant, with known noise.

    The outputs share a few kernels, each diagonalised once. Each output takes the kernel and the
    signal variance of greatest restricted likelihood, or stays constant. So the cost is that of
    a few matrix products, however many outputs there are.

    Args:
        inputs: Two or more, (inputs, dimensions).
        values: (inputs, outputs). One that is missing is taken from the nearest input.
        noise: Their error variances, taken as a factor for each input times one for each output.

    Attributes:
        varies: Whether each output was found to vary with the inputs.
    """

    def __init__(self, inputs: Array, values: Array, noise: Array) -> None:
        noise = np.where(np.isfinite(values), noise, np.nan)
        typical, values = np.nan_to_num(column_means(noise)), _filled(inputs, values)
        noisy = typical > 0
        relative = np.nan_to_num(column_means((noise[:, noisy] / typical[noisy]).T), nan=1)
        relative = relative.clip(1e-3)
        self._unit = np.sqrt(np.maximum(typical, _LEAST_NOISE * values.var(axis=0)))
        self._mean = np.average(values, axis=0, weights=1 / relative)
        self._mean_variance = 1 / (1 / relative).sum()
        scaled = np.where(self._unit > 0, divide(values - self._mean, self._unit), 0)
        self._kernels = [
            _Kernel.of(metric / length, inputs, relative)
            for metric in metrics(inputs, scaled)
            for length in _LENGTHS
        ]
        self._kernel, self._signal = np.zeros(len(typical), int), np.zeros(len(typical))
        self._weights = np.zeros((len(inputs) - 1, len(typical)))
        for part in chunks(len(typical), WORKING_VALUES // max(len(inputs), len(_SIGNALS))):
            self._choose(scaled[:, part], part)
        self.varies: Mask = self._signal > 0

    def _choose(self, values: Array, part: slice) -> None:
        best = ((self._kernels[0].contrasts.T @ values) ** 2).sum(axis=0) - _EVIDENCE
        for number, kernel in enumerate(self._kernels):
            contrasts = kernel.contrasts.T @ values
            totals = 1 + np.outer(_SIGNALS, kernel.variances)
            deviance = np.log(totals).sum(axis=1, keepdims=True) + (1 / totals) @ contrasts**2
            better = deviance.min(axis=0) < best
            choice, best = deviance.argmin(axis=0)[better], np.minimum(best, deviance.min(axis=0))
            self._kernel[part][better], self._signal[part][better] = number, _SIGNALS[choice]
            self._weights[:, part][:, better] = (
                contrasts[:, better] * _SIGNALS[choice] / totals[choice].T
            )

    def predict(self, points: Array, columns: Index) -> tuple[Array, Array]:
        """The mean and variance (points, columns) of the statistic without its noise."""
        mean, variance = np.zeros((2, len(points), len(columns)))
        for number in np.unique(self._kernel[columns]):
            kernel, here = self._kernels[number], self._kernel[columns] == number
            signal = self._signal[columns[here]]
            gain = signal**2 / (1 + np.outer(kernel.variances, signal))
            for part in chunks(len(points), 2**16 // len(kernel.inputs)):
                covariance, prior = kernel.about_mean(points[part])
                mean[part, here] = covariance @ self._weights[:, columns[here]]
                variance[part, here] = np.outer(prior, signal) - covariance**2 @ gain
        unit = self._unit[columns]
        return self._mean[columns] + unit * mean, unit**2 * (variance.clip(0) + self._mean_variance)


def _filled(inputs: Array, values: Array) -> Array:
    present = np.isfinite(values)
    filled = np.where(present, values, 0)
    for row in np.flatnonzero(~present.all(axis=1)):
        order, gaps = np.argsort(cdist(inputs[[row]], inputs)[0]), np.flatnonzero(~present[row])
        filled[row, gaps] = filled[order[present[np.ix_(order, gaps)].argmax(axis=0)], gaps]
    return filled
