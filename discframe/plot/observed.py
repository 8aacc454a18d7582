"""The observations, and those that cannot be met."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from discframe.core.conflict import Conflict
from discframe.core.errors import InputError
from discframe.core.layout import Outputs
from discframe.core.observations import Observations
from discframe.plot import marks
from discframe.plot.arguments import require_study, waves_of
from discframe.plot.panels import Panels
from discframe.plot.sheet import WIDTH, Sheet
from discframe.plot.style import GREY, RED, plain
from discframe.study.record import Study

MOST_LISTED = 20


def observations(source: Study | Observations, *, outputs: Outputs = None) -> Figure:
    """Plot the observations with their error bars, and intervals by their ends.

    Args:
        source: A study that has observations, or the observations.
        outputs: Which outputs to show; by default, as many as fit.
    """
    found = source if isinstance(source, Observations) else require_study(source).observations
    if found is None:
        raise InputError("This study has no observations.")
    panels = Panels(found.layout.select(outputs))
    marks.observed(panels, found, None)
    return panels.finish()


def conflict(source: Study | Conflict) -> Figure:
    """Plot the further discrepancy sd that each target needs, for the nearest input to match.

    Args:
        source: A study whose region is empty, or ``study.region.conflict``.
    """
    if not isinstance(source, Conflict):
        waves_of(source)
    found = source if isinstance(source, Conflict) else source.region.conflict
    if found is None:
        raise InputError("This study has no conflict: its region is not empty.")
    table, sheet = found.to_dataset(), Sheet()
    needed, blamed = table["extra_sd"].values, table["in_conflict"].values
    rows = sheet.best(np.where(blamed, np.inf, needed), MOST_LISTED, "targets")
    axes, at = sheet.axes(sheet.figure.add_gridspec()[0]), np.arange(len(rows))
    colours = np.where(blamed[rows], RED, GREY)
    bars = axes.barh(at, np.nan_to_num(needed[rows], posinf=0), 0.6, color=colours)
    axes.bar_label(bars, [f"{sd:.3g}" for sd in needed[rows]], padding=3, fontsize=8.5)
    axes.set_yticks(at, [plain(label, 30, 1) for label in table["output"].values[rows]])
    axes.set(xlabel="further discrepancy sd, in each target's units", ylim=(len(at) - 0.5, -0.5))
    axes.set_xlim(0, 1.1 * axes.get_xlim()[1])
    for label, colour in (("in conflict", RED), ("also missed", GREY)):
        if colour in colours:
            sheet.key(label, Patch(color=colour))
    sheet.note(str(found))
    return sheet.finish(WIDTH, 0.9 + 0.3 * len(at))
