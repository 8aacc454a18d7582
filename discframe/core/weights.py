"""Weighted samples."""

import numpy as np

from discframe.core.arrays import Array, Index


def effective_size(weights: Array) -> float:
    """How many equally weighted draws a weighted sample is worth: (sum w)² / sum w²."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def effective_sizes(values: Array, weights: Array) -> Array:
    """For each column, the less of that and of what its mean is worth: its variance over se².

    The second is the lower where the large weights are in the tails, as they often are.
    """
    shares = weights / weights.sum()
    squares = (values - shares @ values) ** 2
    errors, sizes = shares**2 @ squares, np.full(values.shape[1], np.inf)
    np.divide(
        shares @ squares, errors, out=sizes, where=(errors > 0) & (np.ptp(values, axis=0) > 0)
    )
    return np.asarray(np.minimum(sizes, effective_size(weights)).round(6))


def resample(weights: Array, count: int, rng: np.random.Generator) -> Index:
    """``count`` rows, each as often as its weight says to within one (systematic resampling)."""
    edges = weights.cumsum()
    marks = (np.arange(count) + rng.random()) * (edges[-1] / count)
    return np.asarray(edges.searchsorted(marks, "right"))
