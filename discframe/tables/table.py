"""The one table reader, which every kind of file goes through."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
from attrs import frozen

from discframe.core.arrays import Array, Mask
from discframe.core.errors import InputError, listing
from discframe.tables.cells import evident_mark, parse
from discframe.tables.numbers import OTHER_MARK, TWO_WAYS, number, proves
from discframe.tables.source import File, Source
from discframe.tables.text import key, locate, tidy

logger = logging.getLogger(__name__)

_TOTAL = re.compile(r"\s*(grand )?(totals?|sum):?\s*", re.IGNORECASE)


@frozen(eq=False, repr=False)
class Table:
    """The rows of a file that are not empty, with the columns that were asked for by name.

    Attributes:
        source: The file.
        columns: The position of each name that was found.
        numeric: The positions of the columns that should hold numbers.
        cells: Columns by position, of text or else of numbers that needed no interpreting. The
            index counts the file's rows, from 1.
        mark: The decimal mark, if it was evident before the cells were read.
    """

    source: Source
    columns: dict[str, int]
    numeric: Collection[int]
    cells: pd.DataFrame
    mark: str | None

    @classmethod
    def read(
        cls, path: File, numbers: Sequence[str], words: Sequence[str] = (), *, rest: bool = False
    ) -> Self:
        """Read a file.

        Args:
            path: The file.
            numbers: Columns of numbers to look for. Any may be absent; see :meth:`require`.
            words: Columns of text to look for.
            rest: Whether the other columns may hold numbers too.
        """
        source = Source.read(path, [*numbers, *words])
        found = locate([*numbers, *words], source.header)
        for name, places in found.items():
            _refuse_repeat(source, name, places)
        columns = {name: places[0] for name, places in found.items()}
        numeric = set(range(len(source.header)) if rest else columns.values())
        numeric -= {columns.get(name) for name in words}
        mark = evident_mark(source)
        return cls(source, columns, numeric, parse(source, numeric, mark), mark)

    def __len__(self) -> int:
        return len(self.cells)

    def require(self, names: Sequence[str]) -> None:
        """Refuse a table that lacks any of these columns, or has no rows."""
        if absent := [name for name in names if name not in self.columns]:
            raise self.lacks(absent)
        if not len(self):
            raise InputError(f"{self.source.path} has a header, but no rows.")

    def lacks(self, names: Sequence[str]) -> InputError:
        """An error that names columns which are absent, and those which are there."""
        header = [repr(name[:60]) for name in self.source.header if name]
        return InputError(
            f"{self.source.path} has no column {listing(map(repr, names))}. "
            f"Its header, on line {self.source.line}, has: {listing(header, 40)}."
        )

    def others(self) -> dict[str, int]:
        """The position of each named column that was not asked for."""
        places: dict[str, list[int]] = {}
        asked = set(self.columns.values())
        for column, name in enumerate(self.source.header):
            if column not in asked and name and not re.fullmatch(r"Unnamed: [\d.]+|\.{3}\d+", name):
                places.setdefault(name, []).append(column)
                _refuse_repeat(self.source, name, places[name])
        return {name: columns[0] for name, columns in places.items()}

    def with_numbers(self, columns: Mapping[str, int]) -> dict[str, int]:
        """Those of ``columns`` that have any number, with a warning that names the rest."""
        kept = {name: at for name, at in columns.items() if self.has_numbers(at)}
        if skipped := [name for name in columns if name not in kept]:
            path = self.source.path
            logger.warning("In %s, these columns have no numbers: %s.", path, listing(skipped))
        return kept

    def refuse_misspelt(self, names: Sequence[str]) -> None:
        """Refuse a near miss of an optional column, which would otherwise be ignored."""
        absent = {key(name): name for name in names if name not in self.columns}
        for column, name in enumerate(self.source.header):
            close = get_close_matches(key(name), absent, n=1, cutoff=0.75)
            if close and column not in self.columns.values():
                raise InputError(
                    f"{self.source.path}, line {self.source.line}: the column {name!r} is not "
                    f"known. Did you mean {absent[close[0]]!r}? If not, rename it."
                )

    def refuse_totals(self, columns: Collection[Array]) -> None:
        """Refuse a last row that is labelled a total, and is the sum of each of ``columns``."""
        labelled = any(_TOTAL.fullmatch(str(cell)) for cell in self.cells.iloc[-1])
        sums = (np.isclose(each[-1], each[:-1].sum(), rtol=1e-2, atol=0) for each in columns)
        if columns and labelled and all(sums):
            raise self.mistake(len(self) - 1, None, "this is a row of totals. Remove it")

    def mistake(self, row: int, column: int | None, cause: str) -> InputError:
        """An error that names the line and, given a column, quotes the cell before the cause."""
        line, cells = next(islice(self.source.records(), self.cells.index[row] - 1, None))
        if column is not None:
            cell = cells[column].strip() if column < len(cells) else ""
            value = repr(cell[:60]) if cell else "the empty cell"
            cause = f"{value} in column {self.source.header[column]!r} {cause}"
        return InputError(f"{self.source.path}, line {line}: {cause.removesuffix('.')}.")

    def refuse(self, wrong: Mask, name: str, cause: str) -> None:
        """Refuse the first ``wrong`` row of a column."""
        if wrong.any():
            raise self.mistake(int(wrong.argmax()), self.columns.get(name), cause)

    def text(self, column: int) -> list[str]:
        """A column's cells as they stand."""
        cells = self.cells[column].to_numpy(object, na_value="")
        return list(map(str, cells))

    def words(self, name: str) -> list[str]:
        """A column of text, tidied; all empty if it is absent."""
        if name not in self.columns:
            return [""] * len(self)
        return [tidy(cell) for cell in self.text(self.columns[name])]

    def labels(self, name: str) -> list[str]:
        """A column whose text tells the rows apart."""
        labels = pd.Index(self.words(name))
        self.refuse(labels == "", name, "needs a value")
        self.refuse(labels.duplicated(), name, "is there twice, and each may have only one row")
        return labels.tolist()

    def numbers(self, name: str) -> Array:
        """A column of numbers, with NaN where it is empty or absent."""
        if name not in self.columns:
            return np.full(len(self), np.nan)
        return self.numbers_at(self.columns[name])

    def finite_numbers(self, name: str) -> Array:
        """A column that must have a finite number in every row."""
        values = self.numbers(name)
        self.refuse(~np.isfinite(values), name, "must be a finite number")
        return values

    def numbers_at(self, column: int, *, may_fail: bool = False) -> Array:
        """A column of numbers by position. If it ``may_fail``, signs of failure are infinite."""
        if column not in self._spelt:
            return self.cells[column].to_numpy(float)
        mark, cells = self._decimal_mark, self._spelt[column]
        values = [number(cell, mark, may_fail=may_fail) for cell in cells]
        if None in values:
            row = values.index(None)
            cause = "is not a number"
            if number(cells[row], OTHER_MARK[mark]) is not None:
                cause = f"mixes decimal marks: other numbers in this file use {mark!r}"
            raise self.mistake(row, column, cause)
        return np.array(values, float)

    def has_numbers(self, column: int) -> bool:
        """Whether any cell of a column is a finite number."""
        if column not in self._spelt:
            return bool(np.isfinite(self.numbers_at(column)).any())
        values = (number(cell, self._decimal_mark) for cell in self._spelt[column])
        return any(value is not None and np.isfinite(value) for value in values)

    @cached_property
    def _spelt(self) -> dict[int, list[str]]:
        """The text of the columns of numbers that need interpreting."""
        kinds = [dtype.kind for dtype in self.cells.dtypes]
        return {at: self.text(at) for at in sorted(self.numeric) if kinds[at] not in "fiu"}

    @cached_property
    def _decimal_mark(self) -> str:
        """The one mark of the whole file, in which 0,5 settles what 1,234 means."""
        if self.mark:
            return self.mark
        lines = "\n".join("\n".join(cells) for cells in self._spelt.values())
        commas = "," in lines
        if commas and proves(lines, ","):
            return ","
        # Semicolons come from the countries in which 1.234 is over a thousand.
        if (commas or self.source.separator == ";") and not proves(lines, "."):
            for column, cells in self._spelt.items():
                for row, cell in enumerate(cells):
                    if TWO_WAYS.fullmatch(cell):
                        whole, part = re.split("[.,]", cell.strip())
                        cause = f"could be {whole}{part} or {whole}.{part}0. Write one of those"
                        raise self.mistake(row, column, cause)
        return "."


def _refuse_repeat(source: Source, name: str, places: list[int]) -> None:
    if len(places) > 1:
        raise InputError(
            f"{source.path}, line {source.line}: columns {places[0] + 1} and {places[1] + 1} are "
            f"both named {name!r}. Remove or rename one."
        )
