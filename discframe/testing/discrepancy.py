"""The check of a discrepancy."""

import numpy as np
from attrs import evolve, frozen

from discframe.core.arrays import Array
from discframe.core.correlation import LowRankCorrelation
from discframe.core.dependence import learns
from discframe.core.designs import latin_hypercube
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import InputError
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.runs import Runs
from discframe.core.simulator import Simulator
from discframe.emulators.bayes_linear import BayesLinearEmulator
from discframe.testing.comparing import check_covariance, close, same
from discframe.testing.problems import Problems, checking
from discframe.testing.storing import check_stored

_POINTS = 3
_MOST_OUTPUTS = 200
_DRAWS = 4000
_MOST_DRAWN = 20


def check_discrepancy(
    discrepancy: Discrepancy, runs: Runs | Simulator, *, stored: bool = True
) -> None:
    """Check a discrepancy's answers, for predictions like those of some runs.

    Args:
        discrepancy: What to check. One that learns from runs is bound to an emulator of these.
        runs: Runs with the inputs and outputs that it is meant for; or a simulator, which is
            run three times, or ten times an input for a discrepancy that learns.
        stored: Whether it must also survive a study's folder.

    Raises:
        ConformanceError: With every problem found.
    """
    learner = isinstance(discrepancy, Discrepancy) and learns(discrepancy)
    simulator = runs if isinstance(runs, Simulator) else None
    if isinstance(runs, Simulator):
        runs = runs.run(
            latin_hypercube(runs.space, 10 * len(runs.space) if learner else _POINTS, 1)
        )
    few = runs.successful().take(slice(_POINTS))
    present = np.flatnonzero(np.isfinite(few.output_array).all(axis=0))
    if not len(few) or not present.size:
        raise InputError("Checking a discrepancy needs runs that succeeded.")
    outputs = few.layout.take(present[:: 1 + len(present) // _MOST_OUTPUTS])
    with checking(discrepancy, Discrepancy) as problems:
        if learner:
            discrepancy = discrepancy.bound_to(BayesLinearEmulator().fit(runs, lazy=True))
        if problems.require(
            same(discrepancy.needs(outputs).cells[: len(outputs)], outputs.cells),
            "Its needs must begin with the outputs asked about, in their order.",
        ):
            _check(problems, _Question(discrepancy, few, outputs))

        def answer(of: Discrepancy) -> Array:
            return _parts(_Question(of, few, outputs).answer())

        if stored:
            check_stored(
                problems,
                discrepancy,
                lambda copy: close(answer(copy), answer(discrepancy)),
                simulator,
            )


@frozen(eq=False)
class _Question:
    """What a discrepancy says of some outputs, for predictions near the runs' own values."""

    discrepancy: Discrepancy
    runs: Runs
    outputs: Layout

    def prediction(self, *, together: bool = False) -> Moments:
        """With an emulator error of 10%: independent, or the same in all outputs ``together``."""
        runs = self.runs.select(self.discrepancy.needs(self.outputs))
        values = runs.output_array.copy()
        correlation = LowRankCorrelation(np.ones((len(runs.layout), 1))) if together else None
        sd = 0.1 * np.where(values == 0, 1, abs(values))
        return Moments.exact(runs.layout, values).plus(0, sd, correlation, reducible=True)

    def answer(self, prediction: Moments | None = None) -> Moments:
        inputs = self.runs.space.columns(self.runs.input_array)
        reality = self.discrepancy.apply(inputs, prediction or self.prediction())
        return reality.take(np.arange(len(self.outputs)))


def _check(problems: Problems, question: _Question) -> None:
    prediction = question.prediction()
    whole = question.answer(prediction)
    if not problems.require(
        same(_parts(prediction), _parts(question.prediction())),
        "It writes to the prediction. Use prediction.plus and prediction.times, which copy.",
    ) or not problems.require(
        same(_parts(whole), _parts(question.answer())),
        "The same question got two answers. Return moments, not random draws.",
    ):
        return
    if problems.require(
        np.isfinite(_parts(whole)).all() and (whole.variances >= 0).all(),
        "It gives a negative variance, or moments that are not finite. Give every output a "
        "finite mean and sd.",
    ):
        check_covariance(problems, whole.covariance().values[0], whole.variances[0])
        _check_draws(problems, whole)
    _check_parts(problems, question, whole)
    _check_emulator_error(problems, question)


def _parts(moments: Moments) -> Array:
    return np.stack([moments.means, moments.variances])


def _check_draws(problems: Problems, whole: Moments) -> None:
    # Neighbours are the most likely to be correlated, so take some from each end.
    every, half = np.arange(len(whole.layout)), _MOST_DRAWN // 2
    columns, first = np.union1d(every[:half], every[-half:]), np.zeros(_DRAWS, np.intp)
    advice = (
        "A correlation's draw must give standard Gaussian vectors whose covariance is its block."
    )
    with problems.attempt("Drawing from it", advice):
        drawn = whole.structure.draw(first, columns, np.random.default_rng(0))
        products = drawn[:, :, None] * drawn[:, None]
        block = whole.structure.block(first[:1], columns, columns)[0]
        problems.require(
            close(products.mean(axis=0), block, 6 * products.std(axis=0) / np.sqrt(_DRAWS)),
            f"Its draws do not have the covariance that it states. {advice}",
        )


def _check_parts(problems: Problems, question: _Question, whole: Moments) -> None:
    every = np.arange(len(question.outputs))
    advice = (
        "Find each output by prediction.layout, never by its position or from the others, unless "
        "its needs method names them."
    )
    with problems.attempt("Asking about some of the outputs", advice):
        for columns in (every[:1], every[-1:], every[::-1]):
            part = evolve(question, outputs=question.outputs.take(columns)).answer()
            problems.require(
                close(_parts(part), _parts(whole.take(columns))),
                f"Its answer for an output depends on which others are asked about. {advice}",
            )
    with problems.attempt("Asking about one point"):
        last = np.array([len(question.runs) - 1])
        part = evolve(question, runs=question.runs.take(last)).answer()
        problems.require(
            close(_parts(part), _parts(whole.at(last))),
            "Its answer at a point depends on the other points asked about. Treat each row alone: "
            "one value a point broadcasts as values[:, None].",
        )


def _check_emulator_error(problems: Problems, question: _Question) -> None:
    # Errors that move together are like the steps below, even where outputs are mixed.
    prediction = question.prediction(together=True)
    whole, sd = question.answer(prediction), np.sqrt(prediction.variances)
    low, exact, high = (
        question.answer(Moments.exact(prediction.layout, prediction.means + step * sd))
        for step in (-1, 0, 1)
    )
    # To first order the variance passes on with the slope squared; half allows for curvature.
    least = 0.5 * ((high.means - low.means) / 2) ** 2 - 1e-9 * whole.variances
    advice = "Build the answer from prediction.plus and prediction.times, not from Moments.exact."
    if problems.require(
        not (whole.variances - exact.variances < least).any(),
        f"It drops the emulator's variance, so matching inputs could be ruled out. {advice}",
    ):
        problems.require(
            not (whole.reducible < least).any(),
            "It forgets which variance is the emulator's, so a match could not tell whether more "
            f"runs would help. {advice}",
        )
