"""The paths of a state, given all the observations."""

from typing import Any

import numpy as np
import xarray as xr
from attrs import evolve
from matplotlib.figure import Figure
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from discframe.core.arrays import Array
from discframe.core.errors import InputError, listing
from discframe.core.layout import Layout
from discframe.core.processes import as_numbers
from discframe.plot.arguments import Names, named, result_of
from discframe.plot.drawing import marks
from discframe.plot.drawing.panels import Panel, Panels
from discframe.plot.drawing.style import BLUE, PROBABILITY, RED
from discframe.plot.statespace.timeline import forwards, shown
from discframe.statespace.paths import Paths
from discframe.study.record import Study

MOST_TIMES = 2000

_LINE: dict[str, Any] = {"color": RED, "linewidth": 1.1}
_CROSSES: dict[str, Any] = {"color": RED, "marker": "x", "ms": 2.5, "mew": 0.7, "ls": "none"}


def paths(
    study: Study,
    names: Names | None = None,
    *,
    truth: xr.Dataset | None = None,
    detrend: Names = (),
) -> Figure:
    """Plot the mean and the 95% highest-density band of each state and output.

    A band has several pieces where the paths form separate groups. An output's band is of its
    expectation, so the observations scatter beyond it by their error.

    Args:
        study: A study on which a :class:`~discframe.ParticleSmoother` has run.
        names: Which states and outputs to show; by default, the first eight.
        truth: A true path at the same times, such as ``model.sample`` gives.
        detrend: Those from which to take the straight line through their mean, such as an age
            that is plotted against depth.
    """
    found = result_of(study, Paths)
    known, mean = list(map(str, found.draws)), found.mean
    (chosen, note), (dim,) = shown(names, known), mean.dims
    trends = xr.zeros_like(mean, float)
    for name in named(detrend, known, "detrend", "name"):
        trends[name] = _trend(mean[name]).assign_attrs(long_name=f"{name} minus its trend")
    whole = Layout.of(trends)
    panels = Panels(whole.select(chosen), stacked=True)
    sheet, outputs = panels.sheet, study.layout.grid.cells if study.layout else ()
    true = xr.Dataset() if truth is None else _true(truth, mean, chosen)
    sheet.key("mean", color=BLUE, linewidth=1.6)
    sheet.key(f"{PROBABILITY:.0%} highest density", Patch(color=BLUE, alpha=marks.SHADE, lw=0))
    kept = sheet.thin(mean.sizes[dim], MOST_TIMES, "times in the bands")
    bands = evolve(found, draws=found.draws[chosen].isel({dim: kept})).bands(PROBABILITY)
    for panel in panels:
        name = whole.grid.position(panel.cells[0])[0]
        cells, trend = whole.grid.cells[name], trends[name].values
        columns, at = panel.find(cells[kept])
        _pieces(panel, panel.x[at], (bands[name].values - trend[kept, None, None])[columns])
        marks.curves(panel, cells, (mean[name].values - trend)[None], BLUE)
        if name in true:
            # An output's true values include its error, so they are no path.
            label, look = ("true output", _CROSSES) if name in outputs else ("truth", _LINE)
            order = panel.find(cells)[0]
            panel.axes.plot(panel.x, (true[name].values - trend)[order], **look)
            sheet.key(label, **look)
    marks.observed(panels, study.observations, None, whole.flatten(trends))
    if set(chosen) & set(outputs):
        sheet.note("An output's band leaves out the error with which it is observed.")
    if note:
        sheet.note(note)
    return forwards(panels, mean[dim])


def _trend(mean: xr.DataArray) -> xr.DataArray:
    """The least-squares line through a series."""
    (dim,) = mean.dims
    x, present = as_numbers(mean[dim].values, str(dim)), np.isfinite(mean.values)
    design = np.column_stack([np.ones(len(x)), x - x.mean()])
    return mean.copy(data=design @ np.linalg.lstsq(design[present], mean.values[present])[0])


def _true(truth: xr.Dataset, mean: xr.Dataset, names: list[str]) -> xr.Dataset:
    """The truth at the times of ``mean``; NaN at any that it lacks."""
    (dim,) = mean.dims
    if not isinstance(truth, xr.Dataset):
        raise InputError(f"truth must be a Dataset, not {type(truth).__name__}.")
    if not (shared := [name for name in names if name in truth.data_vars]):
        raise InputError(f"The truth has none of {listing(names)}.")
    if dim not in truth.indexes or any(truth[name].dims != (dim,) for name in shared):
        raise InputError(f"The truth must be one path along {dim}, not {listing(truth.dims)}.")
    if not mean.indexes[dim].isin(truth.indexes[dim]).any():
        raise InputError(f"The truth has no {dim} in common with the paths.")
    return truth[shared].drop_duplicates(dim).reindex({dim: mean[dim]})


def _pieces(panel: Panel, x: Array, ends: Array) -> None:
    """Shade a band (times, pieces, 2), whose missing pieces are NaN.

    Neighbours with equally many pieces are joined. Otherwise each keeps its own to halfway.
    """
    if len(x) == 1:
        panel.axes.vlines(x, *ends[0].T, color=BLUE, alpha=marks.SHADE, linewidth=10)
        return
    counts = np.isfinite(ends).sum(axis=(1, 2))
    alike = (counts[1:] == counts[:-1])[:, None, None]
    halfway, between = (x[1:] + x[:-1]) / 2, (ends[1:] + ends[:-1]) / 2
    halves = (
        (x[:-1], ends[:-1], halfway, np.where(alike, between, ends[:-1])),
        (halfway, np.where(alike, between, ends[1:]), x[1:], ends[1:]),
    )
    quads = np.vstack([_quadrilaterals(*half) for half in halves])
    if len(quads := quads[np.isfinite(quads).all(axis=(1, 2))]):
        # Separate polygons would show a seam at every join.
        outline = Path.make_compound_path_from_polys(quads)
        panel.axes.add_artist(PathPatch(outline, color=BLUE, alpha=marks.SHADE, linewidth=0))
        panel.axes.update_datalim(quads.reshape(-1, 2))


def _quadrilaterals(left: Array, at_left: Array, right: Array, at_right: Array) -> Array:
    """The corners (times * pieces, 4, 2) that join ends (times, pieces, 2) on two sides."""
    y = np.concatenate([at_left, at_right[..., ::-1]], axis=-1)
    x = np.broadcast_to(np.column_stack([left, left, right, right])[:, None], y.shape)
    return np.stack([x, y], axis=-1).reshape(-1, 4, 2)
