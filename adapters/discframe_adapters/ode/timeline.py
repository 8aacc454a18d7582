"""An ODE's times, which may be numbers or dates."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from attrs import frozen
from numpy.typing import ArrayLike, NDArray

from discframe.core.arrays import Array
from discframe.core.coordinates import as_coords
from discframe.core.errors import InputError, listing


def as_times(times: ArrayLike) -> NDArray[Any]:
    """Numbers, or dates of one type. A table of start, stop and step gives its numbers."""
    array = as_coords({"time": times})["time"] if isinstance(times, Mapping) else np.asarray(times)
    if array.dtype.kind == "O":
        array = np.array(array.tolist())  # which finds numbers that were kept as objects
    if array.dtype.kind in "iuf":
        return array
    if array.dtype.kind in "MOU":
        with suppress(TypeError, ValueError):
            dates, years = array.astype("datetime64[ns]"), array.astype("datetime64[Y]")
            # NumPy wraps round, without a word, a date that nanoseconds cannot hold.
            if (dates.astype(years.dtype) == years).all():
                return dates
    raise InputError(
        f"Times must be numbers, or dates from 1678 to 2261, not {listing(array.ravel(), 2)}."
    )


def is_series(value: object) -> bool:
    """Whether it is a DataArray along ``time``."""
    return isinstance(value, xr.DataArray) and "time" in value.dims


@frozen(eq=False)
class Timeline:
    """Turns times into the numbers that ``rates`` sees: for dates, days since the start.

    Attributes:
        times: When the states are reported.
        start: When they have their initial values; None for the first of ``times``.
    """

    times: NDArray[Any]
    start: Any

    def __attrs_post_init__(self) -> None:
        if self.times.ndim != 1 or not self.times.size:
            raise InputError(f"times must be a list of times, not of shape {self.times.shape}.")
        (start, end), reported = self.span, self.elapsed(self.times)
        if not ((np.diff(reported) > 0).all() and start <= reported[0] and start < end < np.inf):
            raise InputError("times must increase, begin no earlier than start, and end after it.")

    @property
    def _origin(self) -> Any:
        return self.times[0] if self.start is None else as_times(self.start)

    @cached_property
    def span(self) -> tuple[float, float]:
        """The start and the end."""
        return float(self.elapsed(self._origin)), float(self.elapsed(self.times[-1]))

    def elapsed(self, labels: ArrayLike) -> Array:
        """Times as numbers."""
        times = as_times(labels)
        if times.dtype.kind != "M":
            return times.astype(float)
        if self.times.dtype.kind != "M" or self._origin.dtype.kind != "M":
            raise InputError("To use dates, give both times and start as dates.")
        # A span of over 292 years would overflow in nanoseconds.
        since = times.astype("datetime64[us]") - self._origin.astype("datetime64[us]")
        return np.asarray(since / np.timedelta64(1, "D"))

    def require_covered(self, name: str, series: Any) -> None:
        """Refuse what is no series, has gaps, or would have to be extrapolated."""
        times = self.elapsed(series["time"].values) if is_series(series) else np.full(1, np.nan)
        start, end = self.span
        slack = 1e-9 * (end - start)
        if not (
            (np.diff(times) > 0).all() and times[0] <= start + slack and times[-1] >= end - slack
        ):
            raise InputError(
                f"{name!r} needs a coordinate time that increases, from no later than the start "
                "to no earlier than the last of times."
            )
        if series.isnull().any():
            raise InputError(f"{name!r} has missing values. Fill them in, or drop their times.")
