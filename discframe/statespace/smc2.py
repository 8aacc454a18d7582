"""The posterior of a state-space model's inputs, and its evidence."""

import logging
from typing import NamedTuple

import numpy as np
import xarray as xr
from attrs import asdict, evolve, field, frozen
from scipy.special import softmax

from discframe.core.arrays import Array, group_rows
from discframe.core.errors import InputError, count, one_of
from discframe.core.posterior import Posterior
from discframe.core.progress import progress
from discframe.core.seeds import derive_seed
from discframe.statespace.cloud import Filters
from discframe.statespace.evidence import Evidence
from discframe.statespace.filter import MOST_PARTICLES, Filter, Proposal
from discframe.statespace.passes import Passes
from discframe.statespace.population import Population, Renewal, Sweep
from discframe.statespace.resuming import checkpoint_for, to_the_end
from discframe.study.analysis import Analysis
from discframe.study.record import Study

NO_FORECAST = "A state-space model's forecast starts from its state: run a ParticleSmoother."

_STICKY = 4  # the variance of a log likelihood, at which few moves are accepted
_ROUGH = 1  # the error of a log evidence


class _Repeat(NamedTuple):
    """What is kept of a finished population."""

    scores: Array
    fits: Array
    log_weights: Array
    cumulative: Array
    renewals: tuple[Renewal, ...]


class _Stage(NamedTuple):
    finished: tuple[_Repeat, ...] = ()
    population: Population | None = None


@frozen(eq=False, repr=False)
class SMC2(Analysis):
    """SMC²: weighted points from the priors meet the observations in turn, each with a filter.

    When the weights grow uneven, the points are resampled and moved by PMMH steps. The filters'
    particles double whenever a log likelihood's variance passes 1.5. The study gains a
    ``posterior`` and ``results["evidence"]``, an :class:`Evidence`.

    Args:
        points: The points of the input space in each repeat.
        particles: The particles that each filter starts with.
        most_particles: The most to which they may grow.
        proposal: As for a :class:`ParticleFilter`.
        repeats: How many independent runs to pool; their spread gives the evidence's error.
        moves: The moves after each resampling. By default there are as many as it takes for the
            points to forget their start, up to ten.
    """

    points: int = field(default=250, kw_only=True, validator=count(16, 10**6))
    particles: int = field(default=64, kw_only=True, validator=count(2, 10**6))
    most_particles: int = field(default=4096, kw_only=True, validator=count(2, 10**6))
    proposal: Proposal = field(
        default="bootstrap", kw_only=True, validator=one_of("bootstrap", "bridge")
    )
    repeats: int = field(default=4, kw_only=True, validator=count(1, 1000))
    moves: int | None = field(default=None, kw_only=True, validator=count(1, 1000))

    takes_discrepancy = False

    def check(self, study: Study) -> None:
        """Refuse a study that has no state-space model, and sizes that would not fit in memory."""
        Filter.of(study, self.proposal)
        check_sizes(self.points, self.particles, self.most_particles)

    def apply(self, study: Study) -> Study:
        """Give the study its posterior and its evidence."""
        filter_ = Filter.of(study, self.proposal)
        filters, steps = Filters(filter_, Passes(study.runner.unkept())), filter_.schedule.steps
        sizes = self.particles, self.most_particles

        def advance(stage: _Stage) -> _Stage:
            seed = derive_seed(study.seed, "smc2", len(stage.finished))
            sweep = Sweep(filters, self.points, sizes, self.moves, seed)
            now = sweep.next(stage.population)
            bar.update(len(stage.finished) * steps + len(now.cumulative) - bar.n)
            if not sweep.is_done(now):
                return stage._replace(population=now)
            cloud, cumulative = now.cloud, np.array(now.cumulative)
            repeat = _Repeat(cloud.scores, cloud.after, now.log_weights, cumulative, now.renewals)
            return _Stage((*stage.finished, repeat))

        # More repeats go on from fewer, so the number is no part of the checkpoint's name.
        checkpoint = checkpoint_for(study, filter_, "smc2", {**asdict(self), "repeats": None})
        with progress("SMC²", self.repeats * steps, "time") as bar:
            stage = to_the_end(
                _Stage(), advance, lambda stage: len(stage.finished) >= self.repeats, checkpoint
            )
        scores, fits, log_weights, cumulative, renewals = zip(
            *stage.finished[: self.repeats], strict=True
        )
        times = xr.DataArray(filter_.model.labels[:steps], dims=filter_.model.dim)
        evidence = Evidence(times, np.array(cumulative), renewals, self.points)
        # The weights were never normalised, so each repeat counts in proportion to its evidence.
        weights = softmax(np.concatenate(log_weights))
        # Copies of a point that never moved are one draw.
        distinct, group = group_rows(np.vstack(scores))
        posterior = Posterior(
            study.space,
            filters.points(distinct)[None],
            np.bincount(group, weights).astype(float)[None],
            {
                "total_log_likelihood": np.concatenate(fits)[
                    None, np.unique(group, return_index=True)[1]
                ]
            },
            {"method": "SMC2", "log_evidence": evidence.log_evidence},
            why_no_forecast=NO_FORECAST,
        )
        return self._noted(study.replace(posterior=posterior), evidence)

    def _noted(self, study: Study, evidence: Evidence) -> Study:
        last = [own[-1] for own in evidence.renewals if own]
        particles = max((each.particles for each in last), default=self.particles)
        error = f" ± {evidence.error:.2f}" if self.repeats > 1 else ", with no measure of its error"
        finding = (
            f"The log evidence is {evidence.log_evidence:.2f}{error}, from {self.repeats} x "
            f"{self.points} points with up to {particles:,} particles each."
        )
        doubts = ""
        if last and (noise := np.mean([each.noise for each in last])) > _STICKY:
            doubts += (
                f" A log likelihood still has a variance of {noise:.2g}, so the points hardly "
                "move: raise particles or most_particles."
            )
        if evidence.error > _ROUGH:
            doubts += " The repeats disagree, so the evidence is probably too low: use more points."
        level = logging.WARNING if doubts else logging.INFO
        evidence = evolve(evidence, warning=doubts.strip())
        return study.noting(finding + doubts, level=level, evidence=evidence)


def check_sizes(points: int, particles: int, most_particles: int) -> None:
    """Refuse filters that could grow too large to hold."""
    if (held := points * max(particles, most_particles)) > MOST_PARTICLES:
        raise InputError(
            f"{points:,} filters could grow to {held:,} particles in all, and the limit is "
            f"{MOST_PARTICLES:,}. Lower most_particles."
        )
