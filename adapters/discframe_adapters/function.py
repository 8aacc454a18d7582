"""A Python function as a simulator."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from attrs import field, frozen
from numpy.typing import ArrayLike

from discframe.core.display import brief
from discframe.core.errors import SimulatorError, instance
from discframe.core.simulator import Simulator
from discframe.core.space import ParameterSpace
from discframe_adapters.plain import for_model, scalar_inputs
from discframe_adapters.signatures import Arguments
from discframe_adapters.varying import Varying

_RANDOMNESS = ("seed", "rng")


@frozen(eq=False, repr=False)
class FunctionSimulator(Simulator):
    """A function that takes each input as a keyword, and returns a Dataset, a dict or an array.

    Its other arguments are its settings, which perturbations may change. If it has an argument
    ``seed`` or ``rng`` it is stochastic, and gets an integer or a NumPy generator for each call.

    Args:
        function: The model.
        space: Its inputs. A field arrives whole, as an array on its grid (after runs).
        vectorised: Whether it takes arrays (runs,) and returns outputs with runs first. A
            setting arrives as such an array when it is perturbed, and otherwise as its default.
        fast: Whether 100,000 runs are affordable, so that analyses need no emulator.
        version: Change this to make stored runs stale, as when a file that it reads changes.
        coords: Labels for the axes of plain arrays, such as ``{"time": times}``.
        outputs: Names for the entries along a returned array's first axis (after runs), or for
            the items of a returned tuple. Without them, an array is one output, ``output``.
        constants: Values for arguments that have no default, or should have another.
        varying: The grid of each input or argument that may vary over time, space or groups,
            such as ``{"rate": {"time": times}}``, or ``{"rate": "time"}`` for one in ``coords``.
            It always arrives as an array on that grid (after runs), perturbed or not.
    """

    function: Callable[..., Any]
    space: ParameterSpace = field(validator=instance(ParameterSpace))
    vectorised: bool = field(default=False, kw_only=True)
    fast: bool = field(default=False, kw_only=True)
    version: str | None = field(default=None, kw_only=True)
    coords: Mapping[str, ArrayLike] = field(factory=dict, kw_only=True)
    outputs: str | Sequence[str] | None = field(default=None, kw_only=True)
    constants: Mapping[str, Any] = field(factory=dict, kw_only=True)
    varying: Mapping[str, Any] = field(factory=dict, kw_only=True)
    settings: Mapping[str, Any] = field(init=False, repr=False)
    stochastic: bool = field(init=False)
    _varying: Varying = field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        arguments = Arguments.of(self.function)
        arguments.check([*self.space.arguments, *self.constants], optional=_RANDOMNESS)
        settings = arguments.constants([*self.space.arguments, *_RANDOMNESS]) | dict(self.constants)
        varying = Varying.of(self.varying, scalar_inputs(self.space), settings, self.coords)
        object.__setattr__(self, "_varying", varying)
        object.__setattr__(self, "settings", settings | varying.settings | self.space.variations)
        object.__setattr__(self, "stochastic", bool(self._randomness))

    @cached_property
    def _randomness(self) -> list[str]:
        taken = Arguments.of(self.function).constants([*self.space.arguments, *self.constants])
        return [name for name in _RANDOMNESS if name in taken]

    def _arguments(self, inputs: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
        runs = len(next(iter(inputs.values()))) if self.vectorised else None
        values = self._varying.apply(
            for_model(self.space, {**settings, **inputs}), self.settings, runs
        )
        # What is labelled by default stays so when it is perturbed.
        for name, value in values.items():
            default = None if name in self.varying else self.settings.get(name)
            if isinstance(default, xr.DataArray) and value is not default:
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
        if self.outputs is None or result is None or isinstance(result, Mapping):
            return result
        if isinstance(self.outputs, str):
            return {self.outputs: result}
        if not isinstance(result, tuple):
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
