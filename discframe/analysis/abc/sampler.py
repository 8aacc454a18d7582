"""Taking ABC from one generation to the next, with a checkpoint after each."""

from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from discframe.analysis.abc import chains, populations
from discframe.analysis.abc.batches import OutOfTimeError
from discframe.analysis.abc.distances import TERMS, Scaling
from discframe.analysis.abc.kernels import UniformKernel
from discframe.analysis.abc.particles import Stage
from discframe.analysis.abc.trials import OutOfCallsError, Tally, Trials
from discframe.core.arrays import chunks
from discframe.core.errors import SimulatorError
from discframe.running.checkpoints import Checkpoint

OUT_OF_CALLS, OUT_OF_TIME = "budget", "most_seconds"

_RUNS_A_TERM = 20
_LEAST_PILOT = 20


class Progress(NamedTuple):
    """What a checkpoint holds. ``stopped`` names the budget that ran out, if one did."""

    tally: Tally = Tally()
    scaling: Scaling | None = None
    stage: Stage | None = None
    stopped: str = ""


def _loaded(checkpoint: Checkpoint | None) -> Progress | None:
    return checkpoint.load() if checkpoint else None


def pilot_size(pilot: str, population: int, summaries: int) -> int:
    """The runs from which to learn a ``"scale"`` or a ``"regression"``; none if neither."""
    if pilot == "regression":
        return max(4 * population, _RUNS_A_TERM * TERMS * summaries)
    return population if pilot else 0


@frozen(eq=False)
class Sampler:
    """One run of ABC.

    Attributes:
        trials: Runs and judges inputs.
        method: ``"smc"``, ``"rejection"`` or ``"mcmc"``.
        draws: The effective size to reach.
        pilot: What to learn first: ``"scale"``, ``"regression"`` or nothing.
        checkpoint: Where to keep each whole generation, if anywhere. It holds only what the budget
            had no effect on, so a run with a larger one can go on from it.
        ending: Where to keep what follows, once this budget is spent.
    """

    trials: Trials
    method: str
    draws: int
    pilot: str
    checkpoint: Checkpoint | None
    ending: Checkpoint | None

    @property
    def population(self) -> int:
        """The effective size of an early generation."""
        return populations.population(len(self.trials.batches.study.space), self.draws)

    def run(self) -> Progress:
        """Go on from the checkpoint until the method ends or a budget runs out."""
        fresh = Progress(self.trials.tally)
        shared = _loaded(self.checkpoint) or fresh
        affordable = shared.tally.calls < self.trials.budget
        progress = _loaded(self.ending) or (shared if affordable else fresh)
        self.trials.tally = progress.tally
        while not progress.stopped and not self._is_done(progress.stage):
            try:
                progress = self._next(progress)._replace(tally=self.trials.tally)
            except OutOfTimeError:  # not kept, since another attempt has its own time
                return progress._replace(tally=self.trials.tally, stopped=OUT_OF_TIME)
            except OutOfCallsError:
                progress = progress._replace(tally=self.trials.tally, stopped=OUT_OF_CALLS)
            if progress.stopped or not self.trials.left:
                if self.ending:
                    self.ending.save(progress)
            elif affordable and self.checkpoint:
                self.checkpoint.save(progress)
        return progress

    def _is_done(self, stage: Stage | None) -> bool:
        return bool(stage and stage.done and (self.method != "mcmc" or stage.walkers))

    def _next(self, progress: Progress) -> Progress:
        trials, stage = self.trials, progress.stage
        if self.pilot and isinstance(trials.kernel, UniformKernel):
            if progress.scaling is None:
                return progress._replace(scaling=self._learn(trials.kernel))
            trials.kernel = evolve(trials.kernel, scaling=progress.scaling)
        if stage is None:
            method = "rejection" if self.method == "rejection" else "smc"
            stage = populations.first_stage(trials, method, self.population)
        elif self.method == "rejection":
            stage = populations.rejection_stage(trials, stage, self.draws)
        elif self.method == "smc":
            stage = populations.smc_stage(trials, stage, self.draws)
        elif stage.done or stage.walkers:
            stage = chains.mcmc_stage(trials, stage, self.draws)
        else:
            stage = populations.smc_stage(trials, stage, max(self.population, 2 * chains.WALKERS))
        return progress._replace(stage=stage)

    def _learn(self, kernel: UniformKernel) -> Scaling:
        """Learn from runs of its own, since a regression fits those too well to judge them."""
        trials, rng = self.trials, self.trials.generator("pilot")
        size = pilot_size(self.pilot, self.population, len(kernel.summariser.observed))
        if size > trials.left:
            raise OutOfCallsError
        scores = trials.from_prior(size, rng)
        summaries = np.full((size, len(kernel.summariser.observed)), np.nan)
        for rows in chunks(size, trials.largest_batch):
            good, inputs, outputs = trials.simulate(scores[rows], "pilot", rows.start)
            if good.any():
                summaries[rows][good] = kernel.summaries(inputs, outputs, rng)
        usable = ~np.isnan(summaries).any(axis=1)
        trials.count_failures(int((~usable).sum()))
        if usable.sum() < _LEAST_PILOT:
            raise SimulatorError(
                f"Only {usable.sum()} of {size:,} runs from the prior have summaries, which is too "
                f"few to learn their scales. {trials.tally.cause}"
            )
        if self.pilot == "regression":
            return Scaling.by_regression(summaries[usable], scores[usable])
        return Scaling.by_spread(summaries[usable])
