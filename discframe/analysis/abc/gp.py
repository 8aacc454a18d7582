"""GP-ABC: history matching on an estimated log likelihood, and then MCMC on its emulator."""

import numpy as np
from attrs import evolve, field, frozen
from attrs.validators import optional
from numpy.typing import ArrayLike
from scipy import special

from discframe.analysis.abc import checks
from discframe.analysis.abc.batches import Batches
from discframe.analysis.abc.earlier_waves import edge_warning, reopened
from discframe.analysis.abc.findings import counting, warning_of, why_no_forecast
from discframe.analysis.abc.gp_design import Survey, next_inputs
from discframe.analysis.abc.gp_estimates import Estimates, Estimator
from discframe.analysis.abc.gp_findings import note_failures, note_precision
from discframe.analysis.abc.gp_wave import EmulatedLikelihood, LikelihoodWave, likelihood_layout
from discframe.analysis.abc.kernels import Errors, UniformKernel
from discframe.analysis.abc.summaries import Summariser, SummaryFunction
from discframe.analysis.abc.synthetic import SPARE_REPLICATES
from discframe.analysis.history_match import Design
from discframe.analysis.prediction import MOST_TRAINING_RUNS, check_emulator_of, usual_runs
from discframe.analysis.sampler import Sampler
from discframe.analysis.validation import note_validation
from discframe.core.arrays import Array, group_rows
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import (
    EmptyRegionError,
    InputError,
    SimulatorError,
    count,
    instance,
    one_of,
    positive,
)
from discframe.core.posterior import LEAST_EFFECTIVE_DRAWS
from discframe.core.runs import Runs
from discframe.core.seeds import derive_seed
from discframe.core.words import percent
from discframe.emulators.bayes_linear import BayesLinearEmulator
from discframe.running.fingerprint import digest_of
from discframe.study.analysis import Analysis
from discframe.study.record import Study

MOST_SUMMARIES = 500

_MOST_INPUTS = MOST_TRAINING_RUNS // 2


