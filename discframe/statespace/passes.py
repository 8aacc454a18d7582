"""Sharing filters between a study's workers."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from math import ceil
from time import perf_counter
from typing import Any, TypeVar

from attrs import define

from discframe.core.arrays import chunks
from discframe.core.calls import Call, Runner
from discframe.core.errors import SimulatorError
from discframe.core.seeds import derive_seed

Result = TypeVar("Result")

Tick = Callable[[int], object]
"""Counts steps of single filters, for a progress bar."""

_WORTH_SENDING = 0.005  # seconds for one block
_WORTH_STARTING = 2.0  # seconds in all; about what new processes take to start


def _uncounted(_: int) -> None:
    pass


@define
class Passes:
    """Runs filters in blocks. Blocks and their seeds are fixed, so where they run has no effect."""

    runner: Runner
    tick: Tick = _uncounted
    _seconds_each: float = 0.0
    _spent: float = 0.0

    def run(
        self,
        job: Callable[..., Result],
        arguments: Callable[[slice], dict[str, Any]],
        blocks: list[slice],
        size: tuple[int, int],
        seed: int,
    ) -> list[Result]:
        """``job(seed, tick, **arguments(block))`` for each block of filters.

        ``size`` is the particles and the steps of one filter.
        """
        calls = [Call(rows, arguments(rows), {}, derive_seed(seed, rows.start)) for rows in blocks]
        work, found = blocks[0].stop * size[0] * size[1], dict[int, Any]()
        while calls and not self._is_worth_sending(len(calls), work):
            call, start = calls.pop(0), perf_counter()
            found[call.rows.start] = _make(job, self.tick, call)
            self._spent += (seconds := perf_counter() - start)
            self._seconds_each = seconds / work
        if calls:
            with closing(self.runner.outcomes(partial(_make, job, _uncounted), calls)) as outcomes:
                for (rows, *_), outcome in outcomes:
                    if isinstance(outcome, str):
                        raise SimulatorError(f"A block of filters failed: {outcome}.")
                    found[rows.start] = outcome
                    self.tick((rows.stop - rows.start) * size[1])
        return [found[rows.start] for rows in blocks]

    def _is_worth_sending(self, blocks: int, work: int) -> bool:
        seconds = self._seconds_each * work
        lasts = self._spent + blocks * seconds > _WORTH_STARTING
        return blocks > 1 and seconds > _WORTH_SENDING and lasts


def blocks_of(filters: int, particles: int, most: int) -> list[slice]:
    """Even blocks of filters, each with about ``most`` particles or fewer."""
    return list(chunks(filters, ceil(filters / ceil(filters * particles / most))))


def _make(job: Callable[..., Any], tick: Tick, call: Call) -> Any:
    return job(call.seed, tick, **call.inputs)
