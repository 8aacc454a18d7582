"""Outputs that need no emulator."""

from itertools import compress

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array
from discframe.core.errors import FitError, counted
from discframe.core.surface import Surface, Training
from discframe.emulators.form import Form
from discframe.emulators.regression import Term, evaluate, independent, polynomial

LEAST_RUNS = 4


@frozen(eq=False, repr=False)
class ExactSurface(Surface):
    """An output that the runs show to be constant, or exactly linear."""

    training: Training
    terms: tuple[Term, ...]
    coefficients: Array

    def __repr__(self) -> str:
        return repr(self.form)

    @property
    def form(self) -> Form:
        """Its active inputs and terms."""
        return Form.of(self.training, self.terms, {})

    def predict(self, inputs: Array) -> tuple[Array, Array]:
        """The output, with no variance."""
        return evaluate(self.terms, inputs) @ self.coefficients, np.zeros(len(inputs))

    def covariance(self, inputs: Array, others: Array) -> Array:
        """Zero."""
        return np.zeros((len(inputs), len(others)))

    def held_out(self) -> tuple[Array, Array]:
        """The runs' own values, with no variance."""
        return self.training.values, np.zeros(len(self.training.values))


def exact_surface(training: Training) -> Surface | None:
    """The surface of an output that is constant or linear to within rounding, or else None.

    Raises:
        FitError: If there are too few runs to tell, or to fit anything else.
    """
    if len(training.distinct) < LEAST_RUNS:
        inputs = counted(len(training.distinct), "input")
        raise FitError(f"it has runs at only {inputs}, and needs {LEAST_RUNS}")
    values = training.values
    if training.noise.any():
        return None
    if not np.ptp(values):
        return ExactSurface(training, ((),), values[:1])
    terms = independent(
        polynomial(range(len(training.space)), 1), training.inputs, len(training.distinct) - 2
    )
    basis = evaluate(terms, training.inputs)
    coefficients = np.linalg.lstsq(basis, values - values[0])[0]
    rounding = 1e-12 * np.ptp(values) + 8 * np.spacing(np.abs(values).max())
    if np.abs(basis @ coefficients - (values - values[0])).max() > rounding:
        return None
    coefficients[0] += values[0]
    matters = np.abs(coefficients) * np.ptp(basis, axis=0) > rounding
    matters[0] = True
    return ExactSurface(training, tuple(compress(terms, matters)), coefficients[matters])
