"""Emulators of outputs with a known mean function, or a known asymptote."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from attrs import evolve, field, frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, Mask
from discframe.core.display import Described
from discframe.core.errors import InputError
from discframe.core.runs import Runs
from discframe.core.surface import Surface, Training
from discframe.emulators.layers import (
    Layer,
    describe,
    for_output,
    layers,
    natural,
    require_outputs,
)

Function = Callable[[Mapping[str, Array]], ArrayLike]

_ROUNDING = 1e-9


class KnownFunction(Described, ABC):
    """A function of the inputs that a study's folder can hold, as its class's name and fields."""

    @abstractmethod
    def __call__(self, inputs: Mapping[str, Array]) -> ArrayLike:
        """Its value at each point, given an array (points,) of each input in its own units."""


def _functions(_: object, attribute: Any, given: Any) -> None:
    for each in given.values() if isinstance(given, Mapping) else [given]:
        if each is not None and (isinstance(each, type) or not callable(each)):
            raise InputError(f"{attribute.name} must be a function of the inputs, not {each!r}.")


@frozen(eq=False, repr=False)
class KnownFormEmulator(Layer):
    """f(x) = mean(x) + scale(x) r(x), where only r is emulated.

    Where ``scale`` fades to zero, so do the mean and the sd of the departure from ``mean``, which
    is then an asymptote. Each function takes a dict with an array of each input. Give one for
    every output, or a dict of them by variable or label. A study's folder can hold a
    :class:`KnownFunction`, but not a plain function.

    Args:
        mean: The known part; zero by default.
        scale: How the size of the rest varies, up to a constant; by default it does not.
        emulator: What to fit to r.
    """

    mean: Function | Mapping[str, Function] | None = field(default=None, validator=_functions)
    scale: Function | Mapping[str, Function] | None = field(default=None, validator=_functions)

    def __attrs_post_init__(self) -> None:
        for each in layers(self.emulator):
            if isinstance(each, Layer) and each.needs_own_units:
                raise InputError(
                    f"Inside a KnownFormEmulator, a {type(each).__name__} would see only the "
                    "departure from the known form. Put it outside."
                )

    def check_own(self, runs: Runs) -> None:
        """Refuse the name of an output that the runs do not have."""
        for what, given in (("the known mean", self.mean), ("the known scale", self.scale)):
            require_outputs(given if isinstance(given, Mapping) else (), runs, what)

    def fit_output(self, training: Training) -> Surface:
        """Fit one output."""
        functions = for_output(self.mean, training.output), for_output(self.scale, training.output)
        if functions == (None, None) or training.statistic == "variance":
            return self.emulator.fit_output(training)
        form = _Form(training, *functions)
        mean, scale = form(training.inputs)
        departure = training.values - mean
        allowed = 6 * np.sqrt(training.noise) + _ROUNDING * np.abs(training.values).max()
        if (wrong := (scale == 0) & (np.abs(departure) > allowed)).any():
            row = wrong.argmax()
            raise InputError(
                f"{training.output} is {training.values[row]:.6g} at "
                f"{describe(training.space, training.inputs[row])}, where a scale of zero says "
                f"that it must be the known mean, {mean[row]:.6g}."
            )
        # Where the scale has all but vanished, a run shows nothing of r but rounding error.
        used = scale > _ROUNDING**1.5 * scale.max()
        rest = evolve(
            training.take(used),
            values=departure[used] / scale[used],
            noise=training.noise[used] / scale[used] ** 2,
        )
        return _Surface(self.emulator.fit_output(rest), form, used)


@frozen(eq=False)
class _Form:
    """One output's known mean and scale, on the unit cube."""

    training: Training
    mean: Function | None
    scale: Function | None

    def __call__(self, inputs: Array) -> tuple[Array, Array]:
        mean, scale = self._values("mean", inputs, 0.0), self._values("scale", inputs, 1.0)
        return mean, np.abs(scale)

    def _values(self, which: str, inputs: Array, default: float) -> Array:
        if (function := getattr(self, which)) is None:
            return np.full(len(inputs), default)
        space, what = self.training.space, f"The known {which} of {self.training.output}"
        try:
            found = function(dict(zip(space, natural(space, inputs).T, strict=True)))
        except KeyError as error:
            raise InputError(
                f"{what} asks for {error}, but the inputs are {space.names}."
            ) from error
        if np.shape(found) not in ((), (len(inputs),)):
            raise InputError(f"{what} must have the shape ({len(inputs)},), not {np.shape(found)}.")
        values = np.broadcast_to(np.asarray(found, float), len(inputs))
        if not (finite := np.isfinite(values)).all():
            raise InputError(f"{what} is not finite at {describe(space, inputs[finite.argmin()])}.")
        return values


@frozen(eq=False)
class _Surface(Surface):
    """The known form, around the emulator of what it leaves in the ``used`` runs."""

    rest: Surface
    form: _Form
    used: Mask

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        (known, scale), (mean, variance) = self.form(inputs), self.rest.predict(inputs)
        return known + scale * mean, scale**2 * variance

    def covariance(self, inputs: Array, others: Array) -> Array:
        scales = np.outer(self.form(inputs)[1], self.form(others)[1])
        return scales * self.rest.covariance(inputs, others)

    def scatter(self, inputs: Array) -> Array:
        return self.form(inputs)[1] ** 2 * self.rest.scatter(inputs)

    def held_out(self) -> tuple[Array, Array] | None:
        if (rest := self.rest.held_out()) is None:
            return None
        training = self.form.training
        (known, scale), (mean, variance) = self.form(training.inputs), self.predict(training.inputs)
        variance += training.noise
        mean[self.used] = known[self.used] + scale[self.used] * rest[0]
        variance[self.used] = scale[self.used] ** 2 * rest[1]
        return mean, variance
