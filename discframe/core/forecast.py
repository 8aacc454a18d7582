"""The record that a forecast leaves in a study."""

from statistics import NormalDist

import numpy as np
import xarray as xr
from attrs import asdict, frozen

from discframe.core.arrays import Array, divide
from discframe.core.moments import Moments
from discframe.core.observations import Observations


@frozen(eq=False, repr=False, slots=False)
class PooledForecast(Moments):
    """The moments of the real system given the observations, pooled over inputs.

    Attributes:
        inputs: The inputs that were pooled, along ``point``.
        weights: The weight of each; they sum to one.
        adjusted: The forecast (5.2) at each input.
        unadjusted: The forecast (5.1) at each input, before the observations adjust it.
        simulated: f(x) at each input, with no discrepancy.
    """

    inputs: xr.Dataset
    weights: Array
    adjusted: Moments
    unadjusted: Moments
    simulated: Moments

    @classmethod
    def pool(
        cls,
        inputs: xr.Dataset,
        weights: Array,
        adjusted: Moments,
        unadjusted: Moments,
        simulated: Moments,
    ) -> "PooledForecast":
        """Pool the adjusted forecasts by the law of total variance."""
        return cls(
            **asdict(adjusted.pooled(weights), recurse=False),
            inputs=inputs,
            weights=weights / weights.sum(),
            adjusted=adjusted,
            unadjusted=unadjusted,
            simulated=simulated,
        )

    @property
    def before(self) -> Moments:
        """The pooled forecast before adjustment."""
        return self.unadjusted.pooled(self.weights)

    @property
    def missing(self) -> xr.Dataset:
        """For each output, the weight of the inputs at which it does not exist."""
        return self.layout.dataset(self.weights @ np.isnan(self.adjusted.means))


def score_forecast(
    forecast: Moments, outcome: Observations, probability: float = 0.95
) -> dict[str, float]:
    """Judge a pooled forecast by what was later observed, as a Gaussian for each output.

    Args:
        forecast: Moments at a single point, such as ``study.forecast``.
        outcome: The later observations. Their error is added to the forecast's.
        probability: The size of the central intervals whose coverage is counted.

    Returns:
        ``coverage``, the share of observations inside their intervals; ``log_score``, the mean
        log density, where higher is better; and ``rmse``, in the outputs' units.
    """
    outcome = outcome.measurements()
    predicted = forecast.pooled().take(outcome.locate(forecast.layout))
    error = outcome.moments.means - predicted.means
    sd = np.sqrt(predicted.variances + outcome.moments.variances)
    misses = np.abs(divide(error, sd))
    return {
        "coverage": float(np.mean(misses <= NormalDist().inv_cdf(0.5 + probability / 2))),
        "log_score": float(np.mean(-0.5 * misses**2 - np.log(np.sqrt(2 * np.pi) * sd))),
        "rmse": float(np.sqrt(np.mean(error**2))),
    }
