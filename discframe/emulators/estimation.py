"""Choosing the form of a Bayes linear emulator from its runs."""

from typing import Literal

import numpy as np
from attrs import evolve, frozen

from discframe.core.arrays import Array, Mask
from discframe.emulators.adjusted import Adjusted, Beliefs
from discframe.emulators.correlation import CorrelationFunction
from discframe.emulators.likelihood import NUGGET, SHIFT, VARIANCE, WEIGHTS, Fit, Problem, improve
from discframe.emulators.regression import Term, evaluate, independent, polynomial
from discframe.emulators.warp import Linear, ShiftedLog, Warp

Transform = Literal["auto", "log", "none"]

_MOST_STEPS = 50
_FOLD_STEPS = 3
_SHIFTS = 10.0 ** np.arange(-8, 1.1, 0.5)
_WARP_EVIDENCE = 6.0  # twice the gain in log likelihood that a warp must bring
_LEAST_RUNS_TO_WARP = 10


@frozen(eq=False)
class Estimate:
    """A fitted form, and the way back from its standardised values to the output's own.

    Attributes:
        fit: The estimates and their likelihood.
        terms: The regression functions.
        standardise: Maps the output to ``fit.problem.values``.
    """

    fit: Fit
    terms: tuple[Term, ...]
    standardise: Warp

    @property
    def warp(self) -> Warp:
        """The map between the output and what is emulated."""
        if not self.fit.problem.warped or isinstance(self.standardise, ShiftedLog):
            return self.standardise
        shift = float(np.exp(self.fit.estimates[SHIFT]))
        return ShiftedLog(self.standardise.origin, self.standardise.unit * shift)

    def adjusted(self, repeatable: bool) -> Adjusted:
        """The emulator of the warped output."""
        fit, problem, sizes = self.fit, self.fit.problem, np.exp(self.fit.estimates)
        variance = sizes[VARIANCE] / fit.factor**2
        beliefs = Beliefs(
            self.terms, problem.correlation, np.sqrt(sizes[WEIGHTS]), variance, sizes[NUGGET]
        )
        values = problem.warp(sizes[SHIFT])[0] if problem.warped else problem.values
        return Adjusted(beliefs, problem.points, values, problem.noise, repeatable)

    def without(self, held_out: Mask) -> "Estimate":
        """The same form with its estimates found again, as if some runs had not been made."""
        problem = self.fit.problem.take(~held_out)
        terms = independent(self.terms, problem.points, len(problem.values) - 1)
        problem = evolve(problem, basis=evaluate(terms, problem.points))
        return evolve(
            self, fit=improve(_feasible(problem, self.fit.estimates), _FOLD_STEPS), terms=terms
        )


def estimate(
    points: Array,
    values: Array,
    noise: Array,
    terms: tuple[Term, ...] | None,
    correlation: CorrelationFunction,
    transform: Transform,
) -> Estimate:
    """Fit length scales, nugget and variance, and any of the terms and the warp that are open.

    Args:
        points: (runs, inputs), each input spanning about [-1, 1].
        values: (runs,).
        noise: The known variance of each value's error.
        terms: The regression functions; None to choose them.
        correlation: The shape of the residual's correlation.
        transform: ``"auto"`` warps the output if the likelihood clearly prefers it.
    """
    runs, inputs = points.shape
    standardise: Warp
    if transform == "log":
        standardise = ShiftedLog.plain(values)
        noise = noise / values**2
    else:
        standardise = Linear(values.min(), np.ptp(values) or np.sqrt(noise.max()))
        noise = noise / standardise.unit**2
    chosen = independent(terms or ((),), points, runs - 2)
    problem = Problem(
        points, standardise.forward(values), noise, evaluate(chosen, points), correlation
    )
    variance = problem.values.var() + 0.01 * noise.mean()
    start = np.log([variance, 1e-3, 1.0, *np.full(inputs, 0.3 / inputs)])
    found = Estimate(improve(_feasible(problem, start), 2), chosen, standardise)
    if transform == "auto" and not problem.noisy and runs >= _LEAST_RUNS_TO_WARP:
        found = _with_best_warp(found, values)
    found = evolve(found, fit=improve(found.fit, _MOST_STEPS))
    return _with_more_terms(found) if terms is None else found


def _feasible(problem: Problem, estimates: Array) -> Fit:
    """The fit at ``estimates``, with the nugget raised as far as factorising needs."""
    estimates = estimates.copy()
    while not np.isfinite((fit := Fit(problem, estimates)).loss):
        estimates[NUGGET] += 3
        if estimates[NUGGET] > 3:
            raise np.linalg.LinAlgError("The runs' correlation matrix cannot be factorised.")
    return fit


def _with_best_warp(found: Estimate, values: Array) -> Estimate:
    """Try bounds below and above the runs, all with the one factorisation."""
    fit, best = found.fit, found
    least = fit.misfit * np.exp(-_WARP_EVIDENCE / fit.freedom)
    for edge, unit in ((values.min(), np.ptp(values)), (values.max(), -np.ptp(values))):
        standardise = Linear(edge, unit)
        problem = evolve(fit.problem, values=standardise.forward(values), warped=True)
        warped, factor = problem.warp(_SHIFTS)
        misfits = (fit.unexplained((warped * factor).T) ** 2).sum(axis=0)
        if misfits.min() < least:
            least, estimates = misfits.min(), fit.estimates.copy()
            estimates[SHIFT] = np.log(_SHIFTS[misfits.argmin()])
            best = Estimate(Fit(problem, estimates), found.terms, standardise)
    return best


def _with_more_terms(found: Estimate) -> Estimate:
    """Add linear and quadratic terms by forward selection, allowing for the correlation."""
    fit, points = found.fit, found.fit.problem.points
    runs, inputs = points.shape
    candidates = polynomial(range(inputs), 2)[1:]
    columns, residual = fit.unexplained(evaluate(candidates, points)), fit.residual.copy()
    negligible = 1e-10 * (columns**2).sum(axis=0) + 1e-20
    added: list[Term] = []
    while len(added) < runs // 5:
        lengths = (columns**2).sum(axis=0)
        gains = np.where(
            lengths > negligible, (residual @ columns) ** 2 / (lengths + negligible), 0
        )
        best, freedom = gains.argmax(), fit.freedom - len(added)
        # Twice the usual penalty of BIC, since the best of many candidates is being tested.
        scale = (
            np.exp(fit.estimates[VARIANCE])
            if fit.problem.noisy
            else (residual @ residual - gains[best]) / freedom
        )
        if gains[best] <= 2 * np.log(runs) * max(scale, 1e-12 * fit.misfit):
            break
        added.append(candidates[best])
        direction = columns[:, best] / np.sqrt(lengths[best])
        residual -= direction * (direction @ residual)
        columns -= np.outer(direction, direction @ columns)
    if not added:
        return found
    terms = (*found.terms, *added)
    problem = evolve(fit.problem, basis=evaluate(terms, points))
    return evolve(found, fit=improve(_feasible(problem, fit.estimates), _MOST_STEPS), terms=terms)
