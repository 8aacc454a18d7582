"""Each source's part in the internal discrepancy."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from discframe.core.layout import Layout, Outputs
from discframe.discrepancy.attribution import Attribution, attribute
from discframe.plot.discrepancy.assessed import experiment_in
from discframe.plot.drawing import marks
from discframe.plot.drawing.panels import Panels
from discframe.plot.drawing.style import BLUE, DISTINCT, GREY, INK, PROBABILITY, REACH
from discframe.study.record import Study

_SHARE, _BIAS = "share of the variance of ", "bias of "
_COLOURS = (*DISTINCT, BLUE)
_WIDEST = (-1, 2)  # of shares: where V is near zero, their errors would flatten all the rest


def attribution(source: Study | Attribution, outputs: Outputs = None) -> Figure:
    """Plot each source's share of the variance V, and its part of the bias B, at the test point.

    B is in the outputs' units, since a share of a bias that crosses zero means little. The
    interaction is what the sources do together, beyond the sum of what each does alone.

    Args:
        source: A study with a discrepancy assessment, or the result of ``attribute``.
        outputs: Which outputs to show; by default, as many as fit.
    """
    layout = (source if isinstance(source, Attribution) else experiment_in(source)).layout
    panels = Panels(layout.select(outputs), (_SHARE, _BIAS), unitless=(_SHARE,))
    found = source if isinstance(source, Attribution) else attribute(source, outputs)
    merit = np.asarray(found.ranking[list(found.sources[:-1])].fillna(0), float)
    largest = panels.sheet.best(merit, len(_COLOURS), "sources: the largest")
    colours = dict(zip(largest.tolist(), _COLOURS, strict=False)) | {len(merit): INK}
    for quantity, data in {_SHARE: found.variance_share, _BIAS: found.bias}.items():
        box = Layout.of(data.isel(estimate=0, source=0, drop=True))
        values, errors = (box.flatten(data.sel(estimate=at), "source") for at in ("value", "se"))
        cells = panels.cells(box)
        for panel in panels.of(quantity):
            for place, (row, colour) in enumerate(colours.items()):
                ends = values[row] + REACH * errors[row] * np.array([[-1], [1]])
                slot = place, len(colours)
                marks.band(panel, cells, values[row], ends, colour, slot=slot)
                panels.sheet.key(found.sources[row], color=colour, linewidth=2)
            if panel.axes.lines:
                panel.axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
    for panel in panels.of(_SHARE):
        panel.axes.yaxis.set_major_formatter(PercentFormatter(1))
        lower, upper = np.clip(panel.axes.get_ylim(), *_WIDEST)
        panel.axes.set_ylim(min(lower, -0.05), max(upper, 1.05))
    panels.sheet.note(
        f"Shading spans {PROBABILITY:.0%} of the Monte Carlo error of {len(found.shifts):,} draws."
    )
    return panels.finish()
