"""Which inputs matter to the outputs."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from discframe.core.errors import InputError
from discframe.core.layout import Layout, Outputs
from discframe.emulators.sensitivity import Sensitivity
from discframe.plot.drawing import marks
from discframe.plot.drawing.panels import Panels
from discframe.plot.drawing.style import BLUE, DISTINCT

_FIRST, _TOTAL = "first-order index of ", "total index of "
_COLOURS = (BLUE, *DISTINCT)


def sensitivity(source: Sensitivity, outputs: Outputs = None) -> Figure:
    """Plot each input's share of the variance of each output, alone and with its interactions.

    Args:
        source: The result of :func:`~discframe.sensitivity`.
        outputs: Which outputs to show; by default, as many as fit.
    """
    if not isinstance(source, Sensitivity):
        raise InputError(f"This plot needs the result of sensitivity, not {type(source).__name__}.")
    whole, names = Layout.of(source.total.isel(input=0, drop=True)), source.total["input"].values
    shown: dict[str, xr.Dataset] = {_FIRST: source.first_order, _TOTAL: source.total}
    panels = Panels(whole.select(outputs), tuple(shown), unitless=tuple(shown))
    merit = np.nansum(whole.flatten(source.total, "input")[:, panels.layout.cells], axis=1)
    largest = panels.sheet.best(merit, len(_COLOURS), "inputs: those that matter most")
    for quantity, indices in shown.items():
        values = whole.flatten(indices, "input")
        for panel in panels.of(quantity):
            for place, (row, colour) in enumerate(zip(largest, _COLOURS, strict=False)):
                marks.curves(panel, whole.cells, values[[row]], colour, slot=(place, len(largest)))
                panels.sheet.key(str(names[row]), color=colour, linewidth=2)
            panel.axes.set_ylim(-0.05, 1.05)
            panel.axes.yaxis.set_major_formatter(PercentFormatter(1))
    panels.sheet.note("An input's total exceeds its first-order index by its interactions.")
    return panels.finish()
