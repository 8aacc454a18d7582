"""An ODE's times, which may be numbers or dates."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import ArrayLike, NDArray

from discframe.core.arrays import Array
from discframe.core.coordinates import as_coords
from discframe.core.errors import InputError, listing
from discframe_adapters.plain import require_series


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
        require_series(name, series)
        labels = series["time"].values
        times, (start, end) = self.elapsed(labels), self.span
        if not (rising := np.diff(times) > 0).all():
            before, after = labels[rising.argmin() :][:2]
            jump = f" For a jump, give the time once, and the simulator held={name!r}."
            raise InputError(
                f"The times of {name!r} must increase, but {_shown(before)} is followed by "
                f"{_shown(after)}.{jump if before == after else ''}"
            )
        if times[0] > start + self._slack:
            raise InputError(
                f"{name!r} begins at {_shown(labels[0])}, but must begin no later than the start, "
                f"{_shown(self._origin)}."
            )
        if times[-1] < end - self._slack:
            raise InputError(
                f"{name!r} ends at {_shown(labels[-1])}, but must end no earlier than the last of "
                f"times, {_shown(self.times[-1])}."
            )

    def require_start(self, name: str, series: Any) -> None:
        """Refuse to guess the start, if that would leave out the beginning of a forcing."""
        first = series["time"].values[0]
        if self.start is None and self.elapsed(first) < self.span[0] - self._slack:
            raise InputError(
                f"{name!r} begins at {_shown(first)}, before the first of times, "
                f"{_shown(self.times[0])}. Say with start= when the states have their initial "
                "values."
            )

    @property
    def _slack(self) -> float:
        return 1e-9 * (self.span[1] - self.span[0])


def _shown(time: Any) -> str:
    label = as_times(time)
    return str(np.datetime_as_string(label, "auto")) if label.dtype.kind == "M" else f"{label:.10g}"
