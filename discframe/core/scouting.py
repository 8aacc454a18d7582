"""Finding the parts of a small set that a population passed by.

A population follows whichever basin is widest at each level, and so can miss a steep one that
ends just as large. Scouts go downhill on their own, and each new part that they reach is then
measured in a box of its own.
"""

import numpy as np
from attrs import frozen
from scipy.spatial import KDTree

from discframe.core.arrays import Array, Mask
from discframe.core.sampling import (
    POPULATION,
    REJECTION_VOLUME,
    LevelSets,
    Population,
    explore,
    move,
)

_SCOUTS = 48
_TRIES = 4  # steps that each scout tries at a time
_MOST_PARTS = 8


def explore_thoroughly(sets: LevelSets, dimensions: int, rng: np.random.Generator) -> Population:
    """As :func:`explore`, and then add the parts that it missed."""
    found = explore(sets, dimensions, rng)
    if found.volume >= REJECTION_VOLUME:
        return found
    seeds = _scout(sets, dimensions, rng)
    parts = [found] if found.volume else []
    for _ in range(_MOST_PARTS):
        if not len(seeds := seeds[~_near(parts, seeds)]):
            break
        cloud, seeds = _grow(sets, seeds[0], rng), seeds[1:]
        if _near(parts, cloud).any():
            continue
        part = _Box.around(sets, cloud, parts).explore(rng)
        if part.volume:
            parts.append(part)
    if len(parts) < 2:
        return parts[0] if parts else found
    volumes = np.array([part.volume for part in parts])
    counts = rng.multinomial(POPULATION, volumes / volumes.sum())
    points = np.vstack(
        [rng.permutation(part.points)[:count] for part, count in zip(parts, counts, strict=True)]
    )
    error = float(np.linalg.norm([part.volume_se for part in parts]))
    return Population(rng.permutation(points), float(volumes.sum()), error, points[:0])


def _scout(sets: LevelSets, dimensions: int, rng: np.random.Generator) -> Array:
    """Points of the set, reached by random descent from all over the cube."""
    points = rng.random((8 * POPULATION, dimensions))
    scores = sets.score(points)
    # Start from the points that most outdo their neighbours, since each marks a basin.
    neighbours = np.asarray(KDTree(points).query(points, k=9, eps=dimensions / 5)[1])[:, 1:]
    lead = scores / np.nan_to_num(scores[neighbours].min(axis=1)).clip(1)
    starts = np.argsort(lead)[:_SCOUTS]
    points, scores, sizes = points[starts], scores[starts], np.full(_SCOUTS, 0.03)
    for _ in range(25 + 10 * dimensions):
        if not (going := np.flatnonzero((scores > 1) & (sizes > 1e-9))).size:
            break
        steps = sizes[going, None] * rng.normal(size=(_TRIES, len(going), dimensions))
        trials = (points[going] + steps).clip(0, 1)
        tried = sets.score(trials.reshape(-1, dimensions)).reshape(_TRIES, -1)
        better = tried.min(axis=0) < scores[going]
        points[going[better]] = trials[tried.argmin(axis=0), np.arange(len(going))][better]
        scores[going] = np.minimum(scores[going], tried.min(axis=0))
        sizes[going] *= np.where(better, 1.2, 0.6)
    return points[scores <= 1]


def _near(parts: list[Population], points: Array) -> Mask:
    """Whether each point is no further from a known part than its points are from each other."""
    near = np.zeros(len(points), bool)
    for part in parts:
        tree = KDTree(part.points)
        spacing = np.quantile(np.asarray(tree.query(part.points, k=4)[0])[:, -1], 0.99)
        near |= tree.query(points)[0] <= 2 * spacing
    return near


def _grow(sets: LevelSets, seed: Array, rng: np.random.Generator) -> Array:
    """A cloud of points that fills the part that ``seed`` is in."""
    cloud = np.tile(seed, (200, 1))
    for size in np.geomspace(1e-1, 1e-8, 15):
        trial = cloud + size * rng.normal(size=cloud.shape)
        inside = np.flatnonzero(((trial >= 0) & (trial <= 1)).all(axis=1))
        moved = inside[sets.within(trial[inside], 1.0)]
        cloud[moved] = trial[moved]
    for _ in range(4):
        cloud = move(sets, cloud, cloud, 1.0, rng)
    return cloud


@frozen(eq=False)
class _Box:
    """The level sets within a tilted box, less the parts already known, on its own unit cube."""

    sets: LevelSets
    corner: Array
    edges: Array  # one a row
    known: list[Population]

    @classmethod
    def around(cls, sets: LevelSets, cloud: Array, known: list[Population]) -> "_Box":
        axes = np.linalg.eigh(np.atleast_2d(np.cov(cloud.T)))[1]
        along = cloud @ axes
        lengths = np.ptp(along, axis=0)
        return cls(
            sets,
            (along.min(axis=0) - lengths / 4) @ axes.T,
            1.5 * lengths[:, None] * axes.T,
            list(known),
        )

    def explore(self, rng: np.random.Generator) -> Population:
        found, size = explore(self, len(self.corner), rng), abs(np.linalg.det(self.edges))
        points = self.corner + found.points @ self.edges
        return Population(points, size * found.volume, size * found.volume_se, points[:0])

    def score(self, unit: Array) -> Array:
        points, scores = self.corner + unit @ self.edges, np.full(len(unit), np.inf)
        open_ground = ((points >= 0) & (points <= 1)).all(axis=1) & ~_near(self.known, points)
        scores[open_ground] = self.sets.score(points[open_ground])
        return scores

    def within(self, unit: Array, level: float) -> Mask:
        return self.score(unit) <= level
