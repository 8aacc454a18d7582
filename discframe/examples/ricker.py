"""The Ricker model of a population, with the 13 summaries of Wood (2010).

::

    N[t+1] = r N[t] exp(-N[t] + e[t]),  e ~ N(0, sigma²),  count[t] ~ Poisson(phi N[t])

The population is near chaos, so no run follows the data, and only summaries can be compared.
"""

import numpy as np
import xarray as xr

from discframe.core.arrays import Array
from discframe.core.observations import Observations
from discframe.core.space import ParameterSpace
from discframe_adapters import FunctionSimulator

RANGES = {"log_r": (3.0, 5.0), "sigma": (0.0, 0.8), "phi": (4.0, 20.0)}
TRUTH = {"log_r": 3.8, "sigma": 0.3, "phi": 10.0}
TIME = np.arange(1, 51)

_BURN_IN = 50
_LAGS = 6


def ricker(log_r: Array, sigma: Array, phi: Array, rng: np.random.Generator) -> Array:
    """The counts (runs, times), after a burn-in from N = 1. Each input is (runs,)."""
    sizes = log_r + sigma * rng.standard_normal((_BURN_IN + len(TIME), len(log_r)))
    log_size, size = np.zeros(len(log_r)), np.ones(len(log_r))
    for row in sizes:  # each year's growth is replaced by the size that it leads to
        log_size += row - size
        size = np.exp(log_size, out=row)
    return rng.poisson((phi * sizes[_BURN_IN:]).T).astype(float)


def simulator() -> FunctionSimulator:
    """The model, with the priors of Wilkinson (2014)."""
    space = ParameterSpace(RANGES)
    return FunctionSimulator(
        ricker, space, vectorised=True, fast=True, outputs="count", coords={"time": TIME}
    )


def observations(seed: int = 0) -> Observations:
    """One series from the true inputs. The counting error is the simulator's, so none is added."""
    log_r, sigma, phi = (np.array([value]) for value in TRUTH.values())
    (counts,) = ricker(log_r, sigma, phi, np.random.default_rng(seed))
    return Observations(xr.Dataset({"count": ("time", counts)}, {"time": TIME}), sd=0)


def wood_summaries(counts: Array, observed: Array) -> Array:
    """The summaries (runs, 13) of ``counts`` (runs, times), given the observed series (times,).

    They are the mean, the number of zeros, the autocovariances at lags 0 to 5, the regression of
    count[t+1]^0.3 on count[t]^0.3 and its square, and the cubic regression of the sorted
    differences on the observed ones. A series that has died out has no regression, and gives NaN.
    """
    times, mean = counts.shape[1], counts.mean(axis=1)
    centred = counts - mean[:, None]
    lagged = [np.vecdot(centred[:, lag:], centred[:, : times - lag]) for lag in range(_LAGS)]
    steps = np.sort(np.diff(observed))
    powers = (steps - steps.mean())[:, None] ** [1, 2, 3]
    cubic = np.sort(np.diff(counts)) @ np.linalg.pinv(powers - powers.mean(axis=0)).T
    zeros = (counts == 0).sum(axis=1)
    return np.column_stack([mean, zeros, *np.divide(lagged, times), *_growth(counts**0.3), cubic])


def _growth(series: Array) -> Array:
    """Each series' regression on its last value and the square of that, (2, runs)."""
    following, last = series[:, 1:], series[:, :-1]
    square = last**2
    two, three, four = np.vecdot(last, last), np.vecdot(last, square), np.vecdot(square, square)
    linear, quadratic = np.vecdot(following, last), np.vecdot(following, square)
    determinant = two * four - three**2
    determinant[determinant <= 1e-12 * two * four] = np.nan
    numerators = four * linear - three * quadratic, two * quadratic - three * linear
    return np.array([each / determinant for each in numerators])
