"""Cells of a field that are no output at all."""

import numpy as np
import xarray as xr

from discframe.core.arrays import WORKING_VALUES, chunks
from discframe.core.errors import InputError
from discframe.core.layout import Layout


def unmasked(layout: Layout, outputs: xr.Dataset, dim: str) -> Layout:
    """The layout without the cells of a field that no run has."""
    kept = []
    for name in layout.grid.cells:
        values = outputs[name].transpose(dim, ...).values.reshape(outputs.sizes[dim], -1)
        somewhere = ~np.isnan(np.fmax.reduce(values).astype(float))
        kept.append(somewhere | ~somewhere.any())
        # A run that stops short has failed, and so has the odd one with a hole. Many have not.
        parts = chunks(len(values), WORKING_VALUES // values.shape[1])
        gaps = (np.isnan(values[part][:, somewhere].astype(float)) for part in parts)
        holed = sum((gap[:, :-1] & ~gap[:, 1:]).any(axis=1).sum() for gap in gaps)
        if holed > max(1, len(values) / 10):
            raise InputError(
                f"{masks_differ(name)} If those runs failed, leave out all their outputs."
            )
    return Layout.of(layout.grid.template, np.flatnonzero(~np.concatenate(kept)))


def masks_differ(name: str) -> str:
    """Say that runs have values in different cells of a field, and what to do."""
    return (
        f"The mask of {name!r} differs between runs. Fill the cells that come and go, such as dry "
        "ones, with a value that means so; or mask every cell that any run lacks."
    )
