"""The particle filter, for many inputs at once."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array
from discframe.core.errors import DiscframeError, InputError
from discframe.statespace.measuring import log_density
from discframe.statespace.model import TRIAL_SHAPE, Inputs, State, StateSpaceModel, on_host
from discframe.statespace.noise import Noise, Values
from discframe.statespace.schedule import Schedule
from discframe.study.record import Study

Proposal = Literal["bootstrap", "bridge"]

MOST_PARTICLES = 10**8
"""In all the filters that an analysis holds at once."""

_DEAD = -1e300  # the log weight of a particle that has failed; finite, so that no sum is NaN
_LEAST_SHARE = 0.5  # a filter is resampled when its effective share falls below this


class CollapseError(DiscframeError):
    """Every particle has lost its weight, at the observation that the message names."""


class Swarm(NamedTuple):
    """The particles of some filters, in arrays (filters, particles).

    The weights are never normalised: the mean of a filter's is its estimate of the likelihood.
    """

    state: State
    log_weights: Values
    steps: int

    def mapped(self, change: Callable[[Values], Values]) -> "Swarm":
        """The same, with a change to each array."""
        state = {name: change(each) for name, each in self.state.items()}
        return Swarm(state, change(self.log_weights), self.steps)

    @staticmethod
    def joined(swarms: list["Swarm"], join: Callable[[list[Values]], Values]) -> "Swarm":
        """Several as one, given how to join their arrays."""
        state = {name: join([each.state[name] for each in swarms]) for name in swarms[0].state}
        return Swarm(state, join([each.log_weights for each in swarms]), swarms[0].steps)

    def log_likelihood(self) -> Array:
        """Each filter's estimate so far, which is unbiased before the logarithm; never NaN."""
        with np.errstate(all="ignore"):
            return on_host(Weights.of(self.log_weights).log_means())


class Weights(NamedTuple):
    """Each filter's weights, along the last axis.

    Attributes:
        shares: The weights over the greatest.
        top: The log of the greatest.
        totals: The sum of the shares.
        sizes: The effective number of particles.
    """

    shares: Values
    top: Values
    totals: Values
    sizes: Values

    @classmethod
    def of(cls, log_weights: Values) -> "Weights":
        """From their logarithms, (filters, particles)."""
        top = log_weights.max(axis=1)
        shares = np.exp(log_weights - top[:, None])
        totals = shares.sum(axis=1)
        return cls(shares, top, totals, totals * totals / row_dots(shares, shares))

    def log_means(self) -> Values:
        """The log of the mean weight; -inf if there is none."""
        found = self.top + np.log(self.totals / self.shares.shape[-1])
        return np.where((found > _DEAD / 2) & (found < np.inf), found, -np.inf)


Watch = Callable[[State, Weights, Values | None], None]
"""Shown each step's particles, their weights, and the flat positions that then replace them."""


