"""Minimum implausibility and optical depth."""

from itertools import permutations, product

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm, ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.gridspec import GridSpec
from matplotlib.ticker import LogLocator, NullFormatter

from discframe.core.arrays import Array
from discframe.core.emulator import FittedEmulator
from discframe.core.errors import listing, require_count
from discframe.core.implausibility import GUARD
from discframe.core.region import Region
from discframe.plot.arguments import Names, region_in
from discframe.plot.drawing.input_axes import choose_inputs, scale
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import GREEN, STAR
from discframe.plot.matching.projection import Projection, uniform_points, window
from discframe.study.record import Study

_LEVELS = np.array([0, 1 / 3, 2 / 3, 1, 1.5, 3, 10, 100])  # in cutoffs
_COLOURS = ("#08467F", "#2F7FBC", "#86BCDD", "#FEE8C0", "#FDC27E", "#F0904A", "#C95B27", "#7F3312")
_Key = ScalarMappable | None
_STRIP = 0.14  # the share of a diagonal panel that shows implausibility


def implausibility(
    source: Study | Region,
    names: Names | None = None,
    *,
    zoom: bool = True,
    points: int | None = None,
) -> Figure:
    """Plot minimum implausibility below the diagonal, and optical depth above it.

    The minimum is over all other inputs, of the measure on which the waves cut, so it is within
    the cutoff just where the region is. Optical depth is the share of the other inputs' space
    that is not ruled out. The diagonal has both for each input alone.

    Args:
        source: A study that has been history matched, or its region.
        names: Which inputs to show; by default, the six that the region narrows most.
        zoom: Whether to close in on the region along inputs in which it is narrow.
        points: How many uniform points of the region give the depth: by default, 1,000 or as
            many more as are quick to draw. More give a finer, smoother picture.
    """
    region = region_in(source)
    if points is not None:
        require_count("points", points, 1, 10**6)
    cutoff, space, sheet = region.waves[-1].cutoff, region.space, Sheet()
    shown = choose_inputs(space, region.witnesses, names, sheet)
    (inside, tried), size = uniform_points(region, points), len(shown)
    columns = space.columns(inside)
    windows = {name: window(space[name], columns[name]) if zoom else space[name] for name in shown}
    bins = int(np.clip(np.sqrt(len(inside) / 7), 14, 30)) * (2 if size == 1 else 1)
    seen = Projection(region, inside, tried, windows, bins)
    least, depth = _least_colours(seen, size, cutoff), _depth_colours(seen, size)
    nearest = space.columns(region.witnesses[: 0 if region.volume else 1])
    side = min(2.6 + 1.6 * size, WIDTH + 1)
    height = side - 0.4 if size > 1 else 3.0 if region.volume else 1.2
    # Each panel takes two columns, so that the colour scales can have half each.
    grid = sheet.figure.add_gridspec(
        size + 1, 2 * size, height_ratios=[height / size] * size + [0.2]
    )
    for (row, name), (column, other) in product(enumerate(shown), repeat=2):
        if column > row and depth is None:
            continue
        axes = sheet.axes(grid[row, 2 * column : 2 * column + 2])
        scale(axes, "x", other, windows[other], size, labelled=row == size - 1)
        edges, lowest = (seen.edges[column], seen.edges[row]), cutoff * seen.least(column, row)
        if row == column:
            _alone(axes, edges[0], lowest, seen.depth(row, row), least, labelled=size == 1)
            if size > 1 and not region.volume:  # the strip alone would be lost in its panel
                _profile(axes, edges[0], lowest)
            axes.plot(nearest[name], np.full(len(nearest[name]), -_STRIP / 2), **STAR)
            continue
        corner = (row, column) == (0, size - 1)  # the first row has no panel on the left
        scale(axes, "y", name, windows[name], size, labelled=column == 0 or corner)
        if corner:
            axes.yaxis.tick_right()
            axes.yaxis.set_label_position("right")
        if column < row or depth is None:
            _cells(axes, *edges, lowest, least)
            axes.plot(nearest[other], nearest[name], **STAR)
        else:
            values = seen.depth(column, row)
            # The search finds edges of the region that are too thin for the sample to reach.
            values = np.where(values > 0, values, np.where(lowest <= cutoff, 1e-300, np.nan))
            _cells(axes, *edges, values, depth)
    _bars(sheet, grid, least, depth)
    _notes(sheet, region, len(inside), [name for name in shown if windows[name] != space[name]])
    return sheet.finish(max(side, 6.5), height + 0.8)


