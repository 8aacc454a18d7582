"""Approximate Bayesian computation, as an analysis."""

import logging
from numbers import Real
from time import monotonic
from typing import Literal

import attrs
import numpy as np
from attrs import Factory, evolve, field, frozen
from numpy.typing import ArrayLike

from discframe.analysis.abc import checks, findings
from discframe.analysis.abc.batches import Batches
from discframe.analysis.abc.chains import chains_posterior
from discframe.analysis.abc.distances import NORMS, DistanceFunction, Scaling, measure
from discframe.analysis.abc.earlier_waves import edge_warning, reopened
from discframe.analysis.abc.kernels import Errors, GaussianKernel, Kernel, UniformKernel
from discframe.analysis.abc.particles import Generations, Stage
from discframe.analysis.abc.populations import population
from discframe.analysis.abc.sampler import Sampler, pilot_size
from discframe.analysis.abc.summaries import Summariser, SummaryFunction, probed
from discframe.analysis.abc.trials import Tally, Trials
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import (
    DiscframeError,
    EmptyRegionError,
    InputError,
    count,
    instance,
    listing,
    one_of,
    positive,
)
from discframe.core.posterior import Posterior
from discframe.core.progress import progress
from discframe.core.runs import Runs
from discframe.running.checkpoints import Checkpoint
from discframe.study.analysis import Analysis
from discframe.study.record import Study


def _distance_arguments(abc: "ABC") -> list[str]:
    given = [name for name in ("tolerance", "summaries", "scale") if getattr(abc, name) is not None]
    if abc.distance != "euclidean":
        given.append("distance")
    if abc.learn:
        given.append("learn")
    return given


def _usual_kernel(abc: "ABC") -> Literal["uniform", "gaussian"]:
    return "gaussian" if abc.discrepancy and not _distance_arguments(abc) else "uniform"


