"""The inputs of a simulator, taken together."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from attrs import field, frozen
from numpy.typing import ArrayLike, NDArray

from discframe.core.arrays import Array, Mask
from discframe.core.display import SHOWN, Tabulated, brief
from discframe.core.errors import InputError, counted, listing, unknown
from discframe.core.field_parameter import FieldParameter
from discframe.core.parameter import Coefficient, Parameter

Points = Mapping[Any, ArrayLike] | xr.Dataset | pd.DataFrame | Array
"""Inputs by name, or an array (points, inputs) in the order of the space."""


def _coefficient_names(name: str, source: FieldParameter) -> list[str]:
    return [f"{name}_{number + 1}" for number in range(len(source))]


def _parameters(
    given: Mapping[str, Parameter | FieldParameter | tuple[float, float]],
) -> dict[str, Parameter]:
    if not isinstance(given, Mapping) or not given:
        raise InputError("A ParameterSpace needs a dict of ranges, such as {'rate': (0, 1)}.")
    parameters: dict[str, Parameter] = {}
    for name, value in given.items():
        if not isinstance(name, str) or name in ("run", "point"):
            raise InputError(f"{name!r} cannot name an input: use text other than run and point.")
        if isinstance(value, FieldParameter):
            names = _coefficient_names(name, value)
            if taken := [each for each in names if each in given]:
                raise InputError(f"{taken[0]!r} names both an input and a coefficient of {name!r}.")
            parameters |= dict.fromkeys(names, Coefficient(of=name, source=value))
            continue
        try:
            parameters[name] = value if isinstance(value, Parameter) else Parameter(*value)
        except InputError as error:
            raise InputError(f"Input {name!r}: {error}") from None
        except (TypeError, ValueError):
            raise InputError(
                f"Input {name!r}: expected (lower, upper) or a Parameter, found {value!r}."
            ) from None
    return parameters


@frozen(repr=False, slots=False)
class ParameterSpace(Tabulated):
    """The box of inputs that a study explores.

    Args:
        parameters: For each input's name, ``(lower, upper)`` or a :class:`Parameter`. A
            :class:`FieldParameter` is replaced by its coefficients.
    """

    parameters: Mapping[str, Parameter] = field(converter=_parameters)

    @cached_property
    def fields(self) -> dict[str, FieldParameter]:
        """The fields whose coefficients are all among the inputs, by name."""
        found = {p.of: p.source for p in self.parameters.values() if isinstance(p, Coefficient)}
        return {
            name: source
            for name, source in found.items()
            if set(_coefficient_names(name, source)) <= set(self)
        }

    def coefficients(self, name: str) -> list[str]:
        """The names of a field's inputs, in the order of its modes."""
        if name not in self.fields:
            raise InputError(f"In the space, {unknown('field', name, self.fields)}")
        return _coefficient_names(name, self.fields[name])

    @cached_property
    def arguments(self) -> tuple[str, ...]:
        """What a model is given: the inputs, with each field in place of its coefficients."""
        whole = {each: name for name in self.fields for each in self.coefficients(name)}
        return tuple(dict.fromkeys(whole.get(name, name) for name in self))

    @cached_property
    def variations(self) -> dict[str, xr.DataArray]:
        """The settings through which fields are perturbed, at the defaults that change nothing.

        A field is multiplied by ``variation.NAME``, and then ``offset.NAME`` is added. Each has
        its :class:`FieldParameter` as the attribute ``field``.
        """
        return {
            f"{role}.{name}": (source.grid + neutral).assign_attrs(field=source)
            for name, source in self.fields.items()
            for role, neutral in (("variation", 1), ("offset", 0))
        }

    def field_values(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """Each field as a plain array, given the inputs of one run or a column for each input."""
        return {
            name: source.values(np.stack([inputs[each] for each in self.coefficients(name)], -1))
            for name, source in self.fields.items()
        }

    def fields_at(self, points: Points) -> xr.Dataset:
        """The labelled fields at some points, such as a region's sample, along ``point``."""
        if not self.fields:
            raise InputError("The space has no FieldParameter.")
        columns = self.columns(self.array(points))
        return xr.Dataset(
            {
                name: source.field(np.column_stack([columns[n] for n in self.coefficients(name)]))
                for name, source in self.fields.items()
            }
        )

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The inputs' names, in the order of every array's columns."""
        return tuple(self.parameters)

    def _heading(self) -> str:
        return f"ParameterSpace of {counted(len(self), 'input')}"

    def _table(self) -> pd.DataFrame:
        rows = {}
        for name in self.arguments[SHOWN]:
            each = self[self.coefficients(name)[0] if name in self.fields else name]
            prior = each.source if isinstance(each, Coefficient) else each.prior
            kind = "integer" if each.integer else "float"
            rows[name] = (
                each.lower,
                each.upper,
                each.scale,
                kind,
                brief(prior) if prior else "uniform",
            )
        return pd.DataFrame(rows.values(), list(rows), ["lower", "upper", "scale", "type", "prior"])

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
        """Map points (n, inputs) to the unit cube, in which emulators measure distance."""
        return np.column_stack([self[name].to_unit(array[:, i]) for i, name in enumerate(self)])

    def from_unit(self, unit: Array) -> Array:
        """The inverse of :meth:`to_unit`."""
        return np.column_stack([self[name].from_unit(unit[:, i]) for i, name in enumerate(self)])

    def fill(self, unit: Array) -> Array:
        """Map the unit cube to inputs, so that uniform points are a design and measure volume.

        They are even on each input's scale, but a field's coefficients follow their prior.
        """
        return np.column_stack([self[name].fill(unit[:, i]) for i, name in enumerate(self)])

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
        return any(
            each.prior is not None or isinstance(each, Coefficient)
            for each in self.parameters.values()
        )

    def to_quantiles(self, array: Array) -> Array:
        """The inverse of :meth:`from_quantiles`, by bisection."""
        quantiles = np.full(array.shape, 0.5)
        for step in 0.5 ** np.arange(2, 50):
            quantiles += step * np.sign(array - self.from_quantiles(quantiles))
        return quantiles

    def from_quantiles(self, unit: Array) -> Array:
        """Map the unit cube to inputs, so that uniform points become draws from the priors."""
        return np.column_stack(
            [self[name].prior_quantile(unit[:, i]) for i, name in enumerate(self)]
        )
