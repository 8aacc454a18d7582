"""The emulator of a field: patterns from an SVD of the runs, and an emulator for each."""

from typing import ClassVar

import numpy as np
import xarray as xr
from attrs import field, frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, Index
from discframe.core.emulator import Emulator, FittedEmulator, wrappable
from discframe.core.errors import InputError, count, instance
from discframe.core.grid import PerOutput
from discframe.core.layout import Layout, Outputs
from discframe.core.moments import Moments
from discframe.core.runs import Runs
from discframe.core.surface import Surface, Training
from discframe.emulators.bayes_linear import BayesLinearEmulator
from discframe.emulators.exact import LEAST_RUNS
from discframe.emulators.field.basis import COMPONENT, Basis, cell_weights, given_patterns
from discframe.emulators.layers import needing_own_units
from discframe.emulators.stochastic import StochasticEmulator


@frozen(eq=False, repr=False)
class FieldEmulator(Emulator):
    """f(x) = mean + sum t_k(x) b_k + r: patterns b, an emulator of each score t, and the rest.

    All variables share the patterns, and each counts equally whatever its units or size. The
    variance of the rest r comes from runs that the patterns did not see. An analysis with many
    observations uses them all together, through a few summaries.

    Args:
        emulator: What to fit to each score. By default a ``BayesLinearEmulator``, or a
            ``StochasticEmulator`` for stochastic runs.
        rank: The number of patterns. By default they are added for as long as that helps to
            predict held-out runs.
        weights: How much each cell counts within its variable, such as its area: a DataArray, or
            one for each variable.
        basis: Patterns along ``component`` whose scores are emulated, in place of the SVD's.
    """

    emulator: Emulator | None = field(default=None, validator=wrappable)
    rank: int | None = field(default=None, kw_only=True, validator=count())
    weights: PerOutput | None = field(default=None, kw_only=True)
    basis: xr.Dataset | None = field(
        default=None, kw_only=True, validator=instance(xr.Dataset, optional=True)
    )

    joint: ClassVar[bool] = True

    def __attrs_post_init__(self) -> None:
        if self.emulator and (layer := needing_own_units(self.emulator)):
            raise InputError(
                f"A FieldEmulator cannot wrap this {type(layer).__name__}, which knows about the "
                "outputs themselves and not about the scores of their patterns."
            )
        if self.basis is not None and COMPONENT not in self.basis.dims:
            raise InputError(f"The patterns of a basis must lie along a dimension {COMPONENT!r}.")

    def scalar(self, stochastic: bool) -> Emulator:
        """The emulator of one score."""
        return self.emulator or (StochasticEmulator() if stochastic else BayesLinearEmulator())

    def check(self, runs: Runs) -> None:
        """Refuse weights or a basis that do not fit the outputs."""
        if len(runs.layout):
            cell_weights(runs.layout, self.weights)
            if self.basis is not None:
                given_patterns(runs.layout, self.basis)

    def fit_output(self, training: Training) -> Surface:
        """Fit one output alone, as for a derived one that some runs lack."""
        return self.scalar(training.stochastic).fit_output(training)

    def fit(
        self, runs: Runs, outputs: Outputs = None, *, noise: ArrayLike = 0.0, lazy: bool = False
    ) -> "FittedField":
        """Fit all of ``outputs`` together; see :meth:`Emulator.fit`."""
        plain = super().fit(runs, outputs, noise=noise, lazy=True)
        self.check(plain.runs)
        if (made := len(plain.runs)) < max(LEAST_RUNS, (self.rank or 0) + 1):
            wanted = f"A rank of {self.rank}" if self.rank else "A FieldEmulator"
            raise InputError(
                f"{wanted} needs at least {max(LEAST_RUNS, (self.rank or 0) + 1)} runs that "
                f"succeeded, and there are {made}."
            )
        fitted = FittedField(self, plain.runs, plain.given_noise, plain.failed_inputs)
        if not lazy:
            fitted.basis  # noqa: B018 - fits it
        return fitted


