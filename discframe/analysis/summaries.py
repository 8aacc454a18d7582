"""Weighted sums of outputs, and what they make of observations and discrepancies."""

from functools import cached_property

import numpy as np
import xarray as xr
from attrs import cmp_using, field, frozen

from discframe.core.arrays import Array
from discframe.core.derived import DerivedOutput
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import InputError, instance
from discframe.core.layout import Layout
from discframe.discrepancy.external import ExternalDiscrepancy
from discframe.discrepancy.scaling import MOST_SOURCES
from discframe.discrepancy.structural import StructuralDiscrepancy
from discframe.emulators.field.basis import COMPONENT


@frozen(repr=False, slots=False, unsafe_hash=False)
class LinearSummaries(DerivedOutput):
    """Weighted sums of a run's outputs, W f(x), along a dimension ``NAME_number``.

    Args:
        name: The new output's name.
        weights: For some of the outputs, by label, a weight for each ``component``. An output
            whose weights are NaN is not used.
    """

    name: str
    weights: xr.Dataset = field(validator=instance(xr.Dataset), eq=cmp_using(xr.Dataset.equals))

    def __attrs_post_init__(self) -> None:
        if not self.weights.sizes.get(COMPONENT):
            raise InputError(f"The weights of {self.name!r} need a dimension {COMPONENT!r}.")

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def _used(self) -> tuple[Layout, Array]:
        """The outputs that have weights, and W (components, outputs)."""
        layout = Layout.of(self.weights.isel({COMPONENT: 0}, drop=True))
        matrix = layout.flatten(self.weights, COMPONENT)
        used = np.flatnonzero(~np.isnan(matrix).all(axis=0))
        return layout.take(used), np.nan_to_num(matrix[:, used])

    def labelled(self, values: Array, *dims: str) -> xr.Dataset:
        """Label an array (``*dims``, components) as this output."""
        dim = f"{self.name}_number"
        numbers = np.arange(1, values.shape[-1] + 1)
        return xr.Dataset({self.name: ((*dims, dim), values)}, {dim: numbers})

    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """Take the sums."""
        used, matrix = self._used
        layout = Layout.of(outputs.isel(run=0, drop=True)).select(used)
        return self.labelled(layout.flatten(outputs, "run") @ matrix.T, "run")

    def extend(self, discrepancy: Discrepancy | None, outputs: Layout) -> Discrepancy | None:
        """A discrepancy of the original outputs, under which these summaries of reality are W y.

        Args:
            discrepancy: Any discrepancy.
            outputs: The simulator's outputs, such as ``study.layout``.
        """
        if discrepancy is None:
            return None
        if isinstance(discrepancy, StructuralDiscrepancy):
            # Experiments measure a derived output themselves, so only the rest needs telling.
            total = discrepancy.derive(self)
            external = self.extend(total.external, outputs)
            return StructuralDiscrepancy(total.internal, external, total.predictor)
        used, matrix = self._used
        if len(used) > MOST_SOURCES:
            raise InputError(
                f"An external discrepancy reaches summaries of at most {MOST_SOURCES:,} outputs, "
                f"not {len(used):,}. Use a FieldEmulator on the original observations instead."
            )
        everywhere = np.zeros((len(matrix), outputs.grid.size))
        everywhere[:, outputs.select(used).cells] = matrix
        cells = outputs.grid.cells
        rows = {name: everywhere[:, cells[name].ravel()] for name in map(str, self.weights)}
        return discrepancy.derive(self) + ExternalDiscrepancy(matrix={self.name: rows})
