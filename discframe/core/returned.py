"""Reading what a simulator returns: a Dataset, a dict or an array."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from attrs import frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, Mask
from discframe.core.errors import InputError, SimulatorError, listing
from discframe.core.grid import expand
from discframe.core.layout import Layout
from discframe.core.masks import masks_differ

MASK = "mask"
"""The name of a coordinate that is False in the cells of a field that are not outputs."""

_Variable = tuple[tuple[Hashable, ...], Array]


@frozen(eq=False)
class Returned:
    """One call's outputs. It makes no xarray objects, which cost more than many simulators do.

    Attributes:
        variables: Each variable's dimensions, and its values with a leading axis of runs.
        coords: The coordinates that came with them.
        attrs: The attributes that came with each variable.
        masks: For each variable that came with one, the cells that it leaves out in each run.
    """

    variables: dict[str, _Variable]
    coords: dict[Hashable, Any]
    attrs: dict[str, Any]
    masks: dict[str, Mask]

    @classmethod
    def read(cls, result: Any, coords: Mapping[str, ArrayLike], batch: int | None) -> "Returned":
        """Read the result of one run, or of a batch of ``batch`` runs."""
        if isinstance(result, pd.DataFrame):
            result = result.to_xarray()
        elif not isinstance(result, Mapping):
            result = {getattr(result, "name", None) or "output": result}
        read = cls({}, dict(coords.items()), {}, {})
        if isinstance(result, xr.Dataset):
            variables = result.variables
            read.coords.update((name, variables[name]) for name in result.coords)
            result = {name: variables[name] for name in result.data_vars}
        for name, value in result.items():
            read._add(str(name), value, coords, batch)
        return read

    def _add(
        self, name: str, value: Any, declared: Mapping[str, ArrayLike], batch: int | None
    ) -> None:
        if isinstance(value, pd.Series):
            value = value.to_xarray()
        if isinstance(value, xr.DataArray):
            self.coords.update(value.coords.variables)
            value = value.variable
        dims = None
        if isinstance(value, xr.Variable):
            value = value.transpose("run", ...) if batch and "run" in value.dims else value
            dims, self.attrs[name], value = value.dims, value.attrs, value.values
        array = _numbers(name, value)
        if np.ma.isMaskedArray(value):
            self.masks[name] = np.ma.getmaskarray(value).reshape(batch or 1, -1)
        if batch is None:
            array = array[None]
        elif array.shape[:1] != (batch,):
            raise SimulatorError(
                f"A vectorised simulator must put runs first, but for {batch} runs its output "
                f"{name!r} has the shape {array.shape}."
            )
        elif dims:
            dims = dims[1:]
        self.variables[name] = (
            _dims(name, array, declared) if dims is None else dims,
            array,
        )

    @cached_property
    def empty(self) -> bool:
        """Whether no value is finite, as when a run signals failure by NaN or None."""
        return not any(np.isfinite(array).any() for _, array in self.variables.values())

    def layout(self) -> Layout:
        """The layout of one run."""
        dims = {dim for dims, _ in self.variables.values() for dim in dims}
        coords = {
            name: coord
            for name, coord in self.coords.items()
            if (own := set(getattr(coord, "dims", (name,)))) and own <= dims
        }
        variables = {
            name: (dims, array[0], self.attrs.get(name))
            for name, (dims, array) in self.variables.items()
        }
        try:
            whole = Layout.of(xr.Dataset(variables, coords))
        except InputError:
            raise
        except ValueError as error:
            raise SimulatorError(f"The outputs do not fit their coordinates: {error}") from None
        kept = np.ones(len(whole), bool)
        for name, mask in self._masks().items():
            kept[whole.grid.cells[name].ravel()] = ~mask
        return whole if kept.all() else Layout.of(whole.grid.template, np.flatnonzero(~kept))

    def _masks(self) -> dict[str, Mask]:
        """The cells left out of each variable: by a masked array, or a coordinate ``mask``."""
        masks, shared = {}, self.coords.get(MASK)
        for name, (dims, array) in self.variables.items():
            if name in self.masks:
                if (self.masks[name] != self.masks[name][0]).any():
                    raise SimulatorError(masks_differ(name))
                masks[name] = self.masks[name][0]
            elif (
                isinstance(shared, xr.Variable)
                and shared.dtype.kind == "b"
                and {*shared.dims} <= {*dims}
            ):
                masks[name] = (
                    expand(shared, dict(zip(dims, array.shape[1:], strict=True))).ravel() == 0
                )
        return masks

    def flatten(self, layout: Layout) -> Array:
        """The values as (runs, outputs), which must be the outputs of ``layout``."""
        grid = layout.grid
        if self.variables.keys() != grid.cells.keys():
            raise _changed(f"were {listing(grid.cells)}, and are now {listing(self.variables)}")
        for name, (dims, array) in self.variables.items():
            before = dict(zip(grid.dims(name), grid.cells[name].shape, strict=True))
            if (now := dict(zip(dims, array.shape[1:], strict=True))) != before:
                raise _changed(f"had {name!r} of shape {before}, and now of shape {now}")
        masks = self._masks()
        if (
            not masks
            and layout.is_whole
            and all(dims == grid.dims(name) for name, (dims, _) in self.variables.items())
            and all(
                np.array_equal(self.coords.get(dim, ()), labels)
                for dim, labels in grid.indexes.items()
            )
        ):
            return self._stack(list(grid.cells))
        own = self.layout()
        if masks and (
            len(own) != len(layout)
            or not np.isin(grid.find(own.grid)[own.cells], layout.cells).all()
        ):
            raise SimulatorError(masks_differ(next(iter(masks))))
        try:
            return self._stack(list(self.variables))[:, own.cells[own.locate(layout)]]
        except InputError as error:
            raise _changed(f"no longer have the same labels. {str(error).rstrip('.')}") from None

    def _stack(self, names: list[str]) -> Array:
        arrays = [self.variables[name][1] for name in names]
        return np.concatenate([array.reshape(len(array), -1) for array in arrays], axis=1)


def _changed(how: str) -> SimulatorError:
    return SimulatorError(f"The simulator's outputs change shape between runs: they {how}.")


def _numbers(name: str, value: Any) -> Array:
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biufO":
            return array.astype(float)
    except (TypeError, ValueError):
        pass  # reported below, together with text and complex numbers
    raise SimulatorError(f"The output {name!r} must be real numbers, not {value!r:.60}.")


def _dims(name: str, array: Array, declared: Mapping[str, ArrayLike]) -> tuple[str, ...]:
    """Name the axes of a plain array after the declared coordinates of the same lengths."""
    shape = array.shape[1:]
    if not declared or not shape:
        return tuple(f"{name}_dim{axis}" for axis in range(len(shape)))
    sizes = {dim: np.size(labels) for dim, labels in declared.items()}
    if shape == tuple(sizes.values()):
        return tuple(sizes)
    fits = [[dim for dim, size in sizes.items() if size == length] for length in shape]
    dims = tuple(fit[0] for fit in fits if len(fit) == 1)
    if not np.isfinite(array).any() and len(set(dims)) < len(shape):
        return _dims(name, array, {})  # a failed run, whose shape does not matter
    if len(set(dims)) < len(shape):
        raise SimulatorError(
            f"The output {name!r} has the shape {shape}, which does not fit the coords {sizes} "
            "in exactly one way. Outputs must keep one shape; return a DataArray to name its axes."
        )
    return dims