@frozen(eq=False, repr=False)
class FittedField(FittedEmulator):
    """A :class:`FieldEmulator` fitted to runs."""

    _basis: list[Basis] = field(factory=list, init=False)  # empty until it is first needed

    @property
    def options(self) -> FieldEmulator:
        """What was fitted."""
        assert isinstance(self.emulator, FieldEmulator)
        return self.emulator

    @property
    def basis(self) -> Basis:
        """The patterns, with the emulators of their scores."""
        if not self._basis:
            options, runs = self.options, self.runs
            given = None if options.basis is None else given_patterns(self.layout, options.basis)
            self._basis.append(
                Basis.fit(
                    runs,
                    self.given_noise,
                    options.scalar(runs.stochastic),
                    cell_weights(self.layout, options.weights),
                    options.rank,
                    given,
                )
            )
        return self._basis[0]

    @property
    def rank(self) -> int:
        """The number of patterns."""
        return len(self.basis.patterns)

    @property
    def patterns(self) -> xr.Dataset:
        """The patterns along ``component``, each at one sd of its score, in the outputs' units."""
        return self.layout.dataset(self.basis.patterns, COMPONENT)

    @property
    def explained(self) -> xr.DataArray:
        """Each pattern's share of the runs' weighted variance."""
        return xr.DataArray(self.basis.explained, dims=COMPONENT, name="explained")

    def _alone(self, columns: Index) -> Index:
        """Which of ``columns`` have an emulator of their own."""
        return np.flatnonzero(~self.basis.complete[columns])

    def surfaces(self, outputs: Outputs = None) -> list[Surface]:
        """Each output's view of the field, or its own emulator if some runs lack it."""
        columns = self.layout.columns(outputs)
        found: list[Surface] = [_Cell(self.basis, column) for column in columns]
        alone = self._alone(columns)
        for at, surface in zip(
            alone, super().surfaces(self.layout.take(columns[alone])), strict=True
        ):
            found[at] = surface
        return found

    def _moments(self, inputs: Array, outputs: Layout, rough: bool) -> Moments:
        columns = self.layout.locate(outputs)
        together = self.basis.predict(inputs, outputs, columns)
        if not (alone := self._alone(columns)).size:
            return together
        return together + _placed(
            super()._moments(inputs, outputs.take(alone), rough), alone, outputs
        )

    def held_out(self, outputs: Outputs = None) -> Moments:
        """Each run's outputs as predicted by patterns and emulators that did not see it."""
        columns = self.layout.columns(outputs)
        layout = self.layout.take(columns)
        together = self.basis.held_out(
            np.nan_to_num(self.runs.output_array[:, columns]), layout, columns
        )
        if not (alone := self._alone(columns)).size:
            return together
        return together + _placed(super().held_out(layout.take(alone)), alone, layout)


def _placed(moments: Moments, columns: Index, layout: Layout) -> Moments:
    """``moments`` as some ``columns`` of a layout, and zero in the others."""
    source, mine = np.zeros(len(layout), np.intp), np.zeros(len(layout), bool)
    source[columns], mine[columns] = np.arange(len(columns)), True
    spread = moments.take(source).times(mine)
    parts = (np.where(mine, each, 0) for each in (spread.means, spread.variances, spread.reducible))
    means, variances, reducible = parts
    return Moments(layout, means, variances, reducible, spread.structure)


@frozen(eq=False)
class _Cell(Surface):
    """One output of a field."""

    basis: Basis
    column: int

    def _parts(self, inputs: Array) -> tuple[Array, Array, Array]:
        scores = self.basis.scores
        found = scores.predict_array(scores.space.from_unit(inputs), scores.layout)
        mean, variance, reducible = self.basis.arrays(found, np.array([self.column]))
        return mean[:, 0], reducible[:, 0], (variance - reducible)[:, 0]

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        return self._parts(inputs)[:2]

    def scatter(self, inputs: Array) -> Array:
        return self._parts(inputs)[2]

    def covariance(self, inputs: Array, others: Array) -> Array:
        basis, column = self.basis, self.column
        same = (inputs[:, None] == others).all(axis=2) * (not basis.scores.runs.stochastic)
        total = basis.left_out[column] * same
        for loading, surface in zip(
            basis.patterns[:, column], basis.scores.surfaces(), strict=True
        ):
            total += loading**2 * surface.covariance(inputs, others)
        return np.asarray(basis.inflation[column] * total)
