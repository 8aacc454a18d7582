"""``discframe report``."""

from pathlib import Path
from typing import Annotated

import typer

from discframe.cli.files import REPORT, SUMMARY, prepare
from discframe.cli.options import StudyFolder
from discframe.cli.store import folder_of, store_in


def report(
    folder: StudyFolder,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write; by default, the same folder."),
    ] = None,
) -> None:
    """Write report.html, summary.json and tables on whatever a study holds. No run is made."""
    store = store_in(folder)

    from discframe.running import inspect

    contents = inspect(store)
    out = out or folder_of(folder)
    prepare(out, REPORT, SUMMARY)

    from discframe.cli.reporting import Report

    Report.of_stored(contents).write(out)
