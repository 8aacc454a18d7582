"""The toy of Wilkinson's talk: X ~ N(2 (theta + 2) theta (theta - 2), 0.1 + theta²), and X = 2."""

import numpy as np
from scipy.special import ndtr

from discframe.core.arrays import Array
from discframe.core.observations import Observations
from discframe.core.space import ParameterSpace
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace({"theta": (-10, 10)})
OBSERVED = 2.0


def moments(theta: Array) -> tuple[Array, Array]:
    """The mean and the sd of X."""
    return 2 * (theta + 2) * theta * (theta - 2), np.sqrt(0.1 + theta**2)


def cubic(theta: Array, rng: np.random.Generator) -> dict[str, Array]:
    """One draw of X for each theta."""
    return {"x": rng.normal(*moments(theta))}


def simulator() -> FunctionSimulator:
    """The model."""
    return FunctionSimulator(cubic, SPACE, vectorised=True, fast=True)


def observations() -> Observations:
    """The one value, which has no error of its own."""
    return Observations({"x": OBSERVED}, sd=0)


def exact_density(tolerance: float) -> tuple[Array, Array]:
    """A grid of theta, and the ABC posterior on it by quadrature; at 0, the true posterior."""
    theta = np.linspace(-10, 10, 40_001)
    mean, sd = moments(theta)
    miss, reach = (OBSERVED - mean) / sd, tolerance / sd
    density = ndtr(miss + reach) - ndtr(miss - reach) if tolerance else np.exp(-(miss**2) / 2) / sd
    return theta, density / np.trapezoid(density, theta)
