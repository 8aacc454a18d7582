"""The adjustment of f(x) = rho f_coarse(x) + delta(x) by fine runs."""

from functools import cached_property

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array, chunks
from discframe.core.surface import Surface, Training
from discframe.emulators.adjusted import Beliefs
from discframe.emulators.conditioning import Conditioning, Terms
from discframe.emulators.surface import Box

_POINTS_AT_ONCE = 4096
_JITTER = 1e-10


@frozen(eq=False)
class Autoregression:
    """Beliefs about f(x) = a + rho m(x) + rho e(x) + u(x), adjusted by runs of f.

    The coarse emulator has the mean m, and an error e with covariance C. Nothing is known of a and
    rho beforehand. So the regression functions are (1, m), and the rest has the covariance
    E(rho²) C + Cov u. The fine runs need not be among the coarse ones, and they teach about e too.

    Attributes:
        coarse: The coarse emulator.
        training: The fine runs.
        residual: The beliefs about u, on inputs mapped by ``box``.
        box: Maps the unit cube to the inputs of u.
        squared_scale: The E(rho²) that multiplies C.
        repeatable: Whether the nugget of u is part of f. Otherwise it is scatter.
    """

    coarse: Surface
    training: Training
    residual: Beliefs
    box: Box
    squared_scale: float
    repeatable: bool

    @property
    def scatter(self) -> float:
        """The variance of a run about f, apart from its known noise."""
        return 0.0 if self.repeatable else self.residual.variance * self.residual.nugget

    @property
    def scale(self) -> tuple[float, float]:
        """The adjusted mean and sd of rho."""
        update = self._update
        return float(update.coefficient_mean[1]), float(np.linalg.norm(update.coefficient_root[1]))

    def _scaled(self, inputs: Array) -> Array:
        return self.box(inputs) * self.residual.inverse_lengths

    def _prior(self, inputs: Array, others: Array) -> Array:
        residual = self.residual
        own = residual.between(self._scaled(inputs), self._scaled(others))
        if self.repeatable:
            if residual.group is not None:
                pair = [residual.group.representatives(each) for each in (inputs, others)]
            else:
                pair = [inputs, others]
            own += residual.nugget * (pair[0][:, None] == pair[1]).all(axis=2)
        return residual.variance * own + self.squared_scale * self.coarse.covariance(inputs, others)

    @cached_property
    def _centre(self) -> float:
        return float(self.coarse.predict(self.training.inputs)[0].mean())

    def _basis(self, coarse_mean: Array) -> Array:
        return np.column_stack([np.ones(len(coarse_mean)), coarse_mean - self._centre])

    @cached_property
    def _update(self) -> Conditioning:
        inputs = self.training.inputs
        matrix = self._prior(inputs, inputs)
        # Near its own runs C is a small difference of large terms, and may round to below zero.
        jitter = _JITTER * matrix.diagonal().max() - 2 * min(np.linalg.eigvalsh(matrix)[0], 0)
        matrix += np.diag(self.training.noise + self.scatter + jitter)
        basis = self._basis(self.coarse.predict(inputs)[0])
        return Conditioning(matrix, basis, self.training.values)

    def _with_runs(self, inputs: Array) -> Array:
        return self._prior(inputs, self.training.inputs).T

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """E f(x) and Var f(x)."""
        residual, (coarse_mean, coarse_variance) = self.residual, self.coarse.predict(inputs)
        own = residual.own(self._scaled(inputs)) + residual.nugget * self.repeatable
        parts = chunks(len(inputs), _POINTS_AT_ONCE)
        linear, variance = self._update.explain(
            self._basis(coarse_mean),
            residual.variance * own + self.squared_scale * coarse_variance,
            ((part, self._with_runs(inputs[part])) for part in parts),
        )
        return linear[0], variance

    def covariance(self, inputs: Array, others: Array) -> Array:
        """Cov(f(x), f(x'))."""
        ours, theirs = (
            Terms(self._basis(self.coarse.predict(each)[0]), self._with_runs(each))
            for each in (inputs, others)
        )
        return self._update.covariance(self._prior(inputs, others), ours, theirs)
