"""How surprising each observation is."""

import numpy as np
from matplotlib.figure import Figure

from discframe.core.consistency import Consistency
from discframe.core.layout import Outputs
from discframe.plot.arguments import result_in
from discframe.plot.drawing.panels import Panels
from discframe.plot.drawing.style import BLUE, GREY, RED
from discframe.study.record import Study


def consistency(source: Study | Consistency, outputs: Outputs = None) -> Figure:
    """Plot each observation's surprise, with the limit past which it is flagged.

    Args:
        source: A study whose calibration or forecast has checked its observations; or a check,
            such as ``study.results["news"]`` or ``study.forecast.check(later)``.
        outputs: Which of the observed outputs to show; by default, as many as fit.
    """
    found = result_in(source, Consistency)
    scores, limit = found.score_array, found.limit
    flagged = np.abs(scores) > limit
    surprise = ("surprise of ",)
    panels = Panels(
        found.layout.select(outputs),
        surprise,
        favoured=(found.layout.take(flagged),),
        unitless=surprise,
    )
    kinds = (("observation", ~flagged, "o", BLUE), ("flagged", flagged, "D", RED))
    for panel in panels:
        axes, (columns, at) = panel.axes, panel.find(found.layout.cells)
        for label, of_kind, marker, colour in kinds:
            if (here := of_kind[columns]).any():
                size = 4.5 if len(columns) < 80 else 2.5
                axes.plot(panel.x[at[here]], scores[columns[here]], marker, color=colour, ms=size)
                panels.sheet.key(label, marker=marker, color=colour, linestyle="none")
        axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
        for side in (-limit, limit):
            axes.axhline(side, color=RED, linestyle="dashed", linewidth=1)
        reach = 1.15 * np.nanmax(np.abs(scores[columns]), initial=limit)
        axes.set_ylim(-reach, reach)
    panels.sheet.key(f"limit (±{limit:.2f})", color=RED, linestyle="dashed", linewidth=1)
    panels.sheet.note(f"Surprise is in sd, and positive if higher than expected. {found}")
    return panels.finish()
