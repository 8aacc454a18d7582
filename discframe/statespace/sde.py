"""State-space models that are stochastic differential equations."""

from abc import abstractmethod
from collections.abc import Sequence
from math import ceil
from numbers import Real

import numpy as np

from discframe.core.errors import InputError
from discframe.statespace.bridge import Bridge, bridges_for, mixed
from discframe.statespace.measuring import Seen
from discframe.statespace.model import Inputs, State, StateSpaceModel
from discframe.statespace.noise import Noise, Values
from discframe.statespace.ragged import Ragged

MOST_STEPS = 10**8

_SLIVER = 1e-3  # of a step; what rounding leaves over is not worth another


class SDEModel(StateSpaceModel):
    """dx = a(x, t) dt + s(x, t) dW, by Euler-Maruyama steps, with its own W for each state.

    A subclass sets ``space``, ``times`` and ``step``. It writes :meth:`initial`, :meth:`drift`,
    :meth:`diffusion` and :meth:`observe`, and may write :meth:`switch`.

    Attributes:
        step: The length of a step, on the model's clock. The last before each time is shortened.
    """

    step: float

    @abstractmethod
    def drift(self, state: State, time: Values, inputs: Inputs) -> State:
        """The drift a of each part of the state that has one, forcing included."""

    @abstractmethod
    def diffusion(self, state: State, time: Values, inputs: Inputs) -> State:
        """The size s of the noise for each part of the state that has any."""

    def switch(self, state: State, time: Values, inputs: Inputs) -> State:
        """New values for any parts of the state, after each step: regimes, resets and bounds."""
        return {}

    def transition(
        self, state: State, start: float, end: float, inputs: Inputs, noise: Noise
    ) -> State:
        """Take the steps."""
        return self.guided_transition(state, start, end, inputs, noise, ())[0]

    def guided_transition(
        self,
        state: State,
        start: Values,
        end: Values,
        inputs: Inputs,
        noise: Noise,
        seen: Sequence[Seen],
        stretch: Values = 1.0,
    ) -> tuple[State, Values]:
        """Take the steps along a Brownian bridge.

        Each particle may have its own two times, and then its own factor to ``stretch`` a step by.
        """
        bridges = []
        if seen:
            sds = self.diffusion(state, start, inputs)
            reach = {name: sd * (end - start) ** 0.5 for name, sd in sds.items()}
            bridges = bridges_for(
                lambda at: self.observe(at, end, inputs), state, reach, seen, noise
            )
        if np.ndim(end - start):
            times = start, end, self.step * stretch
            state, log_ratio = self._each_to_its_own(state, times, inputs, noise, bridges)
        else:
            state, log_ratio = self._in_step(state, start, end, inputs, noise, bridges)
        return state, mixed(log_ratio) if bridges else 0.0

    def _in_step(
        self,
        state: State,
        start: float,
        end: float,
        inputs: Inputs,
        noise: Noise,
        bridges: list[Bridge],
    ) -> tuple[State, Values]:
        count, log_ratio = max(ceil((end - start) / self.step - _SLIVER), 1), 0.0
        for number in range(count):
            time = start + number * self.step
            length = self.step if number < count - 1 else end - time
            state, gain = self._step(state, time, length, end - time, inputs, noise, bridges)
            log_ratio = log_ratio + gain
        return state, log_ratio

    def _each_to_its_own(
        self,
        state: State,
        times: tuple[Values, Values, Values],
        inputs: Inputs,
        noise: Noise,
        bridges: list[Bridge],
    ) -> tuple[State, Values]:
        start, end, step = times
        counts = np.ceil(np.nan_to_num((end - start) / step, posinf=0) - _SLIVER)
        ragged, shape = Ragged(counts, self.arrays), noise.shape
        moving = {name: ragged.sorted(each).astype(self.precision) for name, each in state.items()}
        start, end, step = (ragged.sorted(each).astype(self.precision) for each in times)
        log_ratio = self.arrays.zeros(len(end), self.precision)
        bridges = [bridge.mapped(ragged.sorted) for bridge in bridges]
        for number, part, own in ragged.steps(inputs):
            time, noise.shape = start[part] + number * step[part], (part.stop - part.start,)
            left = end[part] - time
            after, gain = self._step(
                {name: each[part] for name, each in moving.items()},
                time,
                np.minimum(left, step[part]),
                left,
                own,
                noise,
                [bridge.mapped(lambda each, part=part: each[part]) for bridge in bridges],  # type: ignore[misc]
            )
            log_ratio[part] += gain
            for name, each in after.items():
                moving[name][part] = each
        noise.shape = shape
        restored = {name: ragged.restored(each) for name, each in moving.items()}
        return restored, ragged.restored(log_ratio)

    def _step(
        self,
        state: State,
        time: Values,
        length: Values,
        left: Values,
        inputs: Inputs,
        noise: Noise,
        bridges: list[Bridge],
    ) -> tuple[State, Values]:
        """One step of some ``length``, with ``left`` to go before it; and its log density ratio."""
        rates, sds = self.drift(state, time, inputs), self.diffusion(state, time, inputs)
        shocks, root, log_ratio = {name: noise.normal() for name in sds}, length**0.5, 0.0
        for bridge in bridges:
            log_ratio = log_ratio + bridge.steer(shocks, state, rates, sds, root, left)
        after = dict(state)
        for name, rate in rates.items():
            after[name] = after[name] + rate * length
        for name, sd in sds.items():
            after[name] = after[name] + sd * root * shocks[name]
        after.update(self.switch(after, time + length, inputs))
        return after, log_ratio

    def _try(self, state: State, times: list[float], inputs: Inputs, noise: Noise) -> None:
        step, instants = getattr(self, "step", None), self.instants
        if not isinstance(step, Real) or not 0 < float(step) < np.inf:
            raise InputError(f"{type(self).__name__} needs a step above zero, not {step!r}.")
        if (steps := (instants[-1] - instants[0]) / self.step) > MOST_STEPS:
            raise InputError(f"These times take {steps:.3g} steps; the limit is {MOST_STEPS:,}.")
        for method in "drift", "diffusion", "switch":
            self.checked(method, getattr(self, method)(dict(state), times[0], inputs), state)
