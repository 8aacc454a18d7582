"""Emulators made with GPy, which is imported when the first is fitted."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from attrs import asdict, evolve, field, fields, frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Index
from discframe.core.emulator import Emulator, FittedEmulator
from discframe.core.errors import FitError, InputError, count, one_of
from discframe.core.layout import Outputs
from discframe.core.runs import Runs
from discframe.core.surface import Surface, Training
from discframe.emulators.calibration import calibrate
from discframe.emulators.exact import exact_surface
from discframe.emulators.gpy_surface import GPySurface
from discframe.emulators.warp import Linear

if TYPE_CHECKING:
    from discframe.emulators.gpy_process import Process

logger = logging.getLogger(__name__)

Model = Literal["exact", "heteroscedastic", "sparse", "coregionalised"]

MOST_VALUES = 5000
_FOLD_STEPS = 15
_SCATTER_ROUNDS = 3


@frozen(repr=False)
class GPyEmulator(Emulator):
    """A Gaussian process from GPy, for standardised outputs on the unit cube of the inputs.

    Args:
        kernel: A GPy kernel, which is copied, or a function from the number of inputs to one.
            By default, Matérn 5/2 with a length for each input.
        model: ``"exact"`` is plain regression. ``"heteroscedastic"`` also learns how the scatter
            varies with the inputs. ``"sparse"`` is the variational approximation, for many runs.
            ``"coregionalised"`` fits all the outputs together, so that each informs the others.
        inducing: How many inducing points a sparse model has.
        rank: How many patterns the outputs of a coregionalised model share.
        steps: The most steps of the optimiser. Zero keeps the kernel as it is given.
        calibrate: Whether to scale the variance by cross-validation.
    """

    kernel: Any = None
    model: Model = field(
        default="exact", validator=one_of("exact", "heteroscedastic", "sparse", "coregionalised")
    )
    inducing: int = field(default=100, validator=count(), kw_only=True)
    rank: int = field(default=1, validator=count(), kw_only=True)
    steps: int = field(default=200, validator=count(0), kw_only=True)
    calibrate: bool = field(default=True, kw_only=True)

    def fit(
        self, runs: Runs, outputs: Outputs = None, *, noise: ArrayLike = 0.0, lazy: bool = False
    ) -> FittedEmulator:
        """As :meth:`Emulator.fit`. A lazy coregionalised model fits every output on first use."""
        fitted = super().fit(runs, outputs, noise=noise, lazy=True)
        if self.model == "coregionalised":
            given = [each.name for each in fields(FittedEmulator) if each.init]
            fitted = _JointlyFitted(**{name: getattr(fitted, name) for name in given})
        if not lazy:
            fitted.surfaces()
        return fitted

    def to_stored(self) -> dict[str, Any]:
        """What a study's folder keeps, so that outputs not yet fitted still can be."""
        from discframe.emulators.gpy_process import describe

        return {**asdict(self, recurse=False), "kernel": describe(self.kernel)}

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> "GPyEmulator":
        """The inverse of :meth:`to_stored`."""
        from discframe.emulators.gpy_process import rebuild

        return cls(**{**stored, "kernel": rebuild(stored["kernel"])})

    def fit_output(self, training: Training) -> Surface:
        """Fit one output, alone."""
        return exact_surface(training) or self.fit_together([training])[0]

    def fit_together(self, trainings: Sequence[Training]) -> list[GPySurface]:
        """Fit one model to one output, or a coregionalised one to several."""
        from discframe.emulators import gpy_process

        owner = np.repeat(range(len(trainings)), [len(each.values) for each in trainings])
        if len(owner) > MOST_VALUES and self.model != "sparse":
            raise InputError(
                f"A GPy model takes at most {MOST_VALUES:,} values, not {len(owner):,}, unless it "
                "is sparse. Fit fewer runs or outputs."
            )
        scales = [_standardisation(each) for each in trainings]
        pairs = list(zip(trainings, scales, strict=True))
        stacked = evolve(
            trainings[0],
            inputs=np.vstack([each.inputs for each in trainings]),
            values=np.concatenate([scale.forward(each.values) for each, scale in pairs]),
            noise=np.concatenate([each.noise / scale.unit**2 for each, scale in pairs]),
        )
        points, inputs, joint = stacked.inputs, len(stacked.space), len(trainings) > 1
        kernel = gpy_process.kernel_for(self.kernel, inputs)
        if joint:
            kernel = gpy_process.coregionalised(kernel, inputs, len(trainings), self.rank)
            points = np.column_stack([points, owner])
        repeatable = [each.repeatable and self.model != "heteroscedastic" for each in trainings]
        process = gpy_process.Process.fit(
            gpy_process.Data(points, stacked.values, stacked.noise, np.eye(len(pairs))[owner]),
            kernel,
            np.where(repeatable, 1e-3 if self.steps else 1e-10, 0.1),
            self.inducing if self.model == "sparse" else None,
            self.steps,
        )
        log_shape = None
        if self.model == "heteroscedastic":
            for _ in range(_SCATTER_ROUNDS):
                log_shape = _log_scatter(process)
                process = process.reshaped(np.exp(log_shape.predict(points)[0]), self.steps)
        surfaces = [
            GPySurface(process, scale, repeatable[at], at if joint else None, log_shape)
            for at, scale in enumerate(scales)
        ]
        return self._validated(surfaces, stacked, owner) if self.calibrate else surfaces

    def _validated(
        self, surfaces: list[GPySurface], stacked: Training, owner: Index
    ) -> list[GPySurface]:
        """Refit without each fold of the runs, for every output at once, and calibrate on them."""
        process, folds = surfaces[0].process, stacked.folds()
        mean, variance, scatter = np.empty((3, len(owner)))
        for fold in folds:
            refit = process.refit(process.data.take(~fold), min(self.steps, _FOLD_STEPS))
            for at, surface in enumerate(surfaces):
                rows, blind = fold & (owner == at), evolve(surface, process=refit)
                mean[rows], variance[rows] = blind.standardised(stacked.inputs[rows])
                scatter[rows] = blind.scatter(stacked.inputs[rows]) / blind.standardise.unit**2
        parts = np.array([stacked.values - mean, variance, scatter + stacked.noise])
        estimated = process.size // len(surfaces) if self.steps else 0
        validated = []
        for at, surface in enumerate(surfaces):
            rows = owner == at
            error, own, noise = parts[:, rows]
            inflation, total = calibrate(
                [fold[rows] for fold in folds], error, own, noise, estimated
            )
            validation = surface.standardise.moments(mean[rows], total)
            validated.append(evolve(surface, inflation=inflation, validation=validation))
        return validated


