"""Progress on standard error, which leaves standard output for results."""

import logging
import shlex
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import typer


def say(line: str) -> None:
    """Write a line at once, above any progress bar."""
    from tqdm import tqdm

    tqdm.write(line, file=sys.stderr)
    sys.stderr.flush()


def result(text: str) -> None:
    """Write to standard output, whose encoding may lack the letters of a user's names."""
    encoding = sys.stdout.encoding or "utf-8"
    typer.echo(text.encode(encoding, "backslashreplace").decode(encoding))


def show(label: str, path: Path) -> None:
    """Name a file that was written, on standard output."""
    result(f"{label + ':':10} {typer.format_filename(path)}")


def command(*words: object) -> str:
    """A discframe command, ready to paste into a shell."""
    return shlex.join(["discframe", *map(str, words)])


class _Lines(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno < logging.WARNING:
            say(record.getMessage())
        elif (warning := record.getMessage()) not in self.warned:
            self.warned.add(warning)
            say(f"Warning: {warning}")


@contextmanager
def _level(level: int) -> Iterator[logging.Logger]:
    logger = logging.getLogger("discframe")
    before = logger.level
    logger.setLevel(level)
    try:
        yield logger
    finally:
        logger.setLevel(before)


def only_warnings() -> AbstractContextManager[logging.Logger]:
    """Within this block, leave out the findings that are not warnings."""
    return _level(logging.WARNING)


@contextmanager
def findings_shown() -> Iterator[None]:
    """Within this block, show each finding that the library logs."""
    with _level(logging.INFO) as logger:
        logger.addHandler(handler := _Lines())
        try:
            yield
        finally:
            logger.removeHandler(handler)
