"""How objects show themselves, at a prompt and in a notebook."""

import reprlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from inspect import isroutine
from typing import Any

import attrs
import numpy as np
import pandas as pd
import xarray as xr

from discframe.core.errors import listing

MOST_ROWS = 24
SHOWN = slice(MOST_ROWS + 1)
"""The rows of a long table that are worth making: one more than is shown."""

_FIGURES = "{:.4g}".format
_MOST_LETTERS = 100


class Tabulated(ABC):
    """Shows itself as a heading and a table. Neither may need a run, or any long work."""

    __slots__ = ()

    @abstractmethod
    def _heading(self) -> str: ...

    @abstractmethod
    def _table(self) -> pd.DataFrame: ...

    def __repr__(self) -> str:
        table = self._table()
        lines = [f"<{self._heading()}>"]
        if len(table):
            lines.append(table.head(MOST_ROWS).to_string(float_format=_FIGURES))
        if len(table) > MOST_ROWS:
            lines.append("...")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return as_html(self._heading(), self._table())


def as_html(heading: str, table: pd.DataFrame, items: Iterable[str] = ()) -> str:
    """A heading, the start of a table and a list, in which all text stays text."""
    parts = [f"<p><strong>{escape(heading)}</strong></p>"]
    if len(table):
        parts.append(table.head(MOST_ROWS).to_html(float_format=_FIGURES, border=0, escape=True))
    if len(table) > MOST_ROWS:
        parts.append("<p>...</p>")
    if listed := "".join(f"<li>{escape(item)}</li>" for item in items):
        parts.append(f"<ol>{listed}</ol>")
    # These classes stop a notebook from reading dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Described:
    """Shows itself as the call that would make it, without defaults and with long values cut.

    An attrs subclass keeps this by passing ``repr=False``.
    """

    __slots__ = ()

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        given = ", ".join(f"{name}={brief(value)}" for name, value in _arguments(self))
        return f"{type(self).__name__}({given})"


def _arguments(made: Any) -> Iterator[tuple[str, Any]]:
    if not attrs.has(type(made)):
        state = getattr(made, "__dict__", {})
        yield from ((name, value) for name, value in state.items() if not name.startswith("_"))
        return
    for field in attrs.fields(type(made)):
        if field.init and field.repr and not _is_default(value := getattr(made, field.name), field):
            yield field.alias, value


def _is_default(value: Any, field: Any) -> bool:
    default = field.default
    if hasattr(default, "factory"):
        default = attrs.NOTHING if default.takes_self else default.factory()
    if default is None and isinstance(value, Mapping | tuple):
        return not value  # as a converter leaves it
    # Text is compared, since arrays and many objects have no plain equality.
    return default is not attrs.NOTHING and brief(value) == brief(default)


def brief(value: Any) -> str:
    """Any value on one line, with no address and few of its elements."""
    match value:
        case Described() if type(value).__repr__ is Described.__repr__:
            return repr(value)
        case Tabulated():
            return f"<{value._heading()}>"
        case np.ndarray() | np.generic() if value.size <= 6:
            return brief(value.tolist())
        case xr.Dataset():
            return f"<Dataset of {listing(value, 4)}>"
        case np.ndarray() | xr.DataArray() | pd.Series() | pd.DataFrame() | pd.Index():
            return f"<{type(value).__name__} of shape {value.shape}>"
        case Mapping():
            pairs = (f"{brief(key)}: {brief(each)}" for key, each in value.items())
            return "{" + (listing(pairs) if value else "") + "}"
        case list() | tuple():
            return f"[{listing(map(brief, value), 12) if value else ''}]"
        case _ if isroutine(value) or isinstance(value, type):
            return str(getattr(value, "__name__", "<function>"))
        case _ if type(value).__module__.startswith("scipy.stats") and hasattr(value, "kwds"):
            named = (f"{name}={brief(each)}" for name, each in value.kwds.items())
            return f"{value.dist.name}({', '.join([*map(brief, value.args), *named])})"
    line = repr(value).partition("\n")[0]
    if " at 0x" in line:
        return f"<{type(value).__name__}>"
    return line if len(line) <= _MOST_LETTERS else f"{line[:_MOST_LETTERS]}..."
