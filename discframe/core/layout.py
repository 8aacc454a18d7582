"""The bridge between labelled outputs and the flat arrays that inner loops use."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import Any, Self, TypeAlias, cast

import numpy as np
import pandas as pd
import xarray as xr
from attrs import frozen

from discframe.core.arrays import Array, Index, Mask
from discframe.core.coordinates import chosen_labels
from discframe.core.display import MOST_ROWS, SHOWN
from discframe.core.errors import InputError, counted, listing
from discframe.core.grid import Grid, expand, match_labels

Outputs: TypeAlias = "str | Iterable[str] | Mapping[str, Mapping[str, Any]] | Layout | None"
"""Some outputs: ``"prey"``, ``["prey", "wolf[time=4]"]`` or ``{"prey": {"time": slice(5, 9)}}``."""


@frozen(eq=False, repr=False, slots=False)
class Layout:
    """Which output each column of an array holds.

    Args:
        grid: All the outputs.
        cells: The cell of ``grid`` for each column.
    """

    grid: Grid
    cells: Index

    @classmethod
    def of(cls, example: xr.Dataset, masked: Index | None = None) -> Self:
        """The layout of every value in one run's outputs, except any cells that are ``masked``."""
        grid = Grid(example) if masked is None else Grid(example, masked)
        return cls(grid, np.delete(np.arange(grid.size), grid.masked))

    def beside(self, example: xr.Dataset) -> "Layout":
        """These outputs, and then all those of some new variables."""
        grid = Grid(self.grid.template.assign(example), self.grid.masked)
        return Layout(grid, np.append(self.cells, np.arange(self.grid.size, grid.size)))

    def __len__(self) -> int:
        return len(self.cells)

    def __repr__(self) -> str:
        labels = listing(map(self.grid.label, self.cells))
        return f"<Layout of {counted(len(self), 'output')}: {labels}>"

    @cached_property
    def labels(self) -> list[str]:
        """A name for each column, such as ``mass[time=4]``."""
        return [self.grid.label(cell) for cell in self.cells]

    @property
    def variables(self) -> Index:
        """The number of each column's variable."""
        ends = np.cumsum([cells.size for cells in self.grid.cells.values()])
        return np.asarray(ends.searchsorted(self.cells, "right"))

    def take(self, columns: Index | Mask | slice) -> "Layout":
        """The layout of some of the columns."""
        return Layout(self.grid, self.cells[columns])

    def glimpse(self) -> Index:
        """The columns to print: the first few of each variable, and one more if any is left."""
        variables = pd.Series(self.variables)
        turns = np.argsort(variables.groupby(variables).cumcount().to_numpy(), kind="stable")[SHOWN]
        return np.concatenate([np.sort(turns[:MOST_ROWS]), turns[MOST_ROWS:]])

    @cached_property
    def _column_of_cell(self) -> Index:
        # One spare entry, so that cell -1 (not found) gives column -1.
        columns = np.full(self.grid.size + 1, -1)
        columns[self.cells] = np.arange(len(self))
        return columns

    def locate(self, wanted: "Layout") -> Index:
        """The column here of each output in ``wanted``, matched by label."""
        same = wanted.grid is self.grid or wanted.grid.key == self.grid.key
        cells = wanted.cells if same else self.grid.find(wanted.grid)[wanted.cells]
        columns = self._column_of_cell[cells]
        if (absent := wanted.cells[columns < 0]).size:
            name, _ = wanted.grid.position(absent[0])
            self.grid.require(name)
            if np.isin(cells[columns < 0][0], self.grid.masked):
                raise InputError(f"{wanted.grid.label(absent[0])} is masked, so it is no output.")
            present = np.intersect1d(self.grid.cells[name], self.cells)
            ends = [
                self.grid.label(cell)
                for cell in np.unique(present[:1].tolist() + present[-1:].tolist())
            ]
            raise InputError(
                f"There is no output {listing(map(wanted.grid.label, absent), 4)}. "
                f"{name!r} has {counted(len(present), 'value')} here: "
                f"{' to '.join(ends) or 'none'}."
            )
        return columns

    def columns(self, outputs: Outputs) -> Index:
        """The columns that hold ``outputs``; None means all."""
        if outputs is None:
            return np.arange(len(self))
        if isinstance(outputs, Layout):
            return self.locate(outputs)
        if not isinstance(outputs, Mapping):
            names = [outputs] if isinstance(outputs, str) else outputs
            # A variable may be named beside one of its own values.
            return np.asarray(pd.unique(self.columns({name: {} for name in names})))
        columns = []
        for name, labels in outputs.items():
            found = self._column_of_cell[self._cells_at(name, labels)]
            if not (found >= 0).any():
                where = f" at {labels}" if labels else ""
                raise InputError(f"There is no value of {name!r} here{where}.")
            columns.append(found[found >= 0])
        if not columns:
            raise InputError("No outputs were named.")
        return np.concatenate(columns)

    def select(self, outputs: Outputs) -> "Layout":
        """The layout of ``outputs``."""
        return self.take(self.columns(outputs))

    def _cells_at(self, name: str, labels: Mapping[str, Any]) -> Index:
        if (printed := self.grid.printed_as(name)) is not None and not labels:
            return printed
        self.grid.require(name)
        if not isinstance(labels, Mapping):
            raise InputError(f"Choose values of {name!r} by dimension, as in {{'time': [1, 2]}}.")
        cells, dims = self.grid.cells[name], self.grid.dims(name)
        for dim, wanted in labels.items():
            if dim not in dims:
                raise InputError(
                    f"Output {name!r} has no dimension {dim!r}, only: {listing(dims)}."
                )
            known = self.grid.template.get_index(dim)
            if isinstance(wanted, slice):
                at = np.arange(len(known))[
                    known.slice_indexer(wanted.start, wanted.stop, wanted.step)
                ]
            else:
                wanted = pd.Index(chosen_labels(dim, wanted))
                at = match_labels(known, wanted, dim)
                if (at < 0).any():
                    raise InputError(f"Output {name!r} has no {dim}={listing(wanted[at < 0])}.")
            cells = cells.take(at, dims.index(dim))
        return cells.ravel()

    def flatten(self, data: xr.Dataset, dim: str | None = None) -> Array:
        """The values of a Dataset on this grid, as (outputs,) or (``dim``, outputs)."""
        leading = {} if dim is None else {dim: data.sizes[dim]}
        shape = tuple(leading.values())
        blocks = [np.empty((*shape, 0))]
        for name, cells in self.grid.cells.items():
            sizes = leading | dict(zip(self.grid.dims(name), cells.shape, strict=True))
            blocks.append(expand(data.variables[name], sizes).reshape(*shape, cells.size))
        whole = np.concatenate(blocks, axis=-1, dtype=float)
        return whole if self.is_whole else whole[..., self.cells]

    @cached_property
    def is_whole(self) -> bool:
        """Whether the columns are all the grid's cells, in order."""
        return np.array_equal(self.cells, np.arange(self.grid.size))

    def dataset(self, values: np.ndarray, *dims: str) -> xr.Dataset:
        """Label an array (``*dims``, outputs).

        Labels that no column uses are dropped, and other cells without a column are NaN.
        """
        coords, placed = self._box
        variables = {}
        for name, columns in placed.items():
            block = values[..., columns]
            if (columns < 0).any():
                block = np.where(columns < 0, np.nan, block)
            attrs = self.grid.template.variables[name].attrs
            variables[name] = xr.Variable((*dims, *self.grid.dims(name)), block, attrs)
        return xr.Dataset(variables, coords)

    def table(self, **columns: np.ndarray) -> xr.Dataset:
        """Figures (outputs,) along one dimension ``output``, in which a label may repeat."""
        figures = {name: ("output", column) for name, column in columns.items()}
        return xr.Dataset(figures, {"output": self.labels})

    def placed_table(self, **columns: np.ndarray) -> xr.Dataset:
        """The same, with each output's ``variable`` and labels as coordinates.

        An output that lacks a dimension has NaN, NaT or empty text there.
        """
        names, numbers = list(self.grid.cells), self.variables
        positions: dict[Hashable, Index] = {}
        for number, rows in pd.Series(numbers).groupby(numbers).indices.items():
            cells = self.grid.cells[name := names[cast(int, number)]]
            if cells.ndim:
                places = np.unravel_index(self.cells[rows] - cells.flat[0], cells.shape)
                for dim, at in zip(self.grid.dims(name), places, strict=True):
                    positions.setdefault(dim, np.full(len(self), -1))[rows] = at
        coords = {
            dim: _plain(self.grid.template.get_index(dim), at) for dim, at in positions.items()
        }
        coords = {"variable": np.array(names)[numbers], **coords}
        table = self.table(**columns)
        return table.assign_coords({k: ("output", v) for k, v in coords.items() if k not in table})

    @cached_property
    def _box(self) -> tuple[xr.Coordinates, dict[str, Index]]:
        """The coordinates of the least box around the columns, and its cells' columns."""
        placed = {name: self._column_of_cell[cells] for name, cells in self.grid.cells.items()}
        placed = {
            name: np.asarray(columns) for name, columns in placed.items() if (columns >= 0).any()
        }
        used: dict[Hashable, Any] = {}
        for name, columns in placed.items():
            # A whole variable keeps its whole grid, though a row of it be masked.
            held = (columns >= 0) | np.isin(self.grid.cells[name], self.grid.masked)
            held = held if held.all() else columns >= 0
            for axis, dim in enumerate(self.grid.dims(name)):
                others = tuple(other for other in range(columns.ndim) if other != axis)
                used[dim] = used.get(dim, False) | held.any(axis=others)
        box = self.grid.template[list(placed)]
        cut = {dim: mask for dim, mask in used.items() if not mask.all()}
        # A dimension without labels gains its positions, which cutting would lose.
        box = box.assign_coords({dim: box.get_index(dim) for dim in cut}).isel(cut)
        return box.coords, {
            name: columns[np.ix_(*(used[dim] for dim in self.grid.dims(name)))]
            for name, columns in placed.items()
        }


def _plain(labels: "pd.Index[Any]", at: Index) -> np.ndarray:
    """The labels at some positions, or a blank at -1, in a type that netCDF holds."""
    if labels.inferred_type in ("date", "datetime", "datetime64"):
        labels = pd.to_datetime(labels, utc=True).tz_localize(None)
    if labels.dtype.kind in "fiumM":
        return pd.Series(labels).reindex(at).to_numpy()
    return np.where(at < 0, "", np.array(list(map(str, labels)))[at])
