"""``discframe status``."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from discframe.cli.console import command, result
from discframe.cli.options import StudyFolder
from discframe.cli.store import checkpoints_in, edited_file, store_in

if TYPE_CHECKING:
    from discframe.running import Contents


def status(
    folder: StudyFolder,
    failed: Annotated[
        bool, typer.Option("--failed", help="List the failed runs instead, as CSV.")
    ] = False,
) -> None:
    """Say how far a study has got, even while it runs. Nothing is changed."""
    store = store_in(folder)

    from discframe.running import inspect

    contents = inspect(store)
    if failed:
        from discframe.tables.writing import csv_lines

        result("".join(csv_lines(contents.failures)).removesuffix("\n"))
        return
    for label, text in _lines(contents, command("status", folder, "--failed")):
        result(f"{label + ':':16}{text}")


def _lines(contents: "Contents", list_failures: str) -> Iterator[tuple[str, str]]:
    if contents.active:
        yield "State", "running now"
    elif contents.finished and (edited := edited_file(contents.folder)):
        yield "State", f"out of date, since {edited} was edited; discframe run brings it up to date"
    else:
        yield "State", "finished" if contents.finished else "unfinished; discframe run resumes it"
    plain = [] if contents.runs is None else [contents.runs]
    if checkpoints := checkpoints_in(contents.folder):
        yield "Checkpoints", f"{checkpoints:,}, from which long steps go on"
    if plain or contents.perturbed or not (checkpoints or contents.finished):
        for label, tables in (("Runs", plain), ("Perturbed runs", contents.perturbed)):
            failed = sum(int(runs.failed.sum()) for runs in tables)
            yield label, f"{sum(map(len, tables)):,}, of which {failed:,} failed"
    if len(failures := contents.failures):
        yield "First failure", " ".join(failures["failure"].iloc[0].splitlines())
        yield (
            "All failures",
            f"{list_failures} lists them, and run --retry-failed retries those still needed",
        )
    if stale := sum(contents.stale.values()):
        yield "Stale runs", f"{stale:,}, from before the simulator changed; kept, but not used"
    for path in contents.damaged:
        yield "Damaged", typer.format_filename(path)
