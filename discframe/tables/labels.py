"""From names such as ``mass[time=4]`` back to labelled arrays."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd
import xarray as xr

from discframe.core.errors import InputError

_LABELLED = re.compile(r"(.+?)\s*\[([^=,]+=[^=,]+(?:,[^=,]+=[^=,]+)*)\]")


def gathered(values: Mapping[Any, Any]) -> dict[str, Any]:
    """The same values, with those of each labelled variable in one DataArray.

    Args:
        values: A number, or a DataArray along ``run``, for each name.
    """
    groups: dict[str, list[tuple[dict[str, str], Any]]] = {}
    for name, value in values.items():
        if found := _LABELLED.fullmatch(name):
            pairs = (pair.split("=") for pair in found[2].split(","))
            name, at = found[1], {dim.strip(): label.strip() for dim, label in pairs}
        else:
            at = {}
        groups.setdefault(name, []).append((at, value))
    return {name: _array(name, cells) for name, cells in groups.items()}


def _array(name: str, cells: list[tuple[dict[str, str], Any]]) -> Any:
    if len({frozenset(at) for at, _ in cells}) > 1:
        raise InputError(f"The values of {name!r} must all be labelled by the same dimensions.")
    if not (dims := list(cells[0][0])):
        return cells[0][1]
    labels = [_typed([at[dim] for at, _ in cells]) for dim in dims]
    index = pd.MultiIndex.from_arrays(labels, names=dims)
    if index.has_duplicates:
        raise InputError(f"Two values of {name!r} have the same labels. Remove one.")
    stacked = xr.concat([xr.DataArray(value) for _, value in cells], "_cell")
    return stacked.assign_coords(xr.Coordinates.from_pandas_multiindex(index, "_cell")).unstack()


def _typed(labels: list[str]) -> Any:
    with suppress(ValueError):
        return pd.to_numeric(labels)
    with suppress(ValueError):
        return pd.to_datetime(labels, format="ISO8601")
    return labels
