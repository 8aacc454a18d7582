"""Reading runs that were made elsewhere, from a Dataset or a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from discframe.core.arrays import Array
from discframe.core.errors import InputError, listing
from discframe.core.layout import Layout
from discframe.core.masks import unmasked
from discframe.core.space import ParameterSpace


def read_runs(
    space: ParameterSpace, data: xr.Dataset | pd.DataFrame | Mapping[str, Any]
) -> tuple[Layout, Array, Array]:
    """The outputs' layout, the inputs (runs, inputs) and the outputs (runs, outputs)."""
    inputs = space.array(data)
    if not isinstance(data, xr.Dataset):
        data = xr.Dataset(
            {
                str(name): ("run", np.asarray(column))
                for name, column in data.items()
                if name != "run"
            }
        )
    dims = {str(dim) for name in space for dim in data[name].dims}
    if len(dims) != 1:
        raise InputError(f"The inputs must lie along one dimension, not: {listing(dims)}.")
    dim = dims.pop()
    outputs = data.drop_vars([*space, *(name for name in data.coords if dim in data[name].dims)])
    outputs = outputs[[name for name in outputs if dim in outputs[name].dims]]
    if not outputs or not len(inputs):
        raise InputError("The runs have no outputs." if len(inputs) else "There are no runs.")
    if text := [name for name in outputs if outputs[name].dtype.kind not in "biuf"]:
        raise InputError(f"The outputs {listing(text)} are not numbers.")
    example = outputs.isel({dim: 0}, drop=True).copy(deep=True)  # a view would hold every run
    layout = unmasked(Layout.of(example), outputs, dim)
    return layout, inputs, layout.flatten(outputs, dim)
