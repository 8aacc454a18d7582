"""How a state is observed, and what was seen."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from discframe.core.display import brief
from discframe.core.errors import InputError
from discframe.statespace.noise import Noise, Values


class Normal(NamedTuple):
    """A Gaussian distribution of an output. The observations' own error is added to it."""

    mean: Values
    sd: Values = 0.0

    def __repr__(self) -> str:
        return f"Normal({brief(self.mean)}, {brief(self.sd)})"


class Seen(NamedTuple):
    """One observation of an output, and the variance of its own error."""

    output: str
    value: float
    variance: float


Outputs = Mapping[str, Any]
"""For each output a :class:`Normal`, a frozen ``scipy.stats`` distribution, or its exact values."""


def as_normal(output: Any) -> Normal | None:
    """The output as a Gaussian, unless it has another distribution."""
    if isinstance(output, Normal):
        return output
    if hasattr(output, "icdf"):
        raise InputError("An output must be a frozen distribution, as in stats.norm(mean, sd).")
    return None if hasattr(output, "rvs") else Normal(output)


def log_density(output: Any, seen: Seen) -> Values:
    """The log density of one observation, for each particle."""
    if (normal := as_normal(output)) is None:
        return (output.logpmf if hasattr(output, "logpmf") else output.logpdf)(seen.value)
    variance, miss = normal.sd * normal.sd + seen.variance, normal.mean - seen.value
    return miss * miss * (-0.5 / variance) - 0.5 * np.log(2 * np.pi * variance)


def draw(output: Any, noise: Noise) -> Values:
    """A value of the output for each particle; NaN where it has no distribution."""
    if (normal := as_normal(output)) is None:
        return output.ppf(noise.uniform(1e-16, 1))
    return normal.mean + normal.sd * noise.normal()


def expectation(output: Any) -> Values:
    """The output's mean for each particle."""
    return output.mean() if (normal := as_normal(output)) is None else normal.mean


def as_component(output: Any, noise: Noise) -> Normal:
    """The output as a part of a Gaussian mixture: itself, or else an exact draw of it."""
    return as_normal(output) or Normal(draw(output, noise))
