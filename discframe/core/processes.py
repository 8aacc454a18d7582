"""A stationary Gaussian process over labelled coordinates, such as time and space."""

from collections.abc import Callable, Mapping
from itertools import combinations
from math import inf, isqrt, prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from attrs import field, frozen
from numpy.typing import ArrayLike
from scipy import fft
from scipy.linalg.lapack import dpstrf

from discframe.core.arrays import WORKING_VALUES, Array, Index, chunks
from discframe.core.display import Described
from discframe.core.errors import InputError, listing, unknown
from discframe.core.grid import expand

Locations = xr.DataArray | Mapping[str, ArrayLike]
"""The cells of a DataArray, or coordinates by name that broadcast against each other."""

MOST_DRAWN = 5 * 10**8
"""The most draws x locations in one sample (4 GB)."""

# For each smoothness, the rate c that gives 1/e at one length, and the polynomial in s = c r.
_MATERN = {
    0.5: (1.0, (1,)),
    1.5: (2.1461932206205825, (1, 1)),
    2.5: (2.9046299750299163, (1 / 3, 1, 1)),
}
_MOST_MULTIPLIED = 500  # past so many equal steps, a Fourier transform beats the matrix
_MOST_FACTORED = isqrt(WORKING_VALUES)
_REACH = 20  # lengths, beyond which no correlation exceeds 1e-8
_WAVES = 256


def as_numbers(labels: ArrayLike, name: object) -> Array:
    """A coordinate as floats: dates as days since 1970, and durations as days."""
    array = np.asarray(labels)
    if array.dtype.kind in "OU":
        dates = pd.to_datetime(array.ravel(), format="ISO8601", errors="coerce")
        numeric = pd.api.types.infer_dtype(array.ravel()) in ("integer", "floating")
        array = array if numeric else dates.to_numpy().reshape(array.shape)
    if array.dtype.kind == "M":
        array = array - np.datetime64("1970-01-01")
    numbers = np.asarray(
        array / np.timedelta64(1, "D") if array.dtype.kind == "m" else array, float
    )
    if not np.isfinite(numbers).all():
        raise InputError(f"The coordinate {name!r} must be numbers or dates, with none missing.")
    return numbers


def require_drawable(count: int, size: int) -> None:
    """Refuse a sample that would not fit in memory."""
    if count * size > MOST_DRAWN:
        raise InputError(f"{count:,} draws of {size:,} values pass the limit of {MOST_DRAWN:,}.")


class _Sites(NamedTuple):
    """The distinct values (sites, coordinates) of some coordinates, and each location's site."""

    values: Array
    of: Index

    def join(self, other: "_Sites") -> "_Sites":
        pairs, of = np.unique(self.of * len(other.values) + other.of, return_inverse=True)
        own, others = np.divmod(pairs, len(other.values))
        return _Sites(np.hstack([self.values[own], other.values[others]]), of)


