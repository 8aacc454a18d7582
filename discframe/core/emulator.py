"""The base class of emulators, and what fitting one returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import xarray as xr
from attrs import evolve, field, frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, Index, Mask
from discframe.core.correlation import Correlation, LowRankCorrelation
from discframe.core.cross_validation import cross_validate, error_correlation, fit_or_give_up
from discframe.core.derived import DerivedOutput
from discframe.core.display import Described
from discframe.core.errors import DiscframeError, InputError, counted, instance
from discframe.core.layout import Layout, Outputs
from discframe.core.moments import Moments
from discframe.core.predictor import Predictor
from discframe.core.presence import Presence
from discframe.core.progress import progress
from discframe.core.runs import Runs
from discframe.core.space import Points
from discframe.core.surface import Surface, Training, Uninformed
from discframe.core.threads import threads_for


class Emulator(Described, ABC):
    """A way to learn a fast stand-in for a simulator. A subclass writes :meth:`fit_output`."""

    joint: ClassVar[bool] = False
    """Whether it needs all the outputs at once, so that no other emulator can wrap it."""

    @abstractmethod
    def fit_output(self, training: Training) -> Surface:
        """Fit one output, or raise FitError to leave it out while the others carry on."""

    def check(self, runs: Runs) -> None:
        """Raise InputError for arguments that do not suit a study's runs, which may be none yet."""

    def fit(
        self,
        runs: Runs,
        outputs: Outputs = None,
        *,
        noise: ArrayLike = 0.0,
        lazy: bool = False,
    ) -> "FittedEmulator":
        """Fit each output to the runs that have it.

        Args:
            runs: The runs; failed ones are left out.
            outputs: Which outputs; all by default.
            noise: The known variance of the runs' errors, which must broadcast to
                (runs, outputs).
            lazy: Whether to put off fitting each output until it is first asked for.
        """
        if runs.failed.all():
            raise InputError("An emulator needs runs that succeeded, and there are none.")
        runs = runs.select(outputs)
        try:
            noise = np.broadcast_to(given := np.asarray(noise, float), runs.output_array.shape)
        except ValueError:
            raise InputError(
                f"noise must broadcast to (runs, outputs) = {runs.output_array.shape}, "
                f"but has the shape {np.shape(noise)}."
            ) from None
        if given.any() and not (noise >= 0)[np.isfinite(runs.usable_array)].all():
            raise InputError("noise is a variance, so it cannot be negative or missing.")
        noise = noise[~runs.failed] if given.any() else np.zeros((1, 1))
        fitted = FittedEmulator(self, runs.successful(), noise, runs.input_array[runs.failed])
        if not lazy:
            fitted.surfaces()
        return fitted


def wrappable(owner: object, attribute: Any, emulator: object) -> None:
    """An attrs validator of an emulator that another fits to one output at a time."""
    instance(Emulator, optional=attribute.default is None)(owner, attribute, emulator)
    if isinstance(emulator, Emulator) and emulator.joint:
        raise InputError(
            f"A {type(owner).__name__} fits one output at a time, so it cannot wrap a "
            f"{type(emulator).__name__}."
        )


