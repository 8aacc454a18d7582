"""How ABC went, generation by generation."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from discframe.analysis.abc.particles import Generations
from discframe.plot.arguments import result_in
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import BLUE
from discframe.study.record import Study


def generations(source: Study | Generations) -> Figure:
    """Plot ABC's tolerance, acceptance rate, effective draws and runs so far, by generation.

    Args:
        source: A study on which :class:`~discframe.ABC` has run, or its generations.
    """
    record, sheet = result_in(source, Generations), Sheet()
    table, uniform = record.table, record.kernel == "uniform"
    shown = {
        "tolerance" if uniform else "minus log of the bound": table["tolerance"],
        "acceptance rate": table["acceptance_rate"],
        "effective draws": table["ess"],
        "runs so far": table["calls"].cumsum(),
    }
    grid = sheet.figure.add_gridspec(2, 2)
    for place, (label, values) in enumerate(shown.items()):
        axes, finite = sheet.axes(grid[place]), values[np.isfinite(values)]
        axes.plot(finite.index, finite, "o-", color=BLUE, markersize=4)
        if 0 < 10 * finite.min() < finite.max():
            axes.set_yscale("log")
        axes.set(xlabel="generation", ylabel=label, xlim=(0.5, len(table) + 0.5))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    sheet.note("The first generation is the prior, and has no tolerance.")
    if record.stopped:
        sheet.note(f"It stopped early: {record.stopped}")
    return sheet.finish(WIDTH, 4.6)
