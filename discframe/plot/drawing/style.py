"""Colours, and labels in which a user's text stays text."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle, product
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator

from discframe.core.arrays import Array
from discframe.core.layout import Layout
from discframe.core.moments import Moments

# The palette of Okabe and Ito, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREEN, RED = "#0072B2", "#E69F00", "#009E73", "#D55E00"
SKY, PINK, GREY, INK = "#56B4E9", "#CC79A7", "#A8A8A8", "#1A1A1A"
DISTINCT = (ORANGE, GREEN, PINK, SKY, RED)
STAR: dict[str, Any] = {"marker": "*", "color": "white", "mec": INK, "ms": 12, "ls": "none"}

PROBABILITY = 0.95
"""The probability inside every band, error bar and ellipse."""

REACH = NormalDist().inv_cdf(0.5 + PROBABILITY / 2)


def interval(moments: Moments) -> Array:
    """The ends (2, outputs) of the central intervals at one point, which a mixture may skew."""
    marginals = moments.marginals
    return np.vstack([marginals.quantile(0.5 + side * PROBABILITY / 2) for side in (-1, 1)])


def stage_colours(count: int) -> list[str]:
    """Colours for successive groups of runs: the first fades, and the last stands out."""
    if count <= 4:
        return [*(GREY, ORANGE, GREEN)[: count - 1], BLUE]
    return [GREY, *map(to_hex, colormaps["viridis"](np.linspace(0.9, 0, count - 1)))]


def line_looks(colours: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Dashes and a colour for each of any number of lines: every colour solid, then with dashes."""
    return cycle(product(("solid", "dashed", "dotted"), colours))


def round_ticks(most: int, **options: Any) -> MaxNLocator:
    """At most so many intervals between ticks, at round numbers."""
    return MaxNLocator(most, steps=[1, 2, 5, 10], **options)


def opacity(count: int) -> float:
    """How strongly to draw each of ``count`` things that overlap."""
    return float(np.clip(4 / np.sqrt(max(count, 1)), 0.25, 1))


def plain(text: object, width: int = 40, lines: int = 2) -> str:
    """Text wrapped to fit, which matplotlib will not read as mathematics."""
    wrapped = textwrap.wrap(str(text), width, break_on_hyphens=False)
    if len(wrapped) > lines:
        # Labels tend to differ at their ends, so the cut is made before the end.
        tail = str(text)[-max(width // 2, 1) :]
        wrapped[lines - 1 :] = [f"{wrapped[lines - 1][: width - len(tail) - 1]}…{tail}"]
    return "\n".join(wrapped).replace("$", r"\$")


def with_units(name: object, attrs: Mapping[Any, Any]) -> str:
    """A name followed by the ``units`` among its attributes, if there are any."""
    units = str(attrs.get("units", ""))
    return f"{name} ({units})" if units else str(name)


def output_label(layout: Layout, column: int) -> str:
    """One output's name and units, then where it is, in words between which a line may break."""
    grid, cell = layout.grid, layout.cells[column]
    name, _ = grid.position(cell)
    named = with_units(name, grid.template.variables[name].attrs)
    return f"{named} {grid.label(cell).removeprefix(name)}".rstrip()
