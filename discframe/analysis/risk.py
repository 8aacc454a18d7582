"""Thresholds on outputs, and the chance that reality crosses them."""

from collections.abc import Hashable, Iterator
from math import ceil
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr
from attrs import frozen

from discframe.core.arrays import WORKING_VALUES, Array, Index, Mask, chunks
from discframe.core.display import Tabulated
from discframe.core.errors import counted
from discframe.core.forecast import PooledForecast
from discframe.core.grid import PerOutput
from discframe.core.implausibility import GUARD
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.seeds import derive_seed
from discframe.core.words import percent

_DRAWS = 10_000
_SELDOM = 0.1  # of the weight, at which emulator error alone may pass for a change


@frozen(eq=False)
class Thresholds:
    """What a risk is of: that any of some values crosses a threshold. ``str`` says it in words.

    Attributes:
        layout: The values.
        above: For each, what it should not go above; NaN if there is nothing.
        below: Likewise, for going below.
    """

    layout: Layout
    above: Array
    below: Array

    @classmethod
    def of(cls, layout: Layout, above: PerOutput | None, below: PerOutput | None) -> "Thresholds":
        """Those of the values in ``layout`` that are given a threshold."""
        sides = np.full((2, len(layout)), np.nan)
        for side, given in zip(sides, (above, below), strict=True):
            if given is not None:
                columns, values = Moments.exact(layout, sides[:1]).thresholds(given)
                side[columns] = values
        return cls(layout, *sides).take(~np.isnan(sides).all(axis=0))

    def take(self, columns: Index | Mask) -> "Thresholds":
        """Those of some of the values."""
        return Thresholds(self.layout.take(columns), self.above[columns], self.below[columns])

    def crossed(self, draws: Array) -> Array:
        """For ``draws`` (..., values): 1 if any crosses, else NaN if any is absent, else 0."""
        crossed = ((draws > self.above) | (draws < self.below)).any(axis=-1)
        return np.where(np.isnan(draws).any(axis=-1) & ~crossed, np.nan, crossed)

    def __str__(self) -> str:
        return ", or ".join(self._clauses())

    def _clauses(self) -> Iterator[str]:
        variables = self.layout.variables
        for side, values in (("above", self.above), ("below", self.below)):
            for variable in np.unique(variables[known := ~np.isnan(values)]):
                own = known & (variables == variable)
                least, most = values[own].min(), values[own].max()
                limit = f"{least:g}" if least == most else f"its threshold ({least:g} to {most:g})"
                name, where = self.layout.grid.extent(self.layout.cells[own])
                if own.sum() > 1:
                    where = f"any of {counted(own.sum(), 'value')} ({where})"
                yield f"{name} is {side} {limit}" + f" at {where}" * bool(where)


@frozen(eq=False, repr=False)
class Risk(Tabulated):
    """The chance that reality crosses a threshold, by a forecast.

    Attributes:
        thresholds: What the risk is of.
        chance: That any of the values crosses, among joint draws in which that can be told.
        error: Its Monte Carlo standard error, which more ``inputs`` in the forecast reduce.
        unknown: The share of draws in which it cannot be told, since they lack a value.
        each: The chance for each value on its own.
    """

    thresholds: Thresholds
    chance: float
    error: float
    unknown: float
    each: Array

    @classmethod
    def of(cls, forecast: PooledForecast, thresholds: Thresholds, seed: int) -> Self:
        """Draw the values jointly, since those that go together cross together."""
        chosen = forecast.take(forecast.layout.locate(thresholds.layout))
        used = np.flatnonzero(chosen.weights)
        at_each, weights = chosen.adjusted.at(used), chosen.weights[used]
        crossed = np.empty((ceil(_DRAWS / len(used)), len(used)))
        for part in chunks(len(crossed), max(WORKING_VALUES // at_each.means.size, 1)):
            draws = at_each.sample_array(len(crossed[part]), derive_seed(seed, "risk", part.start))
            crossed[part] = thresholds.crossed(draws)
        told, hit = (weights * each.mean(axis=0) for each in (~np.isnan(crossed), crossed == 1))
        total = told.sum() or np.nan
        chance = hit.sum() / total
        # The inputs are a sample too, and mostly the larger source of error.
        between = np.linalg.norm(hit - chance * told) / total
        error = max(between, np.sqrt(max(chance * (1 - chance), 0) / crossed.size))
        unknown = float(weights @ np.isnan(crossed).mean(axis=0))
        tails = (
            np.where(np.isnan(values), 0, chosen.marginals.tail(values, below=below)[0])
            for values, below in ((thresholds.above, False), (thresholds.below, True))
        )
        each = np.where(np.isnan(chosen.means[0]), np.nan, np.minimum(np.add(*tails), 1))
        return cls(thresholds, float(chance), float(error), unknown, each)

    def to_dataset(self) -> xr.Dataset:
        """Along ``output``: the thresholds ``above`` and ``below``, and each value's ``risk``."""
        limits = self.thresholds
        return limits.layout.table(above=limits.above, below=limits.below, risk=self.each)

    def __str__(self) -> str:
        doubt = f" It leaves out {self.unknown:.1%} of draws, which lack a value."
        return (
            f"The risk that {self.thresholds} is {self.chance:.1%}. Its Monte Carlo error is "
            f"{percent(self.error, 2)}.{doubt * bool(self.unknown)}"
        )

    def _heading(self) -> str:
        return f"Risk of {self.chance:.1%} that {self.thresholds}"

    def _table(self) -> pd.DataFrame:
        return self.to_dataset().to_dataframe()


def no_later(values: Layout, observed: Layout) -> Mask:
    """Which values lie no later than the observations.

    A shared dimension that holds dates or is named time decides. Without one, any may be time.
    """
    past = np.zeros(len(values), bool)
    ends: dict[Hashable, Any] = {}
    for _, labels in _by_variable(observed):
        for dim, each in labels.items():
            if each.dtype.kind in "fiuM":
                ends[dim] = max(each.max(), ends.get(dim, each.max()))
    for own, labels in _by_variable(values):
        shared = [dim for dim in labels if dim in ends and labels[dim].dtype.kind in "fiuM"]
        times = [dim for dim in shared if dim == "time" or labels[dim].dtype.kind == "M"]
        past[own] = np.any([labels[dim] <= ends[dim] for dim in times or shared], axis=0)
    return past


def past_values(values: Layout, observed: Layout, forecasts: list[PooledForecast]) -> Mask:
    """Which values lie no later than the observations, and are the same under every option.

    Neither is enough alone: a dimension need not be time, and emulator error can hide an option's
    small effect on the future.
    """
    past = no_later(values, observed) & (len(forecasts) > 1)
    first, *others = (forecast.simulated.select(values) for forecast in forecasts)
    for other in others:
        doubt = GUARD * np.sqrt(first.variances + other.variances) + 1e-4 * np.abs(first.means)
        past &= forecasts[0].weights @ (np.abs(other.means - first.means) > doubt) <= _SELDOM
    return past


def _by_variable(layout: Layout) -> Iterator[tuple[Mask, dict[Hashable, "pd.Index[Any]"]]]:
    """Each variable's columns, and their labels on each dimension."""
    names, variables = list(layout.grid.cells), layout.variables
    for number in np.unique(variables):
        own = variables == number
        yield own, layout.grid.labels_of(names[number], layout.cells[own])
