"""A simulator that stands in front of another."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from discframe.core.simulator import Simulator

_COPIED = ("space", "settings", "coords", "layout", "vectorised", "stochastic", "fast")


class Probe(Simulator):
    """Passes each call on, and notes its inputs.

    Args:
        simulator: What makes the runs.
        seed: If given, the seed of every call, whatever the inputs.
    """

    def __init__(self, simulator: Simulator, seed: int | None = None) -> None:
        for name in _COPIED:
            setattr(self, name, getattr(simulator, name))
        self.simulator, self.seed = simulator, seed
        self.seen: list[tuple[float, ...]] = []

    def simulate(self, inputs: Mapping[str, Any], settings: Mapping[str, Any], seed: int) -> Any:
        """Call the simulator."""
        self.seen += map(tuple, np.column_stack([inputs[name] for name in self.space]).tolist())
        return self.simulator.simulate(inputs, settings, seed if self.seed is None else self.seed)
