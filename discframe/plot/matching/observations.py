"""The observations alone."""

from matplotlib.figure import Figure

from discframe.core.errors import InputError
from discframe.core.layout import Outputs
from discframe.core.observations import Observations
from discframe.plot.arguments import require_study
from discframe.plot.drawing import marks
from discframe.plot.drawing.panels import Panels
from discframe.study.record import Study


def observations(source: Study | Observations, outputs: Outputs = None) -> Figure:
    """Plot the observations with their error bars, and intervals by their ends.

    Args:
        source: A study that has observations, or the observations.
        outputs: Which outputs to show; by default, as many as fit.
    """
    found = source if isinstance(source, Observations) else require_study(source).observations
    if found is None:
        raise InputError("This study has no observations.")
    panels = Panels(found.layout.select(outputs))
    marks.observed(panels, found, None)
    return panels.finish()
