"""One panel: a series against its coordinate, or a scalar."""

from collections.abc import Hashable
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from attrs import frozen
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from discframe.core.arrays import Array, Index
from discframe.core.grid import Grid
from discframe.plot.style import plain, with_units

_DATES = ("date", "datetime", "datetime64")


@frozen(eq=False)
class Panel:
    """Axes, and the outputs that lie along them.

    Attributes:
        axes: Where to draw.
        cells: The outputs, from left to right.
        x: Where each lies on the horizontal axis.
        continuous: Whether a line between neighbours means anything.
    """

    axes: Axes
    cells: Index
    x: Array
    continuous: bool

    def find(self, cells: Index) -> tuple[Index, Index]:
        """Which of ``cells`` belong here, from left to right, and the position of each."""
        at = pd.Index(self.cells).get_indexer(pd.Index(cells))
        here = np.flatnonzero(at >= 0)
        here = here[np.argsort(at[here], kind="stable")]
        return here, at[here]


def _along(grid: Grid, name: str) -> Hashable:
    """The dimension of a variable that goes on the horizontal axis."""

    def merit(dim: Hashable) -> tuple[int, ...]:
        labels = grid.template.get_index(dim)
        timely = labels.inferred_type in _DATES or str(dim).lower() in ("time", "t")
        return len(labels) > 1, timely, labels.dtype.kind in "fium", len(labels)

    return max(grid.dims(name), key=merit)


def lines_of(grid: Grid, name: str) -> Index:
    """A variable's cells, as (panels, cells along each)."""
    cells, dims = grid.cells[name], grid.dims(name)
    if dims:
        cells = np.moveaxis(cells, dims.index(_along(grid, name)), -1)
    return cells.reshape(-1, cells.shape[-1] if dims else 1)


def panel_on(
    axes: Axes, grid: Grid, cells: Index, quantity: str, across: int, height: float, units: bool
) -> Panel:
    """Label ``axes`` for one series or scalar."""
    name, _ = grid.position(cells[0])
    attrs = grid.template.variables[name].attrs
    label = quantity + with_units(attrs.get("long_name", name), attrs if units else {})
    axes.set_ylabel(plain(label, int(11 * height), lines=3))
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    if not grid.dims(name):
        axes.set(xticks=[], xlim=(-0.6, 0.6))
        return Panel(axes, cells, np.zeros(1), continuous=False)
    dim, dims = _along(grid, name), grid.dims(name)
    at = dict(
        zip(
            dims,
            np.unravel_index(cells - grid.cells[name].min(), grid.cells[name].shape),
            strict=True,
        )
    )
    if others := [
        f"{d}={_texts(grid.template.get_index(d)[at[d][:1]])[0]}" for d in dims if d != dim
    ]:
        axes.set_title(plain(", ".join(others), 80 // across), fontsize=9.5)
    labels = grid.template.get_index(dim)[at[dim]]
    x, continuous = _scale(axes, labels, across)
    attrs = {"units": "days"} if labels.dtype.kind == "m" else grid.template[dim].attrs
    axes.set_xlabel(plain(with_units(attrs.get("long_name", dim), attrs), 80 // across))
    order = np.argsort(x, kind="stable")
    return Panel(axes, cells[order], x[order], continuous)


def _texts(labels: "pd.Index[Any]") -> list[str]:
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
        ticks = MaxNLocator(max(12 // across, 4), steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
        axes.xaxis.set_major_locator(ticks)
        return labels.to_numpy(float), True
    x, step = np.arange(len(labels), dtype=float), ceil(len(labels) * across / 24)
    texts = [plain(text, 16, lines=1) for text in _texts(labels[::step])]
    crowded = (max(map(len, texts)) + 2) * len(texts) > 80 / across
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(x[::step], texts, **(slant if crowded else {}))
    axes.set_xlim(-0.6, len(x) - 0.4)
    return x, False
