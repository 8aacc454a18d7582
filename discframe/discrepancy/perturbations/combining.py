"""Perturbations made of others: all at once, one or another, or at another size."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from attrs import field, frozen

from discframe.core.arrays import Index
from discframe.core.errors import InputError, instance, listing
from discframe.core.perturbation import Perturbation
from discframe.discrepancy.perturbations.changes import (
    Change,
    Composable,
    Defaults,
    Draws,
    chances,
    changes_of,
)


def as_perturbations(parts: Perturbation | Iterable[Perturbation]) -> tuple[Perturbation, ...]:
    """One perturbation or several, as a checked tuple."""
    checked = tuple(parts) if isinstance(parts, Iterable) else (parts,)
    for part in checked:
        if not isinstance(part, Perturbation):
            raise InputError(f"Expected a Perturbation, such as FixedParameter(...), not {part!r}.")
    return checked


@frozen(eq=False, repr=False)
class Combined(Composable):
    """Several independent perturbations at once, counted as one source.

    Where parts share a setting, their factors multiply and then their offsets are added. Only
    one may give it a value.

    Args:
        parts: The perturbations.
        name: What to call the source; by default, its parts' labels.
    """

    parts: tuple[Perturbation, ...] = field(converter=as_perturbations)
    name: str | None = None

    @property
    def label(self) -> str:
        """The name, or the parts' labels."""
        return self.name or " + ".join(part.label for part in self.parts)

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw every part."""
        changes: dict[str, Change] = {}
        for part, stream in zip(self.parts, rng.spawn(len(self.parts)), strict=True):
            for setting, change in changes_of(part, count, stream, defaults, size).items():
                changes[setting] = changes.get(setting, Change()).together(change, setting)
        return changes


@frozen(eq=False, repr=False)
class Mixture(Composable):
    """One of several perturbations in each draw, for when it is unclear which describes reality.

    Args:
        parts: The perturbations. Settings that the chosen one leaves alone keep their defaults.
        weights: The chance of each; equal by default.
        name: What to call the source; by default, its parts' labels.
    """

    parts: tuple[Perturbation, ...] = field(converter=as_perturbations)
    weights: Sequence[float] | None = None
    name: str | None = None

    def __attrs_post_init__(self) -> None:
        if not self.parts:
            raise InputError("A Mixture needs at least one part.")
        chances(self.weights, len(self.parts))

    @property
    def label(self) -> str:
        """The name, or the parts' labels."""
        return self.name or " or ".join(dict.fromkeys(part.label for part in self.parts))

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Choose a part for each draw."""
        chosen = rng.choice(len(self.parts), count, p=chances(self.weights, len(self.parts)))
        rows = [np.flatnonzero(chosen == number) for number in range(len(self.parts))]
        # A part that was not chosen still draws once, so that every sample has the same settings.
        drawn = [
            changes_of(part, max(len(own), 1), stream, defaults, size)
            for part, own, stream in zip(self.parts, rows, rng.spawn(len(rows)), strict=True)
        ]
        changes = {}
        for setting in dict.fromkeys(setting for each in drawn for setting in each):
            each = [part.get(setting, Change()) for part in drawn]
            changes[setting] = Change(
                _interleaved([change.value for change in each], rows, defaults[setting]),
                _interleaved([change.factor for change in each], rows, 1.0),
                _interleaved([change.offset for change in each], rows, 0.0),
            )
        return changes


def _interleaved(draws: list[Draws | None], rows: list[Index], neutral: Any) -> Draws | None:
    """Each part's draws in its own rows, and ``neutral`` for a part that has none."""
    shapes = [each.shape[1:] for each in draws if each is not None]
    if not shapes:
        return None
    blocks = [
        np.broadcast_to(neutral, (len(own), *shapes[0])) if each is None else each[: len(own)]
        for each, own in zip(draws, rows, strict=True)
    ]
    return np.concatenate(blocks)[np.argsort(np.concatenate(rows))]


@frozen(eq=False, repr=False)
class Scaled(Composable):
    """A perturbation at another level of variation, or at several.

    An ``sd`` or a ``relative_sd`` is multiplied by the level. Any other draw moves that many times
    as far from the default: on the log scale, if its distribution spans the positive numbers as a
    lognormal does. A solver's resolution stays as it is.

    Args:
        perturbation: What to scale.
        by: The level, such as 0.5 or 2; or several, of which each draw takes one.
        weights: The chance of each level; equal by default.
    """

    perturbation: Perturbation = field(validator=instance(Perturbation))
    by: float | Sequence[float] = field()
    weights: Sequence[float] | None = None

    @by.validator
    def _check(self, _: object, by: object) -> None:
        levels = np.atleast_1d(self.by)
        numbers = levels.dtype.kind in "iuf" and levels.ndim == 1
        if not (numbers and (levels >= 0).all() and 0 < levels.sum() < np.inf):
            raise InputError(f"by must be numbers, none negative and not all zero, not {by!r}.")
        chances(self.weights, len(levels))

    @property
    def label(self) -> str:
        """Such as ``noise in prey x 0.5, 1, 2``."""
        return f"{self.perturbation.label} x {listing(f'{by:g}' for by in np.atleast_1d(self.by))}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw the perturbation, from the same random numbers whatever its one level."""
        levels = np.atleast_1d(self.by).tolist()
        if len(levels) == 1:
            return changes_of(self.perturbation, count, rng, defaults, size * levels[0])
        mixture = Mixture([Scaled(self.perturbation, by) for by in levels], self.weights)
        return mixture.changes(count, rng, defaults, size)
