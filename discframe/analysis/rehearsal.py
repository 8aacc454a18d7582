"""Trying the Gaussian likelihood on worlds whose true input is known, to see how far to trust it.

A perturbation that shifts a cycle's phase moves the outputs along a curve. A Gaussian takes the
bend for a second, independent error, and so counts one large perturbation as two surprises. Its
posterior is then too sure, even with the exact mean and covariance.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from attrs import evolve, frozen
from scipy.optimize import minimize_scalar
from scipy.special import logsumexp

from discframe.analysis.reality import Reality
from discframe.core.arrays import WORKING_VALUES, Array, Index, chunks, group_rows
from discframe.core.discrepancy import Chain, Discrepancy
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.seeds import generator
from discframe.core.space import ParameterSpace
from discframe.core.update import observations_whitener
from discframe.discrepancy.internal import InternalDiscrepancy

_INPUTS = 12  # the assessed inputs that fit best
_MOST_DRAWS = 200
_LINES = 6
_MARKS = np.append(0, np.outer(np.arange(1, 7), [-1, 1]))  # along a line, in posterior sds
_NUDGE = 0.01  # of an input's range
_UNIFORM_PRECISION = 12
_LEAST_POWER = 0.05
_SIGNIFICANT = 6.6  # the 1% point of chi-squared


def rehearsed(reality: Reality) -> Reality:
    """The same reality, with the power of the likelihood that best finds known inputs.

    Each perturbed run at x, with external and observation errors drawn, is a world z. The power b
    maximises the log posterior probability of x among points x' on lines through it::

        sum over worlds and lines of   b log L(z | x) - log sum L(z | x')^b

    It stays at one unless a lower one is significantly better.
    """
    parts = reality.discrepancy.parts
    internal = next((part for part in parts if isinstance(part, InternalDiscrepancy)), None)
    if internal is None or reality.summaries or reality.predictor.runs.stochastic:
        return reality
    if reality.observations is None or not reality.observed.size:
        return reality
    if not _free(reality.predictor.space):
        return reality
    fit = np.nan_to_num(reality.log_density(internal.experiment.input_array), neginf=-np.inf)
    best = np.argsort(-fit, kind="stable")[: min(_INPUTS, np.isfinite(fit).sum())]
    if not best.size:
        return reality
    stage = _Stage(reality, internal, reality.observations.measurements(), best)
    return evolve(reality, power=best_power(np.vstack(list(stage.fits())), _LINES))


def _free(space: ParameterSpace) -> list[int]:
    """The inputs along which a line can move by any amount."""
    each = enumerate(space.parameters.values())
    return [number for number, one in each if one.lower < one.upper and not one.integer]


def best_power(fits: Array, repeats: int) -> float:
    """The power, given log likelihoods (cases, candidates) whose first column is the truth's.

    Each independent world stands in ``repeats`` of the cases.
    """
    gains = fits - fits[:, :1]

    def deviance(power: float) -> float:
        return float(2 * logsumexp(power * gains, axis=1).sum() / repeats)

    best = minimize_scalar(deviance, bounds=(_LEAST_POWER, 1), options={"xatol": 0.005})
    return round(float(best.x), 2) if deviance(1) - best.fun > _SIGNIFICANT else 1.0


@frozen(eq=False)
class _Drawn(Discrepancy):
    """One perturbed run's changes at each point, in place of their mean and covariance."""

    layout: Layout
    changes: Array

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        return prediction.plus(self.changes[:, self.layout.locate(prediction.layout)])


@frozen(eq=False)
class _Stage:
    """Where the rehearsal is held. f is taken as known, since an emulator's runs would show x."""

    reality: Reality
    internal: InternalDiscrepancy
    measured: Observations
    points: Index

    def fits(self) -> Iterator[Array]:
        """For each line through each assessed point, the log likelihoods (worlds, marks)."""
        unit = self._lines()
        inside = np.abs(unit - 0.5).max(axis=-1) < 0.5 + 1e-9
        moments = self._moments(unit.reshape(-1, unit.shape[-1]))
        rows = np.arange(inside.size).reshape(len(unit), -1)
        for own, allowed, worlds in zip(rows, inside, self._worlds(), strict=True):
            fits = self._log_likelihoods(moments.at(own), worlds).reshape(*allowed.shape, -1)
            fits[~allowed] = -np.inf
            yield from (line.T[np.isfinite(line[0])] for line in fits)

    @property
    def _needed(self) -> Layout:
        observed = self.reality.predictor.layout.take(self.reality.observed)
        return self.reality.discrepancy.needs(observed)

    def _moments(self, unit: Array, discrepancy: Discrepancy | None = None) -> Moments:
        """Reality at some points of the unit cube."""
        predictor, discrepancy = self.reality.predictor, discrepancy or self.reality.discrepancy
        needed = self._needed
        inputs, rows = group_rows(predictor.space.from_unit(unit))
        known = Moments.exact(needed, predictor.predict_array(inputs, needed).means[rows])
        return discrepancy.apply(predictor.space.columns(inputs[rows]), known)

    def _means(self, moments: Moments) -> Array:
        return moments.means[:, self.measured.locate(moments.layout)]

    def _worlds(self) -> list[Array]:
        """For each point, observations (worlds, measurements) as if each run there were real."""
        experiment = self.internal.experiment
        columns = experiment.layout.locate(self._needed)
        changes = [experiment.changes(point)[:_MOST_DRAWS, columns] for point in self.points]
        counts, drawn = [len(each) for each in changes], _Drawn(self._needed, np.vstack(changes))
        parts = (
            drawn if each is self.internal else each for each in self.reality.discrepancy.parts
        )
        real = self._moments(experiment.unit_array[self.points.repeat(counts)], Chain(tuple(parts)))
        worlds = real.take(self.measured.locate(real.layout)).sample_array(1, seed=1)[0]
        errors = self.measured.moments
        worlds += errors.sample_array(len(worlds), seed=2)[:, 0] - errors.means
        return np.split(worlds, np.cumsum(counts)[:-1])

    def _lines(self) -> Array:
        """(points, lines, marks, inputs), spaced as the posterior would be if f were linear."""
        centres = self.internal.experiment.unit_array[self.points]
        axes = np.eye(centres.shape[1])[_free(self.reality.predictor.space)]
        nudges = np.where(centres @ axes.T < 0.5, _NUDGE, -_NUDGE)[:, :, None]
        moments = self._moments(centres)
        nudged = self._moments((centres[:, None] + nudges * axes).reshape(-1, axes.shape[1]))
        rises = self._means(nudged).reshape(*nudges.shape[:2], -1) - self._means(moments)[:, None]
        steps = generator("rehearsal").normal(size=(len(centres), _LINES, len(axes)))
        steps /= np.linalg.norm(steps, axis=2, keepdims=True)
        for point, slopes in enumerate(np.nan_to_num(rises / nudges)):
            white = observations_whitener(moments.at(point), self.measured)(slopes.T[None])[0]
            sizes, principal = np.linalg.eigh(white.T @ white)
            steps[point] = steps[point] / np.sqrt(sizes + _UNIFORM_PRECISION) @ principal.T
        return np.asarray(centres[:, None, None] + _MARKS[:, None] * (steps @ axes)[:, :, None])

    def _log_likelihoods(self, moments: Moments, worlds: Array) -> Array:
        """(points of ``moments``, worlds); -inf where either lacks an output."""
        misses, count = worlds.T - self._means(moments)[:, :, None], len(self.measured)
        fits = np.empty((len(misses), len(worlds)))
        for part in chunks(len(misses), WORKING_VALUES // count**2):
            some = moments.at(np.arange(part.start, part.stop))
            whitener = observations_whitener(some, self.measured)
            distances = (whitener(misses[part]) ** 2).sum(axis=1)
            fits[part] = whitener.log_normaliser[:, None] - distances / 2
        return np.nan_to_num(fits, nan=-np.inf, neginf=-np.inf)
