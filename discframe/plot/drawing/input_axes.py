"""Inputs along axes: which to show, and their scales and bins."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from discframe.core.arrays import Array
from discframe.core.errors import InputError
from discframe.core.parameter import Parameter
from discframe.core.space import ParameterSpace
from discframe.plot.arguments import Names, named
from discframe.plot.drawing.sheet import Sheet
from discframe.plot.drawing.style import plain, round_ticks

MOST_INPUTS = 6


def named_inputs(space: ParameterSpace, names: Names) -> list[str]:
    """The user's choice of inputs, checked."""
    shown = named(names, space.names, "names", "input")
    if not 1 <= len(shown) <= 2 * MOST_INPUTS:
        raise InputError(f"Name from 1 to {2 * MOST_INPUTS} inputs, not {len(shown)}.")
    return shown


def best_inputs(space: ParameterSpace, merit: Array, sheet: Sheet) -> list[str]:
    """The free inputs of greatest ``merit``, in their own order, noting any that are left out."""
    free = [name for name in space if space[name].lower < space[name].upper] or list(space)
    best = sorted(free, key=lambda name: -merit[space.names.index(name)])[:MOST_INPUTS]
    if len(best) < len(space):
        sheet.note(f"Showing {len(best)} of {len(space)} inputs; choose with names=.")
    return [name for name in space if name in best]


def choose_inputs(
    space: ParameterSpace, points: Array, names: Names | None, sheet: Sheet
) -> list[str]:
    """The inputs that are named, or else those in which ``points`` are narrowest."""
    if names is None:
        return best_inputs(space, -space.to_unit(points).std(axis=0), sheet)
    return named_inputs(space, names)


def bin_edges(parameter: Parameter, bins: int) -> Array:
    """About ``bins`` bins, even on the input's scale. An integer's end between whole numbers."""
    lower, upper = parameter.lower, parameter.upper
    if parameter.integer and upper - lower < 2 * bins:
        return np.arange(lower - 0.5, upper + 1)
    if lower == upper:
        margin = 0.05 * abs(lower) or 0.5
        return np.array([lower - margin, upper + margin])
    spaced = np.geomspace if parameter.scale == "log" else np.linspace
    if parameter.integer:
        return np.asarray(np.unique(np.rint(spaced(lower, upper + 1, bins + 1))) - 0.5)
    return spaced(lower, upper, bins + 1)


def scale(
    axes: Axes, side: str, name: str, parameter: Parameter, size: int, *, labelled: bool
) -> None:
    """Give one axis the whole of an input's range."""
    axis = axes.xaxis if side == "x" else axes.yaxis
    ends = np.array([parameter.lower, parameter.upper]) + parameter.integer * np.array([-0.5, 0.5])
    if logged := parameter.scale == "log":
        axes.set(**{f"{side}scale": "log"})
        ends = np.log(ends)
    ends += (0.03 * np.ptp(ends) or 0.1 * abs(ends[0]) or 1) * np.array([-1, 1])
    axes.set(**{f"{side}lim": np.exp(ends) if logged else ends})
    if logged and parameter.upper >= 30 * parameter.lower:
        axis.set_major_locator(LogLocator(numticks=5))
    elif logged and parameter.upper >= 8 * parameter.lower:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if size < 5 else (1, 3), numticks=9))
        axis.set_major_formatter("{x:.8g}")
    else:
        most = 8 if size == 1 else 5 if size < 4 else 4
        axis.set_major_locator(round_ticks(most, integer=parameter.integer))
        axis.set_major_formatter("{x:.8g}")
    axis.set_minor_formatter(NullFormatter())
    if labelled:
        axis.set_label_text(plain(name, max(70 // size, 15), lines=3))
    if side == "x" and size > 3:
        axis.set_tick_params(labelrotation=90)
    axes.tick_params("both", **{"labelbottom" if side == "x" else "labelleft": labelled})
