"""Emulators of outputs that are positive, or otherwise bounded."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from attrs import evolve, field, fields, frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, Index, divide
from discframe.core.cross_validation import (
    interval_score,
)
from discframe.core.emulator import FittedEmulator
from discframe.core.errors import InputError
from discframe.core.layout import Outputs
from discframe.core.mixture import Mixture
from discframe.core.moments import Moments
from discframe.core.runs import Runs
from discframe.core.space import Points
from discframe.core.surface import Surface, Training
from discframe.emulators.layers import (
    Layer,
    describe,
    for_output,
    needing_own_units,
    require_outputs,
)
from discframe.emulators.link import ORDERS, Link

_POWERS = np.arange(1, ORDERS + 2)
_ROUNDING = 1e-12
_MARGIN = 0.05  # of the runs' range


def _numbers(_: object, attribute: Any, given: object) -> None:
    for each in given.values() if isinstance(given, Mapping) else [given]:
        if each is not None and (not isinstance(each, Real) or np.isnan(float(each))):
            raise InputError(f"{attribute.name} must be a number or a dict of them, not {each!r}.")


@frozen(eq=False, repr=False)
class BoundedEmulator(Layer):
    """Keeps outputs within bounds: y = h(z), where z is emulated and h never leaves them.

    h is an exponential for one bound, or a logistic curve for two; or a gentler one, or a straight
    line, stopped at the bounds. The one with the best held-out predictions is kept. The moments of
    y are those of h(z) for a Gaussian z.

    Args:
        lower: The least value: one for every output, or a dict by variable or label.
        upper: The greatest value, likewise.
        emulator: What to fit to z. If it holds knowledge in the output's own units, as a known
            form or coarse runs are, h is the straight line.
    """

    lower: float | Mapping[str, float] | None = field(default=None, validator=_numbers)
    upper: float | Mapping[str, float] | None = field(default=None, validator=_numbers)

    def __attrs_post_init__(self) -> None:
        if self.lower is None and self.upper is None:
            raise InputError("A BoundedEmulator needs a lower bound, an upper bound or both.")
        for name in self._named or ["every output"]:
            self.bounds(name)

    @property
    def _named(self) -> list[str]:
        given = self.lower, self.upper
        return [name for each in given if isinstance(each, Mapping) for name in each]

    def bounds(self, label: str) -> tuple[float, float]:
        """An output's least and greatest value, each infinite if there is none."""
        lower, upper = for_output(self.lower, label), for_output(self.upper, label)
        ends = -np.inf if lower is None else float(lower), np.inf if upper is None else float(upper)
        if ends[0] >= ends[1]:
            raise InputError(
                f"For {label}, the lower bound {lower} is not below the upper, {upper}."
            )
        return ends

    def check_own(self, runs: Runs) -> None:
        """Refuse the name of an output that the runs do not have."""
        require_outputs(self._named, runs, "the bounds")

    def fit(
        self, runs: Runs, outputs: Outputs = None, *, noise: ArrayLike = 0.0, lazy: bool = False
    ) -> FittedEmulator:
        """As :meth:`Emulator.fit`. The intervals of what it predicts stop at the bounds."""
        plain = super().fit(runs, outputs, noise=noise, lazy=True)
        fitted = _Fitted(**_arguments(plain, FittedEmulator))
        if not lazy:
            fitted.surfaces()
        return fitted

    def fit_output(self, training: Training) -> Surface:
        """Fit one output."""
        lower, upper = self.bounds(training.output)
        if np.isinf([lower, upper]).all() or training.statistic == "variance":
            return self.emulator.fit_output(training)
        values = training.values
        allowed = 6 * np.sqrt(training.noise) + _ROUNDING * np.abs(values).max()
        if (outside := np.abs(values - values.clip(lower, upper)) > allowed).any():
            row = outside.argmax()
            raise InputError(
                f"{training.output} is outside its bounds ({lower:g}, {upper:g}) in "
                f"{outside.sum()} of {len(values)} runs: it is {values[row]:.6g} at "
                f"{describe(training.space, training.inputs[row])}."
            )
        surfaces = [
            self._linked(training, Link(lower, upper, margin))
            for margin in self._margins(training, lower, upper)
        ]
        return min(surfaces, key=_Surface.loss)

    def _margins(self, training: Training, lower: float, upper: float) -> list[float]:
        values = training.values
        if needing_own_units(self.emulator) or not np.ptp(values):
            return [np.inf]
        gaps = np.minimum(values - lower, upper - values) - 3 * np.sqrt(training.noise)
        gentler = [_MARGIN * float(np.ptp(values)), np.inf]
        return [0.0, *gentler] if (gaps > 0).all() else gentler

    def _linked(self, training: Training, link: Link) -> "_Surface":
        # Only noise takes a run past a bound, and the straight line can take such a run as it is.
        ends = (-np.inf, np.inf) if np.isinf(link.margin) else (link.lower, link.upper)
        values = link.forward(training.values.clip(*ends))
        noise = divide(training.noise, link.backward(values)[1] ** 2)
        surface = self.emulator.fit_output(evolve(training, values=values, noise=noise))
        return _Surface(surface, link, training, noise)


