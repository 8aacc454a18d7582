"""Finding the setting through which a name can vary, and drawing noise over its grid."""

from collections.abc import Iterable, Mapping
from math import inf
from typing import Self

import numpy as np
import xarray as xr
from attrs import frozen
from numpy.typing import ArrayLike
from scipy.special import ndtr

from discframe.core.arrays import Array
from discframe.core.errors import InputError, listing, unknown
from discframe.core.processes import StationaryProcess, require_drawable
from discframe.discrepancy.perturbations.changes import Change, Defaults, stretched

_MOST_NEGATIVES = 1e-3  # expected in one draw


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    """One name or several."""
    given = (names,) if isinstance(names, str) else tuple(names)
    if not given or len(set(given)) < len(given):
        raise InputError(f"Expected one or more different names, not {given!r}.")
    return given


def spelt(defaults: Defaults, role: str, name: str) -> str | None:
    """The setting ``role.name``, or ``role_name`` as an argument or a variable has to be."""
    return next((each for each in (f"{role}.{name}", f"{role}_{name}") if each in defaults), None)


def white_or_correlated(
    grid: xr.DataArray,
    count: int,
    rng: np.random.Generator,
    lengths: Mapping[str, float] | None,
    smoothness: float = inf,
) -> Array:
    """Standard normal draws (count, *grid), which are independent if there are no lengths."""
    if lengths is not None:
        return StationaryProcess(lengths, smoothness).sample(grid, count, rng)
    require_drawable(count, grid.size)
    return rng.standard_normal((count, *grid.shape))


@frozen(eq=False)
class Target:
    """Where the factors or offsets of a name go.

    Attributes:
        setting: ``variation.NAME`` or ``offset.NAME`` if there is one, and otherwise the name.
        grid: Its default.
        relative: Whether it takes factors.
    """

    setting: str
    grid: xr.DataArray
    relative: bool

    @classmethod
    def of(
        cls,
        defaults: Defaults,
        name: str,
        *,
        relative: bool,
        over: Iterable[str] = (),
        example: str = "time",
    ) -> Self:
        """Find it, and refuse one that lacks the coordinates ``over`` or that would not change.

        If no coordinate is required, a refusal suggests ``example``.
        """
        role, over = "variation" if relative else "offset", list(over)
        advice = how_to_declare(name, over or [example], role)
        setting = spelt(defaults, role, name) or name
        if setting not in defaults:
            known = unknown("setting", f"{role}.{name}", defaults)
            raise InputError(f"In the simulator, {known} {advice}")
        grid = defaults[setting]
        grid = grid if isinstance(grid, xr.DataArray) else xr.DataArray(np.asarray(grid))
        if grid.dtype.kind not in "iuf":
            raise InputError(f"The default of {setting!r} must be a number or an array of them.")
        if absent := [each for each in over if each not in grid.coords]:
            if over == ["time"] and grid.ndim == 1 and (dim := grid.dims[0]) in grid.coords:
                advice = (
                    f'If that is time, give dim = "{dim}" or, where there is no dim, name it in '
                    f"lengths. If not: {advice}"
                )
            raise InputError(
                f"{name!r} has no coordinate {listing(map(repr, absent))}; it has "
                f"{listing(grid.coords)}. {advice}"
            )
        if relative:
            require_not_zero(defaults, name)
        return cls(setting, grid, relative)

    def require_sign_kept(self, defaults: Defaults, name: str, sd: float) -> None:
        """Refuse offsets that may take below zero a setting or an input that is never so.

        It judges by the chance and not by the draws, so that a refusal precedes every run.
        """
        least = np.asarray(defaults.get(name, self.grid.attrs.get("least", np.nan)), float)
        never_negative = least.min() >= 0 and (least.any() or name not in defaults)
        if self.relative or not never_negative or sd == 0:
            return
        if ndtr(-least / sd).mean() * self.grid.size > _MOST_NEGATIVES:
            raise InputError(
                f"{name!r} is never negative, but is as low as {least.min():g}, so an sd of "
                f"{sd:g} would draw negative values. Give relative_sd, which keeps the sign; or "
                "signed=True, if it can really be negative."
            )

    def noise(self, standard: Array, sd: float) -> Change:
        """Offsets sd z, or factors exp(sd z - sd² / 2) whose mean is one. It overwrites z."""
        standard *= sd
        if not self.relative:
            return Change(offset=standard)
        standard -= sd**2 / 2
        return Change(factor=np.exp(standard, out=standard))

    def formed(self, drawn: ArrayLike, count: int, size: float) -> Change:
        """The factors or offsets that a user's function drew."""
        values, shape = np.asarray(drawn, float), (count, *self.grid.shape)
        if values.shape != shape:
            raise InputError(f"Its function must return the shape {shape}, not {values.shape}.")
        values = stretched(values, float(self.relative), size)
        return Change(factor=values) if self.relative else Change(offset=values)


def require_not_zero(defaults: Defaults, name: str) -> None:
    """Refuse factors on a setting whose default is zero."""
    if name in defaults and not np.any(defaults[name]):
        raise InputError(f"{name!r} is zero, which no factor changes: give an sd.")


def how_to_declare(name: str, over: Iterable[str], role: str) -> str:
    """A sentence on giving a name a grid."""
    grid = ", ".join(f"{each!r}: [...]" for each in over)
    return (
        f"Give the simulator varying={{{name!r}: {{{grid}}}}}, so that the model takes it as an "
        f"array on that grid; or in a subclass, apply a DataArray setting '{role}.{name}'."
    )
