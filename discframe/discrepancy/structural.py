"""The total discrepancy, (4.1)."""

import pandas as pd
import xarray as xr
from attrs import evolve, field, frozen

from discframe.core.derived import DerivedOutput
from discframe.core.discrepancy import Composite, Discrepancy
from discframe.core.display import Tabulated, brief
from discframe.core.errors import InputError, instance
from discframe.core.predictor import Predictor
from discframe.discrepancy.internal import InternalDiscrepancy


@frozen(eq=False, repr=False)
class StructuralDiscrepancy(Tabulated, Composite):
    """Reality is M (f + mu_I + sigma_I eps) + eps_E: the internal part, and then the external.

    ::

        E y   = M (E f + mu_I) + E eps_E
        Var y = M (Var f + Var mu_I + S R S) M' + Var eps_E

    Args:
        internal: What experiments measured; None if there were none.
        external: What remains; None for nothing.
        predictor: Where :meth:`moments` finds f(x).
    """

    internal: InternalDiscrepancy | None = field(
        default=None, validator=instance(InternalDiscrepancy, optional=True)
    )
    external: Discrepancy | None = field(
        default=None, validator=instance(Discrepancy, optional=True)
    )
    predictor: Predictor | None = field(default=None, repr=False)

    @classmethod
    def of(cls, discrepancy: Discrepancy | None, predictor: Predictor) -> "StructuralDiscrepancy":
        """Any discrepancy as a total, which gives :meth:`moments` through ``predictor``."""
        if isinstance(discrepancy, StructuralDiscrepancy):
            internal, external = discrepancy.internal, discrepancy.external
        elif isinstance(discrepancy, InternalDiscrepancy):
            internal, external = discrepancy, None
        else:
            internal, external = None, discrepancy
        return cls(internal, external.bound_to(predictor) if external else None, predictor)

    def _heading(self) -> str:
        parts = [] if self.internal is None else [f"{self.internal._heading()} (sizes below)"]
        parts += [] if self.external is None else [brief(self.external)]
        return f"StructuralDiscrepancy: {', then '.join(parts) or 'none'}"

    def _table(self) -> pd.DataFrame:
        return pd.DataFrame() if self.internal is None else self.internal._table()

    def to_dataset(self) -> xr.Dataset:
        """The :meth:`moments` at the assessed inputs, whose values are in ``input_value``."""
        if self.internal is None:
            raise InputError(
                "No inputs were assessed, so choose some: moments(points).to_dataset()."
            )
        return self.internal.experiment.tabulate(self)

    def _given(self) -> tuple[Discrepancy | None, ...]:
        return self.internal, self.external

    def bound_to(self, predictor: Predictor) -> "StructuralDiscrepancy":
        """The same total, for the latest runs."""
        return self.of(self, predictor)

    def derive(self, *outputs: DerivedOutput) -> "StructuralDiscrepancy":
        """Extend each part to the new outputs."""
        return evolve(
            self,
            internal=self.internal.derive(*outputs) if self.internal else None,
            external=self.external.derive(*outputs) if self.external else None,
            predictor=self.predictor.derive(*outputs) if self.predictor else None,
        )
