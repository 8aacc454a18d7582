"""The record that a forecast leaves in a study."""

import numpy as np
import xarray as xr
from attrs import asdict, frozen

from discframe.core.arrays import Array, Index, divide
from discframe.core.consistency import Consistency, measured
from discframe.core.errors import InputError
from discframe.core.mixture import Mixture
from discframe.core.moments import Moments, require_probability
from discframe.core.observations import Observations
from discframe.core.weights import effective_size


@frozen(eq=False, repr=False, slots=False)
class PooledForecast(Moments):
    """The moments of the real system given the observations, pooled over inputs.

    Its intervals, exceedance probabilities and samples are those of the mixture over the inputs,
    so they can be skewed.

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

    def take(self, columns: Index) -> "PooledForecast":
        """The forecast of some of the outputs, by position."""
        parts = (each.take(columns) for each in (self.adjusted, self.unadjusted, self.simulated))
        return self.pool(self.inputs, self.weights, *parts)

    @property
    def marginals(self) -> Mixture:
        """Each output's distribution: the mixture over the inputs that have it."""
        means, sds = self.adjusted.means, np.sqrt(self.adjusted.variances)
        weights = self.weights[:, None] * np.isfinite(means + sds)
        parts = divide(weights, weights.sum(axis=0)), np.nan_to_num(means), np.nan_to_num(sds)
        return Mixture(*(each[:, None] for each in parts))

    @property
    def effective_inputs(self) -> float:
        """How many equally weighted inputs these are worth."""
        return effective_size(self.weights)

    def check(self, later: Observations) -> Consistency:
        """Whether later observations agree with this forecast and its uncertainty."""
        return Consistency.with_forecast(self, later)

    @property
    def before(self) -> "PooledForecast":
        """The pooled forecast before adjustment, with the same weights."""
        parts = self.unadjusted, self.unadjusted, self.simulated
        return self.pool(self.inputs, self.weights, *parts)

    @property
    def missing(self) -> xr.Dataset:
        """For each output, the weight of the inputs at which it does not exist."""
        return self.layout.dataset(self.weights @ np.isnan(self.adjusted.means))


def score_forecast(
    forecast: Moments, later: Observations, probability: float = 0.95
) -> dict[str, float]:
    """Judge a pooled forecast by what was later observed, one output at a time.

    Args:
        forecast: Moments at a single point, such as ``study.forecast``.
        later: The observations. Their error is added to the forecast's.
        probability: The size of the central intervals whose coverage is counted.

    Returns:
        ``coverage``, the share of observations inside their intervals; ``log_score``, the mean
        log density, where higher is better, or NaN if both are exact values with no density;
        and ``rmse``, in the outputs' units.
    """
    if not isinstance(forecast, Moments):
        raise InputError(
            f"Expected a forecast, such as study.forecast, not {type(forecast).__name__}."
        )
    require_probability(probability)
    later = measured(later)
    forecast = forecast if forecast.single else forecast.pooled()
    predicted, seen = forecast.take(later.locate(forecast.layout)), later.moments.means
    expected = predicted.marginals.widened(later.moments.variances)
    tails = np.maximum(expected.tail(seen, below=True), expected.tail(seen, below=False))
    has_density = (expected.sds > 0).any(axis=0).all()
    return {
        "coverage": float(np.mean((tails <= 0.5 + probability / 2) & ~np.isnan(predicted.means))),
        "log_score": float(np.mean(expected.log_density(seen))) if has_density else np.nan,
        "rmse": float(np.sqrt(np.mean((seen - predicted.means) ** 2))),
    }
