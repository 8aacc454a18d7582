"""The peaks and troughs of a series, as derived outputs."""

from typing import Any, ClassVar

import numpy as np
import xarray as xr
from attrs import field, frozen

from discframe.core.arrays import Array, Index, divide
from discframe.core.derived import ORIGIN, OfVariable, numeric
from discframe.core.errors import InputError, count


@frozen(repr=False)
class Peak(OfVariable):
    """The time and size of a peak, as ``NAME_time`` and ``NAME_size``.

    A smooth peak is placed between grid points: each interval is spanned by a parabola that bends
    only as much as the data do at both of its ends. So a corner is not overshot if the grid
    resolves the rise to it, though a rise that takes only a step or two can be. A run that
    has no such peak strictly inside the window gives NaN. With dates, the time is in days from
    the first one. A relative discrepancy of the time is a share of that since the window began.

    Args:
        variable: The output that peaks.
        number: Which local maximum, counting from 1. By default, the highest point; use that
            for a noisy series, where every wiggle is a local maximum.
        dim: The dimension along which it peaks.
        within: The first and last label of the window; the whole series by default.
        name: By default ``VARIABLE_peak``, followed by ``number``.
    """

    number: int | None = field(default=None, validator=count())
    dim: str = "time"
    within: tuple[Any, Any] = (None, None)
    name: str | None = None

    _word: ClassVar[str] = "peak"
    _sign: ClassVar[float] = 1.0

    @property
    def makes(self) -> tuple[str, str]:
        """The names of the time and the size."""
        name = self.name or f"{self.variable}_{self._word}{self.number or ''}"
        return f"{name}_time", f"{name}_size"

    def compute(self, outputs: xr.Dataset) -> xr.Dataset:
        """Find the time and the size."""
        series = self._series(outputs, self.dim)
        labels, window = series[self.dim], series.get_index(self.dim).slice_indexer(*self.within)
        times = numeric(labels)
        if len(times[window]) < 3:
            raise InputError(
                f"A {self._word} of {self.variable!r} needs three or more values in its window."
            )
        time, size = xr.apply_ufunc(
            self._find,
            series,
            kwargs={"times": times, "window": window},
            input_core_dims=[[self.dim]],
            output_core_dims=[[], []],
            keep_attrs=False,
        )
        time_units = "days" if labels.dtype.kind in "Mm" else labels.attrs.get("units")
        for part, units in ((time, time_units), (size, series.attrs.get("units"))):
            part.attrs = {"units": units} if units else {}
        time.attrs[ORIGIN] = float(times[window][0])
        return xr.Dataset(dict(zip(self.makes, (time, size), strict=True)))

    def _find(self, values: Array, times: Array, window: slice) -> tuple[Array, Array]:
        values = self._sign * values
        bends = _bends(values, times)[..., window]
        values, times = values[..., window], times[window]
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
        time, size = np.where(peaks.any(axis=-1), (times[at], _pick(values, at)), np.nan)
        for beside in (at - 1, at + 1):
            # Taking the lesser bend keeps the curve concave, so it can rise on one side at most,
            # and its top moves continuously with the data.
            bend = np.fmin(_pick(bends, at), _pick(bends, beside)).clip(0)
            step = times[beside] - times[at]
            rise = (bend * step**2 + _pick(values, beside) - _pick(values, at)).clip(0)
            share = np.where(rise > 0, divide(rise, 2 * bend * step**2), 0)
            time, size = time + share * step, size + share * rise / 2
        return time, self._sign * size


@frozen(repr=False)
class Trough(Peak):
    """As :class:`Peak`, for a minimum. Its name is ``VARIABLE_trough`` by default."""

    _word: ClassVar[str] = "trough"
    _sign: ClassVar[float] = -1.0


def _bends(values: Array, times: Array) -> Array:
    """Minus half the second derivative at each time. An end borrows that of two points in."""
    inner = -np.diff(np.diff(values) / np.diff(times)) / (times[2:] - times[:-2])
    return np.pad(inner, [(0, 0)] * (inner.ndim - 1) + [(1, 1)], mode="reflect")


def _pick(array: Array, index: Index) -> Array:
    return np.take_along_axis(array, index[..., None], -1)[..., 0]
