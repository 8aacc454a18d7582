"""The moments of M y, for a sparse matrix M that mixes outputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from attrs import frozen
from scipy.sparse import csr_array

from discframe.core.arrays import WORKING_VALUES, Array, Index, chunks
from discframe.core.correlation import by_columns
from discframe.core.covariance import Covariance
from discframe.core.moments import Moments

_SMALL_BLOCK = 2**15  # entries; below this, asking for a block costs more than filling it


def mixed(moments: Moments, matrix: csr_array) -> Moments:
    """The mean M E y and covariance M V M', for ``matrix`` (outputs, outputs).

    Moments know the reducible part of each variance, but not of each covariance. So that of a sum
    is given as the most that it can be, and a match never settles too soon. That is exact if all
    or none of the variance is reducible, or if the emulators' errors reinforce each other fully.
    """
    means, variances = (matrix @ moments.means.T).T, (matrix.power(2) @ moments.variances.T).T
    missing = np.isnan(means + variances)
    # So far the variances are right for a row with one source, and for a point that has none.
    rows = np.flatnonzero(np.diff(matrix.indptr) > 1)
    points = np.flatnonzero((moments.variances > 0).any(axis=1))
    if rows.size and points.size:
        for group, sources, weights in _groups(matrix, rows, len(points)):
            dense = weights.toarray()
            for part in chunks(len(points), WORKING_VALUES // max(len(sources) ** 2, dense.size)):
                block = moments.structure.block(points[part], sources, sources)
                # A missing output must not spoil the rows that give it no weight.
                block = np.where(np.isnan(block), 0.0, block)
                variances[np.ix_(points[part], group)] = ((dense @ block) * dense).sum(axis=2)
    variances = np.where(missing, np.nan, variances.clip(0))
    reducible = np.minimum((abs(matrix) @ np.sqrt(moments.reducible.T)).T ** 2, variances)
    structure = _Mixed(moments.structure, matrix)
    return Moments(moments.layout, means, variances, reducible, structure, single=moments.single)


def _groups(
    matrix: csr_array, rows: Index, points: int
) -> Iterator[tuple[Index, Index, csr_array]]:
    """Runs of rows that have few sources between them, with those sources and their weights."""
    sources, weights = _compact(matrix, rows)
    few = len(sources) <= 2 * np.diff(weights.indptr).max()
    if len(rows) * len(sources) <= WORKING_VALUES and (
        few or points * len(sources) ** 2 <= _SMALL_BLOCK
    ):
        yield rows, sources, weights
    else:
        for half in np.array_split(rows, 2):
            yield from _groups(matrix, half, points)


def _compact(matrix: csr_array, rows: Index) -> tuple[Index, csr_array]:
    """The columns that some rows use, and those rows with no other columns."""
    chosen = matrix[rows]
    sources, columns = np.unique(chosen.indices, return_inverse=True)
    weights = csr_array((chosen.data, columns, chosen.indptr), (len(rows), len(sources)))
    return sources.astype(np.intp), weights


@frozen(eq=False)
class _Mixed(Covariance):
    """M V M'."""

    source: Covariance
    matrix: csr_array

    def to_stored(self) -> tuple[Any, ...]:
        return self.source, self.matrix.data, self.matrix.indices, self.matrix.indptr

    @classmethod
    def from_stored(cls, state: tuple[Any, ...]) -> "_Mixed":
        size = len(state[-1]) - 1
        return cls(state[0], csr_array(state[1:], (size, size)))

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        (above, left), (beside, right) = (_compact(self.matrix, each) for each in (rows, columns))
        block = np.empty((len(points), len(rows), len(columns)))
        for part in chunks(len(points), WORKING_VALUES // max(len(above) * len(beside), 1)):
            inner = self.source.block(points[part], above, beside)
            block[part] = _times(right, _times(left, inner).mT).mT
        return block

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        sources, weights = _compact(self.matrix, outputs)
        return np.asarray((weights @ self.source.draw(points, sources, rng).T).T)


def _times(weights: csr_array, stack: Array) -> Array:
    return by_columns(lambda flat: np.asarray(weights @ flat), stack)
