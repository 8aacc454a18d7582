"""Settings and coordinates as plain data, which a file or a request can hold."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from discframe.core.errors import InputError
from discframe.core.simulator import Simulator
from discframe.core.space import ParameterSpace

_STEPS = {"start", "stop", "step"}


class RunFailedError(Exception):
    """One run gave no outputs. It is no DiscframeError, since those stop the batch."""


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """One name or several."""
    return (names,) if isinstance(names, str) else tuple(names)


def as_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """The defaults, in which a table such as ``{"time": [0, 1], "values": 1.0}`` is a path."""
    return {name: _setting(name, default) for name, default in given.items()}


def _setting(name: str, default: Any) -> Any:
    try:
        if isinstance(default, Mapping):
            grid = as_grid({dim: labels for dim, labels in default.items() if dim != "values"})
            default = grid.copy(data=np.broadcast_to(default["values"], grid.shape).copy())
        if np.asarray(default).dtype.kind in "biufU":
            return default
    except (KeyError, TypeError, ValueError):
        pass  # reported below, together with objects of other kinds
    raise InputError(
        f"The setting {name!r} must be a number, text, an array, or a path such as "
        f"{{'time': [0, 1], 'values': [1.0, 1.0]}}, not {default!r:.60}."
    )


def as_grid(given: Mapping[str, Any]) -> xr.DataArray:
    """Zeros over the labels of each dimension.

    Scattered points are one dimension with a table of coordinates: ``{"well": {"x": x, "y": y}}``.
    """
    coords = {}
    for dim, labels in given.items():
        scattered = isinstance(labels, Mapping) and labels.keys() != _STEPS
        for name, values in as_coords(labels if scattered else {dim: labels}).items():
            coords[name] = dim, values
    sizes = xr.Dataset(coords=coords).sizes
    return xr.DataArray(np.zeros([sizes[dim] for dim in given]), coords, list(given))


def as_coords(given: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    """The labels of each dimension, which may be given as a table of start, stop and step."""
    return {dim: _labels(dim, labels) for dim, labels in given.items()}


def _labels(dim: str, labels: Any) -> NDArray[Any]:
    if isinstance(labels, Mapping) and labels.keys() == _STEPS:
        start, stop, step = labels["start"], labels["stop"], labels["step"]
        labels = start + step * np.arange(int((stop - start) / step + 1e-9) + 1 if step else 0)
    array = np.asarray(labels)
    if array.ndim != 1 or not array.size:
        raise InputError(
            f"In coords, {dim!r} must be a list of labels, or have a start, stop and step."
        )
    dates = pd.api.types.infer_dtype(array) in ("date", "datetime")
    return pd.to_datetime(array).to_numpy() if dates else array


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
    """The coordinates of each setting that is a path or a field, with dates as ISO 8601 text."""
    return {
        name: {str(key): _listed(default[key].values) for key in (*default.dims, *default.coords)}
        for name, default in settings.items()
        if isinstance(default, xr.DataArray)
    }


def _listed(labels: NDArray[Any]) -> Any:
    return (np.datetime_as_string(labels, "auto") if labels.dtype.kind == "M" else labels).tolist()


def described(simulator: Simulator) -> dict[str, Any]:
    """What a simulator declares, as part of its identity."""
    return {
        "settings": plain(simulator.settings, simulator.settings),
        "grids": grids(simulator.settings),
        "coords": {dim: list(map(str, np.ravel(each))) for dim, each in simulator.coords.items()},
        "stochastic": simulator.stochastic,
    }


def check_names(space: ParameterSpace, settings: Mapping[str, Any], *, stochastic: bool) -> None:
    """Refuse a name that would stand for two things."""
    for name in settings:
        if name in space.names:
            raise InputError(f"{name!r} is both an input and a setting.")
    if stochastic and "seed" in (*space, *settings):
        raise InputError("A stochastic simulator is given its seed. Rename your own 'seed'.")
