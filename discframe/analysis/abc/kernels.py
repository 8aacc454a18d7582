"""How a run is judged against the observations."""

from functools import cached_property

import numpy as np
from attrs import frozen

from discframe.analysis.abc.distances import DistanceFunction, Scaling, measure
from discframe.analysis.abc.particles import Particles
from discframe.analysis.abc.summaries import Summariser
from discframe.core.arrays import Array
from discframe.core.discrepancy import Discrepancy
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.space import ParameterSpace
from discframe.core.update import adjust

_UNDER_THE_BOUND = 0.9  # of the posterior; the rest is weighted


@frozen(eq=False, slots=False)
class Errors:
    """What stands between a run f and the observations: z = f + eps + e.

    Attributes:
        space: The inputs.
        layout: All the simulator's outputs.
        observations: z and e.
        discrepancy: Gives eps, if there is any.
    """

    space: ParameterSpace
    layout: Layout
    observations: Observations
    discrepancy: Discrepancy | None

    @cached_property
    def needed(self) -> Layout:
        """The outputs of a run on which z depends."""
        observed = self.layout.take(np.unique(self.observations.locate(self.layout)))
        return self.discrepancy.needs(observed) if self.discrepancy else observed

    @cached_property
    def columns(self) -> np.ndarray:
        """The column of ``needed`` that each observation measures."""
        return self.observations.locate(self.needed)

    def reality(self, inputs: Array, outputs: Array) -> Moments:
        """The moments of f + eps, given the ``needed`` outputs of runs that did not fail."""
        run = Moments.exact(self.needed, outputs)
        return self.discrepancy.apply(self.space.columns(inputs), run) if self.discrepancy else run

    def added_to(self, inputs: Array, outputs: Array, rng: np.random.Generator) -> Array:
        """A draw of z for each run, (runs, observations), with Gaussian eps and e."""
        error, rows = self.observations.moments, np.arange(len(inputs))
        if self.discrepancy:
            reality = self.reality(inputs, outputs)
            distinct = np.arange(self.columns.max() + 1)
            outputs = reality.means[:, distinct] + reality.structure.draw(rows, distinct, rng)
        data = outputs[:, self.columns]
        if error.variances.any():
            data += error.structure.draw(0 * rows, np.arange(len(self.columns)), rng)
        return data


@frozen(eq=False, slots=False)
class UniformKernel:
    """Accepts a run whose summaries are within a tolerance of the observed ones."""

    errors: Errors
    summariser: Summariser
    distance: str | DistanceFunction
    tolerance: float | None
    scaling: Scaling | None = None

    def summaries(self, inputs: Array, outputs: Array, rng: np.random.Generator) -> Array:
        """Those of runs that did not fail, with the errors of reality and of measurement."""
        return self._scaled(self.summariser(self.errors.added_to(inputs, outputs, rng)))

    def _scaled(self, summaries: Array) -> Array:
        return self.scaling(summaries) if self.scaling else summaries

    def judge(self, inputs: Array, outputs: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The distance and the log kernel of runs that did not fail."""
        observed = self._scaled(self.summariser.observed[None])[0]
        distances = measure(self.distance, self.summaries(inputs, outputs, rng), observed)
        return distances, np.zeros(len(inputs))

    def goal(self, particles: Particles, tolerance: float) -> float | None:
        """The tolerance to reach, if one was given."""
        return self.tolerance

    def log_likelihood(self, particles: Particles, tolerance: float) -> Array:
        """The log of an unbiased estimate of each particle's likelihood, up to a constant."""
        return np.where(particles.distances <= tolerance, 0.0, -np.inf)


@frozen(eq=False)
class GaussianKernel:
    """Accepts a run with a probability in proportion to K = N(z; f + E eps, Var eps + Var e).

    A run's distance is log(u / K) for a uniform u, so a tolerance t accepts it with probability
    min(1, K / c), where the bound c = exp(-t) is the same at every input.
    """

    errors: Errors

    def judge(self, inputs: Array, outputs: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The distance and the log kernel of runs that did not fail."""
        reality = self.errors.reality(inputs, outputs)
        logs = adjust(reality, self.errors.observations, reality.layout.take(slice(0)))[1]
        return -rng.exponential(size=len(logs)) - logs, logs

    def goal(self, particles: Particles, tolerance: float) -> float:
        """The tolerance whose bound is above nine tenths of the posterior's runs."""
        weights = particles.weights(tolerance)
        return -quantile(particles.log_kernels, _UNDER_THE_BOUND, weights)

    def log_likelihood(self, particles: Particles, tolerance: float) -> Array:
        """The log of an unbiased estimate of each particle's likelihood."""
        return np.where(np.isnan(particles.distances), -np.inf, particles.log_kernels)


Kernel = UniformKernel | GaussianKernel


def quantile(values: Array, share: float, weights: Array) -> float:
    """The least value that has ``share`` of the weight at or below it."""
    return float(np.quantile(values, share, weights=weights, method="inverted_cdf"))
