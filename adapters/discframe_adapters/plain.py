"""Settings and coordinates as plain data, which a file or a request can hold."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from discframe.core.coordinates import as_grid
from discframe.core.errors import InputError
from discframe.core.simulator import Simulator


def as_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults, with each Series, or ``{"time": [0, 1], "values": 1}``, as a DataArray."""
    return {name: _setting(name, default) for name, default in given.items()}


def _setting(name: str, default: Any) -> Any:
    try:
        if isinstance(default, pd.Series):
            default = {"time": default.index.values, "values": default.to_numpy()}
        if isinstance(default, Mapping):
            grid = as_grid({dim: labels for dim, labels in default.items() if dim != "values"})
            default = grid.copy(data=np.broadcast_to(default["values"], grid.shape).copy())
        if np.asarray(default).dtype.kind in "biufU":
            return default
    except (KeyError, TypeError, ValueError):
        pass  # reported below, together with objects of other kinds
    raise InputError(
        f"The setting {name!r} must be a number, text, an array, or a series such as "
        f"{{'time': [0, 1], 'values': [1.0, 1.0]}}, not {default!r:.60}."
    )


def is_series(value: object) -> bool:
    """Whether it is a DataArray along ``time``."""
    return isinstance(value, xr.DataArray) and "time" in value.dims


def require_series(name: str, series: Any) -> None:
    """Refuse a forcing that has no times, or has gaps."""
    if not is_series(series):
        raise InputError(
            f"{name!r} needs a coordinate time. Give a pandas Series, a DataArray along time, or "
            "{'time': [...], 'values': [...]}."
        )
    if series.isnull().any():
        raise InputError(f"{name!r} has missing values. Fill them in, or drop their times.")


def plain(settings: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Python's own numbers, text and lists. Whole draws of an integer setting stay integers."""
    values = {}
    for name, value in settings.items():
        array, kind = np.asarray(value), np.asarray(defaults[name]).dtype
        if kind.kind in "bif" and array.dtype.kind in "bif":
            with np.errstate(invalid="ignore"):
                cast = array.astype(kind)
            array = cast if np.array_equal(cast, array) else array
        values[name] = array.tolist()
    return values


def grids(settings: Mapping[str, Any]) -> dict[str, dict[str, list[Any]]]:
    """The coordinates of each setting that is a series or a field, with dates as ISO 8601 text."""
    return {
        name: {str(key): _listed(default[key].values) for key in (*default.dims, *default.coords)}
        for name, default in settings.items()
        if isinstance(default, xr.DataArray)
    }


def _listed(labels: NDArray[Any]) -> Any:
    return (np.datetime_as_string(labels, "auto") if labels.dtype.kind == "M" else labels).tolist()


def described(simulator: Simulator) -> dict[str, Any]:
    """What a simulator declares, as part of its identity."""
    fields = {name: field.key for name, field in simulator.space.fields.items()}
    return ({"fields": fields} if fields else {}) | {
        "settings": plain(simulator.settings, simulator.settings),
        "grids": grids(simulator.settings),
        "coords": {dim: list(map(str, np.ravel(each))) for dim, each in simulator.coords.items()},
        "stochastic": simulator.stochastic,
    }