@frozen(eq=False, repr=False)
class StationaryProcess(Described):
    """A Gaussian process with mean zero and variance one.

    Its correlation is the product over the coordinates of k(abs(lag) / length), with k(1) = 1/e.
    It is constant along any coordinate that has no length.

    Args:
        lengths: For each coordinate by name, the lag at which the correlation is 1/e; in days
            if the coordinate holds dates.
        smoothness: Infinity gives the smooth k(r) = exp(-r²), and 0.5 the rough exp(-r). Between
            them lie the Matérn correlations of smoothness 1.5 and 2.5.
    """

    lengths: Mapping[str, float] = field()
    smoothness: float = field(default=inf)

    @lengths.validator
    def _check_lengths(self, _: object, lengths: Any) -> None:
        if not (
            isinstance(lengths, Mapping)
            and lengths
            and not any(isinstance(each, np.timedelta64) for each in lengths.values())
            and all(isinstance(each, Real) and 0 < float(each) < inf for each in lengths.values())
        ):
            raise InputError(
                "lengths must be a number above zero for each coordinate (days, for dates), as in "
                f"{{'time': 3.0}}, not {lengths!r}."
            )

    @smoothness.validator
    def _check_smoothness(self, _: object, smoothness: float) -> None:
        if smoothness not in (*_MATERN, inf):
            raise InputError(f"smoothness must be {listing(_MATERN)} or inf, not {smoothness!r}.")

    def positions(self, locations: Locations) -> Array:
        """The coordinates in units of their lengths, (shape of locations, lengths)."""
        known = locations.coords if isinstance(locations, xr.DataArray) else locations
        columns = []
        for name, length in self.lengths.items():
            if name not in known:
                raise InputError(
                    f"In lengths, {unknown('coordinate', name, list(map(str, known)))}"
                )
            labels = known[name]
            if isinstance(locations, xr.DataArray):
                scaled = xr.Variable(locations[name].dims, as_numbers(labels, name) / length)
                columns.append(expand(scaled, locations.sizes))
            else:
                columns.append(as_numbers(labels, name) / length)
        return np.stack(np.broadcast_arrays(*columns), axis=-1)

    def between(self, positions: Array, others: Array) -> Array:
        """The correlations (positions, others), for rows of what :meth:`positions` returns."""
        block = np.ones((len(positions), len(others)))
        for here, there in zip(positions.T, others.T, strict=True):
            block *= self._at_lag(np.abs(here[:, None] - there))
        return block

    def along(self, sites: Array, values: Array) -> Array:
        """The correlation among ascending ``sites`` of one coordinate, times ``values``.

        Args:
            sites: (sites,), in units of the coordinate's length.
            values: (sites, any).
        """
        size = len(sites)
        even, step = np.linspace(sites[0], sites[-1], size, retstep=True)
        if size > _MOST_MULTIPLIED and np.abs(sites - even).max() < 1e-10:
            period = fft.next_fast_len(2 * size, real=True)
            product = self._spectrum(step, period) * fft.rfft(values.T, period)
            return np.asarray(fft.irfft(product, period)[:, :size].T)
        parts = chunks(size, WORKING_VALUES // size)
        return np.vstack([self._at_lag(abs(sites[part, None] - sites)) @ values for part in parts])

    def correlation(self, locations: Locations, others: Locations | None = None) -> Array:
        """The block (locations, others), each in row-major order; by default, with themselves."""
        here, there = (
            self.positions(each).reshape(-1, len(self.lengths))
            for each in (locations, locations if others is None else others)
        )
        return self.between(here, there)

    def sample(self, locations: Locations, count: int, rng: np.random.Generator) -> Array:
        """Independent draws, (count, shape of locations).

        On a grid, whole or in part, each coordinate is treated alone, so no locations x locations
        matrix is formed. Past 2,048 irregular sites a draw is a sum of 256 random waves: its
        covariance and normal margins are exact, and it is jointly normal only approximately.
        """
        positions = self.positions(locations)
        flat = positions.reshape(-1, len(self.lengths))
        require_drawable(count, len(flat))
        draws = np.empty((count, len(flat)))
        if draws.size:
            draw = self._on_grid(flat) or self._by_waves(flat)
            for rows in chunks(count, WORKING_VALUES // (4 * len(flat))):
                draws[rows] = draw(rows.stop - rows.start, rng)
        return draws.reshape(count, *positions.shape[:-1])

    def _at_lag(self, lag: Array) -> Array:
        if self.smoothness == inf:
            return np.exp(-(lag**2))
        rate, polynomial = _MATERN[self.smoothness]
        return np.asarray(np.polyval(polynomial, rate * lag) * np.exp(-rate * lag))

    def _spectrum(self, step: float, period: int) -> Array:
        """Equal steps lie on a circle, around which the correlation is a convolution: its gain."""
        lags = step * np.minimum(np.arange(period), period - np.arange(period))
        return np.asarray(fft.rfft(self._at_lag(lags)).real)

    def _on_grid(self, flat: Array) -> Callable[[int, np.random.Generator], Array] | None:
        """Colours white noise along one axis at a time, as the correlation is their product."""
        axes = _axes(flat)
        roots = [root for axis in axes if (root := self._root(axis.values))]
        if len(roots) < len(axes):
            return None
        cells = np.ravel_multi_index([axis.of for axis in axes], [len(a.values) for a in axes])

        def draw(count: int, rng: np.random.Generator) -> Array:
            values = rng.standard_normal((count, *(rank for rank, _ in roots)))
            for _, colour in roots:
                values = colour(np.moveaxis(values, 1, -1))
            return values.reshape(count, -1).take(cells, axis=1)

        return draw

    def _root(self, sites: Array) -> tuple[int, Callable[[Array], Array]] | None:
        """How many white values the sites need, and the map from those along the last axis."""
        size = len(sites)
        if size <= _MOST_FACTORED:
            # Pivoting copes with the singular matrix of a smooth process, and finds its low rank.
            factor, pivots, rank, _ = dpstrf(self.between(sites, sites), tol=1e-10)
            root = np.triu(factor[:rank])[:, np.argsort(pivots)]
            return rank, lambda white: np.tensordot(white, root, 1)
        steps = np.diff(sites[:, 0])
        if sites.shape[1] > 1 or np.ptp(steps) > 1e-5 * steps[0] or 8 * steps.sum() < _REACH:
            return None
        reach = int(_REACH / steps[0]) + 1
        period = fft.next_fast_len(max(size, reach) + reach, real=True)
        gain = np.sqrt(np.maximum(self._spectrum(steps.mean(), period), 0))
        return period, lambda white: fft.irfft(gain * fft.rfft(white), period)[..., :size]

    def _by_waves(self, flat: Array) -> Callable[[int, np.random.Generator], Array]:
        """Sums cosines whose frequencies follow the spectrum, and are new in each draw."""
        centred = flat - flat.mean(axis=0)

        def draw(count: int, rng: np.random.Generator) -> Array:
            values, shape = np.empty((count, len(flat))), (flat.shape[1], _WAVES)
            for row in values:
                if self.smoothness == inf:
                    frequencies = rng.normal(0, np.sqrt(2), shape)
                else:
                    degrees, rate = 2 * self.smoothness, _MATERN[self.smoothness][0]
                    frequencies = rate / np.sqrt(degrees) * rng.standard_t(degrees, shape)
                phases = rng.uniform(0, 2 * np.pi, _WAVES)
                heights = rng.rayleigh(_WAVES**-0.5, _WAVES).astype(np.float32)
                for part in chunks(len(flat), 1024):
                    # Single-precision cosines are many times faster.
                    angles = (centred[part] @ frequencies + phases).astype(np.float32)
                    row[part] = np.cos(angles) @ heights
            return values

        return draw


def _axes(flat: Array) -> list[_Sites]:
    """The coordinates, with scattered ones joined until the grid that they span is small."""
    distinct = (np.unique(column, return_inverse=True) for column in flat.T)
    axes = [_Sites(values[:, None], of) for values, of in distinct]
    while prod(len(axis.values) for axis in axes) > 4 * len(flat):
        joined = {(i, j): axes[i].join(axes[j]) for i, j in combinations(range(len(axes)), 2)}
        filled = {
            (i, j): len(both.values) / (len(axes[i].values) * len(axes[j].values))
            for (i, j), both in joined.items()
        }
        pair = min(filled, key=filled.__getitem__)
        axes = [axis for at, axis in enumerate(axes) if at not in pair] + [joined[pair]]
    return axes
