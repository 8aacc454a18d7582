"""What is drawn on panels: curves and observations."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection

from discframe.core.arrays import Array, Index, Mask
from discframe.core.display import brief
from discframe.core.errors import InputError, counted
from discframe.core.layout import Layout
from discframe.core.observations import Observations
from discframe.plot.drawing.panels import Panel, Panels
from discframe.plot.drawing.style import INK, PROBABILITY, REACH

MOST_CURVES = 1000
SHADE = 0.25
OBSERVED: dict[str, Any] = {"marker": "o", "color": INK, "markerfacecolor": INK}
LATER: dict[str, Any] = {"marker": "D", "color": INK, "markerfacecolor": "white"}
BARS = f"Error bars span {PROBABILITY:.0%} of the observation error."

_MOST_VALUES = 10**6
_FRAGMENT = 4  # values in a row, up to which a piece of a broken band reads better as dots
_CROWD = 80  # observations in a panel, beyond which they are drawn small


def most_curves(panels: Panels) -> int:
    """How many curves of one colour can be drawn in a few seconds."""
    return int(np.clip(_MOST_VALUES // len(panels.layout), 10, MOST_CURVES))


def curves(
    panel: Panel,
    cells: Index,
    values: Array,
    colour: str,
    *,
    slot: tuple[int, int] = (0, 1),
    width: float = 1.6,
    alpha: float = 1.0,
    dashes: Any = "solid",
    marker: str = "o",
    behind: float = 0.0,
) -> None:
    """Draw each row of ``values`` (rows, cells) as a line, or as dots where lines mean nothing.

    Args:
        panel: Where to draw.
        cells: The output in each column.
        values: The values; NaN leaves a gap.
        colour: Of the lines and dots.
        slot: Which of how many groups this is, so that their dots can stand side by side.
        width: Of a line, in points.
        alpha: The opacity.
        dashes: The style of a line.
        marker: The shape of a dot.
        behind: How far behind other lines to draw it, from 0 to 1.
    """
    columns, at = panel.find(cells)
    y = values[:, columns]
    x = np.broadcast_to(panel.x[at], y.shape)
    alone = np.isfinite(y)
    if panel.continuous:
        padded = np.pad(alone, ((0, 0), (1, 1)))
        alone = alone & ~padded[:, :-2] & ~padded[:, 2:]
        if y.shape[1] > 1:
            lines = LineCollection(list(np.stack([x, y], -1)), colors=colour, linewidths=width)
            lines.set(alpha=alpha, linestyle=dashes, rasterized=y.size > 10**5, zorder=2 - behind)
            panel.axes.add_collection(lines)
    else:
        jitter = np.linspace(-0.3, 0.3, len(y))[:, None] if len(y) > 1 else 0
        x = x + 0.8 * ((slot[0] + 0.5 + jitter) / slot[1] - 0.5)
    if alone.any():
        size = min(2 + 2.5 * width, 9)
        panel.axes.plot(x[alone], y[alone], marker, color=colour, alpha=alpha, ms=size, mew=0)
    panel.axes.autoscale_view()


def band(
    panel: Panel,
    cells: Index,
    middle: Array,
    ends: Array,
    colour: str,
    *,
    slot: tuple[int, int] = (0, 1),
) -> None:
    """Draw ``middle`` (cells) in a band between ``ends`` (2, cells); the rest is as for curves.

    The band stops at any output that it lacks. Its small pieces are dots with bars.
    """
    axes, (columns, at) = panel.axes, panel.find(cells)
    middle, ends, size = middle[columns], ends[:, columns], min(10, 24 / slot[1])
    beside = 0 if panel.continuous else 0.8 * ((slot[0] + 0.5) / slot[1] - 0.5)
    stretches = _stretches(panel, at, np.isfinite(middle + ends.sum(axis=0)))
    longest = max(map(len, stretches), default=0)
    dotted = np.zeros(len(at), bool)
    for part in stretches:
        if len(part) > _FRAGMENT or len(part) == longest > 1:
            axes.fill_between(panel.x[at[part]], *ends[:, part], color=colour, alpha=SHADE, lw=0)
            axes.plot(panel.x[at[part]], middle[part], color=colour, linewidth=2)
        else:
            dotted[part] = True
    if dotted.any():
        x = panel.x[at[dotted]] + beside
        # On a scale, a wide mark would seem to cover the neighbouring times too.
        marker, size = ("o", 3.5) if panel.continuous else ("_", size)
        axes.vlines(x, *ends[:, dotted], color=colour, alpha=SHADE, linewidth=size)
        axes.plot(x, middle[dotted], marker, color=colour, ms=size, mew=2 - panel.continuous)


def _stretches(panel: Panel, at: Index, present: Mask) -> list[Index]:
    """Groups of neighbours, with no output missing between them."""
    kept = np.flatnonzero(present)
    apart = (np.abs(np.diff(panel.ranks[at[kept]])) > 1) | (not panel.continuous)
    stretches = np.split(kept, np.flatnonzero(apart) + 1)
    return [part for part in stretches if len(part)]


def layouts_of(**named: Observations | None) -> tuple[Layout, ...]:
    """The outputs of some arguments, each checked to be Observations or None."""
    for name, value in named.items():
        if not isinstance(value, Observations | None):
            raise InputError(f"{name} must be Observations, not {type(value).__name__}.")
    return tuple(value.layout for value in named.values() if value is not None)


def error_bars(observations: Observations) -> tuple[Array, Array]:
    """The centre of each target and the reach of its bar; an open interval has only its end."""
    span = observations.upper - observations.lower
    reach = REACH * np.sqrt(observations.moments.variances[0])
    return observations.moments.means[0], reach + np.where(np.isfinite(span), span / 2, 0)


def observed(
    panels: Panels, past: Observations | None, later: Observations | None, less: Array | None = None
) -> None:
    """Draw observations with their error bars, and intervals by their ends.

    ``less`` is anything that has been taken from each cell of the panels' grid.
    """
    for observations, label, style in (
        (past, "observed", OBSERVED),
        (later, "observed later", LATER),
    ):
        if observations is not None:
            _observations(panels, observations, label, style, less)


def _observations(
    panels: Panels,
    observations: Observations,
    label: str,
    style: dict[str, Any],
    less: Array | None,
) -> None:
    cells = panels.cells(observations.layout)
    if (cells < 0).all():
        raise InputError(f"None of these observations matches an output: {brief(observations)}.")
    if (cells < 0).any():
        values = counted(int((cells < 0).sum()), "value")
        panels.sheet.note(f"No output matches {values} {label}, which the plot leaves out.")
    centre, reach = error_bars(observations)
    if less is not None:
        centre = centre - less[cells]
    lower, upper = observations.lower, observations.upper
    kinds: tuple[tuple[str, Mask, dict[str, Any]], ...] = (
        (label, lower == upper, {}),
        (f"{label}: interval", np.isfinite(upper - lower) & (lower < upper), {"marker": "none"}),
        (f"{label}: at least", np.isinf(upper), {"marker": "^", "markersize": 7}),
        (f"{label}: at most", np.isinf(lower), {"marker": "v", "markersize": 7}),
    )
    for panel in panels:
        columns, at = panel.find(cells)
        # A scalar's groups fill the middle of its panel, and would hide behind the target.
        beside = 0.5 * (not panel.continuous and len(panel.x) == 1)
        scale = 0.4 if len(columns) > _CROWD else 1.0
        for name, of_kind, changes in kinds:
            if not (here := of_kind[columns]).any():
                continue
            look = {**style, "linestyle": "none", "markersize": 3.5 * scale, **changes}
            interval, shown = look["marker"] == "none", columns[here]
            panel.axes.errorbar(
                panel.x[at[here]] + beside,
                centre[shown],
                reach[shown],
                elinewidth=(1.6 if interval else 0.9) * scale,
                capsize=4 * scale * interval,
                zorder=5,
                **look,
            )
            if len(panel.x) == 1:  # the groups stand side by side, so carry the target across
                for middle, half in zip(centre[shown], reach[shown], strict=True):
                    panel.axes.axhspan(middle - half, middle + half, color=INK, alpha=0.08, lw=0.8)
            look |= {"marker": "|", "markersize": 11, "mew": 1.6} if interval else {}
            panels.sheet.key(name, **look)
            if observations.moments.variances[0, shown].any():
                panels.sheet.note(BARS)
