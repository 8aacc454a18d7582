"""Widening a fitted emulator that has proved too sure."""

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array, divide
from discframe.core.emulator import FittedEmulator
from discframe.core.layout import Layout
from discframe.core.predictor import Predictor
from discframe.core.surface import Surface, Uninformed, Wrapper
from discframe.emulators.diagnostics import BEYOND_REPAIR, Diagnostics


def repair(fitted: FittedEmulator, diagnostics: Diagnostics) -> FittedEmulator:
    """Widen each output's variance to cover the errors found. One past repair rules nothing out.

    If nothing needs repair, the result is ``fitted`` itself.
    """
    columns, factors = fitted.layout.locate(diagnostics.layout), diagnostics.inflation
    repaired: dict[int, Surface] = {}
    for column, factor, surface in zip(
        columns.tolist(), factors, fitted.surfaces(diagnostics.layout), strict=True
    ):
        if factor > BEYOND_REPAIR:
            values = fitted.runs.output_array[:, column]
            repaired[column] = Uninformed(values[np.isfinite(values)], "other runs contradict it")
        elif factor > 1 + 1e-9:
            repaired[column] = _Widened(surface, factor)
    return fitted.with_surfaces(repaired) if repaired else fitted


def as_scattered(
    fitted: FittedEmulator, better: Predictor, inputs: Array, outputs: Layout
) -> FittedEmulator:
    """Raise each output's scatter, until it is nowhere among ``inputs`` below ``better``'s."""
    ours, theirs = (
        found.variances - found.reducible
        for found in (each.predict_array(inputs, outputs) for each in (fitted, better))
    )
    factors = np.fmax.reduce(np.where(ours > 0, divide(theirs, ours), 0))
    pairs = zip(fitted.layout.locate(outputs).tolist(), fitted.surfaces(outputs), strict=True)
    return fitted.with_surfaces(
        {
            column: _Scattered(surface, factor)
            for (column, surface), factor in zip(pairs, factors, strict=True)
            if factor > 1
        }
    )


@frozen(eq=False)
class _Scattered(Wrapper):
    """Another surface, with the variance of runs about it multiplied."""

    factor: float

    def scatter(self, inputs: Array) -> Array:
        return self.factor * self.surface.scatter(inputs)


@frozen(eq=False)
class _Widened(Wrapper):
    """Another surface, with its variance multiplied. Its held-out errors stay those of the fit."""

    factor: float

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        mean, variance = self.surface.predict(inputs)
        return mean, self.factor * variance

    def envelope(self, inputs: Array) -> tuple[Array, Array]:
        centre, squared_radius = self.surface.envelope(inputs)
        return centre, self.factor * squared_radius

    def covariance(self, inputs: Array, others: Array) -> Array:
        return self.factor * self.surface.covariance(inputs, others)
