"""The size of the discrepancy: by source, and by input."""

from collections.abc import Iterator, Mapping
from itertools import cycle, product
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from discframe.core.arrays import Array
from discframe.core.discrepancy import Discrepancy
from discframe.core.layout import Layout, Outputs
from discframe.discrepancy.experiment import Experiment
from discframe.discrepancy.experimenting import TOGETHER, sources
from discframe.plot.arguments import labelled
from discframe.plot.discrepancy.assessed import experiment_in, measured_sd, reality, total_sd
from discframe.plot.drawing import marks
from discframe.plot.drawing.panels import Panels
from discframe.plot.drawing.style import BLUE, DISTINCT, GREY, INK, ORANGE, opacity
from discframe.study.record import Study

_SUM, _TOTAL = "#B4C3D1", "#E0E0E0"
_DASHES = ("solid", "dashdot", (0, (5, 1, 1, 1, 1, 1)))


class _Line(NamedTuple):
    label: str
    sd: Array
    colour: str
    dashes: Any
    marker: str
    width: float = 1.4
    behind: float = 0.0


def discrepancy_sources(
    study: Study,
    outputs: Outputs = None,
    *,
    compare: Discrepancy | Mapping[str, Discrepancy] | None = None,
) -> Figure:
    """Plot the sd that each source of discrepancy gives at the test point.

    The internal sources are drawn as measured, alone and together. If the study has an external
    discrepancy, so are that and the total.

    Args:
        study: A study with a discrepancy assessment.
        outputs: Which outputs to show; by default, as many as fit.
        compare: Another discrepancy, such as an early cautious one, or several by label.
    """
    panels = Panels(experiment_in(study).layout.select(outputs), ("sd of ",))
    shown = panels.layout
    lines = list(_lines(study, shown, compare))
    dotted = not all(panel.continuous and len(panel.x) > 1 for panel in panels)
    for number, (name, sd, colour, dashes, marker, width, behind) in enumerate(lines):
        look = {"slot": (number, len(lines)), "dashes": dashes, "marker": marker, "width": width}
        for panel in panels:
            marks.curves(panel, shown.cells, sd, colour, behind=behind, **look)
        panels.sheet.key(name, color=colour, ls=dashes, lw=width, marker=marker * dotted, ms=5)
    for panel in panels:
        panel.axes.set_ylim(0, 1.08 * max(panel.axes.dataLim.y1, 0) or 1)
    return panels.finish()


def _lines(
    study: Study, outputs: Layout, compare: Discrepancy | Mapping[str, Discrepancy] | None
) -> Iterator[_Line]:
    alone = sources(study)
    test = alone.pop(TOGETHER)
    looks = cycle(product(_DASHES, DISTINCT))
    for (name, experiment), (dashes, colour) in zip(alone.items(), looks, strict=False):
        yield _Line(name, measured_sd(experiment, outputs), colour, dashes, "o")
    together = "all internal sources" if alone else "internal"
    # The sums lie behind, broad and pale, since the largest source runs along them.
    yield _Line(
        together, measured_sd(test, outputs), _SUM if alone else BLUE, "solid", "s", 3.6, 0.3
    )
    if (external := getattr(study.discrepancy, "external", None)) is not None:
        sd = np.sqrt(reality(test, external, outputs).variances)
        yield _Line("external", sd, INK, "dotted", "v")
        yield _Line("total", total_sd(test, external, outputs), _TOTAL, "solid", "D", 6, 0.6)
    if compare is not None:
        others = labelled(compare, Discrepancy, "for comparison")  # type: ignore[type-abstract]
        for (name, other), dashes in zip(others.items(), cycle(("dashed", *_DASHES[1:]))):
            predictor = getattr(study.discrepancy, "predictor", None)
            bound = other if predictor is None else other.bound_to(predictor)
            sd = np.sqrt(reality(test, bound, outputs).variances)
            yield _Line(name, sd, "#777777", dashes, "^")


def discrepancy_by_input(source: Study | Experiment, outputs: Outputs = None) -> Figure:
    """Plot the measured sd and bias B of the internal discrepancy at every assessed input.

    B is the unperturbed output minus the mean of the perturbed ones.

    Args:
        source: A study with a discrepancy assessment, or one experiment.
        outputs: Which outputs to show; by default, as many as fit.
    """
    experiment = source if isinstance(source, Experiment) else experiment_in(source)
    summary, cells = experiment.summary, experiment.layout.cells
    measured = {"sd of ": np.sqrt(summary.variance), "bias of ": -summary.mean}
    panels = Panels(experiment.layout.select(outputs), tuple(measured))
    rows = panels.sheet.thin(len(summary.mean), marks.most_curves(panels), "assessed inputs")
    for quantity, values in measured.items():
        for panel in panels.of(quantity):
            panel.axes.axhline(0, color=GREY, linewidth=0.8, zorder=0)
            marks.curves(panel, cells, values[rows], BLUE, width=0.6, alpha=opacity(len(rows)))
            marks.curves(panel, cells, values[:1], ORANGE, width=1.8)
    panels.sheet.key(f"assessed inputs ({len(summary.mean):,})", color=BLUE)
    panels.sheet.key("test point", color=ORANGE, linewidth=1.8)
    if failed := experiment.perturbed.failed.sum():
        panels.sheet.note(f"Failed perturbed runs ({failed:,}) are left out.")
    return panels.finish()
