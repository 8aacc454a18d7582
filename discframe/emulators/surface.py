"""What a Bayes linear emulator of one output is, once fitted."""

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array
from discframe.core.emulator import Surface
from discframe.emulators.adjusted import Adjusted
from discframe.emulators.regression import Term, evaluate
from discframe.emulators.warp import Warp

_ENVELOPE_SHARE = 0.25


@frozen(eq=False)
class Box:
    """Maps a box within the unit cube to [-1, 1] in each input."""

    centre: Array | float = 0.5
    reach: Array | float = 0.5

    @classmethod
    def around(cls, inputs: Array) -> "Box":
        """The least box around some inputs (runs, inputs)."""
        reach = np.ptp(inputs, axis=0) / 2
        return cls(inputs.min(axis=0) + reach, np.where(reach > 0, reach, 0.5))

    def __call__(self, inputs: Array) -> Array:
        """Map inputs (points, inputs)."""
        return (inputs - self.centre) / self.reach


@frozen(eq=False)
class BayesLinearSurface(Surface):
    """One output's adjusted emulator.

    Attributes:
        adjusted: The emulator of the warped output, on inputs mapped by ``box``.
        box: Maps the unit cube to the inputs of ``adjusted``.
        warp: Maps back to the output.
        inflation: Multiplies the adjusted variance, as cross-validation found it must.
        scatter_variance: A stochastic simulator's own variance, on the warped scale.
        validation: The held-out mean and variance of each run, on the output's scale.
    """

    adjusted: Adjusted
    box: Box
    warp: Warp
    inflation: float = 1.0
    scatter_variance: float = 0.0
    validation: tuple[Array, Array] | None = None

    def _warped(self, inputs: Array, share: float = 1.0) -> tuple[Array, Array]:
        mean, variance = self.adjusted.predict(self.box(inputs), share)
        return mean + self.warp.lift(self.scatter_variance), self.inflation * variance

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """E f(x) and Var f(x)."""
        return self.warp.moments(*self._warped(inputs))

    def scatter(self, inputs: Array) -> Array:
        """The variance of a stochastic simulator about its mean."""
        if not self.scatter_variance:
            return super().scatter(inputs)
        mean, variance = self.adjusted.predict(self.box(inputs))
        total = self.warp.moments(mean, self.inflation * variance + self.scatter_variance)[1]
        return np.asarray((total - self.predict(inputs)[1]).clip(0))

    def envelope(self, inputs: Array) -> tuple[Array, Array]:
        """The exact mean on the warped scale, with the variance given a quarter of the runs."""
        mean, variance = self._warped(inputs, _ENVELOPE_SHARE)
        near, (far, most) = self.warp.moments(mean, 0 * mean)[0], self.warp.moments(mean, variance)
        radius = np.sqrt(most) + np.abs(far - near) / 3
        return np.where(np.abs(far) > np.abs(near), far, near), radius**2

    def covariance(self, inputs: Array, others: Array) -> Array:
        """Cov(f(x), f(x'))."""
        warped = self.inflation * self.adjusted.covariance(self.box(inputs), self.box(others))
        return self.warp.covariance(self._warped(inputs), self._warped(others), warped)

    def held_out(self) -> tuple[Array, Array] | None:
        """The held-out mean and variance of each run."""
        return self.validation


@frozen(eq=False)
class ExactSurface(Surface):
    """An output that the runs show to be constant, or exactly linear."""

    terms: tuple[Term, ...]
    coefficients: Array
    values: Array

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """The output, with no variance."""
        return evaluate(self.terms, inputs) @ self.coefficients, np.zeros(len(inputs))

    def covariance(self, inputs: Array, others: Array) -> Array:
        """Zero."""
        return np.zeros((len(inputs), len(others)))

    def held_out(self) -> tuple[Array, Array]:
        """The runs' own values, with no variance."""
        return self.values, np.zeros(len(self.values))
