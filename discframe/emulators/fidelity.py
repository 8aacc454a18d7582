"""One emulator from many coarse runs and a few fine ones."""

import logging
from functools import cached_property

import numpy as np
from attrs import evolve, field, frozen

from discframe.core.arrays import Array
from discframe.core.emulator import FittedEmulator
from discframe.core.errors import FitError, InputError, instance, listing
from discframe.core.runs import Runs
from discframe.core.space import ParameterSpace
from discframe.core.surface import Surface, Training, Uninformed
from discframe.emulators.adjusted import Beliefs
from discframe.emulators.autoregression import Autoregression
from discframe.emulators.bayes_linear import without_repeats
from discframe.emulators.calibration import Inflation, calibrate
from discframe.emulators.correlation import Matern
from discframe.emulators.estimation import feasible
from discframe.emulators.exact import exact_surface
from discframe.emulators.group import Group
from discframe.emulators.layers import Layer, held_out_errors, layers
from discframe.emulators.likelihood import NUGGET, VARIANCE, Problem, first_estimates, improve
from discframe.emulators.surface import Box
from discframe.emulators.symmetric import SymmetricEmulator

logger = logging.getLogger(__name__)

MOST_FINE_RUNS = 2000

_STEPS, _FOLD_STEPS = 50, 3
_LEAST_NOISE = 1e-13  # of the output's squared range
_CLEAR = 3.0  # the sds from zero at which rho is taken to be real
_LEAST_TO_CHOOSE = 10
_PREFERENCE = 1.3  # by how much held-out errors must differ to overrule that


@frozen(eq=False, repr=False, slots=False)
class MultiFidelityEmulator(Layer):
    """f(x) = rho f_coarse(x) + delta(x), for a costly simulator that has a cheap, coarse version.

    It is fitted to fine runs, like any emulator. Its variance counts the doubt about rho and delta
    and the coarse emulator's error, and is scaled to the errors on held-out fine runs. An output
    that the coarse runs lack, or do not help to predict, is emulated from the fine runs alone.

    Args:
        coarse: Runs of the cheap simulator, with the same inputs, anywhere. Outputs are matched
            by label.
        emulator: What to fit to the coarse runs, or to the fine runs alone. For more levels, give
            a ``MultiFidelityEmulator`` of runs that are coarser still.
    """

    coarse: Runs = field(validator=instance(Runs))

    def __attrs_post_init__(self) -> None:
        if self.coarse.failed.all():
            raise InputError("A MultiFidelityEmulator needs coarse runs that succeeded.")

    def check_own(self, runs: Runs) -> None:
        """Refuse coarse runs of other inputs, or with none of the outputs."""
        self._coarse_emulator(runs.space)
        grid = runs.layout.grid
        if grid.size and self._columns.keys().isdisjoint(map(grid.label, range(grid.size))):
            raise InputError(
                f"The coarse runs have none of the outputs {listing(runs.layout.labels, 4)}. "
                f"They have: {listing(self._columns, 4)}."
            )

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {label: column for column, label in enumerate(self.coarse.layout.labels)}

    @cached_property
    def _fitted(self) -> list[FittedEmulator]:
        return []  # kept, so that each wave of a match does not fit the coarse runs again

    def _coarse_emulator(self, space: ParameterSpace) -> FittedEmulator:
        if set(space) != set(self.coarse.space):
            raise InputError(
                f"The coarse runs have the inputs {listing(self.coarse.space)}, "
                f"but the fine runs have {listing(space)}."
            )
        if not any(
            each.space == space and each.space.names == space.names for each in self._fitted
        ):
            self._fitted[:] = [self.emulator.fit(self.coarse.within(space), lazy=True)]
        return self._fitted[0]

    def fit_output(self, training: Training) -> Surface:
        """Fit one output."""
        if len(training.values) > MOST_FINE_RUNS:
            raise InputError(
                f"A MultiFidelityEmulator takes at most {MOST_FINE_RUNS:,} fine runs, "
                f"not {len(training.values):,}."
            )
        alone = self.emulator.fit_output(training)
        try:
            both = self._with_coarse_runs(training)
        except (FitError, np.linalg.LinAlgError) as error:
            logger.info("%s is emulated without coarse runs: %s", training.output, error)
            return alone
        # A fit to very few runs can find a term by chance, and its held-out errors hide that.
        few = len(training.distinct) < _LEAST_TO_CHOOSE
        if few or (errors := held_out_errors(alone, training)) is None:
            return both
        # With few runs, held-out errors are themselves noisy, so rho has a say.
        mean, sd = both.scale
        margin = _PREFERENCE if abs(mean) > _CLEAR * sd else 1 / _PREFERENCE
        ours = np.linalg.norm(training.values - both.validation[0])
        return both if ours < margin * np.linalg.norm(errors) else alone

    def _with_coarse_runs(self, whole: Training) -> "MultiFidelitySurface":
        if whole.output not in self._columns or whole.statistic == "variance":
            raise FitError("they do not have it")
        fitted = self._coarse_emulator(whole.space)
        (coarse,) = fitted.surfaces(fitted.layout.take(np.array([self._columns[whole.output]])))
        if isinstance(coarse, Uninformed):
            raise FitError(coarse.reason)
        if exact_surface(whole):
            raise FitError("it is constant or linear")
        symmetric = (each for each in layers(self.emulator) if isinstance(each, SymmetricEmulator))
        group = next((each.group(whole) for each in symmetric), None)
        training, stand_in = without_repeats(whole)
        box = Box.around(training.inputs, group)
        adjusted, estimates = _estimate(coarse, training, box, group, training.repeatable)
        mean, variance, scatter = np.empty((3, len(training.values)))
        for fold in (folds := training.folds()):
            rest = training.take(~fold)
            blind, _ = _estimate(coarse, rest, box, group, training.repeatable, estimates)
            mean[fold], variance[fold] = blind.predict(training.inputs[fold])
            scatter[fold] = blind.scatter + training.noise[fold]
        errors = training.values - mean
        # Each fold estimates everything again; the one choice made with all the runs is to use it.
        inflation, variance = calibrate(folds, errors, variance, scatter, estimated=1)
        return MultiFidelitySurface(adjusted, inflation, (mean[stand_in], variance[stand_in]))


