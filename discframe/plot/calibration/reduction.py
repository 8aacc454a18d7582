"""The directions of the input space that the observations inform."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from discframe.analysis.informed import InformedSubspace
from discframe.plot.arguments import result_in
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import BLUE, GREY, INK, plain
from discframe.study.record import Study

MOST_LISTED = 16


def reduction(source: Study | InformedSubspace) -> Figure:
    """Plot how well each direction is informed, and how much of each input those in use hold.

    Args:
        source: A study on which :class:`~discframe.Reduction` has run, or its subspace.
    """
    found, sheet = result_in(source, InformedSubspace), Sheet()
    grid = sheet.figure.add_gridspec(1, 2)
    spectrum, inputs = sheet.axes(grid[0]), sheet.axes(grid[1])
    # Values far below one all say the same: that nothing is learnt.
    values = found.singular_values.clip(1e-3)
    numbers = np.arange(1, len(values) + 1)
    for label, part, colour in (
        ("in use", slice(found.rank), BLUE),
        ("left out", slice(found.rank, None), GREY),
    ):
        if len(values[part]):
            spectrum.plot(numbers[part], values[part], "o", color=colour, markersize=4)
            sheet.key(label, Patch(color=colour))
    spectrum.axhline(1, color=INK, linestyle="dashed", linewidth=1)
    spectrum.set(xlabel="direction", ylabel="singular value", xlim=(0.5, len(values) + 0.5))
    spectrum.set(yscale="log", ylim=(min(values.min(), 0.2) / 2, max(values.max(), 5) * 2))
    spectrum.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    sheet.key("as informative as the prior", color=INK, linestyle="dashed", linewidth=1)

    shares, names = (found.input_vectors[: found.rank] ** 2).sum(axis=0), found.laplace.space.names
    rows = sheet.best(shares, MOST_LISTED, "inputs: the best informed")
    inputs.barh(np.arange(len(rows)), shares[rows], 0.7, color=BLUE)
    inputs.set_yticks(np.arange(len(rows)), [plain(names[row], 24, 1) for row in rows])
    inputs.set(xlabel="share in the directions in use", xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
    inputs.xaxis.set_major_formatter(PercentFormatter(1))
    sheet.note(found.describe())
    if (found.singular_values < values).any():
        sheet.note(f"Values below {values.min():g} are drawn there.")
    return sheet.finish(WIDTH, 3.4)
