"""One input of a simulator: its range, scale and prior."""

from typing import Any, Literal

import numpy as np
from attrs import field, frozen
from scipy.special import ndtr, ndtri

from discframe.core.arrays import Array
from discframe.core.display import Described
from discframe.core.errors import InputError, one_of
from discframe.core.field_parameter import FieldParameter


@frozen(repr=False)
class Parameter(Described):
    """One input.

    Args:
        lower: The least value.
        upper: The greatest value. If it equals ``lower``, the input is held fixed.
        scale: ``"log"`` makes designs, emulators and volumes work on the logarithm.
        integer: Whether only whole numbers are allowed.
        prior: A frozen ``scipy.stats`` distribution of the value, which the range truncates.
            The default is uniform on ``scale``. Forecasts draw from it; it rules nothing out.
    """

    lower: float = field(converter=float)
    upper: float = field(converter=float)
    scale: Literal["linear", "log"] = field(default="linear", validator=one_of("linear", "log"))
    integer: bool = False
    prior: Any = None

    def __attrs_post_init__(self) -> None:
        bounds = f"({self.lower:g}, {self.upper:g})"
        if not np.isfinite([self.lower, self.upper]).all():
            raise InputError(f"the range {bounds} must be finite.")
        if self.lower > self.upper:
            raise InputError(f"the range {bounds} is reversed: lower is above upper.")
        if self.scale == "log" and self.lower <= 0:
            raise InputError(f"the range {bounds} must be above zero for a log scale.")
        if self.integer and not (self.lower.is_integer() and self.upper.is_integer()):
            raise InputError(f"the range {bounds} of an integer must end at whole numbers.")
        if self.prior is None:
            return
        if callable(self.prior) or not hasattr(self.prior, "ppf"):
            raise InputError(
                "a prior must be a frozen scipy.stats distribution, such as stats.norm(1, 0.2)."
            )
        if not self.integer and hasattr(self.prior, "pmf"):
            raise InputError("only an integer can have a discrete prior.")
        if self.lower < self.upper and not np.diff(self.prior.cdf(self._edges))[0] > 0:
            raise InputError(f"the prior gives the range {bounds} no probability.")

    @property
    def _edges(self) -> Array:
        # Each integer owns the stretch that rounds to it, the end ones too.
        margin = 0.5 if self.integer else 0.0
        return np.array([self.lower - margin, self.upper + margin])

    def _on_scale(self, values: Array) -> Array:
        return np.log(values) if self.scale == "log" else values

    def to_unit(self, values: Array) -> Array:
        """Map the range to [0, 1], evenly on the parameter's scale."""
        start, stop = self._on_scale(self._edges)
        if start == stop:
            return np.full(np.shape(values), 0.5)
        unit: Array = (self._on_scale(values) - start) / (stop - start)
        return unit

    def from_unit(self, unit: Array) -> Array:
        """The inverse of :meth:`to_unit`."""
        start, stop = self._on_scale(self._edges)
        values = start + unit * (stop - start)
        return self._allowed(np.exp(values) if self.scale == "log" else values)

    def prior_quantile(self, probability: Array) -> Array:
        """Quantiles of the prior, truncated to the range."""
        if self.prior is None or self.lower == self.upper:
            return self.from_unit(probability)
        below, within = self.prior.cdf(self._edges)
        return self._allowed(self.prior.ppf(below + probability * (within - below)))

    def fill(self, unit: Array) -> Array:
        """Map [0, 1] to the range, as designs, regions and volumes weigh it."""
        return self.from_unit(unit)

    def _allowed(self, values: Array) -> Array:
        # Adding zero turns -0.0 into 0.0, so that equal inputs have equal bytes.
        return np.clip(np.rint(values) if self.integer else values, self.lower, self.upper) + 0.0


@frozen(kw_only=True, repr=False)
class Coefficient(Parameter):
    """One of a field's standard normal inputs.

    Nearly all of a box of many coefficients is far out in the prior's tails, so designs, regions
    and volumes follow the prior. Emulators see the coefficient itself, in which z is linear.

    Attributes:
        of: The field's name.
        source: The field.
    """

    lower: float = -4.0
    upper: float = 4.0
    of: str
    source: FieldParameter

    def __attrs_post_init__(self) -> None:
        if self.prior is not None:
            raise InputError(f"a coefficient of the field {self.of!r} cannot have another prior.")

    def prior_quantile(self, probability: Array) -> Array:
        """Quantiles of the standard normal distribution, truncated to the range."""
        below, within = ndtr(self._edges)
        return self._allowed(ndtri(below + probability * (within - below)))

    def fill(self, unit: Array) -> Array:
        """The prior's quantiles."""
        return self.prior_quantile(unit)
