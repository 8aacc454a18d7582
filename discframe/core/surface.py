"""The emulator of one output: what it learns from, and what it is once fitted."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from discframe.core.arrays import Array, Index, Mask, group_rows
from discframe.core.display import Described
from discframe.core.space import ParameterSpace

FOLDS = 5


@frozen(eq=False, repr=False)
class Training(Described):
    """What an emulator learns one output from.

    Attributes:
        space: The inputs' names and ranges.
        output: The output's label.
        inputs: (runs, inputs), in the unit cube of ``space``.
        values: (runs,), all finite.
        noise: The known variance of each value's error, (runs,). Predictions leave it out.
        stochastic: Whether the values also scatter by an amount that is not known.
        statistic: ``"mean"`` or ``"variance"`` if only the values' expectation is of interest.
    """

    space: ParameterSpace
    output: str
    inputs: Array
    values: Array
    noise: Array
    stochastic: bool = False
    statistic: str | None = None

    def take(self, rows: Index | Mask) -> "Training":
        """Some of the runs."""
        return evolve(
            self, inputs=self.inputs[rows], values=self.values[rows], noise=self.noise[rows]
        )

    @cached_property
    def _groups(self) -> tuple[Array, Index]:
        return group_rows(self.inputs)

    @property
    def distinct(self) -> Array:
        """The inputs, without repeats."""
        return self._groups[0]

    @cached_property
    def repeatable(self) -> bool:
        """Whether a run would give the same value again, but for its known noise."""
        first = np.unique(self._groups[1], return_index=True)[1][self._groups[1]]
        agree = (self.values == self.values[first]) | (self.noise > 0)
        return not self.stochastic and bool(agree.all())

    def folds(self) -> list[Mask]:
        """The runs to hold out in each fold of a cross-validation. Replicates stay together.

        Each fold has central and outlying runs, and the order of the runs has no effect.
        """
        radii = ((self.distinct - 0.5) ** 2).sum(axis=1).round(12)
        group = np.lexsort([*self.distinct.T, radii]).argsort()[self._groups[1]]
        return [group % FOLDS == fold for fold in range(min(FOLDS, group.max() + 1))]


class Surface(Described, ABC):
    """The fitted emulator of one output. Every ``inputs`` is (points, inputs) in the unit cube."""

    @abstractmethod
    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """E f(x) and Var f(x), each (points,). For a stochastic simulator, f is its mean."""

    @abstractmethod
    def covariance(self, inputs: Array, others: Array) -> Array:
        """Cov(f(x), f(x')), of shape (points, others)."""

    def scatter(self, inputs: Array) -> Array:
        """The variance of a stochastic simulator about its mean, (points,)."""
        return np.zeros(len(inputs))

    def envelope(self, inputs: Array) -> tuple[Array, Array]:
        """A cheaper (centre, radius²), with abs(mean - centre) + 3 sd <= 3 radius.

        Also centre² + radius² >= mean² + sd², so that a relative discrepancy is bounded too.
        """
        return self.predict(inputs)

    def held_out(self) -> tuple[Array, Array] | None:
        """The mean and variance of each training value, predicted without it.

        The variance includes the run's noise and scatter. None has them found by refitting.
        """
        return None


@frozen(eq=False)
class Wrapper(Surface):
    """A surface that is another one, except for what a subclass overrides."""

    surface: Surface

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """E f(x) and Var f(x)."""
        return self.surface.predict(inputs)

    def covariance(self, inputs: Array, others: Array) -> Array:
        """Cov(f(x), f(x'))."""
        return self.surface.covariance(inputs, others)

    def scatter(self, inputs: Array) -> Array:
        """The variance of a stochastic simulator about its mean."""
        return self.surface.scatter(inputs)

    def envelope(self, inputs: Array) -> tuple[Array, Array]:
        """A cheaper bound on :meth:`predict`."""
        return self.surface.envelope(inputs)

    def held_out(self) -> tuple[Array, Array] | None:
        """The held-out mean and variance of each run."""
        return self.surface.held_out()


@frozen(eq=False)
class Uninformed(Surface):
    """Stands in where no emulator could be fitted, with a variance that rules nothing out.

    An output that no run has is predicted as missing.
    """

    values: Array
    reason: str

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """The runs' mean, with an enormous variance."""
        mean = self.values.mean() if self.values.size else np.nan
        sd = 1e30 * np.abs(self.values).max(initial=1)
        return np.full(len(inputs), mean), np.full(len(inputs), sd**2)

    def covariance(self, inputs: Array, others: Array) -> Array:
        """The same enormous variance between all points."""
        return np.tile(self.predict(others)[1], (len(inputs), 1))

    def held_out(self) -> tuple[Array, Array]:
        """As :meth:`predict`."""
        return self.predict(self.values)
