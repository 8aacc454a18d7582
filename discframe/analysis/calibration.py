"""Bayesian calibration within the region."""

from attrs import evolve, field, frozen

from discframe.analysis.prediction import (
    check_discrepancy,
    check_emulator,
    check_observations,
    is_direct,
)
from discframe.analysis.reality import Reality, note_consistency
from discframe.analysis.refining import most_runs, ready_to_emulate, refined
from discframe.analysis.rehearsal import rehearsed
from discframe.analysis.sampler import Sampler, weighted_scores
from discframe.core.arrays import Array
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import InputError, count, instance
from discframe.core.posterior import LEAST_EFFECTIVE_DRAWS
from discframe.study.analysis import Analysis
from discframe.study.record import Study


@frozen(eq=False, repr=False)
class Calibration(Analysis):
    """Samples the posterior of the inputs within the region, with emcee.

    ::

        p(x | z) ∝ prior(x) N(z; E f(x) + E eps(x), Var f(x) + Var eps(x) + Var e)

    The covariance depends on x, so its determinant counts. If the perturbed runs show that a
    Gaussian is too sure of the inputs, it is taken to a power below one.

    The walkers start from a tempered sample of the same posterior, which finds every mode that the
    region holds, and go on until the R-hat of every input is at most 1.01 and there are enough
    effective draws. They are reported as four chains, each a quarter of the walkers end to end.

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
        return most_runs(study, self.emulator)

    def _reality(self, study: Study) -> Reality:
        return rehearsed(Reality.of(study, self.discrepancy, self.emulator))

    def apply(self, study: Study) -> Study:
        """Give the study its posterior."""
        assert study.observations is not None
        if not study.region.waves and len(study.observations.measurements()) < len(
            study.observations
        ):
            raise InputError(
                "A one-sided target acts through the region: run a HistoryMatch first."
            )
        sampler = Sampler(self.draws, self.most_steps)
        study = ready_to_emulate(study, self.emulator)
        if is_direct(study, self.emulator):
            reality = self._reality(study)
        else:
            study, reality, *_ = refined(study, self._reality, _roughly_weighted)
        with study.kept_on_error():
            study = reality.note(study)
            posterior = evolve(sampler.sample(reality, study.seed), discrepancy=self.discrepancy)
        study = sampler.note(study, posterior)
        return note_consistency(
            study, reality.consistency(posterior.input_array, posterior.weight_array)
        )


def _roughly_weighted(study: Study, reality: Reality) -> tuple[Array, Array]:
    scores, weights = weighted_scores(reality, 500, study.seed)
    return reality.inputs_at(scores), weights
