"""Dates as people write them. Where a date could be read in two ways, nothing is guessed."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from discframe.core.errors import InputError
from discframe.tables.table import Table

_YEAR_LAST = r"^(?:[^\W\d]+\.?,? )?(\d\d?) ?[-./ ] ?(\d\d?) ?[-./ ] ?\d{4}"
# A parser fills in a year, a century or a month that is left out. These leave none out.
_WHOLE = re.compile(
    rf"{_YEAR_LAST}|^\d{{4}}([-./]\d\d?([-./]\d|$)|\d{{4}}T)|(?=.*\b\d{{4}}\b).*[a-z]{{3}}", re.I
)
_ADVICE = "Write dates as 2024-01-31, or give a date_format such as '%d/%m/%Y'"


def dates(table: Table, name: str, date_format: str | None = None) -> NDArray[Any]:
    """A column of dates, in UTC if they have time zones.

    Args:
        table: The table.
        name: The column.
        date_format: As for ``strptime``; by default, any spelling that has only one meaning.
    """
    cells = pd.Series(table.words(name), dtype=object)
    if date_format:
        try:
            parsed = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            raise InputError(f"The date_format {date_format!r} cannot be used: {error}.") from None
        table.refuse(parsed.isna().to_numpy(), name, f"is not a date of the form {date_format!r}")
    else:
        partial = np.array([not _WHOLE.match(cell) for cell in cells])
        table.refuse(partial, name, f"is neither a number nor a date with a full year. {_ADVICE}")
        cells = _month_first(table, name, cells)
        parsed = pd.to_datetime(cells, format="mixed", errors="coerce", utc=True)
        table.refuse(parsed.isna().to_numpy(), name, f"is not a date. {_ADVICE}")
    return parsed.dt.tz_localize(None).to_numpy()


def _month_first(table: Table, name: str, cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """The same dates, with the month first wherever the year is last."""
    first, second = cells.str.extract(_YEAR_LAST).to_numpy(float).T
    if (first > 12).any():
        table.refuse(second > 12, name, "has its month first, but another date has its day first")
        swapped = cells.str.replace(r"(\d+)(\D+)(\d+)", r"\3\2\1", n=1, regex=True)
        return cells.where(np.isnan(first), swapped)
    if not (second > 12).any():
        cause = "could have its day or its month first. Give date_format '%d/%m/%Y' or '%m/%d/%Y'"
        table.refuse(abs(first - second) > 0, name, f"{cause}, or write dates as 2024-01-31")
    return cells
