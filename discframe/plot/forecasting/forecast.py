"""The pooled forecast against its coordinate."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from discframe.core.arrays import Index
from discframe.core.errors import InputError
from discframe.core.forecast import PooledForecast
from discframe.core.layout import Outputs
from discframe.core.observations import Observations
from discframe.plot.arguments import forecast_in
from discframe.plot.drawing import marks
from discframe.plot.drawing.panels import Panel, Panels
from discframe.plot.drawing.style import BLUE, PROBABILITY, interval
from discframe.plot.statespace.timeline import forwards
from discframe.study.record import Study


def forecast(
    source: Study | PooledForecast, outputs: Outputs = None, *, later: Observations | None = None
) -> Figure:
    """Plot the pooled forecast with its 95% band, beside the observations.

    The line is the mean. The band lies between quantiles of the weighted mixture over the inputs,
    so it can be skewed. Both stop at any output that was not forecast, as the observed ones are not
    by default: for one unbroken curve, name the variable, as in ``Forecast("flow")``.

    Args:
        source: A study that has a forecast; or a forecast, which is shown with no observations.
        outputs: Which of the forecast outputs to show; by default, as many as fit.
        later: Observations that the forecast did not use, to compare it with.
    """
    if isinstance(outputs, Observations):
        raise InputError("To compare the forecast with observations, give them as later=.")
    whole = forecast_in(source)
    past = source.observations if isinstance(source, Study) else None
    pooled = whole.select(outputs)
    seen = marks.layouts_of(observations=past, later=later)
    panels = Panels(pooled.layout, favoured=seen, context=seen)
    panels.sheet.key("forecast", color=BLUE, linewidth=2)
    panels.sheet.key(f"{PROBABILITY:.0%} interval", Patch(color=BLUE, alpha=marks.SHADE, lw=0))
    shown = pooled.take(np.flatnonzero(np.isin(pooled.layout.cells, panels.layout.cells)))
    ends = interval(shown)
    for panel in panels:
        marks.band(panel, shown.layout.cells, shown.means[0], ends, BLUE)
    marks.observed(panels, past, later)
    if past is not None:
        skipped = np.setdiff1d(panels.cells(past.layout), whole.layout.cells)
        if any(_interrupts(skipped, shown.layout.cells, panel) for panel in panels):
            panels.sheet.note(
                "The forecast skips what was observed; for one curve, name the output in Forecast."
            )
    absent = np.isnan(whole.adjusted.select(pooled.layout).means[whole.weights > 0])
    if count := absent.any(axis=0).sum():
        panels.sheet.note(
            f"Outputs that are missing at some inputs ({count}) are pooled over any others."
        )
    if isinstance(source, Study) and (paths := source.results.get("paths")):
        (times,) = paths.draws.coords.values()
        return forwards(panels, times)
    return panels.finish()


def _interrupts(skipped: Index, drawn: Index, panel: Panel) -> bool:
    """Whether any skipped output lies between two that are drawn."""
    holes, at = panel.find(skipped)[1], panel.find(drawn)[1]
    return panel.continuous and len(at) > 1 and bool(((at[0] < holes) & (holes < at[-1])).any())
