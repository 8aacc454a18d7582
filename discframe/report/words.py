"""Numbers and lists in prose."""

from collections.abc import Iterable
from math import isfinite

_NONE = "\N{EN DASH}"


def series(words: Iterable[str]) -> str:
    """One or more words, as "a, b and c"."""
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def percent(share: float | None, digits: int = 3) -> str:
    """A share, however small, as a percentage."""
    return _NONE if share is None else f"{float(f'{100 * share:.{digits}g}'):g}%"


def figure(value: float | None) -> str:
    """A number for a table."""
    return _NONE if value is None or not isfinite(value) else f"{value:.5g}"