def _estimate(
    coarse: Surface,
    training: Training,
    box: Box,
    group: Group | None,
    repeatable: bool,
    start: Array | None = None,
) -> tuple[Autoregression, Array]:
    """Fit delta by restricted likelihood, with the coarse errors at the runs taken as noise."""
    (mean, error), span = coarse.predict(training.inputs), np.ptp(training.values)
    if not span or np.ptp(mean) <= 1e-9 * np.abs(mean).max():
        raise FitError("one of the two does not vary between the fine runs")
    values = (training.values - training.values.min()) / span
    basis = np.column_stack([np.ones(len(mean)), (mean - mean.mean()) / np.ptp(mean)])
    line = np.linalg.lstsq(basis, values)[0]
    squared_scale, inputs = (line[1] * span / np.ptp(mean)) ** 2, len(training.space)
    left = (values - basis @ line).var() + _LEAST_NOISE
    estimates = first_estimates(left, inputs) if start is None else start
    for _ in range(2):  # rho sets the noise, so it is found twice
        noise = (training.noise + squared_scale * error) / span**2 + _LEAST_NOISE
        problem = Problem(box(training.inputs), values, noise, basis, Matern(3.5), group=group)
        fit = improve(feasible(problem, estimates), _STEPS if start is None else _FOLD_STEPS)
        estimates, sizes = fit.estimates, np.exp(fit.estimates)
        variance, lengths = sizes[VARIANCE] * span**2, np.sqrt(fit.weights)
        beliefs = Beliefs((), problem.correlation, lengths, variance, sizes[NUGGET], group=group)
        adjusted = Autoregression(coarse, training, beliefs, box, squared_scale, repeatable)
        squared_scale = float(np.square(adjusted.scale).sum())
    return evolve(adjusted, squared_scale=squared_scale), estimates


@frozen(eq=False, repr=False)
class MultiFidelitySurface(Surface):
    """One output's emulator from coarse and fine runs.

    Attributes:
        adjusted: The adjusted beliefs.
        inflation: Multiplies their variance, as cross-validation found it must.
        validation: The held-out mean and variance of each fine run.
    """

    adjusted: Autoregression
    inflation: Inflation
    validation: tuple[Array, Array]

    def __repr__(self) -> str:
        output, (mean, sd) = self.adjusted.training.output, self.scale
        return (
            f"<Emulator of {output}: {mean:.4g} (± {sd:.2g}) times the coarse one, plus a residual>"
        )

    @property
    def scale(self) -> tuple[float, float]:
        """The mean and sd of rho."""
        return self.adjusted.scale

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """E f(x) and Var f(x)."""
        mean, variance = self.adjusted.predict(inputs)
        return mean, self.inflation(variance) * variance

    def covariance(self, inputs: Array, others: Array) -> Array:
        """Cov(f(x), f(x'))."""
        variances = (self.adjusted.predict(each)[1] for each in (inputs, others))
        return self.inflation.covariance(*variances) * self.adjusted.covariance(inputs, others)

    def scatter(self, inputs: Array) -> Array:
        """The variance of a stochastic simulator about its mean."""
        return np.full(len(inputs), self.adjusted.scatter)

    def held_out(self) -> tuple[Array, Array]:
        """The held-out mean and variance of each fine run."""
        return self.validation
