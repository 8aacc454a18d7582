"""Parameters that vary over time or space: (3) of section 3(a)."""

from collections.abc import Callable, Mapping
from math import inf

import numpy as np
import xarray as xr
from attrs import field, frozen
from attrs.validators import optional
from numpy.typing import ArrayLike

from discframe.core.arrays import Array
from discframe.core.errors import InputError, listing, positive
from discframe.core.processes import StationaryProcess, as_numbers
from discframe.discrepancy.perturbations.changes import Change, Composable, Defaults
from discframe.discrepancy.perturbations.targets import Target, as_names, white_or_correlated


@frozen(eq=False, repr=False)
class TimeVarying(Composable):
    """Multiplies parameters by factors g(t) that vary about one, independently for each.

    Args:
        parameters: The inputs or fixed parameters that vary.
        sd: The sd of log g, for a log-Gaussian process with E g = 1.
        timescale: The lag at which the correlation of log g is 1/e; in days, for dates.
        form: In place of those, ``form(times, count, rng)`` returns g as (count, times).
        smoothness: That of a :class:`StationaryProcess`: from 0.5, rough, to infinity, smooth.
        relative: If false, g is instead added, and is Gaussian about zero with that sd.
        dim: The coordinate that is time.
    """

    parameters: tuple[str, ...] = field(converter=as_names)
    sd: float | None = field(default=None, validator=optional(positive))
    timescale: float | None = field(default=None, validator=optional(positive))
    form: Callable[[Array, int, np.random.Generator], ArrayLike] | None = None
    smoothness: float = field(default=inf, kw_only=True)
    relative: bool = field(default=True, kw_only=True)
    dim: str = field(default="time", kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not (self.sd is None) == (self.timescale is None) == (self.form is not None):
            raise InputError("TimeVarying needs either sd and timescale, or form.")

    @property
    def label(self) -> str:
        """Such as ``time-varying birth, death``."""
        return f"time-varying {listing(self.parameters)}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw a path for each parameter, which holds along any other dimension."""
        changes = {}
        for name in self.parameters:
            target = Target.of(defaults, name, relative=self.relative, over=[self.dim])
            if self.form:
                drawn = target.formed(self._formed(target.grid, count, rng), count, size)
            else:
                assert self.sd is not None
                drawn = target.noise(self._standard(target.grid, count, rng), size * self.sd)
            changes[target.setting] = drawn
        return changes

    def _formed(self, grid: xr.DataArray, count: int, rng: np.random.Generator) -> Array:
        assert self.form is not None
        times = grid[self.dim]
        paths = np.asarray(self.form(times.values, count, rng))
        if paths.shape != (count, times.size):
            raise InputError(
                f"Its form must return the shape {(count, times.size)}, not {paths.shape}."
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
    """Multiplies parameters by fields g that vary about one, independently for each.

    Args:
        parameters: The inputs or fixed parameters that vary.
        sd: The sd of log g, for a log-Gaussian process with E g = 1.
        lengths: For each coordinate along which g varies, time included if it does, the
            distance at which the correlation of log g is 1/e: ``{"x": 50, "y": 20}``.
        form: In place of those, ``form(grid, count, rng)`` returns g as ``(count, *grid.shape)``.
            ``grid`` is a DataArray that has the coordinates.
        smoothness: That of a :class:`StationaryProcess`: from 0.5, rough, to infinity, smooth.
        relative: If false, g is instead added, and is Gaussian about zero with that sd.
    """

    parameters: tuple[str, ...] = field(converter=as_names)
    sd: float | None = field(default=None, validator=optional(positive))
    lengths: Mapping[str, float] | None = None
    form: Callable[[xr.DataArray, int, np.random.Generator], ArrayLike] | None = None
    smoothness: float = field(default=inf, kw_only=True)
    relative: bool = field(default=True, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if not (self.sd is None) == (self.lengths is None) == (self.form is not None):
            raise InputError("SpaceVarying needs either sd and lengths, or form.")
        if self.lengths is not None:
            StationaryProcess(self.lengths, self.smoothness)

    @property
    def label(self) -> str:
        """Such as ``space-varying conductivity``."""
        return f"space-varying {listing(self.parameters)}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw a field for each parameter."""
        changes = {}
        for name in self.parameters:
            target = Target.of(
                defaults, name, relative=self.relative, over=self.lengths or (), example="x"
            )
            if self.form:
                drawn = target.formed(self.form(target.grid.copy(), count, rng), count, size)
            else:
                assert self.sd is not None
                standard = white_or_correlated(
                    target.grid, count, rng, self.lengths, self.smoothness
                )
                drawn = target.noise(standard, size * self.sd)
            changes[target.setting] = drawn
        return changes
