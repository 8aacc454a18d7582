"""Noise in the state, and a more careful solver: (4) and (5) of section 3(a)."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

import numpy as np
from attrs import field, frozen

from discframe.core.arrays import Array
from discframe.core.errors import InputError, listing
from discframe.core.processes import as_numbers
from discframe.discrepancy.perturbations.changes import (
    Change,
    Composable,
    Defaults,
    default_of,
)
from discframe.discrepancy.perturbations.sizes import (
    either,
    optional_share,
    optional_size,
    require_one,
)
from discframe.discrepancy.perturbations.targets import (
    Target,
    as_names,
    spelt,
    white_or_correlated,
)


@frozen(eq=False, repr=False)
class StateNoise(Composable):
    """Adds noise to the dynamics: dy = f dt + sd abs(y)^power dW, independently for each state.

    It draws the increments sd dW for the setting ``noise.STATE`` or ``noise_STATE``, one for each
    time on its grid. An ``ODESimulator`` applies them; any other model adds them as it steps.

    Args:
        names: The states that are noisy.
        sd: The size of the noise that builds up in one unit of time; in a day, for dates.
        relative_sd: Or else that size as a share of the state, which makes the power 1.
        power: With ``sd``: 0 for additive noise, or 0.5 for demographic. The model takes it as the
            setting ``noise_power.STATE``; one that has none can take only a plain ``sd``.
        lengths: For a state that is a field, the distance along each coordinate at which the
            correlation of the increments is 1/e. By default every cell has its own.
        smoothness: That of the :class:`StationaryProcess` over those coordinates.
        dim: The dimension that is time.
    """

    names: tuple[str, ...] = field(converter=as_names)
    sd: float | None = optional_size()
    relative_sd: float | None = optional_share()
    power: float = field(default=0.0, kw_only=True)
    lengths: Mapping[str, float] | None = field(default=None, kw_only=True)
    smoothness: float = field(default=inf, kw_only=True)
    dim: str = field(default="time", kw_only=True)

    def __attrs_post_init__(self) -> None:
        require_one(self, "sd", "relative_sd")
        if self.relative_sd and self.power:
            raise InputError("StateNoise uses power only with sd: relative_sd has the power 1.")

    @property
    def label(self) -> str:
        """Such as ``noise in prey, predator``."""
        return f"noise in {listing(self.names)}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw the increments sd dW."""
        changes, sd = {}, size * either(self.sd, self.relative_sd)
        power = 1.0 if self.relative_sd else float(self.power)
        for state in self.names:
            if not (name := spelt(defaults, "noise", state)):
                raise InputError(
                    f"The simulator has no setting 'noise.{state}' or 'noise_{state}'; it has "
                    f"{listing(defaults, 20)}. Unless it is an ODE, give the model a setting "
                    f"noise_{state}=0.0 to add to the state at each step, and the simulator "
                    f"varying={{'noise_{state}': {{{self.dim!r}: [...]}}}}."
                )
            target = Target.of(defaults, name, relative=False, over=[self.dim])
            changes[target.setting] = target.noise(self._wiener(target, count, rng), sd)
            if setting := spelt(defaults, "noise_power", state):
                changes[setting] = Change(np.full(count, power))
            elif power:
                raise InputError(
                    f"The model would ignore the power {power:g} of the state. Give only an sd, or "
                    f"give the model a setting 'noise_power_{state}'."
                )
        return changes

    def _wiener(self, target: Target, count: int, rng: np.random.Generator) -> Array:
        """Increments dW, (count, *grid)."""
        grid, times = target.grid, as_numbers(target.grid[self.dim], self.dim)
        if self.dim not in grid.dims or len(times) < 2 or not (np.diff(times) > 0).all():
            raise InputError(f"{target.setting!r} needs two or more times that increase.")
        instant = grid.isel({self.dim: 0}, drop=True)
        standard = white_or_correlated(
            instant, count * len(times), rng, self.lengths, self.smoothness
        ).reshape(count, len(times), *instant.shape)
        standard *= np.sqrt(np.gradient(times)).reshape(-1, *[1] * instant.ndim)
        return np.moveaxis(standard, 1, 1 + grid.dims.index(self.dim))


@frozen(eq=False, repr=False)
class SolverResolution(Composable):
    """Solves more carefully than usual: with a shorter step, a finer grid or more iterations.

    The outputs must keep their labels. With one level it measures a bias, and no variance.

    Args:
        settings: The careful value of each setting, such as ``{"step": 0.01, "cells": 400}``.
            Lists are levels that have equal chance, and go together by position.
    """

    settings: Mapping[str, Any] = field()

    @settings.validator
    def _check(self, _: object, settings: Any) -> None:
        named = isinstance(settings, Mapping) and settings
        shapes = {np.shape(values) for values in settings.values()} - {()} if named else set()
        if not named or len(shapes) > 1 or any(len(each) > 1 or not each[0] for each in shapes):
            raise InputError(
                "settings must give each name a value, or lists of one length, as in "
                f"{{'step': [0.1, 0.01]}}, not {settings!r:.60}."
            )

    @property
    def label(self) -> str:
        """Such as ``solver step, cells``."""
        return f"solver {listing(self.settings)}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Choose a level for each draw. A resolution has no size to scale."""
        columns = np.broadcast_arrays(*map(np.atleast_1d, self.settings.values()))
        levels = dict(zip(self.settings, columns, strict=True))
        same = [np.all(values == default_of(defaults, name)) for name, values in levels.items()]
        if all(same):
            raise InputError(f"The simulator already has these values of {listing(levels)}.")
        chosen = rng.integers(len(columns[0]), size=count)
        return {name: Change(values[chosen]) for name, values in levels.items()}


@frozen(eq=False, repr=False)
class SolverTolerance(Composable):
    """The :class:`SolverResolution` of the setting ``rtol``, which every ``ODESimulator`` has.

    Args:
        rtol: The tolerance, or several to choose among with equal chance.
    """

    rtol: float | Sequence[float] = field(default=1e-10)

    @rtol.validator
    def _check(self, _: object, rtol: float | Sequence[float]) -> None:
        if not (np.asarray(rtol) > 0).all():
            raise InputError(f"rtol must be above zero, not {rtol}.")

    @property
    def label(self) -> str:
        """``solver tolerance``."""
        return "solver tolerance"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw tolerances."""
        return SolverResolution({"rtol": self.rtol}).changes(count, rng, defaults, size)
