"""Several waves taken together, as the sampler sees them."""

from collections.abc import Callable

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array, Mask
from discframe.core.wave import Wave


def worst_score(waves: tuple[Wave, ...], inputs: Array) -> Array:
    """The greatest score of each point in any of the waves."""
    return np.asarray(np.max([np.zeros(len(inputs)), *(wave.score(inputs) for wave in waves)], 0))


def within_all(waves: tuple[Wave, ...], inputs: Array, level: float) -> Mask:
    """Whether each point scores at most ``level`` in every wave."""
    kept = np.ones(len(inputs), bool)
    for wave in waves:
        kept[kept] = wave.within(inputs[kept], level)
    return kept


@frozen
class Cuts:
    """The level sets of some waves on the unit cube, within others ``held`` at their cutoffs."""

    waves: tuple[Wave, ...]
    inputs: Callable[[Array], Array]
    held: tuple[Wave, ...] = ()

    def score(self, unit: Array) -> Array:
        """The worst score of each point of the unit cube."""
        return worst_score(self.waves, self.inputs(unit))

    def within(self, unit: Array, level: float) -> Mask:
        """Whether each point is within ``level``, and kept by the held waves."""
        # The sampler stays near the region, where the latest wave refuses most.
        inputs = self.inputs(unit)
        kept = within_all(self.waves[::-1], inputs, level)
        kept[kept] = within_all(self.held[::-1], inputs[kept], 1.0)
        return kept
