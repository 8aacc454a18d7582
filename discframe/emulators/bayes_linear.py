"""The Bayes linear emulator, of form (2.2)."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from attrs import field, frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, Index, divide, group_rows
from discframe.core.correlation import LowRankCorrelation
from discframe.core.display import Described
from discframe.core.emulator import Emulator
from discframe.core.errors import InputError, one_of, positive, unknown
from discframe.core.surface import Surface, Training
from discframe.emulators.adjusted import Adjusted, Beliefs
from discframe.emulators.calibration import Inflation, calibrate
from discframe.emulators.correlation import CorrelationFunction, SquaredExponential
from discframe.emulators.estimation import Estimate, Transform, estimate
from discframe.emulators.exact import LEAST_RUNS, exact_surface
from discframe.emulators.group import Group
from discframe.emulators.regression import DEGREES, Term, parse, polynomial
from discframe.emulators.surface import BayesLinearSurface, Box
from discframe.emulators.warp import Linear, ShiftedLog, Warp

MOST_RUNS = 10_000


@frozen(eq=False, repr=False)
class EmulatorPrior(Described):
    """Your own beliefs about an output, for an emulator that estimates nothing.

    Each input is scaled so that its range is [-1, 1].

    Args:
        sd: The standard deviation of the residual u.
        lengths: The correlation length of each active input. Those left out are inactive.
        nugget: The share of Var u that is uncorrelated between distinct inputs.
        coefficient_mean: E a, in the order of the terms; None if a is wholly unknown.
        coefficient_covariance: Var a; by default zero, so that a is known.
    """

    sd: float = field(validator=positive)
    lengths: Mapping[str, float]
    nugget: float = field(default=1e-8)
    coefficient_mean: ArrayLike | None = None
    coefficient_covariance: ArrayLike | None = None

    def __attrs_post_init__(self) -> None:
        if not 0 <= self.nugget < 1:
            raise InputError(f"nugget is a share from 0 up to 1, not {self.nugget}.")
        if not all(length > 0 for length in self.lengths.values()):
            raise InputError("Correlation lengths must be above zero.")
        if self.coefficient_mean is None and self.coefficient_covariance is not None:
            raise InputError("coefficient_covariance needs a coefficient_mean.")

    def beliefs(
        self, terms: tuple[Term, ...], correlation: CorrelationFunction, names: Sequence[str]
    ) -> Beliefs:
        """The same beliefs, as arrays over the inputs ``names``."""
        for name in self.lengths.keys() - set(names):
            raise InputError(f"In the prior's lengths, {unknown('input', name, names)}")
        mean = root = None
        if self.coefficient_mean is not None:
            mean, shape = np.asarray(self.coefficient_mean, float), (len(terms), len(terms))
            given = self.coefficient_covariance
            matrix = np.zeros(shape) if given is None else np.asarray(given, float)
            if mean.shape != shape[:1] or matrix.shape != shape or (matrix.diagonal() < 0).any():
                raise InputError(
                    f"For {len(terms)} terms the coefficients need a mean of shape {shape[:1]} and "
                    f"a covariance of shape {shape}, with no negative variance."
                )
            sd = np.sqrt(matrix.diagonal())
            root = (
                sd[:, None]
                * LowRankCorrelation.from_matrix(divide(matrix, np.outer(sd, sd))).factor
            )
        inverse_lengths = np.array([1 / self.lengths.get(name, np.inf) for name in names])
        smooth = 1 - self.nugget
        return Beliefs(
            terms,
            correlation,
            inverse_lengths,
            self.sd**2 * smooth,
            self.nugget / smooth,
            mean,
            root,
        )


@frozen(repr=False)
class BayesLinearEmulator(Emulator):
    """f(x) = sum a_j g_j(x) + u(x): a regression, and a residual correlated between nearby x.

    By default it finds the terms, the active inputs and a length scale for each, the nugget, the
    correlation's smoothness and a transform of the output by restricted likelihood. It then refits
    without each fifth of the runs, and scales its variance to the errors that it makes on them.
    Each fitted surface has a ``form`` that says what was chosen.

    Args:
        terms: ``"auto"``, ``"constant"``, ``"linear"``, ``"quadratic"``, or a list such as
            ``["1", "a", "a*b"]``.
        correlation: The shape of the residual's correlation; ``"auto"`` chooses its smoothness.
        transform: ``"auto"`` emulates the logarithm of the distance from an estimated bound if
            that fits clearly better. ``"log"`` is the plain logarithm, and ``"none"`` is none.
        calibrate: Whether to scale the variance by cross-validation.
        prior: Your own beliefs, in place of all estimation: one for every output, or a dict by
            output label. ``"auto"`` then means a constant, the squared exponential and no
            transform.
    """

    terms: str | Sequence[str] = field(default="auto")
    correlation: CorrelationFunction | Literal["auto"] = field(default="auto")
    transform: Transform = field(default="auto", validator=one_of("auto", "log", "none"))
    calibrate: bool = True
    prior: EmulatorPrior | Mapping[str, EmulatorPrior] | None = None

    @terms.validator
    def _check_terms(self, _: object, terms: str | Sequence[str]) -> None:
        if isinstance(terms, str) and terms not in ("auto", *DEGREES):
            raise InputError(
                f"terms must be auto, constant, linear, quadratic or a list, not {terms!r}."
            )

    @correlation.validator
    def _check_correlation(self, _: object, given: object) -> None:
        if not isinstance(given, CorrelationFunction) and given != "auto":
            raise InputError(f"correlation must be auto or a CorrelationFunction, not {given!r}.")

    def fit_output(self, training: Training, group: Group | None = None) -> Surface:
        """Fit one output. An estimated emulator's terms and kernel are averaged over ``group``."""
        if len(training.values) > MOST_RUNS:
            raise InputError(
                f"An emulator takes at most {MOST_RUNS:,} runs, not {len(training.values):,}."
            )
        if self.transform == "log" and (training.values <= 0).any():
            raise InputError(f"{training.output} is not always above zero, so it has no logarithm.")
        prior = self.prior.get(training.output) if isinstance(self.prior, Mapping) else self.prior
        if prior is not None:
            return self._specified(training, prior)
        return exact_surface(training) or self._estimated(training, group)

    def _terms(self, training: Training) -> tuple[Term, ...] | None:
        if not isinstance(self.terms, str):
            return tuple(parse(term, training.space.names) for term in self.terms)
        return (
            None
            if self.terms == "auto"
            else polynomial(range(len(training.space)), DEGREES[self.terms])
        )

    def _specified(self, training: Training, prior: EmulatorPrior) -> Surface:
        correlation = SquaredExponential() if self.correlation == "auto" else self.correlation
        beliefs = prior.beliefs(self._terms(training) or ((),), correlation, training.space.names)
        box, logged = Box(), self.transform == "log"
        warp: Warp = ShiftedLog(1.0, 1.0, certain=True) if logged else Linear()
        noise = training.noise / training.values**2 if logged else training.noise
        adjusted = Adjusted(
            beliefs, box(training.inputs), warp.forward(training.values), noise, training.repeatable
        )
        validation = warp.moments(*adjusted.leave_one_out())
        return BayesLinearSurface(training, adjusted, box, warp, Inflation(), validation)

    def _estimated(self, whole: Training, group: Group | None) -> Surface:
        training, stand_in = without_repeats(whole)
        box = Box.around(training.inputs, group)
        found = estimate(
            box(training.inputs),
            training.values,
            training.noise,
            self._terms(training),
            None if self.correlation == "auto" else self.correlation,
            self.transform,
            group,
        )
        adjusted = found.adjusted(training.repeatable)
        if self.calibrate:
            inflation, validation = _calibrate(found, training)
        else:
            inflation, validation = Inflation(), found.warp.moments(*adjusted.leave_one_out())
        validation = validation[0][stand_in], validation[1][stand_in]
        return BayesLinearSurface(whole, adjusted, box, found.warp, inflation, validation)


