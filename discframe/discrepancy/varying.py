"""Numbers for each output that may also depend on the inputs."""

from collections.abc import Callable, Mapping
from inspect import Parameter, signature
from typing import Any

import numpy as np
import xarray as xr
from attrs import frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, Index
from discframe.core.errors import InputError, unknown
from discframe.core.grid import Grid

Function = Callable[..., ArrayLike]

ByInput = float | Function | Mapping[str, ArrayLike | Function] | xr.Dataset | xr.DataArray
"""For all outputs or by variable: numbers, a function of the inputs, or a table over them."""


@frozen(eq=False)
class _Called:
    """A function of the inputs that it names, for a variable of some ``shape``."""

    function: Function
    shape: tuple[int, ...]
    names: tuple[str, ...] | None  # None for all of them
    what: str

    @classmethod
    def of(cls, function: Function, shape: tuple[int, ...], what: str) -> "_Called":
        parameters = signature(function).parameters.values()
        takes_all = any(each.kind == Parameter.VAR_KEYWORD for each in parameters)
        names = None if takes_all else tuple(each.name for each in parameters)
        return cls(function, shape, names, what)

    def at(self, inputs: Mapping[str, Array], positions: Index) -> Array:
        names = inputs.keys() if self.names is None else self.names
        for name in names:
            if name not in inputs and self._needs(name):
                raise InputError(f"In {self.what}, {unknown('input', name, inputs)}")
        given = {name: inputs[name] for name in names if name in inputs}
        values, points = np.asarray(self.function(**given), float), _points(inputs)
        if values.shape in ((), (points,)):
            return values.reshape(-1, 1)
        if values.shape != (points, *self.shape):
            whole = f" or {(points, *self.shape)}" if self.shape else ""
            raise InputError(
                f"The function for {self.what} must return the shape {(points,)}{whole} for "
                f"{points} points, not {values.shape}."
            )
        return values.reshape(points, np.prod(self.shape))[:, positions]

    def _needs(self, name: str) -> bool:
        return signature(self.function).parameters[name].default is Parameter.empty


@frozen(eq=False)
class _Interpolated:
    """Values (knots of each input..., cells): linear between the knots, and level beyond them."""

    knots: dict[str, Array]
    values: Array
    what: str

    def at(self, inputs: Mapping[str, Array], positions: Index) -> Array:
        from scipy.interpolate import interpn

        for name in self.knots.keys() - inputs.keys():
            raise InputError(
                f"In {self.what}, the outputs have no dimension {name}, and "
                + unknown("input", name, inputs)
            )
        points = [np.clip(inputs[name], each[0], each[-1]) for name, each in self.knots.items()]
        distinct, each = np.unique(positions, return_inverse=True)
        values = interpn(
            tuple(self.knots.values()), self.values[..., distinct], np.column_stack(points)
        )
        return np.asarray(values[:, each])


@frozen(eq=False)
class Varying:
    """One argument of a discrepancy, placed on a grid.

    Args:
        fixed: Each cell's value, where that does not depend on the inputs.
        terms: What gives the others.
        term: Which of ``terms`` gives each cell, or -1.
        position: Which of that term's values it is.
    """

    fixed: Array
    terms: tuple[_Called | _Interpolated, ...]
    term: Index
    position: Index

    @classmethod
    def of(cls, given: Any, grid: Grid, what: str, default: float) -> "Varying":
        """Place ``given``, which errors call ``what``. A variable left out gets ``default``."""
        named = dict(given) if isinstance(given, Mapping) else {None: given}
        varying = {name: each for name, each in named.items() if _varies(each, grid)}
        terms: list[_Called | _Interpolated] = []
        places: dict[Any, Any] = {}
        for name, each in varying.items():
            if callable(each):
                shape = grid.cells[name].shape if name in grid.cells else ()
                terms.append(_Called.of(each, shape, what))
                places[name] = np.arange(np.prod(shape, dtype=int)).reshape(shape)
            else:
                table, places[name] = _table(each, grid, what)
                terms.append(table)

        def spread(values: dict[Any, Any], default: float) -> Array:
            return grid.spread(values.get(None, values), what, default)

        position = spread(places, 0)
        term = spread({name: number for number, name in enumerate(varying)}, -1)
        fixed = spread(named | dict.fromkeys(varying, np.nan), default)
        # A cell whose label a table lacks stays NaN.
        term[np.isnan(position)] = -1
        return cls(fixed, tuple(terms), term.astype(int), np.nan_to_num(position).astype(int))

    def at(self, inputs: Mapping[str, Array], cells: Index) -> Array:
        """The values (points, cells), with one row if they are the same at every point."""
        values = self.fixed[cells][None]
        if self.terms:
            values, term = values.repeat(_points(inputs), axis=0), self.term[cells]
            for number in np.unique(term[term >= 0]):
                here = term == number
                values[:, here] = self.terms[number].at(inputs, self.position[cells[here]])
        return values


def _points(inputs: Mapping[str, Array]) -> int:
    return max(map(len, inputs.values()), default=1)


def _input_dims(given: xr.DataArray, grid: Grid) -> list[str]:
    return [str(dim) for dim in given.dims if dim not in grid.template.dims]


def _varies(given: Any, grid: Grid) -> bool:
    return callable(given) or (isinstance(given, xr.DataArray) and bool(_input_dims(given, grid)))


def _table(given: xr.DataArray, grid: Grid, what: str) -> tuple[_Interpolated, xr.DataArray]:
    """A table over some inputs, and the place in it of each of its labels on the outputs."""
    names = _input_dims(given, grid)
    for name in names:
        knots = given.indexes.get(name)
        if knots is None or knots.dtype.kind not in "iuf" or not 2 <= knots.nunique() == len(knots):
            raise InputError(
                f"In {what}, the outputs have no dimension {name}. If it is an input, it needs "
                "two or more distinct numbers as its coordinate."
            )
    given = given.sortby(names).transpose(*names, ...)
    first = given.isel(dict.fromkeys(names, 0), drop=True)
    values = given.values.astype(float).reshape(*given.shape[: len(names)], first.size)
    return (
        _Interpolated({name: given[name].values.astype(float) for name in names}, values, what),
        first.copy(data=np.arange(first.size).reshape(first.shape)),
    )
