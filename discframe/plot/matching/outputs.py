"""The outputs of runs, beside the observations."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from discframe.core.errors import InputError
from discframe.core.layout import Outputs
from discframe.core.observations import Observations
from discframe.plot.drawing import marks
from discframe.plot.drawing.panels import Panel, Panels
from discframe.plot.drawing.style import opacity
from discframe.plot.matching.run_groups import By, RunsLike, grouped
from discframe.study.record import Study


def outputs(
    source: RunsLike,
    outputs: Outputs = None,
    *,
    observations: Observations | None = None,
    later: Observations | None = None,
    by: By = "ruled out",
) -> Figure:
    """Plot each output of some runs against its coordinate.

    Args:
        source: A study, whose runs are coloured by the first wave that rules them out; or runs;
            or several sets of runs by label, of which the last is drawn on top.
        outputs: Which outputs to show; by default, as many as fit.
        observations: What to compare them with; by default, a study's own.
        later: More observations, which are drawn hollow.
        by: ``"made"`` colours runs by the wave in which each was made instead.
    """
    groups, failed, notes = grouped(source, by)
    if not groups:
        raise InputError("Every run failed, so there are no outputs to plot.")
    if observations is None and isinstance(source, Study):
        observations = source.observations
    seen = marks.layouts_of(observations=observations, later=later)
    layout = max((group.runs.layout for group in groups), key=len).select(outputs)
    panels = Panels(layout, favoured=seen)
    sheet = panels.sheet
    for number, (label, members, colour) in enumerate(groups):
        rows = sheet.thin(len(members), marks.most_curves(panels), f"runs in “{label}”")
        cells, values = panels.cells(members.layout), members.output_array[rows]
        for panel in panels:
            marks.curves(
                panel,
                cells,
                values,
                colour,
                slot=(number, len(groups)),
                width=1.6 if len(rows) < 5 else 0.6,
                alpha=opacity(len(rows)),
            )
        sheet.key(label, color=colour, linewidth=2)
    marks.observed(panels, observations, later)
    for panel in panels:
        _spread(panel)
    for note in notes:
        sheet.note(note)
    if failed:
        sheet.note(f"Failed runs ({sum(map(len, failed)):,}) are left out.")
    return panels.finish()


def _spread(panel: Panel) -> None:
    """Give a scalar a log scale if a few large values would flatten all the rest."""
    axes, (least, most) = panel.axes, panel.axes.dataLim.intervaly
    if len(panel.x) > 1 or not 0 < 10 * least < most:
        return
    values = np.concatenate([np.asarray(line.get_ydata(), float) for line in axes.lines])
    if np.median(values) < 0.15 * most:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(
            LogLocator(subs=(1, 3) if most < 300 * least else (1,), numticks=6)
        )
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
