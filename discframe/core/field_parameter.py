"""An input that is a whole field, explored through a few of its Karhunen-Loève coefficients."""

from collections.abc import Mapping
from functools import cached_property
from hashlib import blake2b
from math import inf
from typing import Any

import attrs
import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from discframe.core.arrays import Array
from discframe.core.coordinates import as_grid
from discframe.core.errors import InputError, count, counted, positive
from discframe.core.expansion import MOST_MODES, MOST_VALUES, Expansion, Spectrum
from discframe.core.grid import Grid
from discframe.core.processes import StationaryProcess, require_drawable

MOST_LOCATIONS = MOST_VALUES // 100


@attrs.frozen(eq=False, slots=False, repr=False)
class FieldParameter:
    """A Gaussian or log-Gaussian field as an input: z = mean + Σ √λᵢ φᵢ ξᵢ, or exp(z).

    λᵢ and φᵢ are the leading eigenvalues and eigenvectors of the covariance of z. In a
    :class:`ParameterSpace` the field NAME becomes the standard normal inputs ξᵢ, named ``NAME_1``
    and so on, and the simulator is given the whole field as NAME.

    Args:
        coords: The locations: a grid ``{"x": xs, "y": ys}``, scattered points
            ``{"well": {"x": xs, "y": ys}}``, or those of a DataArray.
        lengths: For each coordinate along which z varies, the lag at which its correlation is 1/e.
        sd: The sd of z: one number, or one for each location.
        mean: The mean of z, likewise.
        smoothness: That of a :class:`StationaryProcess`: from 0.5, rough, to infinity, smooth.
        log: Whether z is the logarithm of the field.
        rank: How many modes to keep; by default, the fewest that hold ``explained``.
        explained: A share of the weighted variance of z.
        weights: What each location counts for, such as its area; zero where it does not matter.
        directions: See :meth:`rotated`.
    """

    coords: Mapping[str, Any] | xr.DataArray
    lengths: Mapping[str, float]
    sd: ArrayLike = 1.0
    mean: ArrayLike = 0.0
    smoothness: float = inf
    log: bool = False
    rank: int | None = attrs.field(default=None, validator=count(1, MOST_MODES))
    explained: float = attrs.field(default=0.95, validator=positive)
    weights: ArrayLike | None = None
    directions: ArrayLike | None = attrs.field(default=None, kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.explained > 1:
            raise InputError(f"explained must be a share up to 1, not {self.explained!r}.")
        if not 0 < self.grid.size <= MOST_LOCATIONS:
            raise InputError(
                f"A field needs from 1 to {MOST_LOCATIONS:,} locations, not {self.grid.size:,}."
            )
        sd, weights = self._spectrum.sd, self._spectrum.weights
        if (sd < 0).any() or (weights < 0).any() or not (sd * weights).any():
            raise InputError("sd and weights cannot be negative, or leave no location that varies.")
        _ = self.key, self.modes  # so that whatever else is wrong is refused now

    def __repr__(self) -> str:
        kind = "log-Gaussian" if self.log else "Gaussian"
        modes = counted(len(self), "mode")
        return f"<{kind} field on {dict(self.grid.sizes)}: {modes}, {self.share:.1%}>"

    def __len__(self) -> int:
        return int(self.modes.shape[1])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FieldParameter) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    @cached_property
    def key(self) -> str:
        """A digest of what defines the field, rather than of modes that each machine rounds."""
        lags = self._spectrum.positions - self._spectrum.positions[0]
        given = [lags, self._spectrum.sd, self._mean, self._weights, self._turn]
        digest = blake2b(digest_size=16)
        digest.update(repr([self.grid.dims, self.grid.shape, bool(self.log)]).encode())
        for each in (*given, list(self.lengths.values()), self.smoothness):
            # Single precision, as a mean given as np.log(...) may differ in its last bits too.
            digest.update(np.asarray(each, "<f4").tobytes())
        return digest.hexdigest()

    @cached_property
    def grid(self) -> xr.DataArray:
        """Zeros at the locations. Flat arrays of locations are in its row-major order."""
        if isinstance(self.coords, xr.DataArray):
            return xr.DataArray(np.zeros(self.coords.shape), self.coords.coords, self.coords.dims)
        try:
            return as_grid(self.coords)
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(
                "coords must be a grid {'x': xs, 'y': ys}, scattered points {'well': {'x': xs, "
                f"'y': ys}}}} or a DataArray: {error}"
            ) from None

    @cached_property
    def modes(self) -> Array:
        """√λᵢ φᵢ as (locations, rank), so that ``modes @ modes.T`` is the covariance kept."""
        modes = self._expansion.modes
        return modes if self.directions is None else modes @ self._turn

    @property
    def eigenvalues(self) -> Array:
        """λᵢ: each mode's variance, summed over the locations with weights that average one."""
        return np.asarray(self._spectrum.weights @ self.modes**2)

    @property
    def share(self) -> float:
        """The share of the weighted variance of z that the modes hold."""
        return float(self.eigenvalues.sum() / (self._spectrum.weights @ self._spectrum.sd**2))

    def values(self, coefficients: ArrayLike) -> Array:
        """As :meth:`field`, but a plain array ``(..., *grid)``."""
        given = np.asarray(coefficients, float)
        if given.shape[-1:] != (len(self),):
            raise InputError(f"Expected {len(self)} coefficients, found the shape {given.shape}.")
        require_drawable(given.size // len(self), self.grid.size)
        z = (self._mean + given @ self.modes.T).reshape(*given.shape[:-1], *self.grid.shape)
        return np.asarray(np.exp(z) if self.log else z)

    def field(self, coefficients: ArrayLike) -> xr.DataArray:
        """The labelled field for coefficients (rank,), or fields for (points, rank)."""
        values = self.values(coefficients)
        if values.ndim > self.grid.ndim + 1:
            raise InputError(f"Expected (points, rank), found {np.shape(coefficients)}.")
        return xr.DataArray(values, self.grid.coords, ("point", *self.grid.dims)[-values.ndim :])

    def project(self, field: ArrayLike) -> Array:
        """The coefficients (rank,) of a field, or (points, rank) of several.

        They are fitted to z by weighted least squares, and a DataArray is matched by label.
        """
        if isinstance(field, xr.DataArray):
            field = field.transpose(..., *(dim for dim in self.grid.dims if dim in field.dims))
        several = np.ndim(field) == self.grid.ndim + 1
        fields: Any = field if several else [field]
        z = np.array([self._spread(each, "the field") for each in fields])
        if self.log and (z <= 0).any():
            raise InputError(f"A log-Gaussian field is above zero, so it cannot be {z.min():g}.")
        weighted = self._spectrum.weights[:, None] * self._expansion.modes
        fitted = ((np.log(z) if self.log else z) - self._mean) @ weighted
        coefficients = fitted / (weighted * self._expansion.modes).sum(axis=0) @ self._turn
        return np.asarray(coefficients if several else coefficients[0])

    def rotated(self, directions: ArrayLike) -> "FieldParameter":
        """The same field, whose inputs are ``coefficients @ directions``.

        Args:
            directions: Orthonormal columns (rank, new rank). The variance along all other
                directions joins the remainder.
        """
        return attrs.evolve(self, directions=self._turn @ _orthonormal(directions, len(self)))

    def remainder(self, count: int, rng: np.random.Generator) -> Array:
        """Draws ``(count, *grid)`` of what the modes leave out of z.

        Each is a draw of the whole of z less its own modes, so nothing is truncated: added to
        z at standard normal coefficients, it restores the full covariance.
        """
        draws = self._spectrum.process.sample(self.grid, count, rng).reshape(count, self.grid.size)
        draws *= self._spectrum.sd
        draws -= draws @ self._expansion.readout @ self._turn @ self.modes.T
        return draws.reshape(count, *self.grid.shape)

    def _spread(self, value: ArrayLike, what: str) -> Array:
        """A finite number for each location."""
        try:
            numbers = Grid(self.grid.to_dataset(name="field")).spread({"field": value}, what)
        except (TypeError, ValueError) as error:
            raise InputError(f"{what} must be numbers that fit the locations. {error}") from None
        if not np.isfinite(numbers).all():
            raise InputError(f"{what} is missing or infinite at some of the locations.")
        return numbers

    @cached_property
    def _mean(self) -> Array:
        return self._spread(self.mean, "mean")

    @cached_property
    def _weights(self) -> Array:
        return self._spread(1.0 if self.weights is None else self.weights, "weights")

    @cached_property
    def _spectrum(self) -> Spectrum:
        process = StationaryProcess(self.lengths, self.smoothness)
        positions = process.positions(self.grid).reshape(self.grid.size, -1)
        weights = self._weights / (np.abs(self._weights).mean() or 1)
        sd = self._spread(self.sd, "sd")
        return Spectrum(process, positions, sd, weights, self.rank, self.explained)

    @cached_property
    def _expansion(self) -> Expansion:
        return self._spectrum.expand()

    @cached_property
    def _turn(self) -> Array:
        rank = self._expansion.modes.shape[1]
        return np.eye(rank) if self.directions is None else _orthonormal(self.directions, rank)


def _orthonormal(directions: ArrayLike, rank: int) -> Array:
    given = np.array(directions, float)
    if given.ndim != 2 or len(given) != rank or not given.size:
        raise InputError(f"directions must have the shape ({rank}, new rank), not {given.shape}.")
    if not np.allclose(given.T @ given, np.eye(given.shape[1]), atol=1e-6):
        raise InputError("The columns of directions must be orthonormal.")
    return given