@frozen(eq=False)
class Filter:
    """A model, what was seen of it, and how to propose its states."""

    model: StateSpaceModel
    schedule: Schedule
    proposal: Proposal

    @classmethod
    def of(cls, study: Study, proposal: Proposal) -> "Filter":
        """That of a study, which is refused if it has no place for one."""
        if not isinstance(study.simulator, StateSpaceModel):
            hint = " Give it as Study.open(folder, model)." * (study.simulator is None)
            raise InputError(f"This analysis needs a simulator that is a StateSpaceModel.{hint}")
        if study.observations is None:
            raise InputError("A filter needs observations: Study(model, observations).")
        # A match that was given no discrepancy leaves one with no parts.
        if study.discrepancy is not None and study.discrepancy.parts:
            raise InputError(
                "A state-space model's discrepancy is the noise in its dynamics, so a filter "
                "cannot use the study's. Leave it out with study.replace(discrepancy=None)."
            )
        model = study.simulator
        if proposal == "bridge" and type(model).guided_transition is _NO_BRIDGE:
            model.guided_transition({}, 0, 0, {}, model.noise(TRIAL_SHAPE, 0), ())
        return cls(model, Schedule.of(model, study.observations), proposal)

    def empty(self, filters: int, particles: int) -> Swarm:
        """Filters that have not begun."""
        return Swarm({}, self.model.arrays.zeros((filters, particles)), 0)

    def advance(
        self, swarm: Swarm, points: Array, stop: int, noise: Noise, watch: Watch | None = None
    ) -> Swarm:
        """Carry filters on until they have met ``stop`` times; ``points`` is (filters, inputs)."""
        model, schedule, inputs = self.model, self.schedule, self.model.inputs_for(points)
        state, log_weights = swarm.state, swarm.log_weights.copy()
        noise.shape = shape = log_weights.shape
        with np.errstate(all="ignore"):
            for step in range(swarm.steps, stop):
                state = model.filled(
                    self._moved(dict(state), step, inputs, noise, log_weights), shape
                )
                if seen := schedule.seen[step]:
                    outputs = model.observe(state, schedule.instants[step], inputs)
                    for each in seen:
                        log_weights += log_density(outputs[each.output], each)
                else:
                    for values in state.values():
                        log_weights += 0 * values  # NaN where the state has failed
                np.fmax(log_weights, _DEAD, out=log_weights)  # NaN too
                weights = Weights.of(log_weights)
                ancestors = self._resample(weights, log_weights, noise)
                if watch:
                    watch(state, weights, ancestors)
                if ancestors is not None:
                    state = {name: each.take(ancestors) for name, each in state.items()}
        return Swarm(state, log_weights, max(stop, swarm.steps))

    def _moved(
        self, state: State, step: int, inputs: Inputs, noise: Noise, log_weights: Values
    ) -> State:
        """The next state. The weights gain whatever its proposal calls for."""
        model, times, seen = self.model, self.schedule.instants, self.schedule.seen[step]
        if not step:
            state, gain = model.guided_initial(inputs, noise, seen)
        elif seen and self.proposal == "bridge":
            start, end = times[step - 1 : step + 1]
            state, gain = model.guided_transition(state, start, end, inputs, noise, seen)
        else:
            return model.transition(state, times[step - 1], times[step], inputs, noise)
        log_weights += gain
        return state

    def _resample(self, weights: Weights, log_weights: Values, noise: Noise) -> Values | None:
        """Flat positions for all particles, if any filter needs it. Its weights become equal."""
        filters, count = log_weights.shape
        (rows,) = (weights.sizes < _LEAST_SHARE * count).nonzero()
        if not len(rows):
            return None
        levels = (weights.top + np.log(weights.totals / count))[:, None]
        if len(rows) == filters:
            log_weights[:] = levels
            return systematic(weights.shares, count, noise)
        log_weights[rows] = levels[rows]
        ancestors = self.model.arrays.arange(filters * count).reshape(filters, count)
        shifts = count * (rows - self.model.arrays.arange(len(rows)))
        ancestors[rows] = systematic(weights.shares[rows], count, noise) + shifts[:, None]
        return ancestors

    def collapse(self, step: int) -> CollapseError:
        """The error for filters that all lost their weight at one step."""
        where = self.schedule.describe(step) or self.schedule.layout.grid.label(step)
        return CollapseError(
            f"Every particle lost its weight at {where}. Either the model cannot give that value, "
            "or its state is no longer finite."
        )


_NO_BRIDGE = StateSpaceModel.guided_transition


def row_dots(left: Values, right: Values) -> Values:
    """The sums of their products along the last axis."""
    return (left[..., None, :] @ right[..., None])[..., 0, 0]


def systematic(shares: Values, count: int, noise: Noise) -> Values:
    """Systematic resampling of each row at once: flat positions in ``shares``, (rows, count)."""
    rows = len(shares)
    edges = shares.cumsum(axis=1)
    edges *= count / edges[:, -1:]
    # Just inside (0, 1), so that rounding cannot keep a row from ending at count.
    edges += noise.rng.uniform(1e-7, 1 - 1e-7, (rows, 1))
    slots = edges.astype(np.intp)
    if rows > 1:
        slots += slots[:, -1:].cumsum(axis=0) - count
    # A slot's ancestor is the number of particles whose copies all come before it.
    return np.bincount(slots.ravel())[: rows * count].cumsum().reshape(rows, count)
