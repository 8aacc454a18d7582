"""From a file to its header and the text below it."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import StringIO
from itertools import islice
from os import PathLike, fspath
from pathlib import Path
from typing import Self

from attrs import field, frozen
from bs4.dammit import UnicodeDammit

from discframe.core.errors import InputError
from discframe.tables.text import locate, tidy

File = str | PathLike[str]

MOST_BYTES = 500 * 10**6
MOST_TITLE_LINES = 100

# Tried in order if there is no byte-order mark. Statistical guesses fail on tables of numbers.
_ENCODINGS = ["utf-8", "windows-1252"]
_SEPARATORS = "\t;,| "  # those least likely to be part of a name come first
_ONE_COLUMN = "\x1f"
_LINE = re.compile(r"^.*", re.MULTILINE)
_PLAIN_NUMBERS = re.compile(rf"(?=.*\d)(?:[-+.0-9{_SEPARATORS}]+|(?<=\d)[eE])++")


@frozen
class Source:
    """A table's text.

    Attributes:
        path: The file, as the user named it.
        line: The line of the header, from 1.
        header: The name of each column; empty if it has none.
        separator: What parts the cells.
        body: The lines below the header.
    """

    path: str
    line: int
    header: tuple[str, ...]
    separator: str
    body: str = field(repr=False)

    @classmethod
    def read(cls, path: File, names: Sequence[str]) -> Self:
        """Read a file, whose header is the first line that has the most of ``names``."""
        text = _text(path)
        lines = [line[0] for line in islice(_LINE.finditer(text), MOST_TITLE_LINES + 1)]
        at, separator, header = _header(lines[:MOST_TITLE_LINES], names)
        if at + 1 < len(lines) and _has_row_name(lines[at + 1], separator, len(header)):
            header = ["", *header]
        start = sum(len(line) + 1 for line in lines[: at + 1])
        return cls(fspath(path), at + 1, tuple(header), separator, text[start:])

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """The line and the cells of each row. This is slow, and serves to explain mistakes."""
        reader = csv.reader(StringIO(self.body), delimiter=self.separator, skipinitialspace=True)
        line = self.line + 1
        try:
            for cells in reader:
                yield line, cells
                line = self.line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.path}, line {line}: {error}. Is a quote open?") from None


def _text(path: File) -> str:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {fspath(path)}: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise InputError(f"{fspath(path)} is over the limit of {MOST_BYTES // 10**6} MB a table.")
    text = UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup if data else ""
    if text is None or "\0" in text:
        raise InputError(f"{fspath(path)} is not a table in plain text. Save it as CSV UTF-8.")
    if not text or text.isspace():
        raise InputError(f"{fspath(path)} is empty.")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _header(lines: Sequence[str], names: Sequence[str]) -> tuple[int, str, list[str]]:
    """The position, the separator and the cells of the line that is most like a header."""
    # Splitting is slow, and a row of numbers below another is surely data.
    plain = [bool(_PLAIN_NUMBERS.fullmatch(line)) for line in lines]
    heads = [
        (at, *_split(line, names))
        for at, line in enumerate(lines)
        if not (at and plain[at - 1] and plain[at])
    ]
    # A title that mentions a name has it as a cell only when it is split at spaces.
    ranks = [(len(locate(names, cells)), any(cells), by != " ") for _, by, cells in heads]
    return heads[ranks.index(max(ranks))]


def _split(line: str, names: Sequence[str]) -> tuple[str, list[str]]:
    """The separator and the cells of a line, if it were the header."""
    line = line.removeprefix("# ")  # as numpy.savetxt writes a header
    sniffer, separator = csv.Sniffer(), _ONE_COLUMN
    sniffer.preferred = list(_SEPARATORS)
    if not locate(names, [tidy(line).strip('"')]):
        with suppress(csv.Error):  # there is no separator, so there is one column
            separator = sniffer.sniff(line[:1000], _SEPARATORS).delimiter
    return separator, [tidy(cell) for cell in _cells(line, separator)]


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell far too long to be a name
        return []


def _has_row_name(line: str, separator: str, width: int) -> bool:
    """Whether a first row is as R's write.table makes it, which gives row names no heading."""
    cells = _cells(line, separator)
    # Among commas, a bare 1 could as well be the start of 1,5.
    named = line.startswith('"') or (separator != "," and cells[:1] == ["1"])
    return named and len(cells) == width + 1 and bool(cells[-1])
