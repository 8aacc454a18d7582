"""Particle marginal Metropolis-Hastings steps, for many points at once."""

from typing import NamedTuple

import numpy as np
from scipy import special

from discframe.core.arrays import Array, Index, Mask
from discframe.core.proposals import Gaussian, accepted, log_prior
from discframe.core.seeds import derive_seed, generator
from discframe.core.weights import effective_size
from discframe.statespace.cloud import Cloud, Filters, Sizes

_FOLDS = 4
_WALKING = 0.15  # the share of random-walk proposals, which free a point from a heavy tail
_MOST_CHANGE = 4  # in the log of a variance, between resamplings
_LEAST_SIZE = 0.02  # where noise alone stops every move, smaller steps would not help
_AIM = 0.35  # of the acceptance that the filters' noise allows


class Mover(NamedTuple):
    """Proposes from Gaussians that were fitted to the points.

    Attributes:
        proposals: One for each fold of the points, fitted to the other folds. A point that helped
            to fit its own proposal would be drawn inwards, and the evidence would be too high.
        folds: The fold of each point.
        size: That of a Crank-Nicolson step; at one, proposals are independent.
    """

    proposals: list[Gaussian]
    folds: Index
    size: float

    @classmethod
    def for_prior(cls, dimensions: int) -> "Mover":
        """What to refit for the first points."""
        prior = Gaussian(np.zeros(dimensions), np.eye(dimensions))
        return cls([prior] * _FOLDS, np.empty(0, np.intp), 1.0)

    def refitted(self, scores: Array, weights: Array, rows: Index) -> "Mover":
        """Fitted to weighted points, for those ``rows`` of them that are resampled."""
        # Resampling keeps the order, so relatives are neighbours and mostly share a fold.
        folds = np.arange(len(scores)) * _FOLDS // len(scores)
        proposals = [
            _updated(earlier, scores, weights * (folds != fold))
            for fold, earlier in enumerate(self.proposals)
        ]
        return Mover(proposals, folds[rows], self.size)

    def step(
        self, filters: Filters, cloud: Cloud, sizes: Sizes, power: float, seed: int
    ) -> tuple[Cloud, Mask]:
        """The points after one step, and which of them moved."""
        rng, scores = generator(seed, "move"), cloud.scores
        trial, ratio = np.empty_like(scores), np.empty(len(scores))
        white, walking = rng.normal(size=scores.shape), rng.random(len(scores)) < _WALKING
        stride = min(self.size, 2.4 / np.sqrt(scores.shape[1]))
        for fold, proposal in enumerate(self.proposals):
            rows = self.folds == fold
            trial[rows], ratio[rows] = proposal.step(scores[rows], self.size, white[rows])
            rows &= walking
            trial[rows], ratio[rows] = scores[rows] + stride * white[rows] @ proposal.root.T, 0
        found = filters.afresh(trial, sizes, cloud.swarm.steps, derive_seed(seed, "filters"))
        ratio += log_prior(trial) - log_prior(scores)
        moved = accepted(found.fit(power) + ratio, cloud.fit(power), rng)
        return cloud.replaced(moved, found), moved

    def tuned(self, acceptance: float, noise: float) -> "Mover":
        """With a size nearer the best, given the variance of the log likelihood's ``noise``."""
        most = 2 * special.ndtr(-np.sqrt(min(noise, 8) / 2))
        size = self.size * np.exp(acceptance / most - _AIM)
        return self._replace(size=float(np.clip(size, _LEAST_SIZE, 1)))


def _updated(earlier: Gaussian, scores: Array, weights: Array) -> Gaussian:
    """A Gaussian for weighted points, which keeps the earlier shape where they differ by chance.

    A hundred points cannot show a covariance in many dimensions, but it changes little each time.
    """
    if not weights.any():
        return earlier
    found = Gaussian.around(earlier.whiten(scores), weights)
    axes, lengths, _ = np.linalg.svd(found.root)
    changes = (2 * np.log(lengths)).clip(-_MOST_CHANGE, _MOST_CHANGE)
    dimensions, size = len(changes), effective_size(weights)
    chance = min(3 * np.sqrt(dimensions / size), _MOST_CHANGE)
    doubt = dimensions**2 / (dimensions**2 + 2 * size)
    changes -= doubt * changes.clip(-chance, chance)
    return Gaussian(
        earlier.mean + earlier.root @ found.mean, earlier.root @ axes * np.exp(changes / 2)
    )
