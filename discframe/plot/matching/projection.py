"""A region seen along one or two inputs: its least implausibility, and its optical depth."""

from itertools import combinations_with_replacement
from math import ceil

import numpy as np
from attrs import evolve

from discframe.core.arrays import Array, Index, divide
from discframe.core.parameter import Parameter
from discframe.core.region import Region
from discframe.core.seeds import generator
from discframe.plot.drawing.input_axes import bin_edges

_NARROW = 0.4  # a region that spans less of an input's range is seen from closer
_LARGE = 0.1  # from this volume, space-wide points fall in the region often enough
_ROUNDS = 8


def affordable(region: Region) -> int:
    """How many points every wave can judge in about a second."""
    targets = sum(len(wave.observations) for wave in region.waves)
    return int(np.clip(500_000 // targets, 2000, 16_000))


def uniform_points(region: Region, count: int | None) -> tuple[Array, Array | None]:
    """About ``count`` uniform points in the region, and any space-wide ones they were sifted from.

    By default there are those that it has already, and as many more as are quick to draw.
    """
    space, known = region.space, region.witnesses
    if not region.volume:
        return known[:0], None
    if region.volume >= _LARGE:
        count = 2 * affordable(region) if count is None else ceil(count / region.volume)
        tried = space.fill(generator(region.seed, "depth").random((count, len(space))))
        if (kept := region.contains(tried)).any():
            return tried[kept], tried
    more = affordable(region) // 10 if count is None else count - len(known)
    if more <= 0:
        return known[:count], None
    return np.vstack([known, space.array(region.sample(more, region.seed))]), None


def window(parameter: Parameter, values: Array) -> Parameter:
    """An input's range, or the part about ``values`` if they would be too narrow to see."""
    unit = parameter.to_unit(values)
    if not len(unit) or not 0 < (span := np.ptp(unit)) < _NARROW:
        return parameter
    ends = np.clip([unit.min() - span / 3, unit.max() + span / 3], 0, 1)
    lower, upper = parameter.from_unit(ends)
    return evolve(parameter, lower=lower, upper=upper, prior=None)


class Projection:
    """The cells of every pair of some inputs. An input paired with itself is that input alone.

    Args:
        region: What to project.
        inside: Uniform points in it, (points, inputs).
        tried: Any space-wide points of which ``inside`` are those in the region.
        windows: The range to cover of each input that is shown.
        bins: About how many cells lie along each.
    """

    def __init__(
        self,
        region: Region,
        inside: Array,
        tried: Array | None,
        windows: dict[str, Parameter],
        bins: int,
    ) -> None:
        self.region, space = region, region.space
        self.edges = [bin_edges(each, bins) for each in windows.values()]
        self._columns = [space.names.index(name) for name in windows]
        self._unit_edges = [
            space[name].to_unit(edges) if len(edges) > 2 else np.array([0.0, 1.0])
            for name, edges in zip(windows, self.edges, strict=True)
        ]
        self._pairs = np.array([*combinations_with_replacement(range(len(windows)), 2)])
        # One more cell each way collects whatever lies outside the window.
        self._shape = (len(self._pairs), *(max(map(len, self.edges)),) * 2)
        self._least = np.full(np.prod(self._shape), np.inf)
        self._best = np.full((len(self._least), len(space)), np.nan)
        self._kept = self._counts(inside)
        self._tried = None if tried is None else self._counts(tried)
        self._volume_each = region.volume / max(len(inside), 1)
        self._search(inside)

    def least(self, first: int, second: int) -> Array:
        """The least score found in each cell, (cells of first, cells of second)."""
        return self._view(self._least, first, second)

    def depth(self, first: int, second: int) -> Array:
        """The share of each cell that is in the region, likewise."""
        kept = self._view(self._kept, first, second)
        if self._tried is not None:
            return divide(kept, self._view(self._tried, first, second))
        one, other = (np.diff(self._unit_edges[at]) for at in (first, second))
        size = one if first == second else np.outer(one, other)
        return np.asarray(np.minimum(kept * self._volume_each / size, 1))

    def _counts(self, points: Array) -> Array:
        return np.bincount(self._cells(points).ravel(), minlength=len(self._least)).astype(float)

    def _view(self, values: Array, first: int, second: int) -> Array:
        if first > second:
            return self._view(values, second, first).T
        pair = self._pairs.tolist().index([first, second])
        block = values.reshape(self._shape)[pair]
        block = block[: len(self.edges[first]) - 1, : len(self.edges[second]) - 1]
        return np.asarray(block.diagonal() if first == second else block)

    def _cells(self, points: Array) -> Index:
        """The cell of each point in each pair, (points, pairs)."""
        bins = np.empty((len(points), len(self.edges)), np.intp)
        for at, (values, edges) in enumerate(zip(points.T[self._columns], self.edges, strict=True)):
            within = (edges[0] <= values) & (values <= edges[-1])
            bins[:, at] = np.where(within, np.searchsorted(edges[1:-1], values), self._shape[1] - 1)
        first, second = bins[:, self._pairs[:, 0]], bins[:, self._pairs[:, 1]]
        pair = np.arange(len(self._pairs))
        return np.asarray(np.ravel_multi_index((pair, first, second), self._shape))

    def _offer(self, points: Array) -> None:
        """Let each cell keep the best point that has fallen in it."""
        cells, scores = self._cells(points), np.zeros(len(points))
        # A point is dropped as soon as it can improve no cell. Late waves are the strictest.
        for wave in reversed(self.region.waves):
            scores = np.maximum(scores, wave.score(points))
            useful = scores < self._least[cells].max(axis=1)
            points, cells, scores = points[useful], cells[useful], scores[useful]
        np.minimum.at(self._least, cells, scores[:, None])
        rows, pairs = np.nonzero(self._least[cells] == scores[:, None])
        self._best[cells[rows, pairs]] = self.region.space.to_unit(points)[rows]

    def _search(self, inside: Array) -> None:
        """Breed from each cell's best point, since random ones never come near a small region."""
        space, rng = self.region.space, generator(self.region.seed, "projection")
        count = affordable(self.region) // _ROUNDS
        start = inside[: 2 * count] if len(inside) else self.region.witnesses[:count]
        self._offer(np.vstack([start, space.from_unit(self._scattered(count, rng))]))
        for _ in range(_ROUNDS):
            found = np.flatnonzero(np.isfinite(self._least))
            parents = self._best[found] if len(found) else self._scattered(count, rng)
            one, other, third = parents[rng.integers(len(parents), size=(3, count))]
            trial = one + rng.uniform(0, 0.7, (count, 1)) * (other - third)
            # Half go straight to a cell at random, and leave their other inputs as they were.
            moved = np.array(self._columns)[self._pairs[rng.integers(len(self._pairs), size=count)]]
            rows = np.arange(count // 2)[:, None]
            trial[rows[:, 0]] = one[rows[:, 0]]
            trial[rows, moved[rows[:, 0]]] = self._scattered(count, rng)[rows, moved[rows[:, 0]]]
            self._offer(space.from_unit(trial.clip(0, 1)))

    def _scattered(self, count: int, rng: np.random.Generator) -> Array:
        """Points of the unit cube that fill the windows."""
        unit = rng.random((count, len(self.region.space)))
        for column, edges in zip(self._columns, self._unit_edges, strict=True):
            unit[:, column] = edges[0] + unit[:, column] * (edges[-1] - edges[0])
        return unit
