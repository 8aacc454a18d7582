"""Ready perturbations, after section 3(a) of the paper."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import field, frozen
from attrs.validators import optional
from numpy.typing import ArrayLike

from discframe.core.arrays import Array
from discframe.core.errors import InputError, listing, positive, unknown
from discframe.core.perturbation import Perturbation


def _distribution(_: object, __: object, value: Any) -> None:
    if callable(value) or not hasattr(value, "rvs"):
        raise InputError(
            f"Expected a frozen scipy.stats distribution, such as stats.norm(9, 1), not {value!r}."
        )


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _default(defaults: Mapping[str, Any], setting: str) -> Any:
    if setting not in defaults:
        raise InputError(f"In the simulator, {unknown('setting', setting, defaults)}")
    return defaults[setting]


def _sample(
    distribution: Any, count: int, shape: tuple[int, ...], rng: np.random.Generator
) -> Array:
    """Draws (count, *shape), or whole vectors from a multivariate distribution."""
    try:
        if hasattr(distribution, "ppf"):
            return np.asarray(distribution.rvs(size=(count, *shape), random_state=rng))
        return np.reshape(distribution.rvs(size=count, random_state=rng), (count, *shape))
    except (TypeError, ValueError) as error:
        reason = str(error).split(".")[0]
        raise InputError(
            f"Its distribution cannot draw values of shape {shape}, or has a negative sd: {reason}."
        ) from None


@frozen(eq=False)
class FixedParameter(Perturbation):
    """Varies a parameter that the simulator normally holds fixed.

    Args:
        name: The setting. If its default is an array, each entry gets its own draw.
        distribution: A frozen ``scipy.stats`` distribution of its value.
        relative: Whether the draws are instead factors that multiply the default.
    """

    name: str
    distribution: Any = field(validator=_distribution)
    relative: bool = False

    @property
    def label(self) -> str:
        """The parameter's name."""
        return self.name

    def draw(
        self, count: int, rng: np.random.Generator, defaults: Mapping[str, Any]
    ) -> Mapping[str, ArrayLike]:
        """Draw values of the parameter."""
        default = _default(defaults, self.name) if self.relative else defaults.get(self.name, 0)
        values = _sample(self.distribution, count, np.shape(default), rng)
        return {self.name: values * np.asarray(default) if self.relative else values}


@frozen(eq=False)
class InitialCondition(Perturbation):
    """Varies where a state starts, through the setting ``initial.STATE``.

    Args:
        state: The state.
        distribution: A frozen ``scipy.stats`` distribution of its starting value.
        relative: Whether the draws are instead factors on the start (``initial_factor.STATE``).
            Use this for a start that is itself an input.
    """

    state: str
    distribution: Any = field(validator=_distribution)
    relative: bool = False

    @property
    def label(self) -> str:
        """Such as ``initial prey``."""
        return f"initial {self.state}"

    def draw(
        self, count: int, rng: np.random.Generator, defaults: Mapping[str, Any]
    ) -> Mapping[str, ArrayLike]:
        """Draw starting values."""
        setting = f"initial_factor.{self.state}" if self.relative else f"initial.{self.state}"
        return {setting: _sample(self.distribution, count, (), rng)}


