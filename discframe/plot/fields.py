"""Maps of fields, side by side."""

from collections.abc import Mapping
from math import ceil

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, Colormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, StrMethodFormatter

from discframe.core.arrays import Array
from discframe.core.errors import InputError, listing
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import GREY, plain, with_units

_MOST_MAPS = 12
_ACROSS = ("x", "lon", "longitude")
_STACKS = ("point", "run")


def field(
    source: xr.DataArray | Mapping[str, xr.DataArray] | xr.Dataset,
    *,
    label: str | None = None,
    log: bool = False,
    centre: float | None = None,
    contours: int = 0,
    columns: int = 3,
) -> Figure:
    """Maps of two-dimensional fields on one colour scale. Missing cells are grey.

    A dimension named x, lon or longitude runs across, and otherwise the last one does.

    Args:
        source: One field, or several by title. One with a third dimension, which is ``point``,
            ``run`` or else the first, gives a map for each entry along it.
        label: What the colours show; by default, the first field's name and units.
        log: Whether the colour scale is logarithmic.
        centre: A value from which the colours diverge, such as zero for errors.
        contours: How many contour lines to draw, at the same levels in every map.
        columns: The most maps in a row.
    """
    given = {"": source} if isinstance(source, xr.DataArray) else source
    if not isinstance(given, Mapping) or not given or columns < 1:
        raise InputError("Expected a DataArray or a dict of them by title, in 1 or more columns.")
    sheet = Sheet()
    maps = [each for title, values in given.items() for each in _maps(str(title), values)]
    maps = [maps[at] for at in sheet.thin(len(maps), _MOST_MAPS, "maps")]
    shown = np.concatenate([values.values[np.isfinite(values.values)] for _, values in maps])
    colours = colormaps["viridis" if centre is None else "RdBu_r"].with_extremes(bad=GREY)
    scale = _scale(shown, log, centre)
    levels = np.unique(scale.inverse(np.linspace(0, 1, contours + 2)[1:-1]))

    columns = min(columns, len(maps))
    rows, side = ceil(len(maps) / columns), min(WIDTH / columns, 4.0)
    height = side * _shape(maps[0][1])
    grid = sheet.figure.add_gridspec(rows + 1, columns, height_ratios=[height] * rows + [0.15])
    for at, (title, values) in enumerate(maps):
        axes = sheet.axes(grid[divmod(at, columns)])
        _draw(axes, values, scale, colours, levels)
        axes.set_title(plain(title, int(11 * side)), fontsize=9.5)
        if at % columns:
            axes.set_ylabel("")
    first = maps[0][1]
    name = with_units(first.name or "value", first.attrs) if label is None else label
    bar = sheet.colour_bar(ScalarMappable(scale, colours), plain(name, 60), grid[-1, :])
    if log:
        # By default a short log scale labels its minor ticks too, and they collide.
        steps = (1, 2, 5) if shown.max() < 1000 * shown.min() else (1,)
        bar.locator, bar.formatter = LogLocator(subs=steps), StrMethodFormatter("{x:g}")
        bar.minorticks_off()
    if len(shown) < sum(values.size for _, values in maps):
        sheet.note("Grey cells have no value.")
    return sheet.finish(side * columns, rows * (0.9 * height + 0.7) + 0.8)


def _maps(title: str, values: xr.DataArray) -> list[tuple[str, xr.DataArray]]:
    """The titled maps in one field, each with the dimensions (up, across)."""
    if not isinstance(values, xr.DataArray) or values.ndim not in (2, 3):
        found = listing(values.dims) if isinstance(values, xr.DataArray) else "no labels"
        raise InputError(
            f"A map needs a DataArray with two dimensions, but {title or 'the field'} has {found}."
        )
    if values.ndim == 3:
        dim = next((each for each in _STACKS if each in values.dims), values.dims[0])
        names = [f"{dim} {name}" for name in values[dim].values]
        titles = [title] if len(names) == 1 else [f"{title}, {n}" if title else n for n in names]
        return [_maps(name, values.isel({dim: at}))[0] for at, name in enumerate(titles)]
    across = next((dim for dim in values.dims if str(dim).lower() in _ACROSS), values.dims[-1])
    values = values.transpose(..., across).astype(float)
    return [(title, values.sortby([dim for dim in values.dims if dim in values.coords]))]


def _scale(shown: Array, log: bool, centre: float | None) -> Normalize:
    if not shown.size:
        raise InputError("Every cell of the fields is missing.")
    if log and (shown.min() <= 0 or centre is not None):
        raise InputError("A log scale needs values above zero, and no centre.")
    if centre is not None:
        return CenteredNorm(centre, np.abs(shown - centre).max() or 1)
    return (LogNorm if log else Normalize)(shown.min(), shown.max())


def _shape(values: xr.DataArray) -> float:
    """A map's height over its width: true to its coordinates, within reason."""
    if any(values[dim].dtype.kind not in "iuf" for dim in values.dims):
        return 1.0
    up, across = (np.ptp(values[dim].values) or 1 for dim in values.dims)
    return float(np.clip(up / across, 0.4, 1.5))


def _draw(
    axes: Axes, values: xr.DataArray, scale: Normalize, colours: Colormap, levels: Array
) -> None:
    up, across = (values[dim] for dim in values.dims)
    cells = across.values, up.values, np.ma.masked_invalid(values.values)
    axes.pcolormesh(*cells, norm=scale, cmap=colours, shading="nearest", rasterized=True)
    if levels.size and min(values.shape) > 1:
        axes.contour(*cells, levels=levels, colors="white", linewidths=0.6, linestyles="solid")
    axes.set_box_aspect(_shape(values))
    axes.set_xlabel(plain(with_units(across.name, across.attrs)))
    axes.set_ylabel(plain(with_units(up.name, up.attrs)))
