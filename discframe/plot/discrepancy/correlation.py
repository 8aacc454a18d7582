"""The correlation between outputs."""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from discframe.core.arrays import Index
from discframe.core.errors import require_count
from discframe.core.layout import Layout, Outputs
from discframe.core.moments import Moments
from discframe.plot.discrepancy.assessed import experiment_in
from discframe.plot.drawing.panels import CHOOSE, label_texts
from discframe.plot.drawing.sheet import Sheet
from discframe.plot.drawing.style import GREY, INK, plain
from discframe.study.record import Study

MOST_OUTPUTS = 600

_MOST_TICKS = 30
_MOST_NUMBERED = 8


def correlation(source: Moments | Study, outputs: Outputs = None, *, point: int = 0) -> Figure:
    """Plot the correlation between outputs as a matrix.

    Args:
        source: Any moments, such as a forecast; or a study, for the correlation of its internal
            discrepancy, which is pooled over the assessed inputs.
        outputs: Which outputs to show; by default all, thinned to 600.
        point: Which point of the moments, counting from 0.
    """
    moments = source if isinstance(source, Moments) else experiment_in(source).moments()
    require_count("point", point, 0, len(moments.means) - 1)
    sheet, columns = Sheet(), moments.layout.columns(outputs)
    if isinstance(source, Moments) and len(moments.means) > 1:
        sheet.note(f"Showing point {point} of {len(moments.means):,}; choose with point=.")
    shown = moments.take(columns[sheet.thin(len(columns), MOST_OUTPUTS, "outputs", CHOOSE)])
    matrix = shown.at(point).correlation().values
    varies = shown.variances[point] > 0
    matrix = np.where(np.outer(varies, varies), matrix, np.nan)
    if np.isnan(matrix).any():
        sheet.note("Grey marks outputs that are missing or do not vary.")

    axes = sheet.axes(sheet.figure.add_gridspec()[0])
    colours = colormaps["RdBu_r"].with_extremes(bad=GREY)
    image = axes.imshow(matrix, cmap=colours, vmin=-1, vmax=1, interpolation="nearest")
    bar = sheet.figure.colorbar(image, shrink=0.7, ticks=[-1, -0.5, 0, 0.5, 1], label="correlation")
    bar.ax.tick_params(labelsize=8.5)
    starts = _starts(shown.layout)
    ticks = _ticks(starts, len(matrix))
    texts, title = _tick_texts(shown.layout.take(ticks))
    labels = [plain(text, 44, lines=1) for text in texts]
    axes.set(xlabel=plain(title), ylabel=plain(title))
    axes.set_xticks(ticks, labels, rotation=90)
    axes.set_yticks(ticks, labels)
    axes.spines[:].set_visible(True)
    if len(starts) <= min(_MOST_TICKS, len(matrix) - 1):
        for edge in starts[1:] - 0.5:
            axes.axhline(edge, color=INK, linewidth=0.7)
            axes.axvline(edge, color=INK, linewidth=0.7)
    if len(matrix) <= _MOST_NUMBERED:
        for row, column in np.argwhere(np.isfinite(matrix)):
            value = matrix[row, column]
            ink = "white" if abs(value) > 0.6 else INK
            axes.text(column, row, f"{value:z.2f}", color=ink, ha="center", va="center", size=8.5)
    side = min(2.2 + 0.3 * len(matrix), 4.9) + 0.068 * max(map(len, labels)) + 0.25 * bool(title)
    return sheet.finish(side + 1.1, side)


def _tick_texts(layout: Layout) -> tuple[list[str], str]:
    """Each output's coordinates, after its variable where that changes; and the axis's title."""
    places = [layout.grid.position(cell) for cell in layout.cells]
    names = [name for name, _ in places]
    dims = ", ".join(dict.fromkeys(str(dim) for _, at in places for dim in at))
    texts = [
        ", ".join(label_texts(pd.Index([each]))[0] for each in at.values()) for _, at in places
    ]
    if len(set(names)) == 1 and dims:
        return texts, f"{names[0]}: {dims}"
    for start in _starts(layout):
        texts[start] = f"{names[start]}: {texts[start]}".removesuffix(": ")
    return texts, dims


def _starts(layout: Layout) -> Index:
    """The columns at which a new variable begins."""
    names = [layout.grid.position(cell)[0] for cell in layout.cells]
    return np.flatnonzero([True, *(a != b for a, b in pairwise(names))])


def _ticks(starts: Index, count: int) -> Index:
    """Columns to label: the start of each variable, then round steps, wherever there is room."""
    room = count / _MOST_TICKS
    step = next(step for step in (1, 2, 5, 10, 20, 50) if step >= room)
    ticks: list[int] = []
    steps = [at for ends in pairwise([*starts, count]) for at in range(ends[0], ends[1], step)]
    for at in [*starts, *steps]:
        if all(abs(at - tick) >= room for tick in ticks):
            ticks.append(at)
    return np.sort(ticks)
