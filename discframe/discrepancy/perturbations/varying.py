"""Parameters that vary over time or space: (3) of section 3(a)."""

from collections.abc import Callable, Mapping
from math import inf

import numpy as np
import xarray as xr
from attrs import field, frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array
from discframe.core.errors import InputError, listing
from discframe.core.processes import StationaryProcess, as_numbers
from discframe.discrepancy.perturbations.changes import Change, Composable, Defaults
from discframe.discrepancy.perturbations.sizes import (
    either,
    optional_share,
    optional_size,
    require_one,
    with_time,
)
from discframe.discrepancy.perturbations.targets import Target, as_names, white_or_correlated

PathForm = Callable[[Array, int, np.random.Generator], ArrayLike]
FieldForm = Callable[[xr.DataArray, int, np.random.Generator], ArrayLike]


@frozen(eq=False, repr=False)
class TimeVarying(Composable):
    """Lets parameters drift in time, by a Gaussian process or your own, independently for each.

    Args:
        names: The inputs or fixed parameters that vary.
        sd: The sd of an offset about zero, in the parameter's own units.
        relative_sd: Or else the sd of the log of a factor whose mean is one.
        timescale: With either, the lag at which the correlation is 1/e; in days, for dates.
        factor: In place of those, ``factor(times, count, rng)`` draws factors (count, times).
        offset: Or else such a function draws offsets.
        smoothness: That of a :class:`StationaryProcess`: from 0.5, rough, to infinity, smooth.
        dim: The coordinate that is time.
        signed: Whether an ``sd`` may take below zero a parameter that is never so otherwise.
    """

    names: tuple[str, ...] = field(converter=as_names)
    sd: float | None = optional_size()
    relative_sd: float | None = optional_share()
    timescale: float | None = optional_size()
    factor: PathForm | None = field(default=None, kw_only=True)
    offset: PathForm | None = field(default=None, kw_only=True)
    smoothness: float = field(default=inf, kw_only=True)
    dim: str = field(default="time", kw_only=True)
    signed: bool = field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        require_one(self, "sd", "relative_sd", "factor", "offset")
        _require_function(self.offset if self.factor is None else self.factor)
        if (self.timescale is None) == bool(self.sd or self.relative_sd):
            raise InputError("TimeVarying needs a timescale with sd or relative_sd, and only then.")

    @property
    def label(self) -> str:
        """Such as ``time-varying birth, death``."""
        return f"time-varying {listing(self.names)}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw a path for each parameter, which holds along any other dimension."""
        changes, relative = {}, self.sd is None and self.offset is None
        for name in self.names:
            target = Target.of(defaults, name, relative=relative, over=[self.dim])
            if form := self.factor or self.offset:
                drawn = target.formed(self._formed(form, target.grid, count, rng), count, size)
            else:
                standard = self._standard(target.grid, count, rng)
                sd = size * either(self.sd, self.relative_sd)
                if not self.signed:
                    target.require_sign_kept(defaults, name, sd)
                drawn = target.noise(standard, sd)
            changes[target.setting] = drawn
        return changes

    def _formed(
        self, form: PathForm, grid: xr.DataArray, count: int, rng: np.random.Generator
    ) -> Array:
        times = grid[self.dim]
        paths = np.asarray(form(times.values, count, rng))
        if paths.shape != (count, times.size):
            raise InputError(
                f"Its function must return the shape {(count, times.size)}, not {paths.shape}."
            )
        along = [times.size if dim in times.dims else 1 for dim in grid.dims]
        return np.broadcast_to(paths.reshape(count, *along), (count, *grid.shape))

    def _standard(self, grid: xr.DataArray, count: int, rng: np.random.Generator) -> Array:
        assert self.timescale is not None
        spacing = np.diff(np.unique(as_numbers(grid[self.dim], self.dim))).max(initial=0)
        if self.timescale < 1.5 * spacing:
            raise InputError(
                f"Its timescale {self.timescale:g} is too short for the simulator's grid, whose "
                f"spacing is {spacing:g}. Give the simulator more intervals."
            )
        process = StationaryProcess({self.dim: self.timescale}, self.smoothness)
        return process.sample(grid, count, rng)


@frozen(eq=False, repr=False)
class SpaceVarying(Composable):
    """Makes parameters patchy, by a Gaussian process or your own, independently for each.

    Args:
        names: The inputs or fixed parameters that vary.
        sd: The sd of an offset about zero, in the parameter's own units.
        relative_sd: Or else the sd of the log of a factor whose mean is one.
        lengths: With either, the distance at which the correlation is 1/e, for each coordinate
            along which they vary: ``{"x": 50, "y": 20}``.
        timescale: The same along ``time``, if they vary in time too; in days, for dates.
        factor: In place of those, ``factor(grid, count, rng)`` draws factors
            ``(count, *grid.shape)``. ``grid`` is a DataArray that has the coordinates.
        offset: Or else such a function draws offsets.
        smoothness: That of a :class:`StationaryProcess`: from 0.5, rough, to infinity, smooth.
        signed: Whether an ``sd`` may take below zero a parameter that is never so otherwise.
    """

    names: tuple[str, ...] = field(converter=as_names)
    sd: float | None = optional_size()
    relative_sd: float | None = optional_share()
    lengths: Mapping[str, float] | None = field(default=None, kw_only=True)
    timescale: float | None = optional_size()
    factor: FieldForm | None = field(default=None, kw_only=True)
    offset: FieldForm | None = field(default=None, kw_only=True)
    smoothness: float = field(default=inf, kw_only=True)
    signed: bool = field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        require_one(self, "sd", "relative_sd", "factor", "offset")
        _require_function(self.offset if self.factor is None else self.factor)
        lengths = with_time(self.lengths, self.timescale)
        if (lengths is None) == bool(self.sd or self.relative_sd):
            raise InputError("SpaceVarying needs lengths with sd or relative_sd, and only then.")
        if lengths is not None:
            StationaryProcess(lengths, self.smoothness)

    @property
    def label(self) -> str:
        """Such as ``space-varying conductivity``."""
        return f"space-varying {listing(self.names)}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw a field for each parameter."""
        changes, relative = {}, self.sd is None and self.offset is None
        lengths = with_time(self.lengths, self.timescale)
        for name in self.names:
            target = Target.of(defaults, name, relative=relative, over=lengths or (), example="x")
            if form := self.factor or self.offset:
                drawn = target.formed(form(target.grid.copy(), count, rng), count, size)
            else:
                standard = white_or_correlated(target.grid, count, rng, lengths, self.smoothness)
                sd = size * either(self.sd, self.relative_sd)
                if not self.signed:
                    target.require_sign_kept(defaults, name, sd)
                drawn = target.noise(standard, sd)
            changes[target.setting] = drawn
        return changes


def _require_function(form: object) -> None:
    if not (form is None or callable(form)):
        raise InputError(
            "Here factor and offset are functions that draw whole paths or fields, not a "
            f"{type(form).__name__}. For variation of a given size, write relative_sd= or sd=."
        )
