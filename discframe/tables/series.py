"""One series from a table, such as the forcing of a model."""

import numpy as np
import xarray as xr

from discframe.tables.dates import dates
from discframe.tables.source import File
from discframe.tables.table import Table


def read_series(
    file: File,
    column: str,
    *,
    dim: str = "time",
    along: str | None = None,
    date_format: str | None = None,
) -> xr.DataArray:
    """Read a series that has no gaps, for a simulator's ``settings`` or ``forcing``.

    Args:
        file: A table with a row a time, in order.
        column: The column of values.
        dim: The simulator's dimension along which the rows lie.
        along: The column of times or dates; by default, ``dim``.
        date_format: How dates are written, such as ``"%d/%m/%Y"``, if that could be in doubt.
    """
    clock = along or dim
    numbers, words = ([column], [clock]) if date_format else ([column, clock], [])
    table = Table.read(file, numbers, words)
    table.require([clock, column])
    if date_format or not table.has_numbers(table.columns[clock]):
        labels = np.asarray(dates(table, clock, date_format))
    else:
        labels = table.finite_numbers(clock)
        # A program that is given its times may need 3, and not 3.0.
        labels = (
            labels.astype(int) if (labels == labels.clip(-1e15, 1e15).round()).all() else labels
        )
    table.refuse(np.append(False, labels[1:] <= labels[:-1]), clock, "is not after the row above")
    return xr.DataArray(table.finite_numbers(column), {dim: labels}, [dim])
