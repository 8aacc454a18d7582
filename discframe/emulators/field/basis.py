"""A field's patterns, the emulators of their scores, and the error that both leave."""

import numpy as np
import xarray as xr
from attrs import evolve, frozen

from discframe.core.arrays import Array, Index, Mask, divide
from discframe.core.covariance import LowRank
from discframe.core.emulator import Emulator, FittedEmulator
from discframe.core.errors import InputError, listing
from discframe.core.grid import PerOutput
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.runs import Runs
from discframe.core.surface import Training
from discframe.core.threads import threads_for
from discframe.emulators.field.ensemble import Ensemble, principal

COMPONENT = "component"
MOST_RANK = 100

_NEGLIGIBLE = 0.01  # what is left out may be this share of the emulators' squared error
_SKILL = 0.05  # the share of a score's variance that its emulator must predict
_PATIENCE = 4  # scores in a row without skill
_ERROR_PATTERNS = 20


def cell_weights(layout: Layout, weights: PerOutput | None) -> Array:
    """Each output's weight; those of a variable sum to one."""
    grid = layout.grid
    if isinstance(weights, xr.DataArray):
        fitting = [name for name in grid.cells if set(weights.dims) <= set(grid.dims(name))]
        weights = dict.fromkeys(fitting or grid.cells, weights)
    found = grid.spread(1.0 if weights is None else weights, "the weights", 1)[layout.cells]
    if (wrong := np.flatnonzero(~(found >= 0) | np.isinf(found))).size:
        labels = listing(layout.take(wrong[:5]).labels, 4)
        raise InputError(f"The weights are negative or missing for {labels}.")
    if not found.any():
        raise InputError("The weights are all zero.")
    variable = layout.variables
    return divide(found, np.bincount(variable, found)[variable])


def given_patterns(layout: Layout, basis: xr.Dataset) -> Array:
    """A user's patterns as (components, outputs); zero wherever they give no value."""
    each = (basis.isel({COMPONENT: at}, drop=True) for at in range(basis.sizes[COMPONENT]))
    patterns = np.nan_to_num(
        [layout.grid.spread(one, "the basis", 0)[layout.cells] for one in each]
    )
    if not patterns.any():
        raise InputError("The basis has no value at any of the outputs. Are they on another grid?")
    return np.asarray(patterns)


def numbered(like: Runs, name: str, values: Array) -> Runs:
    """Runs at the same inputs whose outputs are ``values`` (runs, components)."""
    count = values.shape[1]
    example = xr.Dataset(
        {name: xr.DataArray(np.zeros(count), {f"{name}_number": 1 + np.arange(count)})}
    )
    layout = Layout.of(example)
    return evolve(like, layout=layout, output_array=values, derived=(), simulated=layout)


@frozen(eq=False)
class Basis:
    """E f = mean + t B and Var f = k (sum Var t_j B_j² + left_out), for each output.

    Attributes:
        scores: The emulators of t, whose variance over the runs is one.
        mean: (outputs,).
        patterns: B, (rank, outputs).
        left_out: The variance of what the patterns miss in runs that they did not see.
        error_patterns: Any E (patterns, outputs) for which E'E is most of that covariance.
        inflation: k, with which held-out errors have the variance predicted for them.
        complete: Whether every run has each output. The rest are all zero here.
        explained: Each pattern's share of the weighted variance.
        prediction: (runs, runs): the combination of other runs that predicts each.
    """

    scores: FittedEmulator
    mean: Array
    patterns: Array
    left_out: Array
    error_patterns: Array
    inflation: Array
    complete: Mask
    explained: Array
    prediction: Array

    @classmethod
    def fit(
        cls,
        runs: Runs,
        noise: Array,
        emulator: Emulator,
        weights: Array,
        rank: int | None,
        given: Array | None,
    ) -> "Basis":
        """Find the patterns of ``runs``, or take those ``given``, and emulate their scores."""
        values, count = runs.output_array, len(runs)
        complete = np.isfinite(values.sum(axis=0))
        ensemble = Ensemble(
            lambda part: np.where(complete[part], values[:, part], 0), *values.shape
        )
        mean, scales, gram = _weighted_gram(ensemble, runs.layout.variables, weights)
        fixed = None if given is None else _scores_on(ensemble, given[:rank], scales)
        vectors = principal(gram)[1] if fixed is None else _orthonormal(fixed)
        vectors = vectors[:, : rank or MOST_RANK]
        sizes = np.einsum("ik,ik->k", vectors, gram @ vectors)
        if noise.any():
            readers = ensemble.combine((vectors / sizes).T) * scales
            noise = count * np.nan_to_num(np.broadcast_to(noise, values.shape)) @ (readers**2).T
        else:
            noise = np.zeros(vectors.shape)
        scores = emulator.fit(numbered(runs, "score", vectors * count**0.5), noise=noise, lazy=True)
        used = len(sizes) if rank or fixed is not None else _useful(scores, sizes, np.trace(gram))
        scores = scores.first(used)
        vectors, held_out = vectors[:, :used], scores.held_out()
        folds = Training(runs.space, "", runs.input_array, gram[0], gram[0]).folds()
        seen, prediction = _out_of_sample(
            gram, folds, fixed, held_out.means @ vectors.T / count**0.5, used
        )
        unseen = np.eye(count) - seen
        leading = principal(unseen @ gram @ unseen.T)[1][:, :_ERROR_PATTERNS]
        patterns = ensemble.combine(np.vstack([vectors.T, leading.T @ unseen]) / count**0.5)
        left_out, errors = np.empty((2, len(mean)))
        for part, _, departures in ensemble.slices():
            left_out[part] = ((unseen @ departures) ** 2).mean(axis=0)
            errors[part] = ((departures - prediction @ departures) ** 2).mean(axis=0)
        expected = np.einsum("k,kj,kj->j", held_out.variances.mean(axis=0), *[patterns[:used]] * 2)
        inflation = np.where(expected + left_out > 0, divide(errors, expected + left_out), 1)
        explained = divide(sizes[:used], np.trace(gram))
        return cls(
            scores,
            mean,
            patterns[:used],
            left_out,
            patterns[used:],
            inflation,
            complete,
            explained,
            prediction,
        )

    def arrays(self, scores: Moments, columns: Index) -> tuple[Array, Array, Array]:
        """The means, variances and reducible variances (points, columns), given the scores'."""
        patterns, inflation = self.patterns[:, columns], self.inflation[columns]
        squares, rest = inflation * patterns**2, inflation * self.left_out[columns]
        variances = scores.variances @ squares + rest
        # What the patterns miss of a stochastic simulator is mostly its own noise.
        reducible = scores.reducible @ squares if self.scores.runs.stochastic else variances
        return self.mean[columns] + scores.means @ patterns, variances, reducible

    def predict(self, inputs: Array, outputs: Layout, columns: Index) -> Moments:
        """The moments of ``outputs``, which are these ``columns``."""
        scores = self.scores.predict_array(inputs, self.scores.layout)
        return Moments(outputs, *self.arrays(scores, columns), self._covariance(scores, columns))

    def held_out(self, values: Array, outputs: Layout, columns: Index) -> Moments:
        """The same for the runs, whose ``values`` these are, each predicted without it."""
        scores, mean = self.scores.held_out(), self.mean[columns]
        means = (mean + self.prediction @ (values - mean)) * self.complete[columns]
        variances = self.arrays(scores, columns)[1:]
        return Moments(outputs, means, *variances, self._covariance(scores, columns))

    def _covariance(self, scores: Moments, columns: Index) -> LowRank:
        errors, inflation = self.error_patterns[:, columns], self.inflation[columns]
        rest = (self.left_out[columns] - (errors**2).sum(axis=0)).clip(0)
        return LowRank(
            np.vstack([self.patterns[:, columns], errors]) * np.sqrt(inflation),
            np.pad(scores.variances, ((0, 0), (0, len(errors))), constant_values=1),
            inflation * rest,
        )


