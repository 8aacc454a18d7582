"""The check that an object survives a study's folder."""

from collections.abc import Callable
from typing import TypeVar

from discframe.core.errors import StoreError
from discframe.core.simulator import Simulator
from discframe.running.codec import stored_copy
from discframe.testing.problems import Problems

Kind = TypeVar("Kind")

_ADVICE = (
    "Define each class at the top of a module, and keep only numbers, text, arrays, xarray objects "
    "and discframe's own in its attributes; or write to_stored and the class method from_stored. "
    "If it will never be in a folder, pass stored=False."
)


def check_stored(
    problems: Problems,
    value: Kind,
    agrees: Callable[[Kind], bool],
    simulator: Simulator | None = None,
) -> None:
    """Check that a stored copy of ``value`` ``agrees`` with it, once all else is right."""
    if problems.found:
        return
    with problems.attempt("Storing it and using the copy", _ADVICE):
        try:
            copy = stored_copy(value, simulator)
            problems.require(agrees(copy), f"It is not the same after Study.open. {_ADVICE}")
        except StoreError as error:
            problems.note(
                f"It would not work after Study.open. {str(error).partition(':')[0]}. {_ADVICE}"
            )
