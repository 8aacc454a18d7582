"""Emulators' predictions of runs that they did not see."""

from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from discframe.analysis.validation import Validation, validate
from discframe.core.arrays import Array, Mask
from discframe.core.errors import InputError
from discframe.core.layout import Outputs
from discframe.core.region import Region
from discframe.core.runs import Runs
from discframe.emulators.diagnostics import Diagnostics
from discframe.plot.arguments import wave_of
from discframe.plot.drawing import targets
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import (
    BLUE,
    GREY,
    INK,
    PROBABILITY,
    REACH,
    RED,
    opacity,
    output_label,
    plain,
    round_ticks,
)
from discframe.study.record import Study

MOST_OUTPUTS = 12
MOST_RUNS = 500

_FAILS, _EDGE = 3.0, 6.0  # standardised errors: the greatest that passes, and that is drawn
_PASSED: dict[str, Any] = {"marker": "o", "color": BLUE, "ms": 3, "mew": 0}
_FAILED: dict[str, Any] = {"marker": "D", "color": RED, "ms": 4, "mew": 0}
_LOST: dict[str, Any] = {"marker": "o", "color": INK, "ms": 8, "mfc": "none", "mew": 1.1}


def validation(
    source: Study | Diagnostics | Validation,
    outputs: Outputs = None,
    *,
    runs: Runs | None = None,
    wave: int | None = None,
) -> Figure:
    """Plot each output as predicted against its actual value, beside the standardised errors.

    Errors beyond three sd are marked. For a study, so are the targets, and any acceptable runs
    that the wave would rule out. Runs that earlier waves rule out matter less, and are grey.

    Args:
        source: A study with an emulated wave, or the result of ``diagnose`` or ``validate``.
        outputs: Which outputs to show; by default, the twelve with the worst errors.
        runs: Runs that the study's emulators did not see. By default each of their own runs is
            predicted without it.
        wave: Which of the study's waves, counting from 1; by default, the last.
    """
    sheet = Sheet()
    if isinstance(source, Diagnostics | Validation):
        if runs is not None or wave is not None:
            raise InputError("runs and wave apply to a Study: Diagnostics have their own runs.")
        found = source if isinstance(source, Diagnostics) else source.diagnostics
        observations, acts = None, np.ones(len(found.runs), bool)
        lost = ~acts if isinstance(source, Diagnostics) else source.acceptable & source.ruled_out
    else:
        judge = wave_of(source, wave)
        if runs is not None and (not isinstance(runs, Runs) or runs.failed.all()):
            raise InputError(f"runs must be Runs of which some succeeded, not {runs!r}.")
        result = validate(judge, runs)
        found, observations = result.diagnostics, judge.observations
        earlier = Region(source.space, source.region.waves[: (wave or 0) - 1])
        acts, lost = earlier.contains(found.runs.inputs), result.acceptable & result.ruled_out
        how = f"{'cross-validated' if runs is None else 'tested'} on {len(lost):,} runs"
        sheet.note(f"Wave {wave or len(source.region.waves)} is {how}.")
        if acceptable := result.acceptable.sum():
            sheet.note(f"It rules out {lost.sum()} of the {acceptable:,} that are acceptable.")
        if len(observations) < (every := len(source.observations or observations)):
            sheet.note(f"It used {len(observations):,} of the {every:,} targets.")
    layout = targets.distinct(found.layout.select(outputs))
    layout = layout.take(targets.emulated(found.predicted.select(layout), sheet))
    errors = found.standardised_array[:, found.layout.locate(layout)]
    worst = np.nan_to_num(np.abs(errors)).max(axis=0)
    chosen = sheet.best(worst, MOST_OUTPUTS, "outputs: those with the worst errors")
    layout, errors = layout.take(chosen), errors[:, chosen]
    predicted, actual = found.predicted.select(layout), found.runs.select(layout).output_array
    ordinary = np.zeros(len(lost), bool)
    ordinary[sheet.thin(len(lost), MOST_RUNS, "runs", ", and all that are marked")] = True

    across = len(layout) if len(layout) < 3 else 2 if len(layout) == 4 else 3
    rows = ceil(len(layout) / across)
    grid = sheet.figure.add_gridspec(rows, 2 * across, width_ratios=[2.6, 1] * across)
    for at, error in enumerate(errors.T):
        main = sheet.axes(grid[2 * at])
        side = sheet.axes(grid[2 * at + 1], sharey=main)
        values = np.stack([actual[:, at], predicted.means[:, at], error])
        ends = targets.target_ends(observations, layout.take(np.array([at])))
        _frame(main, side, targets.limits(values[:2], ends), across)
        targets.shade(sheet, main, ends, "xy")
        main.set_title(plain(output_label(layout, at), 66 // across), fontsize=9.5)
        main.set_ylabel("predicted" * (at % across == 0))
        if at >= len(layout) - across:
            main.set_xlabel("actual")
            side.set_xlabel("error / sd")
        fails, reach = np.abs(error) > _FAILS, REACH * np.sqrt(predicted.variances[:, at])
        for label, which, look in (
            ("outside the earlier region", ordinary & ~acts, _PASSED | {"color": GREY}),
            (f"within {_FAILS:g} sd", ordinary & acts & ~fails, _PASSED),
            (f"beyond {_FAILS:g} sd", acts & fails, _FAILED),
            ("acceptable, but ruled out", lost, _LOST),
        ):
            if which.any():
                _draw(main, side, values, reach, which, look)
                sheet.key(label, linestyle="none", **look)
    sheet.note(f"Of the errors here, {_covered(errors):.0%} are within 2 sd.")
    if acts.any() and not acts.all():
        sheet.note(
            f"In the earlier region, where this wave acts, {_covered(errors[acts]):.0%} are."
        )
    sheet.note(f"Bars span {PROBABILITY:.0%}. An error is actual minus predicted.")
    if (np.abs(errors) > _EDGE).any():
        sheet.note(f"Errors beyond {_EDGE:g} sd are drawn at {_EDGE:g}.")
    return sheet.finish(min(2 + 3.2 * across, WIDTH + 1), 0.4 + rows * (2.0 if across > 2 else 2.8))


def _covered(errors: Array) -> float:
    return float((np.abs(errors) <= 2).sum() / max((~np.isnan(errors)).sum(), 1))


def _frame(main: Axes, side: Axes, limits: tuple[float, float], across: int) -> None:
    main.set(xlim=limits, ylim=limits)
    main.plot(limits, limits, color=GREY, linewidth=0.8, zorder=1)
    main.xaxis.set_major_locator(round_ticks(3 if across > 2 else 4))
    main.yaxis.set_major_locator(round_ticks(4))
    side.axvspan(-_FAILS, _FAILS, color="#EEEEEE", linewidth=0, zorder=0)
    side.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    side.set(xlim=(-1.12 * _EDGE, 1.12 * _EDGE), xticks=[-_FAILS, _FAILS])
    side.tick_params("y", left=False, labelleft=False)
    side.yaxis.get_offset_text().set_visible(False)
    side.spines["left"].set_visible(False)


def _draw(
    main: Axes, side: Axes, values: Array, reach: Array, which: Mask, look: dict[str, Any]
) -> None:
    actual, mean, error = values[:, which]
    alpha = opacity(len(mean))
    if look is not _LOST:
        ends = mean - reach[which], mean + reach[which]
        main.vlines(actual, *ends, color=look["color"], linewidth=0.7, alpha=alpha)
    look = {"linestyle": "none", "alpha": max(alpha, 0.6), **look}
    main.plot(actual, mean, **look)
    side.plot(error.clip(-_EDGE, _EDGE), mean, **look)
