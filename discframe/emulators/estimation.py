"""Choosing the form of a Bayes linear emulator from its runs."""

from typing import Literal

import numpy as np
from attrs import evolve, frozen

from discframe.core.arrays import Array, Mask
from discframe.emulators.adjusted import Adjusted, Beliefs
from discframe.emulators.correlation import CorrelationFunction, Matern
from discframe.emulators.group import Group
from discframe.emulators.likelihood import (
    NUGGET,
    SHIFT,
    VARIANCE,
    WEIGHTS,
    Fit,
    Problem,
    first_estimates,
    improve,
)
from discframe.emulators.regression import Term, evaluate, independent, polynomial
from discframe.emulators.warp import Linear, ShiftedLog, Warp

Transform = Literal["auto", "log", "none"]

_MOST_STEPS = 50
_FOLD_STEPS = 2
_SHIFTS = 10.0 ** np.arange(-8, 1.1, 0.5)
_NOISY_SHIFTS = 3.0 ** -np.arange(17)
_WARP_EVIDENCE = 6.0  # twice the gain in log likelihood that a warp must bring
_LEAST_RUNS_TO_WARP = 10
_SMOOTH_EVIDENCE = 10.0  # likewise for the smoother correlation, whose variance is less forgiving
_RUNS_PER_ACTIVE_INPUT = 10  # with fewer, a weak input cannot be told from an idle one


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

    @property
    def emulated(self) -> Array:
        """The runs' values under :attr:`warp`."""
        problem = self.fit.problem
        if problem.warped:
            return problem.warp(np.exp(self.fit.estimates[SHIFT]))[0]
        return problem.values

    @property
    def count(self) -> int:
        """How many choices were made: terms, estimates, and inputs to leave out."""
        return len(self.terms) + len(self.fit.estimates) + int((self.fit.weights == 0).sum())

    def refitted(self, problem: Problem, steps: int = _MOST_STEPS) -> "Estimate":
        """The best fit to a changed problem, starting from the present estimates."""
        return evolve(self, fit=improve(feasible(problem, self.fit.estimates), steps))

    def adjusted(self, repeatable: bool) -> Adjusted:
        """The emulator of the warped output."""
        fit, problem, sizes = self.fit, self.fit.problem, np.exp(self.fit.estimates)
        variance = sizes[VARIANCE] / fit.factor**2
        beliefs = Beliefs(
            self.terms,
            problem.correlation,
            np.sqrt(fit.weights),
            variance,
            sizes[NUGGET],
            group=problem.group,
        )
        return Adjusted(beliefs, problem.points, self.emulated, problem.noise, repeatable)

    def without(self, held_out: Mask) -> "Estimate":
        """The same form with its estimates found again, as if some runs had not been made."""
        problem = self.fit.problem.take(~held_out)
        terms = independent(self.terms, problem.points, len(problem.values) - 1, problem.group)
        problem = evolve(problem, basis=evaluate(terms, problem.points, problem.group))
        return evolve(self, terms=terms).refitted(problem, _FOLD_STEPS)


def estimate(
    points: Array,
    values: Array,
    noise: Array,
    terms: tuple[Term, ...] | None,
    correlation: CorrelationFunction | None,
    transform: Transform,
    group: Group | None = None,
) -> Estimate:
    """Fit length scales, nugget and variance, and any of the terms and the warp that are open.

    Args:
        points: (runs, inputs), each input spanning about [-1, 1].
        values: (runs,).
        noise: The known variance of each value's error.
        terms: The regression functions; None to choose them.
        correlation: The shape of the residual's correlation; None to choose it.
        transform: ``"auto"`` warps the output if the likelihood clearly prefers it.
        group: Symmetries of the output, which act on ``points``.
    """
    runs, inputs = points.shape
    standardise: Warp
    if transform == "log":
        standardise = ShiftedLog.plain(values)
        standardised = standardise.tangent(values, noise)
    else:
        standardise = Linear(values.min(), np.ptp(values) or np.sqrt(noise.max()))
        standardised = standardise.forward(values), noise / standardise.unit**2
    chosen = independent(terms or ((),), points, runs - 2, group)
    basis = evaluate(chosen, points, group)
    problem = Problem(points, *standardised, basis, correlation or Matern(2.5), group=group)
    variance = problem.values.var() + 0.01 * problem.noise.mean()
    start = first_estimates(variance, inputs)
    found = plain = Estimate(improve(feasible(problem, start), 2), chosen, standardise)
    may_warp = transform == "auto" and runs >= _LEAST_RUNS_TO_WARP
    if may_warp and not problem.noisy:
        found = _with_best_warp(found, values)
    found = evolve(found, fit=improve(found.fit, _MOST_STEPS))
    if found.fit.problem.warped and _misleads(found, plain, values):
        found = plain.refitted(problem)
    if may_warp and problem.noisy:
        found = _with_best_noisy_warp(found, values, noise)
    elif problem.noisy and isinstance(standardise, ShiftedLog):
        found = _linearised(found, standardise, values, noise)[0]
    if terms is None:
        found = _with_more_terms(found)
    if correlation is None:
        smoother = found.refitted(evolve(found.fit.problem, correlation=Matern(3.5)))
        if 2 * (found.fit.loss - smoother.fit.loss) > _SMOOTH_EVIDENCE:
            found = smoother
    # Noise can hide an input that matters, and the variance must still allow for it.
    return found if problem.noisy or group is not None else _without_idle_inputs(found)


