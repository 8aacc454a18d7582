"""Inputs and parameters that a model takes as arrays, so that they can vary over a grid."""

from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
import xarray as xr
from attrs import frozen

from discframe.core.coordinates import as_grid
from discframe.core.errors import InputError, unknown


@frozen(eq=False)
class Varying:
    """Gives the model ``NAME x variation.NAME + offset.NAME`` in place of each name.

    Attributes:
        grids: For each name, zeros on its grid.
    """

    grids: Mapping[str, xr.DataArray]

    @classmethod
    def of(
        cls,
        declared: Mapping[str, Any],
        inputs: Collection[str],
        settings: Mapping[str, Any],
        coords: Mapping[str, Any],
    ) -> Self:
        """Read a simulator's ``varying``, in which a grid may be just names from ``coords``."""
        if not isinstance(declared, Mapping):
            raise InputError(
                f"varying must give each name a grid, as in {{'rate': {{'time': times}}}}, not "
                f"{declared!r:.60}."
            )
        grids = {}
        for name, given in declared.items():
            if name not in inputs and name not in settings:
                raise InputError(f"In varying, {unknown('name', name, [*inputs, *settings])}")
            grids[name] = _grid(name, given, coords)
            default = np.asarray(settings.get(name, 0.0))
            if default.dtype.kind not in "iuf" or default.shape not in ((), grids[name].shape):
                raise InputError(
                    f"In varying, {name!r} needs a default that is one number, or has its grid's "
                    f"shape {grids[name].shape}."
                )
        return cls(grids)

    @property
    def settings(self) -> dict[str, xr.DataArray]:
        """The factor and the offset of each name, at the defaults that change nothing."""
        return {
            f"{role}.{name}": grid + neutral
            for name, grid in self.grids.items()
            for role, neutral in (("variation", 1), ("offset", 0))
        }

    def apply(
        self, values: Mapping[str, Any], defaults: Mapping[str, Any], runs: int | None = None
    ) -> dict[str, Any]:
        """The values, with each that varies spread over its grid, and without its two settings.

        Args:
            values: The inputs and settings of one call.
            defaults: The simulator's settings.
            runs: In a vectorised call, how many. They lead the axes of all but the defaults.
        """
        applied = dict(values)
        for name, grid in self.grids.items():
            value = np.asarray(values[name])
            if runs is not None and value.ndim == 1 and values[name] is not defaults.get(name):
                value = value.reshape(runs, *[1] * grid.ndim)
            for setting, combine in (
                (f"variation.{name}", np.multiply),
                (f"offset.{name}", np.add),
            ):
                if (change := applied.pop(setting)) is not defaults[setting]:
                    value = combine(value, change)
            shape = grid.shape if runs is None else (runs, *grid.shape)
            applied[name] = np.broadcast_to(value, shape).copy()[()]
        return applied


def _grid(name: str, given: Any, coords: Mapping[str, Any]) -> xr.DataArray:
    if isinstance(given, xr.DataArray):
        return xr.zeros_like(given, float)
    try:
        if not isinstance(given, Mapping):
            dims = [given] if isinstance(given, str) else list(given)
            given = {dim: coords[dim] for dim in dims}
        return as_grid(given)
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"In varying, the grid of {name!r} must be labels by dimension, such as "
            f"{{'time': [0, 1, 2]}}, or the name of one of coords, not {given!r:.60}."
        ) from None
