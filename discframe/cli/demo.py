"""``discframe demo``."""

from math import isfinite
from pathlib import Path
from typing import Annotated

import typer

from discframe.cli.console import say, show
from discframe.cli.files import REPORT, SUMMARY, prepare, write_json
from discframe.cli.options import Seed
from discframe.core.errors import InputError

AMPLITUDE_SD = 0.05
"""The example's own default, repeated because importing the example would hold up the help."""


def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for report.html and summary.json.")
    ] = Path("demo"),
    seed: Seed = 0,
    amplitude_sd: Annotated[
        float,
        typer.Option(metavar="X", help="The sd of c, the size of the perturbed rates' seasons."),
    ] = AMPLITUDE_SD,
) -> None:
    """Run the paper's predator and prey study, and write a report."""
    if not isfinite(amplitude_sd) or amplitude_sd < 0:
        raise InputError(f"--amplitude-sd must be a number, zero or above, not {amplitude_sd:g}.")
    report, summary = prepare(out, REPORT, SUMMARY)
    say(f"Running the predator and prey study with seed {seed}.")

    from discframe.examples.paper import PaperStudy
    from discframe.examples.predator_prey import perturbations
    from discframe.report import paper_report

    paper = PaperStudy.run(seed, perturbations(amplitude_sd))
    say("Drawing the figures.")
    paper_report(paper, amplitude_sd).write(report)
    write_json(summary, {"amplitude_sd": amplitude_sd, **paper.summary()})
    show("Report", report)
    show("Summary", summary)
