"""The Ricker posterior by Wood's synthetic-likelihood MCMC, sharing only the model with GP-ABC."""

import os
from hashlib import blake2b
from pathlib import Path

import numpy as np
from scipy import stats

from discframe.examples import ricker

SIMULATIONS = 500
CHAINS = 16
PILOT_STEPS = 150
STEPS = 1250
LOWER, UPPER = np.array(list(ricker.RANGES.values())).T


def log_likelihood(points, observed, rng):
    """The Gaussian log density of the observed summaries, fitted to new runs at each point."""
    found = np.full(len(points), -np.inf)
    inside = np.flatnonzero(((points > LOWER) & (points < UPPER)).all(axis=1))
    counts = ricker.ricker(*points[inside].repeat(SIMULATIONS, axis=0).T, rng)
    misses = ricker.wood_summaries(counts, observed) - ricker.wood_summaries(
        observed[None], observed
    )
    for at, each in zip(inside, misses.reshape(len(inside), SIMULATIONS, 13), strict=True):
        alive = each[np.isfinite(each).all(axis=1)]
        mean, covariance = alive.mean(axis=0), np.cov(alive.T)
        distance = mean @ np.linalg.solve(covariance, mean)
        found[at] = np.log(len(alive)) - (distance + np.linalg.slogdet(covariance)[1]) / 2
    return found


def walk(points, steps, propose, observed, rng):
    """Metropolis-Hastings chains side by side, (steps, chains, inputs)."""
    fit, path = log_likelihood(points, observed, rng), []
    for _ in range(steps):
        trial, correction = propose(points)
        trial_fit = log_likelihood(trial, observed, rng)
        moved = np.log(rng.random(len(points))) < trial_fit - fit + correction
        points, fit = np.where(moved[:, None], trial, points), np.where(moved, trial_fit, fit)
        path.append(points)
    return np.array(path)


def sample(observed):
    """A random walk from the truth, and then independent proposals that are wider than it found."""
    rng, start = np.random.default_rng(0), np.tile(list(ricker.TRUTH.values()), (CHAINS, 1))

    def nearby(points):
        return points + rng.normal(size=points.shape) * (UPPER - LOWER) * [0.05, 0.12, 0.03], 0

    pilot = walk(start, PILOT_STEPS, nearby, observed, rng)
    settled = pilot[PILOT_STEPS // 3 :].reshape(-1, 3)
    wide = stats.multivariate_t(settled.mean(axis=0), 1.3 * np.cov(settled.T), df=5, seed=rng)

    def anywhere(points):
        trial = wide.rvs(len(points))
        return trial, wide.logpdf(points) - wide.logpdf(trial)

    return walk(pilot[-1], STEPS, anywhere, observed, rng)


def draws(observed):
    """The chains (steps, chains, inputs), which are kept until the settings or the model change."""
    probe = log_likelihood((LOWER + UPPER)[None] / 2, observed, np.random.default_rng(0)).round(6)
    settings = np.array([SIMULATIONS, CHAINS, PILOT_STEPS, STEPS, *probe, *observed]).tobytes()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "discframe"
    file = cache / f"ricker-{blake2b(settings, digest_size=8).hexdigest()}.npy"
    if not file.exists():
        cache.mkdir(parents=True, exist_ok=True)
        np.save(partial := file.with_suffix(f".{os.getpid()}.npy"), sample(observed))
        partial.replace(file)
    return np.load(file)
