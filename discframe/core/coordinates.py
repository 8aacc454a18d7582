"""Grids and scattered points, from the plain ways of writing them."""

from collections.abc import Hashable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from discframe.core.errors import InputError

MOST_STEPS = 10**7

_STEPS = {"start", "stop", "step"}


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


def chosen_labels(dim: str, given: Any) -> NDArray[Any]:
    """The labels meant by one label, a list of them, or a table of start, stop and step."""
    if isinstance(given, Mapping):
        steps = {"step": 1, **given}
        if (
            steps.keys() == _STEPS
            and all(isinstance(each, Real) for each in steps.values())
            and steps["step"] > 0
            and 0 <= (steps["stop"] - steps["start"]) / steps["step"] <= MOST_STEPS
        ):
            return _labels(dim, steps)
    else:
        with suppress(ValueError):  # rows of unequal length
            labels = np.atleast_1d(given)
            plain = labels.dtype != object or all(
                isinstance(each, Hashable) for each in labels.flat
            )
            if labels.ndim == 1 and plain:
                return np.asarray(labels)
    raise InputError(
        f"Choose {dim} by a label, a list of labels, or a table of the numbers start, stop and "
        f"step that counts upwards, not {given!r:.60}."
    )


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