def _misleads(warped: Estimate, plain: Estimate, values: Array) -> bool:
    """Whether a warp predicts worse in the output's own units, for all its likelihood.

    Values that pile up near a bound give a strong warp a high likelihood, though it turns the
    rest into a cliff. That is forgiven only if most runs are predicted far better.
    """
    if abs(warped.warp.unit) > 0.1 * np.ptp(values):
        return False
    predicted = warped.emulated - warped.fit.leave_one_out()
    ours = np.abs(warped.warp.moments(predicted, 0 * predicted)[0] - values)
    theirs = np.abs(plain.fit.leave_one_out() * plain.standardise.unit)
    typical = int(0.6 * len(values))
    return bool(
        np.linalg.norm(ours) > 1.2 * np.linalg.norm(theirs)
        and np.sort(ours)[typical] > 0.3 * np.sort(theirs)[typical]
    )


def _without_idle_inputs(found: Estimate) -> Estimate:
    """Take out of the correlation those inputs that the likelihood does not miss."""
    fit = found.fit
    gradient, information = fit.evidence
    # To second order, this is what the loss gains as a weight goes to zero.
    missed = information.diagonal()[WEIGHTS] / 2 - gradient[WEIGHTS]
    idle = [each for each in np.argsort(missed)[:-1] if missed[each] < 0.1]
    while idle and len(fit.residual) >= _RUNS_PER_ACTIVE_INPUT * (len(missed) - len(idle)):
        active = ~np.isin(np.arange(len(missed)), idle)
        trial = Fit(evolve(fit.problem, active=active), fit.estimates)
        if trial.loss < fit.loss + 0.5:
            return evolve(found, fit=trial)
        idle = idle[: len(idle) // 2]
    return found


def feasible(problem: Problem, estimates: Array) -> Fit:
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


def _with_best_noisy_warp(plain: Estimate, values: Array, noise: Array) -> Estimate:
    """Bring a bound in from either side for as long as the likelihood rises.

    The noise of z changes with the bound, so each one needs a fit of its own.
    """
    best, least, span = None, plain.fit.loss - _WARP_EVIDENCE / 2, np.ptp(values)
    for edge, side in ((values.argmin(), 1), (values.argmax(), -1)):
        last, last_loss = plain, plain.fit.loss
        # A bound within the edge's noise breaks the linearisation, and one far nearer than the
        # next run would make the likelihood rise without limit.
        gaps = np.abs(values - values[edge])
        nearest = max(np.sqrt(noise[edge]), gaps[gaps > 0].min(initial=span) / 10)
        for shift in _NOISY_SHIFTS[_NOISY_SHIFTS * span > nearest]:
            warp = ShiftedLog(values[edge], side * shift * span)
            last, at = _linearised(last, warp, values, noise)
            loss = last.fit.loss + last.fit.freedom * (np.log(shift) + at.mean())  # the Jacobian
            if loss < least and not _misleads(last, plain, values):
                best, least = (last, warp), loss
            if loss > last_loss:
                break
            last_loss = loss
    return _linearised(*best, values, noise)[0] if best else plain


def _linearised(
    found: Estimate, warp: ShiftedLog, values: Array, noise: Array
) -> tuple[Estimate, Array]:
    """A fit to noisy values under ``warp``, and the z about which that was taken as linear.

    That z is the last fit's, as in a Gauss-Newton step. About the noisy values themselves, a run's
    weight would depend on which way it erred, and pure noise would seem to call for a warp.
    """
    denoised = found.fit.denoised()
    fitted = found.warp.moments(denoised, 0 * denoised)[0].clip(values.min(), values.max())
    at = warp.forward(fitted)
    warped, warped_noise = warp.tangent(values, noise, at)
    start = found.fit.estimates.copy()
    start[VARIANCE] += np.log((warped.var() + 1e-30) / (found.fit.problem.values.var() + 1e-30))
    problem = evolve(found.fit.problem, values=warped, noise=warped_noise)
    return Estimate(improve(feasible(problem, start), _MOST_STEPS), found.terms, warp), at


def _with_more_terms(found: Estimate) -> Estimate:
    """Add linear and quadratic terms by forward selection, allowing for the correlation."""
    fit, points, group = found.fit, found.fit.problem.points, found.fit.problem.group
    runs, inputs = points.shape
    candidates = polynomial(range(inputs), 2)[1:]
    columns, residual = fit.unexplained(evaluate(candidates, points, group)), fit.residual.copy()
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
    problem = evolve(fit.problem, basis=evaluate(terms, points, group))
    return evolve(found, terms=terms).refitted(problem)
