"""What a discrepancy depends on: other outputs of the simulator, and the study's runs."""

from functools import cached_property

import numpy as np
from attrs import frozen

from discframe.core.arrays import Index, Mask
from discframe.core.discrepancy import Discrepancy
from discframe.core.layout import Layout


def learns(discrepancy: Discrepancy) -> bool:
    """Whether any part learns from the runs, and so must be bound before it is used."""
    return any(type(part).bound_to is not Discrepancy.bound_to for part in discrepancy.parts)


@frozen(eq=False)
class Dependence:
    """What :meth:`Discrepancy.needs` says about each of some ``targets``."""

    discrepancy: Discrepancy
    targets: Layout

    @cached_property
    def needed(self) -> Layout:
        """The targets' own outputs, and then the others that they need."""
        return self.discrepancy.needs(self.targets)

    def of(self, targets: Index) -> Layout:
        """What some of the targets need, by position."""
        return self.discrepancy.needs(self.targets.take(targets))

    @cached_property
    def mixes(self) -> bool:
        """Whether any target needs an output that is not its own."""
        # Any two targets differ in some binary digit, so one of these splits parts them.
        distinct = np.unique(self.targets.cells, return_index=True)[1]
        halves = (
            distinct[(distinct >> digit) % 2 == side]
            for digit in range(len(self.targets).bit_length())
            for side in (0, 1)
        )
        return any(len(self.of(half)) > len(half) for half in halves if half.size)

    def any(self, marked: Mask) -> Mask:
        """From a mask (points, needed), where each target needs an output that is marked."""
        if not (self.mixes and marked.any()):
            return marked[:, : len(self.targets)]
        return np.column_stack([marked[:, columns].any(axis=1) for columns in self._columns])

    @cached_property
    def _columns(self) -> list[Index]:
        return [self.needed.locate(self.of(each)) for each in np.arange(len(self.targets))[:, None]]
