"""The record of what is known."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from attrs import Factory, evolve, field, frozen

from discframe.core.arrays import group_rows
from discframe.core.derived import Derived, DerivedOutput
from discframe.core.discrepancy import Discrepancy
from discframe.core.display import as_html, brief
from discframe.core.errors import (
    InputError,
    SimulatorError,
    StoreError,
    count,
    counted,
    instance,
    listing,
)
from discframe.core.failures import commonest_failure
from discframe.core.forecast import PooledForecast
from discframe.core.layout import Layout
from discframe.core.observations import Observations
from discframe.core.posterior import Posterior
from discframe.core.region import Region
from discframe.core.runs import Runs, Settings
from discframe.core.simulator import Simulator
from discframe.core.space import ParameterSpace, Points
from discframe.running.contents import inspect
from discframe.running.folder import Folder
from discframe.running.lineage import Lineage
from discframe.running.results import load_results
from discframe.running.runner import StudyRunner
from discframe.study.trials import trial_runs

logger = logging.getLogger(__name__)

_STORED = (
    "observations",
    "seed",
    "space",
    "runs",
    "derived",
    "experiments",
    "region",
    "discrepancy",
    "forecast",
    "posterior",
    "results",
    "findings",
)
_CONDITIONAL = (
    "choices",
    "consistency",
    "evidence",
    "risk",
    "filtering",
    "generations",
    "likelihood_power",
    "news",
    "paths",
    "reduction",
    "scaling",
)  # results that new observations outdate


def _space(study: "Study") -> ParameterSpace | None:
    source = study.simulator if isinstance(study.simulator, Simulator) else study.runs
    return getattr(source, "space", None)


def _require_same_values(output: Derived, runs: Runs) -> None:
    """Try a function that was given back on a few of the runs that hold its values."""
    runs = runs.take(np.flatnonzero(np.isfinite(runs.select(output.name).output_array).any(axis=1)))
    numbers = group_rows(runs.input_array)[1]
    few = numbers < 10
    if not few.any():
        return
    held = runs.take(few).outputs.assign_coords(input_number=("run", numbers[few]))
    names = list(held.data_vars)
    found = output.compute(held.drop_vars(names[names.index(output.name) :]))[output.name]
    stored = held[output.name]
    if found.sizes != stored.sizes or not np.allclose(
        found.where(np.isfinite(found)).transpose(*stored.dims), stored, atol=0, equal_nan=True
    ):
        raise InputError(
            f"The function given for {output.name!r} does not give the values that the study "
            "holds. Give the original one, or give this one another name."
        )


@frozen(eq=False, repr=False)
class Study:
    """Everything known so far. It never changes: an analysis returns the next one.

    Args:
        simulator: The model; None to work only from ``runs``.
        observations: What it must match.
        seed: With the identity of each random step, decides that step.
        folder: Where to keep every run as it finishes, and the results. Running the same
            analysis again then resumes it, and repeats no run.
        workers: How many local processes make the runs; by default, this one does.
        executor: What makes them instead: any ``concurrent.futures`` executor, or a Dask client.
        retry_failed: Whether to make again the runs in ``folder`` that failed.
        reuse: The fingerprint of an earlier simulator in ``folder`` that computes the same as
            this one, so that its runs can be used.
        runs: The unperturbed runs, including any made elsewhere.
        space: The inputs, if there is neither a simulator nor any run yet.
        derived: Outputs to compute from each run, which may be observed and forecast.
        experiments: Perturbed runs, by the name of the source that was perturbed.
        region: The inputs not yet ruled out; at first, the whole space.
        discrepancy: The latest judgement of how reality differs from the simulator.
        forecast: The latest forecast.
        posterior: The latest sample from a posterior of the inputs.
        results: What else each analysis found, by name.
        findings: The same in plain words, in order.
        runner: Made from the arguments above, and shared with the studies that follow.
    """

    simulator: Simulator | None = field(default=None, validator=instance(Simulator, optional=True))
    observations: Observations | None = field(
        default=None, validator=instance(Observations, optional=True)
    )
    seed: int = field(default=0, kw_only=True, validator=count(0, 2**63))
    folder: str | PathLike[str] | None = field(default=None, kw_only=True)
    workers: int = field(default=1, kw_only=True, validator=count(1, 1024))
    executor: Any = field(default=None, kw_only=True)
    retry_failed: bool = field(default=False, kw_only=True)
    reuse: str | None = field(default=None, kw_only=True)
    runner: StudyRunner = field(default=None, kw_only=True)
    runs: Runs = field(default=None, kw_only=True, validator=instance(Runs, optional=True))
    space: ParameterSpace = field(
        default=Factory(_space, takes_self=True),
        kw_only=True,
        validator=instance(ParameterSpace, optional=True),
    )
    derived: Sequence[DerivedOutput] = field(default=(), kw_only=True)
    experiments: Mapping[str, Runs] = field(factory=dict, kw_only=True)
    region: Region = field(default=None, kw_only=True)
    discrepancy: Discrepancy | None = field(default=None, kw_only=True)
    forecast: PooledForecast | None = field(default=None, kw_only=True)
    posterior: Posterior | None = field(default=None, kw_only=True)
    results: Mapping[str, Any] = field(factory=dict, kw_only=True)
    findings: tuple[str, ...] = field(default=(), kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.space is None:
            raise InputError("A Study needs a simulator, or runs=, or space=.")
        if self.simulator is not None and self.simulator.space != self.space:
            raise InputError("The study's space is not its simulator's.")
        if self.runs is None:
            runs = Runs.none(self.space, None if self.simulator is None else self.simulator.layout)
        else:
            runs = self.runs.within(self.space)
        if self.simulator is not None and runs.stochastic != self.simulator.stochastic:
            runs = evolve(runs, stochastic=self.simulator.stochastic)
        if self.executor is not None and (self.workers > 1 or not hasattr(self.executor, "submit")):
            raise InputError("Give either workers, a number, or executor, an object with submit().")
        folder = None if self.folder is None else Folder(self.folder)
        runner = StudyRunner(
            self.simulator, folder, self.workers, self.executor, self.retry_failed, self.reuse
        )
        object.__setattr__(self, "runner", self.runner if runner == self.runner else runner)
        object.__setattr__(self, "folder", folder.path if folder else None)
        object.__setattr__(self, "region", self.region or Region(self.space, seed=self.seed))
        experiments = {name: each.derive(*self.derived) for name, each in self.experiments.items()}
        object.__setattr__(self, "runs", runs.derive(*self.derived))
        object.__setattr__(self, "experiments", experiments)
        if self.observations is not None and self.layout is not None:
            self.observations.locate(self.layout)

    @classmethod
    def open(
        cls,
        folder: str | PathLike[str],
        simulator: Simulator | None = None,
        *,
        derived: DerivedOutput | Sequence[DerivedOutput] = (),
        reuse: str | None = None,
    ) -> "Study":
        """The study in a folder, as its last analysis left it; if none finished, just its runs.

        An analysis of it writes to the folder. To prevent that, use ``replace(folder=None)``.

        Args:
            folder: The folder.
            simulator: Needed only to make more runs, or to use a region that was matched directly.
            derived: Gives back the function of each :class:`Derived`, which new runs need and no
                folder holds. Any output that the study lacks is added.
            reuse: As for a new study.
        """
        derived = [derived] if isinstance(derived, DerivedOutput) else derived
        place = Folder(folder)
        place.require_readable()
        lineage = Lineage(place)
        if simulator is not None and lineage.latest not in ("", reuse or lineage.of(simulator)):
            raise StoreError(
                f"The study in {place.path} was made with another simulator. If this one computes "
                f"the same, pass reuse={lineage.latest!r}."
            )
        state = load_results(place, simulator, lineage.latest, derived)
        state = state or {"runs": inspect(folder).runs}
        if state["runs"] is None:
            raise StoreError(f"{place.path} holds no finished run yet.")
        if simulator is not None:
            state["space"] = simulator.space
        study = cls(simulator, folder=folder, reuse=reuse, **state)
        for output in derived:
            if output not in study.derived:
                study = study.derive(output)
            elif isinstance(output, Derived) and output in study.runs.derived:
                _require_same_values(output, study.runs.successful())
        return study

    def save(self, *, finished: bool = True) -> None:
        """Write the study to its folder, as an analysis does when it ends."""
        self.runner.save({name: getattr(self, name) for name in _STORED}, finished=finished)

    def _heading(self) -> str:
        perturbed, waves = sum(map(len, self.experiments.values())), len(self.region.waves)
        runs = counted(len(self.runs), "run")
        if unkept := self.results.get("unkept_calls"):
            runs += f" kept and {unkept:,} not"
        return f"Study: {runs}, {perturbed:,} in experiments, {counted(waves, 'wave')}"

    def __repr__(self) -> str:
        return "\n".join([f"<{self._heading()}>", *(f"  {finding}" for finding in self.findings)])

    def _repr_html_(self) -> str:
        names = ("simulator", "observations", "runs", "region", "forecast", "posterior")
        held = {name: brief(each) for name in names if (each := getattr(self, name)) is not None}
        held["results"] = listing(self.results, 20)
        return as_html(self._heading(), pd.DataFrame({"": held}), self.findings)

    @property
    def layout(self) -> Layout | None:
        """The outputs, once they are known."""
        known = len(self.runs.layout) and all(each in self.runs.derived for each in self.derived)
        return self.runs.layout if known else None

    def replace(self, **changes: Any) -> "Study":
        """A copy with some fields changed."""
        return evolve(self, **changes)

    def noting(self, finding: str, *, level: int = logging.INFO, **results: Any) -> "Study":
        """A copy that also holds a finding and any named results. The finding is logged."""
        logger.log(level, "%s", finding)
        return evolve(self, findings=(*self.findings, finding), results={**self.results, **results})

    @contextmanager
    def kept_on_error(self) -> Iterator[None]:
        """Attach this study to any exception, as ``error.study``, unless it has a later one."""
        try:
            yield
        except BaseException as error:
            if getattr(error, "study", None) is None:
                error.study = self  # type: ignore[attr-defined]
            raise

    def derive(self, *outputs: DerivedOutput) -> "Study":
        """Add derived outputs to every run so far and to come, and to the discrepancy."""
        discrepancy = self.discrepancy.derive(*outputs) if self.discrepancy else None
        return evolve(self, derived=(*self.derived, *outputs), discrepancy=discrepancy)

    def without_conclusions(self) -> "Study":
        """A copy without the results that new observations or a new discrepancy would outdate."""
        results = {name: each for name, each in self.results.items() if name not in _CONDITIONAL}
        return evolve(self, forecast=None, posterior=None, results=results)

    def without_outdated_waves(self) -> "Study":
        """This study, in which no wave that emulates another likelihood rules anything out."""
        if self.observations is None:
            return self
        waves = tuple(wave.given(self.observations) for wave in self.region.waves)
        if waves == self.region.waves:
            return self
        return evolve(self, region=evolve(self.region, waves=waves)).noting(
            "Earlier waves of GP-ABC were for other observations, and now rule nothing out."
        )

    def observing(self, new: Observations) -> "Study":
        """A copy with more observations, whose errors are independent of the earlier ones.

        Those that the standing forecast predicted are checked against it. That forecast, any
        posterior and what rests on them are then out of date, and are dropped. The runs, region
        and discrepancy stay, so a new forecast needs few runs or none.
        """
        if not isinstance(new, Observations):
            raise InputError(f"observing takes Observations, not a {type(new).__name__}.")
        known = self.with_outputs_known()
        assert known.layout is not None
        both = new if self.observations is None else self.observations.plus(new, known.layout)
        study = known.without_conclusions().replace(observations=both).without_outdated_waves()
        if self.forecast is None:
            return study
        measured = new.measurements()
        foreseen = known.layout.locate(self.forecast.layout)
        checked = np.flatnonzero(np.isin(measured.locate(known.layout), foreseen))
        if not checked.size:
            return study
        found = self.forecast.check(measured.take(checked))
        level = logging.INFO if found.consistent else logging.WARNING
        return study.noting(f"Against the forecast: {found}", level=level, news=found)

    def run(
        self, points: Points, settings: Settings | None = None, earlier: Runs | None = None
    ) -> Runs:
        """As :meth:`Simulator.run`, through the study's seed, workers and folder."""
        if self.simulator is None:
            raise InputError("This study has no simulator, so it cannot make new runs.")
        with self.runner.session():
            return self.simulator.run(
                points, settings, seed=self.seed, earlier=earlier, runner=self.runner
            )

    def simulate(self, points: Points) -> "Study":
        """A copy that also holds a run at each point. Runs already made are not made again."""
        inputs = self.space.array(points)
        inputs = inputs if self.runs.stochastic else group_rows(inputs)[0]
        try:
            return self.including(self.run(inputs, earlier=self.runs))
        except BaseException as error:
            finished = getattr(error, "runs", None)
            with (self.including(finished) if finished else self).kept_on_error():
                raise

    def including(self, runs: Runs) -> "Study":
        """A copy that also holds those of ``runs`` that it lacks."""
        held = self.runs
        if self.simulator is None and len(held) and Runs.join([held, runs]).disagree():
            held, runs = held.as_replicates(), runs.as_replicates()
        new = held.lacking(runs)
        new = evolve(new, wave=np.full(len(new), len(self.region.waves) + 1)).derive_like(self.runs)
        if new.failed.any():
            cause = commonest_failure(new.errors)
            logger.warning("%d of %d runs failed. %s", new.failed.sum(), len(new), cause)
        return evolve(self, runs=held.plus(new))

    def with_outputs_known(self) -> "Study":
        """This study, after the one run that may be needed to learn what its outputs are."""
        study = self
        if self.layout is None and self.simulator is not None:
            study = self.including(trial_runs(self.run, self.simulator, self.derived, self.seed))
        if not len(study.runs) and study.layout is None:
            raise InputError("This study has no runs, and no simulator to make them.")
        if study.layout is None:
            message = f"All {len(study.runs)} runs failed. {commonest_failure(study.runs.errors)}"
            if self.folder:
                message += "\nOnce that is mended, ask for failed runs to be retried."
            error = SimulatorError(message)
            error.runs = study.runs
            raise error
        return study

    def retained(self) -> Runs:
        """The successful runs whose inputs are in the region."""
        runs = self.runs.successful()
        return runs.take(self.region.contains(runs.input_array))
