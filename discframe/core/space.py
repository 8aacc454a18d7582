"""The inputs of a simulator, with their ranges, scales and priors."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr
from attrs import field, frozen
from numpy.typing import ArrayLike, NDArray

from discframe.core.arrays import Array, Mask
from discframe.core.errors import InputError, listing, one_of

Points = Mapping[Any, ArrayLike] | xr.Dataset | pd.DataFrame | Array
"""Inputs by name, or an array (points, inputs) in the order of the space."""


@frozen
class Parameter:
    """One input.

    Args:
        lower: The least value.
        upper: The greatest value. If it equals ``lower``, the input is held fixed.
        scale: ``"log"`` makes designs, emulators and volumes work on the logarithm.
        integer: Whether only whole numbers are allowed.
        prior: A frozen ``scipy.stats`` distribution of the value, which the range truncates.
            The default is uniform on ``scale``. Forecasts draw from it; it rules nothing out.
    """

    lower: float = field(converter=float)
    upper: float = field(converter=float)
    scale: Literal["linear", "log"] = field(default="linear", validator=one_of("linear", "log"))
    integer: bool = False
    prior: Any = None

    def __attrs_post_init__(self) -> None:
        bounds = f"({self.lower:g}, {self.upper:g})"
        if not np.isfinite([self.lower, self.upper]).all():
            raise InputError(f"the range {bounds} must be finite.")
        if self.lower > self.upper:
            raise InputError(f"the range {bounds} is reversed: lower is above upper.")
        if self.scale == "log" and self.lower <= 0:
            raise InputError(f"the range {bounds} must be above zero for a log scale.")
        if self.integer and not (self.lower.is_integer() and self.upper.is_integer()):
            raise InputError(f"the range {bounds} of an integer must end at whole numbers.")
        if self.prior is None:
            return
        if callable(self.prior) or not hasattr(self.prior, "ppf"):
            raise InputError(
                "a prior must be a frozen scipy.stats distribution, such as stats.norm(1, 0.2)."
            )
        if not self.integer and hasattr(self.prior, "pmf"):
            raise InputError("only an integer can have a discrete prior.")
        if self.lower < self.upper and not np.diff(self.prior.cdf(self._edges))[0] > 0:
            raise InputError(f"the prior gives the range {bounds} no probability.")

    @property
    def _edges(self) -> Array:
        # Each integer owns the stretch that rounds to it, the end ones too.
        margin = 0.5 if self.integer else 0.0
        return np.array([self.lower - margin, self.upper + margin])

    def _on_scale(self, values: Array) -> Array:
        return np.log(values) if self.scale == "log" else values

    def to_unit(self, values: Array) -> Array:
        """Map the range to [0, 1], evenly on the parameter's scale."""
        start, stop = self._on_scale(self._edges)
        if start == stop:
            return np.full(np.shape(values), 0.5)
        unit: Array = (self._on_scale(values) - start) / (stop - start)
        return unit

    def from_unit(self, unit: Array) -> Array:
        """The inverse of :meth:`to_unit`."""
        start, stop = self._on_scale(self._edges)
        values = start + unit * (stop - start)
        return self._allowed(np.exp(values) if self.scale == "log" else values)

    def prior_quantile(self, probability: Array) -> Array:
        """Quantiles of the prior, truncated to the range."""
        if self.prior is None or self.lower == self.upper:
            return self.from_unit(probability)
        below, within = self.prior.cdf(self._edges)
        return self._allowed(self.prior.ppf(below + probability * (within - below)))

    def _allowed(self, values: Array) -> Array:
        # Adding zero turns -0.0 into 0.0, so that equal inputs have equal bytes.
        return np.clip(np.rint(values) if self.integer else values, self.lower, self.upper) + 0.0


def _parameters(given: Mapping[str, Parameter | tuple[float, float]]) -> dict[str, Parameter]:
    if not isinstance(given, Mapping) or not given:
        raise InputError("A ParameterSpace needs a dict of ranges, such as {'rate': (0, 1)}.")
    parameters = {}
    for name, value in given.items():
        if not isinstance(name, str) or name in ("run", "point"):
            raise InputError(f"{name!r} cannot name an input: use text other than run and point.")
        try:
            parameters[name] = value if isinstance(value, Parameter) else Parameter(*value)
        except InputError as error:
            raise InputError(f"Input {name!r}: {error}") from None
        except (TypeError, ValueError):
            raise InputError(
                f"Input {name!r}: expected (lower, upper) or a Parameter, found {value!r}."
            ) from None
    return parameters


