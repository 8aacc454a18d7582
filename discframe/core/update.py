"""The Bayes linear update, (5.2)."""

import numpy as np
from attrs import frozen
from scipy.linalg import solve_triangular

from discframe.core.arrays import WORKING_VALUES, Array, Index, chunks, divide, split_rows
from discframe.core.covariance import Covariance, Mapped
from discframe.core.errors import InputError
from discframe.core.layout import Outputs
from discframe.core.moments import Moments
from discframe.core.observations import Observations

MOST_OBSERVATIONS = 10_000
"""The update factorises an observations x observations matrix at each point."""

_FEW = 40  # up to this size, NumPy's general solver beats SciPy's loop over triangles
_EXACT = 1e-7  # of an observation's size
_JITTER = 1e-11  # lets exact or repeated observations make Var z singular


def adjust(
    prior: Moments, observations: Observations, outputs: Outputs = None
) -> tuple[Moments, Array]:
    """Adjust beliefs about reality y by observations z of some of it, at each point.

    ::

        E_z y   = E y + Cov(y, z) Var(z)^-1 (z - E z)
        Var_z y = Var y - Cov(y, z) Var(z)^-1 Cov(z, y)

    Args:
        prior: The moments of reality, for the observed outputs and the wanted ones together.
        observations: z and its error.
        outputs: The outputs wanted; all by default.

    Returns:
        The adjusted moments, and the Gaussian log density of z at each point. Where an observed
        output is missing from ``prior``, these are NaN and -inf.
    """
    require_adjustable(observations)
    observations = observations.measurements()
    if not len(observations):
        return prior.select(outputs), np.zeros(len(prior.means))
    observed, wanted = observations.locate(prior.layout), prior.layout.columns(outputs)
    update = _Adjusted(prior, _error(prior, observations, observed), observed)
    before = prior.take(wanted)
    misses = observations.moments.means - prior.means[:, observed]
    usable = np.flatnonzero(np.isfinite(misses + prior.variances[:, observed]).all(axis=1))
    means, variances = np.full((2, *before.means.shape), np.nan)
    log_density = np.full(len(means), -np.inf)
    for chunk in chunks(
        len(usable), WORKING_VALUES // (len(observed) * (len(observed) + len(wanted)))
    ):
        points = usable[chunk]
        whitener = update.whitener(points)
        surprise = whitener(misses[points, :, None])
        for part in chunks(len(wanted), WORKING_VALUES // len(observed)):
            gain = update.gain(whitener, points, wanted[part])
            means[points, part] = before.means[points, part] + (gain * surprise).sum(axis=1)
            variances[points, part] = before.variances[points, part] - (gain**2).sum(axis=1)
        log_density[points] = whitener.log_normaliser - 0.5 * (surprise**2).sum(axis=(1, 2))
    variances = variances.clip(0)
    structure = Mapped(update, wanted)
    reducible = np.minimum(before.reducible, variances)
    adjusted = Moments(before.layout, means, variances, reducible, structure, single=prior.single)
    return adjusted, log_density


def residuals(prior: Moments, observations: Observations) -> tuple[Array, Array]:
    """How far measurements z are from their expectation, at each point.

    Returns:
        Each one's standardised error when the others predict it, (points, observations); and
        the squared Mahalanobis distance of all of them, (points,).
    """
    observed = observations.locate(prior.layout)
    misses = observations.moments.means - prior.means[:, observed]
    absent, misses = np.isnan(misses), np.nan_to_num(misses)
    scores, distances = np.empty(misses.shape), np.empty(len(misses))
    for part in chunks(len(misses), WORKING_VALUES // len(observed) ** 2):
        some = prior.at(np.arange(part.start, part.stop))
        root = observations_whitener(some, observations)(np.eye(len(observed))[None])
        white = root @ misses[part, :, None]
        scores[part] = divide((root.mT @ white)[..., 0], np.linalg.norm(root, axis=1))
        distances[part] = (white**2).sum(axis=(1, 2))
    return np.where(absent, np.inf, scores), np.where(absent.any(axis=1), np.inf, distances)


def observations_whitener(prior: Moments, observations: Observations) -> "Whitener":
    """What makes z - E z standard, at each point."""
    observed = observations.locate(prior.layout)
    update = _Adjusted(prior, _error(prior, observations, observed), observed)
    return update.whitener(np.arange(len(prior.means)))


def _error(prior: Moments, observations: Observations, observed: Index) -> Covariance:
    """Var e. An exact observation of an output that is certain gets a little, so that it counts."""
    error, size = observations.moments, np.abs(observations.moments.means)
    rigid = (error.variances == 0) & (prior.variances[:, observed] == 0).any(axis=0)
    if not rigid.any():
        return error.structure
    return error.plus(0, _EXACT * rigid * np.where(size > 0, size, size.max() or 1)).structure


def require_adjustable(observations: Observations) -> None:
    """Refuse more observations than :func:`adjust` can take."""
    if len(observations) > MOST_OBSERVATIONS:
        raise InputError(
            f"A Bayes linear update takes at most {MOST_OBSERVATIONS:,} observations, "
            f"not {len(observations):,}. Select some, or use a FieldEmulator."
        )


class Whitener:
    """Multiplies by L^-1, where L L' is each of a stack of covariance matrices.

    Args:
        covariance: (points, rows, rows); or if the rows are uncorrelated, (points, rows).
    """

    def __init__(self, covariance: Array) -> None:
        # Factorising the correlation makes the jitter independent of each output's units.
        dense = covariance.ndim == 3
        sd = np.sqrt(covariance.diagonal(0, 1, 2) if dense else covariance)
        self._scale = np.where(sd > 0, divide(1, sd), 0)[:, :, None]
        self._root: Array | None = None
        pivots = np.sqrt(2 * np.pi) * sd
        if dense:
            correlation = covariance * self._scale * self._scale.mT
            diagonal = np.arange(sd.shape[1])
            correlation[:, diagonal, diagonal] = 1 + _JITTER
            self._root = root = np.asarray(np.linalg.cholesky(correlation), float)
            pivots *= root[:, diagonal, diagonal]
        self.log_normaliser: Array = -np.log(np.where(sd > 0, pivots, 1)).sum(axis=1)

    def __call__(self, values: Array) -> Array:
        """Whiten ``values`` (points, rows, columns)."""
        if self._root is None:
            return self._scale * values
        if self._root.shape[1] <= _FEW and len(self._root) > 1:
            return np.asarray(np.linalg.solve(self._root, self._scale * values), float)
        return solve_triangular(self._root, self._scale * values, lower=True, check_finite=False)


@frozen(eq=False)
class _Adjusted(Covariance):
    """Var_z y. It factorises again on request, rather than keep a matrix for each point."""

    prior: Moments
    error: Covariance
    observed: Index

    def whitener(self, points: Index) -> Whitener:
        each, first = np.arange(len(self.observed)), np.array([0])
        variances = self.prior.structure.uncorrelated(points, self.observed)
        if variances is not None and (errors := self.error.uncorrelated(first, each)) is not None:
            return Whitener(np.nan_to_num(variances) + errors)
        reality = self.prior.structure.block(points, self.observed, self.observed)
        return Whitener(np.nan_to_num(reality) + self.error.block(first, each, each))

    def gain(self, whitener: Whitener, points: Index, outputs: Index) -> Array:
        return whitener(self.prior.structure.block(points, self.observed, outputs))

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        whitener = self.whitener(points)
        resolved = self.gain(whitener, points, rows).mT @ self.gain(whitener, points, columns)
        return np.asarray(self.prior.structure.block(points, rows, columns) - resolved)

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        # Matheron's rule: a prior draw, less what its own observations would predict of it.
        joint = np.concatenate([self.observed, outputs])
        prior = Mapped(self.prior.structure, joint).draw(points, np.arange(len(joint)), rng)
        seen, drawn = np.split(prior, [len(self.observed)], axis=1)
        seen += self.error.draw(np.zeros_like(points), np.arange(len(self.observed)), rng)
        distinct, group = np.unique(points, return_inverse=True)
        members, count = split_rows(group), len(self.observed)
        for chunk in chunks(len(distinct), WORKING_VALUES // (count * (count + len(outputs)))):
            whitener = self.whitener(distinct[chunk])
            roots = whitener(np.eye(count)[None])
            for part in chunks(len(outputs), WORKING_VALUES // count):
                gains = roots.mT @ self.gain(whitener, distinct[chunk], outputs[part])
                for here, gain in zip(members[chunk], gains, strict=True):
                    drawn[here, part] -= seen[here] @ gain
        return drawn
