"""The targets that cannot all be met."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from discframe.core.conflict import Conflict
from discframe.core.errors import InputError
from discframe.plot.arguments import region_in
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import GREY, RED, plain
from discframe.study.record import Study

MOST_LISTED = 20


def conflict(source: Study | Conflict) -> Figure:
    """Plot the further discrepancy sd that each target needs, for the nearest input to match.

    Args:
        source: A study whose region is empty, or ``study.region.conflict``.
    """
    found = source if isinstance(source, Conflict) else region_in(source).conflict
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
