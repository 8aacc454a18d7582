"""One summary of an experiment, such as its bias, as a function of the inputs."""

from functools import cached_property
from typing import Literal

import numpy as np
from attrs import frozen
from scipy import special

from discframe.core.arrays import Array, Index, Mask, divide
from discframe.core.emulator import Emulator, FittedEmulator
from discframe.core.runs import Runs
from discframe.core.summary import column_means
from discframe.discrepancy.experiment import Experiment
from discframe.emulators.exact import LEAST_RUNS
from discframe.emulators.smoother import Smoother

Form = Literal["auto", "average", "emulate"]

SIGNIFICANCE = 0.05


@frozen(eq=False)
class Statistic:
    """A statistic of every output, averaged over the inputs or emulated: step 5 of 3(b).

    Args:
        experiment: Where it was measured.
        values: (inputs, outputs); NaN where it was not measured.
        noise: Their sampling variances.
        shared: The share of ``noise`` that all inputs have in common, (outputs,).
        emulator: What to fit to each output; None smooths them all together.
        form: Whether to average, to emulate, or to let the values decide.
    """

    experiment: Experiment
    values: Array
    noise: Array
    shared: Array
    emulator: Emulator | None
    form: Form

    @cached_property
    def _count(self) -> Index:
        return np.asarray(np.isfinite(self.values).sum(axis=0))

    def _average(self, values: Array) -> Array:
        return column_means(np.where(np.isfinite(self.values), values, np.nan))

    @cached_property
    def _spread(self) -> Array:
        """The variance of the values between inputs."""
        squares = self._average((self.values - self._average(self.values)) ** 2)
        return np.asarray(squares * self._count / np.maximum(self._count - 1, 1))

    @cached_property
    def p_value(self) -> Array:
        """The chance of so much spread between inputs from sampling error alone.

        This is the test of Brown and Forsythe, which allows each input its own error.
        """
        noise = self._average(self.noise)
        between = divide(noise**2, self._average(self.noise**2)) * (self._count - 1)
        within = between * self._average(self.experiment.summary.draws - 1)
        ratio = divide(self._spread, noise)
        chance = special.fdtrc(np.maximum(between, 1), np.maximum(within, 1), ratio)
        return np.where(self._count > 1, chance, np.nan)

    @cached_property
    def emulated(self) -> Mask:
        """Whether each output is emulated rather than averaged."""
        enough = self._count >= (LEAST_RUNS if self.emulator else 2)
        if self.form != "auto" or not enough.any():
            return enough & (self.form == "emulate")
        # A smooth trend can be plain though the spread is not, when each input has few draws.
        return enough & (self.p_value < SIGNIFICANCE if self.emulator else self._smoother.varies)

    @cached_property
    def _smoother(self) -> Smoother:
        return Smoother(self.experiment.unit_array, self.values, self.noise)

    @cached_property
    def _fitted(self) -> FittedEmulator:
        assert self.emulator is not None
        experiment, succeeded = self.experiment, np.full(len(self.values), "", object)
        runs = Runs(
            experiment.space, experiment.layout, experiment.input_array, self.values, succeeded
        )
        return self.emulator.fit(runs, noise=np.nan_to_num(self.noise), lazy=True)

    @cached_property
    def pooled(self) -> tuple[Array, Array]:
        """The average, and its variance as a stand-in for the value at any one input."""
        noise, draws = self._average(self.noise), self.experiment.summary.draws
        unexplained = (self._spread - noise).clip(0)
        average = self._average(self.values * draws) / self._average(draws)
        return average, unexplained + (unexplained + noise) / np.maximum(self._count, 1)

    def predict(self, inputs: Array, columns: Index) -> tuple[Array, Array]:
        """The mean and variance (points, columns) of the true statistic."""
        mean, variance = (np.tile(each[columns], (len(inputs), 1)) for each in self.pooled)
        if (emulated := self.emulated[columns]).any():
            mean[:, emulated], variance[:, emulated] = self._emulate(inputs, columns[emulated])
        return mean, variance + self._common[columns]

    def _emulate(self, inputs: Array, columns: Index) -> tuple[Array, Array]:
        if self.emulator is None:
            return self._smoother.predict(self.experiment.space.to_unit(inputs), columns)
        predicted = self._fitted.predict_array(inputs, self.experiment.layout.take(columns))
        return predicted.means, predicted.variances

    @cached_property
    def _common(self) -> Array:
        """The sampling variance that no number of inputs averages away."""
        return self.shared * np.nan_to_num(self._average(self.noise))
