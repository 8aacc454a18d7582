"""The runs of a field as a matrix that is only ever touched a slice of outputs at a time.

Every pattern is a combination of the runs, so all the algebra is on runs x runs matrices.
"""

from collections.abc import Callable, Iterator

import numpy as np
from attrs import frozen

from discframe.core.arrays import WORKING_VALUES, Array, chunks

_ROUNDING = 1e-13  # of the largest eigenvalue


@frozen(eq=False)
class Ensemble:
    """The matrix (runs, outputs) whose columns ``read`` gives, less each column's mean."""

    read: Callable[[slice], Array]
    runs: int
    outputs: int

    def slices(self) -> Iterator[tuple[slice, Array, Array]]:
        """Each slice of outputs, with its means and the departures (runs, slice) from them."""
        for part in chunks(self.outputs, WORKING_VALUES // 8 // self.runs):
            values = self.read(part)
            # Starting from the first run leaves an output that never changes exactly zero.
            departures = values - values[0]
            offset = departures.mean(axis=0)
            departures -= offset
            yield part, values[0] + offset, departures

    def combine(self, combinations: Array) -> Array:
        """``combinations`` (patterns, runs) of the departures: (patterns, outputs)."""
        patterns = np.empty((len(combinations), self.outputs))
        for part, _, departures in self.slices():
            patterns[:, part] = combinations @ departures
        return patterns

    def read_by(self, readers: Array) -> Array:
        """Each run's departures times each of ``readers`` (any, outputs): (runs, any)."""
        total = np.zeros((self.runs, len(readers)))
        for part, _, departures in self.slices():
            total += departures @ readers[:, part].T
        return total


def principal(gram: Array) -> tuple[Array, Array]:
    """The eigenvalues of a Gram matrix that are not rounding error, largest first, and vectors."""
    sizes, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(sizes > _ROUNDING * sizes.max(initial=0))[::-1]
    vectors = vectors[:, kept]
    # The sign of an eigenvector is arbitrary, but results must not be.
    return sizes[kept], vectors * np.where((vectors**3).sum(axis=0) < 0, -1, 1)
