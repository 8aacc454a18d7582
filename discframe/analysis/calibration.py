"""Bayesian calibration within the region."""

import logging
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from discframe.analysis.prediction import (
    check_discrepancy,
    check_emulator,
    check_observations,
    is_direct,
    usual_runs,
)
from discframe.analysis.reality import Reality, note_consistency, ready_to_emulate
from discframe.core.arrays import Array
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import InputError, count, instance
from discframe.core.posterior import LEAST_EFFECTIVE_DRAWS, Posterior
from discframe.core.progress import progress
from discframe.core.proposals import Gaussian, Patchwork, log_prior
from discframe.core.seeds import derive_seed, generator
from discframe.core.weights import resample
from discframe.study.analysis import Analysis
from discframe.study.record import Study

_STARTING_POINTS = 1500
_CHAINS = 4
_WARM_UP = 10
_FIRST_STEPS = 30


@frozen(eq=False)
class Calibration(Analysis):
    """Samples the posterior of the inputs within the region, with emcee.

    ::

        p(x | z) ∝ prior(x) N(z; E f(x) + E eps(x), Var f(x) + Var eps(x) + Var e)

    The covariance depends on x, so its determinant counts. The walkers start from a tempered
    sample of the same posterior, which finds every mode that the region holds, and go on until
    the R-hat of every input is at most 1.01 and there are enough effective draws. They are
    reported as four chains, each a quarter of the walkers end to end.

    Args:
        discrepancy: By default, the study's own.
        emulator: What to fit to each observed output. By default a ``BayesLinearEmulator``, or
            nothing if the simulator is fast.
        draws: The least effective number of draws of every input.
        most_steps: The length at which to give up on convergence, with a warning.
    """

    discrepancy: Discrepancy | None = field(
        default=None, validator=instance(Discrepancy, optional=True)
    )
    emulator: Emulator | None = field(
        default=None, kw_only=True, validator=instance(Emulator, optional=True)
    )
    draws: int = field(default=1000, kw_only=True, validator=count(LEAST_EFFECTIVE_DRAWS, 10**6))
    most_steps: int = field(default=2000, kw_only=True, validator=count(10, 10**6))

    def check(self, study: Study) -> None:
        """Refuse a study without observations, and a discrepancy that does not cover them."""
        if study.observations is None:
            raise InputError("A calibration needs observations: Study(simulator, observations).")
        check_observations(self.emulator, study.observations)
        check_emulator(self.emulator, study)
        if study.layout is not None:
            check_discrepancy(
                self.discrepancy, study, study.layout.select(study.observations.layout)
            )

    def planned_runs(self, study: Study) -> int:
        """Enough to emulate the region. A fast simulator's runs are not kept, or counted."""
        emulated = study.simulator is not None and not is_direct(study, self.emulator)
        return usual_runs(study) * emulated

    def apply(self, study: Study) -> Study:
        """Give the study its posterior."""
        assert study.observations is not None
        if not study.region.waves and len(study.observations.measurements()) < len(
            study.observations
        ):
            raise InputError(
                "A one-sided target acts through the region: run a HistoryMatch first."
            )
        study = ready_to_emulate(study, self.emulator)
        with study.kept_on_error():
            reality = Reality.of(study, self.discrepancy, self.emulator)
            study = reality.note(study)
            posterior = evolve(self._sample(reality, study.seed), discrepancy=self.discrepancy)
        table = posterior.summary
        finding = (
            f"The posterior has {len(posterior.input_array):,} draws, worth at least "
            f"{table['ess'].min():.0f}; the largest R-hat is {table['r_hat'].max():.3f}."
        )
        if not (done := self._is_done(posterior)):
            finding += " That is too few to trust: raise most_steps."
        level = logging.INFO if done else logging.WARNING
        study = study.replace(posterior=posterior).noting(finding, level=level)
        return note_consistency(
            study, reality.consistency(posterior.input_array, posterior.weight_array)
        )

    def _is_done(self, posterior: Posterior) -> bool:
        return posterior.converged and not (posterior.summary["ess"] < self.draws).any()

    def _sample(self, reality: Reality, seed: int) -> Posterior:
        sampler, state = _sampler(reality, seed)
        steps = min(_FIRST_STEPS, self.most_steps)
        with progress("Sampling the posterior", None, "step") as bar:
            while True:
                for _ in sampler.sample(
                    state,
                    iterations=_WARM_UP + steps - sampler.iteration,
                    skip_initial_state_check=True,
                ):
                    bar.update()
                state, posterior = sampler.get_last_sample(), _posterior(reality, sampler)
                if self._is_done(posterior) or steps == self.most_steps:
                    return posterior
                steps = min(int(1.5 * steps), self.most_steps)


def _sampler(reality: Reality, seed: int) -> tuple[Any, Any]:
    """An ensemble over normal scores, and where it starts."""
    import emcee  # slow to import

    dimensions, rng = len(reality.region.space), generator(seed, "calibration")
    walkers = _CHAINS * max(48, dimensions)
    scores, weights = reality.weighted_scores(max(_STARTING_POINTS, 2 * walkers), seed)
    whole, patches = Gaussian.around(scores, weights), Patchwork.around(scores, weights)

    def log_posterior(points: Array) -> Array:
        density, allowed = np.full(len(points), -np.inf), reality.allows(points)
        density[allowed] = log_prior(points[allowed]) + reality.log_likelihood(points[allowed])
        return density

    def nearby(points: Array, _: object) -> tuple[Array, Array]:
        return whole.step(points, 0.5, rng.normal(size=points.shape))

    moves = [
        (emcee.moves.MHMove(lambda points, _: patches.step(points, rng)), 0.7),
        (emcee.moves.MHMove(nearby), 0.1),
        (emcee.moves.DEMove(sigma=0.3), 0.15),
        (emcee.moves.DEMove(gamma0=1.0), 0.05),  # whole differences lead from one mode to another
    ]
    sampler = emcee.EnsembleSampler(walkers, dimensions, log_posterior, moves=moves, vectorize=True)
    random = np.random.RandomState(derive_seed(seed, "emcee")).get_state()
    return sampler, emcee.State(scores[resample(weights, walkers, rng)], random_state=random)


def _posterior(reality: Reality, sampler: Any) -> Posterior:
    walks = sampler.get_chain(discard=_WARM_UP).swapaxes(0, 1)
    chains = walks.reshape(_CHAINS, -1, walks.shape[2])
    scores, density = (
        chains.reshape(-1, chains.shape[2]),
        sampler.get_log_prob(discard=_WARM_UP).T.reshape(_CHAINS, -1),
    )
    return Posterior(
        reality.region.space,
        reality.inputs_at(scores).reshape(chains.shape),
        statistics={"total_log_likelihood": density - log_prior(scores).reshape(density.shape)},
        details={"acceptance_rate": float(sampler.acceptance_fraction.mean())},
    )