@frozen(eq=False)
class _Surface(Surface):
    """The emulator of z, which saw the noise ``linked_noise``, seen through a link."""

    linked: Surface
    link: Link
    training: Training
    linked_noise: Array

    def _expanded(self, inputs: Array) -> tuple[Array, Array, Array, Array]:
        """E y and its coefficients, with the emulator's variance of z and the whole of it."""
        mean, own = self.linked.predict(inputs)
        whole = own.clip(0) + self.linked.scatter(inputs)
        return *self.link.expansion(mean, whole), own.clip(0), whole

    def _moments(self, inputs: Array) -> tuple[Array, Array, Array]:
        mean, coefficients, own, whole = self._expanded(inputs)
        shares = divide(own, whole)[:, None] ** _POWERS
        return mean, (coefficients**2 * shares).sum(1), (coefficients**2 * (1 - shares)).sum(1)

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        return self._moments(inputs)[:2]

    def scatter(self, inputs: Array) -> Array:
        scatter = self.linked.scatter(inputs)
        return self._moments(inputs)[2] if scatter.any() else scatter

    def covariance(self, inputs: Array, others: Array) -> Array:
        (_, ours, _, whole), (_, theirs, _, other) = map(self._expanded, (inputs, others))
        sds = np.outer(np.sqrt(whole), np.sqrt(other))
        correlation = divide(self.linked.covariance(inputs, others), sds).clip(-1, 1)
        terms = zip(ours.T, theirs.T, _POWERS, strict=True)
        return np.asarray(sum(np.outer(a, b) * correlation**power for a, b, power in terms))

    def held_out(self) -> tuple[Array, Array] | None:
        if (linked := self.linked.held_out()) is None:
            return None
        mean, coefficients = self.link.expansion(linked[0], linked[1] - self.linked_noise)
        return mean, (coefficients**2).sum(axis=1) + self.training.noise

    def loss(self) -> float:
        """The mean interval score of the held-out 95% intervals: narrow, but not missed."""
        if (held_out := self.held_out()) is None:
            return 0.0
        return interval_score(self.training.values - held_out[0], 1.96 * np.sqrt(held_out[1]))


def _arguments(made: object, kind: type) -> dict[str, Any]:
    return {each.name: getattr(made, each.name) for each in fields(kind) if each.init}


@frozen(eq=False, repr=False)
class _Fitted(FittedEmulator):
    """Tells its predictions their bounds. Analyses, which add discrepancy, use plain moments."""

    def predict(self, points: Points, outputs: Outputs = None) -> Moments:
        assert isinstance(self.emulator, BoundedEmulator)
        moments = super().predict(points, outputs)
        bounds = np.array([*map(self.emulator.bounds, moments.layout.labels)]).T
        return _BoundedMoments.of(moments, bounds)


@frozen(eq=False, repr=False, slots=False)
class _BoundedMoments(Moments):
    """Moments whose quantiles and exceedances stop at ``bounds`` (2, outputs)."""

    bounds: Array = field(kw_only=True)

    @classmethod
    def of(cls, moments: Moments, bounds: Array) -> Moments:
        return cls(**_arguments(moments, Moments), bounds=bounds)

    def take(self, columns: Index) -> Moments:
        return self.of(super().take(columns), self.bounds[:, columns])

    def at(self, points: int | Index) -> Moments:
        return self.of(super().at(points), self.bounds)

    @property
    def marginals(self) -> Mixture:
        stopped = _Stopped(*super().marginals)
        stopped.bounds = self.bounds
        return stopped


class _Stopped(Mixture):
    """A distribution whose probability beyond each bound is moved onto it."""

    bounds: Array

    def widened(self, variance: Array) -> Mixture:
        return Mixture(*self).widened(variance)

    def tail(self, values: Array, *, below: bool) -> Array:
        lower, upper = self.bounds
        never, always = (
            (values <= lower, values > upper) if below else (values >= upper, values < lower)
        )
        return np.where(never | always, always, super().tail(values, below=below))

    def quantile(self, probability: float) -> Array:
        return np.asarray(super().quantile(probability).clip(*self.bounds))
