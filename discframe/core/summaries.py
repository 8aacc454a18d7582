"""The moments of a few linear summaries of very many outputs."""

import numpy as np
from attrs import frozen

from discframe.core.arrays import WORKING_VALUES, Array, Index, chunks
from discframe.core.covariance import Covariance, Mapped
from discframe.core.layout import Layout
from discframe.core.moments import Moments


def projected(moments: Moments, matrix: Array) -> Array:
    """P V P' at each point, for ``matrix`` P (summaries, outputs)."""
    points, outputs = np.arange(len(moments.means)), np.arange(matrix.shape[1])
    return _cross(moments.structure, points, outputs, outputs, matrix, matrix)


def _cross(
    source: Covariance, points: Index, rows: Index, columns: Index, left: Array | None, right: Array
) -> Array:
    """L V R' for the ``rows`` and ``columns`` of V, a few points and summaries at a time."""
    found = np.empty((len(points), len(rows if left is None else left), len(right)))
    budget = 2 * WORKING_VALUES // max(len(rows), len(columns))
    for some in chunks(len(points), budget // len(right)):
        for part in chunks(len(right), budget):
            product = source.times(points[some], rows, columns, right[part].T[None])
            found[some, :, part] = product if left is None else left @ product
    return found


def with_summaries(
    moments: Moments, columns: Index, matrix: Array, centre: Array, summaries: Layout
) -> Moments:
    """``moments``, followed by those of s = P (y - centre) for some ``columns`` y."""
    layout = moments.layout.beside(summaries.grid.template)
    chosen = moments.take(columns)
    own = projected(chosen, matrix)
    variances = np.hstack([moments.variances, np.diagonal(own, axis1=1, axis2=2)])
    return Moments(
        layout,
        np.hstack([moments.means, (chosen.means - centre) @ matrix.T]),
        variances,
        np.pad(moments.reducible, ((0, 0), (0, len(matrix)))),
        _Extended(moments.structure, len(moments.layout), columns, matrix, own),
    )


@frozen(eq=False)
class _Extended(Covariance):
    """The covariance of ``size`` outputs, and then of summaries of some of them."""

    source: Covariance
    size: int
    columns: Index
    matrix: Array
    own: Array  # the summaries' covariance at each point

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        block = np.empty((len(points), len(rows), len(columns)))
        plain_rows, plain_columns = rows < self.size, columns < self.size
        for row_side in np.unique(plain_rows):
            for column_side in np.unique(plain_columns):
                down, across = plain_rows == row_side, plain_columns == column_side
                block[np.ix_(np.ones(len(points), bool), down, across)] = self._uniform(
                    points, rows[down], columns[across]
                )
        return block

    def _uniform(self, points: Index, rows: Index, columns: Index) -> Array:
        """A block whose rows are all outputs or all summaries, and its columns likewise."""
        if columns[0] < self.size <= rows[0]:
            return self._uniform(points, columns, rows).mT
        if columns[0] < self.size:
            return self.source.block(points, rows, columns)
        if rows[0] < self.size:
            return _cross(
                self.source, points, rows, self.columns, None, self.matrix[columns - self.size]
            )
        return self.own[np.ix_(points, rows - self.size, columns - self.size)]

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        plain = outputs < self.size
        joint = np.append(self.columns, outputs[plain])
        drawn = np.empty((len(points), len(outputs)))
        matrix = self.matrix[outputs[~plain] - self.size]
        for part in chunks(len(points), 4 * WORKING_VALUES // len(joint)):
            each = Mapped(self.source, joint).draw(points[part], np.arange(len(joint)), rng)
            drawn[part, plain] = each[:, len(self.columns) :]
            drawn[part, ~plain] = each[:, : len(self.columns)] @ matrix.T
        return drawn
