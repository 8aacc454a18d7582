"""A Python function as a simulator."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from attrs import field, frozen
from numpy.typing import ArrayLike

from discframe.core.coordinates import as_coords
from discframe.core.display import brief
from discframe.core.errors import InputError, SimulatorError, instance
from discframe.core.simulator import Simulator
from discframe.core.space import ParameterSpace
from discframe_adapters.names import check_names, distinct, for_model, scalar_inputs
from discframe_adapters.plain import as_settings, require_series
from discframe_adapters.signatures import Arguments
from discframe_adapters.varying import Varying

_RANDOMNESS = ("seed", "rng")


def _coords(given: Mapping[str, ArrayLike]) -> dict[str, ArrayLike]:
    """Tables of start, stop and step become labels. The rest stay, with any units they carry."""
    if not isinstance(given, Mapping):
        raise InputError(f"coords must be such as {{'time': times}}, not {given!r:.60}.")
    tables = {dim: each for dim, each in given.items() if isinstance(each, Mapping)}
    return {**given, **as_coords(tables)}


def _is_dated(value: object) -> bool:
    return isinstance(value, pd.Series) and isinstance(value.index, pd.DatetimeIndex)


@frozen(eq=False, kw_only=True, repr=False)
class FunctionSimulator(Simulator):
    """A function that takes each input as a keyword, and returns a Dataset, a dict or an array.

    Its other arguments are its settings, which perturbations may change. If it has an argument
    ``seed`` or ``rng`` it is stochastic, and gets an integer or a NumPy generator for each call.

    Args:
        function: The model.
        space: Its inputs. A field arrives whole, as an array on its grid (after runs).
        settings: Values for arguments that have no default, or should have another.
        varying: The grid of each input or setting that may vary over time, space or groups,
            such as ``{"rate": {"time": times}}``, or ``{"rate": "time"}`` for one in ``coords``.
            It always arrives as an array on that grid (after runs), perturbed or not.
        forcing: Arguments that are series: each a pandas Series, a DataArray along ``time``, or
            ``{"time": [...], "values": [...]}``. Each arrives whole, as an array (after runs).
        outputs: Names for the entries along a returned array's first axis (after runs), or for
            the items of a returned tuple. Without them, an array is one output, ``output``.
        coords: Labels for the axes of plain arrays, such as ``{"time": times}`` or
            ``{"time": {"start": 0, "stop": 10, "step": 1}}``.
        vectorised: Whether it takes arrays (runs,) and returns outputs with runs first. A
            setting arrives as such an array when it is perturbed, and otherwise as its default.
        fast: Whether 100,000 runs are affordable, so that analyses need no emulator.
        version: Change this to make stored runs stale, as when a file that it reads changes.
    """

    function: Callable[..., Any] = field(kw_only=False)
    space: ParameterSpace = field(kw_only=False, validator=instance(ParameterSpace))
    _settings: Mapping[str, Any] = field(factory=dict)  # as given; ``settings`` has them all
    varying: Mapping[str, Any] = field(factory=dict)
    forcing: Mapping[str, Any] = field(factory=dict, converter=as_settings)
    outputs: str | Sequence[str] | None = field(default=None, validator=distinct)
    coords: Mapping[str, ArrayLike] = field(factory=dict, converter=_coords)
    vectorised: bool = False
    fast: bool = False
    version: str | None = None
    settings: Mapping[str, Any] = field(init=False)
    stochastic: bool = field(init=False)
    _varying: Varying = field(init=False)

    def __attrs_post_init__(self) -> None:
        check_names(self.space, self._settings, self.forcing)
        for name, series in self.forcing.items():
            require_series(name, series)
        given = [*self.space.arguments, *self._settings, *self.forcing]
        Arguments.of(self.function).check(given, optional=_RANDOMNESS)
        settings = {**self._constants, **as_settings(self._dated)}
        grids = {**self.forcing, **self.varying} if self.forcing else self.varying
        varying = Varying.of(grids, scalar_inputs(self.space), settings, self.coords)
        object.__setattr__(self, "_varying", varying)
        object.__setattr__(self, "settings", settings | varying.settings | self.space.variations)
        object.__setattr__(self, "stochastic", bool(self._randomness))

    @cached_property
    def _constants(self) -> dict[str, Any]:
        defaults = Arguments.of(self.function).constants([*self.space.arguments, *_RANDOMNESS])
        return {**defaults, **self._settings, **self.forcing}

    @cached_property
    def _dated(self) -> dict[str, Any]:
        """The defaults that are dated Series. As settings they are DataArrays along ``time``."""
        return {name: default for name, default in self._constants.items() if _is_dated(default)}

    @cached_property
    def _randomness(self) -> list[str]:
        taken = Arguments.of(self.function).constants([*self.space.arguments, *self._settings])
        return [name for name in _RANDOMNESS if name in taken]

    def _arguments(self, inputs: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
        runs = len(next(iter(inputs.values()))) if self.vectorised else None
        values = self._varying.apply(
            for_model(self.space, {**settings, **inputs}), self.settings, runs
        )
        # What is labelled by default stays so when it is perturbed.
        for name, value in values.items():
            default = None if name in self._varying.grids else self.settings.get(name)
            if not isinstance(default, xr.DataArray):
                continue
            if (series := self._dated.get(name)) is not None:
                if value is default:
                    values[name] = series
                elif self.vectorised:
                    values[name] = pd.DataFrame(value, columns=series.index)
                else:
                    values[name] = pd.Series(value, series.index, name=series.name)
            elif value is not default:
                dims = (*["run"] * self.vectorised, *default.dims)
                values[name] = xr.DataArray(
                    value, default.coords, dims, default.name, default.attrs
                )
        return values

    def _title(self) -> str:
        return f"{type(self).__name__} of {brief(self.function)}"

    def simulate(self, inputs: Mapping[str, Any], settings: Mapping[str, Any], seed: int) -> Any:
        """Call the function."""
        random = {
            name: np.random.default_rng(seed) if name == "rng" else seed
            for name in self._randomness
        }
        result = self.function(**{**self._arguments(inputs, settings), **random})
        if self.outputs is None or result is None or isinstance(result, Mapping | pd.DataFrame):
            return result
        if isinstance(self.outputs, str):
            return {self.outputs: result}
        # A vectorised function's list has an item a run, and any other's an item an output.
        if not isinstance(result, tuple if self.vectorised else tuple | list):
            array = np.asarray(result)
            if not array.ndim and np.isnan(array):
                return np.nan
            axis = int(self.vectorised)
            result = np.moveaxis(array, axis, 0) if array.ndim > axis else [array]
        if len(result) != len(self.outputs):
            raise SimulatorError(
                f"The function returned {len(result)} outputs, but {len(self.outputs)} are named."
            )
        return dict(zip(self.outputs, result, strict=True))
