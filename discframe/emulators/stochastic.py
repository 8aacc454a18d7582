"""Emulating the mean and the variance of a stochastic simulator, from replicates."""

import numpy as np
from attrs import evolve, field, frozen

from discframe.core.arrays import Array, Index, group_rows, split_rows
from discframe.core.emulator import Emulator, wrappable
from discframe.core.errors import FitError
from discframe.core.summary import Summary, limit_log_sd
from discframe.core.surface import Surface, Training, Wrapper
from discframe.emulators.bayes_linear import BayesLinearEmulator
from discframe.emulators.exact import LEAST_RUNS

_LARGEST_LIFT = np.log(2) / 2  # doubt about the log sd may double the expected variance, no more


@frozen(repr=False)
class StochasticEmulator(Emulator):
    """Emulates a simulator's log sd from its replicates, and then its mean.

    Inputs may have any numbers of replicates. Each sample mean has the known noise V(x) / n, and
    each sample log sd its own sampling error. A prediction of one run adds the scatter V(x) to
    the error of the mean. With replicates at fewer than four inputs, ``emulator`` is used as it is.

    Args:
        emulator: What to fit to the means and to the log sds.
    """

    emulator: Emulator = field(factory=BayesLinearEmulator, validator=wrappable)

    def fit_output(self, training: Training) -> Surface:
        """Fit one output."""
        inputs, group = group_rows(training.inputs)
        groups = [training.values[rows, None] for rows in split_rows(group)]
        summary = (
            Summary.of_squares(groups) if training.statistic == "variance" else Summary.of(groups)
        )
        replicated = np.isfinite(summary.log_sd[:, 0])
        if replicated.sum() < LEAST_RUNS:
            if training.statistic == "variance" and training.values.any():
                raise FitError(f"a variance needs replicates at {LEAST_RUNS} inputs or more")
            return self.emulator.fit_output(training)

        def summarised(values: Array, noise: Array) -> Training:
            return evolve(
                training,
                inputs=inputs,
                values=values[:, 0],
                noise=noise[:, 0],
                stochastic=False,
                statistic=None,
            )

        log_sds = summarised(summary.log_sd, summary.log_sd_noise).take(replicated)
        variance = _VarianceSurface(
            self.emulator.fit_output(log_sds), log_sds, summary, np.cumsum(replicated)[group] - 1
        )
        if training.statistic == "variance":
            return variance
        # Skewed draws that are low by chance are also close together, so a mean weighted by its
        # own sample variance would be biased. Take the variance from the other inputs instead.
        scatter = variance.predict(inputs)[0]
        if (held_out := variance.from_others()) is not None:
            scatter[replicated] = held_out[0]
        means = summarised(summary.mean, summary.plausible(scatter[:, None]) / summary.draws)
        return _MeanSurface(self.emulator.fit_output(means), means, variance, group)


@frozen(eq=False)
class _VarianceSurface(Surface):
    """V = exp(2 log sd), which is lognormal. One run's squared deviation scatters about it."""

    log_sd: Surface
    training: Training
    summary: Summary
    group: Index  # the row of ``training`` for each run

    def _moments(self, mean: Array, variance: Array) -> tuple[Array, Array]:
        lifted = mean + variance.clip(0, _LARGEST_LIFT)
        expected = np.exp(2 * limit_log_sd(lifted, self.training.values))
        return expected, expected**2 * np.expm1(4 * variance.clip(0, 10))

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        return self._moments(*self.log_sd.predict(inputs))

    def covariance(self, inputs: Array, others: Array) -> Array:
        heights = np.outer(self.predict(inputs)[0], self.predict(others)[0])
        return np.asarray(
            heights * np.expm1(4 * self.log_sd.covariance(inputs, others).clip(None, 10))
        )

    def scatter(self, inputs: Array) -> Array:
        excess = np.nanmean(2 * self.summary.draws / self.summary.freedom)  # kurtosis - 1
        return np.asarray(excess * self.predict(inputs)[0] ** 2)

    def from_others(self) -> tuple[Array, Array] | None:
        """The moments of V at each input of ``training``, predicted without its replicates."""
        if (held_out := self.log_sd.held_out()) is None:
            return None
        return self._moments(held_out[0], (held_out[1] - self.training.noise).clip(0))

    def held_out(self) -> tuple[Array, Array] | None:
        if (held_out := self.from_others()) is None:
            return None
        mean, variance = held_out
        return mean[self.group], (variance + self.scatter(self.training.inputs))[self.group]


@frozen(eq=False)
class _MeanSurface(Wrapper):
    """The emulator of the sample means, with the scatter of single runs about it."""

    training: Training
    variance: _VarianceSurface
    group: Index  # the row of ``training`` for each run

    def scatter(self, inputs: Array) -> Array:
        return self.variance.predict(inputs)[0]

    def held_out(self) -> tuple[Array, Array] | None:
        if (held_out := self.surface.held_out()) is None:
            return None
        variance = (held_out[1] - self.training.noise).clip(0) + self.scatter(self.training.inputs)
        return held_out[0][self.group], variance[self.group]
