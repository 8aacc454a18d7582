"""A figure in the making, with its legend above and its notes below."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from math import ceil
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from discframe.core.arrays import Array, Index
from discframe.plot.drawing.style import plain

WIDTH = 8.0
"""The width of a full figure, in inches."""

_LINE = 0.2  # the height of a line of text, in inches
_LETTERS_AN_INCH = 14
_detached = ContextVar("detached", default=False)


@contextmanager
def detached() -> Iterator[None]:
    """Within this block, make figures that pyplot does not hold.

    They open no window and need no closing, which suits a server or a loop over many studies.
    """
    token = _detached.set(True)
    try:
        yield
    finally:
        _detached.reset(token)


class Sheet:
    """Collects axes, legend entries and notes, and then makes room for them all."""

    def __init__(self) -> None:
        # pyplot learns of the figure last, so a plot that is refused leaves nothing behind.
        self.figure = Figure(layout="constrained")
        self._keys: dict[str, Artist] = {}
        self._notes: dict[str, None] = {}

    def axes(self, place: Any, **shared: Axes | None) -> Axes:
        """New axes in the common style, at a cell of a grid."""
        axes: Axes = self.figure.add_subplot(place, **shared)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(which="both", labelsize=8.5)
        axes.ticklabel_format(useOffset=False, scilimits=(-5, 6))
        for axis in (axes.xaxis, axes.yaxis):
            axis.label.set_fontsize(9.5)
            axis.get_offset_text().set_fontsize(8.5)
        return axes

    def colour_bar(self, key: ScalarMappable, label: str, place: Any, **look: Any) -> Colorbar:
        """A horizontal colour scale, at a cell of a grid."""
        axes = self.figure.add_subplot(place)
        bar = self.figure.colorbar(key, cax=axes, orientation="horizontal", **look)
        bar.set_label(label, fontsize=9.5)
        axes.tick_params(labelsize=8.5)
        return bar

    def key(self, label: str, handle: Artist | None = None, /, **line: Any) -> None:
        """Add a legend entry, once: ``handle``, or else a line with these properties."""
        self._keys.setdefault(label, handle or Line2D([], [], **line))

    def note(self, sentence: str) -> None:
        """Say something below the plot, once."""
        self._notes[sentence] = None

    def thin(self, count: int, most: int, what: str, advice: str = "") -> Index:
        """At most ``most`` evenly spaced positions of ``count``, noting any that are left out."""
        if count > most:
            self.note(f"Showing {most:,} of {count:,} {what}{advice}.")
        return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)

    def best(self, merit: Array, most: int, what: str) -> Index:
        """The positions of the ``most`` greatest merits, in order, noting any that are left out."""
        self.thin(len(merit), most, what)
        return np.sort(np.argsort(-merit, kind="stable")[:most])

    def finish(self, width: float, height: float) -> Figure:
        """The figure, given the inches that its axes need."""
        figure, letters = self.figure, int(width * _LETTERS_AN_INCH)
        height += self._legend(letters)
        if self._notes:
            notes = plain(" ".join(self._notes), letters, lines=12)
            figure.supxlabel(notes, x=0.01, ha="left", fontsize=8, color="#555555")
            height += _LINE * len(notes.splitlines())
        # Each aligned axis measures every other in its row, so those with no label stay out.
        figure.align_xlabels([axes for axes in figure.axes if axes.get_xlabel()])
        figure.set_size_inches(width, height)
        if not _detached.get():
            _show_to_pyplot(figure)
        return figure

    def _legend(self, letters: int) -> float:
        """Draw the legend in as few rows as fit, and return its height."""
        if not self._keys:
            return 0.0
        labels = [plain(label, 44) for label in self._keys]
        widths = [max(map(len, label.split("\n"))) + 8 for label in labels]
        for rows in range(1, len(labels) + 1):
            columns = ceil(len(labels) / rows)
            if sum(part.max() for part in np.array_split(widths, columns)) <= letters:
                break
        legend = self.figure.legend(
            list(self._keys.values()),
            ["entry"] * len(labels),  # some versions drop a label that starts with an underscore
            loc="outside upper center",
            ncols=columns,
            frameon=False,
            fontsize=9,
            columnspacing=1.4,
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)
        return _LINE * (rows + 0.7 * "".join(labels).count("\n"))


def _show_to_pyplot(figure: Figure) -> None:
    """Notebooks, ``pyplot.show`` and galleries find only the figures that pyplot holds."""
    from matplotlib import pyplot

    def existing(**_: Any) -> Figure:
        return figure

    pyplot.figure(FigureClass=existing)  # type: ignore[arg-type]
