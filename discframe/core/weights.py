"""Weighted samples."""

import numpy as np

from discframe.core.arrays import Array, Index


def effective_size(weights: Array) -> float:
    """How many equally weighted draws a weighted sample is worth: (sum w)² / sum w²."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def resample(weights: Array, count: int, rng: np.random.Generator) -> Index:
    """``count`` rows, each as often as its weight says to within one (systematic resampling)."""
    edges = weights.cumsum()
    marks = (np.arange(count) + rng.random()) * (edges[-1] / count)
    return np.asarray(edges.searchsorted(marks, "right"))
