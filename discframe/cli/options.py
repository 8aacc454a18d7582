"""The options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from discframe.core.errors import require_count


def _seed(seed: int) -> int:
    require_count("--seed", seed, 0, 2**63)
    return seed


Ranges = Annotated[
    Path,
    typer.Option(
        metavar="R.csv",
        help="The inputs: name, lower, upper; optional scale (linear, log), type (float, integer).",
    ),
]
StudyFolder = Annotated[
    Path, typer.Argument(metavar="DIR", help="The folder of study.toml, or the store inside it.")
]
Seed = Annotated[int, typer.Option(metavar="N", callback=_seed, help="Decides every random step.")]
