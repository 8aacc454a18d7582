"""Assessing discrepancy by experiment, as in section 3(b)."""

import logging
from collections.abc import Mapping
from math import ceil

import numpy as np
from attrs import field, frozen
from attrs.converters import optional

from discframe.analysis.prediction import (
    check_discrepancy,
    count_or_points,
    new_inputs,
    predictor_for,
    usual_runs,
)
from discframe.core.arrays import Array, group_rows
from discframe.core.designs import spread_out
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import (
    InputError,
    SimulatorError,
    count,
    instance,
    listing,
    one_of,
)
from discframe.core.perturbation import Perturbation
from discframe.core.region import Region
from discframe.core.runs import Runs
from discframe.core.space import Points
from discframe.discrepancy.experiment import Experiment
from discframe.discrepancy.experimenting import (
    TOGETHER,
    UNPERTURBED,
    experiment_of,
    internal_of,
    note_lost_outputs,
    perturb,
    sources,
)
from discframe.discrepancy.internal import Form, InternalDiscrepancy
from discframe.discrepancy.perturbations import Combined, as_perturbations
from discframe.discrepancy.structural import StructuralDiscrepancy
from discframe.emulators.bayes_linear import BayesLinearEmulator
from discframe.study.analysis import Analysis
from discframe.study.record import Study, commonest_failure

logger = logging.getLogger(__name__)

MOST_INPUTS = 100
_MOST_ROUNDS = 4
_NEGLIGIBLE_GROWTH = 0.05


