"""What a Bayes linear emulator of one output is, once fitted."""

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array, chunks
from discframe.core.surface import Surface, Training
from discframe.emulators.adjusted import Adjusted
from discframe.emulators.calibration import Inflation
from discframe.emulators.form import Form
from discframe.emulators.group import Group
from discframe.emulators.warp import Warp

_CACHED_VALUES = 2**15  # of the inputs at a time; larger temporaries cost more than the sums do


@frozen(eq=False)
class Box:
    """Maps a box within the unit cube to [-1, 1] in each input."""

    centre: Array | float = 0.5
    reach: Array | float = 0.5

    @classmethod
    def around(cls, inputs: Array, group: Group | None = None) -> "Box":
        """The least box around some inputs (runs, inputs), and their images in ``group``."""
        if group is not None:
            inputs = np.concatenate(group.unit_images(inputs))
        reach = np.ptp(inputs, axis=0) / 2
        return cls(inputs.min(axis=0) + reach, np.where(reach > 0, reach, 0.5))

    def __call__(self, inputs: Array) -> Array:
        """Map inputs (points, inputs)."""
        # With each input contiguous, NumPy's loops run along the points and not across inputs.
        mapped = np.array(inputs, float, order="F")
        mapped -= self.centre
        mapped /= self.reach
        return mapped


@frozen(eq=False, repr=False)
class BayesLinearSurface(Surface):
    """One output's adjusted emulator.

    Attributes:
        training: What it learnt from.
        adjusted: The emulator of the warped output, on inputs mapped by ``box``.
        box: Maps the unit cube to the inputs of ``adjusted``.
        warp: Maps back to the output.
        inflation: Multiplies the adjusted variance, as cross-validation found it must.
        validation: The held-out mean and variance of each run, on the output's scale.
    """

    training: Training
    adjusted: Adjusted
    box: Box
    warp: Warp
    inflation: Inflation
    validation: tuple[Array, Array]

    def __repr__(self) -> str:
        return repr(self.form)

    @property
    def form(self) -> Form:
        """Its active inputs, terms, length scales, nugget, correlation and transform."""
        beliefs, names = self.adjusted.beliefs, self.training.space.names
        inverses = beliefs.inverse_lengths / (2 * self.box.reach)
        lengths = {names[at]: float(1 / inverses[at]) for at in np.flatnonzero(inverses)}
        return Form.of(
            self.training,
            beliefs.terms,
            lengths,
            float(beliefs.nugget / (1 + beliefs.nugget)),
            beliefs.correlation,
            str(self.warp),
        )

    def _warped(self, inputs: Array, bound: bool = False) -> tuple[Array, Array]:
        mean, variance = np.empty((2, len(inputs)))
        for part in chunks(len(inputs), _CACHED_VALUES // inputs.shape[1]):
            mean[part], variance[part] = self.adjusted.predict(self.box(inputs[part]), bound)
        return mean + self.warp.lift(self.adjusted.scatter), self.inflation(variance) * variance

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """E f(x) and Var f(x)."""
        return self.warp.moments(*self._warped(inputs))

    def scatter(self, inputs: Array) -> Array:
        """The variance of a stochastic simulator about its mean."""
        if not (scatter := self.adjusted.scatter):
            return super().scatter(inputs)
        return self.warp.scatter(*self._warped(inputs), scatter)

    def envelope(self, inputs: Array) -> tuple[Array, Array]:
        """The exact mean on the warped scale, with the variance given only some of the runs."""
        mean, variance = self._warped(inputs, bound=True)
        near, (far, most) = self.warp.moments(mean, 0 * mean)[0], self.warp.moments(mean, variance)
        radius = np.sqrt(most) + np.abs(far - near) / 3
        return np.where(np.abs(far) > np.abs(near), far, near), radius**2

    def covariance(self, inputs: Array, others: Array) -> Array:
        """Cov(f(x), f(x'))."""
        pair = self.box(inputs), self.box(others)
        warped = self.adjusted.covariance(*pair)
        warped *= self.inflation.covariance(*(self.adjusted.predict(each)[1] for each in pair))
        return self.warp.covariance(self._warped(inputs), self._warped(others), warped)

    def held_out(self) -> tuple[Array, Array]:
        """The held-out mean and variance of each run."""
        return self.validation
