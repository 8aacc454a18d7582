"""Particle marginal Metropolis-Hastings steps, for many points at once."""

from typing import NamedTuple

import numpy as np
from scipy import special

from discframe.core.arrays import Array, Index, Mask
from discframe.core.proposals import Gaussian, log_prior
from discframe.core.seeds import derive_seed, generator
from discframe.core.weights import effective_size
from discframe.statespace.cloud import Cloud, Filters, Sizes

_FOLDS = 4
_WALKING = 0.15  # the share of random-walk proposals, which free a point from a heavy tail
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
    def around(cls, scores: Array, weights: Array, size: float) -> "Mover":
        """Fit one to weighted points, whose relatives are their neighbours in the order."""
        folds = np.arange(len(scores)) * _FOLDS // len(scores)
        dimensions, proposals = scores.shape[1], []
        for fold in range(_FOLDS):
            others = weights * (folds != fold)
            enough = others.any() and effective_size(others) > dimensions + 2
            prior = Gaussian(np.zeros(dimensions), np.eye(dimensions))
            proposals.append(Gaussian.around(scores, others) if enough else prior)
        return cls(proposals, folds, size)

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
        ratio += log_prior(trial) - log_prior(scores) + rng.exponential(size=len(scores))
        moved = found.fit(power) + ratio > cloud.fit(power)
        return cloud.replaced(moved, found), moved

    def tuned(self, acceptance: float, noise: float) -> "Mover":
        """With a size nearer the best, given the variance of the log likelihood's ``noise``."""
        most = 2 * special.ndtr(-np.sqrt(min(noise, 8) / 2))
        return self._replace(size=min(float(self.size * np.exp(acceptance / most - _AIM)), 1.0))
