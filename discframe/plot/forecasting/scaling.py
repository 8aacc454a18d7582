"""What a better model would bring."""

from matplotlib.figure import Figure

from discframe.analysis.scaling import Response
from discframe.core.consistency import LEVEL
from discframe.core.words import percent
from discframe.plot.arguments import result_in
from discframe.plot.drawing.sheet import WIDTH, Sheet
from discframe.plot.drawing.style import BLUE, DISTINCT, GREY, INK, PROBABILITY, REACH, line_looks
from discframe.study.record import Study

_RESPONSES = {"volume": "share of the space not ruled out", "relative_sd": "forecast's sd"}


def scaling(source: Study | Response) -> Figure:
    """Plot the region's volume and the forecast's sd, as each source's sd is scaled in turn.

    The forecast's sd is relative to that with no scaling, and averaged over its outputs.

    Args:
        source: A study whose discrepancy has been scaled, or its response.
    """
    response = result_in(source, Response)
    table, sheet, x = response.to_dataset(), Sheet(), response.factors
    grid, doubted = sheet.figure.add_gridspec(1, 2), table["p_value"].values < LEVEL
    for column, (measure, label) in enumerate(_RESPONSES.items()):
        axes = sheet.axes(grid[column])
        axes.axvline(1, color=GREY, linewidth=0.8, zorder=0)
        looks = line_looks((*DISTINCT, BLUE))
        for row, (name, (dashes, colour)) in enumerate(zip(response.sources, looks, strict=False)):
            y = table[measure].values[row]
            error = REACH * table["volume_se"].values[row] if measure == "volume" else None
            axes.errorbar(x, y, error, color=colour, linestyle=dashes, marker="o", markersize=4)
            axes.plot(x[doubted[row]], y[doubted[row]], "x", color=INK, markersize=8, zorder=5)
            sheet.key(name, color=colour, linestyle=dashes, marker="o", markersize=4)
        axes.set(xlabel="factor on the source's sd", ylabel=label)
        axes.set_ylim(bottom=0)
        axes.yaxis.set_major_formatter(lambda share, _: percent(share))
    if doubted.any():
        sheet.key("at odds with the observations", color=INK, marker="x", linestyle="none")
    sheet.note(
        "The forecast's sd is relative to that at a factor of 1. "
        f"Error bars span {PROBABILITY:.0%} of the volume's Monte Carlo error."
    )
    if not table["volume"].values.all():
        sheet.note("Where no input is left, there is no forecast.")
    return sheet.finish(WIDTH, 3.2)
