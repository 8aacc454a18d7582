"""Reading observed values and their errors, each in the order in which it was given."""

import logging
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.linalg import block_diag

from discframe.core.arrays import Array, Index, Mask
from discframe.core.errors import InputError, listing, require_share, unknown
from discframe.core.grid import Grid, PerOutput, match_labels
from discframe.core.layout import Layout

Values = xr.Dataset | xr.DataArray | pd.DataFrame | pd.Series | Mapping[str, Any]
Errors = PerOutput | pd.DataFrame | pd.Series
Variables = Mapping[str, xr.DataArray]

logger = logging.getLogger(__name__)

_FLOOR = (
    " A zero with no error can rule out every input. Give relative_sd together with an sd, such "
    "as the detection limit, or with sd=0 if the zero is exact."
)


def as_variables(values: Values) -> dict[str, xr.DataArray]:
    """Each observed variable as a DataArray of floats."""
    if isinstance(values, xr.DataArray | pd.Series):
        values = {"output" if values.name is None else str(values.name): values}
    if not isinstance(values, Mapping | pd.DataFrame):
        raise InputError(
            f"Observations need labels, which a {type(values).__name__} lacks: give an xarray "
            "Dataset, a pandas Series or DataFrame, or a dict by output name."
        )
    variables = {}
    for name, value in values.items():
        if not isinstance(value, xr.DataArray | pd.Series) and np.ndim(value):
            raise InputError(
                f"The observations of {name!r} need labels: give a DataArray, such as "
                "xr.DataArray(values, {'time': times})."
            )
        if isinstance(value, pd.Series) and None in value.index.names:
            raise InputError(
                f"The index of {name!r} has no name. Name it after the simulator's dimension, as "
                "in .rename_axis('time') or .set_index('time'). If it holds the outputs' names, "
                "give .to_dict()."
            )
        try:
            variables[str(name)] = _labelled(value).astype(float)
        except (TypeError, ValueError) as error:
            raise InputError(f"The observations of {name!r} must be numbers: {error}.") from None
    return variables


def _labelled(value: Any) -> xr.DataArray:
    """A DataArray, in which each level of a Series' index is a dimension."""
    if not isinstance(value, pd.Series):
        return xr.DataArray(value)
    numbers = value.astype(float)
    return numbers.to_xarray() if numbers.index.nlevels > 1 else xr.DataArray(numbers)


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


def spread_over(value: Errors, variables: Variables, what: str, default: float = np.nan) -> Array:
    """One number for each value of ``variables`` in turn; NaN where ``value`` lacks its label.

    A variable that ``value`` leaves out has the ``default``.
    """
    if isinstance(value, pd.DataFrame):
        value = as_variables(value)
    _require_known(value, variables, what)
    numbers = [np.empty(0)]
    for name, variable in variables.items():
        own: Any = value.get(name, default) if isinstance(value, Mapping) else value
        if isinstance(own, pd.Series) and None not in own.index.names:
            own = _labelled(own)
        if variable.ndim or np.ndim(own):
            numbers.append(Grid(variable.to_dataset(name=name)).spread({name: own}, what))
        else:
            numbers.append(np.array([own], float))
    return np.concatenate(numbers)


def independent_sd(
    sd: Errors | None, relative_sd: Errors | None, variables: Variables, seen: Layout, flat: Array
) -> Array:
    """sqrt(sd² + (relative_sd z)²) for the outputs ``seen``: the values in ``flat`` but its NaN."""
    present, what = ~np.isnan(flat), "the observations' "
    parts = {"sd": sd, "relative_sd": relative_sd}
    fixed, share = (
        spread_over({} if given is None else given, variables, what + name, 0)[present]
        for name, given in parts.items()
    )
    has_sd, has_share = (_given_for(given, variables)[present] for given in parts.values())
    refuse(fixed < 0, seen, "The observations' sd is negative")
    refuse(share < 0, seen, "The observations' relative_sd is negative")
    require_share(np.fmax.reduce(share, initial=0))
    total = np.hypot(fixed, share * flat[present])
    lacking = ~np.isfinite(total) | ~(has_sd | has_share)
    refuse(lacking, seen, "The observations' sd is missing or infinite")
    exact_zero = (total == 0) & (flat[present] == 0)
    refuse(exact_zero & (share > 0) & ~has_sd, seen, "relative_sd gives no error", _FLOOR)
    # The same slip, made by hand as sd=0.05 * values.
    doubtful = exact_zero & ~has_share & np.isin(seen.variables, seen.variables[total > 0])
    if doubtful.any():
        labels = listing(map(seen.grid.label, seen.cells[doubtful]), 4)
        logger.warning("Both the value and its sd are zero for %s.%s", labels, _FLOOR)
    return np.asarray(total)


def _given_for(errors: Errors | None, variables: Variables) -> Mask:
    """Whether ``errors`` says anything of each value's variable."""
    by_name = isinstance(errors, Mapping | pd.DataFrame)
    names: Any = errors if by_name else () if errors is None else variables
    sizes = [variable.size for variable in variables.values()]
    return np.repeat([name in names for name in variables], sizes)


def refuse(wrong: Mask, layout: Layout, problem: str, advice: str = "") -> None:
    """Refuse any outputs that are ``wrong``, and name the first few."""
    if wrong.any():
        labels = listing(map(layout.grid.label, layout.cells[wrong]), 4)
        raise InputError(f"{problem} for {labels}.{advice}")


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
