"""Progress bars, shown only at a terminal and only for work that lasts."""

from typing import NoReturn

from tqdm import tqdm


def progress(description: str, total: int | None, unit: str) -> "tqdm[NoReturn]":
    """A bar to use as a context manager, and to advance with ``update``."""
    return tqdm(desc=description, total=total, unit=unit, disable=None, delay=1, leave=False)
