"""Cells of a field that are no output at all."""

import numpy as np
import xarray as xr

from discframe.core.errors import InputError
from discframe.core.layout import Layout


def unmasked(layout: Layout, outputs: xr.Dataset, dim: str) -> Layout:
    """The layout without the cells of a field that no run has."""
    kept = []
    for name, cells in layout.grid.cells.items():
        values = outputs[name].transpose(dim, ...).values.reshape(outputs.sizes[dim], -1)
        somewhere = ~np.isnan(np.fmax.reduce(values).astype(float))
        kept.append(somewhere | ~somewhere.any())
        gaps = (
            [np.isnan(run[somewhere].astype(float)).mean() for run in values]
            if somewhere.any()
            else [0]
        )
        # One run that stops short has failed, but so many with a few gaps have not.
        if cells.ndim > 1 and np.mean([0 < share < 1 for share in gaps]) > 0.5:
            raise InputError(masks_differ(name))
    return Layout.of(layout.grid.template, np.flatnonzero(~np.concatenate(kept)))


def masks_differ(name: str) -> str:
    """Say that runs have values in different cells of a field, and what to do."""
    return (
        f"The mask of {name!r} differs between runs. Fill the cells that come and go, such as dry "
        "ones, with a value that means so; or mask every cell that any run lacks."
    )
