"""Drawing from a prior times a likelihood, however narrow, by sequential Monte Carlo.

Points are in normal scores, so that the prior is standard Gaussian within the region. The
likelihood's power rises from zero to one, as fast as the weights can bear.
"""

from typing import Protocol

import numpy as np
from scipy.optimize import brentq

from discframe.core.arrays import Array, Mask
from discframe.core.progress import progress
from discframe.core.proposals import Gaussian, accepted, log_prior, remembered
from discframe.core.weights import effective_size, resample

KEPT_SHARE = 0.4
"""The effective share of the points that each step, the last too, must keep."""

_MOST_STEPS = 100
_MOST_MOVES = 30
_SPREADING_STEPS = 80


class Target(Protocol):
    """A likelihood and a region, for points (n, dimensions) in normal scores."""

    def log_likelihood(self, scores: Array) -> Array:
        """The log likelihood of each point; -inf is allowed."""

    def allows(self, scores: Array) -> Mask:
        """Whether each point is in the region."""


def temper(
    target: Target, points: Array, fit: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Carry draws from the prior, whose log likelihoods are ``fit``, to the posterior.

    Returns:
        As many points, and their weights.
    """
    power, size = 0.0, 1.0
    with progress("Weighting the inputs", None, "step") as bar:
        for _ in range(_MOST_STEPS):
            weights = _weights(fit, 1 - power)
            if effective_size(weights) >= KEPT_SHARE * len(points):
                break
            rise = _rise(fit, 1 - power)
            weights, power = _weights(fit, rise), power + rise
            proposal, rows = Gaussian.around(points, weights), resample(weights, len(points), rng)
            points, fit = points[rows], fit[rows]
            size = _move(target, points, fit, power, proposal, size, rng)
            bar.update()
    return points, _weights(fit, 1 - power)


def spread_from(target: Target, start: Array, count: int, rng: np.random.Generator) -> Array:
    """``count`` draws from the mode at ``start``, by differential evolution from a tiny cloud."""
    points = np.tile(start, (count, 1))
    density = target.log_likelihood(points) + log_prior(points)
    for _ in range(_SPREADING_STEPS):
        step = (rng.permutation(points) - rng.permutation(points)) * 2.4 / np.sqrt(2 * len(start))
        shake = 10 ** rng.uniform(-12, -1, (count, 1)) * rng.normal(size=points.shape)
        trial = points + np.where(rng.random((count, 1)) < 0.3, shake, step)
        found = target.log_likelihood(trial) + log_prior(trial)
        moved = accepted(found, density, rng)
        moved[moved] = target.allows(trial[moved])
        points[moved], density[moved] = trial[moved], found[moved]
    return points


def _weights(fit: Array, power: float) -> Array:
    possible = np.isfinite(fit)
    return np.asarray(possible * np.exp(power * np.where(possible, fit - fit.max(), 0)))


def _rise(fit: Array, most: float) -> float:
    possible = int(np.isfinite(fit).sum())

    def spare(log_rise: float) -> float:
        return effective_size(_weights(fit, np.exp(log_rise))) - KEPT_SHARE * possible

    if spare(np.log(most)) >= 0:
        return most
    return float(np.exp(brentq(spare, -700, np.log(most), xtol=0.01)))


def _move(
    target: Target,
    points: Array,
    fit: Array,
    power: float,
    proposal: Gaussian,
    size: float,
    rng: np.random.Generator,
) -> float:
    """Move ``points`` in place until they have mostly forgotten their start; the next step size."""
    memory = 1.0
    for _ in range(_MOST_MOVES):
        trial, ratio = proposal.step(points, size, rng.normal(size=points.shape))
        trial_fit = target.log_likelihood(trial)
        ratio += log_prior(trial) - log_prior(points)
        moved = accepted(power * trial_fit + ratio, power * fit, rng)
        moved[moved] = target.allows(trial[moved])  # last, since it may cost as much again
        points[moved], fit[moved] = trial[moved], trial_fit[moved]
        memory *= remembered(moved.mean(), size)
        size = min(size * np.exp(2 * (moved.mean() - 0.2)), 1.0)
        if memory < 0.35:
            break
    return size
