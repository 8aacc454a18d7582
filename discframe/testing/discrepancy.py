"""The check of a discrepancy."""

import numpy as np

from discframe.core.arrays import Array, divide
from discframe.core.designs import latin_hypercube
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import InputError
from discframe.core.moments import Moments
from discframe.core.runs import Runs
from discframe.core.simulator import Simulator
from discframe.testing.comparing import check_covariance, close, same
from discframe.testing.problems import Problems, checking

_POINTS = 3
_MOST_OUTPUTS = 200


def check_discrepancy(discrepancy: Discrepancy, runs: Runs | Simulator) -> None:
    """Check a discrepancy's answers, for predictions like those of some runs.

    Args:
        discrepancy: What to check.
        runs: Runs with the inputs and outputs that it is meant for; or a simulator, which is
            run three times.

    Raises:
        ConformanceError: With every problem found.
    """
    if isinstance(runs, Simulator):
        runs = runs.run(latin_hypercube(runs.space, _POINTS, 1))
    runs = runs.successful().take(slice(_POINTS))
    present = np.flatnonzero(np.isfinite(runs.output_array).all(axis=0))
    if not len(runs) or not present.size:
        raise InputError("Checking a discrepancy needs runs that succeeded.")
    runs = runs.select(runs.layout.take(present[:: 1 + len(present) // _MOST_OUTPUTS]))
    with checking(discrepancy, Discrepancy) as problems:
        inputs, values = runs.space.columns(runs.input_array), runs.output_array
        sd = 0.1 * np.where(values == 0, 1, abs(values))
        prediction = Moments.exact(runs.layout, values.copy()).plus(0, sd, reducible=True)
        whole = discrepancy.apply(inputs, prediction)
        if not problems.require(
            same(prediction.means, values) and same(prediction.variances, sd**2),
            "It writes to the prediction. Use prediction.plus and prediction.times, which copy.",
        ) or not problems.require(
            same(_parts(whole), _parts(discrepancy.apply(inputs, prediction))),
            "The same question got two answers. Return moments, not random draws.",
        ):
            return
        if problems.require(
            np.isfinite(_parts(whole)).all() and (whole.variances >= 0).all(),
            "It gives a negative variance, or moments that are not finite. Give every output a "
            "finite mean and sd.",
        ):
            check_covariance(problems, whole.covariance().values[0], whole.variances[0])
        _check_parts(problems, discrepancy, runs, prediction, whole)
        _check_emulator_error(problems, discrepancy, runs, sd, whole)


def _parts(moments: Moments) -> Array:
    return np.stack([moments.means, moments.variances])


def _check_parts(
    problems: Problems, discrepancy: Discrepancy, runs: Runs, prediction: Moments, whole: Moments
) -> None:
    inputs, every = runs.space.columns(runs.input_array), np.arange(len(runs.layout))
    advice = "Find each output by prediction.layout, never by its position or from the others."
    with problems.attempt("Asking about some of the outputs", advice):
        for columns in (every[:1], every[-1:], every[::-1]):
            part = discrepancy.apply(inputs, prediction.take(columns))
            problems.require(
                close(_parts(part), _parts(whole.take(columns))),
                f"Its answer for an output depends on which others are asked about. {advice}",
            )
    with problems.attempt("Asking about one point"):
        last = np.array([len(runs) - 1])
        part = discrepancy.apply(runs.space.columns(runs.input_array[last]), prediction.at(last))
        problems.require(
            close(_parts(part), _parts(whole.at(last))),
            "Its answer at a point depends on the other points asked about. Treat each row alone: "
            "one value a point broadcasts as values[:, None].",
        )


def _check_emulator_error(
    problems: Problems, discrepancy: Discrepancy, runs: Runs, sd: Array, whole: Moments
) -> None:
    inputs = runs.space.columns(runs.input_array)
    low, exact, high = (
        discrepancy.apply(inputs, Moments.exact(runs.layout, runs.output_array + step * sd))
        for step in (-1, 0, 1)
    )
    # To first order the variance passes on with the slope squared; half allows for curvature.
    least = 0.5 * (divide(high.means - low.means, 2 * sd) * sd) ** 2
    advice = "Build the answer from prediction.plus and prediction.times, not from Moments.exact."
    if problems.require(
        not (whole.variances - exact.variances < least - 1e-9 * whole.variances).any(),
        f"It drops the emulator's variance, so matching inputs could be ruled out. {advice}",
    ):
        problems.require(
            not (whole.reducible < least).any(),
            "It forgets which variance is the emulator's, so a match could not tell whether more "
            f"runs would help. {advice}",
        )
