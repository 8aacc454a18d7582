"""What the plots of a state-space model share: its times, which may fall as it goes on."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from discframe.core.arrays import Index
from discframe.core.errors import InputError
from discframe.plot.arguments import Names, named
from discframe.plot.drawing.panels import Panels
from discframe.study.record import Study

MOST_NAMES = 8


def shown(names: Names | None, known: Sequence[str]) -> tuple[list[str], str]:
    """The names that get a panel, and a note of any that there was no room for."""
    if names is None:
        note = f"Showing {MOST_NAMES} of {len(known):,} series; choose with names=."
        return list(known[:MOST_NAMES]), note * (len(known) > MOST_NAMES)
    if not 1 <= len(chosen := named(names, known, "names", "name")) <= MOST_NAMES:
        raise InputError(f"Give from 1 to {MOST_NAMES} names, not {len(chosen)}.")
    return chosen, ""


def observed_steps(study: Study, times: xr.DataArray) -> Index:
    """The positions among a filter's ``times`` at which anything was observed."""
    assert study.observations is not None
    assert study.layout is not None
    every = study.layout.grid.template.sizes[times.dims[0]]
    return np.unique(study.observations.locate(study.layout) % every)


def forwards(panels: Panels, times: xr.DataArray) -> Figure:
    """The finished figure, in which the process goes from left to right."""
    if times[0] > times[-1]:
        for panel in panels:
            panel.axes.xaxis.set_inverted(True)
    return panels.finish()
