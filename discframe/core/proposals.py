"""Proposals for Markov chains, fitted to a sample of the distribution that they explore."""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from discframe.core.arrays import Array, Index, Mask
from discframe.core.weights import effective_size

_MOST_SPLITS = 3
_POINTS_A_DIMENSION = 12
_DEFENSIVE_SHARE = 0.15


class Gaussian(NamedTuple):
    """A Gaussian that is a little wider than some points, from which to propose others."""

    mean: Array
    root: Array

    @classmethod
    def around(cls, points: Array, weights: Array | None = None) -> "Gaussian":
        """Fit one to ``points`` (n, dimensions)."""
        covariance = np.atleast_2d(np.cov(points.T, aweights=weights, bias=True))
        sizes, axes = np.linalg.eigh(covariance)
        sizes = sizes.clip(1e-14 * sizes.max() + 1e-24) * (1 + 0.5 / len(sizes))
        return cls(np.average(points, axis=0, weights=weights), axes * np.sqrt(sizes))

    def whiten(self, points: Array) -> Array:
        """The points in units that make this Gaussian a standard one."""
        return np.asarray(np.linalg.solve(self.root, (points - self.mean).T).T, float)

    def step(self, points: Array, size: float, noise: Array) -> tuple[Array, Array]:
        """Crank-Nicolson proposals, which at size one are independent of ``points``.

        Returns:
            The proposals, and the logarithms of their Hastings ratios.
        """
        before = self.whiten(points)
        after = np.sqrt(1 - size**2) * before + size * noise
        return self.mean + after @ self.root.T, log_prior(before) - log_prior(after)


def log_prior(scores: Array) -> Array:
    """The standard Gaussian log density, up to a constant."""
    return np.asarray(-0.5 * (scores**2).sum(axis=1))


def accepted(proposed: Array, current: Array, rng: np.random.Generator) -> Mask:
    """Metropolis's test, given log densities; ``proposed`` includes any Hastings ratio."""
    return proposed + rng.exponential(size=len(proposed)) > current


def remembered(acceptance: float, size: float) -> float:
    """Roughly the correlation of points with their last places, after a Crank-Nicolson step."""
    return float(1 - acceptance * (1 - np.sqrt(1 - size**2)))


class Patchwork(NamedTuple):
    """Gaussians that follow a curved or divided sample, mixed with a wide one for safety."""

    parts: list[Gaussian]
    shares: Array

    @classmethod
    def around(cls, points: Array, weights: Array) -> "Patchwork":
        """Halve the sample along its longest axis, again and again, and fit each piece."""
        pieces, least = [np.flatnonzero(weights)], _POINTS_A_DIMENSION * points.shape[1]
        for _ in range(_MOST_SPLITS):
            pieces = [half for rows in pieces for half in _halves(points, weights, rows, least)]
        whole = Gaussian.around(points, weights)
        parts = [Gaussian.around(points[rows], weights[rows]) for rows in pieces] + [whole]
        shares = np.array([weights[rows].sum() for rows in pieces]) / weights.sum()
        return cls(
            [part._replace(root=part.root * (1 + 0.6 / points.shape[1])) for part in parts],
            np.append((1 - _DEFENSIVE_SHARE) * shares, _DEFENSIVE_SHARE),
        )

    def log_density(self, points: Array) -> Array:
        """The log density, up to a constant."""
        each = [
            log_prior(part.whiten(points)) - np.linalg.slogdet(part.root)[1] for part in self.parts
        ]
        return np.asarray(logsumexp(each, 0, self.shares[:, None]))

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        """Independent points, (count, dimensions)."""
        chosen = rng.choice(len(self.parts), count, p=self.shares)
        points = rng.normal(size=(count, len(self.parts[0].mean)))
        for number, part in enumerate(self.parts):
            rows = np.flatnonzero(chosen == number)
            points[rows] = part.mean + points[rows] @ part.root.T
        return points

    def step(self, points: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Proposals that are independent of ``points``, and their log Hastings ratios."""
        trial = self.draw(len(points), rng)
        return trial, self.log_density(points) - self.log_density(trial)


def _halves(points: Array, weights: Array, rows: Index, least: int) -> list[Index]:
    whole = Gaussian.around(points[rows], weights[rows])
    side = (points[rows] - whole.mean) @ whole.root[:, -1] > 0
    halves = [rows[side], rows[~side]]
    enough = all(half.size and effective_size(weights[half]) >= least for half in halves)
    return halves if enough else [rows]
