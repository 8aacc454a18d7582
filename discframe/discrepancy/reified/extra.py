"""An input that the reified model has, and the simulator lacks."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from attrs import field, frozen

from discframe.core.arrays import Array
from discframe.core.correlation import LowRankCorrelation
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import InputError
from discframe.core.moments import Moments
from discframe.discrepancy.external import ExternalDiscrepancy
from discframe.discrepancy.varying import ByInput


@frozen(eq=False, repr=False)
class ExtraInput(Discrepancy):
    """An unknown w that adds ``effect`` x w to the outputs. Add one of these for each such w.

    ::

        E u** = effect E w,    Cov(u**_i, u**_j) = effect_i effect_j Var w

    Args:
        distribution: A frozen ``scipy.stats`` distribution of w. The simulator has w = 0.
        effect: The change in each output for a unit of w, given like the ``mean`` of an
            ``ExternalDiscrepancy``. So it may depend on the inputs.
    """

    distribution: Any = field()
    effect: ByInput

    def __attrs_post_init__(self) -> None:
        if callable(self.distribution) or not hasattr(self.distribution, "ppf"):
            raise InputError(
                "An extra input needs a frozen scipy.stats distribution, such as stats.norm(0, 1)."
            )
        if np.shape(self._moments) != (2,) or not np.isfinite(self._moments).all():
            raise InputError("An extra input must be one number, with a finite mean and variance.")
        self._effect  # noqa: B018 - refuses anything but numbers

    @cached_property
    def _moments(self) -> tuple[float, float]:
        return self.distribution.mean(), self.distribution.std()

    @cached_property
    def _effect(self) -> ExternalDiscrepancy:
        return ExternalDiscrepancy(mean=self.effect)

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        """Add the effect, with w integrated out."""
        zero = Moments.exact(prediction.layout, np.zeros(prediction.means.shape))
        effect, (mean, sd) = self._effect.apply(inputs, zero).means, self._moments
        common = LowRankCorrelation(np.ones((len(prediction.layout), 1)))
        return prediction.plus(effect * mean, effect * sd, common)
