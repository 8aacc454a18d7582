"""Making calls on local processes, or on any executor."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from functools import lru_cache
from queue import SimpleQueue
from typing import Any

import cloudpickle

from discframe.core.calls import Call, Outcome, Outcomes
from discframe.core.errors import InputError, SimulatorError

Make = Callable[[Call], Outcome]

_QUEUED = 5000  # calls handed to another's executor at once, which is enough to fill a cluster
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)


def on_executor(executor: Any, make: Make, calls: Iterable[Call]) -> Outcomes:
    """Make the calls on a ``concurrent.futures`` executor, or on a Dask client."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    try:
        for call, future in _finished(executor, _pickled(make), iter(calls), _QUEUED):
            # Dask gives up on a call once it has been on several workers as they died.
            if type(error := future.exception()).__name__ == "KilledWorker":
                yield call, f"its workers kept dying: {error}"
            else:
                yield call, future.result()
    except BrokenExecutor as error:
        raise SimulatorError(f"The executor broke: {error}") from error


class LocalWorkers:
    """Processes on this machine, which share out its cores and outlive a run that crashes."""

    def __init__(self, count: int) -> None:
        self._count, self._pool = count, None

    def _started(self) -> Any:
        import loky

        if self._pool is None:
            threads = str(max(loky.cpu_count() // self._count, 1))
            limits = {name: os.environ.get(name, threads) for name in _THREAD_VARIABLES}
            self._pool = loky.ProcessPoolExecutor(
                self._count, env=limits, initializer=_follow, initargs=(os.getpid(),)
            )
        return self._pool

    def outcomes(self, make: Make, calls: Iterable[Call]) -> Outcomes:
        """Make the calls."""
        pickled, remaining = _pickled(make), iter(calls)
        while suspects := (yield from self._until_a_crash(pickled, remaining, 2 * self._count)):
            # A crash takes the whole pool with it, so try those calls singly to find the culprit.
            for call in suspects:
                if (yield from self._until_a_crash(pickled, iter([call]), 1)):
                    yield call, "it crashed its worker process"

    def _until_a_crash(self, pickled: bytes, calls: Iterator[Call], queued: int) -> Any:
        suspects = []
        for call, future in _finished(self._started(), pickled, calls, queued):
            if type(future.exception()).__name__ == "TerminatedWorkerError":
                suspects.append(call)
            else:
                yield call, future.result()
        if suspects:
            self.close()
        return suspects

    def close(self) -> None:
        """Stop the processes."""
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None


def _finished(
    executor: Executor, pickled: bytes, calls: Iterator[Call], queued: int
) -> Iterator[tuple[Call, "Future[Outcome]"]]:
    """Each call as it finishes, with at most ``queued`` handed out. It ends if the pool breaks."""
    done: SimpleQueue[Future[Outcome]] = SimpleQueue()
    waiting: dict[Future[Outcome], Call] = {}
    broken = False
    try:
        while True:
            while (
                not broken
                and len(waiting) < queued
                and done.empty()
                and (call := next(calls, None))
            ):
                try:
                    future = executor.submit(_make, pickled, call)
                except BrokenExecutor as error:
                    future, broken = Future(), True
                    future.set_exception(error)
                waiting[future] = call
                future.add_done_callback(done.put)
            if not waiting:
                return
            future = done.get()
            broken |= isinstance(future.exception(), BrokenExecutor)
            yield waiting.pop(future), future
    finally:
        if not hasattr(executor, "_flags"):  # loky's own futures go when its workers are killed
            for future in waiting:
                future.cancel()


def _pickled(make: Make) -> bytes:
    # cloudpickle sends a function from a notebook or a script by value, to any kind of worker.
    try:
        return bytes(cloudpickle.dumps(make))
    except Exception as error:
        raise InputError(f"The simulator cannot be sent to other processes: {error}") from error


_unpickled = lru_cache(maxsize=1)(cloudpickle.loads)


def _make(pickled: bytes, call: Call) -> Outcome:
    make: Make = _unpickled(pickled)
    return make(call)


def _follow(parent: int) -> None:
    """Have a worker end when its parent is killed, rather than hold a core for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
