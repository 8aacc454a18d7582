"""Uniform sampling of a set {u : score(u) <= 1} in the unit cube, however small it is.

A large set is sampled by rejection. A small one is reached by subset simulation: a population
stays uniform on {score <= level} while the level falls to one, and the volume is the product of
the shares that survive each fall.
"""

from typing import Any, Protocol

import numpy as np
from attrs import evolve, frozen
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from discframe.core.arrays import Array, Index, Mask
from discframe.core.progress import progress

POPULATION = 1000
LEAST_VOLUME = 1e-13
"""The search gives up below this share of the cube."""

REJECTION_VOLUME = 0.02
"""Below this, moving a population costs less than rejection."""

_SURVIVING_SHARE = 0.25
_MOST_MOVES = 150


class LevelSets(Protocol):
    """A score on points (n, dimensions) of the unit cube."""

    def score(self, unit: Array) -> Array:
        """The score of each point."""

    def within(self, unit: Array, level: float) -> Mask:
        """A quicker way to ``score(unit) <= level``."""


@frozen(eq=False)
class Population:
    """Points spread uniformly over the set, with its volume.

    Attributes:
        points: (n, dimensions); no rows if none was found.
        volume: The set's share of the cube.
        volume_se: The Monte Carlo standard error of ``volume``.
        nearest: If none was found, the points of least score that were.
    """

    points: Array
    volume: float
    volume_se: float
    nearest: Array


def explore(sets: LevelSets, dimensions: int, rng: np.random.Generator) -> Population:
    """Find the set, and measure it."""
    points = rng.random((4 * POPULATION, dimensions))
    found = points[sets.within(points, 1.0)]
    if len(found) < REJECTION_VOLUME * len(points):
        return _descend(sets, points, rng)
    # The number of further draws is fixed before they are made, which keeps the share unbiased.
    further = rng.random((max(int(len(points) * (POPULATION / len(found) - 1)), 0), dimensions))
    found = np.vstack([found, further[sets.within(further, 1.0)]])
    tried = len(points) + len(further)
    volume = len(found) / tried
    return Population(found, volume, np.sqrt(volume * (1 - volume) / tried), found[:0])


def narrow(sets: LevelSets, around: Population, rng: np.random.Generator) -> Population:
    """Find a set from the population of one that contains it at every level."""
    found = _descend(sets, around.points, rng)
    volume = around.volume * found.volume
    error = np.hypot(around.volume_se * found.volume, around.volume * found.volume_se)
    return evolve(found, volume=volume, volume_se=error)


def widen(
    sets: LevelSets, inner: LevelSets, population: Population, rng: np.random.Generator
) -> Population | None:
    """Spread the population of ``inner`` over a set around it; None if that is far larger."""
    points = move(sets, population.points, population.points, 1.0, rng)
    share = inner.within(points, 1.0).mean()
    if share < 0.8:
        return None
    error = np.hypot(population.volume_se, population.volume * np.sqrt((1 - share) / len(points)))
    return evolve(
        population, points=points, volume=population.volume / share, volume_se=error / share
    )


def draw(sets: LevelSets, population: Population, count: int, rng: np.random.Generator) -> Array:
    """New uniform points (count, dimensions) from a set that has been explored."""
    points = population.points
    if population.volume < REJECTION_VOLUME:
        return move(sets, points[_offspring(len(points), count, rng)], points, 1.0, rng)
    found = [points[:0]]
    while (needed := count - sum(map(len, found))) > 0:
        batch = min(int(1.2 * needed / population.volume) + 16, 2**18)
        trial = rng.random((batch, points.shape[1]))
        found.append(trial[sets.within(trial, 1.0)])
    return np.vstack(found)[:count]


