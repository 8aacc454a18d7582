"""The names by which a model knows its inputs, settings and outputs."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from discframe.core.errors import InputError, listing
from discframe.core.space import ParameterSpace


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """One name or several."""
    return (names,) if isinstance(names, str) else tuple(names)


def distinct(_: object, field: Any, names: str | Collection[str] | None) -> None:
    """An attrs validator against a repeated name, under which one output would hide another."""
    listed = as_names(() if names is None else names)
    for name, times in Counter(listed).items():
        if times > 1:
            raise InputError(f"In {field.name}, the name {name!r} is given more than once.")


def for_model(space: ParameterSpace, values: Mapping[str, Any]) -> dict[str, Any]:
    """Inputs and settings, without the coefficients and variations that went into the fields."""
    spent = {*space, *space.variations} - {*space.arguments}
    return {name: value for name, value in values.items() if name not in spent}


def scalar_inputs(space: ParameterSpace) -> list[str]:
    """The inputs that are neither fields nor their coefficients."""
    return [name for name in space.arguments if name not in space.fields]


def check_names(
    space: ParameterSpace,
    settings: Collection[str],
    forcing: Collection[str] = (),
    *,
    stochastic: bool = False,
) -> None:
    """Refuse a name that would stand for two things."""
    if twice := {*settings} & {*forcing}:
        raise InputError(f"{listing(sorted(twice))} cannot be in both settings and forcing.")
    for name in (*settings, *forcing):
        if name in (*space, *space.fields):
            raise InputError(f"{name!r} is both an input and a setting.")
    if stochastic and "seed" in (*space, *settings):
        raise InputError("A stochastic simulator is given its seed. Rename your own 'seed'.")
