"""Estimates of a log likelihood, with their variances, from replicates at one input."""

import numpy as np
from scipy import special

from discframe.core.arrays import Array
from discframe.core.errors import InputError

SPARE_REPLICATES = 6
"""A synthetic likelihood has a finite variance only with this many more runs than summaries."""

_SINGULAR = 1e-10  # an eigenvalue of the summaries' correlation
_MOST_LEVERAGE = 0.9
_MOST_RISE = 1.0  # by the jackknife, which has no limit of its own when one run counts for much
_LEAST_TIES = 0.1  # the share of replicates that equal another, for a summary to be discrete


def synthetic(misses: Array) -> tuple[float, float]:
    """The log of the Gaussian density at zero that is fitted to ``misses``, and its variance.

    The estimate is unbiased if the summaries are Gaussian (Ong et al. 2018). The jackknife removes
    the leading bias if they are not, unless one run makes nearly all the spread; and it gives the
    variance. Both are NaN if there are too few runs, or their covariance is singular.

    Args:
        misses: The simulated summaries less the observed ones, (runs, summaries).
    """
    runs, size = misses.shape
    if runs < size + SPARE_REPLICATES:
        return np.nan, np.nan
    sd = np.where(np.ptp(misses, axis=0) > 0, misses.std(axis=0), 1.0)
    mean = misses.mean(axis=0) / sd
    centred = misses / sd - mean
    spreads, axes = np.linalg.eigh(centred.T @ centred)
    if (flat := spreads < _SINGULAR * runs).any():
        _refuse_if_observed(mean, axes[:, flat])
        return np.nan, np.nan
    mean, centred = (each @ axes / np.sqrt(spreads) for each in (mean, centred))
    volume = np.log(spreads).sum() + 2 * np.log(sd).sum()

    # Leaving out a run changes the matrix of sums of squares by one of rank one.
    weight, leverage = runs / (runs - 1), (centred**2).sum(axis=1)
    left = 1 - np.minimum(weight * leverage, _MOST_LEVERAGE)
    means = mean - centred / (runs - 1)
    distances = (means**2).sum(axis=1) + weight * np.vecdot(means, centred) ** 2 / left
    without = _unbiased(distances, volume + np.log(left), runs - 1, size)
    whole = float(_unbiased(mean @ mean, volume, runs, size))
    corrected, variance = _jackknife(whole, without)
    return whole if weight * leverage.max() > _MOST_LEVERAGE else corrected, variance


def blur_for(misses: Array) -> Array:
    """The sd of the noise that gives each discrete summary a density; zero for the others.

    A count may never vary at some inputs. With an sd of step / sqrt(2 pi), its density there is
    1 / step, which is that of a certain value spread over its own step.

    Args:
        misses: (inputs, replicates, summaries), with NaN for a run that failed.
    """
    gaps = np.diff(np.sort(misses, axis=1), axis=1).reshape(-1, misses.shape[2])
    sizes = np.fmax.reduce(np.abs(misses), axis=(0, 1))
    tied, apart = gaps <= 1e-12 * sizes, gaps > 1e-12 * sizes
    steps = gaps.min(axis=0, where=apart, initial=np.inf)
    discrete = apart.any(axis=0) & (tied.sum(axis=0) > _LEAST_TIES * (tied | apart).sum(axis=0))
    # One that always equals the observed value says nothing, so any step will do.
    return np.asarray(np.where(discrete, steps, sizes == 0) / np.sqrt(2 * np.pi))


def _unbiased(distance: Array, volume: Array, runs: int, size: int) -> Array:
    """The log density, from m' S^-1 m and log det S for the mean m and the sums of squares S."""
    expected = special.digamma((runs - 1 - np.arange(size)) / 2).sum()
    squares = (runs - size - 2) * distance - size / runs
    return np.asarray(-(size * np.log(np.pi) + volume - expected + squares) / 2)


def _refuse_if_observed(mean: Array, flat: Array) -> None:
    """Where the runs never vary and agree with the observations, the density is infinite."""
    if np.abs(mean @ flat).max() < 1e-6:
        raise InputError(
            f"Summary {np.abs(flat[:, 0]).argmax()} is constant at some inputs, or follows from "
            "the others, so there is no synthetic likelihood. Leave it out, or give a tolerance."
        )


def smoothed(misses: Array, tolerance: Array) -> tuple[float, float]:
    """The log of the mean Gaussian kernel over ``misses`` (runs, summaries), and its variance.

    That mean is the ABC likelihood. The jackknife gives the variance, and removes the leading
    bias that the logarithm brings. Both are NaN if there are too few runs.
    """
    if (runs := len(misses)) < SPARE_REPLICATES:
        return np.nan, np.nan
    logs = -((misses / tolerance) ** 2 / 2 + np.log(np.sqrt(2 * np.pi) * tolerance)).sum(axis=1)
    before, after = (np.logaddexp.accumulate(np.r_[-np.inf, each]) for each in (logs, logs[::-1]))
    without = np.logaddexp(before[:-1], after[-2::-1]) - np.log(runs - 1)
    return _jackknife(before[-1] - np.log(runs), without)


def _jackknife(whole: float, without: Array) -> tuple[float, float]:
    """A less biased estimate and its variance, given the estimates that leave out each run."""
    others = len(without) - 1
    correction = min(others * (whole - without.mean()), _MOST_RISE)
    return float(whole + correction), float(others * without.var())