@frozen(eq=False, repr=False)
class GPABC(Analysis):
    """Samples the posterior of a stochastic simulator's inputs from emulators of its likelihood.

    Each wave estimates the log likelihood l from replicates at inputs across the region, emulates
    it, and rules out x where (Wilkinson 2014)::

        E l(x) + 3 sd l(x) < max l - threshold

    Waves go on until the emulator is precise, or the budget is spent. The posterior is sampled
    from the last one, and ``results["log_likelihood"]`` holds the estimates.

    Args:
        summaries: Takes data (runs, observed values), and returns (runs, summaries). By default
            the observed values themselves.
        discrepancy: By default, the study's own. A draw of it, and of the observations' errors,
            is added to each run.
        tolerance: For the ABC likelihood, the sd of a Gaussian kernel: one number, or one for each
            summary. By default the synthetic likelihood, which takes the summaries as Gaussian.
        replicates: The runs at each input. By default ten for each summary, and 20 more; or with
            a tolerance, 300 for each summary, up to 1,500.
        inputs: The inputs in the first wave; by default 40 for each input of the space. After a
            wave that fails to halve the region, the next has half as many again.
        waves: The most waves.
        budget: The most runs.
        precision: The sd of the log likelihood, over the posterior, at which to stop.
        threshold: By default 10, and more with over four inputs, so that the cut loses at most
            0.1% of a Gaussian posterior.
        emulator: What to fit; by default a ``BayesLinearEmulator``.
        design: Where half of each later wave's inputs go, as for a ``HistoryMatch``. The other half
            go where the likelihood may be high.
        draws: The least effective number of draws of every input.
        most_steps: The length at which to give up on convergence, with a warning.
    """

    summaries: SummaryFunction | None = None
    discrepancy: Discrepancy | None = field(
        default=None, kw_only=True, validator=instance(Discrepancy, optional=True)
    )
    tolerance: ArrayLike | None = field(default=None, kw_only=True)
    replicates: int | None = field(default=None, kw_only=True, validator=count(1, 10**5))
    inputs: int | None = field(default=None, kw_only=True, validator=count(1, _MOST_INPUTS))
    waves: int = field(default=8, kw_only=True, validator=count(1, 100))
    budget: int | None = field(default=None, kw_only=True, validator=count(1, 10**10))
    precision: float = field(default=0.3, kw_only=True, validator=positive)
    threshold: float | None = field(default=None, kw_only=True, validator=optional(positive))
    emulator: Emulator | None = field(
        default=None, kw_only=True, validator=instance(Emulator, optional=True)
    )
    design: Design = field(
        default="space-filling", kw_only=True, validator=one_of("space-filling", "entropy")
    )
    draws: int = field(default=1000, kw_only=True, validator=count(LEAST_EFFECTIVE_DRAWS, 10**6))
    most_steps: int = field(default=2000, kw_only=True, validator=count(10, 10**6))

    def __attrs_post_init__(self) -> None:
        if self.summaries is not None and not callable(self.summaries):
            raise InputError("summaries must be a function of an array (runs, observed values).")

    def check(self, study: Study) -> None:
        """Refuse what gives no likelihood, and too few runs to estimate or emulate one."""
        checks.check_study(study)
        if not study.runs.stochastic:
            raise InputError(
                "GP-ABC needs a stochastic simulator. If this function is random, add an rng "
                "argument; if not, use Calibration."
            )
        self._check_emulator(study)
        estimator = self._estimator(study)
        summariser, replicates = estimator.batches.summariser, estimator.replicates
        size = len(summariser.observed) if self.tolerance is None else 0
        if size > MOST_SUMMARIES:
            raise InputError(f"GP-ABC takes at most {MOST_SUMMARIES} summaries, not {size:,}.")
        if replicates < (least := size + SPARE_REPLICATES):
            raise InputError(f"This likelihood needs {least} replicates or more, not {replicates}.")
        if self._affordable(self._first_size(study), replicates, 1) < (least := usual_runs(study)):
            raise InputError(
                f"The first wave needs at least {least} inputs, and so budget must be over "
                f"{least * replicates:,}."
            )
        if study.layout is not None:
            checks.check_kernel(_as_kernel(estimator), study)

    def _check_emulator(self, study: Study) -> None:
        if self.emulator is None:
            return
        check_emulator_of("the log likelihood", self.emulator, "GPABC")
        if self.emulator.joint:
            raise InputError(
                "GPABC emulates one number, the log likelihood, and a "
                f"{type(self.emulator).__name__} is for many outputs."
            )
        self.emulator.check(Runs.none(study.space, likelihood_layout()))

    def _estimator(self, study: Study) -> Estimator:
        assert study.observations is not None
        assert study.simulator is not None
        measured = study.observations.measurements()
        summariser = Summariser(measured, self.summaries)
        size = len(summariser.observed)
        return Estimator(
            Batches(study, summariser, keep=not study.simulator.fast),
            Errors(study.space, study.runs.layout, measured, self.discrepancy or study.discrepancy),
            None if self.tolerance is None else _checked(self.tolerance, size),
            self.replicates or (10 * size + 20 if self.tolerance is None else 300 * min(size, 5)),
        )

    def _threshold(self, study: Study) -> float:
        return float(self.threshold or max(10, special.chdtri(len(study.space), 1e-3) / 2))

    def _name(self, estimator: Estimator) -> str:
        return digest_of([estimator.identity, self._threshold(estimator.batches.study)])

    def _first_size(self, study: Study) -> int:
        return self.inputs or min(40 * len(study.space), _MOST_INPUTS)

    def _affordable(self, size: int, replicates: int, spent: int) -> int:
        return size if self.budget is None else min(size, (self.budget - spent) // replicates)

    def planned_runs(self, study: Study) -> int:
        """The runs of every wave that it may make. A fast simulator's are not kept, or counted."""
        if study.simulator is None or study.simulator.fast or study.observations is None:
            return 0
        sizes = [self._first_size(study)]
        while len(sizes) < self.waves:
            sizes.append(_grown(sizes[-1]))
        runs = 1 + sum(sizes) * self._estimator(study).replicates
        return min(runs, self.budget or runs)

    def apply(self, study: Study) -> Study:
        """Add waves to the study's region, and give it its posterior."""
        estimator, size = self._estimator(study), self._first_size(study)
        checks.check_ready(_as_kernel(estimator), study)
        study = reopened(study, estimator.errors.discrepancy, self._name(estimator))
        if not study.region.volume:
            raise EmptyRegionError(str(study.region.conflict))
        parts, survey, replicates = list[Estimates](), None, estimator.replicates
        # The run that showed what the outputs are belongs to this analysis.
        calls = min(int((study.runs.wave > len(study.region.waves)).sum()), 1)
        while len(parts) < self.waves and (size := self._affordable(size, replicates, calls)):
            before, seed = study.region, derive_seed(study.seed, "gp", len(study.region.waves))
            with study.kept_on_error():
                inputs = next_inputs(before, size, seed, self.design, survey, parts)
                parts.append(estimator.at(inputs, len(before.waves) + 1))
            study = study.including(Runs.join(estimator.runs)) if estimator.runs else study
            study = counting(study, 0 if estimator.batches.keep else size * replicates)
            calls, estimates = calls + size * replicates, Estimates.join(parts)
            with study.kept_on_error():
                study, likelihood = self._wave(study, estimates, estimator)
                survey = Survey.of(likelihood, seed)
            if (doubt := survey.doubt) <= self.precision:
                break
            # Every wave costs time whenever the region is used, so make few that cut little.
            size = _grown(size) if study.region.volume > before.volume / 2 else size
        study = note_failures(study, estimates, calls, estimator.cause)
        study = note_precision(study, calls, doubt, self.precision)
        figures = {"calls": calls, "failed_runs": int(estimates.failures.sum())}
        with study.kept_on_error():
            return self._sampled(study, likelihood, figures | {"log_likelihood_sd": doubt})

    def _wave(
        self, study: Study, estimates: Estimates, estimator: Estimator
    ) -> tuple[Study, EmulatedLikelihood]:
        training = estimates.take(study.region.contains(estimates.inputs))
        # A region of integers may hold too few inputs to emulate on their own.
        enough = len(group_rows(training.inputs)[0]) >= usual_runs(study) // 2
        training = (training if enough else estimates).take(slice(-MOST_TRAINING_RUNS, None))
        if (known := int((~training.missing).sum())) < usual_runs(study) // 2:
            cause = f" One cause of failure: {estimator.cause}" if estimator.cause else ""
            raise SimulatorError(
                f"Only {known} of {len(training.inputs)} inputs gave a likelihood. At the rest, "
                f"too many runs failed, or a summary is constant or follows from the others.{cause}"
            )
        emulator = self.emulator or BayesLinearEmulator(transform="none")
        threshold, name = self._threshold(study), self._name(estimator)
        wave = LikelihoodWave.fit(training, estimator.errors, emulator, threshold, name)
        region = study.region.cut(wave)
        study = study.replace(region=region).noting(
            f"Wave {len(region.waves)} emulates the log likelihood at {known:,} inputs, and leaves "
            f"{percent(region.volume)} of the space.",
            log_likelihood=estimates.to_dataset(study.space),
        )
        return note_validation(study), EmulatedLikelihood(region, wave)

    def _sampled(
        self, study: Study, likelihood: EmulatedLikelihood, figures: dict[str, float]
    ) -> Study:
        sampler = Sampler(self.draws, self.most_steps)
        found = sampler.sample(likelihood, study.seed)
        found = evolve(
            found,
            details={"method": "GP-ABC", **found.details, **figures},
            discrepancy=self.discrepancy,
            why_no_forecast=why_no_forecast("gaussian", stochastic=True),
        )
        return warning_of(sampler.note(study, found), edge_warning(study.region, found))


def _as_kernel(estimator: Estimator) -> UniformKernel:
    """The same errors and summaries, in the form that ABC's checks try out."""
    return UniformKernel(estimator.errors, estimator.batches.summariser, "euclidean", None)


def _grown(size: int) -> int:
    return min(3 * size // 2, _MOST_INPUTS)


def _checked(tolerance: ArrayLike, size: int) -> Array:
    sd = np.asarray(tolerance)
    if (
        sd.dtype.kind not in "iuf"
        or sd.shape not in ((), (size,))
        or not np.all(np.isfinite(sd) & (sd > 0))
    ):
        raise InputError(
            f"tolerance must be a number above zero, or {size} of them, not {tolerance!r}."
        )
    return np.broadcast_to(sd.astype(float), size)
