"""Where runs lie in the input space."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from discframe.core.arrays import Array
from discframe.core.runs import Runs
from discframe.core.space import Parameter, ParameterSpace, Points
from discframe.plot.groups import By, Group, RunsLike, grouped
from discframe.plot.ranges import bin_edges, choose_inputs, scale
from discframe.plot.sheet import WIDTH, Sheet
from discframe.plot.style import INK, RED, opacity

MOST_DOTS = 3000

_BINS = 16
_MARKS = (("*", "white", 14), ("s", RED, 7), ("^", "#F0E442", 9), ("P", INK, 9))


class _Layer(NamedTuple):
    """Points (points, inputs) and how to draw them."""

    label: str
    points: Array
    look: dict[str, Any]


def inputs(
    runs: RunsLike,
    names: Sequence[str] | None = None,
    *,
    marked: Points | Mapping[str, Points] | None = None,
    by: By = "ruled out",
) -> Figure:
    """Plot the runs' inputs in pairs, with each input's histogram on the diagonal.

    Args:
        runs: A study, whose runs are coloured by the first wave that rules them out; or runs;
            or several sets of runs by label, of which the last is drawn on top.
        names: Which inputs to show; by default, the six that the last group narrows most.
        marked: Inputs to pick out, such as ``{"rate": 0.3}``, or several such by label.
        by: ``"made"`` colours runs by the wave in which each was made instead.
    """
    groups, failed, notes = grouped(runs, by)
    last = groups[-1].runs if groups else failed[0]
    space, sheet = last.space, Sheet()
    shown = choose_inputs(space, last.input_array, names, sheet)
    marks = _marks(space, marked)
    layers = [*_dots(space, groups, failed, sheet), *marks]
    grid, size = sheet.figure.add_gridspec(len(shown), len(shown)), len(shown)
    for row, name in enumerate(shown):
        for column, other in enumerate(shown[: row + 1]):
            axes = sheet.axes(grid[row, column])
            i, j = space.names.index(other), space.names.index(name)
            scale(axes, "x", other, space[other], size, labelled=row == size - 1)
            if row == column:
                _histograms(axes, name, space[name], groups, alone=size == 1)
                for layer in layers[len(groups) :]:
                    x = layer.points[:, i]
                    at_foot = axes.get_xaxis_transform()
                    axes.plot(x, np.full(len(x), 0.06), transform=at_foot, **layer.look)
            else:
                scale(axes, "y", name, space[name], size, labelled=column == 0)
                for layer in layers:
                    axes.plot(layer.points[:, i], layer.points[:, j], **layer.look)
    for label, _, look in layers:
        sheet.key(label, **look | {"alpha": 1, "markersize": max(look["markersize"], 6)})
    for note in notes:
        sheet.note(note)
    side = min(2.0 + 1.7 * size, WIDTH + 1)
    return sheet.finish(max(side, 6), 0.88 * side)


def _dots(
    space: ParameterSpace, groups: list[Group], failed: list[Runs], sheet: Sheet
) -> list[_Layer]:
    layers = []
    for label, runs, colour in groups:
        rows = sheet.thin(len(runs), MOST_DOTS, f"runs in “{label}”")
        look = {"marker": "o", "color": colour, "mew": 0, "alpha": max(opacity(len(rows)), 0.6)}
        look |= {"markersize": 4.2 if len(rows) < 200 else 2.8, "linestyle": "none"}
        layers.append(_Layer(label, space.array(runs.inputs)[rows], look))
    if failed:
        points = np.vstack([space.array(runs.inputs) for runs in failed])
        look = {"marker": "x", "color": RED, "markersize": 4, "linestyle": "none"}
        rows = sheet.thin(len(points), MOST_DOTS, "failed runs")
        layers.append(_Layer(f"failed ({len(points):,})", points[rows], look))
    return layers


def _marks(space: ParameterSpace, marked: Points | Mapping[str, Points] | None) -> list[_Layer]:
    if marked is None:
        return []
    by_label = isinstance(marked, Mapping) and not any(name in marked for name in space)
    several: Any = marked if by_label else {"marked": marked}
    common = {"markeredgecolor": INK, "linestyle": "none", "zorder": 5}
    return [
        _Layer(
            str(label),
            space.array(points),
            {"marker": shape, "color": fill, "markersize": size, **common},
        )
        for (label, points), (shape, fill, size) in zip(several.items(), cycle(_MARKS))
    ]


def _histograms(
    axes: Axes, name: str, parameter: Parameter, groups: list[Group], *, alone: bool
) -> None:
    """Each group's share of its own runs, so that a small group is as visible as a large one."""
    edges = bin_edges(parameter, _BINS)
    for _, runs, colour in groups:
        shares = np.histogram(runs.inputs[name], edges)[0] / len(runs)
        if len(groups) < 4 or runs is groups[-1].runs:  # many tints would mix into mud
            axes.stairs(shares, edges, color=colour, fill=True, alpha=0.2)
        axes.stairs(shares, edges, color=colour, linewidth=1.3)
    axes.set_ylim(bottom=0)
    if alone:
        axes.set_ylabel("share of the group's runs")
    else:
        axes.set_yticks([])
        axes.spines["left"].set_visible(False)