def _least_colours(seen: Projection, size: int, cutoff: float) -> ScalarMappable:
    levels, colours = cutoff * _LEVELS, list(_COLOURS)
    found = cutoff * seen.least(0, size - 1)
    if not seen.region.volume and len(found := found[np.isfinite(found)]):
        # Everything is beyond the cutoff, perhaps far beyond, so the colours go where it lies.
        colours = colours[3:]
        top = max(np.quantile(found, 0.8), 1.1 * found.min())
        levels = np.geomspace(found.min(), top, len(colours))
    return ScalarMappable(BoundaryNorm(levels, len(colours), extend="max"), ListedColormap(colours))


def _depth_colours(seen: Projection, size: int) -> _Key:
    if size == 1 or not seen.region.volume:
        return None
    depths = np.concatenate([seen.depth(*pair).ravel() for pair in permutations(range(size), 2)])
    norm = LogNorm(min(depths[depths > 0].min(), depths.max() / 10), depths.max())
    return ScalarMappable(norm, ListedColormap(colormaps["Greens"](np.linspace(0.15, 1, 128))))


def _cells(axes: Axes, x: Array, y: Array, values: Array, key: ScalarMappable) -> None:
    values = np.minimum(values.T, 1e300)  # an infinite value would not be drawn
    axes.pcolormesh(x, y, values, rasterized=True).set(norm=key.norm, cmap=key.cmap)


def _alone(
    axes: Axes, edges: Array, least: Array, depth: Array, key: ScalarMappable, *, labelled: bool
) -> None:
    """One input's depth, standing on a strip of its minimum implausibility."""
    top = 1.3 * depth.max() or 1
    foot = -top * _STRIP / (1 - _STRIP)
    axes.stairs(depth, edges, color=GREEN, fill=True, alpha=0.45)
    _cells(axes, edges, np.array([foot, 0]), least[:, None], key)
    axes.set(ylim=(foot, top if depth.any() or not labelled else -foot), yticks=[])
    if depth.any() and labelled:
        axes.set_yticks([0, depth.max()], ["0", f"{depth.max():.2g}"])
        axes.set_ylabel("optical depth")
        return
    axes.spines["left"].set_visible(False)
    if depth.any():
        _caption(axes, f"peak {depth.max():.2g}")


def _profile(axes: Axes, edges: Array, least: Array) -> None:
    """The shape of one input's minimum implausibility, where there is no depth to show."""
    if len(found := least[np.isfinite(least)]):
        heights = np.where(np.isfinite(least), 0.8 * least / found.max(), np.nan)
        axes.stairs(heights, edges, baseline=None, color=_COLOURS[-2], linewidth=1.3)
        _caption(axes, f"least {found.min():.3g}")


def _caption(axes: Axes, text: str) -> None:
    axes.text(0.5, 0.98, text, ha="center", va="top", size=7.5, transform=axes.transAxes)


def _bars(sheet: Sheet, grid: GridSpec, least: ScalarMappable, depth: _Key) -> None:
    """The colour scales, side by side."""
    half = grid.ncols if depth is None else grid.ncols // 2
    bar = sheet.colour_bar(least, "minimum implausibility", grid[-1, :half], format="{x:.3g}")
    if depth is not None:
        bar = sheet.colour_bar(depth, "optical depth", grid[-1, half:])
        if depth.get_clim()[1] < 100 * depth.get_clim()[0]:
            bar.set_ticks(LogLocator(subs=(1, 3)))
        bar.ax.xaxis.set_major_formatter("{x:.0e}" if depth.get_clim()[0] < 1e-4 else "{x:g}")
        bar.ax.xaxis.set_minor_formatter(NullFormatter())


def _notes(sheet: Sheet, region: Region, count: int, zoomed: list[str]) -> None:
    if region.conflict:
        sheet.key("nearest input", **STAR)
        sheet.note(f"The region is empty; the obstacle is {listing(region.conflict.targets, 4)}.")
    else:
        sheet.note(
            f"The region is {region.volume:.2g} of the space. Optical depth (green) is the share "
            f"of the hidden inputs' space that is not ruled out, from {count:,} uniform points."
        )
    sheet.note("A sampled minimum is an upper bound: an orange cell may yet hide a match.")
    last = region.waves[-1]
    if last.rule == "guarded" and isinstance(last.predictor, FittedEmulator):
        sheet.note(f"Implausibility is guarded: what is left with emulators {GUARD:g} sd out.")
    if last.multivariate:
        sheet.note("It is multivariate, scaled to the cutoff.")
    elif last.nth > 1:
        sheet.note(f"It forgives the largest misses ({last.nth - 1}).")
    if zoomed:
        sheet.note(f"Only part of the range is shown for {listing(zoomed, 6)}.")
