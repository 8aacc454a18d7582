"""Generations of weighted particles: by rejection from the prior, and by adaptive SMC.

A generation is made of whole batches, whose sizes follow from the results of those before. So it
depends neither on the workers nor on the clock.
"""

from math import ceil

import numpy as np

from discframe.analysis.abc.kernels import quantile
from discframe.analysis.abc.particles import Generation, Particles, Stage
from discframe.analysis.abc.trials import OutOfCallsError, Tally, Trials
from discframe.core.arrays import chunks
from discframe.core.errors import SimulatorError
from discframe.core.proposals import Gaussian, Patchwork, log_prior

LEAST_ACCEPTANCE = 0.02
"""With no tolerance to reach, SMC ends after a generation that accepts less than this."""

MOST_GENERATIONS = 20
"""Or after this many, as a simulator without noise may match ever more closely."""

_KEPT_SHARE = 0.25  # of a generation, within the next one's tolerance
_LEAST_SHARE = 0.1  # or as little as this, if that reaches the goal
_SHARES = (0.75, 0.2, 0.05)  # of proposals: near the best particles, near any, and from the prior
_SMALLEST_BATCH = 32
_HOPELESS = 5000


def population(inputs: int, draws: int) -> int:
    """The effective size of a generation that only guides the next one."""
    return max(min(draws, 600), 50 * inputs)


def row(
    method: str, trials: Trials, before: Tally, stage: Particles, tolerance: float
) -> Generation:
    """The record of a generation in which all of ``stage`` was accepted."""
    calls, failures = trials.tally.calls - before.calls, trials.tally.failures - before.failures
    rate = len(stage.scores) / calls
    return Generation(method, tolerance, calls, failures, rate, stage.worth(tolerance))


def proposal_for(particles: Particles) -> Patchwork:
    """Gaussians that follow each mode. The prior is among them, which bounds every weight."""
    scores, weights = particles.scores, particles.weights()
    best = particles.distances <= quantile(particles.distances, _KEPT_SHARE, weights)
    prior = Gaussian(np.zeros(scores.shape[1]), np.eye(scores.shape[1]))
    mixed = (
        Patchwork.around(scores[best], weights[best]),
        Patchwork.around(scores, weights),
        Patchwork([prior], np.ones(1)),
    )
    return Patchwork(
        [part for each in mixed for part in each.parts],
        np.concatenate([share * each.shares for share, each in zip(_SHARES, mixed, strict=True)]),
    )


def _gather(
    trials: Trials,
    number: int,
    proposal: Patchwork | None,
    tolerance: float,
    size: int,
    *,
    last: bool = False,
) -> Particles:
    """Accepted particles that are worth ``size``: for the posterior, if these are the ``last``."""
    parts: list[Particles] = []
    proposed, worth = 0, 0.0
    while worth < size:
        if not trials.left:
            raise OutOfCallsError
        wanted = 1.03 * proposed * (size / max(worth, 0.5) - 1) if parts else size
        count = ceil(min(max(wanted, _SMALLEST_BATCH), size + 8 * proposed, trials.largest_batch))
        rng = trials.generator(number, len(parts))
        if proposal is None:
            scores = trials.from_prior(count, rng)
        else:
            scores = proposal.draw(count, rng)
            scores = scores[trials.allows(scores)]
        new = trials.judged(scores[: trials.left], number, len(parts)).within(tolerance)
        if proposal is not None and len(new.scores):
            new = new._replace(log_ratios=log_prior(new.scores) - proposal.log_density(new.scores))
        parts.append(new)
        proposed, found = proposed + count, Particles.join(parts)
        worth = found.worth(tolerance if last else None) + 1e-9
        if proposal is None and proposed > _HOPELESS and not len(found.scores):
            raise SimulatorError(
                f"None of {proposed:,} runs from the prior has a distance. {trials.tally.cause}"
            )
    return found


def first_stage(trials: Trials, method: str, size: int) -> Stage:
    """Runs from the prior, all of which are accepted unless they fail."""
    before, particles = trials.tally, _gather(trials, 0, None, np.inf, size)
    return Stage((row(method, trials, before, particles, np.inf),), particles, done=False)


def smc_stage(trials: Trials, stage: Stage, draws: int) -> Stage:
    """The next generation: fresh inputs from near the last, with importance weights."""
    particles, before = stage.particles, trials.tally
    distances, weights = particles.distances, particles.weights()
    goal = trials.kernel.goal(particles, stage.tolerance)
    tolerance = quantile(distances, _KEPT_SHARE, weights)
    if tolerance >= stage.tolerance:  # ties, as between counts
        tolerance = float(distances[distances < stage.tolerance].max(initial=-np.inf))
    if goal is None and tolerance == -np.inf:
        return stage._replace(done=True)
    last = False
    if goal is not None and goal >= min(tolerance, quantile(distances, _LEAST_SHARE, weights)):
        tolerance, last = goal, True
    full = last or goal is None
    size = population(particles.scores.shape[1], draws)
    size = draws if last else max(size, draws * full)
    found = _gather(trials, len(stage.rows), proposal_for(particles), tolerance, size, last=last)
    rows = (*stage.rows, row("smc", trials, before, found, tolerance))
    spent = rows[-1].acceptance_rate < LEAST_ACCEPTANCE or len(rows) >= MOST_GENERATIONS
    return Stage(rows, found, done=last or (goal is None and spent))


def rejection_stage(trials: Trials, stage: Stage, draws: int) -> Stage:
    """Up to twice the runs from the prior, keeping the nearest of all so far."""
    if not trials.left:
        raise OutOfCallsError
    particles, before, number = stage.particles, trials.tally, len(stage.rows)
    goal, made = trials.kernel.goal(particles, stage.tolerance), sum(r.calls for r in stage.rows)
    count = made
    if goal is not None:
        bar = min(goal, stage.tolerance)
        worth = max(particles.within(bar).worth(bar), 0.5)
        count = ceil(np.clip(1.03 * made * (draws / worth - 1), _SMALLEST_BATCH, made))
    for batch, rows in enumerate(chunks(min(count, trials.left), trials.largest_batch)):
        scores = trials.from_prior(rows.stop - rows.start, trials.generator(number, batch))
        new = trials.judged(scores, number, batch).within(stage.tolerance)
        particles = Particles.join([particles, new])
    nearest = min(draws, len(particles.distances)) - 1
    tolerance = float(np.partition(particles.distances, nearest)[nearest])
    if (goal := trials.kernel.goal(particles, stage.tolerance)) is not None:
        tolerance = max(tolerance, goal)
    # Nothing beyond an earlier tolerance was kept, so it can only fall.
    tolerance = min(tolerance, stage.tolerance)
    particles = particles.within(tolerance)
    last = row("rejection", trials, before, particles, tolerance)
    last = last._replace(acceptance_rate=len(particles.scores) / (made + last.calls))
    if goal is None:
        done = not trials.left
    else:
        reached = tolerance <= goal or particles.log_kernels.any()  # weights make that exact
        done = bool(reached) and last.ess + 1e-9 >= draws
    return Stage((*stage.rows, last), particles, done)
