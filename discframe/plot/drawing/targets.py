"""One output along an axis: its target, and whether it has an emulator."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from discframe.core.arrays import Array, Index
from discframe.core.errors import InputError, listing
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.plot.drawing.sheet import Sheet
from discframe.plot.drawing.style import GREEN, REACH

_UNINFORMED = 1e50  # the variance that stands for no emulator is at least 1e60


def emulated(predicted: Moments, sheet: Sheet) -> Index:
    """The columns that have a prediction, noting any others."""
    informed = predicted.variances < _UNINFORMED * np.fmax(predicted.means**2, 1)
    known = np.asarray((informed & np.isfinite(predicted.means)).any(axis=0))
    lacking = listing(predicted.layout.take(~known).labels, 4)
    if not known.any():
        raise InputError(f"There is nothing to plot, with no emulator or value for {lacking}.")
    if not known.all():
        sheet.note(f"Left out, with no emulator or value: {lacking}.")
    return np.flatnonzero(known)


def distinct(layout: Layout) -> Layout:
    """The outputs without repeats, which several targets for one output would bring."""
    return layout.take(np.sort(np.unique(layout.cells, return_index=True)[1]))


def target_ends(observations: Observations | None, output: Layout) -> Array:
    """The ends (targets, 2) of the targets for one output, widened by their errors."""
    if observations is None:
        return np.empty((0, 2))
    mine = output.grid.find(observations.layout.grid)[observations.layout.cells] == output.cells[0]
    reach = REACH * np.sqrt(observations.moments.variances[0])
    ends = np.column_stack([observations.lower - reach, observations.upper + reach])
    return np.asarray(ends[mine])


def limits(values: Array, ends: Array) -> tuple[float, float]:
    """The limits of an axis that shows some values and the ends of their targets."""
    shown = np.concatenate([values.ravel(), ends.ravel()])
    shown = shown[np.isfinite(shown)]
    margin = 0.06 * np.ptp(shown)
    if margin <= 1e-9 * abs(shown[0]):
        margin = 0.1 * abs(shown[0]) or 1
    return shown.min() - margin, shown.max() + margin


def shade(sheet: Sheet, axes: Axes, ends: Array, sides: str = "y") -> None:
    """Shade targets across axes whose limits are set. An open one runs to the edge."""
    for side in sides:
        span, view = (axes.axvspan, axes.get_xlim) if side == "x" else (axes.axhspan, axes.get_ylim)
        for lower, upper in ends.clip(*view()):
            span(lower, upper, facecolor=(GREEN, 0.2), edgecolor=(GREEN, 0.7), lw=0.6, zorder=0)
            sheet.key("target", Patch(facecolor=(GREEN, 0.2), edgecolor=GREEN, linewidth=0.6))
