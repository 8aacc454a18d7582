"""``discframe report``."""

from pathlib import Path
from typing import Annotated

import typer

from discframe.cli.files import prepare, store_in
from discframe.cli.options import StudyFolder


def report(
    folder: StudyFolder,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write; by default, the same folder."),
    ] = None,
) -> None:
    """Write report.html and summary.json on whatever a study holds. No run is made."""
    store = store_in(folder)

    from discframe.running import inspect

    contents = inspect(store)
    out = out or (folder.parent if folder.is_file() else folder)
    prepare(out, "report.html", "summary.json")

    from discframe.cli.reporting import Report

    Report.of_stored(contents).write(out)
