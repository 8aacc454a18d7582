"""The errors that discframe raises, and checks that raise them."""

import errno
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice
from numbers import Integral, Real
from typing import Any

import attrs

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)
"""The numbers of the OSErrors that are no fault of a run, and so must stop the batch."""


class DiscframeError(Exception):
    """A failure whose message names its cause.

    Attributes:
        runs: The runs that the interrupted batch had finished, if any.
        study: The study as it stood at that moment, if any.
    """

    runs: Any = None
    study: Any = None


class InputError(DiscframeError, ValueError):
    """Something given to discframe cannot be right."""


class DerivationError(InputError):
    """A derived output's function raised for every run that it was given."""


class SimulatorError(DiscframeError):
    """A simulator gave nothing that can be used."""


class RunFailedError(Exception):
    """One run gave no outputs. It is no DiscframeError, since those stop the batch."""


class StoreError(DiscframeError):
    """A study's folder cannot be read or written."""


class FitError(DiscframeError):
    """An emulator cannot be fitted to one output, which will then rule nothing out."""


class EmptyRegionError(DiscframeError):
    """Inputs were needed from a region in which none was found."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """The first few names, separated by commas."""
    shown = [str(name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "") or "none"


def counted(count: int, noun: str, plural: str = "") -> str:
    """A number of things, such as "1 run" or "1,000 runs"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {plural or noun + 's'}"


def unknown(kind: str, name: object, known: Collection[str]) -> str:
    """A sentence saying that ``name`` is no known ``kind``, and what might be meant."""
    by_case = {candidate.casefold(): candidate for candidate in known}
    close = get_close_matches(str(name).casefold(), by_case, n=1)
    hint = f" Did you mean {by_case[close[0]]!r}?" if close else ""
    return f"there is no {kind} {name!r}.{hint} The {kind}s are: {listing(known, 20)}."


def require_count(name: str, value: object, least: int = 1, most: int = 10**7) -> None:
    """Refuse anything but a whole number from ``least`` to ``most``."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def count(least: int = 1, most: int = 10**7) -> Any:
    """An attrs validator for a whole number from ``least`` to ``most``, or None."""
    return attrs.validators.optional(
        lambda _, field, value: require_count(field.name, value, least, most)
    )


def positive(_: object, field: "attrs.Attribute[Any]", value: object) -> None:
    """An attrs validator for a finite number above zero."""
    if not isinstance(value, Real) or not 0 < float(value) < float("inf"):
        raise InputError(f"{field.name} must be a number above zero, not {value!r}.")


def require_share(relative_sd: float) -> None:
    """Refuse a relative sd so large that it must have been meant as a percentage."""
    if relative_sd >= 5:
        raise InputError("relative_sd is a share, not a percentage: write 0.05 for 5%.")


def one_of(*choices: str) -> Any:
    """An attrs validator for one of a few words."""

    def validate(_: object, field: "attrs.Attribute[Any]", value: object) -> None:
        if value not in choices:
            raise InputError(f"{field.name} must be one of {listing(choices)}, not {value!r}.")

    return validate


_HINTS = {
    "Simulator": " Wrap a function in FunctionSimulator.",
    "Runs": " Take a table with Runs.from_data(space, table).",
}


def instance(kind: type, *, optional: bool = False) -> Any:
    """An attrs validator for an instance of ``kind``."""

    def validate(_: object, field: "attrs.Attribute[Any]", value: object) -> None:
        if not isinstance(value, kind) and not (optional and value is None):
            found = "a class" if isinstance(value, type) else type(value).__name__
            hint = _HINTS.get(kind.__name__, "")
            raise InputError(
                f"{field.name} must be an instance of {kind.__name__}, not {found}.{hint}"
            )

    return validate
