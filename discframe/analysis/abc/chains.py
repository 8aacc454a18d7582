"""ABC by Markov chains (Marjoram et al. 2003), many of which step together."""

from math import ceil

import numpy as np

from discframe.analysis.abc.particles import Generation, Particles, Stage
from discframe.analysis.abc.populations import proposal_for
from discframe.analysis.abc.trials import Trials
from discframe.core.arrays import Array
from discframe.core.posterior import Posterior
from discframe.core.proposals import Gaussian, accepted, log_prior
from discframe.core.weights import resample

WALKERS = 128

_CHAINS = 4
_WARM_UP = 4  # records
_FIRST_RECORDS = 8
_LOCAL_SHARE = 0.25


def chains_posterior(trials: Trials, walks: Array) -> Posterior:
    """Four chains, each a quarter of the walkers end to end."""
    scores = walks[_WARM_UP:].swapaxes(0, 1).reshape(-1, walks.shape[2])
    draws = trials.inputs_at(scores).reshape(_CHAINS, -1, walks.shape[2])
    return Posterior(trials.batches.study.space, draws)


def mcmc_stage(trials: Trials, stage: Stage, draws: int) -> Stage:
    """Lengthen the chains by half. They start from particles that are within the tolerance."""
    particles, tolerance, before = stage.particles, stage.tolerance, trials.tally
    weights, number = particles.weights(tolerance), len(stage.rows)
    rng = trials.generator("chains", number)
    walkers = stage.walkers or particles.take(rng.permutation(resample(weights, WALKERS, rng)))
    walks = [] if stage.walks is None else list(stage.walks)
    # A chain that seldom moves is recorded as seldom, so that its memory stays small.
    thinning = ceil(0.5 / [r for r in stage.rows if r.method == "smc"][-1].acceptance_rate)
    steps = thinning * (len(walks) // 2 or _WARM_UP + _FIRST_RECORDS)
    anywhere = proposal_for(particles, tolerance)
    nearby = Gaussian.around(particles.scores, weights)
    moves, likelihood = 0, trials.kernel.log_likelihood
    for step in range(1, steps + 1):
        if rng.random() < _LOCAL_SHARE:
            scores, ratios = nearby.step(walkers.scores, 0.3, rng.normal(size=walkers.scores.shape))
        else:
            scores, ratios = anywhere.step(walkers.scores, rng)
        ratios = ratios + log_prior(scores) - log_prior(walkers.scores)
        rows = np.flatnonzero(trials.allows(scores))
        tried = trials.judged(scores[rows], number, step)
        proposed = ratios[rows] + likelihood(tried, tolerance)
        moved = np.flatnonzero(accepted(proposed, likelihood(walkers, tolerance)[rows], rng))
        places = np.arange(WALKERS)
        places[rows[moved]] = WALKERS + moved
        walkers, moves = Particles.join([walkers, tried]).take(places), moves + len(moved)
        if step % thinning == 0:
            walks.append(walkers.scores)
    posterior = chains_posterior(trials, recorded := np.array(walks))
    ess = float(posterior.summary["ess"].min())
    calls, failures = trials.tally.calls - before.calls, trials.tally.failures - before.failures
    last = Generation("mcmc", tolerance, calls, failures, moves / (steps * WALKERS), ess)
    return Stage((*stage.rows, last), particles, posterior.suffices(draws), walkers, recorded)
