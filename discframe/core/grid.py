"""The variables, dimensions and labels of a set of outputs, and matching them by label."""

import re
from collections.abc import Hashable, Mapping
from functools import cached_property
from hashlib import blake2b
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from attrs import field, frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, Index
from discframe.core.errors import InputError, listing, unknown

PerOutput = float | Mapping[str, ArrayLike] | xr.Dataset | xr.DataArray
"""One number for all outputs; or for each variable a number, an array or a DataArray."""

STATISTIC = "replicate_statistic"
"""The attribute that marks a variable as a mean or a variance over replicates."""


@frozen(eq=False)
class Grid:
    """Numbers every cell of a Dataset: variable by variable, each in row-major order.

    Args:
        template: A Dataset of one run's outputs. Its values are not used.
        masked: The cells that are no output at all, such as land in an ocean's field.
    """

    template: xr.Dataset
    masked: Index = field(factory=lambda: np.empty(0, np.intp))

    def __attrs_post_init__(self) -> None:
        if reserved := {"run", "point"} & {*self.template.dims, *self.template.variables}:
            raise InputError(
                f"No output or dimension of one can be named {min(map(str, reserved))!r}: "
                "discframe uses run and point for its own dimensions."
            )

    @cached_property
    def cells(self) -> dict[str, Index]:
        """For each variable, an array of its shape that holds the cells' numbers."""
        cells, start = {}, 0
        for name in self.template.data_vars:
            variable = self.template.variables[name]
            cells[str(name)] = np.arange(start, start + variable.size).reshape(variable.shape)
            start += variable.size
        return cells

    @cached_property
    def size(self) -> int:
        """The number of cells."""
        return sum(cells.size for cells in self.cells.values())

    @cached_property
    def key(self) -> bytes:
        """Equal for grids that have the same cells in the same order."""
        variables = [(name, self.dims(name), cells.shape) for name, cells in self.cells.items()]
        labels = sorted((str(dim), index.tolist()) for dim, index in self.indexes.items())
        return blake2b(repr((variables, labels)).encode()).digest()

    @cached_property
    def indexes(self) -> dict[Hashable, "pd.Index[Any]"]:
        """The labels of each dimension that has them."""
        return {
            dim: index for dim, index in self.template.indexes.items() if dim in self.template.dims
        }

    def dims(self, name: str) -> tuple[Hashable, ...]:
        """The dimensions of a variable."""
        return self.template.variables[name].dims

    def require(self, name: str) -> None:
        """Refuse a name that is not one of the variables."""
        if name not in self.cells:
            cause = unknown("output", name, self.cells).replace("there", "There", 1)
            if alike := [each for each in self.cells if each.casefold() == str(name).casefold()]:
                cause += f" If it heads a column of observations, give variables = {alike[:1]}."
            raise InputError(cause)

    @cached_property
    def _starts(self) -> Index:
        return np.cumsum([0] + [cells.size for cells in self.cells.values()])

    def position(self, cell: int) -> tuple[str, dict[Hashable, Any]]:
        """A cell's variable, and its label on each dimension."""
        number = int(np.searchsorted(self._starts, cell, side="right")) - 1
        name = self._names[number]
        at = np.unravel_index(cell - self._starts[number], self.cells[name].shape)
        return name, {
            dim: self.indexes[dim][int(i)] if dim in self.indexes else int(i)
            for dim, i in zip(self.dims(name), at, strict=True)
        }

    @cached_property
    def _names(self) -> list[str]:
        return list(self.cells)

    def statistic(self, cell: int) -> str | None:
        """Which statistic of a stochastic simulator's replicates a cell holds, if any."""
        name = self._names[int(np.searchsorted(self._starts, cell, side="right")) - 1]
        return self.template.variables[name].attrs.get(STATISTIC)

    def labelled(self, cell: int) -> tuple[str, dict[Hashable, str]]:
        """A cell's :meth:`position`, with its labels as text."""
        name, at = self.position(cell)
        return name, {dim: _text(value) for dim, value in at.items()}

    def label(self, cell: int) -> str:
        """A cell's name, such as ``mass[time=4]``."""
        name, at = self.labelled(cell)
        where = ", ".join(f"{dim}={text}" for dim, text in at.items())
        return f"{name}[{where}]" if where else name

    def labels_of(self, name: str, cells: Index) -> dict[Hashable, "pd.Index[Any]"]:
        """On each of a variable's dimensions, the label of each of some of its cells."""
        dims, own = self.dims(name), self.cells[name]
        places = np.unravel_index(cells - own.min(), own.shape) if dims else ()
        return {d: self.template.get_index(d)[at] for d, at in zip(dims, places, strict=True)}

    def extent(self, cells: Index) -> tuple[str, str]:
        """The name of one variable's cells, and where they lie, such as ``time 4 to 6``."""
        name, spans = self.position(cells[0])[0], []
        for dim, labels in self.labels_of(name, np.sort(cells)).items():
            texts = [_text(label) for label in labels.unique()]
            spanned = len(texts) > 2 and labels.dtype.kind in "fiuM"
            spans.append(f"{dim} " + (f"{texts[0]} to {texts[-1]}" if spanned else listing(texts)))
        return name, "; ".join(spans)

    def printed_as(self, label: str) -> Index | None:
        """The cells that print as ``label``; None unless it has the form ``variable[...]``."""
        if not isinstance(label, str) or label in self.cells or not label.endswith("]"):
            return None
        starts = (label[:at] for at, letter in enumerate(label) if letter == "[")
        if (name := next((start for start in starts if start in self.cells), None)) is None:
            return None
        dims, cells = self.dims(name), self.cells[name]
        pattern = ", ?".join(f"{re.escape(str(dim))}=(.*)" for dim in dims)
        if dims and (texts := re.fullmatch(pattern, label[len(name) + 1 : -1])):
            pairs = zip(dims, texts.groups(), strict=True)
            at = [self._printed(dim).get(text, []) for dim, text in pairs]
            if all(at):
                return cells[np.ix_(*at)].ravel()
        ends = " to ".join(map(self.label, np.unique([cells.min(), cells.max()])))
        raise InputError(f"There is no output {label}. Those of {name!r} are written {ends}.")

    def _printed(self, dim: Hashable) -> dict[str, list[int]]:
        """Where on a dimension each label is, by its text."""
        if dim not in self._places:
            places: dict[str, list[int]] = {}
            for at, label in enumerate(self.template.get_index(dim)):
                places.setdefault(_text(label), []).append(at)
            self._places[dim] = places
        return self._places[dim]

    @cached_property
    def _places(self) -> dict[Hashable, dict[str, list[int]]]:
        return {}

    def find(self, other: "Grid") -> Index:
        """For each cell of ``other``, the cell here that has the same labels, or -1."""
        found = np.full(other.size, -1)
        for name, cells in other.cells.items():
            if name not in self.cells:
                continue
            wanted, dims = other.template[name], self.dims(name)
            # ``data.sel(time=3)`` keeps its label as a scalar coordinate.
            wanted = wanted.expand_dims(
                [d for d in dims if d in wanted.coords and d not in wanted.dims]
            )
            if set(wanted.dims) != set(dims):
                cause = f"has the dimensions {dims}, but was given with {wanted.dims}."
                if len(dims) == len(wanted.dims) == 1:
                    cause += f' To read a table of observations along it, give dim = "{dims[0]}".'
                raise InputError(f"Output {name!r} {cause}")
            here = self.cells[name].transpose([dims.index(dim) for dim in wanted.dims])
            found[cells.ravel()] = _reindex(here, self.template, wanted, -1).ravel()
        return found

    def spread(self, value: PerOutput, what: str, default: float = np.nan) -> Array:
        """One number for each cell; NaN where ``value`` lacks the cell's label.

        Args:
            value: The numbers. A DataArray is matched by label, and broadcast over the
                dimensions that it lacks.
            what: Names the value in errors.
            default: The number for variables that ``value`` leaves out.
        """
        by_name = value if isinstance(value, Mapping) else dict.fromkeys(self.cells, value)
        numbers = np.full(self.size, default, float)
        # Single outputs come last, so that each overrides its variable.
        for name, given in sorted(by_name.items(), key=lambda item: item[0] not in self.cells):
            if (single := self.printed_as(str(name))) is not None:
                if np.ndim(given):
                    raise InputError(f"In {what}, {name} needs one number.")
                numbers[single] = given
                continue
            if name not in self.cells:
                raise InputError(f"In {what}, {unknown('output', name, self.cells)}")
            cells = self.cells[str(name)]
            if isinstance(given, xr.DataArray):
                given = self._align(given, str(name), what)
            elif np.shape(given) not in ((), cells.shape):
                raise InputError(
                    f"In {what}, {name!r} needs one number or the shape {cells.shape}, "
                    f"but has the shape {np.shape(given)}."
                )
            numbers[cells] = given
        return numbers

    def _align(self, given: xr.DataArray, name: str, what: str) -> Array:
        target = self.template[name]
        if extra := set(given.dims) - set(target.dims):
            raise InputError(f"In {what}, {name!r} has no dimension {listing(extra)}.")
        target = target.isel({dim: 0 for dim in target.dims if dim not in given.dims})
        values = _reindex(given.transpose(*target.dims).values.astype(float), given, target, np.nan)
        return expand(xr.Variable(target.dims, values), self.template[name].sizes)


