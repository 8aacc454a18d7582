"""One small problem in every form, and its answer by quadrature.

level = start + time exp(rate) + pump² at time 3. The pump acts only on the future, and the level
is even in it. The simulators take start as zero, but really it is about 0.2.
"""

from typing import ClassVar, NamedTuple

import numpy as np
import xarray as xr
from scipy import special, stats

from discframe import Normal, Observations, ParameterSpace, StateSpaceModel
from discframe_adapters import FunctionSimulator

TIME = np.array([1, 2, 3])
SPACE = ParameterSpace({"rate": (-1, 1), "pump": (-1, 1)})
SEEN, ERROR = np.array([1.45, 2.6]), 0.15
OBSERVED = Observations(xr.Dataset({"level": ("time", SEEN)}, {"time": TIME[:2]}), sd=ERROR)
START = stats.norm(0.2, 0.15)
SCATTER = 0.05  # of the start, if the simulator is random


def level(rate, pump, start=0.0):
    rate, pump, start = (np.reshape(each, (-1, 1)) for each in (rate, pump, start))
    return {"level": start + TIME * np.exp(rate) + (TIME > 2) * pump**2}


def random_level(rate, pump, rng, start=0.0):
    return level(rate, pump, start + rng.normal(0, SCATTER, len(rate)))


def simulator(function=level, **options):
    return FunctionSimulator(function, SPACE, vectorised=True, coords={"time": TIME}, **options)


class Tank(StateSpaceModel):
    space, times = SPACE, TIME
    settings: ClassVar = {"start": 0.0}

    def initial(self, inputs, noise):
        return {"water": inputs["start"] + np.exp(inputs["rate"]) + SCATTER * noise.normal()}

    def transition(self, state, start, end, inputs, noise):
        return {"water": state["water"] + np.exp(inputs["rate"]) + (end > 2) * inputs["pump"] ** 2}

    def observe(self, state, time, inputs):
        return {"level": Normal(state["water"])}


class CostlyTank(Tank):
    """Its runs are kept, and its filters come in several blocks that can be shared out."""

    fast, block = False, 600


class Answer(NamedTuple):
    """Each as a mean and an sd; the level is at time 3, with the pump off."""

    rate: tuple[float, float]
    level: tuple[float, float]
    log_evidence: float


def answer(bias, sd, rates=np.linspace(-1, 1, 2001)):  # noqa: B008
    """What the observations imply if the start is N(bias, sd²), and each rate is as likely."""
    covariance = sd**2 + ERROR**2 * np.eye(2)
    misses = SEEN - bias - np.outer(np.exp(rates), TIME[:2])
    fits = np.atleast_1d(stats.multivariate_normal(cov=covariance).logpdf(misses))
    weights, gain = special.softmax(fits), np.linalg.solve(covariance, [sd**2] * 2)

    def moments(values, variance=0.0):
        mean = weights @ values
        return mean, np.sqrt(weights @ (values - mean) ** 2 + variance)

    future = moments(bias + 3 * np.exp(rates) + misses @ gain, sd**2 * (1 - gain.sum()))
    return Answer(moments(rates), future, special.logsumexp(fits) - np.log(len(fits)))
