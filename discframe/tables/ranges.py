"""The table of inputs and their ranges."""

from typing import Any

import numpy as np

from discframe.core.errors import InputError
from discframe.core.parameter import Parameter
from discframe.core.space import ParameterSpace
from discframe.tables.source import File
from discframe.tables.table import Table
from discframe.tables.text import key

_SCALES = {"linear": "linear", "lin": "linear", "log": "log", "log10": "log", "logarithmic": "log"}
_INTEGER = {"float": False, "real": False, "continuous": False, "integer": True, "int": True}


def read_ranges(path: File) -> ParameterSpace:
    """Read the inputs' ranges.

    Args:
        path: A table with the columns ``name``, ``lower`` and ``upper``, and optionally ``scale``
            (linear or log) and ``type`` (float or integer).
    """
    table = Table.read(path, ["lower", "upper"], ["name", "scale", "type"])
    table.require(["name", "lower", "upper"])
    table.refuse_misspelt(["scale", "type"])
    lower, upper = table.finite_numbers("lower"), table.finite_numbers("upper")
    table.refuse_totals([lower, upper])
    scales = _choices(table, "scale", _SCALES, "linear", "log")
    integers = _choices(table, "type", _INTEGER, "float", "integer")
    parameters = {}
    for row, name in enumerate(table.labels("name")):
        if name in ("run", "point"):
            raise table.mistake(row, table.columns["name"], "is kept for ids. Rename this input")
        try:
            parameters[name] = Parameter(lower[row], upper[row], scales[row], integers[row])
        except InputError as error:
            raise table.mistake(row, None, f"for {name!r}, {error}") from None
    return ParameterSpace(parameters)


def _choices(
    table: Table, column: str, meanings: dict[str, Any], default: str, other: str
) -> list[Any]:
    words = [key(word) for word in table.words(column)]
    words = [default if word in ("", "na") else word for word in words]
    table.refuse(~np.isin(words, list(meanings)), column, f"must be {default} or {other}")
    return [meanings[word] for word in words]
