"""Following a filter's last particles back through their ancestors."""

from typing import NamedTuple

import numpy as np

from discframe.core.arrays import Array
from discframe.statespace.filter import Filter, Weights, systematic
from discframe.statespace.measuring import as_component, expectation
from discframe.statespace.model import State, on_host
from discframe.statespace.noise import Values
from discframe.statespace.passes import Tick

PATHS_EACH = 4


class Traced(NamedTuple):
    """What some filters found.

    Attributes:
        paths: The state and each output's expectation, (filters, paths, times).
        centres: For the times after the last observation, each output's part in a mixture.
        sds: The sd of those parts.
        cumulative: The log likelihoods, (filters, times).
    """

    paths: dict[str, Array]
    centres: dict[str, Array]
    sds: dict[str, Array]
    cumulative: Array

    @staticmethod
    def joined(parts: list["Traced"]) -> "Traced":
        """Those of several blocks."""
        *groups, cumulative = zip(*parts, strict=True)
        paths, centres, sds = (
            {name: np.vstack([block[name] for block in each]) for name in each[0]}
            for each in groups
        )
        return Traced(paths, centres, sds, np.vstack(cumulative))


@np.errstate(all="ignore")
def traced(filter_: Filter, particles: int, seed: int, tick: Tick, points: Array) -> Traced:
    """Run a filter at each point through all the model's times, and draw paths from each."""
    model, times = filter_.model, filter_.schedule.instants
    history, cumulative = list[tuple[State, Values | None]](), []

    def watch(state: State, weights: Weights, ancestors: Values | None) -> None:
        history.append((state, ancestors))
        cumulative.append(weights.log_means())
        tick(len(points))

    noise, inputs = model.noise((len(points), particles), seed), model.inputs_for(points)
    swarm = filter_.advance(filter_.empty(*noise.shape), points, len(times), noise, watch)
    shares = np.nan_to_num(Weights.of(swarm.log_weights).shares, nan=1)
    chosen = systematic(shares, PATHS_EACH, noise)
    noise.shape, paths, centres, sds = chosen.shape, [], [], []
    for time in reversed(times):
        state, ancestors = history.pop()
        chosen = chosen if ancestors is None else ancestors.take(chosen)
        state = {name: each.take(chosen) for name, each in state.items()}
        outputs = model.observe(state, time, inputs).items()
        paths.append(state | {name: expectation(each) for name, each in outputs})
        if len(history) >= filter_.schedule.steps:
            parts = {name: as_component(each, noise) for name, each in outputs}
            centres.append({name: each.mean for name, each in parts.items()})
            sds.append({name: each.sd for name, each in parts.items()})

    def forwards(steps: list[dict[str, Values]]) -> dict[str, Array]:
        whole = [model.filled(each, noise.shape) for each in reversed(steps)]
        return {
            name: on_host(np.stack([each[name] for each in whole], axis=-1))
            for name in (whole[0] if whole else ())
        }

    fits = on_host(np.stack(cumulative, axis=1))
    return Traced(forwards(paths), forwards(centres), forwards(sds), fits)