def _weighted_gram(
    ensemble: Ensemble, variable: Index, weights: Array
) -> tuple[Array, Array, Array]:
    """The mean, each output's weight over its variable's variance, and the runs' inner products."""
    mean, squares = np.empty((2, ensemble.outputs))
    for part, means, departures in ensemble.slices():
        mean[part] = means
        squares[part] = np.einsum("ij,ij->j", departures, departures)
    totals = np.bincount(variable, weights * squares)[variable]
    scales = np.where(totals > 0, divide(weights, totals), 0)
    gram = np.zeros((ensemble.runs, ensemble.runs))
    for part, _, departures in ensemble.slices():
        departures *= np.sqrt(scales[part])
        gram += departures @ departures.T
    return mean, scales, gram


def _scores_on(ensemble: Ensemble, patterns: Array, scales: Array) -> Array:
    """Each run's weighted least-squares coefficients on some patterns."""
    readers = np.linalg.pinv(patterns * np.sqrt(scales)).T * np.sqrt(scales)
    return ensemble.read_by(readers)


def _orthonormal(scores: Array) -> Array:
    vectors, triangle = np.linalg.qr(scores)
    sizes = np.linalg.norm(scores, axis=0)[: vectors.shape[1]]
    return np.asarray(vectors[:, np.abs(triangle.diagonal()) > 1e-8 * sizes])


def _useful(scores: FittedEmulator, sizes: Array, total: float) -> int:
    """How many patterns help to predict held-out runs. The emulators are fitted one by one."""
    useful, error = 0, 0.0
    with threads_for(len(scores.runs)):
        for number, size in enumerate(sizes):
            if number - useful >= _PATIENCE or total <= _NEGLIGIBLE * error:
                break
            predicted = scores.held_out(scores.layout.take(slice(number, number + 1))).means[:, 0]
            missed = np.mean((scores.runs.output_array[:, number] - predicted) ** 2)
            useful = number + 1 if missed < 1 - _SKILL else useful
            total, error = total - size, error + size * min(missed, 1)
    return useful


def _out_of_sample(
    gram: Array, folds: list[Mask], fixed: Array | None, predicted: Array, rank: int
) -> tuple[Array, Array]:
    """Each run, and its prediction, as patterns from the other folds can express them.

    Both are (runs, runs), in combinations of the runs' departures, as ``predicted`` is.
    """
    seen, prediction = np.zeros((2, *gram.shape))
    for fold in folds:
        others = ~fold | fold.all()
        centring = np.eye(len(gram)) - others / others.sum()
        if fixed is None:
            products = centring @ gram @ centring[others].T
            sizes, vectors = principal(products[others])
            scores = products @ (vectors / np.sqrt(sizes))[:, :rank]
        else:
            scores = centring @ fixed
        expressed = (
            others / others.sum() + scores @ np.linalg.pinv(scores[others]) @ centring[others]
        )
        seen[fold] = expressed[fold]
        # A departure is a combination of runs less their mean, which has no departure.
        whole = predicted[fold] + (1 - predicted[fold].sum(axis=1, keepdims=True)) / len(gram)
        prediction[fold] = whole @ expressed
    return seen, prediction
