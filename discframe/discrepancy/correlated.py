"""How external errors are correlated: along coordinates, between variables, or by a matrix."""

from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from math import inf, prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from attrs import frozen

from discframe.core.arrays import WORKING_VALUES, Array, Index, chunks, split_rows
from discframe.core.correlation import Correlation, LowRankCorrelation, matching
from discframe.core.errors import InputError, listing, unknown
from discframe.core.grid import Grid, expand
from discframe.core.processes import StationaryProcess, as_numbers
from discframe.discrepancy.pairs import Named


def process_of(lengths: Mapping[str, float], smoothness: float) -> StationaryProcess:
    """The process along the coordinates whose lengths are finite."""
    if not isinstance(lengths, Mapping):
        raise InputError(f"lengths must be by coordinate, as in {{'time': 3.0}}, not {lengths!r}.")
    finite = {name: each for name, each in lengths.items() if each != inf}
    # With none, every cell sits at one place on a nameless axis.
    return StationaryProcess(finite or {"": 1.0}, smoothness)


class _Family(NamedTuple):
    """What variables must have in common for their errors to be compared cell by cell."""

    independent: tuple[str, ...]  # the dimensions that no length reaches
    coordinates: tuple[str, ...]  # those that have a finite length


@frozen(eq=False)
class Separable(Correlation):
    """B[variables] k(positions) among the cells of a grid that share a strand, and else zero.

    A strand is one label on each dimension that has no length, within one family of variables.
    Each of the three factors is positive semi-definite, and so their product is.

    Args:
        between: B, over the variables.
        process: Gives k.
        family: Each variable's family.
        variable: Each cell's variable.
        strand: Each cell's strand.
        positions: (cells, coordinates), in lengths.
    """

    between: LowRankCorrelation
    process: StationaryProcess
    family: Index
    variable: Index
    strand: Index
    positions: Array

    @classmethod
    def of(
        cls, grid: Grid, lengths: Mapping[str, float], smoothness: float, between: Any
    ) -> "Separable":
        """Place lengths, and a correlation between variables, on a grid."""
        known = list(map(str, {**grid.template.sizes, **grid.template.coords}))
        for name in lengths.keys() - set(known):
            raise InputError(f"In the discrepancy's lengths, {unknown('coordinate', name, known)}")
        coordinates = {name: grid.template[name].variable for name in lengths}
        process = process_of(lengths, smoothness)
        scaled = {
            name: xr.Variable(each.dims, as_numbers(each.values, name) / lengths[name])
            for name, each in coordinates.items()
            if lengths[name] < inf
        }
        families: dict[_Family, int] = {}
        family = []
        variable, strand = np.zeros((2, grid.size), np.intp)
        positions = np.zeros((grid.size, len(process.lengths)))
        for number, (name, cells) in enumerate(grid.cells.items()):
            sizes = dict(zip(grid.dims(name), cells.shape, strict=True))
            own = {key: each for key, each in coordinates.items() if set(each.dims) <= set(sizes)}
            rest = tuple(sorted(set(map(str, sizes)).difference(*(c.dims for c in own.values()))))
            key = _Family(rest, tuple(each for each in scaled if each in own))
            family.append(families.setdefault(key, len(families)))
            shape = [sizes[dim] for dim in rest]
            labels = xr.Variable(rest, np.arange(np.prod(shape, dtype=int)).reshape(shape))
            variable[cells], strand[cells] = number, family[-1] * grid.size + expand(labels, sizes)
            for axis, each in enumerate(scaled):
                positions[cells, axis] = expand(scaled[each], sizes) if each in own else 0
        numbers = np.array(family)
        return cls(_between(between, grid, numbers), process, numbers, variable, strand, positions)

    def block(self, rows: Index, columns: Index) -> Array:
        """The entries (rows, columns)."""
        block = self.process.between(self.positions[rows], self.positions[columns])
        block *= self.strand[rows, None] == self.strand[columns]
        return block * self.between.block(self.variable[rows], self.variable[columns])

    def draw(self, count: int, outputs: Index, rng: np.random.Generator) -> Array:
        """Standard Gaussian vectors (count, outputs) with this correlation."""
        drawn = np.empty((count, len(outputs)))
        family = np.unique(self.family[self.variable[outputs]], return_inverse=True)[1]
        for columns in split_rows(family) if len(outputs) else ():
            drawn[:, columns] = self._draw_family(count, outputs[columns], rng)
        return drawn

    def times(self, rows: Index, columns: Index, matrix: Array) -> Array:
        """The entries (rows, columns) times ``matrix``, one coordinate at a time on a grid."""
        both = np.concatenate([rows, columns])
        labels = [self.variable[both], self.strand[both], *self.positions[both].T]
        values, where = zip(*(np.unique(each, return_inverse=True) for each in labels), strict=True)
        shape = [len(each) for each in values]
        if prod(shape) > 8 * len(both):
            return Correlation.times(self, rows, columns, matrix)
        cells = np.asarray(np.ravel_multi_index(where, shape))
        spread = matching(np.arange(prod(shape)), cells[len(rows) :], matrix[None]).reshape(
            *shape, -1
        )
        spread = np.tensordot(self.between.block(values[0], values[0]), spread, 1)
        for axis, sites in enumerate(values[2:], 2):
            lines = spread.swapaxes(0, axis)
            product = self.process.along(sites, lines.reshape(len(sites), -1))
            spread = product.reshape(lines.shape).swapaxes(0, axis)
        return np.asarray(spread.reshape(prod(shape), -1)[cells[: len(rows)]])

    def _draw_family(self, count: int, cells: Index, rng: np.random.Generator) -> Array:
        """Each variable is a weighted sum of shared processes, and of one that is its own."""
        variables, variable = np.unique(self.variable[cells], return_inverse=True)
        strands, strand = np.unique(self.strand[cells], return_inverse=True)
        sites, site = np.unique(self.positions[cells], axis=0, return_inverse=True)
        factor = self.between.factor[variables]
        factor = factor[:, factor.any(axis=0)]
        rest, rank = np.sqrt((1 - (factor**2).sum(axis=1)).clip(0)), factor.shape[1]
        lengths = self.process.lengths
        locations = dict(zip(lengths, (sites * list(lengths.values())).T, strict=True))
        shape = (len(strands), rank + len(variables), len(sites))
        drawn = np.empty((count, len(cells)))
        for part in chunks(count, 4 * WORKING_VALUES // int(np.prod(shape))):
            copies = (part.stop - part.start) * shape[0] * shape[1]
            latent = self.process.sample(locations, copies, rng).reshape(-1, *shape)
            values = factor @ latent[:, :, :rank] + rest[:, None] * latent[:, :, rank:]
            drawn[part] = values[:, strand, variable, site]
        return drawn


def _between(given: Any, grid: Grid, family: Index) -> LowRankCorrelation:
    """The correlation between a grid's variables."""
    names, largest = list(grid.cells), np.bincount(family).max()
    remedy = (
        "Errors are correlated only between variables with the same dimensions, apart from any "
        "whose length is infinite."
    )
    if isinstance(given, Real):
        value = float(given)
        if value and largest == 1 < len(names):
            raise InputError(f"between={value:g} applies to no pair of variables. {remedy}")
        if value >= 0:
            return LowRankCorrelation(np.full((len(names), 1), np.sqrt(value)))
        if value * (largest - 1) < -1:
            raise InputError(f"{largest} variables cannot all have a correlation of {value:g}.")
        matrix = value * (family[:, None] == family)
        return LowRankCorrelation.from_matrix(np.where(np.eye(len(names)), 1, matrix))
    named = Named.of(given, "between")
    rows = named.among(names, "output")
    for first, second in rows[np.argwhere(named.matrix)]:
        if family[first] != family[second]:
            pair = listing([names[first], names[second]])
            raise InputError(f"The discrepancy's between cannot link {pair}. {remedy}")
    factor = np.zeros((len(names), named.factor.shape[1]))
    factor[rows] = named.factor
    return LowRankCorrelation(factor)


@frozen(eq=False)
class Listed(Correlation):
    """A correlation among some cells of a grid. The others are independent.

    Args:
        named: The correlation.
        row: Each cell's row in it, or -1.
    """

    named: Named
    row: Index

    def block(self, rows: Index, columns: Index) -> Array:
        """The entries (rows, columns)."""
        left, right = self.row[rows, None], self.row[columns]
        listed = (left >= 0) & (right >= 0)
        return np.where(listed, self.named.matrix[left, right], rows[:, None] == columns)

    def draw(self, count: int, outputs: Index, rng: np.random.Generator) -> Array:
        """Standard Gaussian vectors (count, outputs) with this correlation."""
        drawn, row = rng.normal(size=(count, len(outputs))), self.row[outputs]
        drawn[:, row >= 0] = LowRankCorrelation(self.named.factor).draw(count, row[row >= 0], rng)
        return drawn


def stated(given: Any, grid: Grid) -> Correlation:
    """One correlation for every pair of a grid's cells, or a matrix by their labels."""
    if isinstance(given, Real):
        return LowRankCorrelation(np.full((grid.size, 1), np.sqrt(float(given))))
    named, row = Named.of(given, "correlation"), np.full(grid.size, -1)
    cells = named.among([grid.label(cell) for cell in range(grid.size)], "output")
    row[cells] = np.arange(len(named.names))
    return Listed(named, row)


@frozen(eq=False)
class Remembered(Correlation):
    """A correlation that keeps its latest blocks, which a sampler asks for again and again."""

    source: Correlation

    @cached_property
    def _block(self) -> Callable[[bytes, bytes], Array]:
        source = self.source
        return lru_cache(4)(lambda *keys: source.block(*(np.frombuffer(k, np.intp) for k in keys)))

    def block(self, rows: Index, columns: Index) -> Array:
        """The entries (rows, columns), which are not to be written to."""
        if len(rows) * len(columns) > WORKING_VALUES:
            return self.source.block(rows, columns)
        return self._block(*(each.astype(np.intp).tobytes() for each in (rows, columns)))

    def draw(self, count: int, outputs: Index, rng: np.random.Generator) -> Array:
        """Standard Gaussian vectors (count, outputs) with this correlation."""
        return self.source.draw(count, outputs, rng)

    def times(self, rows: Index, columns: Index, matrix: Array) -> Array:
        """The entries (rows, columns) times ``matrix``."""
        return self.source.times(rows, columns, matrix)


@frozen(eq=False)
class Among(Correlation):
    """A grid's correlation among some of its ``cells``, which may repeat."""

    source: Correlation
    cells: Index

    def block(self, rows: Index, columns: Index) -> Array:
        """The entries (rows, columns)."""
        return self.source.block(self.cells[rows], self.cells[columns])

    def draw(self, count: int, outputs: Index, rng: np.random.Generator) -> Array:
        """Standard Gaussian vectors (count, outputs) with this correlation."""
        distinct, each = np.unique(self.cells[outputs], return_inverse=True)
        return self.source.draw(count, distinct, rng)[:, each]

    def times(self, rows: Index, columns: Index, matrix: Array) -> Array:
        """The entries (rows, columns) times ``matrix``."""
        return self.source.times(self.cells[rows], self.cells[columns], matrix)
