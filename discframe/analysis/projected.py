"""A field's discrepancy, as one of its summaries."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from attrs import frozen

from discframe.analysis.projection import Projection, reality_at
from discframe.core.arrays import Array, Index, group_rows
from discframe.core.covariance import Rooted
from discframe.core.discrepancy import Discrepancy
from discframe.core.moments import Moments
from discframe.core.runs import Runs
from discframe.core.summaries import projected
from discframe.emulators.smoother import Smoother

_ANCHORS = 60


@frozen(eq=False)
class ProjectedDiscrepancy(Discrepancy):
    """A discrepancy of the field, as one of its summaries.

    It is worked out at the runs nearest to the observations, and smoothed between them if it
    varies. So its cost at other inputs does not grow with the field.
    """

    projection: Projection
    source: Discrepancy

    @cached_property
    def _anchors(self) -> tuple[Array, Array]:
        """Some runs' unit inputs, and at each the shift and then the covariance's root, flat."""
        projection, runs = self.projection, self.projection.runs
        runs = runs.take(np.unique(group_rows(runs.input_array)[1], return_index=True)[1])
        distance = np.linalg.norm(runs.output_array - projection.observations.moments.means, axis=1)
        runs = runs.take(np.argsort(distance, kind="stable")[:_ANCHORS])
        found: list[Array] = []
        first = np.empty(0)
        for row in range(len(runs)):
            reality, shift = self._at(runs.take(slice(row, row + 1)))
            # Two runs that agree show that the correlation is fixed, so equal variances suffice.
            if (
                row > 1
                and np.allclose(found[0], found[1])
                and np.array_equal(reality.variances, first)
            ):
                root = found[0][len(shift) :]
            else:
                sizes, axes = np.linalg.eigh(projected(reality, projection.matrix)[0])
                root = (axes * np.sqrt(sizes.clip(0)) @ axes.T).ravel()
            first = first if row else reality.variances
            found.append(np.append(shift, root))
        return runs.space.to_unit(runs.input_array), np.array(found)

    def _at(self, run: Runs) -> tuple[Moments, Array]:
        projection, outputs = self.projection, self.projection.outputs
        known = projection.discrepancy.needs(outputs)
        values = np.append(1, run.output_array)[None] @ projection.patterns
        before = reality_at(projection.discrepancy, run, values, outputs)
        if self.source is projection.discrepancy:
            return before, np.zeros(len(projection.matrix))
        needed = self.source.needs(outputs)
        reality = reality_at(self.source, run, values[:, known.locate(needed)], outputs)
        return reality, projection.matrix @ (reality.means - before.means)[0]

    @cached_property
    def _smoother(self) -> Smoother | None:
        inputs, values = self._anchors
        return None if np.allclose(values, values[0]) else Smoother(inputs, values, 0 * values)

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        """Add the summaries' discrepancy."""
        space, size = self.projection.runs.space, len(self.projection.matrix)
        columns: Index = self.projection.runs.layout.locate(prediction.layout)
        wanted = np.append(columns, size + size * columns[:, None] + np.arange(size))
        if self._smoother is None:
            values, doubt = self._anchors[1][:1, wanted], np.zeros((1, len(wanted)))
        else:
            values, doubt = self._smoother.predict(space.to_unit(space.array(inputs)), wanted)
        shift = values[:, : len(columns)]
        root = values[:, len(columns) :].reshape(len(values), len(columns), size)
        doubt = doubt[:, : len(columns)] + doubt[:, len(columns) :].reshape(root.shape).sum(axis=2)
        roots = np.broadcast_to(root, (len(prediction.means), *root.shape[1:]))
        zero = np.broadcast_to(0.0, prediction.means.shape)
        error = Moments(prediction.layout, zero, (roots**2).sum(axis=2), zero, Rooted(roots))
        return (prediction + error).plus(shift, np.sqrt(doubt))
