"""Initial conditions, boundaries and forcing: (6) of section 3(a)."""

from collections.abc import Mapping
from math import inf
from typing import Any

import numpy as np
from attrs import field, frozen
from attrs.validators import optional

from discframe.core.errors import InputError, listing, positive
from discframe.core.processes import StationaryProcess
from discframe.discrepancy.perturbations.changes import Change, Composable, Defaults
from discframe.discrepancy.perturbations.fixed import FixedParameter, frozen_distribution
from discframe.discrepancy.perturbations.targets import (
    Target,
    require_not_zero,
    spelt,
    white_or_correlated,
)


@frozen(eq=False, repr=False)
class Forcing(Composable):
    """Adds noise to a series or a field that drives the model, or to a boundary's values.

    To choose among an ensemble of series instead, use :class:`Alternatives`.

    Args:
        name: The setting.
        sd: The sd of the noise, in the setting's units.
        lengths: For each coordinate along which the noise varies, the lag at which its
            correlation is 1/e: ``{"time": 30}``. By default every entry has its own noise.
        smoothness: That of a :class:`StationaryProcess`: from 0.5, rough, to infinity, smooth.
        relative: Whether the noise is instead a factor with mean one, whose log has that sd.
    """

    name: str
    sd: float = field(validator=positive)
    lengths: Mapping[str, float] | None = None
    smoothness: float = field(default=inf, kw_only=True)
    relative: bool = field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.lengths is not None:
            StationaryProcess(self.lengths, self.smoothness)

    @property
    def label(self) -> str:
        """Such as ``error in rainfall``."""
        return f"error in {self.name}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw the noise."""
        target = Target.of(defaults, self.name, relative=self.relative, over=self.lengths or ())
        standard = white_or_correlated(target.grid, count, rng, self.lengths, self.smoothness)
        return {target.setting: target.noise(standard, size * self.sd)}


@frozen(eq=False, repr=False)
class InitialCondition(Composable):
    """Varies where a state starts, be it a number or a field.

    Args:
        state: A state with a setting ``initial.STATE`` or ``initial_STATE``, or else the name of
            the setting or input that holds the start.
        distribution: A frozen ``scipy.stats`` distribution of the start, or of each entry.
        relative: Whether to draw factors on the start. Use this for a start that is an input.
        sd: In place of a distribution, the sd of noise about the start, as in :class:`Forcing`.
        lengths: The distances at which that noise has the correlation 1/e, by coordinate.
        smoothness: That of its :class:`StationaryProcess`.
    """

    state: str
    distribution: Any = field(default=None, validator=optional(frozen_distribution))
    relative: bool = False
    sd: float | None = field(default=None, kw_only=True, validator=optional(positive))
    lengths: Mapping[str, float] | None = field(default=None, kw_only=True)
    smoothness: float = field(default=inf, kw_only=True)

    def __attrs_post_init__(self) -> None:
        noisy = self.sd is not None
        if noisy == (self.distribution is not None) or (self.lengths is not None and not noisy):
            raise InputError("InitialCondition needs either distribution, or sd and any lengths.")

    @property
    def label(self) -> str:
        """Such as ``initial prey``; a name such as ``start`` says enough by itself."""
        said = self.state.startswith("initial") or {"start", "starting"} & {*self.state.split("_")}
        return self.state if said else f"initial {self.state}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw starting values."""
        name = self._start(defaults)
        if self.sd is not None:
            noise = Forcing(
                name, self.sd, self.lengths, smoothness=self.smoothness, relative=self.relative
            )
            return noise.changes(count, rng, defaults, size)
        if self.relative:
            name = Target.of(defaults, name, relative=True).setting
        elif name not in defaults:
            raise InputError(f"{name!r} is an input, so give relative=True or an sd.")
        values = FixedParameter(name, self.distribution, self.relative)
        return values.changes(count, rng, defaults, size)

    def _start(self, defaults: Defaults) -> str:
        """The setting or input that holds the start, or the setting that multiplies it."""
        state, names = self.state, (f"initial.{self.state}", f"initial_{self.state}", self.state)
        if (factor := spelt(defaults, "initial_factor", state)) and self.relative:
            require_not_zero(defaults, names[0])
            return factor
        for name in names[:2] if factor else names:
            if name in defaults or spelt(defaults, "variation", name):
                return name
        if factor:
            raise InputError(f"The start of {state!r} is an input, so give relative=True.")
        raise InputError(
            f"The simulator has none of the settings {listing(map(repr, names))}; it has "
            f"{listing(defaults, 20)}. Give the model one, or if the start is an input, give the "
            f"simulator varying={{{state!r}: {{}}}}."
        )