def _descend(sets: LevelSets, points: Array, rng: np.random.Generator) -> Population:
    founders = len(points)
    ancestor, volume = np.arange(founders), 1.0
    with progress("Finding the region", None, "level") as bar:
        while True:
            scores = sets.score(points)
            level = _next_level(scores, volume)
            if level is None:
                return Population(points[:0], 0.0, 0.0, points[np.argsort(scores)[:POPULATION]])
            kept = np.flatnonzero(scores <= level)
            volume *= len(kept) / len(points)
            # Families are independent, so their spread gives the variance (Chan and Lai).
            shares = np.bincount(ancestor[kept], minlength=founders) / len(kept)
            parents = kept[_offspring(len(kept), POPULATION, rng)]
            points = move(sets, points[parents], points[kept], level, rng)
            ancestor = ancestor[parents]
            bar.update()
            if level == 1:
                error = volume * np.linalg.norm(shares - 1 / founders)
                return Population(points, volume, float(error), points[:0])


def _next_level(scores: Array, volume: float) -> float | None:
    """The next level down, or None if there is no prospect of reaching one."""
    if (scores <= 1).mean() >= _SURVIVING_SHARE / 2:
        return 1.0
    below_worst = scores[scores < scores.max()]
    if not below_worst.size or volume < LEAST_VOLUME:
        return 1.0 if (scores <= 1).any() else None
    survivors = int(_SURVIVING_SHARE * POPULATION)
    level = max(float(np.sort(below_worst)[:survivors][-1]), 1.0)
    settled = volume < 1e-5 and level - scores.min() < 0.01 * (level - 1)
    return None if settled else level


def _offspring(parents: int, count: int, rng: np.random.Generator) -> Index:
    """A parent for each of ``count`` children, with every parent used as evenly as can be."""
    return rng.permutation(np.resize(rng.permutation(parents), count))


def move(
    sets: LevelSets, points: Array, guides: Array, level: float, rng: np.random.Generator
) -> Array:
    """Move each point by Metropolis steps that keep it uniform on {score <= level}.

    A step is a multiple of the difference between two guides in one part of the set, so it takes
    that part's shape. The whole difference between any two, tried now and then, carries a point
    between separate parts.
    """
    points = points.copy()
    count, dimensions = points.shape
    scale, accepted = 1 / np.sqrt(dimensions), 0.0
    floor = 1e-12 if len(guides) > dimensions else 1e-2
    part = _parts(guides)
    sizes = np.bincount(part)
    by_part, starts = np.argsort(part, kind="stable"), sizes.cumsum() - sizes
    for _ in range(_MOST_MOVES):
        one, other = rng.integers(len(guides), size=(2, count))
        jump = rng.random((count, 1)) < (0.1 if len(sizes) == 1 else 0.3)
        neighbour = by_part[starts[part[one]] + rng.integers(sizes[part[one]])]
        first, second = guides[one], guides[np.where(jump[:, 0], other, neighbour)]
        size = np.where(jump, 1.0, scale * np.exp(0.5 * rng.normal(size=(count, 1))))
        # A little noise reaches the directions that too few guides do not span.
        gap = np.abs(first - guides[neighbour]).clip(floor)
        shake = 10 ** rng.uniform(-3, -1, (count, 1)) * gap
        shake *= rng.normal(size=points.shape)
        trial = points + size * (first - second) + shake
        inside = np.flatnonzero(((trial >= 0) & (trial <= 1)).all(axis=1))
        moved = inside[sets.within(trial[inside], level)]
        points[moved] = trial[moved]
        rate = (~jump[moved]).sum() / max((~jump).sum(), 1)
        scale *= np.exp(rate - 0.3)
        accepted += len(moved) / count
        if accepted >= 3 + dimensions / 2:
            break
    return points


def _parts(points: Array) -> Index:
    """Number the clusters that are left when each point is linked to its nearest few."""
    links = min(8, len(points))
    nearest = np.asarray(KDTree(points).query(points, k=links)[1]).ravel()
    graph: Any = csr_array(
        (np.ones(nearest.size), nearest, np.arange(len(points) + 1) * links),
        shape=(len(points),) * 2,
    )
    return np.asarray(connected_components(graph, directed=False)[1], np.intp)
