"""What a GPy emulator of one output is, once fitted."""

from typing import TYPE_CHECKING, Any

import numpy as np
from attrs import field, frozen

from discframe.core.arrays import Array
from discframe.core.surface import Surface
from discframe.emulators.calibration import Inflation
from discframe.emulators.warp import Linear

if TYPE_CHECKING:
    from discframe.emulators.gpy_process import Process


@frozen(eq=False, repr=False)
class GPySurface(Surface):
    """One output of a GPy model.

    Attributes:
        process: The model of the standardised output.
        standardise: Maps back to the output.
        repeatable: Whether the nugget is the emulator's own error, and not the simulator's scatter.
        number: Which output this is, in a coregionalised model.
        log_shape: The model of the logarithm of what multiplies the nugget, if that varies.
        inflation: Multiplies the variance, as cross-validation found it must.
        validation: The held-out mean and variance of each run, on the output's scale.
    """

    process: "Process"
    standardise: Linear
    repeatable: bool
    number: int | None = None
    log_shape: "Process | None" = None
    inflation: Inflation = field(factory=Inflation)
    validation: tuple[Array, Array] | None = None

    def __repr__(self) -> str:
        return f"<GPy emulator: {type(self.model).__name__} with a {self.model.kern.name} kernel>"

    @property
    def model(self) -> Any:
        """GPy's own model, of the standardised output on the unit cube."""
        return self.process.model

    def _points(self, inputs: Array) -> Array:
        if self.number is None:
            return inputs
        return np.column_stack([inputs, np.full(len(inputs), self.number)])

    @property
    def _nugget(self) -> float:
        return float(self.process.nuggets[self.number or 0])

    def standardised(self, inputs: Array) -> tuple[Array, Array]:
        """The mean and variance of the standardised output, before any inflation."""
        mean, variance = self.process.predict(self._points(inputs))
        return mean, variance + self._nugget * self.repeatable

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """E f(x) and Var f(x)."""
        mean, variance = self.standardised(inputs)
        return self.standardise.moments(mean, self.inflation(variance) * variance)

    def scatter(self, inputs: Array) -> Array:
        """The variance of a stochastic simulator about its mean."""
        if self.repeatable:
            return super().scatter(inputs)
        logs = self.log_shape.predict(inputs)[0] if self.log_shape else np.zeros(len(inputs))
        return self.standardise.unit**2 * self._nugget * np.exp(logs)

    def covariance(self, inputs: Array, others: Array) -> Array:
        """Cov(f(x), f(x'))."""
        covariance = self.process.covariance(self._points(inputs), self._points(others))
        covariance += self._nugget * self.repeatable * (inputs[:, None] == others).all(axis=2)
        variances = (self.standardised(each)[1] for each in (inputs, others))
        return self.standardise.unit**2 * self.inflation.covariance(*variances) * covariance

    def held_out(self) -> tuple[Array, Array] | None:
        """The held-out mean and variance of each run."""
        return self.validation
