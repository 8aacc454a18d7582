"""Whether points match, as a Gaussian emulator sees it, and what a run would say about that."""

import numpy as np
from attrs import evolve, frozen
from scipy import special

from discframe.core.arrays import Array, Index, divide

_LEAST_CHANCE = 1e-12
_LEAST_VARIANCE = 1e-10  # as a share of what it was; below this is only rounding


def entropy(chance: Array) -> Array:
    """-p log p - (1 - p) log(1 - p), in nats."""
    return np.asarray(special.entr(chance) + special.entr(1 - chance))


def between(lower: Array, upper: Array) -> Array:
    """The chance that a standard normal lies between two limits."""
    return np.asarray(special.ndtr(upper) - special.ndtr(lower))


def tally(passes: Array, earlier: Array) -> Array:
    """The chances of 0, 1, ... misses, once more independent targets are counted.

    Args:
        passes: The chance of passing each further target, (targets, ..., points).
        earlier: The chance of each number of misses so far, (numbers, points).

    Returns:
        (..., numbers, points).
    """
    counts = np.broadcast_to(earlier, (*passes.shape[1:-1], *earlier.shape))
    for chance in passes[..., None, :]:
        missed = counts[..., :-1, :] * (1 - chance)
        counts = counts * chance
        counts[..., 1:, :] += missed
    return counts


def fantasies(targets: int, count: int, rng: np.random.Generator) -> Array:
    """Standard normal draws (targets, count): for each target, one from each of equal slices."""
    slices = rng.permuted(np.tile(np.arange(count), (targets, 1)), axis=1)
    return np.asarray(special.ndtri((slices + 0.5) / count))


@frozen(eq=False)
class Classification:
    """Beliefs about which reference points match, after runs whose results are not yet seen.

    Each target's output is Gaussian, and independent of the others. At each point it is measured
    from its present mean, in its present sds. A fantasy is one way that the runs may turn out.

    Attributes:
        lower: The least output that passes, (targets, points).
        upper: The greatest.
        others: The chance of each forgiven number of misses among any other targets,
            (numbers, points).
        weights: Each point's share of the average, (points,).
        cross: The covariance of each candidate's result with the output at each point,
            (targets, candidates, points).
        among: That of the candidates' results, noise included, (targets, candidates, candidates).
            They start with a variance of one, or of zero if they are known.
        means: The outputs' means in each fantasy, (targets, fantasies, points).
        variances: Their variances, which are the same in all fantasies, (targets, points).
    """

    lower: Array
    upper: Array
    others: Array
    weights: Array
    cross: Array
    among: Array
    means: Array
    variances: Array

    def _passes(self, means: Array, variances: Array) -> Array:
        sds = np.sqrt(variances.clip(_LEAST_VARIANCE))[:, None]
        return between((self.lower[:, None] - means) / sds, (self.upper[:, None] - means) / sds)

    def _matches(self, passes: Array) -> Array:
        return np.asarray(tally(passes, self.others).sum(-2).clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))

    @property
    def entropy(self) -> float:
        """The average entropy that the runs so far are expected to leave."""
        matches = self._matches(self._passes(self.means, self.variances))
        return float(entropy(matches).mean(axis=0) @ self.weights)

    @property
    def _precisions(self) -> Array:
        variances = np.einsum("tcc->tc", self.among)
        return divide(variances > _LEAST_VARIANCE, variances)

    def _loadings(self, candidate: int) -> Array:
        """How far a result of one sd moves each mean, (targets, points)."""
        # Covariances that were carried through a transform can overstate a correlation.
        most = np.sqrt(self.variances)
        loadings = self.cross[:, candidate] * np.sqrt(self._precisions[:, candidate, None])
        return np.asarray(loadings.clip(-most, most))

    def _moved(self, loadings: Array, results: Array) -> tuple[Array, Array]:
        means = self.means + results[:, :, None] * loadings[:, None]
        return means, (self.variances - loadings**2).clip(0)

    def gains(self, candidates: Index, results: Array) -> Array:
        """How much a run at each candidate is expected to lower the average entropy.

        A chance is the expectation of its later value, so the expected fall in entropy equals the
        expected Kullback-Leibler divergence of the later chance from it. Averaging that instead
        cancels most of the sampling error of ``results``, the standard normal (targets, fantasies).
        """
        before = self._matches(self._passes(self.means, self.variances))
        gains = np.empty(len(candidates))
        for at, candidate in enumerate(candidates):
            after = self._matches(self._passes(*self._moved(self._loadings(candidate), results)))
            change = after * np.log(after / before)
            change += (1 - after) * np.log((1 - after) / (1 - before))
            gains[at] = change.mean(axis=0) @ self.weights
        return gains

    def promise(self) -> Array:
        """A quick guide to :meth:`gains`, for every candidate.

        It shares each point's entropy among the targets in doubt there, and credits a candidate
        with the part of each one's variance that it would explain.
        """
        passes = self._passes(self.means, self.variances)
        doubts = entropy(passes)
        shares = (entropy(self._matches(passes)) * divide(doubts, doubts.sum(axis=0))).mean(axis=1)
        worth = shares * self.weights / self.variances.clip(_LEAST_VARIANCE)
        explained = np.einsum("tcp,tcp,tp->tc", self.cross, self.cross, worth)
        return np.asarray((explained * self._precisions).sum(axis=0))

    def after(self, candidate: int, results: Array) -> "Classification":
        """The beliefs after one more run, which has one of ``results`` in each fantasy."""
        loadings = self._loadings(candidate)
        column = self.among[:, candidate] * np.sqrt(self._precisions[:, candidate, None])
        means, variances = self._moved(loadings, results)
        return evolve(
            self,
            cross=self.cross - column[:, :, None] * loadings[:, None],
            among=self.among - column[:, :, None] * column[:, None],
            means=means,
            variances=variances,
        )
