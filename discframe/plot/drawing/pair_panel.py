"""Axes on which two outputs are plotted against each other, and what is drawn there."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from discframe.core.arrays import Array, Index
from discframe.core.errors import InputError, listing
from discframe.core.forecast import PooledForecast
from discframe.core.layout import Layout, Outputs
from discframe.core.measured import Values
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.plot.drawing.marks import BARS, error_bars
from discframe.plot.drawing.sheet import Sheet
from discframe.plot.drawing.style import (
    INK,
    PROBABILITY,
    REACH,
    interval,
    output_label,
    plain,
    round_ticks,
)

Pairs = Sequence[Sequence[Outputs]]
"""Each output of a pair is a scalar's name, a label such as ``"mass[time=4]"``, or a selection."""

MOST_PAIRS = 6
TRUTH: dict[str, Any] = {"marker": "*", "markersize": 13, "markerfacecolor": "white"}

_ANGLES = np.linspace(0, 2 * np.pi, 73)
_CIRCLE = np.sqrt(-2 * np.log(1 - PROBABILITY)) * np.array([np.cos(_ANGLES), np.sin(_ANGLES)])


def choose_pairs(layout: Layout, pairs: Pairs) -> list[Layout]:
    """The outputs in each pair."""
    if not 1 <= len(pairs) <= MOST_PAIRS or any(
        isinstance(pair, str) or not isinstance(pair, Sequence) or len(pair) not in (1, 2)
        for pair in pairs
    ):
        raise InputError(f"pairs must list 1 to {MOST_PAIRS} pairs of outputs, as in [('a', 'b')].")
    return [layout.take(np.array([_column(layout, each) for each in pair])) for pair in pairs]


def _column(layout: Layout, output: Outputs) -> int:
    columns = layout.columns(output)
    if len(columns) != 1:
        raise InputError(
            f"Each half of a pair must be one output, but {output!r} has {len(columns)}. "
            f"Choose among {listing(layout.take(columns).labels, 4)}."
        )
    return int(columns[0])


def ends(layout: Layout, columns: Index) -> Layout:
    """A default pair: the first and last of some outputs, or the only one."""
    return layout.take(np.unique([columns.min(), columns.max()]))


def as_truth(truth: Observations | Values | None) -> Observations | None:
    """True values in any form, as exact observations."""
    return truth if isinstance(truth, Observations | None) else Observations(truth, sd=0)


@frozen(eq=False)
class PairPanel:
    """Axes for two outputs. A lone output lies across, with one row for each thing drawn."""

    sheet: Sheet
    axes: Axes
    pair: Layout

    def __attrs_post_init__(self) -> None:
        for column, axis in enumerate((self.axes.xaxis, self.axes.yaxis)[: len(self.pair)]):
            axis.set_label_text(plain(output_label(self.pair, column), 30))
            axis.set_major_locator(round_ticks(5))
        if len(self.pair) == 1:
            self.axes.set(yticks=[], ylim=(-0.5, 2.5))
            self.axes.spines["left"].set_visible(False)
        else:
            self.sheet.note(f"Each ellipse holds {PROBABILITY:.0%} of a Gaussian.")

    def _heights(self, count: int, row: float) -> Array:
        return np.asarray(row + (np.linspace(-0.35, 0.35, count) if count > 1 else np.zeros(count)))

    def dots(self, values: Array, row: float, **look: Any) -> None:
        """Draw ``values`` (points, outputs of the pair)."""
        y = values[:, 1] if len(self.pair) == 2 else self._heights(len(values), row)
        self.axes.plot(values[:, 0], y, linestyle="none", **look)

    def spreads(
        self, moments: Moments, row: float, alpha: Array | float = 1.0, **look: Any
    ) -> None:
        """Draw an ellipse at each point of ``moments``, or an interval for a lone output."""
        moments = moments.select(self.pair)
        present = np.isfinite(moments.means + moments.variances).all(axis=1)
        if not present.all():
            self.sheet.note("Nothing is drawn for an input at which an output is missing.")
        if not present.any():
            return
        skewed = interval(moments).T if isinstance(moments, PooledForecast) else None
        moments = moments.at(np.flatnonzero(present))
        if len(self.pair) == 2:
            outlines = moments.means[:, :, None] + _roots(moments) @ _CIRCLE
        else:
            self.sheet.note(f"Each line is a {PROBABILITY:.0%} interval.")
            x = moments.means + REACH * np.sqrt(moments.variances) * [-1, 1]
            x = x if skewed is None else skewed
            outlines = np.stack([x, self._heights(len(x), row).repeat(2).reshape(-1, 2)], axis=1)
        alphas = np.broadcast_to(alpha, present.shape)[present]
        self.axes.add_collection(LineCollection(list(outlines.mT), alpha=alphas, **look))
        self.axes.autoscale_view()

    def target(self, known: Observations | None, label: str, look: dict[str, Any]) -> None:
        """Draw known values as a point, or as a line across the axes if only one is known."""
        if known is None:
            return
        cells = self.pair.grid.find(known.layout.grid)[known.layout.cells]
        x, y = [*(np.flatnonzero(cells == cell) for cell in self.pair.cells), cells[:0]][:2]
        centre, reach = error_bars(known)
        if np.isinf(known.upper - known.lower)[[*x, *y]].any():
            self.sheet.note("A target that is open on one side is drawn at its limit.")
        if len(x) and len(y):
            look = {**look, "color": INK, "linestyle": "none"}
            x, y = (each.ravel() for each in np.meshgrid(x, y))
            self.axes.errorbar(centre[x], centre[y], reach[y], reach[x], lw=1, zorder=6, **look)
            self.sheet.key(label, **look)
            if known.moments.variances[0, [*x, *y]].any():
                self.sheet.note(BARS)
            return
        line: dict[str, Any] = {"color": INK, "linewidth": 1.1}
        line["linestyle"] = "dashed" if look is TRUTH else "dotted"
        for draw, columns in ((self.axes.axvline, x), (self.axes.axhline, y)):
            for value in centre[columns]:
                draw(value, **line)
                self.sheet.key(f"{label} (one output)" if len(self.pair) == 2 else label, **line)


def _roots(moments: Moments) -> Array:
    """The Cholesky factor at each point, which also exists for a singular covariance."""
    r = moments.correlation().values[:, 0, 1].clip(-1, 1)
    unit = np.array([[np.ones_like(r), np.zeros_like(r)], [r, np.sqrt(1 - r**2)]])
    return np.asarray(np.sqrt(moments.variances)[:, :, None] * unit.transpose(2, 0, 1))
