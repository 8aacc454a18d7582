"""Initial conditions, boundaries and forcing: (6) of section 3(a)."""

from collections.abc import Mapping
from math import inf
from typing import Any

import numpy as np
from attrs import field, frozen
from attrs.validators import optional

from discframe.core.errors import InputError, listing
from discframe.core.processes import StationaryProcess
from discframe.discrepancy.perturbations.changes import Change, Composable, Defaults
from discframe.discrepancy.perturbations.fixed import FixedParameter, frozen_distribution
from discframe.discrepancy.perturbations.sizes import (
    either,
    optional_share,
    optional_size,
    require_one,
    with_time,
)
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
        sd: The sd of an offset about zero, in the setting's own units.
        relative_sd: Or else the sd of the log of a factor whose mean is one.
        timescale: The lag along ``time`` at which the correlation is 1/e; in days, for dates.
        lengths: The same for other coordinates, as in ``{"x": 50}``. The noise is constant along
            any that is left out; but with neither argument, every entry has its own.
        smoothness: That of a :class:`StationaryProcess`: from 0.5, rough, to infinity, smooth.
        signed: Whether an ``sd`` may take below zero a series that is never so by default.
    """

    name: str
    sd: float | None = optional_size()
    relative_sd: float | None = optional_share()
    timescale: float | None = optional_size()
    lengths: Mapping[str, float] | None = field(default=None, kw_only=True)
    smoothness: float = field(default=inf, kw_only=True)
    signed: bool = field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        require_one(self, "sd", "relative_sd")
        if (lengths := with_time(self.lengths, self.timescale)) is not None:
            StationaryProcess(lengths, self.smoothness)

    @property
    def label(self) -> str:
        """Such as ``error in rainfall``."""
        return f"error in {self.name}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw the noise."""
        lengths = with_time(self.lengths, self.timescale)
        sd = size * either(self.sd, self.relative_sd)
        target = Target.of(defaults, self.name, relative=self.sd is None, over=lengths or ())
        if not self.signed:
            target.require_sign_kept(defaults, self.name, sd)
        standard = white_or_correlated(target.grid, count, rng, lengths, self.smoothness)
        return {target.setting: target.noise(standard, sd)}


@frozen(eq=False, repr=False)
class InitialCondition(Composable):
    """Varies where a state starts, be it a number or a field.

    Give one of ``distribution``, ``factor``, ``sd`` and ``relative_sd``.

    Args:
        name: A state with a setting ``initial.STATE`` or ``initial_STATE``, or else the name of
            the setting or input that holds the start.
        distribution: A frozen ``scipy.stats`` distribution of the start, or of each entry.
        factor: Or else one of a factor on the start, which may then be an input.
        sd: Or else the sd of a normal offset from the start, in its units.
        relative_sd: Or else the sd of the log of a factor whose mean is one.
        lengths: The distances at which that noise has the correlation 1/e, by coordinate.
        smoothness: That of its :class:`StationaryProcess`.
    """

    name: str
    distribution: Any = field(default=None, validator=optional(frozen_distribution))
    factor: Any = field(default=None, kw_only=True, validator=optional(frozen_distribution))
    sd: float | None = optional_size()
    relative_sd: float | None = optional_share()
    lengths: Mapping[str, float] | None = field(default=None, kw_only=True)
    smoothness: float = field(default=inf, kw_only=True)

    def __attrs_post_init__(self) -> None:
        require_one(self, "distribution", "factor", "sd", "relative_sd")
        if self.lengths is not None and not (self.sd or self.relative_sd):
            raise InputError("InitialCondition uses lengths only with sd or relative_sd.")

    @property
    def label(self) -> str:
        """Such as ``initial prey``; a name such as ``start`` says enough by itself."""
        said = self.name.startswith("initial") or {"start", "starting"} & {*self.name.split("_")}
        return self.name if said else f"initial {self.name}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw starting values."""
        name = self._start(defaults)
        if self.sd or self.relative_sd:
            noise = Forcing(
                name,
                sd=self.sd,
                relative_sd=self.relative_sd,
                lengths=self.lengths,
                smoothness=self.smoothness,
                signed=True,
            )
            return noise.changes(count, rng, defaults, size)
        if self._relative:
            name = Target.of(defaults, name, relative=True).setting
        elif name not in defaults:
            raise InputError(f"{name!r} is an input, so give factor, relative_sd or sd.")
        values = FixedParameter(name, self.distribution, factor=self.factor)
        return values.changes(count, rng, defaults, size)

    @property
    def _relative(self) -> bool:
        return self.factor is not None or self.relative_sd is not None

    def _start(self, defaults: Defaults) -> str:
        """The setting or input that holds the start, or the setting that multiplies it."""
        state, names = self.name, (f"initial.{self.name}", f"initial_{self.name}", self.name)
        if (factor := spelt(defaults, "initial_factor", state)) and self._relative:
            require_not_zero(defaults, names[0])
            return factor
        for name in names[:2] if factor else names:
            if name in defaults or spelt(defaults, "variation", name):
                return name
        if factor:
            raise InputError(f"The start of {state!r} is an input, so give factor or relative_sd.")
        raise InputError(
            f"The simulator has none of the settings {listing(map(repr, names))}; it has "
            f"{listing(defaults, 20)}. Give the model one, or if the start is an input, give the "
            f"simulator varying={{{state!r}: {{}}}}."
        )
