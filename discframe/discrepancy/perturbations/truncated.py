"""The part of a field input that its modes leave out."""

import numpy as np
from attrs import frozen

from discframe.core.errors import InputError
from discframe.core.field_parameter import FieldParameter
from discframe.discrepancy.perturbations.changes import Change, Composable, Defaults


@frozen(eq=False, repr=False)
class TruncatedModes(Composable):
    """Restores the variation that a :class:`FieldParameter` drops, however fine its scale.

    The remainder is added to a Gaussian field, and to the logarithm of a log-Gaussian one. With
    it the field has its full covariance, so there is no size to choose.

    Args:
        name: The field's name in the simulator's space.
    """

    name: str

    @property
    def label(self) -> str:
        """Such as ``truncated modes of permeability``."""
        return f"truncated modes of {self.name}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw the remainder."""
        factor, offset = f"variation.{self.name}", f"offset.{self.name}"
        source = getattr(defaults.get(factor), "attrs", {}).get("field")
        if not isinstance(source, FieldParameter):
            raise InputError(
                f"{self.name!r} must be a FieldParameter in the simulator's space. A "
                "Simulator subclass must also include space.variations in its settings."
            )
        remainder = size * source.remainder(count, rng)
        if source.log:
            return {factor: Change(factor=np.exp(remainder))}
        return {offset: Change(offset=remainder)}
