"""Outputs that are computed from a run's other outputs, and so cost no new runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from attrs import frozen

from discframe.core.arrays import Array
from discframe.core.display import Described
from discframe.core.errors import DerivationError, InputError, StoreError, unknown
from discframe.core.grid import STATISTIC

ORIGIN = "relative_to"
"""The attribute that says from where to measure a variable, such as a time, for a share of it."""


class DerivedOutput(Described, ABC):
    """A function of a run. NaN in its result means missing, and does not fail the run."""

    @abstractmethod
    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """New variables along ``run``, given the outputs of successful runs along ``run``.

        The coordinate ``input_number`` is the same for runs at the same inputs.
        """

    @property
    def makes(self) -> tuple[str, ...] | None:
        """The new variables' names, if known. It is then skipped where none is needed."""
        return None

    @property
    def reads(self) -> tuple[str, ...] | None:
        """The variables that it uses; None for any that come before it."""
        return None


def needed_for(
    names: Iterable[str], derived: Sequence[DerivedOutput], simulated: Iterable[str]
) -> tuple[DerivedOutput, ...]:
    """Those of ``derived`` on which the variables ``names`` depend, given those ``simulated``."""
    given = set(simulated)
    lacking, needed = set(names) - given, list[DerivedOutput]()
    for at, output in reversed(list(enumerate(derived))):
        if lacking and (output.makes is None or lacking.intersection(output.makes)):
            if output.reads is None:
                return (*derived[: at + 1], *needed)
            lacking = lacking.difference(output.makes or ()).union(output.reads) - given
            needed.insert(0, output)
    return tuple(needed)


@frozen(repr=False)
class OfVariable(DerivedOutput):
    """A derived output that uses one variable."""

    variable: str

    @property
    def reads(self) -> tuple[str]:
        """That variable."""
        return (self.variable,)

    def _values(self, outputs: xr.Dataset) -> xr.DataArray:
        if self.variable not in outputs.data_vars:
            known = list(map(str, outputs))
            raise InputError(f"In a derived output, {unknown('output', self.variable, known)}")
        return outputs[self.variable]

    def _series(self, outputs: xr.Dataset, dim: str) -> xr.DataArray:
        """The variable in order along ``dim``."""
        series = self._values(outputs)
        if dim not in series.dims:
            raise InputError(f"In a derived output, {self.variable!r} has no dimension {dim!r}.")
        return series if series.get_index(dim).is_monotonic_increasing else series.sortby(dim)


@frozen(repr=False)
class Derived(DerivedOutput):
    """Any function of a run.

    Args:
        name: The new output's name.
        function: Takes one run's Dataset, and returns a number or a DataArray. Where it
            raises, the output is missing.
        vectorised: Whether ``function`` takes all runs at once along ``run``, which is faster.
    """

    name: str
    function: Callable[[xr.Dataset], Any]
    vectorised: bool = False

    @property
    def makes(self) -> tuple[str]:
        """Its name."""
        return (self.name,)

    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """Apply the function."""
        values = self.function(outputs) if self.vectorised else self._each(outputs)
        if "run" not in getattr(values, "dims", ()):
            raise InputError(
                f"The vectorised output {self.name!r} must be a DataArray along 'run'."
            )
        values = values.reset_coords(drop=True)
        # Arithmetic keeps attributes, but the gap between two times has no origin.
        values.attrs = {key: each for key, each in values.attrs.items() if key != ORIGIN}
        return xr.Dataset({self.name: values})

    def _each(self, outputs: xr.Dataset) -> xr.DataArray:
        values, cause = {}, None
        for run in range(outputs.sizes["run"]):
            try:
                values[run] = xr.DataArray(self.function(outputs.isel(run=run))).reset_coords(
                    drop=True
                )
            except StoreError:
                raise  # the function is absent, which says nothing of this run
            except Exception as error:  # noqa: BLE001 - the run lacks the output, and keeps the rest
                cause = error
        if not values:
            raise DerivationError(
                f"The derived output {self.name!r} failed for every run: {cause!r}"
            ) from cause
        stacked = xr.concat(list(values.values()), "run", join="exact").assign_coords(
            run=list(values)
        )
        return stacked.reindex(run=range(outputs.sizes["run"])).drop_vars("run")


@frozen(repr=False)
class Total(OfVariable):
    """The sum of an output along a dimension, named ``VARIABLE_total`` by default.

    Args:
        variable: The output to add up.
        dim: The dimension to add along.
        integrate: Whether to take the area under the curve instead, by the trapezium rule.
            Dates count in days.
        name: The new output's name.
    """

    dim: str = "time"
    integrate: bool = False
    name: str | None = None

    @property
    def makes(self) -> tuple[str]:
        """The sum's name."""
        return (self.name or f"{self.variable}_total",)

    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """Add up."""
        series = self._series(outputs, self.dim)
        if self.integrate:
            total = series.assign_coords({self.dim: numeric(series[self.dim])}).integrate(self.dim)
        else:
            total = series.sum(self.dim, skipna=False)
        return xr.Dataset({self.makes[0]: total.drop_attrs(deep=False)})


@frozen(repr=False)
class ReplicateMean(OfVariable):
    """A stochastic output's mean, as ``VARIABLE_mean``.

    Observe this for a target on the mean. The output itself stands for a single run, so matching
    it allows for the simulator's scatter.

    Args:
        variable: The output.
    """

    @property
    def makes(self) -> tuple[str]:
        """The mean's name."""
        return (f"{self.variable}_mean",)

    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """Each run's value, which is an unbiased estimate of the mean."""
        return xr.Dataset({self.makes[0]: self._values(outputs).assign_attrs({STATISTIC: "mean"})})


@frozen(repr=False)
class ReplicateVariance(OfVariable):
    """A stochastic output's variance between replicates, as ``VARIABLE_variance``.

    Args:
        variable: The output.
    """

    @property
    def makes(self) -> tuple[str]:
        """The variance's name."""
        return (f"{self.variable}_variance",)

    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """Each run's squared deviation from its replicates, scaled to be unbiased."""
        values = self._values(outputs).transpose("run", ...)
        groups = pd.DataFrame(values.values.reshape(len(values), -1)).groupby(
            outputs["input_number"].values
        )
        mean, count = (
            groups.transform(name).to_numpy().reshape(values.shape) for name in ("mean", "count")
        )
        squares = (values - mean) ** 2 * count / np.where(count > 1, count - 1, np.nan)
        squares.attrs = {STATISTIC: "variance"}
        return xr.Dataset({self.makes[0]: squares})


def numeric(labels: xr.DataArray) -> Array:
    """Labels as numbers. Dates count in days from the first one."""
    values = labels.values
    if values.dtype.kind == "M":
        values = values - values[0]
    return np.asarray(
        values / np.timedelta64(1, "D") if values.dtype.kind == "m" else values, float
    )