def expand(variable: xr.Variable, sizes: Mapping[Any, int]) -> Array:
    """A variable's values, broadcast and transposed to the dimensions ``sizes``."""
    return np.asarray(variable.set_dims(sizes).values)  # type: ignore[no-untyped-call]


def _text(label: object) -> str:
    if isinstance(label, pd.Timestamp):
        return label.isoformat().removesuffix("T00:00:00")
    return f"{label:.12g}" if isinstance(label, float) else str(label)


def _reindex(
    values: np.ndarray, source: xr.Dataset | xr.DataArray, wanted: xr.DataArray, fill: float
) -> np.ndarray:
    """Move ``values`` from the labels of ``source`` to those of ``wanted``."""
    for axis, dim in enumerate(wanted.dims):
        if dim in source.indexes and dim in wanted.indexes:
            at = match_labels(source.indexes[dim], wanted.indexes[dim], dim)
            padding = [(0, int(other == axis)) for other in range(values.ndim)]
            values = np.pad(values, padding, constant_values=fill).take(at, axis)
        elif (
            dim in source.indexes or dim in wanted.indexes or source.sizes[dim] != wanted.sizes[dim]
        ):
            raise InputError(
                f"The dimension {dim!r} cannot be matched: give it coordinates both in the "
                "simulator's outputs and in the data."
            )
    return values


