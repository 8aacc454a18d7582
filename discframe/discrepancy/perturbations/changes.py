"""Changes to a setting that remember whether they replace, multiply or add, so as to compose."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import ArrayLike, NDArray

from discframe.core.errors import InputError
from discframe.core.perturbation import NoSettingError, Perturbation

Defaults = Mapping[str, Any]
Draws = NDArray[Any]


@frozen(eq=False)
class Change:
    """Makes a setting ``value x factor + offset``. Each is None, or has a leading axis of draws."""

    value: Draws | None = None
    factor: Draws | None = None
    offset: Draws | None = None

    def applied(self, default: Any) -> Draws:
        """The setting's values."""
        values = np.asarray(default) if self.value is None else self.value
        values = values if self.factor is None else values * self.factor
        return values if self.offset is None else values + self.offset

    def together(self, other: "Change", setting: str) -> "Change":
        """Both at once: factors multiply and offsets add, in whichever order they come."""

        def agreed(mine: Draws, theirs: Draws) -> Draws:
            if not np.array_equal(mine, theirs):
                advice = (
                    "A state takes one kind of noise: size both by sd (one power) or by relative_sd"
                    if setting.startswith("noise_power")
                    else "Give one an sd or a factor"
                )
                raise InputError(
                    f"Two of its parts give {setting} a value. {advice}, or put them in a Mixture."
                )
            return mine

        return Change(
            _joined(agreed, self.value, other.value),
            _joined(np.multiply, self.factor, other.factor),
            _joined(np.add, self.offset, other.offset),
        )


def _joined(
    join: Callable[[Draws, Draws], Draws], first: Draws | None, second: Draws | None
) -> Draws | None:
    if first is None:
        return second
    return first if second is None else join(first, second)


class Composable(Perturbation):
    """A perturbation that can be resized, and can share a setting with others."""

    @abstractmethod
    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """As :meth:`draw`, but at ``size`` times the stated size, and before they are applied."""

    def draw(
        self, count: int, rng: np.random.Generator, defaults: Mapping[str, Any]
    ) -> Mapping[str, ArrayLike]:
        """Draw ``count`` values of each setting that it changes."""
        changes = self.changes(count, rng, defaults, 1.0)
        return {name: change.applied(defaults.get(name)) for name, change in changes.items()}


def changes_of(
    source: Perturbation, count: int, rng: np.random.Generator, defaults: Defaults, size: float
) -> dict[str, Change]:
    """The changes of any perturbation. Those of a user's own class are taken as values."""
    if isinstance(source, Composable):
        return source.changes(count, rng, defaults, size)
    return {
        name: Change(stretched(np.asarray(values), default_of(defaults, name), size))
        for name, values in source.draw(count, rng, defaults).items()
    }


def stretched(values: Draws, centre: Any, size: float, *, log: bool = False) -> Draws:
    """The values, ``size`` times as far from ``centre``. Whole numbers stay whole."""
    if size == 1:
        return values
    centre = np.asarray(centre)
    if not {values.dtype.kind, centre.dtype.kind} <= set("iuf"):
        raise InputError("Only a setting whose default and draws are numbers can be scaled.")
    if log and (centre > 0).all():
        return np.asarray(centre * (values / centre) ** size)
    moved = centre + size * (values.astype(float) - centre)
    return np.rint(moved).astype(int) if values.dtype.kind != "f" else np.asarray(moved)


def default_of(defaults: Defaults, setting: str) -> Any:
    """A setting's default."""
    if setting not in defaults:
        raise NoSettingError(setting)
    return defaults[setting]


def chances(weights: ArrayLike | None, count: int) -> Draws:
    """Weights that sum to one; equal if there are none."""
    given = np.ones(count) if weights is None else np.asarray(weights, float)
    if given.shape != (count,) or not (given >= 0).all() or not 0 < given.sum() < np.inf:
        raise InputError(
            f"weights must be {count} numbers, none negative and not all zero, not {weights!r:.60}."
        )
    return np.asarray(given / given.sum())
