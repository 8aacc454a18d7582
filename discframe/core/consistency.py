"""Whether observations agree with the uncertainty that was stated for them."""

import numpy as np
import pandas as pd
import xarray as xr
from attrs import frozen
from scipy import special

from discframe.core.arrays import Array
from discframe.core.display import SHOWN, Tabulated
from discframe.core.errors import InputError, listing
from discframe.core.layout import Layout
from discframe.core.mixture import Mixture
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.update import residuals

LEVEL = 0.01
"""The chance of a false alarm that each of the two tests is allowed."""

_FAINTEST = 1e-300


@frozen(eq=False, repr=False)
class Consistency(Tabulated):
    """Two tests of some observations: each on its own, and all together.

    Attributes:
        layout: The outputs that were observed.
        score_array: Each observation's surprise, as a standard normal deviate; positive if it is
            higher than expected.
        p_value: The chance of so large a Mahalanobis distance between all of them and their
            expectation.
    """

    layout: Layout
    score_array: Array
    p_value: float

    @classmethod
    def given_the_rest(
        cls, reality: Moments, weights: Array, observations: Observations
    ) -> "Consistency":
        """Judge each observation by the others, over inputs that ``weights`` has fitted to them."""
        observations, weights = observations.measurements(), weights / weights.sum()
        scores, distances = residuals(reality, observations)
        each = Mixture(weights[:, None, None], -scores[:, None], np.ones((1, 1, 1)))
        chance = weights @ special.chdtrc(len(observations), distances)
        return cls(observations.layout, _scores(each, np.zeros((1, 1))), float(chance))

    @classmethod
    def with_forecast(cls, forecast: Moments, later: Observations) -> "Consistency":
        """Judge observations by a forecast that did not use them."""
        later = measured(later)
        forecast = forecast.take(later.locate(forecast.layout))
        each = forecast.marginals.widened(later.moments.variances)
        chance = special.chdtrc(len(later), residuals(forecast, later)[1][0])
        return cls(later.layout, _scores(each, later.moments.means), float(chance))

    @property
    def scores(self) -> xr.Dataset:
        """Each observation's surprise, labelled."""
        return self.layout.dataset(self.score_array)

    @property
    def limit(self) -> float:
        """The size of score past which an observation is flagged, allowing for their number."""
        return float(-special.ndtri(LEVEL / (2 * len(self.layout))))

    @property
    def flagged(self) -> list[str]:
        """The observations that are at odds with the stated uncertainty, worst first."""
        size = np.abs(self.score_array)
        return self.layout.take(np.argsort(-size)[: (size > self.limit).sum()]).labels

    @property
    def consistent(self) -> bool:
        """Whether both tests pass."""
        return self.p_value >= LEVEL and not self.flagged

    def __str__(self) -> str:
        chance = f"p = {self.p_value:.2g}"
        if len(self.layout) > 1:
            chance += f" for all {len(self.layout)} together"
        if self.consistent:
            return f"The observations agree with the stated uncertainty ({chance})."
        worst = f", and most of all {listing(self.flagged, 4)}" if self.flagged else ""
        return (
            f"The observations are at odds with the stated uncertainty ({chance}){worst}. "
            "Look for a wrong value, too small an error or a missing source of discrepancy."
        )

    def to_dataset(self) -> xr.Dataset:
        """Along ``output``: ``score`` and ``flagged``. Attributes: ``p_value``, ``limit``.

        Its coordinates give each one's ``variable``, and its label on each dimension.
        """
        flagged = np.abs(self.score_array) > self.limit
        table = self.layout.placed_table(score=self.score_array, flagged=flagged)
        return table.assign_attrs(p_value=self.p_value, limit=self.limit)

    def _heading(self) -> str:
        return f"Consistency: {self}"

    def _table(self) -> pd.DataFrame:
        worst = np.argsort(-np.abs(self.score_array))[SHOWN]
        return self.layout.take(worst).table(score=self.score_array[worst]).to_dataframe()


def measured(later: Observations) -> Observations:
    """Later observations as values, to compare with a forecast."""
    if not isinstance(later, Observations):
        raise InputError(f"Expected Observations, not a {type(later).__name__}.")
    if not len(later := later.measurements()):
        raise InputError("A one-sided target has no value to compare with a forecast.")
    return later


def _scores(expected: Mixture, values: Array) -> Array:
    below, above = (expected.tail(values, below=side)[0] for side in (True, False))
    # A tie, which an exact observation can make, counts half to each side.
    tie = (
        (1 - below - above).clip(0)
        * ((expected.sds == 0) & (expected.weights > 0)).any(axis=0)[0]
        / 2
    )
    size = -special.ndtri((np.minimum(below, above) + tie).clip(_FAINTEST))
    return np.asarray(np.where(below >= above, size, -size))
