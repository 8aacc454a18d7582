"""Splitting any set of outputs into panels: one for each series, and one for each scalar."""

from collections.abc import Iterator
from itertools import chain, zip_longest
from math import ceil

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from discframe.core.arrays import Index
from discframe.core.layout import Layout
from discframe.plot.panel import Panel, lines_of, panel_on
from discframe.plot.sheet import WIDTH, Sheet

MOST_SERIES = 12
MOST_SCALARS = 20
CHOOSE = "; choose with outputs="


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
            lines = [line for line in lines_of(self.grid, name) if chosen[line].any()]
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
            self._all.append(panel_on(axes, self.grid, line, "", 1, height, units=True))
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
                        panel_on(axes, self.grid, line, quantity, columns, height, units)
                    )
        return (WIDTH, sum(heights)) if series else (max(2.0 * narrow, 4.5), sum(heights) + 0.6)
