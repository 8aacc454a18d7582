"""The adjustment of f(x) = rho f_coarse(x) + delta(x) by fine runs."""

from functools import cached_property

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array, chunks
from discframe.core.surface import Surface, Training
from discframe.emulators.adjusted import Beliefs, inverse_root
from discframe.emulators.surface import Box

_POINTS_AT_ONCE = 4096
_JITTER = 1e-10


@frozen(eq=False)
class Autoregression:
    """Beliefs about f(x) = a + rho m(x) + rho e(x) + u(x), adjusted by runs of f.

    The coarse emulator has the mean m, and an error e with covariance C. Nothing is known of a and
    rho beforehand. With k = E(rho²) C + Cov u, K its value between the runs plus their noise, and
    H the values of h = (1, m) at the runs::

        E f(x)   = h' b + k' K^-1 (values - H b),   b = V H' K^-1 values,   V = (H' K^-1 H)^-1
        Var f(x) = k(x, x) - k' K^-1 k + (h - H' K^-1 k)' V (h - H' K^-1 k)

    So the fine runs need not be among the coarse ones, and they teach about e too.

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
        _, _, root, coefficients, _ = self._solved
        return float(coefficients[1]), float(np.linalg.norm(root[1]))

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
    def _solved(self) -> tuple[Array, Array, Array, Array, Array]:
        """L^-1 for K = L L', L^-1 H, a root of V, b, and L^-1 (values - H b)."""
        inputs = self.training.inputs
        matrix = self._prior(inputs, inputs)
        # Near its own runs C is a small difference of large terms, and may round to below zero.
        jitter = _JITTER * matrix.diagonal().max() - 2 * min(np.linalg.eigvalsh(matrix)[0], 0)
        whiten = inverse_root(matrix + np.diag(self.training.noise + self.scatter + jitter))
        basis = whiten @ self._basis(self.coarse.predict(inputs)[0])
        directions, triangle = np.linalg.qr(basis)
        root, white = np.linalg.inv(triangle), whiten @ self.training.values
        coefficients = root @ (white @ directions)
        return whiten, basis, root, coefficients, white - basis @ coefficients

    def _parts(self, inputs: Array, coarse_mean: Array) -> tuple[Array, Array, Array]:
        """The mean, what the runs explain of k, and what the coefficients add, a row a point."""
        whiten, basis, root, coefficients, left = self._solved
        white, here = self._prior(inputs, self.training.inputs) @ whiten.T, self._basis(coarse_mean)
        return here @ coefficients + white @ left, white, (here - white @ basis) @ root

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """E f(x) and Var f(x)."""
        residual = self.residual
        mean, variance = np.empty((2, len(inputs)))
        for part in chunks(len(inputs), _POINTS_AT_ONCE):
            coarse_mean, coarse_variance = self.coarse.predict(inputs[part])
            mean[part], white, loadings = self._parts(inputs[part], coarse_mean)
            own = residual.own(self._scaled(inputs[part])) + residual.nugget * self.repeatable
            prior = residual.variance * own + self.squared_scale * coarse_variance
            variance[part] = (prior - (white**2).sum(axis=1)).clip(0) + (loadings**2).sum(axis=1)
        return mean, variance

    def covariance(self, inputs: Array, others: Array) -> Array:
        """Cov(f(x), f(x'))."""
        ours, theirs = (
            self._parts(each, self.coarse.predict(each)[0]) for each in (inputs, others)
        )
        return np.asarray(
            self._prior(inputs, others) - ours[1] @ theirs[1].T + ours[2] @ theirs[2].T
        )
