"""One run of SMC² (Chopin, Jacob and Papaspiliopoulos 2013), a pass of the filters at a time."""

import logging
from typing import NamedTuple

import numpy as np
from attrs import frozen
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

from discframe.core.arrays import Array
from discframe.core.proposals import remembered
from discframe.core.seeds import derive_seed, generator
from discframe.core.weights import effective_size, resample
from discframe.statespace.cloud import Cloud, Filters, Sizes
from discframe.statespace.moves import Mover

logger = logging.getLogger(__name__)

_MOVE_BELOW = 0.5  # the effective share of the points
_LEAST_SHARE = 0.3  # an observation that would leave less is taken in by degrees
_MOST_NOISE = 1.5  # the variance of a log likelihood, above which the particles double
_PROBES = 48
_MOST_MOVES = 10
_FORGOTTEN = 0.25
_MOST_DEGREES = 50


class Renewal(NamedTuple):
    """One resampling of the points, and the moves that followed."""

    step: int
    power: float
    ess: float
    particles: int
    noise: float
    moves: int = 0
    acceptance: float = 0.0


class Population(NamedTuple):
    """All that a run needs in order to go on.

    Attributes:
        cloud: The points.
        sizes: Their filters' particles.
        log_weights: The mean of the weights is the evidence so far.
        mover: The latest proposals.
        power: How much of the latest observation they hold.
        cumulative: The log evidence after each whole step.
        renewals: What has been done to the points.
        memory: Roughly the correlation of the points with those resampled; zero between moves.
    """

    cloud: Cloud
    sizes: Sizes
    log_weights: Array
    mover: Mover
    power: float = 0.0
    cumulative: tuple[float, ...] = ()
    renewals: tuple[Renewal, ...] = ()
    memory: float = 0.0

    @property
    def weights(self) -> Array:
        """The weights, which sum to one."""
        return np.asarray(softmax(self.log_weights))


@frozen(eq=False)
class Sweep:
    """Takes a population through the observations.

    Attributes:
        filters: Runs the filters.
        points: How many points of the input space there are.
        particles: The least and the most of each filter.
        moves: The moves after each resampling; None for as many as are needed, up to ten.
        seed: With the state of a population, decides what happens to it next.
    """

    filters: Filters
    points: int
    particles: tuple[int, int]
    moves: int | None
    seed: int

    def is_done(self, population: Population | None) -> bool:
        """Whether it has met every observation."""
        steps = self.filters.filter.schedule.steps
        return bool(population and len(population.cumulative) == steps and not population.memory)

    def next(self, population: Population | None) -> Population:
        """The population after a little more work."""
        if population is None:
            shape = self.points, len(self.filters.filter.model.space)
            scores, sizes = (
                generator(self.seed, "prior").normal(size=shape),
                Sizes(self.particles[0]),
            )
            cloud = self.filters.afresh(scores, sizes, 1, self.seed)
            return Population(cloud, sizes, np.zeros(self.points), Mover.for_prior(shape[1]))
        if population.memory:
            return self._moved(population)
        if population.power < 1:
            return self._weighed(population)
        seed = derive_seed(self.seed, "onward", population.cloud.swarm.steps)
        cloud = self.filters.onward(population.cloud, population.sizes, seed)
        return population._replace(cloud=cloud, power=0.0)

    def _weighed(self, population: Population) -> Population:
        """Take in as much of the latest observation as the weights can bear."""
        cloud, step = population.cloud, population.cloud.swarm.steps - 1
        log_weights, gain = np.where(cloud.alive, population.log_weights, -np.inf), cloud.gain
        if not np.isfinite(log_weights).any():
            raise self.filters.filter.collapse(step)

        def size(rise: float) -> float:
            raised = log_weights + rise * gain
            return effective_size(np.exp(raised - raised.max()))

        rise = left = 1 - population.power
        least = _LEAST_SHARE * min(self.points, size(0) / _MOVE_BELOW)
        degrees = sum(each.step == step for each in population.renewals[-_MOST_DEGREES:])
        if size(left) < least and degrees < _MOST_DEGREES:
            found = brentq(lambda log: size(np.exp(log)) - least, -740, np.log(left), xtol=0.01)
            rise = min(float(np.exp(found)), left)
        power = 1.0 if rise == left else population.power + rise
        population = population._replace(log_weights=log_weights + rise * gain, power=power)
        if power == 1:
            evidence = float(logsumexp(population.log_weights) - np.log(self.points))
            population = population._replace(cumulative=(*population.cumulative, evidence))
        if power == 1 and size(rise) >= _MOVE_BELOW * self.points:
            return population
        return self._resampled(population)

    def _resampled(self, population: Population) -> Population:
        seed, weights = derive_seed(self.seed, len(population.renewals)), population.weights
        rows = resample(weights, self.points, generator(seed, "resample"))
        level = logsumexp(population.log_weights) - np.log(self.points)
        population = population._replace(
            cloud=population.cloud.take(rows),
            log_weights=np.full(self.points, level),
            mover=population.mover.refitted(population.cloud.scores, weights, rows),
            memory=1.0,
        )
        noise = self._noise(population, derive_seed(seed, "probe"))
        if noise > _MOST_NOISE and 2 * population.sizes.particles <= self.particles[1]:
            population, noise = self._grown(population, derive_seed(seed, "twin")), noise / 2
        step, particles = population.cloud.swarm.steps - 1, population.sizes.particles
        renewal = Renewal(step, population.power, effective_size(weights), particles, noise)
        return population._replace(renewals=(*population.renewals, renewal))

    def _noise(self, population: Population, seed: int) -> float:
        """The variance of a log likelihood: by that much, a kept one exceeds a fresh one."""
        rows = np.unique(np.linspace(0, self.points - 1, _PROBES).astype(np.intp))
        kept = population.cloud.take(rows)
        fresh = self.filters.afresh(kept.scores, population.sizes, kept.swarm.steps, seed)
        return max(float(np.median(kept.fit(population.power) - fresh.fit(population.power))), 0)

    def _grown(self, population: Population, seed: int) -> Population:
        cloud, sizes, power = population.cloud, population.sizes, population.power
        twin = self.filters.afresh(cloud.scores, sizes, cloud.swarm.steps, seed)
        both = cloud.beside(twin)
        # Zero at a power of one, where the pair's likelihood is the mean of its halves'.
        gain = both.fit(power) - np.logaddexp(cloud.fit(power), twin.fit(power)) + np.log(2)
        return population._replace(
            cloud=both,
            sizes=sizes._replace(joins=(*sizes.joins, cloud.swarm.steps)),
            log_weights=population.log_weights + gain,
        )

    def _moved(self, population: Population) -> Population:
        mover, (*earlier, last) = population.mover, population.renewals
        seed = derive_seed(self.seed, "move", len(earlier), last.moves)
        cloud, moved = mover.step(
            self.filters, population.cloud, population.sizes, population.power, seed
        )
        acceptance, moves = float(moved.mean()), last.moves + 1
        memory = population.memory * remembered(acceptance, mover.size)
        done = moves == (self.moves or _MOST_MOVES) or (not self.moves and memory < _FORGOTTEN)
        mean = last.acceptance + (acceptance - last.acceptance) / moves
        last = last._replace(moves=moves, acceptance=mean)
        if done:
            logger.debug("%s, with steps of size %.2g.", last, mover.size)
        return population._replace(
            cloud=cloud,
            renewals=(*earlier, last),
            mover=mover.tuned(acceptance, last.noise),
            memory=0.0 if done else max(memory, 1e-9),
        )
