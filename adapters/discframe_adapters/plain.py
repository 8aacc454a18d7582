"""Settings and coordinates as plain data, which a file or a request can hold."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from discframe.core.coordinates import as_coords as as_coords
from discframe.core.coordinates import as_grid
from discframe.core.errors import InputError
from discframe.core.simulator import Simulator
from discframe.core.space import ParameterSpace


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
    fields = {name: field.key for name, field in simulator.space.fields.items()}
    return ({"fields": fields} if fields else {}) | {
        "settings": plain(simulator.settings, simulator.settings),
        "grids": grids(simulator.settings),
        "coords": {dim: list(map(str, np.ravel(each))) for dim, each in simulator.coords.items()},
        "stochastic": simulator.stochastic,
    }


def for_model(space: ParameterSpace, values: Mapping[str, Any]) -> dict[str, Any]:
    """Inputs and settings, without the coefficients and variations that went into the fields."""
    spent = {*space, *space.variations} - {*space.arguments}
    return {name: value for name, value in values.items() if name not in spent}


def scalar_inputs(space: ParameterSpace) -> list[str]:
    """The inputs that are neither fields nor their coefficients."""
    return [name for name in space.arguments if name not in space.fields]


def check_names(space: ParameterSpace, settings: Mapping[str, Any], *, stochastic: bool) -> None:
    """Refuse a name that would stand for two things."""
    for name in settings:
        if name in (*space, *space.fields):
            raise InputError(f"{name!r} is both an input and a setting.")
    if stochastic and "seed" in (*space, *settings):
        raise InputError("A stochastic simulator is given its seed. Rename your own 'seed'.")
