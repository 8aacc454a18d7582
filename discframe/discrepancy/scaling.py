"""The scaling matrix M of (4.1), from weights given by label."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from attrs import frozen
from numpy.typing import ArrayLike
from scipy.sparse import coo_array, csr_array, issparse

from discframe.core.arrays import Array, Index
from discframe.core.errors import InputError, listing, unknown
from discframe.core.grid import Grid, match_labels
from discframe.core.layout import Layout
from discframe.core.mixing import mixed
from discframe.core.moments import Moments

MOST_SOURCES = 2000
"""The most outputs that one row of M can mix: its variance needs their whole covariance."""


@frozen(eq=False)
class Entries:
    """The entries of a matrix that are not zero, as plain arrays that can be stored."""

    shape: tuple[int, ...]
    rows: Index
    columns: Index
    values: Array

    @classmethod
    def of(cls, matrix: Any) -> "Entries":
        """From an array, dense or sparse."""
        sparse = coo_array(matrix, dtype=float)
        return cls(sparse.shape, sparse.row.astype(int), sparse.col.astype(int), sparse.data)


Weights = dict[str, dict[str, float | xr.DataArray | Entries]]


def as_weights(matrix: Mapping[str, Mapping[str, ArrayLike]] | None) -> Weights:
    """Check the form of ``{target: {source: weight}}``, and make its arrays sparse."""
    matrix = {} if matrix is None else matrix
    if not isinstance(matrix, Mapping) or not all(
        isinstance(row, Mapping) and row for row in matrix.values()
    ):
        raise InputError(
            "The discrepancy's matrix must give each target's sources by name, "
            "as in {'reported': {'cases': 0.6}}."
        )
    return {
        target: {source: _weight(each, _name(target, source)) for source, each in row.items()}
        for target, row in matrix.items()
    }


def _name(target: str, source: str) -> str:
    return f"The weight of {source!r} in {target!r}"


def _weight(given: Any, name: str) -> float | xr.DataArray | Entries:
    if isinstance(given, Entries):
        return given
    values = Entries.of(given).values if issparse(given) else np.asarray(given)
    if values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise InputError(f"{name} must be finite numbers.")
    if np.ndim(given) not in (0, 2):
        raise InputError(f"{name} must be a number or a matrix, not the shape {np.shape(given)}.")
    if not np.ndim(given):
        return float(given)
    return given if isinstance(given, xr.DataArray) else Entries.of(given)


@frozen(eq=False)
class Scaling:
    """M on a grid: (cells, cells)."""

    matrix: csr_array

    @classmethod
    def of(cls, weights: Weights, grid: Grid) -> "Scaling":
        """Place the weights. A row that they do not name is the identity's."""
        parts, unnamed = [], np.ones(grid.size, bool)
        for target, row in weights.items():
            for source, weight in row.items():
                for name in {target, source} - grid.cells.keys():
                    problem = unknown("output", name, grid.cells)
                    raise InputError(f"In the discrepancy's matrix, {problem}")
                named, entries = _placed(grid, target, source, weight)
                unnamed[named] = False
                parts.append(entries)
        same = np.flatnonzero(unnamed)
        rows, columns, values = map(
            np.concatenate, zip(*parts, (same, same, np.ones(len(same))), strict=True)
        )
        matrix = csr_array((values, (rows, columns)), (grid.size, grid.size))
        matrix.eliminate_zeros()
        if (sources := np.diff(matrix.indptr)).max() > MOST_SOURCES:
            raise InputError(
                f"The discrepancy's matrix mixes {sources.max():,} outputs into "
                f"{grid.label(int(sources.argmax()))}, and the limit is {MOST_SOURCES:,}. "
                "Make so wide a sum a derived output."
            )
        return cls(matrix)

    def needs(self, outputs: Layout) -> Layout:
        """The outputs, and after them any others that their rows use."""
        others = np.setdiff1d(self.matrix[outputs.cells].indices, outputs.cells)
        return Layout(outputs.grid, np.concatenate([outputs.cells, others]))

    def apply(self, prediction: Moments) -> Moments:
        """M f, with NaN for each row that uses an output which the prediction lacks."""
        cells = prediction.layout.cells
        rows = self.matrix[cells]
        column_of_cell = np.full(prediction.layout.grid.size, -1)
        column_of_cell[cells] = np.arange(len(cells))
        columns = column_of_cell[rows.indices]
        # A weight of NaN on some column that is here makes the whole row missing.
        weights = np.where(columns < 0, np.nan, rows.data)
        local = csr_array((weights, columns.clip(0), rows.indptr), (len(cells), len(cells)))
        local.sum_duplicates()
        return mixed(prediction, local)


def _placed(
    grid: Grid, target: str, source: str, weight: float | xr.DataArray | Entries
) -> tuple[Index, tuple[Index, Index, Array]]:
    """The target's cells that a weight names; and its entries' rows, columns and values."""
    name = _name(target, source)
    if isinstance(weight, Entries):
        targets, sources = (grid.cells[each].reshape(-1, 1) for each in (target, source))
        if weight.shape != (shape := (len(targets), len(sources))):
            raise InputError(f"{name} needs the shape {shape}, but has the shape {weight.shape}.")
        entries = weight
    elif isinstance(weight, xr.DataArray):
        down, across = weight.dims
        along = across if across in grid.dims(source) else down
        targets, sources = _paired(grid, target, source, [down], [along])
        targets = targets[_positions(grid, down, weight, down, name)]
        sources = sources[_positions(grid, along, weight, across, name)]
        entries = Entries.of(weight.values)
    else:
        targets, sources = _paired(grid, target, source, [], [])
        entries = Entries.of([[weight]])
    return targets.ravel(), (
        targets[entries.rows].ravel(),
        sources[entries.columns].ravel(),
        entries.values.repeat(targets.shape[1]),
    )


def _paired(
    grid: Grid, target: str, source: str, down: list[Hashable], across: list[Hashable]
) -> list[Index]:
    """Each variable's cells as (the dimension that is mixed, all its others in step)."""
    others = [dim for dim in grid.dims(target) if dim not in down]
    paired = []
    for name, first in ((target, down), (source, across)):
        dims, order = grid.dims(name), [*first, *others]
        if len(dims) != len(order) or set(dims) != set(order):
            raise InputError(
                f"{_name(target, source)} needs {name!r} to have the dimensions {listing(order)}, "
                f"but it has {listing(dims)}. Give an array of target cells by source cells."
            )
        cells = grid.cells[name].transpose([dims.index(dim) for dim in order])
        paired.append(cells.reshape(len(cells) if first else 1, -1))
    return paired


def _positions(grid: Grid, dim: Hashable, weight: xr.DataArray, side: Hashable, name: str) -> Index:
    """Where the labels on one ``side`` of a weight are on the outputs' dimension."""
    known = grid.template.get_index(dim)
    if side not in weight.indexes:
        if weight.sizes[side] != len(known):
            raise InputError(f"{name} needs labels along {side!r}, or all {len(known)} values.")
        return np.arange(len(known))
    wanted = weight.indexes[side]
    if not wanted.is_unique:
        raise InputError(f"{name} repeats a label along {side!r}.")
    if ((at := match_labels(known, wanted, dim)) < 0).any():
        raise InputError(f"{name} names {dim}={listing(wanted[at < 0])}, which no output has.")
    return at
