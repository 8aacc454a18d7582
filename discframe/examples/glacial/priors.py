"""Inputs whose ranges are those of their priors."""

from typing import Any

from scipy import stats

from discframe.core.parameter import Parameter

_TAIL = 1e-6


def with_prior(prior: Any) -> Parameter:
    """An input whose range cuts off a millionth of the prior at each end."""
    return Parameter(prior.ppf(_TAIL), prior.isf(_TAIL), prior=prior)


def exponential(mean: float) -> Parameter:
    """A positive input that may well be near zero."""
    return with_prior(stats.expon(scale=mean))


def normal(mean: float, sd: float) -> Parameter:
    """An input of either sign."""
    return with_prior(stats.norm(mean, sd))


def about(mean: float, relative_sd: float) -> Parameter:
    """A positive input near a published value: a gamma distribution."""
    return with_prior(stats.gamma(relative_sd**-2, scale=mean * relative_sd**2))
