"""Writing tables that read back exactly, and files that are never seen half written."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from uuid import uuid4

import msgspec
import numpy as np
import pandas as pd
import xarray as xr

from discframe.core.arrays import chunks
from discframe.tables.source import File
from discframe.tables.text import guarded

_CELLS_AT_ONCE = 500_000
_NEEDS_QUOTES = re.compile(r'[,;|"\t\r\n]')


def write_table(path: File, table: pd.DataFrame | xr.Dataset) -> None:
    """Write CSV in UTF-8, without an index.

    Floats read back exactly. Text that a spreadsheet would take for a formula is written after
    an apostrophe, which the readers here remove.

    Args:
        path: The file, which is replaced only once the new one is whole.
        table: The columns, such as the inputs from ``HistoryMatch.ask``.
    """
    frame = table.to_dataframe() if isinstance(table, xr.Dataset) else table
    write_text(path, csv_lines(frame))


def write_text(path: File, parts: Iterable[str]) -> None:
    """Write text in UTF-8, replacing the file only once the new one is whole."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe cannot be replaced
        _write(Path(path), parts)
        return
    final = Path(path).resolve()
    partial = final.with_name(f".{uuid4().hex}.partial")
    try:
        _write(partial, parts)
        partial.replace(final)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def _write(path: Path, parts: Iterable[str]) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(parts)


def csv_lines(frame: pd.DataFrame) -> Iterator[str]:
    """The text of a table, in pieces."""
    yield ",".join(_quoted(str(name)) for name in frame.columns) + "\n"
    columns = [column.to_numpy() for _, column in frame.items()]
    for part in chunks(len(frame), max(_CELLS_AT_ONCE // len(columns), 1)):
        if cells := [_cells(column[part]) for column in columns if len(frame)]:
            yield "\n".join(map(",".join, zip(*cells, strict=True))) + "\n"


def _cells(values: "np.ndarray[Any, Any]") -> list[str]:
    if values.dtype.kind not in "fiu":
        return [_quoted(str(cell)) for cell in np.where(pd.isna(values), "", values.astype(object))]
    # This gives the same shortest exact digits as repr, six times as fast.
    cells = msgspec.json.encode(values.tolist()).decode()[1:-1].split(",")
    # Unlike repr, it spells out four leading zeros, which some readers count as digits.
    size = np.abs(values)
    for row in np.flatnonzero(~np.isfinite(values) | ((size >= 1e-5) & (size < 1e-4))).tolist():
        cells[row] = repr(values.item(row)).replace("nan", "")
    return cells


def _quoted(text: str) -> str:
    text = guarded(text)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
