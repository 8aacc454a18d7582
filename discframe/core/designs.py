"""Space-filling designs."""

import numpy as np
import xarray as xr
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from discframe.core.arrays import WORKING_VALUES, Array, Index, chunks
from discframe.core.errors import require_count
from discframe.core.space import ParameterSpace

_SAME = 1e-9  # points this near, in units of their spread, are one point
_MOST_SWEEPS = 200
_SEARCH_EFFORT = 2 * 10**9  # sweeps x points² x inputs: about a second


def latin_hypercube(space: ParameterSpace, count: int, seed: int = 0) -> xr.Dataset:
    """A maximin Latin hypercube: one point in each of ``count`` slices of every input.

    The slices of a field's coefficient are equally probable, and any other input's equally wide.
    Coordinates are swapped between points to raise the least distance between any two. The
    search has a fixed effort, so it shortens for thousands of points and is skipped once
    ``count² x inputs`` passes 2e9.
    """
    require_count("The size of a design", count)
    rng = np.random.default_rng(seed)
    unit = qmc.LatinHypercube(len(space), rng=rng).random(count)
    sweeps = min(_MOST_SWEEPS, _SEARCH_EFFORT // (count**2 * len(space))) if count > 3 else 0
    return space.dataset(space.fill(_separate(unit, sweeps, rng)))


def sobol(space: ParameterSpace, count: int, seed: int = 0) -> xr.Dataset:
    """The first ``count`` points of a scrambled Sobol sequence; a power of two balances best."""
    require_count("The size of a design", count)
    unit = qmc.Sobol(len(space), rng=seed).random_base2(int(count - 1).bit_length())
    return space.dataset(space.fill(unit[:count]))


def spread_out(candidates: Array, count: int, existing: Array) -> Index:
    """Choose up to ``count`` candidates, each as far as can be from ``existing`` and the rest.

    A candidate that repeats another point is never chosen.
    """
    gap = KDTree(existing).query(candidates)[0] if len(existing) else np.ones(len(candidates))
    gap = np.asarray(gap)
    chosen: list[int] = []
    while len(chosen) < count and gap.max(initial=0) > 0:
        chosen.append(int(gap.argmax()))
        gap = np.minimum(gap, np.linalg.norm(candidates - candidates[chosen[-1]], axis=1))
    return np.array(chosen, np.intp)


def representative(candidates: Array, count: int, existing: Array) -> Index:
    """Choose up to ``count`` candidates that, with ``existing``, are spread as all candidates are.

    Each choice most reduces the energy distance between the two sets: it is far from the points
    so far, and near the candidates at large. Unlike :func:`spread_out`, this does not crowd the
    edge, which in many dimensions is nearly all that distance alone would choose.
    """
    crowd, apart, free = np.zeros((3, len(candidates)))
    for part in chunks(len(candidates), WORKING_VALUES // max(len(existing), 2000)):
        crowd[part] = cdist(candidates[part], candidates[:2000]).mean(axis=1)
        distances = cdist(candidates[part], existing)
        apart[part], free[part] = distances.sum(axis=1), (distances > _SAME).all(axis=1)
    chosen: list[int] = []
    while len(chosen) < count and free.any():
        gain = apart / (len(existing) + len(chosen) + 1) - crowd
        chosen.append(int(np.where(free, gain, -np.inf).argmax()))
        distance = cdist(candidates[chosen[-1:]], candidates)[0]  # a row is far quicker to fill
        apart, free = apart + distance, free * (distance > _SAME)
    return np.array(chosen, np.intp)


def whitening(points: Array) -> Array:
    """The matrix W for which ``points @ W`` spreads equally in every direction."""
    spreads, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T, bias=True)))
    return np.asarray(axes / np.sqrt(spreads.clip(1e-12 * spreads.max() + 1e-30)))


def _separate(unit: Array, sweeps: int, rng: np.random.Generator) -> Array:
    """In each sweep, let the most crowded points try swapping a coordinate with a roomier one."""
    count, inputs = unit.shape
    best, best_gap = unit.copy(), 0.0
    for _ in range(sweeps):
        tree = KDTree(unit.copy())
        gap = np.asarray(tree.query(unit, k=2)[0])[:, 1]
        if gap.min() > best_gap:
            best, best_gap = unit.copy(), gap.min()
        order = np.argsort(gap + 1e-12 * rng.random(count))
        swaps = max(count // 8, 1)
        pairs = np.array([order[:swaps], rng.permutation(order[swaps:])[:swaps]])
        column = rng.integers(inputs, size=swaps)
        trial = unit[pairs]
        trial[:, np.arange(swaps), column] = unit[pairs[::-1], column]
        distance, neighbour = map(np.asarray, tree.query(trial, k=3))
        vacated = (neighbour == pairs[0, :, None]) | (neighbour == pairs[1, :, None])
        better = np.where(vacated, np.inf, distance).min(axis=(0, 2)) > gap[pairs[0]]
        unit[pairs[:, better]] = trial[:, better]
    return best
