"""When a threshold is likeliest to be crossed."""

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from discframe.analysis.risk import Risk
from discframe.core.layout import Outputs
from discframe.plot.arguments import result_in
from discframe.plot.drawing.panels import Panels
from discframe.plot.drawing.style import BLUE, RED
from discframe.study.record import Study


def risk(source: Study | Risk, outputs: Outputs = None) -> Figure:
    """Plot each value's chance of crossing its threshold, below the chance that any does.

    Args:
        source: A study whose forecast was given thresholds, or its ``results["risk"]``.
        outputs: Which of the values to show; by default, as many as fit.
    """
    found, quantity = result_in(source, Risk), ("risk of ",)
    layout = found.thresholds.layout
    panels = Panels(layout.select(outputs), quantity, unitless=quantity)
    for panel in panels:
        axes, (columns, at) = panel.axes, panel.find(layout.cells)
        axes.plot(panel.x[at], found.each[columns], "o", color=BLUE, ms=4, clip_on=False)
        axes.axhline(found.chance, color=RED, linestyle="dashed", linewidth=1)
        axes.update_datalim([(panel.x[0], 0)])
        axes.autoscale_view()
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    panels.sheet.key("each on its own", marker="o", color=BLUE, linestyle="none")
    panels.sheet.key("any of them", color=RED, linestyle="dashed", linewidth=1)
    panels.sheet.note(str(found))
    return panels.finish()
