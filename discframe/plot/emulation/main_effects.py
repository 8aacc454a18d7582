"""How each output's mean depends on each input."""

import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from discframe.core.arrays import Array, divide
from discframe.core.errors import InputError
from discframe.core.layout import Layout, Outputs
from discframe.core.parameter import Parameter
from discframe.core.space import ParameterSpace
from discframe.plot.arguments import Names
from discframe.plot.drawing.input_axes import best_inputs, named_inputs, scale
from discframe.plot.drawing.panels import CHOOSE
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import BLUE, output_label, plain, round_ticks

MOST_OUTPUTS = 6


def main_effects(
    source: xr.Dataset, names: Names | None = None, *, outputs: Outputs = None
) -> Figure:
    """Plot each output's mean along each input, averaged over the other inputs.

    An output's panels share one scale, so the line that moves most is of its chief input.

    Args:
        source: The result of :func:`~discframe.main_effects`.
        names: Which inputs to show; by default, the six that move the outputs most.
        outputs: Which outputs to show; by default, six evenly spaced.
    """
    if not isinstance(source, xr.Dataset) or np.ndim(source.coords.get("input_value", 0)) != 2:
        raise InputError(
            "This plot needs the Dataset that main_effects returns, with its dimensions input and "
            "input_level; choose inputs with names=."
        )
    levels = dict(zip(source["input"].values.tolist(), source["input_value"].values, strict=True))
    space = ParameterSpace({name: _range(values) for name, values in levels.items()})
    effects, sheet = source.drop_vars("input_value"), Sheet()
    layout = Layout.of(effects.isel(input=0, input_level=0, drop=True)).select(outputs)
    layout = layout.take(sheet.thin(len(layout), MOST_OUTPUTS, "outputs", CHOOSE))
    means = {name: layout.flatten(effects.sel(input=name), "input_level") for name in space}
    moves = np.nan_to_num(np.ptp(list(means.values()), axis=1))
    merit = divide(moves, moves.max(axis=0)).sum(axis=1)
    shown = best_inputs(space, merit, sheet) if names is None else named_inputs(space, names)

    grid = sheet.figure.add_gridspec(len(layout), len(shown))
    for row in range(len(layout)):
        first = None
        for column, name in enumerate(shown):
            axes = sheet.axes(grid[row, column], sharey=first)
            scale(axes, "x", name, space[name], len(shown), labelled=row == len(layout) - 1)
            axes.plot(levels[name], means[name][:, row], "o-", color=BLUE, lw=1.4, markersize=2.5)
            if first is None:
                first = axes
                axes.set_ylabel(plain(output_label(layout, row), 17, lines=3))
                axes.yaxis.set_major_locator(round_ticks(4))
            else:
                axes.tick_params(labelleft=False)
                axes.yaxis.get_offset_text().set_visible(False)
    sheet.note("Each line is the output's mean over the other inputs.")
    return sheet.finish(min(4 + 1.6 * len(shown), WIDTH + 1), 1.2 + 1.25 * len(layout))


def _range(levels: Array) -> Parameter:
    """An input's range, on a log scale if its levels crowd towards the lower end."""
    lower, upper = levels.min(), levels.max()
    # Within a decade the scales look alike, and an integer's rounding could pass for either.
    logged = 0 < 10 * lower <= upper and np.median(levels) < 0.4 * (lower + upper)
    return Parameter(lower, upper, "log" if logged else "linear")
