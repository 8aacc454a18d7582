"""Splitting any set of outputs into panels: one for each series, and one for each scalar."""

from collections.abc import Hashable, Iterator
from itertools import chain, zip_longest
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from discframe.core.arrays import Array, Index
from discframe.core.grid import Grid
from discframe.core.layout import Layout
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import plain, round_ticks, with_units

MOST_SERIES = 12
MOST_SCALARS = 20
CHOOSE = "; choose with outputs="

_DATES = ("date", "datetime", "datetime64")


@frozen(eq=False)
class Panel:
    """Axes, and the outputs that lie along them.

    Attributes:
        axes: Where to draw.
        cells: The outputs, from left to right.
        x: Where each lies on the horizontal axis.
        continuous: Whether a line between neighbours means anything.
        ranks: The place of each among all the series' outputs, which shows where some are absent.
    """

    axes: Axes
    cells: Index
    x: Array
    continuous: bool
    ranks: Index

    def find(self, cells: Index) -> tuple[Index, Index]:
        """Which of ``cells`` belong here, from left to right, and the position of each."""
        at = pd.Index(self.cells).get_indexer(pd.Index(cells))
        here = np.flatnonzero(at >= 0)
        here = here[np.argsort(at[here], kind="stable")]
        return here, at[here]


class Panels:
    """A sheet with a panel for each series or scalar in ``layout``.

    A variable with several dimensions runs along time, or else along its longest dimension, and
    has a panel for each label of the others.

    Args:
        layout: The outputs to show.
        quantities: What is plotted, such as ``"sd of "``; each gets its own panel of each output.
        favoured: Outputs to keep if there are too many panels.
        context: Outputs to make room for in a series that is shown anyway.
        unitless: Those of the quantities that do not have the outputs' units.
        stacked: Whether the series, which must share their coordinate, go in one column.
    """

    def __init__(
        self,
        layout: Layout,
        quantities: tuple[str, ...] = ("",),
        *,
        favoured: tuple[Layout, ...] = (),
        context: tuple[Layout, ...] = (),
        unitless: tuple[str, ...] = (),
        stacked: bool = False,
    ) -> None:
        self.sheet, self.grid, self._quantities = Sheet(), layout.grid, quantities
        self._unitless = unitless
        self._all: list[Panel] = []
        chosen, liked, visible = (
            np.isin(np.arange(self.grid.size), [*chain.from_iterable(map(self.cells, layouts))])
            for layouts in ((layout,), favoured, (layout, *context))
        )
        series: list[list[Index]] = []
        scalars: list[list[Index]] = []
        for name in self._names(layout):
            lines = [line for line in _lines_of(self.grid, name) if chosen[line].any()]
            (series if self.grid.dims(name) else scalars).append(lines)
        blocks = []
        for variables, most, what in (
            (series, MOST_SERIES, "series"),
            (scalars, MOST_SCALARS, "scalar outputs"),
        ):
            lines = [*chain.from_iterable(variables)]
            count = len(self.sheet.thin(len(lines), most // len(quantities), what, CHOOSE))
            # Variables take turns, so that one large field does not crowd out the rest.
            turns = [line for turn in zip_longest(*variables) for line in turn if line is not None]
            kept = {line[0] for line in sorted(turns, key=lambda at: ~liked[at].any())[:count]}
            blocks.append([line[visible[line]] for line in lines if line[0] in kept])
        self._size = self._stack(blocks[0]) if stacked else self._arrange(*blocks)

    def _names(self, layout: Layout) -> list[str]:
        names = np.repeat(list(self.grid.cells), [at.size for at in self.grid.cells.values()])
        return [str(name) for name in pd.unique(names[layout.cells])]

    def __iter__(self) -> Iterator[Panel]:
        return iter(self._all)

    def of(self, quantity: str) -> list[Panel]:
        """The panels of one quantity."""
        return self._all[self._quantities.index(quantity) :: len(self._quantities)]

    def cells(self, layout: Layout) -> Index:
        """The cell here of each output in ``layout``, or -1."""
        if layout.grid is self.grid:
            return layout.cells
        return self.grid.find(layout.grid)[layout.cells]

    @property
    def layout(self) -> Layout:
        """The outputs that found a place."""
        return Layout(self.grid, np.unique(np.concatenate([panel.cells for panel in self])))

    def finish(self) -> Figure:
        """The finished figure."""
        for panel in self:
            axes = panel.axes
            if not np.isfinite(axes.dataLim.intervalx).all():
                axes.set_yticks([])
                axes.text(0.5, 0.5, "no values", ha="center", size=9, transform=axes.transAxes)
        return self.sheet.finish(*self._size)

    def _stack(self, series: list[Index]) -> tuple[float, float]:
        """Put the series above one another, on one horizontal axis; return the size."""
        height = max(3.4 / len(series), 1.5)
        places = self.sheet.figure.add_gridspec(len(series), 1)
        for row, line in enumerate(series):
            axes = self.sheet.axes(places[row])
            self._all.append(_panel_on(axes, self.grid, line, "", 1, height, units=True))
            if row:
                axes.sharex(self._all[0].axes)
            axes.label_outer()
        return WIDTH, height * len(series) + 0.3

    def _arrange(self, series: list[Index], scalars: list[Index]) -> tuple[float, float]:
        """Put wide panels for the series above narrow ones for the scalars; return the size."""
        each = len(self._quantities)
        across = each if each > 1 else 1 if len(series) < 3 else 2 if len(series) < 7 else 3
        tall = 3.4 if len(series) * each == 1 else 2.5 if len(series) < 3 else 2.1
        narrow = min(4, max(len(scalars) * each, 4 * bool(series)))
        blocks = [
            (lines, columns, ceil(len(lines) * each / columns), height)
            for lines, columns, height in ((series, across, tall), (scalars, narrow, 2.0))
            if lines
        ]
        heights = [rows * height for _, _, rows, height in blocks]
        outer = self.sheet.figure.add_gridspec(len(blocks), 1, height_ratios=heights)
        for number, (lines, columns, rows, height) in enumerate(blocks):
            places = iter(outer[number].subgridspec(rows, columns))
            for line in lines:
                for quantity in self._quantities:
                    axes, units = self.sheet.axes(next(places)), quantity not in self._unitless
                    self._all.append(
                        _panel_on(axes, self.grid, line, quantity, columns, height, units)
                    )
        return (WIDTH, sum(heights)) if series else (max(2.0 * narrow, 4.5), sum(heights) + 0.6)


def _along(grid: Grid, name: str) -> Hashable:
    """The dimension of a variable that goes on the horizontal axis."""

    def merit(dim: Hashable) -> tuple[int, ...]:
        labels = grid.template.get_index(dim)
        timely = labels.inferred_type in _DATES or str(dim).lower() in ("time", "t")
        return len(labels) > 1, timely, labels.dtype.kind in "fium", len(labels)

    return max(grid.dims(name), key=merit)


def _lines_of(grid: Grid, name: str) -> Index:
    """A variable's cells, as (panels, cells along each)."""
    cells, dims = grid.cells[name], grid.dims(name)
    if dims:
        cells = np.moveaxis(cells, dims.index(_along(grid, name)), -1)
    return cells.reshape(-1, cells.shape[-1] if dims else 1)


def _panel_on(
    axes: Axes, grid: Grid, cells: Index, quantity: str, across: int, height: float, units: bool
) -> Panel:
    """Label ``axes`` for one series or scalar."""
    name, _ = grid.position(cells[0])
    attrs = grid.template.variables[name].attrs
    label = quantity + with_units(attrs.get("long_name", name), attrs if units else {})
    axes.set_ylabel(plain(label, int(11 * height), lines=3))
    axes.yaxis.set_major_locator(round_ticks(5))
    if not grid.dims(name):
        axes.set(xticks=[], xlim=(-0.6, 0.6))
        return Panel(axes, cells, np.zeros(1), continuous=False, ranks=np.zeros(1, np.intp))
    dim, dims = _along(grid, name), grid.dims(name)
    at = dict(
        zip(
            dims,
            np.unravel_index(cells - grid.cells[name].min(), grid.cells[name].shape),
            strict=True,
        )
    )
    if others := [
        f"{d}={label_texts(grid.template.get_index(d)[at[d][:1]])[0]}" for d in dims if d != dim
    ]:
        axes.set_title(plain(", ".join(others), 80 // across), fontsize=9.5)
    labels = grid.template.get_index(dim)[at[dim]]
    x, continuous = _scale(axes, labels, across)
    attrs = {"units": "days"} if labels.dtype.kind == "m" else grid.template[dim].attrs
    axes.set_xlabel(plain(with_units(attrs.get("long_name", dim), attrs), 80 // across))
    order = np.argsort(x, kind="stable")
    ranks = grid.template.get_index(dim).argsort().argsort()[at[dim]] if continuous else order
    return Panel(axes, cells[order], x[order], continuous, ranks[order])


def label_texts(labels: "pd.Index[Any]") -> list[str]:
    """Labels as short text: a date has no time of day unless one of them needs it."""
    if labels.dtype.kind == "M":
        labels = labels.astype(str)
    return [f"{label:.6g}" if isinstance(label, float) else str(label) for label in labels]


def _scale(axes: Axes, labels: "pd.Index[Any]", across: int) -> tuple[Array, bool]:
    """Tick the horizontal axis; return where the labels lie, and whether it is continuous."""
    if labels.inferred_type in _DATES:
        calendar: Any = dates  # which has no annotations
        locator = calendar.AutoDateLocator(minticks=2, maxticks=max(10 // across, 5))
        axes.xaxis.set_major_locator(locator)
        axes.xaxis.set_major_formatter(calendar.ConciseDateFormatter(locator))
        return calendar.date2num(pd.DatetimeIndex(labels).tz_localize(None).to_numpy()), True
    if labels.dtype.kind == "m":
        labels = pd.TimedeltaIndex(labels) / pd.Timedelta(days=1)
    if labels.dtype.kind in "fiu":
        whole = labels.dtype.kind != "f"
        ticks = round_ticks(max(12 // across, 4), integer=whole, min_n_ticks=1)
        axes.xaxis.set_major_locator(ticks)
        return labels.to_numpy(float), True
    x, step = np.arange(len(labels), dtype=float), ceil(len(labels) * across / 24)
    texts = [plain(text, 16, lines=1) for text in label_texts(labels[::step])]
    crowded = (max(map(len, texts)) + 2) * len(texts) > 80 / across
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(x[::step], texts, **(slant if crowded else {}))
    axes.set_xlim(-0.6, len(x) - 0.4)
    return x, False
