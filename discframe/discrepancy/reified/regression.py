"""An output's emulator taken apart, as f(x) = g(x)' a + u(x) on a fixed basis g."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array
from discframe.core.emulator import Emulator
from discframe.core.errors import InputError
from discframe.core.surface import Surface, Training, Uninformed, Wrapper
from discframe.emulators.adjusted import Adjusted
from discframe.emulators.bayes_linear import BayesLinearEmulator, EmulatorPrior
from discframe.emulators.correlation import Matern
from discframe.emulators.exact import ExactSurface
from discframe.emulators.regression import Term, evaluate, independent, spell
from discframe.emulators.surface import BayesLinearSurface, Box
from discframe.emulators.warp import Linear

_NUGGET = 0.3  # large, so that a follows the bulk of the runs and not the slopes at the edges


def basis(terms: Sequence[Term], unit: Array) -> Array:
    """The terms (points, terms) at points of the unit cube, with each range taken as [-1, 1]."""
    return evaluate(terms, Box()(unit))


@frozen
class GlobalForm(Emulator):
    """A regression on ``terms``, with a residual the size of what that leaves unexplained.

    An emulator tuned to predict gives u long length scales and a vast variance, which leaves
    a with no meaning. Here they are short and fixed, which keeps E a near least squares.
    """

    terms: tuple[Term, ...]

    def fit_output(self, training: Training) -> Surface:
        """Fit one output."""
        points, values = Box()(training.inputs), training.values
        terms = independent(self.terms, points, len(self.terms))
        if (freedom := len(training.distinct) - len(terms)) < 2:
            return Uninformed(values, "there are too few runs for the regression")
        length = 1 / (1 + max(map(len, self.terms)))
        # Later waves crowd into the region, and must not outvote the rest of the space.
        weights = 1 / Matern().between(points / length, points / length).sum(axis=1)
        root, design = np.sqrt(weights), evaluate(terms, points)
        misses = values - design @ np.linalg.lstsq(root[:, None] * design, root * values)[0]
        square = np.average(misses**2, weights=weights) * (1 + len(terms) / freedom)
        square = max(square - training.noise.mean(), square / 100)
        prior = EmulatorPrior(
            max(np.sqrt(square), 1e-12 * np.abs(values).max(), 1e-100),
            dict.fromkeys(training.space, length),
            _NUGGET,
        )
        spelt = [spell(term, training.space.names) for term in terms]
        return BayesLinearEmulator(spelt, Matern(), "none", prior=prior).fit_output(training)


@frozen(eq=False)
class Regression:
    """One output's adjusted beliefs about a, and what is known of u.

    Attributes:
        mean: E a, (terms,); NaN if the runs cannot give it.
        root: R (terms, terms) with a = E a + R b, for uncorrelated b of variance one.
        residual_sd: The sd of u at an input far from every run.
        emulator: What relates b to f(x), if anything, and the map to its inputs.
    """

    mean: Array
    root: Array
    residual_sd: float = 0.0
    emulator: tuple[Adjusted, Box] | None = None

    @classmethod
    def of(cls, surface: Surface, terms: tuple[Term, ...], label: str) -> "Regression":
        """Take apart the emulator of the output ``label``. Terms not in ``terms`` join u."""
        while isinstance(surface, Wrapper):
            surface = surface.surface
        root = np.zeros((len(terms), len(terms)))
        match surface:
            case Uninformed():
                return cls(np.full(len(terms), np.nan), root)
            case ExactSurface():
                return cls(
                    _rebase(surface.terms, Box(0.0, 1.0), terms) @ surface.coefficients, root
                )
            case BayesLinearSurface(adjusted=adjusted, box=box, warp=Linear(origin, unit)):
                change = unit * _rebase(adjusted.beliefs.terms, box, terms)
                mean = change @ adjusted.coefficient_mean + origin * np.array(
                    [not t for t in terms]
                )
                root[:, : adjusted.coefficient_root.shape[1]] = change @ adjusted.coefficient_root
                variance = adjusted.beliefs.variance * (1 + adjusted.beliefs.nugget)
                return cls(mean, root, unit * np.sqrt(variance - adjusted.scatter), (adjusted, box))
        raise InputError(
            f"{label} cannot be reified: its emulator is not a regression plus a residual on the "
            "output's own scale."
        )

    def error_correlation(self, unit: Array) -> Array:
        """Corr(b, f(x)) at points of the unit cube, (points, terms)."""
        correlation = np.zeros((len(unit), len(self.mean)))
        if self.emulator is not None:
            adjusted, box = self.emulator
            covariance, variance = adjusted.with_coefficients(box(unit))
            # At a run, both are only rounding error.
            sd = np.where(variance > 1e-10 * adjusted.beliefs.variance, np.sqrt(variance), np.inf)
            correlation[:, : covariance.shape[1]] = covariance / sd[:, None]
        return correlation


def _rebase(own: Sequence[Term], box: Box, terms: tuple[Term, ...]) -> Array:
    """The matrix (terms, own) that moves coefficients from the inputs of ``box`` to [-1, 1]."""
    count = 1 + max((factor for term in own for factor in term), default=0)
    centre, reach = (np.resize(each, count) for each in (box.centre, box.reach))
    offset, slope = (0.5 - centre) / reach, 0.5 / reach
    rows = {term: row for row, term in enumerate(terms)}
    change = np.zeros((len(terms), len(own)))
    for column, term in enumerate(own):
        factors = np.array(term, int)
        # Multiply out the product of (offset + slope z) over the term's factors.
        for kept in product([False, True], repeat=len(term)):
            if (part := tuple(sorted(factors[np.array(kept, bool)].tolist()))) in rows:
                change[rows[part], column] += np.where(kept, slope[factors], offset[factors]).prod()
    return change
