"""Points of the input space in pairs, with histograms on the diagonal."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from discframe.core.arrays import Array
from discframe.core.parameter import Parameter
from discframe.core.space import ParameterSpace, Points
from discframe.plot.drawing.input_axes import bin_edges, scale
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import INK, RED

_MARKS = (("*", "white", 14), ("s", RED, 7), ("^", "#F0E442", 9), ("P", INK, 9))


class Layer(NamedTuple):
    """Points (points, inputs) and how to draw them."""

    label: str
    points: Array
    look: dict[str, Any]


class Spread(NamedTuple):
    """Points (points, inputs) to make histograms of. Any weights sum to one."""

    points: Array
    colour: str
    weights: Array | None = None


def marked_layers(
    space: ParameterSpace, truth: Points | None, marked: Points | Mapping[str, Points] | None
) -> list[Layer]:
    """The true input, and any others that a user picks out, alone or by label."""
    by_label = isinstance(marked, Mapping) and not any(name in marked for name in space)
    others: Any = marked if by_label else {} if marked is None else {"marked": marked}
    several = {**({} if truth is None else {"truth": truth}), **others}
    common = {"markeredgecolor": INK, "linestyle": "none", "zorder": 5}
    return [
        Layer(
            str(label),
            space.array(points),
            {"marker": shape, "color": fill, "markersize": size, **common},
        )
        for (label, points), (shape, fill, size) in zip(several.items(), cycle(_MARKS))
    ]


def corner(
    sheet: Sheet,
    space: ParameterSpace,
    shown: Mapping[str, Parameter],
    spreads: Sequence[Spread],
    dots: Sequence[Layer],
    marks: Sequence[Layer],
    bins: int,
    height: str,
) -> Figure:
    """The finished figure.

    Args:
        sheet: Where to draw.
        space: The inputs of every point.
        shown: The range to cover of each input that is shown.
        spreads: What goes on the diagonal.
        dots: What goes below it.
        marks: What goes on both.
        bins: About how many a histogram has.
        height: What a histogram's height means.
    """
    grid, size = sheet.figure.add_gridspec(len(shown), len(shown)), len(shown)
    for row, name in enumerate(shown):
        for column, other in enumerate(list(shown)[: row + 1]):
            axes = sheet.axes(grid[row, column])
            i, j = space.names.index(other), space.names.index(name)
            scale(axes, "x", other, shown[other], size, labelled=row == size - 1)
            if row == column:
                _histograms(axes, i, bin_edges(shown[name], bins), spreads, height * (size == 1))
                for layer in marks:
                    x = layer.points[:, i]
                    at_foot = axes.get_xaxis_transform()
                    axes.plot(x, np.full(len(x), 0.06), transform=at_foot, **layer.look)
            else:
                scale(axes, "y", name, shown[name], size, labelled=column == 0)
                for layer in (*dots, *marks):
                    axes.plot(layer.points[:, i], layer.points[:, j], **layer.look)
    for label, _, look in (*dots, *marks):
        sheet.key(label, **look | {"alpha": 1, "markersize": max(look["markersize"], 6)})
    side = min(2.0 + 1.7 * size, WIDTH + 1)
    return sheet.finish(max(side, 6), 0.88 * side)


def _histograms(
    axes: Axes, column: int, edges: Array, spreads: Sequence[Spread], label: str
) -> None:
    """Each group's share of itself, so that a small group is as visible as a large one."""
    for number, (points, colour, weights) in enumerate(spreads, 1):
        counts = np.histogram(points[:, column], edges, weights=weights)[0]
        shares = counts / len(points) if weights is None else counts
        if len(spreads) < 4 or number == len(spreads):  # many tints would mix into mud
            axes.stairs(shares, edges, color=colour, fill=True, alpha=0.2)
        axes.stairs(shares, edges, color=colour, linewidth=1.3)
    axes.set_ylim(bottom=0)
    if label:
        axes.set_ylabel(label)
    else:
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
