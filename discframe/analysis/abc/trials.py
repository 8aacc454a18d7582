"""Trying inputs within a budget."""

from typing import Any, NamedTuple

import numpy as np
from attrs import define, field

from discframe.analysis.abc.batches import Batches, OutOfTimeError
from discframe.analysis.abc.kernels import Kernel
from discframe.analysis.abc.particles import Particles
from discframe.core.arrays import WORKING_VALUES, Array, Mask
from discframe.core.runs import Runs
from discframe.core.scores import inputs_at, normal_scores
from discframe.core.seeds import Identity, derive_seed, generator
from discframe.core.weights import effective_sizes

_LARGEST_BATCH = 2**16


class OutOfCallsError(Exception):
    """The budget of calls is spent."""


class Tally(NamedTuple):
    """The runs so far, how many of them failed, and why one did."""

    calls: int = 0
    failures: int = 0
    cause: str = ""


@define
class Trials:
    """Runs and judges inputs, which are given by their normal scores, and counts the runs.

    Attributes:
        batches: Makes the runs.
        kernel: Judges them.
        budget: The most runs.
        bar: Shows progress.
        tally: What has been spent.
        runs: The runs themselves, if ``batches`` keeps them.
    """

    batches: Batches
    kernel: Kernel
    budget: int
    bar: Any
    tally: Tally = field(factory=Tally)
    runs: list[Runs] = field(factory=list)

    @property
    def largest_batch(self) -> int:
        """The most runs to hold at once."""
        return int(
            np.clip(WORKING_VALUES // len(self.batches.study.runs.layout), 1, _LARGEST_BATCH)
        )

    @property
    def left(self) -> int:
        """The calls that remain."""
        return self.budget - self.tally.calls

    def generator(self, *identity: Identity) -> np.random.Generator:
        """The randomness of one step."""
        return generator(self.batches.study.seed, "abc", *identity)

    def inputs_at(self, scores: Array) -> Array:
        """The inputs with these scores."""
        return inputs_at(self.batches.study.space, scores)

    def allows(self, scores: Array) -> Mask:
        """Whether the region holds each."""
        region = self.batches.study.region
        return (
            region.contains(self.inputs_at(scores)) if region.waves else np.full(len(scores), True)
        )

    def worth(self, particles: Particles, tolerance: float | None = None) -> float:
        """The least effective size of any input, under ``particles.weights(tolerance)``."""
        if not len(particles.scores):
            return 0.0
        inputs = self.inputs_at(particles.scores)
        return float(effective_sizes(inputs, particles.weights(tolerance)).min())

    def from_prior(self, count: int, rng: np.random.Generator) -> Array:
        """Scores drawn from the priors within the region."""
        region = self.batches.study.region
        if not region.waves:
            return rng.standard_normal((count, len(region.space)))
        # Asked for no more than it holds, the region would give the same points again.
        drawn = region.prior_quantiles(
            max(count, len(region.witnesses) + 1), derive_seed(int(rng.integers(2**62)))
        )
        return normal_scores(rng.permutation(drawn)[:count])

    def simulate(self, scores: Array, *identity: Identity) -> tuple[Mask, Array, Array]:
        """Which runs succeed, and the inputs and the needed outputs of those that do."""
        if len(scores) > self.left:
            raise OutOfCallsError
        inputs, seeds = self.inputs_at(scores), self.batches.seeds(len(scores), "abc", *identity)
        try:
            outputs, cause, runs = self.batches.outputs(inputs, seeds, self.kernel.errors.needed)
        except OutOfTimeError as error:
            if error.runs:
                self.runs.append(error.runs)
            self.tally = self.tally._replace(calls=self.tally.calls + error.calls)
            raise
        if runs:
            self.runs.append(runs)
        calls, failures, earlier = self.tally
        self.tally = Tally(calls + len(scores), failures, earlier or cause)
        self.bar.update(len(scores))
        good = np.asarray(np.isfinite(outputs).all(axis=1))
        return (good, inputs, outputs) if good.all() else (good, inputs[good], outputs[good])

    def count_failures(self, number: int) -> None:
        """Note runs that failed or had no distance."""
        self.tally = self.tally._replace(failures=self.tally.failures + number)

    def judged(self, scores: Array, *identity: Identity) -> Particles:
        """A particle for each row of ``scores``, as if they came from the prior."""
        distances, log_kernels = np.full((2, len(scores)), np.nan)
        if len(scores):
            good, inputs, outputs = self.simulate(scores, *identity)
            if good.any():
                rng = self.generator("errors", *identity)
                distances[good], log_kernels[good] = self.kernel.judge(inputs, outputs, rng)
        self.count_failures(int(np.isnan(distances).sum()))
        return Particles(scores, distances, log_kernels, np.zeros(len(scores)))
