"""Observed series: a table with a row a time, or netCDF."""

import logging
from collections.abc import Mapping, Sequence
from os import fspath
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from discframe.core.errors import InputError, listing, unknown
from discframe.core.observations import Observations
from discframe.tables.dates import dates
from discframe.tables.netcdf import is_netcdf, read_netcdf
from discframe.tables.source import File
from discframe.tables.table import Table
from discframe.tables.text import key, locate

logger = logging.getLogger(__name__)

_CLOCKS = ("time", "date", "datetime", "timestamp")
_USUAL_CODES = (-999, -999.9, -9999)


def read_observations(
    path: File,
    sd: float | str | Mapping[str, float | str] | None = None,
    *,
    relative_sd: float | Mapping[str, float] | None = None,
    missing: float | Sequence[float] | None = None,
    variables: Sequence[str] | Mapping[str, str] | None = None,
    dim: str = "time",
    column: str | None = None,
    date_format: str | None = None,
) -> Observations:
    """Read observations of outputs over time. An empty cell is a gap.

    Args:
        path: A table with a column of times or dates and a column for each variable; or netCDF.
        sd: The error, as a number or the name of a column: one for all variables, or one for
            each. By default it is in the column ``VARIABLE_sd``, or ``sd``.
        relative_sd: Error as a share of each value, such as 0.05. It adds to ``sd`` in quadrature.
            A value of zero needs an ``sd`` too.
        missing: The number or numbers that stand for a gap, such as -999.
        variables: The outputs that were observed, or the column that holds each. By default,
            every other column that has numbers.
        dim: The simulator's dimension along which a table's rows lie.
        column: The column that labels the rows; by default ``dim``, or one such as ``date``.
        date_format: How dates are written, such as ``"%d/%m/%Y"``, if that could be in doubt.
    """
    columns = dict(variables if isinstance(variables, Mapping) else {n: n for n in variables or ()})
    named = [name for each in (sd, relative_sd) if isinstance(each, Mapping) for name in each]
    errors = [e for e in (sd.values() if isinstance(sd, Mapping) else [sd]) if isinstance(e, str)]
    if is_netcdf(path):
        data = read_netcdf(path)
    else:
        wanted = list(dict.fromkeys([*(columns.values() or named), *errors]))
        data = _series(path, wanted, not columns, dim, column, date_format)
    try:
        if missing is not None:
            data = _without(data, missing)
        if not columns:
            held = map(str, data.data_vars)
            columns = {n: n for n in held if n not in errors and _is_observed(data, n)}
        for name in named:
            if name not in columns:
                raise InputError(f"In the sds, {unknown('variable', name, columns)}")
        values = {name: _variable(data, column) for name, column in columns.items()}
        if missing is None:
            _warn_of_codes(path, values)
        shares = {name: at for name in columns if (at := _own(relative_sd, name)) is not None}
        sds = {name: _sd(data, column, _own(sd, name)) for name, column in columns.items()}
        sds = {name: each for name, each in sds.items() if each is not None}
        for name, heading in columns.items():
            if name not in sds and name not in shares:
                raise InputError(
                    f"{name!r} has no sd. Give sd or relative_sd, or a column '{heading}_sd'. If "
                    "it is not an output, list those that are as variables."
                )
        return Observations(values, sds, relative_sd=shares)
    except InputError as error:
        raise InputError(f"{fspath(path)}: {error}") from None


def _series(
    path: File, names: list[str], every: bool, dim: str, column: str | None, date_format: str | None
) -> xr.Dataset:
    """The named columns, and their sds or else ``every`` other column, along ``dim``."""
    clocks = [column] if column else [n for n in dict.fromkeys([dim, *_CLOCKS]) if n not in names]
    numbers = list(dict.fromkeys([*names, *(f"{name}_sd" for name in names), "sd"]))
    words = clocks if date_format else []
    table = Table.read(path, [n for n in (*numbers, *clocks) if n not in words], words, rest=every)
    clock, *others = [name for name in clocks if name in table.columns] or clocks[:1]
    table.require([clock, *names])
    if others:
        raise InputError(
            f"{table.source.path} has the columns {listing([clock, *others])}. Name the one that "
            "labels the rows as column, and have it hold both the date and any time of day."
        )
    if date_format or not table.has_numbers(table.columns[clock]):
        labels = dates(table, clock, date_format)
    else:
        labels = table.finite_numbers(clock)
    places = {name: at for name, at in table.columns.items() if name != clock}
    if every:
        places |= table.with_numbers(table.others())
    if dim in places:
        raise InputError(f"{table.source.path} has another column {dim!r}. List the variables.")
    return xr.Dataset({n: (dim, table.numbers_at(at)) for n, at in places.items()}, {dim: labels})


def _is_observed(data: xr.Dataset, name: str) -> bool:
    bounds = {each.attrs.get("bounds") for each in data.coords.values()}
    is_sd = key(name).split()[-1:] == ["sd"]
    return data[name].dtype.kind in "iuf" and not is_sd and name not in bounds


def _own(given: Any, name: str) -> Any:
    return given.get(name) if isinstance(given, Mapping) else given


def _variable(data: xr.Dataset, name: str) -> xr.DataArray:
    if name not in data.data_vars:
        raise InputError(unknown("variable", name, list(map(str, data.data_vars))))
    return data[name]


def _sd(data: xr.Dataset, column: str, sd: Any) -> Any:
    """A number, a column of the file, or None."""
    held = list(map(str, data.data_vars))
    if sd is None:
        sd = next((held[at[0]] for at in locate([f"{column}_sd", "sd"], held).values()), None)
    return _variable(data, sd) if isinstance(sd, str) else sd


def _without(data: xr.Dataset, missing: float | Sequence[float]) -> xr.Dataset:
    """The data with NaN in place of each code for a gap."""
    if (codes := np.ravel(missing)).dtype.kind not in "iuf":
        raise InputError(f"missing must be a number or a list of numbers, not {missing!r}.")
    numeric = {name: each for name, each in data.data_vars.items() if each.dtype.kind in "iuf"}
    return data.assign({name: each.where(~_holds(each, codes)) for name, each in numeric.items()})


def _holds(variable: xr.DataArray, codes: ArrayLike) -> xr.DataArray:
    # In single precision, -999.9 is not quite the number that was asked for.
    return variable.isin(np.array(codes, np.float32 if variable.dtype == np.float32 else float))


def _warn_of_codes(path: File, values: Mapping[str, xr.DataArray]) -> None:
    for name, each in values.items():
        if (found := each.values[_holds(each, _USUAL_CODES).values]).size:
            message = "In %s, %r has the value %g. If that marks a gap, give it as missing."
            logger.warning(message, fspath(path), name, found[0])
