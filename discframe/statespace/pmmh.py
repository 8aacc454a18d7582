"""Markov chains for a state-space model's inputs (Andrieu, Doucet and Holenstein 2010)."""

from typing import NamedTuple

import numpy as np
from attrs import field, frozen

from discframe.core.arrays import Array
from discframe.core.errors import count, one_of
from discframe.core.posterior import LEAST_EFFECTIVE_DRAWS, Posterior
from discframe.core.progress import progress
from discframe.core.seeds import derive_seed, generator
from discframe.core.weights import resample
from discframe.statespace.cloud import Cloud, Filters, Sizes
from discframe.statespace.filter import Filter, Proposal
from discframe.statespace.moves import Mover
from discframe.statespace.passes import Passes
from discframe.statespace.population import Population, Sweep
from discframe.statespace.resuming import checkpoint_for, to_the_end
from discframe.statespace.smc2 import NO_FORECAST, check_sizes
from discframe.study.analysis import Analysis
from discframe.study.record import Study

_CHAINS = 4
_WALKERS = 16  # in each chain
_PILOT_POINTS = 200
_WARM_UP = 20
_CHECK_EVERY = 20


class _Walkers(NamedTuple):
    """The walkers, and for each step since the warm-up their scores and log likelihoods."""

    cloud: Cloud
    sizes: Sizes
    mover: Mover
    noise: float
    steps: int = 0
    walks: tuple[Array, ...] = ()
    accepted: float = 0.0
    enough: bool = False


@frozen(eq=False, repr=False)
class PMMH(Analysis):
    """Particle marginal Metropolis-Hastings: chains whose likelihood is a filter's estimate.

    A small run of SMC² finds the starting points, the proposal and the number of particles. Then 64
    walkers advance together until every input has enough effective draws and an R-hat of at most
    1.01. They are reported as four chains, each a quarter of the walkers end to end.

    Args:
        draws: The least effective number of draws of every input.
        most_steps: The length at which to give up on convergence, with a warning.
        particles: The particles that each filter starts with.
        most_particles: The most to which they may grow.
        proposal: As for a :class:`ParticleFilter`.
    """

    draws: int = field(default=1000, kw_only=True, validator=count(LEAST_EFFECTIVE_DRAWS, 10**6))
    most_steps: int = field(default=2000, kw_only=True, validator=count(10, 10**5))
    particles: int = field(default=64, kw_only=True, validator=count(2, 10**6))
    most_particles: int = field(default=4096, kw_only=True, validator=count(2, 10**6))
    proposal: Proposal = field(
        default="bootstrap", kw_only=True, validator=one_of("bootstrap", "bridge")
    )

    takes_discrepancy = False

    def check(self, study: Study) -> None:
        """Refuse a study that has no state-space model, and sizes that would not fit in memory."""
        Filter.of(study, self.proposal)
        check_sizes(_pilot_points(study), self.particles, self.most_particles)

    def apply(self, study: Study) -> Study:
        """Give the study its posterior."""
        filter_, seed = Filter.of(study, self.proposal), derive_seed(study.seed, "pmmh")
        filters, sizes = Filters(filter_, Passes(study.runner.unkept())), self._sizes
        start = _start(study, Sweep(filters, _pilot_points(study), sizes, None, seed))

        def advance(walkers: _Walkers) -> _Walkers:
            walkers = _stepped(filters, walkers, seed)
            bar.update(walkers.steps - bar.n)
            if not walkers.walks or len(walkers.walks) % _CHECK_EVERY:
                return walkers
            return walkers._replace(enough=self._posterior(filters, walkers).suffices(self.draws))

        def is_done(walkers: _Walkers) -> bool:
            return walkers.enough or len(walkers.walks) >= self.most_steps

        checkpoint = checkpoint_for(study, filter_, "pmmh", sizes, self.draws)
        with progress("PMMH", None, "step") as bar:
            posterior = self._posterior(filters, to_the_end(start, advance, is_done, checkpoint))
        finding, level = posterior.verdict(self.draws)
        return study.replace(posterior=posterior).noting(finding, level=level)

    @property
    def _sizes(self) -> tuple[int, int]:
        return self.particles, self.most_particles

    def _posterior(self, filters: Filters, walkers: _Walkers) -> Posterior:
        walks = np.stack(walkers.walks[: self.most_steps], axis=1)
        chains = walks.reshape(_CHAINS, -1, walks.shape[2])
        scores = chains[..., :-1]
        return Posterior(
            filters.filter.model.space,
            filters.points(scores.reshape(-1, scores.shape[2])).reshape(scores.shape),
            statistics={"total_log_likelihood": chains[..., -1]},
            details={
                "method": "PMMH",
                "acceptance_rate": walkers.accepted / len(walkers.walks),
                "particles": walkers.sizes.particles,
            },
            why_no_forecast=NO_FORECAST,
        )


def _pilot_points(study: Study) -> int:
    return max(_PILOT_POINTS, 20 * len(study.space))


def _start(study: Study, sweep: Sweep) -> _Walkers:
    filter_ = sweep.filters.filter

    def advance(population: Population | None) -> Population:
        population = sweep.next(population)
        bar.update(len(population.cumulative) - bar.n)
        return population

    checkpoint = checkpoint_for(study, filter_, "pilot", sweep.particles)
    with progress("Finding where to start", filter_.schedule.steps, "time") as bar:
        pilot = to_the_end(None, advance, sweep.is_done, checkpoint)
    assert pilot is not None
    rows = resample(pilot.weights, _CHAINS * _WALKERS, generator(sweep.seed, "walkers"))
    mover = pilot.mover.refitted(pilot.cloud.scores, pilot.weights, rows)
    noise = pilot.renewals[-1].noise if pilot.renewals else 0
    return _Walkers(pilot.cloud.take(rows), pilot.sizes, mover, noise)


def _stepped(filters: Filters, walkers: _Walkers, seed: int) -> _Walkers:
    seed = derive_seed(seed, "walk", walkers.steps)
    cloud, moved = walkers.mover.step(filters, walkers.cloud, walkers.sizes, 1, seed)
    walkers, acceptance = (
        walkers._replace(cloud=cloud, steps=walkers.steps + 1),
        float(moved.mean()),
    )
    if walkers.steps <= _WARM_UP:
        return walkers._replace(mover=walkers.mover.tuned(acceptance, walkers.noise))
    walks = (*walkers.walks, np.column_stack([cloud.scores, cloud.after]))
    return walkers._replace(walks=walks, accepted=walkers.accepted + acceptance)
