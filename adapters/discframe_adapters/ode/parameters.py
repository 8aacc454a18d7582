"""What an ODE's ``rates`` is given for each parameter, as time goes by."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.interpolate import CubicSpline

from discframe.core.arrays import Array, Index
from discframe.core.field_parameter import FieldParameter

Path = Callable[[Index], Callable[[Array], Array]]
"""Given some runs, a function from the time of each to a value (..., runs)."""

Clock = Callable[[Any], Array]
"""Turns labels of time into the numbers that ``rates`` sees."""


def varied(
    name: str, given: Mapping[str, Array], defaults: Mapping[str, Any], clock: Clock, *, held: bool
) -> Path | None:
    """The path of value x ``variation.NAME`` + ``offset.NAME``; None if it is a plain constant.

    Args:
        name: The parameter.
        given: The inputs and the changed settings, with runs first.
        defaults: The simulator's settings.
        clock: Reads a grid's times.
        held: Whether a series keeps each value until its next time.
    """
    default, grid = defaults.get(name), defaults.get(f"variation.{name}")
    if isinstance(default, xr.DataArray):
        return _path(default, given.get(name), clock, degree=0 if held else 1)
    if grid is not None and isinstance(grid.attrs.get("field"), FieldParameter):
        return _path(grid, given[name], clock, degree=3)
    factor, offset = (
        _path(defaults[setting], given[setting], clock, degree=3) if setting in given else None
        for setting in (f"variation.{name}", f"offset.{name}")
    )
    shape = () if grid is None else [size for dim, size in grid.sizes.items() if dim != "time"]
    if not (factor or offset or shape):
        return None
    # Runs go last, as in ``state``, so that a parameter with a value a state broadcasts.
    steady = np.moveaxis(given[name], 0, -1) if name in given else np.asarray(default)[..., None]

    def bound(runs: Index) -> Callable[[Array], Array]:
        own = steady.take(runs, axis=-1) if name in given else steady
        factor_at, offset_at = factor and factor(runs), offset and offset(runs)

        def at(time: Array) -> Array:
            value = own * factor_at(time) if factor_at else own
            value = value + offset_at(time) if offset_at else value
            return np.broadcast_to(value, (*shape, len(runs))) if shape else value

        return at

    return bound


def _path(grid: xr.DataArray, drawn: Array | None, clock: Clock, *, degree: int) -> Path:
    """Interpolates the drawn values in time, or else the grid's own, which all runs share."""
    values, stride = (grid.values[None], 0) if drawn is None else (drawn, 1)
    if "time" not in grid.dims:
        return lambda runs: partial(_steady, np.moveaxis(values[runs * stride], 0, -1))
    knots, values = clock(grid["time"].values), np.moveaxis(values, 1 + grid.dims.index("time"), 0)
    steps = np.diff(knots)
    if degree == 3:
        pieces = CubicSpline(knots, values).c
    elif degree == 0:
        pieces = values[None, :-1]
    else:
        slopes = (np.diff(values, axis=0).T / steps).T
        pieces = np.stack([slopes, values[:-1]])
    # As (run and interval, the other axes reversed, power), for one gather a call.
    pieces = np.moveaxis(pieces.T, -3, 0)
    pieces = np.moveaxis(pieces, -2, 1).reshape(-1, *pieces.shape[1:-2], pieces.shape[-1])
    # Division is quicker than a search, but its rounding could land on the wrong side of a jump.
    even = degree > 0 and np.ptp(steps) < 1e-9 * steps[0]

    def at(first: Index, time: Array) -> Array:
        after = (time - knots[0]) / steps[0] if even else knots[1:].searchsorted(time, "right")
        interval = np.minimum(after.astype(int), len(steps) - 1)
        value, *lower = pieces.take(first + interval, axis=0).T
        since = time - knots[interval]
        for coefficient in lower:
            value = value * since + coefficient
        return np.asarray(value)

    return lambda runs: partial(at, runs * stride * len(steps))


def _steady(values: Array, _: Array) -> Array:
    return values
