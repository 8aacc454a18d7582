"""How a particle filter went, time by time."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter

from discframe.core.layout import Layout
from discframe.plot.arguments import Names, result_of
from discframe.plot.drawing import marks
from discframe.plot.drawing.panels import Panel, Panels
from discframe.plot.drawing.style import BLUE, INK, REACH, RED
from discframe.plot.statespace.timeline import forwards, observed_steps, shown
from discframe.statespace.filtering import Filtering
from discframe.study.record import Study

_SIZE, _TERM = "effective particles", "log likelihood term"


def filtering(study: Study, names: Names | None = None) -> Figure:
    """Plot each filtered state, above the effective particles and each step's log likelihood.

    An observation that the model did not expect pulls both of the lower panels down.

    Args:
        study: A study on which a :class:`~discframe.ParticleFilter` has run, or the ``study`` of
            its ``CollapseError``.
        names: Which parts of the state to show; by default, the first eight.
    """
    found = result_of(study, Filtering)
    states, note = shown(names, found.states)
    steps, seen = found.to_dataset(), observed_steps(study, found.times)
    series = found.mean[states].assign({_SIZE: steps["ess"], _TERM: steps["log_likelihood"]})
    panels = Panels(Layout.of(series), stacked=True)
    sheet, cells = panels.sheet, panels.grid.cells
    *above, size_panel, term_panel = panels
    for name, panel in zip(states, above, strict=True):
        mean, reach = found.mean[name].values, REACH * found.sd[name].values
        marks.band(panel, cells[name], mean, np.array([mean - reach, mean + reach]), BLUE)
    sheet.key("filtered mean", color=BLUE, linewidth=2)
    sheet.key(f"± {REACH:.2f} sd", Patch(color=BLUE, alpha=marks.SHADE, lw=0))

    alive = np.isfinite(found.cumulative).any(axis=0)
    sizes, terms = (np.where(alive, series[name], np.nan) for name in (_SIZE, _TERM))
    marks.curves(size_panel, cells[_SIZE], sizes[None], INK, width=1)
    _count_axis(size_panel, np.nanmax(sizes, initial=2))
    columns, at = term_panel.find(cells[_TERM][seen])
    term_panel.axes.plot(term_panel.x[at], terms[seen][columns], "o", color=INK, ms=3, mew=0)
    if not alive.all():
        _collapse(panels, int(alive.argmin()))
    if (repeats := len(found.cumulative)) > 1:
        sheet.note(f"{repeats:,} filters are pooled; the effective particles are their mean.")
    if note:
        sheet.note(note)
    return forwards(panels, found.times)


def _count_axis(panel: Panel, most: float) -> None:
    """A log scale that reaches down to a single particle."""
    panel.axes.set(yscale="log", ylim=(0.8, 1.3 * most))
    panel.axes.yaxis.set_major_locator(LogLocator(numticks=5))
    panel.axes.yaxis.set_major_formatter("{x:,.0f}")
    panel.axes.yaxis.set_minor_formatter(NullFormatter())


def _collapse(panels: Panels, step: int) -> None:
    for panel in panels:
        (x,) = panel.x[panel.cells == panel.cells.min() + step]
        panel.axes.axvline(x, color=RED, linestyle="dashed")
    panels.sheet.key("every particle lost its weight", color=RED, linestyle="dashed")
