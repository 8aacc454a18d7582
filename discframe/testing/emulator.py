"""The check of an emulator."""

import numpy as np

from discframe.core.arrays import Array
from discframe.core.designs import latin_hypercube
from discframe.core.emulator import Emulator, FittedEmulator
from discframe.core.runs import Runs
from discframe.core.seeds import generator
from discframe.core.space import ParameterSpace
from discframe.core.surface import Surface
from discframe.testing.comparing import ROUNDING, check_covariance, close
from discframe.testing.problems import Problems, checking
from discframe.testing.storing import check_stored

_POINTS = 31
_FEW = 4


def check_emulator(emulator: Emulator, runs: Runs | None = None, *, stored: bool = True) -> None:
    """Check what an emulator predicts once it is fitted. It is fitted twice.

    This checks form, not accuracy, which ``diagnose`` measures.

    Args:
        emulator: What to check.
        runs: What to fit it to; by default, 24 runs of a smooth function of two inputs.
        stored: Whether it must also survive a study's folder.

    Raises:
        ConformanceError: With every problem found.
    """
    with checking(emulator, Emulator) as problems:
        runs = _example() if runs is None else runs
        fitted, again = emulator.fit(runs), emulator.fit(runs)
        for label, reason in fitted.failures.items():
            problems.note(f"It could not fit {label}: {reason}. Give runs= that suit it.")
        points = generator("check").uniform(size=(_POINTS, len(runs.space)))
        columns = fitted.runs.output_array.T
        for surface, twin, values in zip(fitted.surfaces(), again.surfaces(), columns, strict=True):
            if problems.require(isinstance(surface, Surface), "fit_output must return a Surface."):
                _check_surface(problems, surface, twin, points, values[np.isfinite(values)])
        if stored:
            inputs = runs.space.from_unit(points)
            check_stored(problems, fitted, lambda copy: _agree(fitted, copy, inputs))


def _agree(fitted: FittedEmulator, copy: FittedEmulator, inputs: Array) -> bool:
    first, second = (each.predict_array(inputs, fitted.layout) for each in (fitted, copy))
    step = ROUNDING * np.fmax.reduce(np.abs(fitted.runs.output_array))
    return close(first.means, second.means, step) and close(
        first.variances, second.variances, step**2
    )


def _example() -> Runs:
    space = ParameterSpace({"a": (0, 2), "b": (10, 20)})
    inputs = latin_hypercube(space, 24, 1)
    return Runs.from_data(space, inputs.assign(y=30 + 5 * np.sin(3 * inputs["a"]) + inputs["b"]))


def _check_surface(
    problems: Problems, surface: Surface, twin: Surface, points: Array, values: Array
) -> None:
    mean, variance = surface.predict(points)
    if not problems.require(
        np.shape(mean) == np.shape(variance) == (_POINTS,) and np.isfinite(mean + variance).all(),
        f"For {_POINTS} points, predict must return two finite arrays of shape ({_POINTS},). "
        f"It gave {np.shape(mean)} and {np.shape(variance)}.",
    ):
        return
    # A variance is often a small difference of large terms, so rounding is on their scale.
    step = ROUNDING * float(values.std() or abs(values).max())
    slack = step**2 / ROUNDING

    def agrees(other: tuple[Array, Array], rows: slice) -> bool:
        return close(other[0], mean[rows], step) and close(other[1], variance[rows], slack)

    problems.require(
        (variance >= -slack).all(),
        "It predicts a negative variance. Check the signs, and clip rounding error at zero.",
    )
    problems.require(
        agrees(twin.predict(points), slice(None)),
        "Fitting the same runs twice gave different predictions. Seed any random start or search.",
    )
    with problems.attempt("Predicting at one point"):
        problems.require(
            agrees(surface.predict(points[-1:]), slice(-1, None)),
            "Its prediction at a point depends on the other points asked about. Scale inputs by "
            "the training runs, never by the points being predicted.",
        )
    with problems.attempt("covariance"):
        matrix, block = (
            surface.covariance(points, points),
            surface.covariance(points[:_FEW], points),
        )
        if problems.require(
            np.shape(block) == (_FEW, _POINTS) and close(block, matrix[:_FEW], slack),
            "covariance(inputs, others) must have a row for each of inputs and a column for each "
            "of others, and must not depend on which other points are asked about.",
        ):
            check_covariance(problems, matrix, variance, slack)
    with problems.attempt("envelope"):
        centre, square = surface.envelope(points)
        reach = abs(mean - centre) + 3 * np.sqrt(variance.clip(0))
        problems.require(
            (reach <= 3 * np.sqrt(square.clip(0) + slack)).all(),
            "Its envelope does not contain its prediction, so matching inputs could be ruled out. "
            "Widen it until abs(mean - centre) + 3 sd <= 3 radius, or do not override envelope.",
        )
    with problems.attempt("scatter"):
        scatter = surface.scatter(points)
        problems.require(
            np.shape(scatter) == (_POINTS,) and (scatter >= 0).all(),
            "scatter must return a variance, zero or above, for each point.",
        )
    with problems.attempt("held_out"):
        held_out = surface.held_out()
        problems.require(
            held_out is None or (np.shape(held_out) == (2, len(values)) and min(held_out[1]) >= 0),
            "held_out must return None, or a mean and a variance for each training run.",
        )
