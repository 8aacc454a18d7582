"""What each option would bring."""

from collections.abc import Mapping
from itertools import cycle

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from discframe.analysis.choice import Choices
from discframe.core.errors import InputError
from discframe.plot.arguments import labelled, result_in
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import (
    BLUE,
    DISTINCT,
    PROBABILITY,
    REACH,
    STAR,
    plain,
    round_ticks,
)
from discframe.study.record import Study

MOST_LISTED = 30

_MEASURES = {"loss": "expected loss", "risk": "risk of crossing a threshold"}


def choices(source: Study | Choices | Mapping[str, Choices]) -> Figure:
    """Plot the expected loss and the risk of each option.

    Args:
        source: A study that has compared options; or its choices; or several by label, such as
            with and without discrepancy, which must have the same options.
    """
    found = result_in(source, Choices) if isinstance(source, Study) else source
    named, sheet = labelled(found, Choices, ""), Sheet()
    options = next(iter(named.values())).options
    if not all(each.options.equals(options) for each in named.values()):
        raise InputError("Choices that are plotted together must have the same options.")
    tables = {name: each.to_dataset() for name, each in named.items()}
    measures = [name for name in _MEASURES if any(name in table for table in tables.values())]
    if listed := len(options) > 1:
        merit = -next(iter(tables.values())).get(measures[0], np.zeros(options.sizes["option"]))
        rows = sheet.best(np.asarray(merit), MOST_LISTED, "options: the best")
        at = np.arange(len(rows), dtype=float)
    else:
        (values,) = options.values()
        rows = np.argsort(values.values, kind="stable")
        at = values.values[rows].astype(float)
    grid = sheet.figure.add_gridspec(1, len(measures))
    for column, measure in enumerate(measures):
        axes = sheet.axes(grid[column])
        # Options with several inputs have long names, so they stand in a list down the side.
        along, across = (axes.yaxis, axes.xaxis) if listed else (axes.xaxis, axes.yaxis)
        for (name, table), colour in zip(tables.items(), cycle((BLUE, *DISTINCT))):
            if measure not in table:
                continue
            value, error = (table[each].values[rows] for each in (measure, f"{measure}_se"))
            points = np.array([value, at] if listed else [at, value])
            bars = {"xerr" if listed else "yerr": REACH * error}
            style = "none" if listed else "solid"
            axes.errorbar(*points, color=colour, marker="o", ms=4, ls=style, **bars)
            if name:
                sheet.key(name, color=colour, marker="o", markersize=4)
            if measure == measures[0]:
                (star,) = axes.plot(*points[:, value.argmin()], zorder=5, **STAR)
                star.set_markeredgecolor(colour)
        across.set_label_text(_MEASURES[measure])
        across.set_major_locator(round_ticks(5))
        if measure == "risk":
            across.set_major_formatter(PercentFormatter(1))
        if listed:
            axes.set_yticks(at, [plain(_name(options, row), 40, 1) for row in rows])
            axes.tick_params("y", labelleft=column == 0)
            axes.set_ylim(len(at) - 0.5, -0.5)
        else:
            whole = values.dtype.kind != "f"
            along.set_label_text(plain(values.name))
            along.set_major_locator(round_ticks(7, integer=whole))
    sheet.key(f"least {_MEASURES[measures[0]]}", **STAR)
    sheet.note(f"Error bars span {PROBABILITY:.0%} of the Monte Carlo error.")
    return sheet.finish(WIDTH, 1 + 0.25 * len(at) if listed else 3.2)


def _name(options: xr.Dataset, row: int) -> str:
    return ", ".join(f"{name} = {values[row].item():g}" for name, values in options.items())
