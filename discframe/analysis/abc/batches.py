"""Very many runs of a study's simulator, as plain arrays."""

from collections.abc import Callable, Iterable
from contextlib import closing
from time import monotonic
from typing import NamedTuple

import numpy as np
from attrs import frozen

from discframe.analysis.abc.summaries import Summariser
from discframe.core.arrays import Array, Index, Mask
from discframe.core.calls import Call, Outcome, Outcomes, Runner
from discframe.core.failures import describe_failures
from discframe.core.layout import Layout
from discframe.core.runs import Runs, Settings
from discframe.core.seeds import Identity, generator
from discframe.core.simulator import Simulator
from discframe.study.record import Study


class OutOfTimeError(Exception):
    """The deadline passed after ``calls`` runs of a batch, which are ``runs`` if they are kept."""

    runs: Runs | None = None

    def __init__(self, calls: int) -> None:
        self.calls = calls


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


@frozen(eq=False)
class Batches:
    """Makes runs on a study's executor, and gives their summaries.

    Args:
        study: It must have a simulator, and its outputs must be known.
        summariser: Names the observed outputs, and summarises them.
        keep: Whether to store each run in the study's folder as it finishes, and to reuse those
            that are there. The values are the same either way.
        deadline: The reading of ``time.monotonic`` after which a batch is given up.
    """

    study: Study
    summariser: Summariser
    keep: bool = False
    deadline: float = np.inf

    @property
    def simulator(self) -> Simulator:
        """The study's."""
        assert self.study.simulator is not None
        return self.study.simulator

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
        observed = self.summariser.observations.layout
        data, cause, _ = self.outputs(inputs, seeds, observed)
        return Batch(self.summariser(data), cause)

    def outputs(
        self, inputs: Array, seeds: Index, wanted: Layout
    ) -> tuple[Array, str, Runs | None]:
        """Some outputs with NaN where a run failed, why one did, and the runs if they are kept."""
        study, none = self.study, self.study.runs.take(slice(0))
        columns = none.layout.locate(wanted)
        with study.runner.session():
            if self.keep:
                runner = _Timed(study.runner, self.deadline)
                runs = self.simulator.run(inputs, seeds=seeds, earlier=none, runner=runner)
                cause = next(iter(runs.errors[runs.failed]), "")
            else:
                values, cause = self._unkept(inputs, seeds)
                if columns.max() < len(none.simulated):
                    return values[:, columns], cause, None
                errors = describe_failures(values, none.simulated)
                runs = Runs(none.space, none.simulated, inputs, values, errors).derive_like(none)
        # Joining restores the columns of derived outputs that every one of these runs lacks.
        return Runs.join([none, runs]).usable_array[:, columns], cause, runs if self.keep else None

    def _unkept(self, inputs: Array, seeds: Index) -> tuple[Array, str]:
        layout, cause = self.study.runs.simulated, ""
        values = np.full((len(inputs), len(layout)), np.nan)
        runner = _Timed(self.study.runner.unkept(), self.deadline)
        with closing(self.simulator.outcomes(inputs, {}, seeds, runner)) as outcomes:
            for rows, result in outcomes:
                if isinstance(result, str):
                    cause = result
                else:
                    values[rows] = result.flatten(layout)
        if not np.isfinite(values).all():
            failed = ~np.isfinite(values).all(axis=1)
            cause = cause or describe_failures(values[failed][:1], layout)[0]
            values[failed] = np.nan
        return values, cause


@frozen
class _Timed(Runner):
    """Another runner, which is interrupted at a deadline."""

    runner: Runner
    deadline: float

    def outcomes(self, make: Callable[[Call], Outcome], calls: Iterable[Call]) -> Outcomes:
        made = 0
        with closing(self.runner.outcomes(make, calls)) as outcomes:
            for call, outcome in outcomes:
                yield call, outcome
                made += call.rows.stop - call.rows.start
                if monotonic() > self.deadline:
                    raise OutOfTimeError(made)

    def recall(self, inputs: Array, changes: Settings, seeds: Index) -> tuple[Mask, Runs | None]:
        return self.runner.recall(inputs, changes, seeds)

    def keep(self, finished: Callable[[], Runs]) -> None:
        self.runner.keep(finished)
