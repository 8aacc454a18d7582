"""The random numbers of a block of particles."""

from math import prod
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from discframe.core.display import Described

Values = Any
"""An array with a value for each particle, or anything that broadcasts to one."""

_STOCK = 2**15  # drawing fewer at a time costs more in calls than in numbers


class Noise(Described):
    """Draws one random number for each particle.

    Attributes:
        shape: (filters, particles).
        rng: A NumPy ``Generator``, for other distributions: ``rng.poisson(rate, noise.shape)``.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        seed: int,
        arrays: ModuleType,
        precision: DTypeLike,
        ahead: int = _STOCK,
    ) -> None:
        self.shape, self.rng = shape, arrays.random.default_rng(seed)
        self._arrays, self._precision = arrays, precision
        self._stock, self._ahead = arrays.empty(0), ahead

    def uniform(self, low: Values = 0.0, high: Values = 1.0) -> Values:
        """Uniform between two ends."""
        return low + (high - low) * self.rng.random(self.shape, dtype=self._precision)

    def normal(self, *, shape: tuple[int, ...] | None = None) -> Values:
        """Standard normal."""
        shape = shape or self.shape
        if (count := prod(shape)) > len(self._stock):
            self._stock = self._box_muller(max(count, self._ahead) // 2 + 1)
        drawn, self._stock = self._stock[:count], self._stock[count:]
        return drawn.reshape(shape)

    def _box_muller(self, pairs: int) -> Values:
        # These draws are most of a filter's work. From 32 bits each, and in single precision, the
        # transform is three times as fast as the generator's own normals, and reaches 6.7 sd.
        bits = self.rng.integers(0, 2**64, pairs, dtype=np.uint64).view(np.uint32)
        radius, angle = bits.astype(np.float32).reshape(2, pairs)
        radius = np.sqrt(-2 * np.log((radius + 0.5) * 2.0**-32))
        angle *= 2 * np.pi * 2.0**-32
        drawn = self._arrays.empty((2, pairs), np.float32)
        np.cos(angle, out=drawn[0])
        np.sin(angle, out=drawn[1])
        drawn *= radius
        return drawn.ravel().astype(self._precision, copy=False)
