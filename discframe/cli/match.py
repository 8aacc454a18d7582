"""``discframe match``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from discframe.cli.options import Ranges, Seed
from discframe.core.errors import require_count

MOST_PROPOSALS = 10_000


class Rule(StrEnum):
    """The choices of ``--rule``."""

    guarded = "guarded"
    standard = "standard"


class Design(StrEnum):
    """The choices of ``--design``."""

    space_filling = "space-filling"
    entropy = "entropy"


def match(
    runs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUNS.csv",
            help="One file a wave, in order. A wave's inputs and outputs may instead be in "
            "neighbouring files that join on run.",
        ),
    ],
    ranges: Ranges,
    targets: Annotated[
        Path,
        typer.Option(
            metavar="T.csv",
            help="output, then value, sd or lower, upper; optional discrepancy_mean, "
            "discrepancy_sd.",
        ),
    ],
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="The folder for next.csv, checked.csv, summary.json, report.html."
        ),
    ],
    propose: Annotated[
        int | None,
        typer.Option(metavar="N", help="How many inputs to propose; by default, a wave's worth."),
    ] = None,
    check: Annotated[
        Path | None, typer.Option(metavar="POINTS.csv", help="Inputs to judge, in checked.csv.")
    ] = None,
    rule: Annotated[
        Rule,
        typer.Option(
            help="guarded cuts only what would fail even with the emulator three sds out; "
            "standard cuts on implausibility alone."
        ),
    ] = Rule.guarded,
    design: Annotated[
        Design,
        typer.Option(
            help="space-filling spreads the proposed inputs through the region; entropy puts "
            "them where they best show which inputs match."
        ),
    ] = Design.space_filling,
    seed: Seed = 0,
) -> None:
    """Rule out inputs that cannot match the targets, and propose the next runs."""
    if propose is not None:
        require_count("--propose", propose, 0, MOST_PROPOSALS)

    from discframe.tables import read_points, read_ranges, read_targets, read_waves

    space, (observations, discrepancy) = read_ranges(ranges), read_targets(targets)
    waves = read_waves(runs, space, observations.layout.labels)
    points = None if check is None else read_points(check, space)

    from attrs import evolve

    from discframe import ExternalDiscrepancy, HistoryMatch
    from discframe.cli import matching
    from discframe.cli.results import Results

    matching.check(waves)
    given = [*runs, ranges, targets, *filter(None, [check])]
    results = Results.plan(out, given, waves[0][1], checking=points is not None)
    analysis = HistoryMatch(ExternalDiscrepancy(**discrepancy), rule=rule.value)
    study, history = matching.tell_each(analysis, observations, waves, seed)
    # Only the proposals follow the design, so that even a small file stays a wave of its own.
    analysis = evolve(analysis, design=design.value)
    matching.write(results, analysis, study, history, propose, points)
