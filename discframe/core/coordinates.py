"""Grids and scattered points, from the plain ways of writing them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from discframe.core.errors import InputError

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
