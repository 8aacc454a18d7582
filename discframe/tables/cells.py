"""From a table's text to its grid of cells."""

import re
from collections.abc import Collection
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

from discframe.core.errors import InputError
from discframe.tables.numbers import OTHER_MARK, proves
from discframe.tables.source import Source

_QUOTED_COMMA = re.compile(r'"[^",\n]*\d,\d')
_SAMPLE = 100_000

# From pandas 3.1 every float is read exactly, and asking for that is deprecated.
_OLDER = tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1)
_EXACT: dict[str, Any] = {"float_precision": "round_trip"} if _OLDER else {}


def evident_mark(source: Source) -> str | None:
    """The decimal mark, if there is no need to look at each number to be sure of it."""
    separator, body = source.separator, source.body
    if separator == ",":
        return None if '"' in body and _QUOTED_COMMA.search(body) else "."
    if separator != ";" and "," not in body:
        return "."
    first_cells = body[:_SAMPLE].rpartition("\n")[0].replace(separator, "\n")
    marks = (mark for mark, other in OTHER_MARK.items() if other not in body)
    return next((mark for mark in marks if proves(first_cells, mark)), None)


def parse(source: Source, numeric: Collection[int], mark: str | None) -> pd.DataFrame:
    """The rows that are not empty, as text.

    If the decimal ``mark`` is known, each ``numeric`` column of plain numbers is converted.
    """
    separator, width = source.separator, len(source.header)
    # A first row of empty cells fixes the width, with one to spare for a trailing separator.
    first = separator.join(['""'] * (width + 1))
    try:
        cells: pd.DataFrame = pd.read_csv(
            BytesIO(f"{first}\n{source.body}".encode()),
            sep=separator,
            header=None,
            decimal=mark or ".",
            dtype={at: object for at in range(width + 1) if not (mark and at in numeric)},
            keep_default_na=False,
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
            **_EXACT,
        )
    except pd.errors.ParserError:
        raise _malformed(source) from None
    if cells[width].notna().any():
        raise _malformed(source)
    del cells[width]
    # A line of tabs, in a table without them, is as empty as a line of spaces.
    if cells[0].dtype.kind == "O":
        cells[0] = cells[0].mask(np.array([str(cell).isspace() for cell in cells[0].tolist()]))
    return cells.dropna(how="all")


def _malformed(source: Source) -> InputError:
    line, width = source.line, len(source.header)
    for line, cells in source.records():
        if len(cells) > width + 1 or any(cells[width:]):
            hint = " Numbers with commas need quotes, or semicolons between the columns."
            return InputError(
                f"{source.path}, line {line}: there are {len(cells)} cells, but the header on "
                f"line {source.line} has {width}.{hint * (source.separator == ',')}"
            )
    return InputError(f"{source.path}, line {line}: a quote is opened and never closed.")
