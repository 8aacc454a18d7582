"""Internal discrepancy over the input space: steps 4, 5 and 7 of section 3(b)."""

from collections.abc import Mapping
from functools import cached_property
from typing import Literal

import numpy as np
import xarray as xr
from attrs import evolve, field, frozen
from scipy import special

from discframe.core.arrays import Array, Index, Mask, divide
from discframe.core.derived import DerivedOutput
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator, FittedEmulator
from discframe.core.errors import InputError, instance, one_of
from discframe.core.layout import Layout, Outputs
from discframe.core.moments import Moments
from discframe.core.predictor import Predictor
from discframe.core.presence import Presence
from discframe.core.runs import Runs
from discframe.core.simulator import Simulator
from discframe.core.space import Points
from discframe.core.summary import column_means, limit_log_sd
from discframe.discrepancy.experiment import Experiment
from discframe.emulators.bayes_linear import LEAST_RUNS, BayesLinearEmulator

Form = Literal["auto", "average", "emulate"]

SIGNIFICANCE = 0.05


@frozen(eq=False)
class _Statistic:
    """One summary of every output, with its sampling error, as a function of x."""

    experiment: Experiment
    values: Array  # (inputs, outputs); NaN where it was not measured
    noise: Array
    shared: Array  # (outputs,): the share of ``noise`` that all inputs have in common
    emulator: Emulator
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
        wanted = self.p_value < SIGNIFICANCE if self.form == "auto" else self.form == "emulate"
        return np.asarray(wanted & (self._count >= LEAST_RUNS))

    @cached_property
    def fitted(self) -> FittedEmulator:
        """The emulators, each fitted when it is first needed."""
        experiment = self.experiment
        succeeded = np.full(len(self.values), "", object)
        runs = Runs(
            experiment.perturbed.space,
            experiment.layout,
            experiment.input_array,
            self.values,
            succeeded,
        )
        return self.emulator.fit(runs, noise=np.nan_to_num(self.noise), lazy=True)

    @cached_property
    def pooled(self) -> tuple[Array, Array]:
        """The average, and its variance as a stand-in for the value at any one input."""
        noise = self._average(self.noise)
        unexplained = (self._spread - noise).clip(0)
        return self._average(self.values), unexplained + (unexplained + noise) / np.maximum(
            self._count, 1
        )

    def predict(self, inputs: Array, columns: Index) -> tuple[Array, Array]:
        """The mean and variance (points, columns) of the true statistic."""
        mean, variance = (np.tile(each[columns], (len(inputs), 1)) for each in self.pooled)
        if (emulated := self.emulated[columns]).any():
            predicted = self.fitted.predict_array(
                inputs, self.experiment.layout.take(columns[emulated])
            )
            mean[:, emulated], variance[:, emulated] = predicted.means, predicted.variances
        return mean, variance + self._common[columns]

    @cached_property
    def _common(self) -> Array:
        """The sampling variance that no number of inputs averages away."""
        return self.shared * np.nan_to_num(self._average(self.noise))


@frozen(eq=False, repr=False)
class InternalDiscrepancy(Discrepancy):
    """The form (3.3): f_I(x) = f(x) + mu_I(x) + sigma_I(x) eps, with mu_I = -B.

    For each output, the bias and the log sd are each tested for variation with x. One that
    varies is emulated, with its sampling error as known noise; one that does not is averaged.
    The uncertainty of mu_I is added to the variance, and that of sigma_I enters through
    E sigma² = exp(2 m + 2 v). eps has the correlation that the experiment found.

    Args:
        experiment: The perturbed runs.
        emulator: What to fit to the bias and the log sd.
        form: ``"average"`` or ``"emulate"`` overrides the test.
    """

    experiment: Experiment = field(validator=instance(Experiment))
    emulator: Emulator = field(factory=BayesLinearEmulator, validator=instance(Emulator))
    form: Form = field(default="auto", validator=one_of("auto", "average", "emulate"))

    def __repr__(self) -> str:
        return f"<InternalDiscrepancy from {len(self.experiment.perturbed)} perturbed runs>"

    @cached_property
    def _shift(self) -> _Statistic:
        summary = self.experiment.summary
        # A variance from few draws may be far too small by chance, so lean on the other inputs'.
        own, freedom = summary.mean_noise, summary.draws - 1
        typical = np.exp(2 * self._log_sd.pooled[0]) / np.maximum(summary.draws, 1)
        noise = np.where(own > 0, (freedom * own + 4 * np.nan_to_num(typical)) / (freedom + 4), own)
        return _Statistic(
            self.experiment, summary.mean, noise, self.experiment.shared, self.emulator, self.form
        )

    @cached_property
    def _log_sd(self) -> _Statistic:
        summary = self.experiment.summary
        return _Statistic(
            self.experiment,
            summary.log_sd,
            summary.log_sd_noise,
            self.experiment.shared**2,
            self.emulator,
            self.form,
        )

    @cached_property
    def _moves(self) -> Presence:
        """Where the sd is not exactly zero, which no log sd can express."""
        unit = self.experiment.perturbed.space.to_unit(self.experiment.input_array)
        return Presence(unit, self.experiment.summary.variance != 0)

    @property
    def variation(self) -> xr.Dataset:
        """The p-value of "does not vary with x" for each output, along ``statistic``."""
        values = np.array([self._shift.p_value, self._log_sd.p_value])
        return self.experiment.layout.dataset(values, "statistic").assign_coords(
            statistic=["bias", "sd"]
        )

    @property
    def emulated(self) -> dict[str, int]:
        """How many outputs have their ``bias`` emulated, and how many their ``sd``."""
        return {"bias": int(self._shift.emulated.sum()), "sd": int(self._log_sd.emulated.sum())}

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        """Add mu_I and the variance about it."""
        points = np.column_stack([inputs[name] for name in self.experiment.perturbed.space]).astype(
            float
        )
        columns = self._columns(prediction.layout)
        shift, shift_variance = self._shift.predict(points, columns)
        log_sd, log_sd_variance = self._log_sd.predict(points, columns)
        sd = np.exp(limit_log_sd(log_sd + log_sd_variance, self._log_sd.values[:, columns]))
        unit = self.experiment.perturbed.space.to_unit(points)
        sd[self._moves.absent(unit, columns, surely=True)] = 0
        # An output that no perturbation ever moved has no log sd. The bias is measured from
        # the same draws as eps, so its error shares their correlation.
        total = np.sqrt(np.nan_to_num(sd) ** 2 + shift_variance)
        return prediction.plus(shift, total, self.experiment.correlation.take(columns))

    def _columns(self, outputs: Layout) -> Index:
        try:
            return self.experiment.layout.locate(outputs)
        except InputError as error:
            raise InputError(
                f"The discrepancy was not assessed for every output. {error}"
            ) from None

    def moments(
        self,
        points: Points,
        outputs: Outputs = None,
        *,
        simulator: Simulator | Predictor | None = None,
    ) -> Moments:
        """mu_I and the variance about it, which need no ``simulator``."""
        space, layout = self.experiment.perturbed.space, self.experiment.layout.select(outputs)
        inputs = space.array(points)
        return self.apply(
            space.columns(inputs), Moments.exact(layout, np.zeros((len(inputs), len(layout))))
        )

    def derive(self, *outputs: DerivedOutput) -> "InternalDiscrepancy":
        """The same assessment, extended to derived outputs from the same runs."""
        return evolve(self, experiment=self.experiment.derive(*outputs))
