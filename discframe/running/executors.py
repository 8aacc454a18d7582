"""Making calls on local processes, or on any executor."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import BrokenExecutor, Future
from contextlib import suppress
from functools import lru_cache
from queue import SimpleQueue
from typing import Any, cast

import cloudpickle

from discframe.core.calls import Call, Outcome, Outcomes, Runner
from discframe.core.errors import InputError, SimulatorError

Make = Callable[[Call], Outcome]

_SIGNAL_ON_PARENTS_DEATH = 1  # PR_SET_PDEATHSIG
_QUEUED = 5000  # calls handed to another's executor at once, which is enough to fill a cluster
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
)


class OnExecutor(Runner):
    """Makes calls on a ``concurrent.futures`` executor, or on a Dask client."""

    def __init__(self, executor: Any) -> None:
        self._executor = executor

    def outcomes(self, make: Make, calls: Iterable[Call]) -> Outcomes:
        """Make the calls."""
        executor = self._executor
        if hasattr(executor, "get_executor"):
            executor = executor.get_executor(pure=False)
        pickled, remaining = _pickled(make), iter(calls)
        done: SimpleQueue[Future[Outcome]] = SimpleQueue()
        waiting: dict[Future[Outcome], Call] = {}
        try:
            while True:
                while len(waiting) < _QUEUED and done.empty() and (call := next(remaining, None)):
                    future = executor.submit(_make, pickled, call)
                    waiting[future] = call
                    future.add_done_callback(done.put)
                if not waiting:
                    return
                future = done.get()
                call = waiting.pop(future)
                # Dask gives up on a call once it has been on several workers as they died.
                if type(error := future.exception()).__name__ == "KilledWorker":
                    yield call, f"its workers kept dying: {error}"
                else:
                    yield call, future.result()
        except BrokenExecutor as error:
            raise SimulatorError(f"The executor broke: {error}") from error
        finally:
            for future in waiting:
                future.cancel()


class LocalWorkers(Runner):
    """Processes on this machine, which share out its cores.

    Each is a pool of one, since a crash takes every run in its pool with it.
    """

    def __init__(self, count: int) -> None:
        self._pools: list[Any] = [None] * count

    def _submit(self, worker: int, pickled: bytes, call: Call) -> "Future[Outcome]":
        import loky

        if self._pools[worker] is not None:
            with suppress(BrokenExecutor):
                return cast("Future[Outcome]", self._pools[worker].submit(_make, pickled, call))
            self._pools[worker].shutdown(kill_workers=True)
        threads = str(max(loky.cpu_count() // len(self._pools), 1))
        limits = {name: os.environ.get(name, threads) for name in _THREAD_VARIABLES}
        self._pools[worker] = loky.ProcessPoolExecutor(
            1, env=limits, initializer=_follow, initargs=(os.getpid(),)
        )
        return cast("Future[Outcome]", self._pools[worker].submit(_make, pickled, call))

    def outcomes(self, make: Make, calls: Iterable[Call]) -> Outcomes:
        """Make the calls."""
        pickled, remaining = _pickled(make), iter(calls)
        done: SimpleQueue[Future[Outcome]] = SimpleQueue()
        busy: dict[Future[Outcome], tuple[int, Call]] = {}

        def occupy(worker: int) -> None:
            if call := next(remaining, None):
                future = self._submit(worker, pickled, call)
                busy[future] = worker, call
                future.add_done_callback(done.put)

        for worker in range(len(self._pools)):
            occupy(worker)
        while busy:
            future = done.get()
            worker, call = busy.pop(future)
            crashed = type(future.exception()).__name__ == "TerminatedWorkerError"
            outcome = "it crashed its worker process" if crashed else future.result()
            occupy(worker)
            yield call, outcome

    def close(self) -> None:
        """Stop the processes."""
        for pool in filter(None, self._pools):
            pool.shutdown(kill_workers=True)
        self._pools = [None] * len(self._pools)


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

    if sys.platform == "linux":  # the thread cannot run while compiled code holds the interpreter
        ctypes.CDLL(None).prctl(_SIGNAL_ON_PARENTS_DEATH, signal.SIGKILL)
    threading.Thread(target=watch, daemon=True).start()
