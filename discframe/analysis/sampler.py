"""Markov chains for any likelihood within a region."""

from typing import Any, Protocol

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array
from discframe.core.errors import DiscframeError
from discframe.core.posterior import Posterior
from discframe.core.predictor import Predictor
from discframe.core.progress import progress
from discframe.core.proposals import Gaussian, Patchwork, log_prior
from discframe.core.region import Region
from discframe.core.scores import normal_scores
from discframe.core.seeds import derive_seed, generator
from discframe.core.tempering import Target, spread_from, temper
from discframe.core.weights import resample
from discframe.study.record import Study

NOTHING_FITS = "At every input, the run failed or lacks an observed output."

_CHECKED_RUNS = 200
_OVERWHELMING = 15  # in log density for each input: more than a narrower mode could lose in volume
_STARTING_POINTS = 1500
_CHAINS = 4
_WARM_UP = 10
_FIRST_STEPS = 30


class RegionTarget(Target, Protocol):
    """A target whose normal scores are those of a region's inputs, under their priors."""

    @property
    def region(self) -> Region:
        """The inputs that are allowed."""

    @property
    def predictor(self) -> Predictor:
        """What the likelihood is worked out from."""

    def inputs_at(self, scores: Array) -> Array:
        """The inputs that have these scores."""


def weighted_scores(target: RegionTarget, count: int, seed: int) -> tuple[Array, Array]:
    """The normal scores of ``count`` inputs, and weights that make them the posterior."""
    quantiles = target.region.prior_quantiles(count, derive_seed(seed, "forecast"))
    scores = normal_scores(quantiles)
    if not np.isfinite(fit := target.log_likelihood(scores)).any():
        raise DiscframeError(NOTHING_FITS)
    rng = generator(seed, "tempering")
    scores, weights = temper(target, scores, fit, rng)
    # An emulator is sharp at its runs and vague far from them, and tempering can end up where it
    # is vague. A run that fits overwhelmingly better than the whole sample shows that it has.
    runs = target.predictor.runs.input_array[-_CHECKED_RUNS:]
    known = normal_scores(target.region.space.to_quantiles(runs))
    known = known[target.allows(known)]
    if len(known):
        both = np.vstack([known, scores[weights.argmax()]])
        fit = target.log_likelihood(both) + log_prior(both)
        if fit.max() > fit[-1] + _OVERWHELMING * (1 + scores.shape[1]):
            return spread_from(target, both[fit.argmax()], count, rng), np.ones(count)
    return scores, weights


@frozen
class Sampler:
    """Runs emcee's walkers from a tempered sample, until they pass the checks of convergence.

    Args:
        draws: The least effective number of draws of every input.
        most_steps: The length at which to give up.
    """

    draws: int
    most_steps: int

    def sample(self, target: RegionTarget, seed: int) -> Posterior:
        """Four chains, each a quarter of the walkers end to end."""
        ensemble, state = _ensemble(target, seed)
        steps = min(_FIRST_STEPS, self.most_steps)
        with progress("Sampling the posterior", None, "step") as bar:
            while True:
                for _ in ensemble.sample(
                    state,
                    iterations=_WARM_UP + steps - ensemble.iteration,
                    skip_initial_state_check=True,
                ):
                    bar.update()
                state, posterior = ensemble.get_last_sample(), _posterior(target, ensemble)
                if posterior.suffices(self.draws) or steps == self.most_steps:
                    return posterior
                steps = min(int(1.5 * steps), self.most_steps)

    def note(self, study: Study, posterior: Posterior) -> Study:
        """The study with this posterior, and a warning if it did not converge."""
        finding, level = posterior.verdict(self.draws)
        return study.replace(posterior=posterior).noting(finding, level=level)


def _ensemble(target: RegionTarget, seed: int) -> tuple[Any, Any]:
    """An ensemble over normal scores, and where it starts."""
    import emcee  # slow to import

    dimensions, rng = len(target.region.space), generator(seed, "calibration")
    walkers = _CHAINS * max(48, dimensions)
    scores, weights = weighted_scores(target, max(_STARTING_POINTS, 2 * walkers), seed)
    whole, patches = Gaussian.around(scores, weights), Patchwork.around(scores, weights)

    def log_posterior(points: Array) -> Array:
        density, allowed = np.full(len(points), -np.inf), target.allows(points)
        density[allowed] = log_prior(points[allowed]) + target.log_likelihood(points[allowed])
        return density

    def nearby(points: Array, _: object) -> tuple[Array, Array]:
        return whole.step(points, 0.5, rng.normal(size=points.shape))

    moves = [
        (emcee.moves.MHMove(lambda points, _: patches.step(points, rng)), 0.7),
        (emcee.moves.MHMove(nearby), 0.1),
        (emcee.moves.DEMove(sigma=0.3), 0.15),
        (emcee.moves.DEMove(gamma0=1.0), 0.05),  # whole differences lead from one mode to another
    ]
    ensemble = emcee.EnsembleSampler(
        walkers, dimensions, log_posterior, moves=moves, vectorize=True
    )
    random = np.random.RandomState(derive_seed(seed, "emcee")).get_state()
    return ensemble, emcee.State(scores[resample(weights, walkers, rng)], random_state=random)


def _posterior(target: RegionTarget, ensemble: Any) -> Posterior:
    walks = ensemble.get_chain(discard=_WARM_UP).swapaxes(0, 1)
    chains = walks.reshape(_CHAINS, -1, walks.shape[2])
    scores = chains.reshape(-1, chains.shape[2])
    density = ensemble.get_log_prob(discard=_WARM_UP).T.reshape(_CHAINS, -1)
    return Posterior(
        target.region.space,
        target.inputs_at(scores).reshape(chains.shape),
        statistics={"total_log_likelihood": density - log_prior(scores).reshape(density.shape)},
        details={"acceptance_rate": float(ensemble.acceptance_fraction.mean())},
    )
