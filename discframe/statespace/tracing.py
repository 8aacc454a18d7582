"""Following a filter's last particles back through their ancestors."""

from typing import NamedTuple

import numpy as np

from discframe.core.arrays import Array
from discframe.statespace.filter import Filter, Weights, systematic
from discframe.statespace.measuring import mean_and_sd
from discframe.statespace.model import State, on_host
from discframe.statespace.noise import Values
from discframe.statespace.passes import Tick

PATHS_EACH = 4


class Traced(NamedTuple):
    """Some filters' paths, (filters, paths, times), and their log likelihoods (filters, times)."""

    means: dict[str, Array]
    sds: dict[str, Array]
    cumulative: Array

    @staticmethod
    def joined(parts: list["Traced"]) -> "Traced":
        """Those of several blocks."""
        means, sds, cumulative = zip(*parts, strict=True)
        means_, sds_ = (
            {name: np.vstack([block[name] for block in each]) for name in each[0]}
            for each in (means, sds)
        )
        return Traced(means_, sds_, np.vstack(cumulative))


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
    chosen, means, sds = systematic(shares, PATHS_EACH, noise), list[State](), list[State]()
    for time in reversed(times):
        state, ancestors = history.pop()
        chosen = chosen if ancestors is None else ancestors.take(chosen)
        state = {name: each.take(chosen) for name, each in state.items()}
        outputs = {
            name: mean_and_sd(each) for name, each in model.observe(state, time, inputs).items()
        }
        mean, sd = ({name: each[part] for name, each in outputs.items()} for part in (0, 1))
        means.append(model.filled({**state, **mean}, chosen.shape))
        sds.append(model.filled(sd, chosen.shape))

    def forwards(steps: list[State]) -> dict[str, Array]:
        return {
            name: on_host(np.stack([each[name] for each in reversed(steps)], axis=-1))
            for name in steps[0]
        }

    return Traced(forwards(means), forwards(sds), on_host(np.stack(cumulative, axis=1)))
