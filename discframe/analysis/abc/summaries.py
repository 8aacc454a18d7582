"""Summaries of data, computed alike from what was simulated and what was observed."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array
from discframe.core.errors import InputError
from discframe.core.observations import Observations

SummaryFunction = Callable[[Array], ArrayLike]
"""Takes data (runs, observed values), and returns (runs, summaries) or (runs,).

The columns are those of ``observations.layout.labels``: the observed outputs, derived or not.
"""


@frozen(eq=False, slots=False)
class Summariser:
    """Turns simulated data into summaries, and holds those of the observations.

    Args:
        observations: The data.
        function: Gives the summaries; None if the observed values are the summaries.
    """

    observations: Observations
    function: SummaryFunction | None = None

    @cached_property
    def observed(self) -> Array:
        """The summaries of the observations, (summaries,)."""
        # Two rows, so that a function that forgets the axis of runs is found out.
        found = self._apply(np.repeat(self.observations.moments.means, 2, axis=0))[0]
        if (wrong := np.flatnonzero(~np.isfinite(found))).size:
            raise InputError(f"Summary {wrong[0]} of the observations is {found[wrong[0]]}.")
        return np.asarray(found)

    @cached_property
    def identity(self) -> list[Any]:
        """The function, and what it does: its code does not show a file that it reads."""
        if self.function is None:
            return []
        return [self.function, probed(self._apply, self.observations.moments.means[0])]

    def __call__(self, data: Array) -> Array:
        """The summaries (runs, summaries) of data (runs, observed values).

        A run with any value or summary that is not finite has a row of NaN.
        """
        usable = np.isfinite(data).all(axis=1)
        if usable.all():
            found = self._apply(data)
        else:
            found = np.full((len(data), len(self.observed)), np.nan)
            if usable.any():
                found[usable] = self._apply(data[usable])
        if self.function is None:
            return found
        return np.where(np.isfinite(found).all(axis=1, keepdims=True), found, np.nan)

    def _apply(self, data: Array) -> Array:
        if self.function is None:
            return data
        with np.errstate(all="ignore"):  # a summary that is NaN rejects its run, and is counted
            found = np.asarray(self.function(data.copy()), float)
        if found.shape[:1] != (len(data),) or not found.size:
            raise InputError(
                f"The summaries must have a row for each run, but data of shape {data.shape} gave "
                f"the shape {found.shape}."
            )
        return found.reshape(len(data), -1)


def probed(function: Callable[[Array], Array], centre: Array) -> list[Array | str]:
    """What a function of rows gives at ``centre``, and at some fixed rows that are like it."""
    ramp, found = np.arange(1, len(centre) + 1), list[Array | str]()
    for row in (centre, np.roll(centre, 1), centre // 2, centre + 1, 2 * centre + ramp):
        try:
            found.append(function(np.array([row, centre])))
        except Exception as error:  # noqa: BLE001 - no run need ever give such a row
            found.append(type(error).__name__)
    return found