@frozen(eq=False, repr=False)
class FittedEmulator(Predictor):
    """An emulator fitted to runs, as made by :meth:`Emulator.fit`.

    Errors in different outputs are correlated as their held-out errors were.

    Attributes:
        emulator: What was fitted.
        runs: The runs that it learnt from.
        given_noise: Their known error variances, which broadcast to (runs, outputs).
        failed_inputs: Where other runs failed, (runs, inputs).
    """

    emulator: Emulator
    runs: Runs
    given_noise: Array
    failed_inputs: Array = field(factory=lambda: np.empty((0, 0)))
    separable: bool = field(default=True, init=False)
    _surfaces: dict[int, Surface] = field(factory=dict, init=False)

    def __repr__(self) -> str:
        name = type(self.emulator).__name__
        outputs, runs = counted(len(self.layout), "output"), counted(len(self.runs), "run")
        return f"<{name} of {outputs}, fitted to {runs}>"

    @property
    def noise(self) -> Array:
        """The known error variances, (runs, outputs)."""
        return np.broadcast_to(self.given_noise, self.runs.output_array.shape)

    @cached_property
    def _unit(self) -> Array:
        return self.space.to_unit(self.runs.input_array)

    def _training(self, column: int) -> tuple[Training, Mask]:
        values = self.runs.output_array[:, column]
        label = self.layout.grid.label(self.layout.cells[column])
        present = np.isfinite(values)
        whole = Training(
            self.space,
            label,
            self._unit,
            values,
            self.noise[:, column],
            self.runs.stochastic,
            self.layout.grid.statistic(self.layout.cells[column]),
        )
        return whole.take(present), present

    def surfaces(self, outputs: Outputs = None) -> list[Surface]:
        """The fitted emulator of each output."""
        columns = self.layout.columns(outputs).tolist()
        if unfitted := [
            column for column in dict.fromkeys(columns) if column not in self._surfaces
        ]:
            with (
                progress("Fitting emulators", len(unfitted), "output") as bar,
                threads_for(len(self.runs)),
            ):
                for column in unfitted:
                    training, _ = self._training(column)
                    self._surfaces[column] = fit_or_give_up(self.emulator.fit_output, training)
                    bar.update()
        return [self._surfaces[column] for column in columns]

    def with_surfaces(self, surfaces: Mapping[int, Surface]) -> "FittedEmulator":
        """A copy in which the emulators of some columns are replaced."""
        changed = evolve(self)
        changed._surfaces.update({**self._surfaces, **surfaces})
        return changed

    def first(self, count: int) -> "FittedEmulator":
        """The emulators of the first few outputs alone."""
        runs = self.runs.select(self.layout.take(slice(count)))
        kept = {column: each for column, each in self._surfaces.items() if column < count}
        return evolve(self, runs=runs, given_noise=self.given_noise[:, :count]).with_surfaces(kept)

    @property
    def failures(self) -> dict[str, str]:
        """For each output fitted so far that has no emulator, why it has none."""
        return {
            self.layout.grid.label(self.layout.cells[column]): surface.reason
            for column, surface in self._surfaces.items()
            if isinstance(surface, Uninformed)
        }

    def predict_array(self, inputs: Array, outputs: Layout) -> Moments:
        """As :meth:`predict`, for checked ``inputs`` (points, inputs)."""
        with threads_for(len(self.runs)):
            return self._moments(inputs, outputs, rough=False)

    def envelope(self, inputs: Array, outputs: Layout) -> Moments:
        """A cheaper prediction whose three-sd interval contains that of :meth:`predict_array`."""
        with threads_for(len(self.runs)):
            return self._moments(inputs, outputs, rough=True)

    def absent(self, inputs: Array, outputs: Layout, *, surely: bool = False) -> Mask:
        """Where nearby runs failed or lack an output, (points, outputs); see :class:`Presence`."""
        if not len(self.failed_inputs) and self._complete:
            return np.zeros((len(inputs), len(outputs)), bool)
        return self._presence.absent(
            self.space.to_unit(inputs), self.layout.locate(outputs), surely=surely
        )

    @cached_property
    def _complete(self) -> bool:
        return bool(np.isfinite(self.runs.output_array.sum()))

    @cached_property
    def _presence(self) -> Presence:
        failed = self.space.to_unit(self.failed_inputs.reshape(-1, len(self.space)))
        present = np.pad(np.isfinite(self.runs.output_array), ((0, len(failed)), (0, 0)))
        return Presence(np.vstack([self._unit, failed]), present)

    def derive(self, *outputs: DerivedOutput) -> "FittedEmulator":
        """An emulator of derived outputs too, fitted to their values in the same runs."""
        runs = self.runs.derive(*outputs)
        noise = np.pad(self.noise, ((0, 0), (0, len(runs.layout) - len(self.layout))))
        return evolve(
            self.emulator.fit(runs, noise=noise, lazy=True), failed_inputs=self.failed_inputs
        )

    def _moments(self, inputs: Array, outputs: Layout, rough: bool) -> Moments:
        unit = self.space.to_unit(inputs)
        means, variances, scatter = np.zeros((3, len(outputs), len(unit)))
        for row, surface in enumerate(self.surfaces(outputs)):
            mean, variance = surface.envelope(unit) if rough else surface.predict(unit)
            if np.shape(mean) != (len(unit),) or np.shape(variance) != (len(unit),):
                raise DiscframeError(
                    f"{type(surface).__name__} must predict two arrays of shape ({len(unit)},), "
                    f"not {np.shape(mean)} and {np.shape(variance)}."
                )
            if not isinstance(surface, Uninformed) and np.isnan(mean + variance).any():
                raise DiscframeError(f"The emulator of {outputs.labels[row]} predicts NaN.")
            means[row], variances[row] = mean, variance
            if self.runs.stochastic and outputs.grid.statistic(outputs.cells[row]):
                continue  # a mean or a variance has no scatter of its own
            scatter[row] = surface.scatter(unit)
        correlation = _ErrorCorrelation(self, outputs)
        moments = Moments.exact(outputs, means.T)
        moments = moments.plus(0, np.sqrt(variances.T.clip(0)), correlation, reducible=True)
        return moments.plus(0, np.sqrt(scatter.T), correlation) if scatter.any() else moments

    def covariance(self, points: Points, outputs: Outputs = None) -> xr.Dataset:
        """Each output's covariance between the points, along ``point`` and ``other_point``."""
        unit, layout = self.space.to_unit(self.space.array(points)), self.layout.select(outputs)
        blocks = [surface.covariance(unit, unit) for surface in self.surfaces(layout)]
        return layout.dataset(np.stack(blocks, axis=-1), "point", "other_point")

    def held_out(self, outputs: Outputs = None) -> Moments:
        """Each run's outputs as predicted without that run, one point a run."""
        columns = self.layout.columns(outputs)
        layout = self.layout.take(columns)
        predicted = np.full((3, len(self.runs), len(columns)), np.nan)
        for at, (column, surface) in enumerate(zip(columns, self.surfaces(layout), strict=True)):
            training, present = self._training(column)
            found = surface.held_out() or cross_validate(self.emulator.fit_output, training)
            predicted[:2, present, at] = found
            predicted[2, present, at] = surface.scatter(training.inputs) + training.noise
        means, total, scatter = predicted
        scatter = np.minimum(scatter, total)
        return (
            Moments.exact(layout, means)
            .plus(0, np.sqrt(total - scatter), reducible=True)
            .plus(0, np.sqrt(scatter))
        )


@frozen(eq=False)
class _ErrorCorrelation(Correlation):
    """The correlation of held-out errors, worked out only if a covariance is asked for."""

    fitted: FittedEmulator
    outputs: Layout

    @cached_property
    def _estimate(self) -> LowRankCorrelation:
        values = self.fitted.runs.select(self.outputs).output_array
        return error_correlation(values, self.fitted.held_out(self.outputs))

    def block(self, rows: Index, columns: Index) -> Array:
        return self._estimate.block(rows, columns)

    def draw(self, count: int, outputs: Index, rng: np.random.Generator) -> Array:
        return self._estimate.draw(count, outputs, rng)

    def times(self, rows: Index, columns: Index, matrix: Array) -> Array:
        return self._estimate.times(rows, columns, matrix)
