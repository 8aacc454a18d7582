"""``discframe run``."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from discframe.cli.console import command, say
from discframe.core.errors import InputError, require_count

MOST_WORKERS = 1024


def run(
    study: Annotated[
        Path, typer.Argument(metavar="STUDY.toml", help="The study file, as init writes it.")
    ],
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", help="How many runs to make at once; by default, one."),
    ] = None,
    plan: Annotated[
        bool, typer.Option("--plan", help="Say how many runs are planned, and make none.")
    ] = False,
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Make the runs that failed again.")
    ] = False,
) -> None:
    """Run or resume a study, and write report.html, summary.json and CSV tables beside it."""
    if workers is not None:
        require_count("--workers", workers, most=MOST_WORKERS)
    if study.is_dir():
        study /= "study.toml"
    if not study.is_file():
        raise InputError(f"There is no file {study}. To start one: {command('init', 'DIR')}")
    again = command("run", study, *["--workers", workers] * bool(workers))
    with _stoppable(f"Stopped. Finished runs are kept; resume with: {again}"):
        from discframe.cli import running

        if plan:
            running.plan(study, workers)
        else:
            running.carry_out(study, workers, retry_failed)


@contextmanager
def _stoppable(message: str) -> Iterator[None]:
    """End with one line on Ctrl-C, and likewise on the SIGTERM of a scheduler or a shutdown."""
    received = [signal.SIGINT.value]

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    except KeyboardInterrupt:
        say(message)
        raise typer.Exit(128 + received[-1]) from None
    finally:
        signal.signal(signal.SIGTERM, before)
