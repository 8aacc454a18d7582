"""Bayes factors, as the observations come in."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from matplotlib.figure import Figure
from scipy.special import logsumexp

from discframe.core.arrays import Array
from discframe.core.errors import InputError
from discframe.core.layout import Layout
from discframe.plot.drawing import marks
from discframe.plot.drawing.panels import Panels
from discframe.plot.drawing.style import BLUE, DISTINCT, INK, line_looks
from discframe.plot.statespace.timeline import forwards, observed_steps
from discframe.statespace.evidence import bayes_factors, evidences_of
from discframe.study.record import Study

_FACTOR = "log10 Bayes factor"


def evidence(studies: Mapping[str, Study], reference: str | None = None) -> Figure:
    """Plot each model's log10 Bayes factor over a reference, given the observations so far.

    The shading spans every pairing of one of the model's repeats with one of the reference's.

    Args:
        studies: For each model's name, a study on which :class:`~discframe.SMC2` has run.
        reference: The model to compare the others with; by default, the best.
    """
    order = list(bayes_factors(studies, reference).index)
    if len(order) < 2:
        raise InputError("A Bayes factor needs the studies of at least two models.")
    reference = order[0] if reference is None else reference
    times, logs = _so_far(studies)
    panels = Panels(
        Layout.of(xr.Dataset({_FACTOR: (times.dims, np.zeros(len(times)))}, {times.dims[0]: times}))
    )
    (panel,), sheet, cells = panels, panels.sheet, panels.grid.cells[_FACTOR]
    base, left_to_right = logs.pop(reference), panel.find(cells)[0]
    panel.axes.axhline(0, color=INK, linewidth=1)
    sheet.key(f"{reference} (the reference)", color=INK, linewidth=1)
    looks = line_looks((BLUE, *DISTINCT))
    for (name, own), (dashes, colour) in zip(logs.items(), looks, strict=False):
        factors = (_pooled(own) - _pooled(base)) / np.log(10)
        marks.curves(panel, cells, factors[None], colour, width=2, dashes=dashes)
        ends = np.array([own.min(axis=0) - base.max(axis=0), own.max(axis=0) - base.min(axis=0)])
        lower, upper = ends[:, left_to_right] / np.log(10)
        panel.axes.fill_between(panel.x, lower, upper, color=colour, alpha=marks.SHADE, linewidth=0)
        sheet.key(name, color=colour, linewidth=2, linestyle=dashes)
    sheet.note("Above zero, a model is favoured over the reference.")
    repeats = [len(each) for each in (base, *logs.values())]
    if max(repeats) > 1:
        sheet.note("Shading spans the repeats.")
    if min(repeats) == 1:
        sheet.note("A model with one repeat has Monte Carlo error that is not shown.")
    return forwards(panels, times)


def _so_far(studies: Mapping[str, Study]) -> tuple[xr.DataArray, dict[str, Array]]:
    """The observed times, and each model's log evidence up to each, (repeats, times)."""
    times, logs = [], {}
    for name, found in evidences_of(studies).items():
        steps = observed_steps(studies[name], found.times)
        times.append(found.times[steps])
        if not times[0].equals(times[-1]):
            raise InputError(
                f"{name!r} and {next(iter(studies))!r} meet the observations at different times, "
                "so only their final evidences can be compared: use bayes_factors."
            )
        logs[name] = found.cumulative[:, steps]
    return times[0], logs


def _pooled(logs: Array) -> Array:
    """The log of the repeats' mean evidence."""
    return np.asarray(logsumexp(logs, axis=0) - np.log(len(logs)))
