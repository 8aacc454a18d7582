"""Progress on standard error, which leaves standard output for results."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def say(line: str) -> None:
    """Write a line at once, above any progress bar."""
    from tqdm import tqdm

    tqdm.write(line, file=sys.stderr)
    sys.stderr.flush()


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("Warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def findings_shown() -> Iterator[None]:
    """Within this block, show each finding that the library logs."""
    logger, handler = logging.getLogger("discframe"), _Lines()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