@frozen(eq=False)
class TimeVarying(Perturbation):
    """Multiplies parameters by factors g(t) that vary about one, independently for each.

    It changes the settings ``variation.PARAMETER``, whose defaults carry the times.

    Args:
        parameters: The inputs or fixed parameters that vary.
        sd: The sd of log g, for a smooth log-Gaussian process with E g = 1.
        timescale: The lag at which the correlation of log g, exp(-(lag / timescale)²), is 1/e.
        form: In place of those, ``form(times, count, rng)`` returns g as (count, times).
    """

    parameters: tuple[str, ...] = field(converter=_names)
    sd: float | None = field(default=None, validator=optional(positive))
    timescale: float | None = field(default=None, validator=optional(positive))
    form: Callable[[Array, int, np.random.Generator], ArrayLike] | None = None

    def __attrs_post_init__(self) -> None:
        if not (self.sd is None) == (self.timescale is None) == (self.form is not None):
            raise InputError("TimeVarying needs either sd and timescale, or form.")

    @property
    def label(self) -> str:
        """Such as ``time-varying birth, death``."""
        return f"time-varying {listing(self.parameters)}"

    def draw(
        self, count: int, rng: np.random.Generator, defaults: Mapping[str, Any]
    ) -> Mapping[str, ArrayLike]:
        """Draw a path for each parameter."""
        settings, form = (
            [f"variation.{name}" for name in self.parameters],
            self.form or self._process,
        )
        return {
            name: form(_default(defaults, name)["time"].values, count, rng) for name in settings
        }

    def _process(self, times: Array, count: int, rng: np.random.Generator) -> Array:
        assert self.sd is not None
        assert self.timescale is not None
        if self.timescale < 1.5 * (spacing := np.diff(times).max()):
            raise InputError(
                f"Its timescale {self.timescale:g} is too short for the simulator's grid, whose "
                f"spacing is {spacing:g}. Give the simulator more intervals."
            )
        # White noise smoothed by a Gaussian has this correlation, and needs no factorisation.
        reach = 3 * self.timescale
        centres = np.arange(times[0] - reach, times[-1] + reach, self.timescale / 4)
        weights = np.exp(-2 * ((centres[:, None] - times) / self.timescale) ** 2)
        paths = rng.normal(size=(count, len(centres))) @ (weights / np.linalg.norm(weights, axis=0))
        return np.asarray(np.exp(self.sd * paths - self.sd**2 / 2))


@frozen(eq=False)
class StateNoise(Perturbation):
    """Adds noise to the dynamics: dy = f dt + sd abs(y)^power dW, independently for each state.

    It changes the settings ``noise.STATE``, whose defaults carry the times of the increments.

    Args:
        states: The states that are noisy.
        sd: The size of the noise that builds up in one unit of time.
        power: 1 makes it proportional, 0.5 demographic, and 0 additive.
    """

    states: tuple[str, ...] = field(converter=_names)
    sd: float = field(validator=positive)
    power: float = 1.0

    @property
    def label(self) -> str:
        """Such as ``noise in prey, predator``."""
        return f"noise in {listing(self.states)}"

    def draw(
        self, count: int, rng: np.random.Generator, defaults: Mapping[str, Any]
    ) -> Mapping[str, ArrayLike]:
        """Draw the increments sd dW."""
        changes = {}
        for state in self.states:
            intervals = np.gradient(_default(defaults, f"noise.{state}")["time"].values)
            changes[f"noise.{state}"] = rng.normal(
                0, self.sd * np.sqrt(intervals), (count, len(intervals))
            )
            changes[f"noise_power.{state}"] = np.full(count, float(self.power))
        return changes


@frozen(eq=False)
class SolverTolerance(Perturbation):
    """Solves more carefully than usual, through the setting ``rtol``.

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

    def draw(
        self, count: int, rng: np.random.Generator, defaults: Mapping[str, Any]
    ) -> Mapping[str, ArrayLike]:
        """Draw tolerances."""
        return {"rtol": rng.choice(np.atleast_1d(self.rtol), count)}


def as_perturbations(parts: Perturbation | Iterable[Perturbation]) -> tuple[Perturbation, ...]:
    """One perturbation or several, as a checked tuple."""
    checked = tuple(parts) if isinstance(parts, Iterable) else (parts,)
    for part in checked:
        if not isinstance(part, Perturbation):
            raise InputError(f"Expected a Perturbation, such as FixedParameter(...), not {part!r}.")
    return checked


@frozen(eq=False)
class Combined(Perturbation):
    """Several independent perturbations at once, counted as one source.

    Args:
        parts: The perturbations. No two may change the same setting.
        name: What to call the source; by default, its parts' labels.
    """

    parts: tuple[Perturbation, ...] = field(converter=as_perturbations)
    name: str | None = None

    @property
    def label(self) -> str:
        """The name, or the parts' labels."""
        return self.name or " + ".join(part.label for part in self.parts)

    def draw(
        self, count: int, rng: np.random.Generator, defaults: Mapping[str, Any]
    ) -> Mapping[str, ArrayLike]:
        """Draw every part."""
        changes: dict[str, ArrayLike] = {}
        for part, stream in zip(self.parts, rng.spawn(len(self.parts)), strict=True):
            drawn = part.draw(count, stream, defaults)
            if shared := changes.keys() & drawn.keys():
                raise InputError(f"Two of its parts change {listing(sorted(shared))}.")
            changes |= drawn
        return changes
