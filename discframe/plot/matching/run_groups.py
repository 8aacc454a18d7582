"""Runs in labelled, coloured groups."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from discframe.core.errors import InputError
from discframe.core.runs import Runs
from discframe.plot.arguments import is_state_space, labelled, lacks
from discframe.plot.drawing.style import stage_colours
from discframe.study.record import Study

RunsLike = Study | Runs | Mapping[str, Runs]
By = Literal["ruled out", "made"]


class Group(NamedTuple):
    """Successful runs that are drawn alike."""

    label: str
    runs: Runs
    colour: str


class Grouped(NamedTuple):
    """The groups that have runs, in the order of drawing; the failed runs; and what to note."""

    groups: list[Group]
    failed: list[Runs]
    notes: list[str]


def grouped(source: RunsLike, by: By) -> Grouped:
    """The user's own groups, or runs by the wave that made them or first rules them out."""
    if by not in ("ruled out", "made"):
        raise InputError(f"by must be 'ruled out' or 'made', not {by!r}.")
    if by == "made":
        runs = source.runs if isinstance(source, Study) else source
        if not isinstance(runs, Runs):
            raise InputError(f"by='made' needs a Study or Runs, not {type(source).__name__}.")
        given, named = [runs], _by_origin(runs)
    elif isinstance(source, Study):
        given, named = [source.runs], _by_survival(source)
    else:
        named = labelled(source, Runs, "runs")
        given = list(named.values())
    if not any(map(len, given)):
        if isinstance(source, Study) and is_state_space(source):
            raise lacks(source, "runs", "a HistoryMatch")
        raise InputError("There are no runs to plot: make some, with a HistoryMatch for example.")
    good = {label: runs.successful() for label, runs in named.items()}
    groups = [
        Group(f"{label} ({len(runs):,})" if len(runs) > 1 else label, runs, colour)
        for (label, runs), colour in zip(good.items(), stage_colours(len(good)), strict=True)
        if len(runs)
    ]
    last, runs = good.popitem()
    notes = [] if len(runs) else [f"There is no run to show for “{last}”."]
    return Grouped(groups, [runs.take(runs.failed) for runs in given if runs.failed.any()], notes)


def _by_origin(runs: Runs) -> dict[str, Runs]:
    return {
        f"made in wave {wave}" if wave else "made elsewhere": runs.take(runs.wave == wave)
        for wave in np.unique(runs.wave)
    }


def _by_survival(study: Study) -> dict[str, Runs]:
    runs = study.runs.successful()
    if not study.region.waves:
        return {"runs": runs}
    inside = study.space.contains(runs.input_array)
    named = {} if np.all(inside) else {"outside the ranges": runs.take(~inside)}
    runs = runs.take(inside)
    for number, wave in enumerate(study.region.waves, 1):
        kept = wave.within(runs.input_array)
        named[f"ruled out by wave {number}"], runs = runs.take(~kept), runs.take(kept)
    return {**named, "not ruled out": runs}
