"""Steering an SDE's steps towards the next observation (Golightly and Wilkinson 2008)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from discframe.statespace.measuring import Outputs, Seen, as_normal
from discframe.statespace.model import State
from discframe.statespace.noise import Values


class Bridge(NamedTuple):
    """An observation taken as linear in the state: target = sum slope x + N(0, variance)."""

    target: Values
    variance: Values
    slopes: State

    def mapped(self, change: Callable[[Values], Values]) -> "Bridge":
        """The same, with each array laid out anew."""
        slopes = {name: change(slope) for name, slope in self.slopes.items()}
        return Bridge(change(self.target), change(self.variance), slopes)

    def steer(
        self,
        shocks: dict[str, Values],
        state: State,
        rates: State,
        sds: State,
        root: Values,
        left: Values,
    ) -> Values:
        """Condition one step's ``shocks`` on the observation, as if drift and noise stayed fixed.

        For one state with drift a, noise s and slope 1, a step h with r ``left`` has::

            mean = x + a h + s² h (y - x - a r) / (s² r + v)
            variance = s² h (s² (r - h) + v) / (s² r + v)

        Returns:
            The log of the step's density under the model over that under the bridge.
        """
        miss, spread, gains, twice = self.target, self.variance, {}, 0.0
        for name, slope in self.slopes.items():
            ahead = state[name] + rates[name] * left if name in rates else state[name]
            gain = slope * sds[name]
            miss, spread = miss - slope * ahead, spread + gain * gain * left
            gains[name] = gain * root
        for name, gain in gains.items():
            pull, drawn = gain / spread, shocks[name]
            # Rounding must not make this zero when the observation is very precise.
            kept = np.maximum(1 - pull * gain, 1e-6)
            shocks[name] = shock = pull * miss + np.sqrt(kept) * drawn
            twice = twice + (drawn * drawn - shock * shock + np.log(kept))
            if len(gains) > 1:
                miss, spread = miss - gain * shock, spread * kept
        return 0.5 * twice


def bridges_for(
    observe: Callable[[State], Outputs], state: State, reach: State, seen: Sequence[Seen]
) -> list[Bridge]:
    """A bridge for each Gaussian output that was seen, steering the states that no other does.

    Args:
        observe: The outputs at the end of the interval, as a function of the state.
        state: The state at its start.
        reach: How far noise typically moves each state. The slopes are secants over that.
        seen: The observations at its end.
    """
    outputs, bridges, free = observe(state), [], dict(reach)
    nudged = {name: observe({**state, name: state[name] + each}) for name, each in reach.items()}
    for output in dict.fromkeys(each.output for each in seen):
        if (normal := as_normal(outputs[output])) is None:
            continue
        own = [each for each in seen if each.output == output]
        precisions = [1 / (normal.sd * normal.sd + each.variance) for each in own]
        variance = 1 / sum(precisions)
        value = variance * sum(each.value * p for each, p in zip(own, precisions, strict=True))
        target, slopes = value - normal.mean, {}
        for name in list(free):
            rise = (as_normal(nudged[name][output]) or normal).mean - normal.mean
            if np.any(np.abs(rise) > 0):
                slopes[name] = np.where(np.abs(rise) > 0, rise / free.pop(name), 0)
                target = target + slopes[name] * state[name]
        if slopes:
            bridges.append(Bridge(target, variance, slopes))
    return bridges
