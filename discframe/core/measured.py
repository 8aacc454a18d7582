"""Reading observed values and their errors, each in the order in which it was given."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import block_diag

from discframe.core.arrays import Array, Index, Mask
from discframe.core.errors import InputError, listing, unknown
from discframe.core.grid import Grid, PerOutput, match_labels
from discframe.core.layout import Layout

Values = xr.Dataset | xr.DataArray | Mapping[str, Any]
Variables = Mapping[str, xr.DataArray]


def as_variables(values: Values) -> dict[str, xr.DataArray]:
    """Each observed variable as a DataArray of floats."""
    if isinstance(values, xr.DataArray):
        values = {"output" if values.name is None else str(values.name): values}
    if not isinstance(values, Mapping):
        raise InputError(
            f"Observations need labels, which a {type(values).__name__} lacks: give an xarray "
            "Dataset, or a dict by output name. A DataFrame converts with .to_xarray()."
        )
    variables = {}
    for name, value in values.items():
        if not isinstance(value, xr.DataArray | pd.Series) and np.ndim(value):
            raise InputError(
                f"The observations of {name!r} need labels: give a DataArray, such as "
                "xr.DataArray(values, {'time': times})."
            )
        try:
            variables[str(name)] = xr.DataArray(value).astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"The observations of {name!r} must be numbers: {error}.") from None
    return variables


def joint_layout(variables: Variables) -> Layout:
    """A layout with a column for each value in turn, though the variables' labels may differ."""
    labels: dict[Hashable, pd.Index[Any]] = {}
    for variable in variables.values():
        for dim in variable.dims:
            own = variable.get_index(dim)
            if dim in labels and not labels[dim].equals(own):
                own = _numbered(labels[dim]).union(_numbered(own)).get_level_values(0)
            labels[dim] = own
    coords = {
        key: coord
        for each in variables.values()
        for key, coord in each.coords.items()
        if not coord.ndim and key not in labels
    }
    labelled = {
        dim: labels[dim] for each in variables.values() for dim in each.indexes if dim in labels
    }
    template = {
        name: (each.dims, np.zeros([len(labels[dim]) for dim in each.dims]), each.attrs)
        for name, each in variables.items()
    }
    grid = Grid(
        xr.Dataset(
            template, {**coords, **{dim: index.rename(dim) for dim, index in labelled.items()}}
        )
    )
    cells = [
        grid.cells[name][
            np.ix_(*(_positions(labels[dim], each.get_index(dim)) for dim in each.dims))
        ].ravel()
        for name, each in variables.items()
    ]
    return Layout(grid, np.concatenate([np.empty(0, np.intp), *cells]))


def _numbered(labels: "pd.Index[Any]") -> pd.MultiIndex:
    """Each label with how often it has come before, which tells repeats apart."""
    repeats = pd.Series(0, labels).groupby(level=0, dropna=False).cumcount()
    return pd.MultiIndex.from_arrays([labels, repeats.to_numpy()])


def _positions(among: "pd.Index[Any]", labels: "pd.Index[Any]") -> Index:
    return (
        np.arange(len(labels))
        if among.equals(labels)
        else _numbered(among).get_indexer(_numbered(labels))
    )


def spread_over(value: PerOutput, variables: Variables, what: str) -> Array:
    """One number for each value of ``variables`` in turn; NaN where ``value`` gives none."""
    _require_known(value, variables, what)
    numbers = [np.empty(0)]
    for name, variable in variables.items():
        own: Any = value.get(name, np.nan) if isinstance(value, Mapping) else value
        if variable.ndim or np.ndim(own):
            numbers.append(Grid(variable.to_dataset(name=name)).spread({name: own}, what))
        else:
            numbers.append(np.array([own], float))
    return np.concatenate(numbers)


def _require_known(value: object, variables: Variables, what: str) -> None:
    for name in value if isinstance(value, Mapping) else ():
        if name not in variables:
            raise InputError(f"In {what}, {unknown('output', name, variables)}")


def error_matrix(covariance: Any, variables: Variables, everything: Layout, present: Mask) -> Array:
    """The covariance of the values that are present."""
    _require_known(covariance, variables, "the observations' covariance")
    if not isinstance(covariance, Mapping):
        first, *others = variables.values()
        lone_series = not others and first.ndim == 1
        labels = first.get_index(first.dims[0]) if lone_series else pd.Index(everything.labels)
        return _block(covariance, labels, present)
    if absent := [name for name in variables if name not in covariance]:
        raise InputError(f"The observations' covariance has no matrix for {listing(absent)}.")
    ends = np.cumsum([variable.size for variable in variables.values()])
    blocks = []
    for (name, variable), end in zip(variables.items(), ends, strict=True):
        own = slice(end - variable.size, end)
        labels = (
            variable.get_index(variable.dims[0])
            if variable.ndim == 1
            else pd.Index(everything.take(own).labels)
        )
        blocks.append(_block(covariance[name], labels, present[own]))
    return np.asarray(block_diag(*blocks))


def _block(covariance: Any, labels: "pd.Index[Any]", present: Mask) -> Array:
    matrix = np.atleast_2d(np.asarray(covariance, float))
    table = covariance.to_pandas() if isinstance(covariance, xr.DataArray) else covariance
    if isinstance(table, pd.DataFrame) and not isinstance(table.index, pd.RangeIndex):
        rows, columns = (
            match_labels(axis, labels[present], "the covariance") for axis in table.axes
        )
        if (absent := (rows < 0) | (columns < 0)).any():
            raise InputError(
                f"The observations' covariance lacks {listing(labels[present][absent])}."
            )
        return matrix[np.ix_(rows, columns)]
    if matrix.shape == (len(present),) * 2:
        return matrix[np.ix_(present, present)]
    if matrix.shape != (expected := (int(present.sum()),) * 2):
        raise InputError(
            f"The observations' covariance must have the shape {expected}, not {matrix.shape}."
        )
    return matrix
