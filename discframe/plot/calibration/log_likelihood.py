"""The estimates of the log likelihood that GP-ABC emulates."""

from math import ceil

import numpy as np
from matplotlib.figure import Figure

from discframe.plot.arguments import Names, lacks, require_study
from discframe.plot.drawing.input_axes import choose_inputs, scale
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import stage_colours
from discframe.study.record import Study


def log_likelihood(study: Study, names: Names | None = None) -> Figure:
    """Plot each estimate of the log likelihood against each input, coloured by its wave.

    Args:
        study: A study on which :class:`~discframe.GPABC` has run.
        names: Which inputs to show; by default, the six that are narrowest in the last wave.
    """
    if (table := require_study(study).results.get("log_likelihood")) is None:
        raise lacks(study, "results['log_likelihood']", "a GPABC")
    space, sheet = study.space, Sheet()
    values, wave = table["log_likelihood"].values, table["wave"].values
    inputs, waves, finite = space.array(table), np.unique(wave), np.isfinite(values)
    chosen = choose_inputs(space, inputs[wave == waves[-1]], names, sheet)
    below, across = values - values[finite].max(initial=-np.inf), min(len(chosen), 3)
    grid = sheet.figure.add_gridspec(rows := ceil(len(chosen) / across), across)
    for place, name in enumerate(chosen):
        axes = sheet.axes(grid[place])
        for number, colour in zip(waves, stage_colours(len(waves)), strict=True):
            here = finite & (wave == number)
            axes.plot(table[name].values[here], below[here], "o", color=colour, ms=3.5, mew=0)
            sheet.key(f"wave {number:g}", color=colour, marker="o", linestyle="none")
        axes.set_yscale("symlog", linthresh=10)
        axes.set_ylabel("log likelihood below the best" * (place % across == 0))
        scale(axes, "x", name, space[name], across, labelled=True)
    sheet.note("The scale is linear down to -10, and then logarithmic.")
    if not finite.all():
        sheet.note(f"Inputs with no finite estimate ({(~finite).sum():,}) are left out.")
    return sheet.finish(min(2 + 3 * across, WIDTH), 0.4 + 2.6 * rows)
