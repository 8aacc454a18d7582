"""Reading a core, or a stack of them, from a table."""

from typing import Literal

import numpy as np
import xarray as xr

from discframe.core.errors import InputError
from discframe.core.observations import Observations
from discframe.tables.source import File
from discframe.tables.table import Table

_COLUMNS = {"age": "age_ka", "depth": "depth_m"}


def read_core(
    path: File,
    along: Literal["age", "depth"] = "age",
    *,
    column: str = "d18o",
    oldest: float = np.inf,
    date: tuple[float, float] | None = None,
) -> Observations:
    """Read d18O against age, for a climate model, or against depth, for an :class:`AgeModel`.

    Args:
        path: A table with ``age_ka`` or ``depth_m``, and d18O per mil. Empty values are gaps.
        along: Which of the two to use.
        column: The name of the column of d18O.
        oldest: Rows whose ``age_ka`` is more than this are left out.
        date: Along depth, the age of the deepest row and its sd, in ka, such as ``(780, 2)``.
    """
    if along not in _COLUMNS or (date is not None and along != "depth"):
        raise InputError('along must be "age" or "depth", and only "depth" takes a date.')
    if date is not None and (np.shape(date) != (2,) or not date[1] > 0):
        raise InputError(f"date must be an age and its sd in ka, such as (780, 2), not {date!r}.")
    needed = list(dict.fromkeys([_COLUMNS[along], column, *["age_ka"] * (oldest < np.inf)]))
    table = Table.read(path, needed)
    table.require(needed)
    places, values = table.numbers(_COLUMNS[along]), table.numbers(column)
    for name in set(needed) - {column}:
        table.refuse(
            ~np.isnan(values) & ~np.isfinite(table.numbers(name)), name, "must be a number"
        )
    # Codes for a missing value, such as -999, are far outside any sediment's d18O.
    table.refuse(np.abs(values) > 90, column, "is no d18O. Leave a missing value empty")
    within = np.isfinite(places) & ~(table.numbers("age_ka") > oldest)
    kept = within & ~np.isnan(values)
    if not kept.any():
        raise InputError(
            f"{table.source.path} has no {column}{f' to {oldest:g} ka' * (oldest < np.inf)}."
        )
    d18o = xr.DataArray(values[kept], {along: places[kept]}, along).sortby(along)
    if date is None:
        return Observations({"d18o": d18o}, sd=0)
    dated = xr.DataArray([date[0]], {along: [places[within].max()]}, along)
    return Observations({"d18o": d18o, "date": dated}, sd={"d18o": 0, "date": date[1]})