@frozen(eq=False, repr=False)
class ABC(Analysis):
    """Samples the posterior of the inputs within the region, by simulating and comparing.

    ::

        p(x | z) ∝ prior(x) E K(z, f(x)),  with the expectation over the simulator's randomness

    The uniform kernel adds a draw of the discrepancy and the observation error to each run, and
    accepts it if its summaries are within ``tolerance`` of the observed ones. The Gaussian kernel
    is the density of those same errors, and leaves no approximation. The results are
    ``study.posterior`` and ``study.results["generations"]``.

    Args:
        tolerance: The largest distance to accept. By default it falls until a generation of SMC
            accepts under 2% of its runs, or rejection has spent ``budget``.
        method: ``"smc"`` lowers the tolerance by generations, and proposes near the last one.
            ``"rejection"`` proposes from the prior. ``"mcmc"`` runs chains from a small SMC.
        draws: The least effective number of draws.
        summaries: A function from data (runs, observed values) to (runs, summaries), applied alike
            to runs and to the observations. By default, the observed values themselves.
        distance: ``"euclidean"``, ``"manhattan"``, ``"maximum"``; or a function of simulated
            summaries (runs, summaries) and the observed ones, which returns (runs,).
        scale: What divides the summaries: one number, or one for each. By default their spread
            under the prior; but 1 if there is only one, or ``distance`` is a function.
        learn: Whether to replace the summaries by regressions of each input on them.
        discrepancy: By default, the study's own.
        kernel: By default ``"gaussian"`` if ``discrepancy`` is given and nothing about distance is,
            and otherwise ``"uniform"``.
        budget: The most runs. By default 20,000; or for a fast simulator 200,000, and
            10 million if it is vectorised too.
        most_seconds: The budget of time, for each attempt.
    """

    tolerance: float | None = None
    method: Literal["smc", "rejection", "mcmc"] = field(
        default="smc", kw_only=True, validator=one_of("smc", "rejection", "mcmc")
    )
    draws: int = field(default=1000, kw_only=True, validator=count(20, 10**6))
    summaries: SummaryFunction | None = field(default=None, kw_only=True)
    distance: Literal["euclidean", "manhattan", "maximum"] | DistanceFunction = field(
        default="euclidean", kw_only=True
    )
    scale: ArrayLike | None = field(default=None, kw_only=True)
    learn: bool = field(default=False, kw_only=True, validator=instance(bool))
    discrepancy: Discrepancy | None = field(
        default=None, kw_only=True, validator=instance(Discrepancy, optional=True)
    )
    kernel: Literal["uniform", "gaussian"] = field(
        default=Factory(_usual_kernel, takes_self=True),
        kw_only=True,
        validator=one_of("uniform", "gaussian"),
    )
    budget: int | None = field(default=None, kw_only=True, validator=count(1, 10**12))
    most_seconds: float | None = field(
        default=None, kw_only=True, validator=attrs.validators.optional(positive)
    )

    def __attrs_post_init__(self) -> None:
        tolerance = self.tolerance
        if tolerance is not None and not (isinstance(tolerance, Real) and 0 <= tolerance < np.inf):
            raise InputError(f"tolerance must be a number from zero up, not {tolerance!r:.60}.")
        if self.summaries is not None and not callable(self.summaries):
            raise InputError("summaries must be a function of an array (runs, observed values).")
        if not callable(self.distance) and self.distance not in tuple(NORMS):
            raise InputError(f"distance must be a function, or one of {listing(NORMS)}.")
        if self.learn and self.scale is not None:
            raise InputError("Learnt summaries are in sds of the priors, and take no scale.")
        if self.kernel == "gaussian" and (given := _distance_arguments(self)):
            raise InputError(
                f"The Gaussian kernel is a density of the observed values, and takes no "
                f"{listing(given)}. To use a summary with it, observe a derived output."
            )

    def check(self, study: Study) -> None:
        """Refuse a study that cannot be simulated or compared, and try the user's functions."""
        checks.check_study(study)
        size = population(len(study.space), self.draws)
        pilot = pilot_size(self._pilot(study), size, len(self._summariser(study).observed))
        if (least := checks.repeat_calls(study) + pilot + size) > self._budget(study):
            including = f", with a pilot of {pilot:,}" if pilot else ""
            raise InputError(
                f"ABC needs {least:,} runs just to sample the prior{including}. "
                f"Raise budget from {self._budget(study):,} to many times that."
            )
        if study.layout is not None:
            checks.check_kernel(self._kernel(study), study)

    def planned_runs(self, study: Study) -> int:
        """The budget. A fast simulator's runs are not kept, or counted."""
        return 0 if study.simulator is None or study.simulator.fast else self._budget(study)

    def _budget(self, study: Study) -> int:
        assert study.simulator is not None
        fast, vectorised = study.simulator.fast, study.simulator.vectorised
        return self.budget or ((10**7 if vectorised else 200_000) if fast else 20_000)

    def _summariser(self, study: Study) -> Summariser:
        assert study.observations is not None
        return Summariser(study.observations.measurements(), self.summaries)

    def _kernel(self, study: Study) -> Kernel:
        assert study.layout is not None
        summariser, scaling = self._summariser(study), None
        measured = summariser.observations
        errors = Errors(study.space, study.layout, measured, self.discrepancy or study.discrepancy)
        if self.kernel == "gaussian":
            return GaussianKernel(errors)
        if self.scale is not None:
            scale = checks.checked_scale(self.scale, len(summariser.observed))
            scaling = Scaling(0 * scale, scale)
        return UniformKernel(errors, summariser, self.distance, self.tolerance, scaling)

    def _pilot(self, study: Study) -> str:
        if self.learn:
            return "regression"
        several = self.kernel == "uniform" and len(self._summariser(study).observed) > 1
        return "scale" if several and self.scale is None and isinstance(self.distance, str) else ""

    def apply(self, study: Study) -> Study:
        """Give the study its posterior."""
        assert study.simulator is not None
        kernel, costly = self._kernel(study), not study.simulator.fast
        checks.check_ready(kernel, study)
        study = reopened(study, kernel.errors.discrepancy)
        if study.region.waves and not study.region.volume:
            raise EmptyRegionError(str(study.region.conflict))
        deadline = monotonic() + (self.most_seconds or np.inf)
        checks.check_repeatable(kernel, study)
        batches = Batches(study, Summariser(kernel.errors.observations), costly, deadline)
        budget, repeats = self._budget(study), checks.repeat_calls(study)
        # A costly simulator's runs are all stored, so replaying them is its way to resume.
        shared = None if costly else self._checkpoint(study, kernel.errors, None)
        ending = None if costly else self._checkpoint(study, kernel.errors, budget)
        with progress("ABC", None, "run") as bar:
            trials = Trials(batches, kernel, budget, bar, Tally(repeats))
            sampler = Sampler(trials, self.method, self.draws, self._pilot(study), shared, ending)
            found = sampler.run()
        study = study.including(Runs.join(trials.runs)) if trials.runs else study
        study = findings.counting(study, repeats if costly else found.tally.calls)
        stopped = findings.why_stopped(found, self.tolerance)
        if found.stage is None:
            with study.kept_on_error():
                raise DiscframeError(f"ABC has no whole generation: {stopped}")
        record = Generations(found.stage.rows, *found.tally[:2], stopped, self.kernel)
        posterior = self._posterior(trials, found.stage, record)
        study = study.replace(posterior=posterior).noting(
            findings.finding(record, found.tally.cause, self.tolerance),
            level=logging.WARNING if stopped else logging.INFO,
            generations=record,
        )
        doubt = findings.tolerance_warning(found.stage, self.tolerance)
        edge = edge_warning(study.region, posterior)
        return findings.warning_of(study, doubt if self.kernel == "uniform" else "", edge)

    def _checkpoint(self, study: Study, errors: Errors, budget: int | None) -> Checkpoint | None:
        if study.folder is None:
            return None
        space, region, summariser = study.space, study.region, self._summariser(study)
        levels = np.linspace(0.001, 0.999, 101)[:, None].repeat(len(space), axis=1)
        centre = np.ones(len(space)) if self.learn else summariser.observed
        settings = evolve(self, budget=budget, most_seconds=None, discrepancy=None)
        return study.runner.checkpoint(
            [attrs.asdict(settings, recurse=False), study.seed, study.derived],
            [summariser.identity, probed(lambda s: measure(self.distance, s, centre), centre)],
            [space.names, space.from_quantiles(levels)],
            [region.witnesses, region.volume] if region.waves else [],
            [errors.observations.layout.labels, errors.observations.moments],
            errors.discrepancy.parts if errors.discrepancy else None,
        )

    def _posterior(self, trials: Trials, stage: Stage, record: Generations) -> Posterior:
        particles, last, study = stage.particles, stage.rows[-1], trials.batches.study
        details: dict[str, float | str] = {"method": f"ABC by {last.method}", "kernel": self.kernel}
        details |= {"calls": record.calls, "acceptance_rate": last.acceptance_rate, "ess": last.ess}
        if self.kernel == "uniform":
            details["tolerance"] = last.tolerance
        if record.stopped:
            details["stopped"] = record.stopped
        if stage.walks is not None:
            posterior = chains_posterior(trials, stage.walks)
        else:
            statistics = (
                {"distance": particles.distances[None]}
                if self.kernel == "uniform"
                else {"log_kernel": particles.log_kernels[None]}
            )
            draws, weights = trials.inputs_at(particles.scores), particles.weights(last.tolerance)
            posterior = Posterior(study.space, draws[None], weights[None], statistics)
        return evolve(
            posterior,
            details=details,
            discrepancy=self.discrepancy,
            why_no_forecast=findings.why_no_forecast(self.kernel, stochastic=study.runs.stochastic),
        )
