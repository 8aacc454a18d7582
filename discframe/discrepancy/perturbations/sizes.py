"""The arguments that say how large a perturbation is, which mean the same in every kind."""

from collections.abc import Mapping
from typing import Any

from attrs import field
from attrs.validators import optional

from discframe.core.errors import InputError, listing, positive, require_share


def optional_size() -> Any:
    """A field for a number above zero. It must be named, as 0.2 could be an amount or a share."""
    return field(default=None, kw_only=True, validator=optional(positive))


def optional_share() -> Any:
    """A field for a ``relative_sd``."""
    return field(default=None, kw_only=True, validator=optional(_share))


def _share(owner: object, attribute: Any, share: Any) -> None:
    positive(owner, attribute, share)
    require_share(share)


def require_one(perturbation: object, *ways: str) -> None:
    """Refuse a perturbation that was not given exactly one of these arguments."""
    given = [way for way in ways if getattr(perturbation, way) is not None]
    if len(given) != 1:
        raise InputError(
            f"{type(perturbation).__name__} needs exactly one of {listing(ways)}, but has "
            f"{listing(given)}."
        )


def either(sd: float | None, relative_sd: float | None) -> float:
    """Whichever was given."""
    given = sd or relative_sd
    assert given is not None
    return given


def with_time(
    lengths: Mapping[str, float] | None, timescale: float | None
) -> Mapping[str, float] | None:
    """The lengths, with the timescale as that of ``time``."""
    if timescale is None:
        return lengths
    if lengths is not None and (not isinstance(lengths, Mapping) or "time" in lengths):
        raise InputError(
            f"With a timescale, lengths must name only other coordinates, not be {lengths!r:.60}."
        )
    return {"time": timescale, **(lengths or {})}
