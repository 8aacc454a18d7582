"""Where a simulator fails, or lacks an output, as far as its runs show."""

from functools import cached_property

import numpy as np
from attrs import frozen
from scipy.spatial import KDTree

from discframe.core.arrays import Array, Index, Mask, group_rows

_MARGIN = 2
_MOST_NEIGHBOURS = 40


@frozen(eq=False)
class Presence:
    """Judges from the nearest runs whether each output exists.

    Args:
        inputs: The runs' inputs in the unit cube, (runs, inputs).
        present: Whether each run has each output, (runs, outputs).
    """

    inputs: Array
    present: Mask

    @cached_property
    def _patterns(self) -> tuple[list["_Pattern"], Index]:
        # Outputs that are missing together, as when runs fail, are judged together.
        patterns, number = group_rows(self.present.T.astype(float))
        return [_Pattern(self.inputs, each > 0) for each in patterns], number

    def absent(self, points: Array, columns: Index, *, surely: bool) -> Mask:
        """Whether each output probably, or ``surely``, does not exist: (points, columns)."""
        absent = np.zeros((len(points), len(columns)), bool)
        patterns, numbers = self._patterns
        for number in np.unique(numbers[columns]) if len(points) else ():
            if not (pattern := patterns[number]).present.all():
                judged = pattern.impossible(points) if surely else pattern.unlikely(points)
                absent[:, numbers[columns] == number] = judged[:, None]
        return absent


@frozen(eq=False)
class _Pattern:
    """Which of the runs have one output."""

    inputs: Array
    present: Mask

    @cached_property
    def _sites(self) -> tuple[KDTree, Mask]:
        distinct, group = group_rows(self.inputs)
        return KDTree(distinct), np.bincount(group, self.present) > 0

    def _neighbours(self, inputs: Array, count: int) -> tuple[Array, Mask]:
        tree, present = self._sites
        distance, nearest = tree.query(inputs, k=list(range(1, min(count, len(present)) + 1)))
        return np.asarray(distance), present[nearest]

    def unlikely(self, inputs: Array) -> Mask:
        """Whether the run nearest to each point lacks the output."""
        return ~self._neighbours(inputs, 1)[1][:, 0]

    def impossible(self, inputs: Array) -> Mask:
        """Whether each point is deeper among runs without the output than any run that has it.

        Failures that strike at random surround good runs too, and so exclude nothing.
        """
        distance, present = self._neighbours(inputs, min(self._depth, _MOST_NEIGHBOURS))
        surrounded = ~present.any(axis=1) & (self._depth <= present.shape[1])
        return np.asarray(surrounded | (distance[:, 0] == 0) & ~present[:, 0])

    @cached_property
    def _depth(self) -> int:
        tree, present = self._sites
        others = self._neighbours(tree.data[present], _MOST_NEIGHBOURS + 1)[1][:, 1:]
        return int((others.cumsum(axis=1) == 0).sum(axis=1).max(initial=0)) + 1 + _MARGIN
