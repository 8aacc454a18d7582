"""The calls that a batch of runs comes down to, and who makes them."""

from collections.abc import Callable, Generator, Iterable
from typing import Any, NamedTuple

import numpy as np

from discframe.core.arrays import Array, Index, Mask
from discframe.core.returned import Returned
from discframe.core.runs import Runs, Settings

Outcome = Returned | str
"""A call's outputs, or why it failed."""


class Call(NamedTuple):
    """One run, or one block of a vectorised simulator's runs, as plain data."""

    rows: slice
    inputs: dict[str, Any]
    changes: dict[str, Any]
    seed: int


Outcomes = Generator[tuple[Call, Outcome], None, None]


class Runner:
    """Makes calls one by one in this process, and keeps nothing. A study has one that does more."""

    def outcomes(self, make: Callable[[Call], Outcome], calls: Iterable[Call]) -> Outcomes:
        """Each call with its outcome, in any order."""
        return ((call, make(call)) for call in calls)

    def recall(self, inputs: Array, changes: Settings, seeds: Index) -> tuple[Mask, Runs | None]:
        """Which of these runs have been kept, and those runs in order."""
        return np.zeros(len(inputs), bool), None

    def keep(self, finished: Callable[[], Runs]) -> None:
        """Take note of the runs of a call that has just finished, built only if wanted."""
