"""Particles that each take their own number of steps."""

from collections.abc import Iterator, Mapping
from types import ModuleType

import numpy as np

from discframe.core.arrays import chunks
from discframe.statespace.model import Inputs, on_host
from discframe.statespace.noise import Values


class Ragged:
    """Lays particles out with the most steps first, so that those still moving are one slice.

    Args:
        counts: The steps of each particle, (filters, particles).
        arrays: The module that makes arrays.
    """

    def __init__(self, counts: Values, arrays: ModuleType) -> None:
        self._shape, self._arrays = counts.shape, arrays
        # NumPy sorts short integers by radix, which is several times quicker.
        short = np.int16 if counts.max() < 2**15 else np.int64
        keys = -counts.clip(0).ravel().astype(short)
        self._order = np.argsort(keys, kind="stable")
        self._filters = self._order // self._shape[1]
        tally = on_host(np.bincount(-keys))
        self._moving = (keys.size - tally.cumsum()[:-1]).tolist()

    def sorted(self, values: Values) -> Values:
        """A flat copy of one value for each particle, or for each filter."""
        if np.shape(values) == (self._shape[0], 1):
            return values.ravel().take(self._filters)
        whole = self._arrays.broadcast_to(self._arrays.asarray(values), self._shape)
        return whole.ravel().take(self._order)

    def restored(self, values: Values) -> Values:
        """The inverse of :meth:`sorted`."""
        restored = np.empty_like(values)
        restored[self._order] = values
        return restored.reshape(self._shape)

    def steps(self, inputs: Inputs) -> Iterator[tuple[int, slice, Inputs]]:
        """Each step's number, some of the particles that take it, and their inputs."""
        flat: dict[str, Values] = {}
        for chunk in chunks(len(self._order), max(len(self._order) // 4, 2**14)):
            for number, moving in enumerate(self._moving):
                if moving <= chunk.start:
                    break
                part = slice(chunk.start, min(moving, chunk.stop))
                yield number, part, _Part(self, inputs, flat, part)


class _Part(Mapping[str, Values]):
    """The inputs of some particles. Only those that the model asks for are laid out."""

    def __init__(self, ragged: Ragged, whole: Inputs, flat: dict[str, Values], part: slice) -> None:
        self._ragged, self._whole, self._flat, self._part = ragged, whole, flat, part

    def __getitem__(self, name: str) -> Values:
        if name not in self._flat:
            if np.ndim(self._whole[name]) != 2:
                return self._whole[name]
            self._flat[name] = self._ragged.sorted(self._whole[name])
        return self._flat[name][self._part]

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole)

    def __len__(self) -> int:
        return len(self._whole)
