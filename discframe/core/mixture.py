"""The distribution of each output on its own: a Gaussian, or a mixture of them."""

from typing import NamedTuple

import numpy as np
from scipy import special

from discframe.core.arrays import WORKING_VALUES, Array, chunks, divide

_BISECTIONS = 32


class Mixture(NamedTuple):
    """Arrays (components, points, outputs). The weights sum to one over the components."""

    weights: Array
    means: Array
    sds: Array

    def widened(self, variance: Array) -> "Mixture":
        """The distribution with an independent error added."""
        return self._replace(sds=np.sqrt(self.sds**2 + variance))

    def tail(self, values: Array, *, below: bool) -> Array:
        """The probability of lying strictly above, or ``below``, ``values`` (points, outputs)."""
        gap = (values - self.means) * (1 if below else -1)
        chance = np.where(self.sds > 0, special.ndtr(divide(gap, self.sds)), gap > 0)
        return np.asarray((self.weights * chance).sum(axis=0))

    def log_density(self, values: Array) -> Array:
        """The log density at ``values`` (points, outputs)."""
        sds = self.sds.clip(1e-150)
        each = -0.5 * ((values - self.means) / sds).clip(-1e150, 1e150) ** 2 - np.log(sds)
        return np.asarray(special.logsumexp(each, 0, self.weights) - np.log(2 * np.pi) / 2)

    def quantile(self, probability: float) -> Array:
        """The value (points, outputs) that has this much probability below it."""
        own = self.means + special.ndtri(probability) * self.sds
        if len(own) == 1:
            return np.asarray(own[0])
        # The mixture's quantile lies among those of its components.
        own = np.where(self.weights > 0, own, np.nan)
        low, high = np.fmin.reduce(own), np.fmax.reduce(own)
        for part in chunks(low.shape[1], WORKING_VALUES // len(own)):
            some = Mixture(*(each[..., part] for each in self))
            for _ in range(_BISECTIONS):
                middle = (low[:, part] + high[:, part]) / 2
                short = some.tail(middle, below=True) < probability
                np.copyto(low[:, part], middle, where=short)
                np.copyto(high[:, part], middle, where=~short)
        return np.asarray((low + high) / 2)