@frozen(slots=False)
class ParameterSpace:
    """The box of inputs that a study explores.

    Args:
        parameters: For each input's name, ``(lower, upper)`` or a :class:`Parameter`.
    """

    parameters: Mapping[str, Parameter] = field(converter=_parameters)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The inputs' names, in the order of every array's columns."""
        return tuple(self.parameters)

    def __len__(self) -> int:
        return len(self.parameters)

    def __getitem__(self, name: str) -> Parameter:
        return self.parameters[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.parameters)

    def array(self, points: Points) -> Array:
        """Points as a checked array (points, inputs). Other names in ``points`` are ignored."""
        if isinstance(points, Mapping | pd.DataFrame):
            if missing := [name for name in self if name not in points]:
                raise InputError(
                    f"The points lack the inputs {listing(missing)}. They have: {listing(points)}."
                )
            columns = [self._numbers(name, points[name]) for name in self]
            if len({column.shape for column in columns} - {(1,)}) > 1 or columns[0].ndim > 1:
                shapes = (f"{n} {c.shape}" for n, c in zip(self, columns, strict=True))
                raise InputError(f"Each input needs one value a point; found {listing(shapes)}.")
            array = np.column_stack(np.broadcast_arrays(*columns))
        else:
            array = np.atleast_2d(self._numbers("points", points))
        if array.shape[1:] != (len(self),):
            raise InputError(f"Expected points of shape (n, {len(self)}), found {array.shape}.")
        for name, column in zip(self, array.T, strict=True):
            self._check(name, column)
        return array

    @staticmethod
    def _numbers(name: str, values: Any) -> Array:
        try:
            return np.atleast_1d(np.asarray(values, float))
        except (TypeError, ValueError) as error:
            raise InputError(f"{name!r} must be numbers, or a table of them: {error}.") from None

    def _check(self, name: str, column: Array) -> None:
        if not np.isfinite(column).all():
            raise InputError(f"Input {name!r} has a missing or infinite value.")
        if self[name].scale == "log" and (column <= 0).any():
            raise InputError(f"Input {name!r} has a log scale, so it cannot be {column.min():g}.")
        if self[name].integer and (fractional := column[column % 1 != 0]).size:
            raise InputError(f"Input {name!r} is an integer, so it cannot be {fractional[0]:g}.")

    def columns(self, array: Array) -> dict[str, NDArray[Any]]:
        """An array (points, inputs) as one column a name, with integers typed as integers."""
        return {
            name: column.astype(int if self[name].integer else float)
            for name, column in zip(self, array.T, strict=True)
        }

    def dataset(self, array: Array, dim: str = "point") -> xr.Dataset:
        """An array (points, inputs) as a Dataset along ``dim``."""
        return xr.Dataset({name: (dim, column) for name, column in self.columns(array).items()})

    def to_unit(self, array: Array) -> Array:
        """Map points (n, inputs) to the unit cube, in which volume and distance are measured."""
        return np.column_stack([self[name].to_unit(array[:, i]) for i, name in enumerate(self)])

    def from_unit(self, unit: Array) -> Array:
        """The inverse of :meth:`to_unit`."""
        return np.column_stack([self[name].from_unit(unit[:, i]) for i, name in enumerate(self)])

    def allows(self, array: Array) -> Mask:
        """Whether each row (points, inputs) is within every range, and whole where it must be."""
        lower, upper, whole = np.array(
            [(p.lower, p.upper, p.integer) for p in self.parameters.values()]
        ).T
        return np.asarray(
            ((array >= lower) & (array <= upper)).all(axis=1)
            & (array[:, whole > 0] % 1 == 0).all(axis=1)
        )

    def contains(self, points: Points) -> Mask:
        """Whether each point lies within every range."""
        return self.allows(self.array(points))

    @property
    def has_priors(self) -> bool:
        """Whether any input has a prior other than the uniform one."""
        return any(parameter.prior is not None for parameter in self.parameters.values())

    def from_quantiles(self, unit: Array) -> Array:
        """Map the unit cube to inputs, so that uniform points become draws from the priors."""
        return np.column_stack(
            [self[name].prior_quantile(unit[:, i]) for i, name in enumerate(self)]
        )
