"""Very many runs of a study's simulator, as plain arrays."""

from contextlib import closing
from functools import cached_property
from typing import NamedTuple

import numpy as np
from attrs import frozen

from discframe.analysis.abc.summaries import Summariser
from discframe.core.arrays import Array, Index, Mask
from discframe.core.runs import Runs, describe_failures
from discframe.core.seeds import Identity, generator
from discframe.core.simulator import Simulator
from discframe.study.record import Study


class Batch(NamedTuple):
    """What some runs gave.

    Attributes:
        values: (runs, summaries), with a row of NaN for each run that failed.
        cause: Why one of the failed runs did; empty if none did, or if only its summaries are NaN.
    """

    values: Array
    cause: str

    @property
    def failed(self) -> Mask:
        """Whether each run failed, or lacks a summary."""
        return np.asarray(np.isnan(self.values[:, 0]))


@frozen(eq=False, slots=False)
class Batches:
    """Makes runs on a study's executor, and gives their summaries.

    Args:
        study: It must have a simulator, and its outputs must be known.
        summariser: Names the observed outputs, and summarises them.
        keep: Whether to store each run in the study's folder as it finishes, and to reuse those
            that are there. The values are the same either way.
    """

    study: Study
    summariser: Summariser
    keep: bool = False

    @property
    def simulator(self) -> Simulator:
        """The study's."""
        assert self.study.simulator is not None
        return self.study.simulator

    @cached_property
    def _columns(self) -> Index:
        return self.summariser.observations.locate(self.study.runs.layout)

    def run(self, inputs: Array, *identity: Identity) -> Batch:
        """One run at each row of ``inputs`` (runs, inputs). Repeat a row to replicate it.

        The seeds follow from the study's seed, ``identity`` and the row's number, so give each
        batch an identity of its own, such as ``"pilot", wave``.
        """
        return self.run_seeded(inputs, self.seeds(len(inputs), *identity))

    def seeds(self, count: int, *identity: Identity) -> Index:
        """A seed for each of ``count`` runs. More runs begin with the same seeds."""
        if not self.simulator.stochastic:
            return np.zeros(count, np.intp)
        return generator(self.study.seed, "batch", *identity).integers(1, 2**31, count, np.intp)

    def run_seeded(self, inputs: Array, seeds: Index) -> Batch:
        """One run for each input and seed. A vectorised simulator's block shares its seeds."""
        study = self.study
        with study.runner.session():
            if self.keep and study.folder is not None:
                runs = self.simulator.run(
                    inputs, seeds=seeds, earlier=study.runs.take(slice(0)), runner=study.runner
                )
                data, cause = self._observed(runs), next(iter(runs.errors[runs.failed]), "")
            else:
                data, cause = self._unkept(inputs, seeds)
        return Batch(self.summariser(data), cause)

    def _observed(self, runs: Runs) -> Array:
        # Joining restores the columns of derived outputs that every one of these runs lacks.
        return Runs.join([self.study.runs.take(slice(0)), runs]).usable_array[:, self._columns]

    def _unkept(self, inputs: Array, seeds: Index) -> tuple[Array, str]:
        known, cause = self.study.runs, ""
        layout = known.simulated
        values = np.full((len(inputs), len(layout)), np.nan)
        calls = self.simulator.outcomes(inputs, {}, seeds, self.study.runner.unkept())
        with closing(calls) as outcomes:
            for rows, result in outcomes:
                if isinstance(result, str):
                    cause = result
                else:
                    values[rows] = result.flatten(layout)
        if not np.isfinite(values).all():
            failed = ~np.isfinite(values).all(axis=1)
            cause = cause or describe_failures(values[failed][:1], layout)[0]
            values[failed] = np.nan
        if self._columns.max() < len(layout):
            return values[:, self._columns], cause
        runs = Runs(known.space, layout, inputs, values, describe_failures(values, layout))
        return self._observed(runs.derive_like(known)), cause
