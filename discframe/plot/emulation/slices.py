"""An emulator along lines, or over a plane, through one input."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from discframe.core.arrays import Array, divide
from discframe.core.emulator import FittedEmulator
from discframe.core.errors import InputError, listing
from discframe.core.layout import Layout, Outputs
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.predictor import Predictor
from discframe.core.space import ParameterSpace, Points
from discframe.core.wave import Wave
from discframe.plot.arguments import Names, named, wave_of
from discframe.plot.drawing import targets
from discframe.plot.drawing.input_axes import best_inputs, named_inputs, scale
from discframe.plot.drawing.marks import SHADE
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import (
    BLUE,
    INK,
    PROBABILITY,
    REACH,
    RED,
    STAR,
    output_label,
    plain,
    round_ticks,
)
from discframe.study.record import Study

MOST_OUTPUTS = 6

_MOST_CANDIDATES = 50  # each may need an emulator to be fitted
_STEPS = 49


class _Cut(NamedTuple):
    """What to slice, where, and what to compare it with."""

    predictor: Predictor
    point: Array
    names: list[str]
    layout: Layout
    observations: Observations | None


def slices(
    source: Study | FittedEmulator,
    names: Names | None = None,
    *,
    outputs: Outputs = None,
    at: Points | None = None,
    wave: int | None = None,
) -> Figure:
    """Plot an emulator's mean and 95% band along each input, with the others held at one point.

    If just two inputs are named, it maps the mean and the sd over both instead. A wave that used
    the simulator directly shows the simulator itself.

    Args:
        source: A study that has been history matched, or a fitted emulator.
        names: Which inputs to vary; by default, the six that move the outputs most.
        outputs: Which outputs to show; by default, the six targets that move most for their
            tolerance.
        at: The point: by default a study's best match, or the middle of an emulator's ranges.
            A dict need only give the inputs that differ from that.
        wave: Which of the study's waves, counting from 1; by default, the last.
    """
    sheet = Sheet()
    predictor: Predictor
    if isinstance(source, FittedEmulator):
        if wave is not None:
            raise InputError("wave applies to a Study, not to a fitted emulator.")
        predictor, observations, judge = source, None, None
        layout, origin = source.layout.select(outputs), "the middle of the ranges"
        point = source.space.from_unit(np.full((1, len(source.space)), 0.5))
    else:
        judge = wave_of(source, wave)
        predictor, observations = judge.predictor, source.observations
        layout = judge.outputs if outputs is None else predictor.layout.select(outputs)
        point = best_match(source)
        origin = "the best match" if source.region.volume else "the nearest to a match"
    space = predictor.space
    if at is not None:
        point, origin = _given_point(space, at, point), "the point given"
    shown = None if names is None else named_inputs(space, names)
    layout = targets.distinct(layout)
    layout = layout.take(sheet.thin(len(layout), _MOST_CANDIDATES, "outputs", " to choose from"))

    lines = np.vstack([_through(space, point, [name]) for name in shown or space])
    predicted = predictor.predict_array(lines, layout)
    predicted = predicted.take(targets.emulated(predicted, sheet))
    means = predicted.means.reshape(-1, _STEPS, len(predicted.layout))
    moves = np.nan_to_num(np.fmax.reduce(means, axis=1) - np.fmin.reduce(means, axis=1))
    merit = divide(moves.max(axis=0), _tolerance(judge, point, predicted))
    kept = sheet.best(merit, MOST_OUTPUTS, "outputs: those that move most")
    layout = predicted.layout.take(kept)
    plane = shown is not None and len(shown) == 2
    if shown is None:
        shown = best_inputs(space, divide(moves, moves.max(axis=0))[:, kept].sum(axis=1), sheet)
    where = (f"{name}={value:.4g}" for name, value in zip(space, point[0], strict=True))
    sheet.note(f"The slices pass through {origin}: {listing(where, 12)}.")
    return (_planes if plane else _lines)(
        sheet, _Cut(predictor, point, shown, layout, observations)
    )


def best_match(study: Study) -> Array:
    """The point of the region whose expected outputs are nearest to the targets."""
    points = study.region.witnesses[: 1000 if study.region.volume else 1]
    # Many points may meet every interval, and then the most central is the most typical.
    unit = study.space.to_unit(points)
    points = points[np.argsort(np.linalg.norm(unit - unit.mean(axis=0), axis=1))]
    wave = study.region.waves[-1]
    if not (may_fail := wave.absent(points).any(axis=1)).all():
        points = points[~may_fail]
    misfit = wave.misfit(points)
    # The emulator's own sd is kept the same everywhere, or the least known point would win.
    sd = np.hypot(misfit.tolerance, np.median(misfit.emulator_sd, axis=0))
    best = divide(np.abs(misfit.miss), sd).max(axis=1).argmin()
    return np.asarray(points[[best]])


def _given_point(space: ParameterSpace, at: Points, default: Array) -> Array:
    if isinstance(at, dict):
        named(list(at), space.names, "at", "input")
        at = space.columns(default) | at
    if len(point := space.array(at)) != 1:
        raise InputError(f"at must be one point, not {len(point)}.")
    return point


def _tolerance(wave: Wave | None, point: Array, predicted: Moments) -> Array:
    """How large a change in each output matters: by its target, or else by its emulator."""
    labels = predicted.layout.labels
    if wave is None or not set(labels) <= set(wave.outputs.labels):
        return np.asarray(np.sqrt(np.fmax.reduce(predicted.variances)))
    return np.asarray(wave.misfit(point).tolerance[0, wave.outputs.locate(predicted.layout)])


def _through(space: ParameterSpace, point: Array, names: list[str]) -> Array:
    """A regular line or plane of inputs through ``point``; the first name varies fastest."""
    steps = np.meshgrid(*(space[name].from_unit(np.linspace(0, 1, _STEPS)) for name in names))
    points = point.repeat(steps[0].size, axis=0)
    for name, values in zip(names, steps, strict=True):
        points[:, space.names.index(name)] = values.ravel()
    return points


def _lines(sheet: Sheet, cut: _Cut) -> Figure:
    predictor, point, names, layout, observations = cut
    space, exact = predictor.space, not isinstance(predictor, FittedEmulator)
    lines = [_through(space, point, [name]) for name in names]
    predicted = predictor.predict_array(np.vstack(lines), layout)
    means, reaches = (
        values.T.reshape(len(layout), len(names), _STEPS)
        for values in (predicted.means, REACH * np.sqrt(predicted.reducible))
    )
    sheet.key("simulator" if exact else "emulator mean", color=BLUE)
    if not exact:
        sheet.key(f"{PROBABILITY:.0%} interval", Patch(color=BLUE, alpha=SHADE, linewidth=0))
    if predictor.runs.stochastic:
        sheet.note("The band is for the simulator's mean, without the scatter of its runs.")
    sheet.key("the point", color=INK, linewidth=0.8, linestyle="dotted")
    grid = sheet.figure.add_gridspec(len(layout), len(names))
    for row, (mean, reach) in enumerate(zip(means, reaches, strict=True)):
        ends = targets.target_ends(observations, layout.take(np.array([row])))
        limits = targets.limits(np.stack([mean - reach, mean + reach]), ends)
        for column, name in enumerate(names):
            axes, i = sheet.axes(grid[row, column]), space.names.index(name)
            scale(axes, "x", name, space[name], len(names), labelled=row == len(layout) - 1)
            x, y, half = lines[column][:, i], mean[column], reach[column]
            axes.fill_between(x, y - half, y + half, color=BLUE, alpha=SHADE, linewidth=0)
            axes.plot(x, y, color=BLUE, lw=1.4, marker="o" * (len(set(x)) < 20), markersize=3)
            axes.axvline(point[0, i], color=INK, linewidth=0.8, linestyle="dotted")
            axes.set_ylim(limits)
            axes.yaxis.set_major_locator(round_ticks(4))
            targets.shade(sheet, axes, ends)
            if column:
                axes.tick_params(labelleft=False)
                axes.yaxis.get_offset_text().set_visible(False)
            else:
                axes.set_ylabel(plain(output_label(layout, row), 17, lines=3))
    return sheet.finish(min(4 + 1.6 * len(names), WIDTH + 1), 1.5 + 1.25 * len(layout))


def _planes(sheet: Sheet, cut: _Cut) -> Figure:
    predictor, point, names, layout, observations = cut
    space = predictor.space
    if fixed := [name for name in names if space[name].lower == space[name].upper]:
        raise InputError(f"A slice over two inputs needs both to vary, but {fixed[0]!r} is fixed.")
    plane, columns = _through(space, point, names), [space.names.index(name) for name in names]
    predicted, (x, y) = predictor.predict_array(plane, layout), plane.T[columns]
    # An integer input repeats its values.
    (x, across), (y, up) = (
        np.unique(each, return_index=True) for each in (x[:_STEPS], y[::_STEPS])
    )
    maps = {"mean": (predicted.means, "cividis"), "sd": (np.sqrt(predicted.reducible), "Purples")}
    if not isinstance(predictor, FittedEmulator):
        maps = {"value": maps["mean"]}
    grid = sheet.figure.add_gridspec(len(layout), len(maps))
    for row in range(len(layout)):
        ends = targets.target_ends(observations, layout.take(np.array([row])))
        for column, (quantity, (values, colours)) in enumerate(maps.items()):
            axes = sheet.axes(grid[row, column])
            scale(axes, "x", names[0], space[names[0]], 3, labelled=row == len(layout) - 1)
            scale(axes, "y", names[1], space[names[1]], 3, labelled=column == 0)
            z = values[:, row].reshape(_STEPS, _STEPS)[np.ix_(up, across)]
            mesh = axes.pcolormesh(x, y, z, cmap=colours, shading="nearest", rasterized=True)
            if quantity == "sd":
                mesh.set_clim(0, np.nan_to_num(z).max() or 1)
            sheet.figure.colorbar(mesh, ax=axes, aspect=12).ax.tick_params(labelsize=8.5)
            axes.set_title(plain(f"{quantity} of {output_label(layout, row)}", 36), fontsize=9.5)
            axes.plot(*point[0, columns], **STAR)
            levels = [end for end in np.unique(ends) if (z < end).any() and (z > end).any()]
            if column == 0 and levels:
                axes.contour(x, y, z, levels, colors=RED, linewidths=1.2, linestyles="solid")
                sheet.key("ends of the target", color=RED, linewidth=1.2)
    sheet.key("the point", **STAR)
    return sheet.finish(2.5 + 2.5 * len(maps), 1.4 + 1.7 * len(layout))
