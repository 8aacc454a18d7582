"""Anything that can say what a simulator gives at new inputs."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from discframe.core.arrays import Array, Mask
from discframe.core.derived import DerivedOutput, needed_for
from discframe.core.display import Described
from discframe.core.layout import Layout, Outputs
from discframe.core.moments import Moments
from discframe.core.runs import Runs
from discframe.core.simulator import Simulator
from discframe.core.space import ParameterSpace, Points


class Predictor(Described, ABC):
    """Gives the moments of f(x): a fitted emulator, or a fast simulator itself.

    Attributes:
        runs: The runs that it knows.
        separable: Whether predicting fewer outputs costs less.
    """

    runs: Runs
    separable: bool = False

    @property
    def space(self) -> ParameterSpace:
        """The inputs."""
        return self.runs.space

    @property
    def layout(self) -> Layout:
        """The outputs that it can predict."""
        return self.runs.layout

    def predict(self, points: Points, outputs: Outputs = None) -> Moments:
        """The moments of ``outputs`` (by default, all) at each point."""
        return self.predict_array(self.space.array(points), self.layout.select(outputs))

    @abstractmethod
    def predict_array(self, inputs: Array, outputs: Layout) -> Moments:
        """As :meth:`predict`, for checked ``inputs`` (points, inputs)."""

    @abstractmethod
    def derive(self, *outputs: DerivedOutput) -> "Predictor":
        """A predictor of derived outputs too."""

    def envelope(self, inputs: Array, outputs: Layout) -> Moments:
        """A cheaper prediction whose three-sd interval contains that of :meth:`predict_array`."""
        return self.predict_array(inputs, outputs)

    def absent(self, inputs: Array, outputs: Layout, *, surely: bool = False) -> Mask:
        """Where a predicted output may well, or ``surely``, not exist: (points, outputs)."""
        return np.zeros((len(inputs), len(outputs)), bool)


@frozen(eq=False)
class DirectPredictor(Predictor):
    """Predicts by running the simulator, except where ``runs`` has the answer.

    A run that fails predicts NaN.
    """

    simulator: Simulator
    runs: Runs

    def predict_array(self, inputs: Array, outputs: Layout) -> Moments:
        """The simulator's own outputs, with no variance."""
        runs = self.simulator.run(self.space.columns(inputs), earlier=self._runs_for(outputs))
        return Moments.exact(outputs, runs.usable_array[:, runs.layout.locate(outputs)])

    def _runs_for(self, outputs: Layout) -> Runs:
        """The known runs, from which new ones take only the derivations that ``outputs`` need."""
        if not self.runs.derived:
            return self.runs
        variables = list(outputs.grid.cells)
        names = frozenset(variables[number] for number in np.unique(outputs.variables))
        if names not in self._by_names:
            needed = needed_for(names, self.runs.derived, self.runs.simulated.grid.cells)
            self._by_names[names] = evolve(self.runs, derived=needed)
        return self._by_names[names]

    @cached_property
    def _by_names(self) -> dict[frozenset[str], Runs]:
        return {}

    def derive(self, *outputs: DerivedOutput) -> "DirectPredictor":
        """A predictor of derived outputs too."""
        return DirectPredictor(self.simulator, self.runs.derive(*outputs))