def match_labels(known: "pd.Index[Any]", wanted: "pd.Index[Any]", dim: Hashable) -> Index:
    """Where each wanted label is among the known ones, or -1.

    Floats match to within rounding. Dates match whether they are ``datetime64``, ``date`` or
    ISO 8601 text.
    """
    if {known.inferred_type, wanted.inferred_type} & {"date", "datetime", "datetime64"}:
        known, wanted = _dates(known, dim), _dates(wanted, dim)
    if known.equals(wanted):
        return np.arange(len(known))
    if not known.is_unique:
        repeated = _text(known[known.duplicated()][0])
        raise InputError(f"The label {dim}={repeated} is repeated, so it cannot be matched.")
    kinds = {known.dtype.kind, wanted.dtype.kind}
    if "f" not in kinds or not kinds <= set("fiu"):
        return known.get_indexer(wanted)
    order = np.argsort(known)
    ordered = known[order].astype(float)
    # Loose enough for float32 labels, and far tighter than the spacing.
    tolerance = min(2e-7 * np.abs(ordered).max(), 1e-2 * np.diff(ordered).min(initial=np.inf))
    nearest = ordered.get_indexer(wanted.astype(float), method="nearest", tolerance=tolerance)
    return np.where(nearest < 0, -1, order[nearest])


def _dates(labels: "pd.Index[Any]", dim: Hashable) -> "pd.Index[Any]":
    if labels.dtype.kind in "fiu":
        raise InputError(f"The dimension {dim!r} has dates on one side and numbers on the other.")
    dates = pd.to_datetime(labels, format="ISO8601", errors="coerce", utc=True)
    if dates.hasnans:
        raise InputError(f"{dim}={labels[dates.isna()][0]!r} is not a date such as 2024-01-31.")
    return dates
