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
_NEAR, _WIDE, _WHOLE, _PRIOR = 0.45, 0.3, 0.2, 0.05  # shares of the proposals
_SMALLEST_BATCH = 32
_HOPELESS = 5000
_STALLED = 20  # accepted particles for each effective one that is wanted


def population(inputs: int, draws: int) -> int:
    """The effective size of a generation that only guides the next one."""
    return max(min(draws, 600), 50 * inputs)


def row(
    method: str, trials: Trials, before: Tally, stage: Particles, tolerance: float
) -> Generation:
    """The record of a generation in which all of ``stage`` was accepted."""
    calls, failures = trials.tally.calls - before.calls, trials.tally.failures - before.failures
    rate = len(stage.scores) / calls
    return Generation(method, tolerance, calls, failures, rate, trials.worth(stage, tolerance))


def proposal_for(particles: Particles, tolerance: float) -> Patchwork:
    """Gaussians that follow each mode of the particles within a tolerance, and wider ones.

    A proposal with thin tails gives rare large weights, and an effective size that is too high
    until one is seen. The wide parts prevent that, and the prior bounds every weight.
    """
    scores, weights = particles.scores, particles.weights()
    reach = max(tolerance, quantile(particles.distances, _KEPT_SHARE, weights))
    best, dimensions = particles.distances <= reach, scores.shape[1]
    near, whole = Patchwork.around(scores[best], weights[best]), Gaussian.around(scores, weights)
    widening = 1 + 1.5 / np.sqrt(dimensions)
    wide = [part._replace(root=part.root * widening) for part in near.parts]
    return Patchwork(
        [*near.parts, *wide, whole, Gaussian(np.zeros(dimensions), np.eye(dimensions))],
        np.concatenate([_NEAR * near.shares, _WIDE * near.shares, [_WHOLE, _PRIOR]]),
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
    proposed, worth, batch, patience = 0, 0.0, 0, _STALLED * size
    while worth < size:
        if not trials.left:
            raise OutOfCallsError
        wanted = 1.03 * proposed * (size / max(worth, 0.5) - 1) if parts else size
        count = ceil(min(max(wanted, _SMALLEST_BATCH), size + 8 * proposed, trials.largest_batch))
        rng = trials.generator(number, batch)
        if proposal is None:
            scores = trials.from_prior(count, rng)
        else:
            scores = proposal.draw(count, rng)
            scores = scores[trials.allows(scores)]
        new = trials.judged(scores[: trials.left], number, batch).within(tolerance)
        if proposal is not None and len(new.scores):
            new = new._replace(log_ratios=log_prior(new.scores) - proposal.log_density(new.scores))
        parts.append(new)
        proposed, batch, found = proposed + count, batch + 1, Particles.join(parts)
        worth = trials.worth(found, tolerance if last else None)
        if proposal is None and proposed > _HOPELESS and not len(found.scores):
            raise SimulatorError(
                f"None of {proposed:,} runs from the prior has a distance. {_why_none(trials)}"
            )
        if proposal is not None and worth < size / 2 and len(found.scores) > patience:
            # A few large weights show mass that the proposal seldom reaches, so aim at it too.
            proposal = _joined(proposal, proposal_for(found, tolerance))
            parts, proposed, patience = [], 0, 2 * patience
    return found


def _joined(first: Patchwork, second: Patchwork) -> Patchwork:
    return Patchwork([*first.parts, *second.parts], np.append(first.shares, second.shares) / 2)


def _why_none(trials: Trials) -> str:
    if not trials.tally.failures:
        return "Every distance was infinite: give a finite one, so that near misses can lead on."
    return trials.tally.cause or (
        "The simulator ran, so it is likely that the summaries or the distance function give NaN, "
        "as a log of zero or a division by zero can."
    )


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
    size = draws if last else population(particles.scores.shape[1], draws)
    size = max(size, draws) if goal is None else size  # any generation may then be the last
    proposal = proposal_for(particles, tolerance)
    found = _gather(trials, len(stage.rows), proposal, tolerance, size, last=last)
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
        worth = max(trials.worth(particles.within(bar), bar), 0.5)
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
        done = bool(reached) and last.ess >= draws
    return Stage((*stage.rows, last), particles, done)
