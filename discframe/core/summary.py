"""The mean and variance of repeated draws at each of several inputs, with their errors."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from discframe.core.arrays import Array, divide

_EXTRAPOLATION = np.log(3)
_UNLIKELY = 1e-4


class Summary(NamedTuple):
    """Statistics of draws, each (inputs, outputs). They are NaN with too few draws."""

    draws: Array
    mean: Array
    mean_noise: Array  # the sampling variance of ``mean``
    variance: Array
    freedom: Array  # that of a chi-square as variable as ``variance``

    @classmethod
    def of(cls, groups: Iterable[Array]) -> "Summary":
        """Summarise the draws (draws, outputs) at each input; NaN is missing."""
        return cls._pooled(*np.stack([_moments(group) for group in groups], axis=1))

    @classmethod
    def of_squares(cls, groups: Iterable[Array]) -> "Summary":
        """The same without the means, from squared deviations that average to the variance."""
        return cls._pooled(*np.stack([_moments_of_squares(group) for group in groups], axis=1))

    @classmethod
    def _pooled(cls, draws: Array, mean: Array, variance: Array, kurtosis: Array) -> "Summary":
        # One input's kurtosis is too noisy to use alone, so each leans on the others'.
        weight = np.where(np.isfinite(kurtosis), (draws - 3).clip(0), 0)
        total = weight * np.nan_to_num(kurtosis)
        typical = (total.sum(axis=0) + 3 * 10) / (weight.sum(axis=0) + 10)
        kurtosis = np.maximum((total + 200 * typical) / (weight + 200), 1.05)
        several = np.where(draws > 1, draws, np.nan)
        freedom = 2 * several / (kurtosis - (several - 3) / (several - 1))
        return cls(draws, mean, variance / several, variance, freedom)

    @property
    def log_sd(self) -> Array:
        """An unbiased estimate of the log sd; NaN where the variance is zero."""
        half, logged = self.freedom / 2, np.log(np.where(self.variance > 0, self.variance, np.nan))
        return np.asarray((logged - special.digamma(half) + np.log(half)) / 2)

    @property
    def log_sd_noise(self) -> Array:
        """The sampling variance of ``log_sd``: about (kurtosis - 1) / 4k."""
        return np.asarray(special.polygamma(1, self.freedom / 2) / 4)

    def plausible(self, variance: Array) -> Array:
        """The nearest to ``variance`` that the draws at each input do not plainly contradict."""
        squares = np.where(self.variance > 0, self.variance, np.nan) * self.freedom
        least, most = (
            squares / special.chdtri(self.freedom, p) for p in (_UNLIKELY, 1 - _UNLIKELY)
        )
        return np.asarray(np.fmin(np.fmax(variance, least), most))


def column_means(values: Array) -> Array:
    """The mean of each column's values that are not missing; NaN, quietly, if all are."""
    count = (~np.isnan(values)).sum(axis=0)
    return np.asarray(np.nansum(values, axis=0) / np.where(count, count, np.nan))


def limit_log_sd(log_sd: Array, measured: Array) -> Array:
    """Keep an emulated log sd within a factor of three of those measured (inputs, ...)."""
    return log_sd.clip(
        np.fmin.reduce(measured) - _EXTRAPOLATION, np.fmax.reduce(measured) + _EXTRAPOLATION
    )


def _moments(values: Array) -> Array:
    draws, mean = (~np.isnan(values)).sum(axis=0), column_means(values)
    varies = np.fmax.reduce(values) > np.fmin.reduce(values)
    moments = _moments_of_squares(
        (values - mean) ** 2 * varies * draws / np.where(draws > 1, draws - 1, np.nan)
    )
    moments[:2] = draws, mean
    return moments


def _moments_of_squares(squares: Array) -> Array:
    draws, variance = (~np.isnan(squares)).sum(axis=0), column_means(squares)
    kurtosis = np.where(variance > 0, column_means(divide(squares, variance) ** 2), np.nan)
    # Small samples understate kurtosis; this undoes that for Gaussian draws.
    kurtosis *= (draws + 1) / np.maximum(draws - 1, 1)
    return np.array([draws, np.full(len(draws), np.nan), variance, kurtosis])
