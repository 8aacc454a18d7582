"""Internal discrepancy over the input space: steps 4, 5 and 7 of section 3(b)."""

from collections.abc import Mapping
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
import xarray as xr
from attrs import evolve, field, frozen

from discframe.core.arrays import Array, Index
from discframe.core.covariance import Covariance
from discframe.core.derived import DerivedOutput
from discframe.core.discrepancy import Discrepancy
from discframe.core.display import SHOWN, Tabulated
from discframe.core.emulator import Emulator
from discframe.core.errors import InputError, instance, one_of
from discframe.core.layout import Layout, Outputs
from discframe.core.moments import Moments
from discframe.core.predictor import Predictor
from discframe.core.presence import Presence
from discframe.core.simulator import Simulator
from discframe.core.space import Points
from discframe.core.summary import limit_log_sd
from discframe.core.threads import threads_for
from discframe.discrepancy.experiment import Experiment
from discframe.discrepancy.statistic import Form, Statistic
from discframe.emulators.local_correlation import LocalCorrelation


@frozen(eq=False, repr=False)
class InternalDiscrepancy(Tabulated, Discrepancy):
    """The form (3.3): f_I(x) = f(x) + mu_I(x) + sigma_I(x) eps(x), with mu_I = -B.

    For each output, log sigma_I and then mu_I / sigma_I are emulated, with their sampling errors
    as known noise, or averaged if they do not vary with x. The uncertainty of mu_I is added to
    the variance, and that of sigma_I enters through E sigma² = exp(2 m + 2 v). The correlation
    of eps is emulated too, and is positive semi-definite at every x.

    Args:
        experiment: The perturbed runs.
        emulator: What to fit to each output's statistics. By default all outputs are smoothed
            together, which is quicker and suits so few inputs.
        form: ``"average"`` uses one bias, sd and correlation everywhere; ``"emulate"`` never does.
    """

    experiment: Experiment = field(validator=instance(Experiment))
    emulator: Emulator | None = field(default=None, validator=instance(Emulator, optional=True))
    form: Form = field(default="auto", validator=one_of("auto", "average", "emulate"))

    def _heading(self) -> str:
        return f"InternalDiscrepancy from {len(self.experiment.perturbed)} perturbed runs"

    def _table(self) -> pd.DataFrame:
        """The sizes that were measured, over each variable's values and the assessed inputs."""
        layout, summary = self.experiment.layout, self.experiment.summary
        rows = {}
        for number in np.unique(layout.variables)[SHOWN]:
            own = layout.variables == number
            sd = pd.Series(np.sqrt(summary.variance[:, own]).ravel()).dropna()
            bias = pd.Series(np.abs(summary.mean[:, own]).ravel()).dropna()
            rows[list(layout.grid.cells)[number]] = sd.median(), sd.max(), bias.median(), bias.max()
        columns = ["median sd", "largest sd", "median |bias|", "largest |bias|"]
        return pd.DataFrame(rows.values(), list(rows), columns)

    def to_dataset(self) -> xr.Dataset:
        """The :meth:`moments` at the assessed inputs, whose values are in ``input_value``."""
        return self.experiment.tabulate(self)

    def _statistic(self, values: Array, noise: Array, shared: Array) -> Statistic:
        return Statistic(self.experiment, values, noise, shared, self.emulator, self.form)

    @cached_property
    def _log_sd(self) -> Statistic:
        summary = self.experiment.summary
        return self._statistic(summary.log_sd, summary.log_sd_noise, self.experiment.shared**2)

    def _limited(self, log_sd: Array, columns: Index) -> Array:
        """An sd from its logarithm; zero for an output that no perturbation ever moved."""
        return np.nan_to_num(np.exp(limit_log_sd(log_sd, self._log_sd.values[:, columns])))

    def _unit(self, log_sd: Array, columns: Index) -> Array:
        """The unit in which a bias is emulated: the sd, unless that is ever zero."""
        return np.where(self._always_moves[columns], self._limited(log_sd, columns), 1)

    @cached_property
    def _always_moves(self) -> Array:
        variance = self.experiment.summary.variance
        return np.asarray((variance != 0).all(axis=0) & (variance > 0).any(axis=0))

    @cached_property
    def _log_sd_at_inputs(self) -> Array:
        columns = np.arange(len(self.experiment.layout))
        return self._log_sd.predict(self.experiment.input_array, columns)[0]

    @cached_property
    def _bias_noise(self) -> Array:
        # A variance from few draws may be far too small by chance, so lean on the other inputs'.
        summary = self.experiment.summary
        own, freedom = summary.mean_noise, summary.draws - 1
        typical = np.nan_to_num(np.exp(2 * self._log_sd_at_inputs)) / np.maximum(summary.draws, 1)
        return np.where(own > 0, (freedom * own + 4 * typical) / (freedom + 4), own)

    @cached_property
    def _shift(self) -> Statistic:
        unit = self._unit(self._log_sd_at_inputs, np.arange(len(self.experiment.layout)))
        return self._statistic(
            self.experiment.summary.mean / unit, self._bias_noise / unit**2, self.experiment.shared
        )

    @cached_property
    def _moves(self) -> Presence:
        """Where the sd is not exactly zero, which no log sd can express."""
        return Presence(self.experiment.unit_array, self.experiment.summary.variance != 0)

    @cached_property
    def correlation(self) -> LocalCorrelation:
        """The emulator of the correlation of eps, over the unit cube."""
        experiment = self.experiment
        with threads_for(len(experiment.input_array)):
            return LocalCorrelation(
                experiment.unit_array,
                (experiment.summary.draws.max(axis=1) - 1).clip(0),
                lambda point: experiment.scaled_draws(point, self.sd_at_inputs[point]),
                local=self.form != "average",
            )

    @cached_property
    def sd_at_inputs(self) -> Array:
        """The emulated sd (inputs, outputs). Sample sds would blur relations between outputs."""
        return self._limited(self._log_sd_at_inputs, np.arange(len(self.experiment.layout)))

    @property
    def variation(self) -> xr.Dataset:
        """The p-value of "does not vary with x" for each output, along ``statistic``."""
        bias = evolve(self._shift, values=self.experiment.summary.mean, noise=self._bias_noise)
        values = np.array([bias.p_value, self._log_sd.p_value])
        return self.experiment.layout.dataset(values, "statistic").assign_coords(
            statistic=["bias", "sd"]
        )

    @property
    def emulated(self) -> dict[str, int]:
        """How many outputs have their ``bias`` emulated, and how many their ``sd``."""
        return {"bias": int(self._shift.emulated.sum()), "sd": int(self._log_sd.emulated.sum())}

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        """Add mu_I and the variance about it."""
        experiment = self.experiment
        points = np.column_stack([inputs[name] for name in experiment.space]).astype(float)
        columns, unit = self._columns(prediction.layout), experiment.space.to_unit(points)
        with threads_for(len(experiment.input_array)):
            log_sd, log_sd_variance = self._log_sd.predict(points, columns)
            shift, shift_variance = self._shift.predict(points, columns)
        sd, scale = self._limited(log_sd + log_sd_variance, columns), self._unit(log_sd, columns)
        sd[self._moves.absent(unit, columns, surely=True)] = 0
        # The bias is measured from the same draws as eps, so its error shares their correlation.
        total = np.sqrt(sd**2 + scale**2 * shift_variance)
        return prediction.plus(scale * shift, total, Correlations(self, unit, columns))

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
        space, layout = self.experiment.space, self.experiment.layout.select(outputs)
        inputs = space.array(points)
        return self.apply(
            space.columns(inputs), Moments.exact(layout, np.zeros((len(inputs), len(layout))))
        )

    def derive(self, *outputs: DerivedOutput) -> "InternalDiscrepancy":
        """The same assessment, extended to derived outputs from the same runs."""
        return evolve(self, experiment=self.experiment.derive(*outputs))


class _HasCorrelation(Protocol):
    @property
    def correlation(self) -> LocalCorrelation: ...


@frozen(eq=False)
class Correlations(Covariance):
    """An emulated correlation at some points, which is fitted only if it is asked for."""

    owner: _HasCorrelation
    unit: Array
    columns: Index

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        """The entries (points, rows, columns)."""
        return self.owner.correlation.block(
            self.unit[points], self.columns[rows], self.columns[columns]
        )

    def times(self, points: Index, rows: Index, columns: Index, matrix: Array) -> Array:
        """Those entries times a matrix."""
        return self.owner.correlation.times(
            self.unit[points], self.columns[rows], self.columns[columns], matrix
        )

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        """A draw for each of ``points``."""
        distinct, each = np.unique(self.columns[outputs], return_inverse=True)
        return self.owner.correlation.draw(self.unit[points], distinct, rng)[:, each]
