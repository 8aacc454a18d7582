"""Steering an SDE's steps towards the next observation (Golightly and Wilkinson 2008).

The bridge takes the drift as fixed until then. Where it is far from that, steering could do harm
without limit. So the drift's reach is doubted, and some particles are left to follow the model.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from discframe.statespace.measuring import Outputs, Seen, as_normal
from discframe.statespace.model import State
from discframe.statespace.noise import Noise, Values

_UNSTEERED = 0.1
_DOUBT = 0.4  # the sd of where the drift will lead, as a share of the distance


class Bridge(NamedTuple):
    """An observation taken as linear in the state: target = sum slope x + N(0, variance)."""

    steered: Values  # one or zero
    target: Values
    variance: Values
    slopes: State

    def mapped(self, change: Callable[[Values], Values]) -> "Bridge":
        """The same, with each array laid out anew."""
        slopes = {name: change(slope) for name, slope in self.slopes.items()}
        return Bridge(change(self.steered), change(self.target), change(self.variance), slopes)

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

        Here v is the observation's variance, plus (0.4 a (r - h))² for doubt about the drift.

        Returns:
            The log of the step's density under the model over that under the bridge.
        """
        miss, spread, gains, twice = self.target, self.variance, {}, 0.0
        for name, slope in self.slopes.items():
            gain, rate = slope * sds[name], slope * rates.get(name, 0)
            miss = miss - (slope * state[name] + rate * left)
            spread = spread + (gain * gain * left + (rate * (_DOUBT * (left - root * root))) ** 2)
            gains[name] = gain * root
        for name, gain in gains.items():
            pull, drawn = gain / spread, shocks[name]
            # Rounding must not make this zero when the observation is very precise.
            kept = np.maximum(1 - pull * gain, 1e-6)
            mean, sd = pull * miss, np.sqrt(kept)
            shocks[name] = shock = drawn + self.steered * (mean + (sd - 1) * drawn)
            twice = twice + (((shock - mean) / sd) ** 2 - shock * shock + np.log(kept))
            if len(gains) > 1:
                miss, spread = miss - gain * shock, spread * kept
        return 0.5 * twice


def bridges_for(
    observe: Callable[[State], Outputs],
    state: State,
    reach: State,
    seen: Sequence[Seen],
    noise: Noise,
) -> list[Bridge]:
    """A bridge for each Gaussian output that was seen, steering the states that no other does.

    Args:
        observe: The outputs at the end of the interval, as a function of the state.
        state: The state at its start.
        reach: How far noise typically moves each state. The slopes are secants over that.
        seen: The observations at its end.
        noise: Chooses the particles to steer.
    """
    outputs, bridges, free = observe(state), [], dict(reach)
    chance = noise.uniform()
    steered = (chance >= _UNSTEERED).astype(chance.dtype)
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
            bridges.append(Bridge(steered, target, variance, slopes))
    return bridges


def mixed(log_ratio: Values) -> Values:
    """A path's log weight, given the log of its density under the model over that if steered."""
    return -np.logaddexp(np.log(_UNSTEERED), np.log(1 - _UNSTEERED) - log_ratio)
