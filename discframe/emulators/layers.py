"""What emulators that are built around another one have in common."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar, TypeVar

import numpy as np
from attrs import field, frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array
from discframe.core.emulator import Emulator, FittedEmulator, wrappable
from discframe.core.errors import InputError, unknown
from discframe.core.layout import Outputs
from discframe.core.runs import Runs
from discframe.core.space import ParameterSpace
from discframe.core.surface import Surface, Training
from discframe.emulators.bayes_linear import BayesLinearEmulator

T = TypeVar("T")


@frozen(eq=False, repr=False)
class Layer(Emulator):
    """An emulator that adds what is known about a simulator to another ``emulator``."""

    emulator: Emulator = field(factory=BayesLinearEmulator, kw_only=True, validator=wrappable)
    needs_own_units: ClassVar[bool] = True
    """Whether what it knows would be wrong for a transform of the output."""

    def check(self, runs: Runs) -> None:
        """Refuse any layer's arguments that do not suit these runs, of which there may be none."""
        for each in layers(self):
            if isinstance(each, Layer):
                each.check_own(runs)

    @abstractmethod
    def check_own(self, runs: Runs) -> None:
        """The same, for this layer alone."""

    def fit(
        self, runs: Runs, outputs: Outputs = None, *, noise: ArrayLike = 0.0, lazy: bool = False
    ) -> FittedEmulator:
        """As :meth:`Emulator.fit`, once every layer has checked its arguments."""
        self.check(runs)
        return super().fit(runs, outputs, noise=noise, lazy=lazy)


def layers(emulator: Emulator) -> Iterator[Emulator]:
    """An emulator, and each one inside it."""
    yield emulator
    if isinstance(inner := getattr(emulator, "emulator", None), Emulator):
        yield from layers(inner)


def needing_own_units(emulator: Emulator) -> Emulator | None:
    """The first layer that must see the output as it is, if any does."""
    for each in layers(emulator):
        if isinstance(each, Layer) and each.needs_own_units:
            return each
        if isinstance(each, BayesLinearEmulator) and (each.prior or each.transform == "log"):
            return each
    return None


def for_output(given: T | Mapping[str, T], label: str) -> T | None:
    """What is given for all outputs, or else for this label, or else for its variable."""
    if not isinstance(given, Mapping):
        return given
    return given.get(label, given.get(label.partition("[")[0]))


def require_outputs(names: Iterable[str], runs: Runs, what: str) -> None:
    """Refuse a name that is neither a variable of the runs nor the label of one of its values."""
    grid = runs.layout.grid
    for name in names if grid.size else ():
        cells = grid.cells.get(name.partition("[")[0], np.empty(0, int)).ravel().tolist()
        if name not in grid.cells and name not in map(grid.label, cells):
            known = [*grid.cells, *map(grid.label, cells[:20])]
            raise InputError(f"In {what}, {unknown('output', name, known)}")


def held_out_errors(surface: Surface, training: Training) -> Array | None:
    """The size of the error in each run when it is held out, if the surface knows."""
    held_out = surface.held_out()
    return None if held_out is None else np.abs(training.values - held_out[0])


def natural(space: ParameterSpace, unit: Array) -> Array:
    """Points (points, inputs) in the inputs' own units, even where they are beyond the ranges."""
    points = space.from_unit(unit)
    for column, parameter in enumerate(space.parameters.values()):
        outside = (unit[:, column] < 0) | (unit[:, column] > 1)
        if outside.any() and parameter.lower < parameter.upper:
            start, stop = parameter.to_unit(np.array([parameter.lower, parameter.upper]))
            share = (unit[outside, column] - start) / (stop - start)
            points[outside, column] = (
                parameter.lower * (parameter.upper / parameter.lower) ** share
                if parameter.scale == "log"
                else parameter.lower + (parameter.upper - parameter.lower) * share
            )
    return points


def describe(space: ParameterSpace, unit: Array) -> str:
    """One point of the unit cube, as a user would name it."""
    values = natural(space, unit[None])[0]
    return ", ".join(f"{name}={value:.6g}" for name, value in zip(space, values, strict=True))
