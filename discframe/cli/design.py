"""``discframe design``."""

from pathlib import Path
from typing import Annotated

import typer

from discframe.cli.console import say
from discframe.cli.files import prepare_file
from discframe.cli.options import Ranges, Seed
from discframe.core.errors import require_count

MOST_POINTS = 10**6


def design(
    ranges: Ranges,
    count: Annotated[
        int, typer.Option("-n", metavar="N", help="How many runs; ten an input is usual.")
    ],
    out: Annotated[Path, typer.Option(metavar="design.csv", help="The file to write.")],
    seed: Seed = 0,
) -> None:
    """Choose inputs that fill the ranges, for a first wave of runs."""
    require_count("-n", count, most=MOST_POINTS)

    from discframe.tables import read_ranges, write_table

    space = read_ranges(ranges)
    prepare_file(out, given=[ranges])

    from discframe.core.designs import latin_hypercube

    points = latin_hypercube(space, count, seed).to_dataframe()
    if repeats := points.duplicated().sum():
        say(f"Warning: {repeats:,} of the points are repeats, since the ranges allow so few.")
    write_table(out, points)
    say(f"Wrote the design to {typer.format_filename(out)}.")
