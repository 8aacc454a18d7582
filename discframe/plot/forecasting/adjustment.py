"""What the Bayes linear update does: at one input, and at every input of a forecast."""

from collections.abc import Mapping
from math import ceil
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from discframe.core.errors import InputError, require_count
from discframe.core.forecast import PooledForecast
from discframe.core.layout import Layout
from discframe.core.measured import Values
from discframe.core.observations import Observations
from discframe.core.update import adjust
from discframe.plot.arguments import forecast_in, labelled
from discframe.plot.discrepancy.assessed import experiment_in, reality, simulated
from discframe.plot.drawing import marks
from discframe.plot.drawing.pair_panel import TRUTH, PairPanel, Pairs, as_truth, choose_pairs, ends
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import BLUE, GREY, INK, ORANGE, opacity, plain
from discframe.study.record import Study

MOST_ELLIPSES = 100

_FAINTEST = 0.15  # of the strongest ellipse
_BEFORE, _AFTER = "before adjustment", "after adjustment"
_DARK = {ORANGE: "#8F5E00", BLUE: "#003A5C"}


def adjustment(
    study: Study,
    pairs: Pairs | None = None,
    *,
    point: int = 0,
    given: Observations | None = None,
    truth: Observations | Values | None = None,
) -> Figure:
    """Plot beliefs about pairs of outputs at one assessed input, before and after adjustment.

    Args:
        study: A study with a discrepancy assessment.
        pairs: Such as ``[("peak_time", "peak_size"), ("mass[time=3]", "mass[time=6]")]``. By
            default, the first and last observed outputs, and the first and last of the rest.
        point: Which assessed input, counting from 0, the test point.
        given: The observations to adjust by; by default, the study's own.
        truth: True values to mark, which the adjustment does not use.
    """
    everywhere = experiment_in(study)
    require_count("point", point, 0, len(everywhere.input_array) - 1)
    experiment, layout = everywhere.at(point), everywhere.layout
    marks.layouts_of(given=given)
    if (given := given or study.observations) is None:
        raise InputError("An adjustment needs observations: the study has none, so pass given=.")
    if study.discrepancy is None:
        raise InputError("This study has no discrepancy: run a DiscrepancyAssessment.")
    observed, sheet = given.locate(layout), Sheet()
    if pairs is None:
        existing = np.flatnonzero(np.isfinite(experiment.summary.variance[0]))
        halves = (observed, np.setdiff1d(existing, observed))
        chosen = [ends(layout, columns) for columns in halves if len(columns)]
        _note_default(sheet, chosen, layout)
    else:
        chosen = choose_pairs(layout, pairs)
    joint = layout.take(np.unique(np.concatenate([observed, *map(layout.locate, chosen)])))
    before = reality(experiment, study.discrepancy, joint)
    after, known = adjust(before, given)[0], as_truth(truth)
    rows = sheet.thin(len(experiment.perturbed), marks.MOST_CURVES, "perturbed runs")
    perturbed = experiment.perturbed.usable_array[rows]

    cloud: dict[str, Any] = {"marker": "o", "color": GREY, "markersize": 3, "mew": 0}
    cross: dict[str, Any] = {"marker": "x", "color": INK, "markersize": 7, "mew": 1.5, "zorder": 4}
    sheet.key("perturbed runs", linestyle="none", **cloud)
    sheet.key("unperturbed run", linestyle="none", **cross)
    across = len(chosen) if len(chosen) < 4 else ceil(len(chosen) / 2)
    grid = sheet.figure.add_gridspec(ceil(len(chosen) / across), across)
    for number, pair in enumerate(chosen):
        panel = PairPanel(sheet, sheet.axes(grid[number]), pair)
        panel.dots(perturbed[:, layout.locate(pair)], 2, zorder=1, **cloud)
        panel.dots(simulated(experiment, pair).means, 2, **cross)
        for row, label, moments, colour in ((1, _BEFORE, before, ORANGE), (0, _AFTER, after, BLUE)):
            panel.spreads(moments, row, color=colour, linewidth=1.8)
            panel.dots(moments.select(pair).means, row, marker="o", color=colour, markersize=4.5)
            sheet.key(label, color=colour, linewidth=1.8, marker="o", markersize=4.5)
        panel.target(given, "observed", marks.OBSERVED | {"markersize": 4})
        panel.target(known, "truth", TRUTH)
    return sheet.finish(WIDTH if across > 1 else 5.5, _height(grid.nrows))


def forecast_pairs(
    source: Study | PooledForecast | Mapping[str, PooledForecast],
    pairs: Pairs | None = None,
    *,
    truth: Observations | Values | None = None,
) -> Figure:
    """Plot the forecast of pairs of outputs at every input, before and after adjustment.

    Args:
        source: A study that has a forecast; or a forecast; or several by label, which get a
            row each on the same axes.
        pairs: Such as ``[("peak_time", "peak_size"), ("mass[time=4]", "mass[time=6]")]``. By
            default, the first and last outputs of the forecast.
        truth: True values to mark.
    """
    if isinstance(source, Study) and "paths" in source.results:
        raise InputError(
            "A smoother's forecast has no Bayes linear adjustment to show: use forecast or paths."
        )
    found = forecast_in(source) if isinstance(source, Study) else source
    named, known, sheet = labelled(found, PooledForecast, ""), as_truth(truth), Sheet()
    layout = next(iter(named.values())).layout
    if pairs is None:
        chosen = [ends(layout, np.arange(len(layout)))]
        _note_default(sheet, chosen, layout)
    else:
        chosen = choose_pairs(layout, pairs)
    grid = sheet.figure.add_gridspec(len(named), len(chosen))
    for number, (name, forecast) in enumerate(named.items()):
        points = np.flatnonzero(forecast.weights > 0)
        what = f"inputs{f' of {name}' * bool(name)}"
        points = points[sheet.best(forecast.weights[points], MOST_ELLIPSES, what)]
        strength = forecast.weights[points] / forecast.weights[points].max()
        alpha = opacity(round(strength.sum())) * strength.clip(_FAINTEST)
        if not np.allclose(strength, 1):
            sheet.note("An input with less weight is fainter.")
        stages = ((1.5, _BEFORE, forecast.before, ORANGE), (0.5, _AFTER, forecast, BLUE))
        for column, pair in enumerate(chosen):
            above = sheet.figure.axes[column] if number else None
            axes = sheet.axes(grid[number, column], sharex=above, sharey=above)
            axes.set_title(plain(name, 80 // len(chosen)), fontsize=10)
            panel = PairPanel(sheet, axes, pair)
            for row, label, pooled, colour in stages:
                panel.spreads(pooled.adjusted.at(points), row, alpha, color=colour, lw=0.6)
                sheet.key(f"each input, {label}", color=colour, linewidth=1)
                look: dict[str, Any] = {"color": _DARK[colour], "linewidth": 2}
                look["linestyle"] = "dashed" if label == _BEFORE else "solid"
                panel.spreads(pooled, row, zorder=3, **look)
                sheet.key(f"pooled, {label}", **look)
            panel.target(known, "truth", TRUTH)
    width = max(WIDTH, 2.6 * len(chosen)) if len(chosen) > 1 else 6.0
    return sheet.finish(width, _height(len(named)))


def _note_default(sheet: Sheet, chosen: list[Layout], layout: Layout) -> None:
    sheet.thin(len(layout), sum(map(len, chosen)), "outputs", "; choose with pairs=")


def _height(rows: int) -> float:
    return 0.6 + 3.0 * rows