@frozen(eq=False)
class DiscrepancyAssessment(Analysis):
    """Measures internal discrepancy within the region, and adds the external to it.

    Each source is perturbed alone at a test point, the best match so far, and all are perturbed
    together at every input. If an earlier wave assumed less discrepancy than is found, it is
    judged again, and more inputs are assessed wherever the region has grown.

    Args:
        perturbations: The sources of internal discrepancy. With none, the perturbed runs in
            ``study.experiments["all sources"]`` are used, such as runs made elsewhere.
        external: The discrepancy that these experiments cannot reach.
        inputs: Where to assess: the inputs themselves, with the test point first, or how many.
            By default every retained run, thinned to 100 or made up to ten an input.
        draws: The perturbed runs at each input.
        draws_alone: The runs of each source alone; 0 skips them.
        emulator: What to fit to a bias or a log sd that varies with the inputs.
        form: ``"average"`` or ``"emulate"`` overrides the test of whether they vary.
    """

    perturbations: tuple[Perturbation, ...] = field(default=(), converter=as_perturbations)
    external: Discrepancy | None = field(
        default=None, validator=instance(Discrepancy, optional=True)
    )
    inputs: int | Points | None = field(
        default=None, kw_only=True, converter=optional(count_or_points)
    )
    draws: int = field(default=200, kw_only=True, validator=count(2, 10**6))
    draws_alone: int = field(default=50, kw_only=True, validator=count(0, 10**6))
    emulator: Emulator = field(
        factory=BayesLinearEmulator, kw_only=True, validator=instance(Emulator)
    )
    form: Form = field(default="auto", kw_only=True, validator=one_of("auto", "average", "emulate"))

    def __attrs_post_init__(self) -> None:
        if self.draws_alone == 1:
            raise InputError("draws_alone must be 0, or at least 2 to give a variance.")

    def check(self, study: Study) -> None:
        """Refuse a perturbation that the simulator cannot take."""
        if self.perturbations:
            if study.simulator is None:
                raise InputError("Perturbations need a simulator to run, and this study has none.")
            for perturbation in (*self.perturbations, Combined(self.perturbations)):
                perturbation.sample(study.simulator, 2)
        elif TOGETHER not in study.experiments:
            raise InputError(
                f"An assessment needs perturbations, or runs in study.experiments[{TOGETHER!r}]."
            )
        if self.inputs is not None and not isinstance(self.inputs, int):
            study.space.array(self.inputs)
        if study.observations is not None and study.layout is not None:
            check_discrepancy(self.external, study, study.layout.select(study.observations.layout))

    def planned_runs(self, study: Study) -> int:
        """The runs at the first inputs. More follow only if a wave proves to have been too bold."""
        if not self.perturbations:
            return 0
        given = (
            self.inputs
            if self.inputs is None or isinstance(self.inputs, int)
            else len(study.space.array(self.inputs))
        )
        inputs = given or MOST_INPUTS
        perturbed = inputs * self.draws + len(self._sources()) * self.draws_alone
        return inputs + perturbed * (2 if study.runs.stochastic else 1)

    def apply(self, study: Study) -> Study:
        """Run the experiments, and give the study its discrepancy."""
        cautious, earlier = study.region, study.experiments
        if self.perturbations:
            inputs, study = self._first_inputs(study), study.replace(experiments={})
            logger.info(
                "Assessing discrepancy with %d perturbed runs at each of %d inputs.",
                self.draws,
                len(inputs),
            )
            study = perturb(
                study, TOGETHER, Combined(self.perturbations), inputs, self.draws, earlier
            )
            if TOGETHER not in study.experiments:
                raise SimulatorError(
                    f"The run at every input failed. {commonest_failure(study.runs)}"
                )
            test_point = experiment_of(study).input_array[:1]
            for name, source in self._sources().items():
                study = perturb(study, name, source, test_point, self.draws_alone, earlier)
        study = self._conclude(study, cautious)
        if study.region is not cautious:
            study = self._follow_growth(study, cautious, earlier)
        return _report(study)

    def _sources(self) -> dict[str, Perturbation]:
        """The sources to perturb alone, by distinct names. A lone one needs no runs of its own."""
        named: dict[str, Perturbation] = {}
        for number, source in enumerate(self.perturbations, 1):
            taken = source.label in (*named, TOGETHER, UNPERTURBED)
            named[f"{source.label} ({number})" if taken else source.label] = source
        return named if len(named) > 1 and self.draws_alone else {}

    def _first_inputs(self, study: Study) -> Array:
        """The inputs to assess, with the test point first."""
        if self.inputs is not None and not isinstance(self.inputs, int):
            return group_rows(study.space.array(self.inputs))[0]
        space, region = study.space, study.region
        inputs = group_rows(study.retained().input_array)[0]
        wanted = self.inputs or min(max(len(inputs), usual_runs(study)), MOST_INPUTS)
        if not region.volume:
            # Too bold a wave may have ruled out everything, so start from the nearest misses.
            inputs = group_rows(
                np.vstack([region.witnesses[:1], study.runs.successful().input_array])
            )[0]
        elif len(inputs) > wanted:
            inputs = inputs[spread_out(space.to_unit(inputs), wanted, inputs[:0])]
        elif len(inputs) < wanted:
            inputs = np.vstack([inputs, new_inputs(study, wanted - len(inputs))])
        return inputs[np.argsort(region.implausibility(inputs).values, kind="stable")[:wanted]]

    def _conclude(self, study: Study, cautious: Region) -> Study:
        """Fit the discrepancy to the experiments so far, and judge bold waves again with it."""
        experiment = experiment_of(study)
        if not np.isfinite(experiment.summary.variance).any():
            raise SimulatorError(
                "No input has an unperturbed run and two perturbed ones that succeeded."
            )
        internal = InternalDiscrepancy(experiment, self.emulator, self.form)
        discrepancy = StructuralDiscrepancy(internal, self.external).bound_to(
            predictor_for(study, None)
        )
        return study.replace(
            discrepancy=discrepancy, region=cautious.rejudged(discrepancy, experiment.input_array)
        )

    def _follow_growth(self, study: Study, cautious: Region, earlier: Mapping[str, Runs]) -> Study:
        """Assess wherever the region has grown, until it stops growing."""
        covered, to_unit = [cautious], study.space.to_unit
        first = assessed = experiment_of(study).input_array
        while self.perturbations and study.region.volume and len(covered) <= _MOST_ROUNDS:
            points = study.region.witnesses[:500]
            outside = points[~np.any([region.contains(points) for region in covered], axis=0)]
            share = len(outside) / len(points)
            inputs = outside[
                spread_out(to_unit(outside), ceil(share * len(first)), to_unit(assessed))
            ]
            if share < _NEGLIGIBLE_GROWTH or not len(inputs):
                break
            covered.append(study.region)
            assessed = np.vstack([assessed, inputs])
            study = perturb(
                study, TOGETHER, Combined(self.perturbations), inputs, self.draws, earlier
            )
            study = self._conclude(study, cautious)
        pairs = enumerate(zip(cautious.waves, study.region.waves, strict=True), 1)
        bold = [number for number, (old, new) in pairs if old is not new]
        regained = (
            1 - cautious.contains(study.region.witnesses).mean() if study.region.volume else 0
        )
        return study.noting(
            f"Wave {listing(bold)} assumed less discrepancy than was found, and was judged again. "
            f"The region is now {100 * study.region.volume:.3g}% of the space, of which "
            f"{regained:.0%} had been ruled out; {len(assessed) - len(first)} more inputs were "
            "assessed there.",
            rejudged=bold,
        )


def _report(study: Study) -> Study:
    internal = internal_of(study)
    experiment, emulated = internal.experiment, internal.emulated
    study = study.noting(
        f"Discrepancy was assessed with {len(experiment.perturbed):,} perturbed runs at "
        f"{len(experiment.input_array)} inputs. Of {len(experiment.layout)} outputs, the bias is "
        f"emulated for {emulated['bias']} and the sd for {emulated['sd']}; the rest are averaged."
    )
    for name, runs in study.experiments.items():
        if runs.failed.any():
            finding = (
                f"{runs.failed.sum()} of {len(runs)} runs of {name} failed, at "
                f"{len(group_rows(runs.input_array[runs.failed])[0])} inputs, so the discrepancy "
                f"there may be understated. {commonest_failure(runs)}"
            )
            study = study.noting(finding, level=logging.WARNING)
    if idle := [
        name for name, each in sources(study).items() if name != TOGETHER and _is_idle(each)
    ] or [TOGETHER] * _is_idle(experiment):
        study = study.noting(
            f"Perturbing {listing(idle)} changed no output.", level=logging.WARNING
        )
    return note_lost_outputs(study, experiment.layout)


def _is_idle(experiment: Experiment) -> bool:
    return not np.nan_to_num([experiment.summary.mean, experiment.summary.variance]).any()