def _standardisation(training: Training) -> Linear:
    return Linear(training.values.mean(), training.values.std() or np.sqrt(training.noise.max()))


def _log_scatter(process: "Process") -> "Process":
    """A smooth model of the log of the scatter, less its mean: one step of Fisher scoring.

    For a scatter s and squared residual r², log s + r² / s - 1 has variance 2 about the true log,
    where log r² has 4.9.
    """
    from discframe.emulators.gpy_process import Data, kernel_for

    data = process.data
    mean, variance = process.predict(data.points)
    scatter = data.shapes @ process.nuggets + 1e-12
    ratio = ((data.values - mean) ** 2 + variance) / (scatter + data.noise)
    logs = np.log(scatter) + np.minimum(ratio - 1, 6)
    residuals = Data(data.points, logs - logs.mean(), 0 * logs, np.ones((len(logs), 1)))
    return process.fit(residuals, kernel_for(None, data.points.shape[1]), np.ones(1), None, 50)


@frozen(eq=False, repr=False)
class _JointlyFitted(FittedEmulator):
    """Fits every output that needs a model when the first is asked for."""

    emulator: GPyEmulator = field(kw_only=True)

    def surfaces(self, outputs: Outputs = None) -> list[Surface]:
        """The fitted emulator of each output."""
        if not self._surfaces and len(self.layout.columns(outputs)):
            trainings = {}
            for column in range(len(self.layout)):
                # Any output that is left out here is dealt with alone.
                with suppress(FitError):
                    if exact_surface(training := self._training(column)[0]) is None:
                        trainings[column] = training
            try:
                found = self.emulator.fit_together([*trainings.values()]) if trainings else []
                self._surfaces.update(zip(trainings, found, strict=True))
            except np.linalg.LinAlgError as error:
                logger.warning("The outputs are fitted apart, as the joint fit failed: %s", error)
        return super().surfaces(outputs)
