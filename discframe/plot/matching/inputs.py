"""Where runs lie in the input space."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from discframe.core.runs import Runs
from discframe.core.space import ParameterSpace, Points
from discframe.plot.arguments import Names
from discframe.plot.drawing.corner import Layer, Spread, corner, marked_layers
from discframe.plot.drawing.input_axes import choose_inputs
from discframe.plot.drawing.sheet import Sheet
from discframe.plot.drawing.style import RED, opacity
from discframe.plot.matching.run_groups import By, Group, RunsLike, grouped

MOST_DOTS = 3000

_BINS = 16


def inputs(
    source: RunsLike,
    names: Names | None = None,
    *,
    truth: Points | None = None,
    marked: Points | Mapping[str, Points] | None = None,
    by: By = "ruled out",
) -> Figure:
    """Plot the runs' inputs in pairs, with each input's histogram on the diagonal.

    Args:
        source: A study, whose runs are coloured by the first wave that rules them out; or runs;
            or several sets of runs by label, of which the last is drawn on top.
        names: Which inputs to show; by default, the six that the last group narrows most.
        truth: The true input to mark, such as ``{"rate": 0.3}``.
        marked: Other inputs to pick out: one such, or several by label.
        by: ``"made"`` colours runs by the wave in which each was made instead.
    """
    groups, failed, notes = grouped(source, by)
    last = groups[-1].runs if groups else failed[0]
    space, sheet = last.space, Sheet()
    shown = {name: space[name] for name in choose_inputs(space, last.input_array, names, sheet)}
    spreads = [Spread(space.array(runs.inputs), colour) for _, runs, colour in groups]
    layers = [*_dots(space, groups, failed, sheet), *marked_layers(space, truth, marked)]
    for note in notes:
        sheet.note(note)
    dots, marks = layers[: len(groups)], layers[len(groups) :]
    return corner(sheet, space, shown, spreads, dots, marks, _BINS, "share of the group's runs")


def _dots(
    space: ParameterSpace, groups: list[Group], failed: list[Runs], sheet: Sheet
) -> list[Layer]:
    layers = []
    for label, runs, colour in groups:
        rows = sheet.thin(len(runs), MOST_DOTS, f"runs in “{label}”")
        look = {"marker": "o", "color": colour, "mew": 0, "alpha": max(opacity(len(rows)), 0.6)}
        look |= {"markersize": 4.2 if len(rows) < 200 else 2.8, "linestyle": "none"}
        layers.append(Layer(label, space.array(runs.inputs)[rows], look))
    if failed:
        points = np.vstack([space.array(runs.inputs) for runs in failed])
        look = {"marker": "x", "color": RED, "markersize": 4, "linestyle": "none"}
        rows = sheet.thin(len(points), MOST_DOTS, "failed runs")
        layers.append(Layer(f"failed ({len(points):,})", points[rows], look))
    return layers
