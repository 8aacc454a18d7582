"""How a study makes its runs, and where it keeps them."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from hashlib import blake2b
from itertools import chain
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from attrs import define, field

from discframe.core.arrays import Array, Index, Mask, group_rows
from discframe.core.calls import Call, Outcome, Outcomes, Runner
from discframe.core.errors import StoreError
from discframe.core.runs import Runs, Settings
from discframe.core.simulator import Simulator
from discframe.running.checkpoints import Checkpoint
from discframe.running.executors import LocalWorkers, OnExecutor
from discframe.running.fingerprint import digest_of
from discframe.running.folder import Folder
from discframe.running.lineage import Lineage
from discframe.running.results import UNFINISHED, save_results
from discframe.running.store import RunStore

logger = logging.getLogger(__name__)


@define
class StudyRunner(Runner):
    """A study's executor and store. It holds processes and the lock only during a session.

    Args:
        simulator: What it runs.
        folder: Where it keeps runs; None for nowhere.
        workers: How many local processes to use; one means this process.
        executor: What to use in their place.
        retry_failed: Whether to make again the stored runs that failed.
        reuse: The fingerprint of another simulator, whose runs to take for this one's.

    Attributes:
        pace: The seconds that a run took in the latest batch; infinite before any is made.
    """

    simulator: Simulator | None = field(eq=id)
    folder: Folder | None = field()
    workers: int = field()
    executor: Any = field(eq=id)
    retry_failed: bool = field()
    reuse: str | None = field()
    pace: float = field(default=np.inf, init=False, eq=False)
    _busy: bool = field(default=False, init=False, eq=False)
    _store: RunStore | None = field(default=None, init=False, eq=False)
    _pool: LocalWorkers | None = field(default=None, init=False, eq=False)

    @contextmanager
    def session(self) -> Iterator[bool]:
        """Lock the folder and have workers ready. Sessions nest; the outermost one gives True."""
        if self._busy:
            yield False
            return
        with ExitStack() as stack:
            stack.callback(self._end)
            self._busy = True
            if self.folder is not None:
                stack.enter_context(self.folder.locked())
                if self.simulator is not None:
                    self._open(self.folder, self.simulator, stack)
            if self.workers > 1:
                self._pool = LocalWorkers(self.workers)
                stack.callback(self._pool.close)
            yield True

    def _end(self) -> None:
        self._busy, self._pool = False, None

    def _open(self, folder: Folder, simulator: Simulator, stack: ExitStack) -> None:
        lineage = Lineage(folder)
        current = lineage.enter(simulator, self.reuse)
        if self.reuse is None:
            stack.callback(self._leave, lineage, simulator, current)
        store = self._store
        if not (store and store.fingerprint == current and store.is_current()):
            self._store = RunStore(folder, current, repair=True)

    @staticmethod
    def _leave(lineage: Lineage, simulator: Simulator, current: str) -> None:
        # What a simulator's own runs did to its state does not make it another simulator.
        with suppress(StoreError):
            lineage.note(simulator, current)

    def outcomes(self, make: Callable[[Call], Outcome], calls: Iterable[Call]) -> Outcomes:
        """Make the calls wherever the study was told to, and file their runs at the end."""
        calls = iter(calls)
        if (first := next(calls, None)) is None:
            return
        calls = chain([first], calls)
        if self._store:
            self._store.begin()
            self._store.folder.write_text(self._store.folder.path / UNFINISHED, "")
        try:
            yield from self._timed(self.unkept().outcomes(make, calls))
        except BaseException:
            with suppress(StoreError):  # the journal has the runs, and the first error matters more
                self._seal()
            raise
        self._seal()

    def _timed(self, outcomes: Outcomes) -> Outcomes:
        start, runs = perf_counter(), 0
        with closing(outcomes):
            for call, outcome in outcomes:
                runs += call.rows.stop - call.rows.start
                self.pace = (perf_counter() - start) / runs
                yield call, outcome

    def unkept(self) -> Runner:
        """A runner with the same executor or workers, which stores nothing."""
        return OnExecutor(self.executor) if self.executor is not None else self._pool or Runner()

    def _seal(self) -> None:
        if self._store:
            self._store.seal()

    def recall(self, inputs: Array, changes: Settings, seeds: Index) -> tuple[Mask, Runs | None]:
        """Which of these runs are stored, and those runs in order."""
        if self._store is None or self.simulator is None:
            return Runner.recall(self, inputs, changes, seeds)
        return self._store.recall(
            self.simulator.space, inputs, changes, seeds, failed=not self.retry_failed
        )

    def keep(self, finished: Callable[[], Runs]) -> None:
        """Make finished runs safe."""
        if self._store:
            self._store.append(finished())

    def reconsider(self, proposed: Array, instead: Callable[[Array], Array]) -> Array:
        """The inputs to run for a proposal, preferring those that have stored runs.

        The choice is recorded, so that a resumed study makes the same one.

        Args:
            proposed: The inputs that would be run if nothing were stored.
            instead: Makes a new choice, given the inputs of all stored runs.
        """
        if self._store is None or self.simulator is None or not self._busy:
            return proposed
        file = self._store.path / "choices.json"
        key = blake2b(proposed.tobytes(), digest_size=12).hexdigest()
        choices = self._choices(file)
        if key not in choices:
            # An input that has perturbed runs as well is worth far more, so those come first.
            tables = sorted(self._store.files.values(), key=lambda runs: not runs.settings)
            stored = [runs.within(self.simulator.space).successful().input_array for runs in tables]
            inputs = group_rows(np.vstack([proposed[:0], *stored]))[0]
            chosen = instead(inputs[self.simulator.space.allows(inputs)])
            choices[key] = None if np.array_equal(chosen, proposed) else chosen.tolist()
            with self._store.folder.writing():
                file.parent.mkdir(exist_ok=True)
            self._store.folder.write_text(file, json.dumps(choices))
        return proposed if choices[key] is None else np.array(choices[key])

    def _choices(self, file: Path) -> dict[str, Any]:
        assert self.folder is not None
        try:
            return dict(json.loads(file.read_bytes())) if file.exists() else {}
        except ValueError as error:
            self.folder.set_aside(file, error)
            return {}

    def checkpoint(self, *identity: Any) -> Checkpoint | None:
        """A place for work that depends on the simulator and ``identity``, if there is a folder."""
        if self._store is None:
            return None
        folder = self._store.folder
        name = digest_of([self._store.fingerprint, identity], folder.path.parent)
        return Checkpoint(folder, folder.path / "checkpoints" / f"{name}.nc")

    def save(self, state: dict[str, Any], *, finished: bool) -> None:
        """Write a study's results, if it has a folder.

        A step on the way is written only if runs have been made since the folder last finished,
        so that replaying a finished study never takes it back.
        """
        if self.folder is not None and (finished or (self.folder.path / UNFINISHED).exists()):
            with self.session():
                save_results(self.folder, state, self._store.fingerprint if self._store else "")
                if finished:
                    (self.folder.path / UNFINISHED).unlink(missing_ok=True)
