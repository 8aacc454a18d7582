"""Outputs that are computed from a run's other outputs, and so cost no new runs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from attrs import field, frozen

from discframe.core.arrays import Array, divide
from discframe.core.display import Described
from discframe.core.errors import DerivationError, InputError, count, unknown
from discframe.core.grid import STATISTIC


class DerivedOutput(Described, ABC):
    """A function of a run. NaN in its result means missing, and does not fail the run."""

    @abstractmethod
    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """New variables along ``run``, given the outputs of successful runs along ``run``.

        The coordinate ``input_number`` is the same for runs at the same inputs.
        """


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

    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """Apply the function."""
        values = self.function(outputs) if self.vectorised else self._each(outputs)
        if "run" not in getattr(values, "dims", ()):
            raise InputError(
                f"The vectorised output {self.name!r} must be a DataArray along 'run'."
            )
        return xr.Dataset({self.name: values.reset_coords(drop=True)})

    def _each(self, outputs: xr.Dataset) -> xr.DataArray:
        values, cause = {}, None
        for run in range(outputs.sizes["run"]):
            try:
                values[run] = xr.DataArray(self.function(outputs.isel(run=run))).reset_coords(
                    drop=True
                )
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
class Total(DerivedOutput):
    """The sum of an output along a dimension, named ``VARIABLE_total`` by default.

    Args:
        variable: The output to add up.
        dim: The dimension to add along.
        integrate: Whether to take the area under the curve instead, by the trapezium rule.
            Dates count in days.
        name: The new output's name.
    """

    variable: str
    dim: str = "time"
    integrate: bool = False
    name: str | None = None

    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """Add up."""
        series = _series(outputs, self.variable, self.dim)
        if self.integrate:
            total = series.assign_coords({self.dim: _numeric(series[self.dim])}).integrate(self.dim)
        else:
            total = series.sum(self.dim, skipna=False)
        return xr.Dataset({self.name or f"{self.variable}_total": total.drop_attrs(deep=False)})


@frozen(repr=False)
class Peak(DerivedOutput):
    """The time and size of a peak, as ``NAME_time`` and ``NAME_size``.

    A parabola through the highest point and its two neighbours places the peak between grid
    points. A run that has no such peak strictly inside the window gives NaN. With dates, the
    time is in days from the first one.

    Args:
        variable: The output that peaks.
        number: Which local maximum, counting from 1. By default, the highest point; use that
            for a noisy series, where every wiggle is a local maximum.
        dim: The dimension along which it peaks.
        within: The first and last label of the window; the whole series by default.
        name: By default ``VARIABLE_peak``, followed by ``number``.
    """

    variable: str
    number: int | None = field(default=None, validator=count())
    dim: str = "time"
    within: tuple[Any, Any] = (None, None)
    name: str | None = None

    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """Find the peak."""
        series = _series(outputs, self.variable, self.dim)
        series = series.assign_coords(_elapsed=(self.dim, _numeric(series[self.dim])))
        series = series.sel({self.dim: slice(*self.within)})
        if series.sizes[self.dim] < 3:
            raise InputError(
                f"A peak of {self.variable!r} needs three or more values in its window."
            )
        time, size = xr.apply_ufunc(
            self._find,
            series,
            kwargs={"times": series["_elapsed"].values},
            input_core_dims=[[self.dim]],
            output_core_dims=[[], []],
            keep_attrs=False,
        )
        name = self.name or f"{self.variable}_peak{self.number or ''}"
        time_units = (
            "days" if series[self.dim].dtype.kind in "Mm" else series[self.dim].attrs.get("units")
        )
        for part, units in ((time, time_units), (size, series.attrs.get("units"))):
            part.attrs = {"units": units} if units else {}
        return xr.Dataset({f"{name}_time": time, f"{name}_size": size})

    def _find(self, values: Array, times: Array) -> tuple[Array, Array]:
        slopes = np.diff(values) / np.diff(times)
        rose = slopes[..., :-1] > 0
        # A flat stretch is a peak only if the next change is a fall.
        changes = np.where(slopes != 0, np.arange(slopes.shape[-1]), slopes.shape[-1] - 1)
        next_change = np.minimum.accumulate(changes[..., ::-1], axis=-1)[..., ::-1]
        peaks = rose & (np.take_along_axis(slopes, next_change, -1)[..., 1:] < 0)
        if self.number is None:
            peaks &= values[..., 1:-1] == values.max(axis=-1, keepdims=True)
        else:
            peaks &= peaks.cumsum(axis=-1) == self.number
        at = peaks.argmax(axis=-1) + 1

        def pick(array: Array, index: np.ndarray) -> Array:
            return np.take_along_axis(array, index[..., None], -1)[..., 0]

        before, after = pick(slopes, at - 1), pick(slopes, at)
        curvature = (after - before) / (times[at + 1] - times[at - 1])
        slope = before + curvature * (times[at] - times[at - 1])
        shift = np.where(peaks.any(axis=-1), divide(-slope, 2 * curvature), np.nan)
        return times[at] + shift, pick(values, at) + slope * shift / 2


@frozen(repr=False)
class ReplicateMean(DerivedOutput):
    """A stochastic output's mean, as ``VARIABLE_mean``.

    Observe this for a target on the mean. The output itself stands for a single run, so matching
    it allows for the simulator's scatter.

    Args:
        variable: The output.
    """

    variable: str

    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """Each run's value, which is an unbiased estimate of the mean."""
        values = _variable(outputs, self.variable)
        return xr.Dataset({f"{self.variable}_mean": values.assign_attrs({STATISTIC: "mean"})})


@frozen(repr=False)
class ReplicateVariance(DerivedOutput):
    """A stochastic output's variance between replicates, as ``VARIABLE_variance``.

    Args:
        variable: The output.
    """

    variable: str

    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """Each run's squared deviation from its replicates, scaled to be unbiased."""
        values = _variable(outputs, self.variable).transpose("run", ...)
        groups = pd.DataFrame(values.values.reshape(len(values), -1)).groupby(
            outputs["input_number"].values
        )
        mean, count = (
            groups.transform(name).to_numpy().reshape(values.shape) for name in ("mean", "count")
        )
        squares = (values - mean) ** 2 * count / np.where(count > 1, count - 1, np.nan)
        squares.attrs = {STATISTIC: "variance"}
        return xr.Dataset({f"{self.variable}_variance": squares})


def _variable(outputs: xr.Dataset, variable: str) -> xr.DataArray:
    if variable not in outputs.data_vars:
        raise InputError(
            f"In a derived output, {unknown('output', variable, list(map(str, outputs)))}"
        )
    return outputs[variable]


def _series(outputs: xr.Dataset, variable: str, dim: str) -> xr.DataArray:
    series = _variable(outputs, variable)
    if dim not in series.dims:
        raise InputError(f"In a derived output, {variable!r} has no dimension {dim!r}.")
    return series if series.get_index(dim).is_monotonic_increasing else series.sortby(dim)


def _numeric(labels: xr.DataArray) -> Array:
    values = labels.values
    if values.dtype.kind == "M":
        values = values - values[0]
    return np.asarray(
        values / np.timedelta64(1, "D") if values.dtype.kind == "m" else values, float
    )
