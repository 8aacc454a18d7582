"""``discframe emulate``."""

from pathlib import Path
from typing import Annotated

import typer

from discframe.cli.console import say
from discframe.cli.files import prepare_file
from discframe.cli.options import Ranges


def emulate(
    runs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUNS.csv",
            help="A row a run: the inputs and the outputs. Several files are stacked, or joined "
            "on run if they have different columns.",
        ),
    ],
    ranges: Ranges,
    at: Annotated[Path, typer.Option(metavar="POINTS.csv", help="The inputs to predict at.")],
    out: Annotated[Path, typer.Option(metavar="predictions.csv", help="The file to write.")],
) -> None:
    """Predict every output at new inputs, with its sd and 95% interval."""
    from discframe.tables import read_points, read_ranges, read_runs, write_table

    space = read_ranges(ranges)
    known, points = read_runs(runs, space), read_points(at, space)

    from discframe.cli import emulating

    emulating.check(known, len(points))
    prepare_file(out, given=[*runs, ranges, at])
    write_table(out, emulating.predictions(emulating.fit(known), space.array(points)))
    say(f"Wrote the predictions to {typer.format_filename(out)}.")
