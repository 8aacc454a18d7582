"""Numbers and lists in prose."""

from collections.abc import Iterable
from math import floor, isfinite, log10

import numpy as np

_NONE = "\N{EN DASH}"


def series(words: Iterable[str]) -> str:
    """One or more words, as "a, b and c"."""
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def percent(share: float | None, digits: int = 3) -> str:
    """A share, however small, as a percentage."""
    if share is None:
        return _NONE
    return f"{np.format_float_positional(100 * share, digits, fractional=False, trim='-')}%"


def span(lower: float, upper: float) -> str:
    """An interval."""
    return f"{lower:.4g} to {upper:.4g}"


def plus_or_minus(mean: float, sd: float) -> str:
    """A mean and its sd, both to the place of the sd's second figure."""
    if not isfinite(mean + sd) or not 1e-6 <= sd < 1e9 or sd < 1e-9 * abs(mean):
        return f"{figure(mean)} ± {sd:.2g}"
    places = 1 - floor(log10(sd))
    return " ± ".join(f"{round(each, places):z,.{max(places, 0)}f}" for each in (mean, sd))


def figure(value: float | None) -> str:
    """A number for a table."""
    return _NONE if value is None or not isfinite(value) else f"{value:.5g}"
