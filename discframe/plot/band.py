"""The pooled forecast against its coordinate."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from discframe.core.arrays import Array, Index, Mask
from discframe.core.layout import Outputs
from discframe.core.observations import Observations
from discframe.plot import marks
from discframe.plot.arguments import forecast_of
from discframe.plot.panel import Panel
from discframe.plot.panels import Panels
from discframe.plot.style import BLUE, PROBABILITY, REACH
from discframe.study.record import Study

_SHADE = 0.25


def forecast(study: Study, later: Observations | None = None, *, outputs: Outputs = None) -> Figure:
    """Plot the pooled forecast with its 95% band, beside the observations.

    Args:
        study: A study that has a forecast.
        later: Observations that the forecast did not use, to compare it with.
        outputs: Which of the forecast outputs to show; all by default.
    """
    whole = forecast_of(study)
    pooled = whole.select(outputs)
    seen = tuple(
        each.layout for each in marks.given(observations=study.observations, later=later).values()
    )
    panels = Panels(pooled.layout, favoured=seen, context=seen)
    panels.sheet.key("forecast", color=BLUE, linewidth=2)
    panels.sheet.key(f"{PROBABILITY:.0%} interval", Patch(color=BLUE, alpha=_SHADE, linewidth=0))
    for panel in panels:
        columns, at = panel.find(pooled.layout.cells)
        mean, sd = pooled.means[0, columns], np.sqrt(pooled.variances[0, columns])
        for part in _stretches(panel, at, np.isfinite(mean + sd)):
            _band(panel, panel.x[at[part]], mean[part], REACH * sd[part])
    marks.observed(panels, study.observations, later)
    absent = np.isnan(whole.adjusted.select(pooled.layout).means[whole.weights > 0])
    if count := absent.any(axis=0).sum():
        panels.sheet.note(
            f"Outputs that are missing at some inputs ({count}) are pooled over any others."
        )
    return panels.finish()


def _stretches(panel: Panel, at: Index, present: Mask) -> list[Index]:
    """Groups of neighbours. A band may pass over one output that it lacks, but not over more."""
    kept = np.flatnonzero(present)
    apart = (np.diff(at[kept]) > 2) | (np.diff(kept) > 1) | (not panel.continuous)
    stretches = np.split(kept, np.flatnonzero(apart) + 1)
    return [part for part in stretches if len(part)]


def _band(panel: Panel, x: Array, mean: Array, reach: Array) -> None:
    axes = panel.axes
    if len(x) > 1:
        axes.fill_between(x, mean - reach, mean + reach, color=BLUE, alpha=_SHADE, linewidth=0)
        axes.plot(x, mean, color=BLUE, linewidth=2)
    else:
        axes.vlines(x, mean - reach, mean + reach, color=BLUE, alpha=_SHADE, linewidth=10)
        axes.plot(x, mean, "_", color=BLUE, markersize=10, markeredgewidth=2)