def without_repeats(training: Training) -> tuple[Training, Index]:
    """The runs that say something new, and which of them stands for each run.

    A repeat would pass for a perfect prediction, in the likelihood and in cross-validation.
    """
    rows = np.arange(len(training.values))
    if training.repeatable and not training.noise.any():
        values = (training.values - training.values[0]) / np.ptp(training.values)
        rounded = np.column_stack([training.inputs, values]).round(9)
        # The full comparison is slow beside a small fit, and is seldom needed.
        if not np.diff(np.sort(rounded[:, -1])).all():
            distinct, group = group_rows(rounded)
            if len(distinct) >= LEAST_RUNS:
                return training.take(np.unique(group, return_index=True)[1]), group
    return training, rows


def _calibrate(found: Estimate, training: Training) -> tuple[Inflation, tuple[Array, Array]]:
    """The inflation that the variance needs out of sample, and each run's held-out moments."""
    problem = found.fit.problem
    points, noise = problem.points, problem.noise
    mean, error, variance, scatter = np.empty((4, len(points)))
    folds, warps = training.folds(), []
    for fold in folds:
        refit = found.without(fold)
        adjusted = refit.adjusted(training.repeatable)
        warps.append(refit.warp)
        mean[fold], variance[fold] = adjusted.predict(points[fold])
        warped = warps[-1].forward(training.values) if problem.warped else problem.values
        error[fold] = warped[fold] - mean[fold]
        scatter[fold] = adjusted.scatter + noise[fold]
    inflation, variance = calibrate(folds, error, variance, scatter, found.count)
    for fold, warp in zip(folds, warps, strict=True):
        own = scatter[fold] - noise[fold]  # known noise is added on the output's own scale
        lifted = mean[fold] + warp.lift(own), variance[fold] - scatter[fold]
        mean[fold], variance[fold] = warp.moments(*lifted)
        if own.any():
            variance[fold] += warp.scatter(*lifted, own)
    return inflation, (mean, variance + training.noise)
