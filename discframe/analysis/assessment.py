"""Assessing discrepancy by experiment, as in section 3(b)."""

import logging
from collections.abc import Mapping
from math import ceil

import numpy as np
from attrs import field, frozen
from attrs.converters import optional

from discframe.analysis.assessment_findings import note_assessment, note_growth
from discframe.analysis.budget import (
    MOST_INPUTS,
    USUAL_BUDGET,
    USUAL_DRAWS,
    USUAL_DRAWS_ALONE,
    Plan,
    within_budget,
)
from discframe.analysis.prediction import (
    check_discrepancy,
    check_emulator,
    check_emulator_of,
    count_or_points,
    new_inputs,
    predictor_for,
    usual_runs,
)
from discframe.core.arrays import Array, group_rows, new_rows
from discframe.core.designs import spread_out
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import InputError, SimulatorError, count, instance, one_of
from discframe.core.failures import commonest_failure
from discframe.core.perturbation import Perturbation
from discframe.core.region import Region
from discframe.core.runs import Runs
from discframe.core.simulator import MOST_VALUES
from discframe.core.space import Points
from discframe.discrepancy.attribution import INTERACTION
from discframe.discrepancy.experimenting import (
    TOGETHER,
    UNPERTURBED,
    Alone,
    experiment_of,
    perturb,
    with_a_run_at,
)
from discframe.discrepancy.internal import InternalDiscrepancy
from discframe.discrepancy.perturbations import Combined, as_perturbations
from discframe.discrepancy.statistic import Form
from discframe.discrepancy.structural import StructuralDiscrepancy
from discframe.study.analysis import Analysis
from discframe.study.record import Study

logger = logging.getLogger(__name__)

_FIRST_SHARE = 0.75  # of a budget's inputs; the rest wait to see whether the region grows
_MOST_ROUNDS = 4
_NEGLIGIBLE_GROWTH = 0.05


@frozen(eq=False, repr=False)
class DiscrepancyAssessment(Analysis):
    """Measures internal discrepancy within the region, and adds the external to it.

    Each source is perturbed alone at a test point, the best match so far, and all are perturbed
    together at every input. If an earlier wave assumed less discrepancy than is found, it is
    judged again, and more inputs are assessed wherever the region has grown.

    Args:
        perturbations: The sources of internal discrepancy. With none, the perturbed runs in
            ``study.experiments["all sources"]`` are used, such as runs made elsewhere.
        external: The discrepancy that these experiments cannot reach.
        budget: The most runs to make, of every kind. It decides whichever of the next three are
            not given. By default there is none for a fast simulator, or if ``draws`` is given,
            and otherwise it is 1,200.
        inputs: Where to assess: the inputs themselves, with the test point first, or how many.
            With no budget, every retained run, thinned to 100 or made up to ten an input.
        draws: The perturbed runs at each input; with no budget, 200.
        draws_alone: The runs of each source alone; 0 skips them. With no budget, 50.
        emulator: What to fit to each output's bias and log sd; see :class:`InternalDiscrepancy`.
        form: ``"average"`` or ``"emulate"`` overrides the test of whether they vary.
    """

    perturbations: tuple[Perturbation, ...] = field(default=(), converter=as_perturbations)
    external: Discrepancy | None = field(
        default=None, validator=instance(Discrepancy, optional=True)
    )
    budget: int | None = field(default=None, kw_only=True, validator=count(1, 10**7))
    inputs: int | Points | None = field(
        default=None, kw_only=True, converter=optional(count_or_points)
    )
    draws: int | None = field(default=None, kw_only=True, validator=count(2, 10**6))
    draws_alone: int | None = field(default=None, kw_only=True, validator=count(0, 10**6))
    emulator: Emulator | None = field(
        default=None, kw_only=True, validator=instance(Emulator, optional=True)
    )
    form: Form = field(default="auto", kw_only=True, validator=one_of("auto", "average", "emulate"))

    def __attrs_post_init__(self) -> None:
        if self.draws_alone == 1:
            raise InputError("draws_alone must be 0, or at least 2 to give a variance.")

    @property
    def leaves_discrepancy(self) -> bool:
        """Always."""
        return True

    def check(self, study: Study) -> None:
        """Refuse a perturbation that the simulator cannot take, and an unsuitable emulator."""
        check_emulator_of("biases and log sds", self.emulator, "A DiscrepancyAssessment")
        check_emulator(self.emulator, study)
        if self.perturbations:
            if study.simulator is None:
                raise InputError("Perturbations need a simulator to run, and this study has none.")
            for perturbation in (*self.perturbations, Combined(self.perturbations)):
                drawn = perturbation.sample(study.simulator, 2)
            size = sum(values[0].size for values in drawn.values()) + len(study.layout or ())
            if (runs := self._plan(study).runs) * size > MOST_VALUES:
                raise InputError(
                    f"{runs:,} runs, each with {size:,} perturbed values and outputs, pass the "
                    f"limit of {MOST_VALUES:,} values. Give a smaller budget."
                )
        elif TOGETHER not in study.experiments:
            raise InputError(
                f"An assessment needs perturbations, or runs in study.experiments[{TOGETHER!r}]."
            )
        chosen = None if isinstance(self.inputs, int) else self.inputs
        if chosen is not None and not study.space.contains(chosen).all():
            raise InputError("Some of the assessment's inputs are outside the ranges.")
        if study.observations is not None and study.layout is not None:
            check_discrepancy(self.external, study, study.layout.select(study.observations.layout))

    def _budget(self, study: Study) -> int | None:
        free = self.draws or (study.simulator is not None and study.simulator.fast)
        return self.budget or (None if free else USUAL_BUDGET)

    def _plan(self, study: Study) -> Plan:
        inputs = self.inputs
        # A lone source is all of them together, so it needs no runs of its own.
        sources = len(self.perturbations) if len(self.perturbations) > 1 else 0
        if inputs is not None and not isinstance(inputs, int):
            inputs = len(group_rows(study.space.array(inputs))[0])
        alone, paired = self.draws_alone, study.runs.stochastic
        if budget := self._budget(study):
            plan = within_budget(
                budget, len(study.space), sources, paired, inputs, self.draws, alone
            )
            return plan if self.budget else plan._replace(draws=min(plan.draws, USUAL_DRAWS))
        if not sources:
            alone = 0
        elif alone is None:
            alone = USUAL_DRAWS_ALONE
        return Plan(inputs or MOST_INPUTS, self.draws or USUAL_DRAWS, alone, sources, paired)

    def planned_runs(self, study: Study) -> int:
        """With no budget, more follow if a wave proves to have been too bold."""
        return self._plan(study).runs if self.perturbations else 0

    def apply(self, study: Study) -> Study:
        """Run the experiments, and give the study its discrepancy."""
        cautious, earlier, plan = study.region, study.experiments, self._plan(study)
        study = study.without_conclusions()
        if self.perturbations:
            study = self._begin(study, plan)
        study = self._conclude(study, cautious)
        if study.region is not cautious:
            study = self._follow_growth(study, cautious, earlier, plan)
        if self._holds_back(study) and (left := plan.inputs - len(_assessed(study))) > 0:
            inputs = _spread(study, left, _assessed(study))
            study = self._conclude(self._perturb(study, inputs, plan.draws, earlier), cautious)
        return note_assessment(study, list(self._names()))

    def _holds_back(self, study: Study) -> bool:
        return bool(self.perturbations and self._budget(study) and self.inputs is None)

    def _perturb(
        self, study: Study, inputs: Array, draws: int, earlier: Mapping[str, Runs]
    ) -> Study:
        return perturb(study, TOGETHER, Combined(self.perturbations), inputs, draws, earlier)

    def _begin(self, study: Study, plan: Plan) -> Study:
        """Perturb all sources at the first inputs, and then each alone at the test point."""
        earlier, inputs = study.experiments, self._first_inputs(study, plan)
        first = f", but {plan.draws_alone} at the first" * (plan.draws_alone > plan.draws)
        logger.info(
            "Perturbing %d sets of inputs, %d times each%s.", len(inputs), plan.draws, first
        )
        study = with_a_run_at(study, inputs).replace(experiments={})
        if not study.runs.stochastic:
            inputs = inputs[~study.runs.failed[study.runs.find(inputs)]]
        if not len(inputs):
            cause = commonest_failure(study.runs.errors)
            raise SimulatorError(f"The run at every input failed. {cause}")
        drawn = max(plan.draws, plan.draws_alone)
        if drawn == plan.draws:
            study = self._perturb(study, inputs, drawn, earlier)
        else:
            study = self._perturb(study, inputs[:1], drawn, earlier)
            study = self._perturb(study, inputs[1:], plan.draws, earlier)
        for number, name in enumerate(self._names() if plan.draws_alone else ()):
            alone = Alone(Combined(self.perturbations), number, drawn)
            study = perturb(study, name, alone, inputs[:1], plan.draws_alone, earlier)
        return study

    def _names(self) -> list[str]:
        """A distinct name for each source."""
        names: list[str] = []
        for number, source in enumerate(self.perturbations, 1):
            taken = source.label in (*names, TOGETHER, UNPERTURBED, INTERACTION)
            names.append(f"{source.label} ({number})" if taken else source.label)
        return names

    def _first_inputs(self, study: Study, plan: Plan) -> Array:
        """The inputs to assess, with the test point first."""
        if self.inputs is not None and not isinstance(self.inputs, int):
            return group_rows(study.space.array(self.inputs))[0]
        wanted = plan.inputs
        if self._holds_back(study):
            wanted = ceil(wanted * (_FIRST_SHARE if study.region.waves else 1))
        elif self.inputs is None:
            retained = group_rows(study.retained().input_array)[0]
            wanted = min(max(len(retained), usual_runs(study)), wanted)
        inputs = _spread(study, wanted, study.runs.input_array[:0])
        return inputs[np.argsort(study.region.implausibility(inputs).values, kind="stable")]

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

    def _follow_growth(
        self, study: Study, cautious: Region, earlier: Mapping[str, Runs], plan: Plan
    ) -> Study:
        """Assess wherever the region has grown, until it stops growing or the budget is spent."""
        covered, to_unit = [cautious], study.space.to_unit
        first = assessed = _assessed(study)
        budget = self._budget(study)
        most = plan.inputs + (budget - plan.runs) // plan.runs_an_input if budget else np.inf
        while self.perturbations and study.region.volume and len(covered) <= _MOST_ROUNDS:
            points = study.region.witnesses[:500]
            outside = points[~np.any([region.contains(points) for region in covered], axis=0)]
            share = len(outside) / len(points)
            # A round may not spend all that is left, since the region may grow again.
            wanted = ceil(min(share * len(first), 0.6 * (most - len(assessed))))
            inputs = outside[spread_out(to_unit(outside), wanted, to_unit(assessed))]
            if share < _NEGLIGIBLE_GROWTH or not len(inputs):
                break
            covered.append(study.region)
            assessed = np.vstack([assessed, inputs])
            study = self._conclude(self._perturb(study, inputs, plan.draws, earlier), cautious)
        return note_growth(study, cautious, len(assessed) - len(first))


def _assessed(study: Study) -> Array:
    return experiment_of(study).input_array


def _spread(study: Study, count: int, assessed: Array) -> Array:
    """Inputs across the region, away from those ``assessed``. Those of runs cost least."""
    region, to_unit = study.region, study.space.to_unit
    if not region.volume:
        # Too bold a wave may have ruled out everything, so start from the nearest misses.
        nearest = np.vstack([region.witnesses[:1], study.runs.successful().input_array])
        inputs = new_rows(nearest, assessed)
        return inputs[np.argsort(region.implausibility(inputs).values, kind="stable")[:count]]
    inputs = group_rows(study.retained().input_array)[0]
    inputs = inputs[spread_out(to_unit(inputs), count, to_unit(assessed))]
    return np.vstack([inputs, new_inputs(study, count - len(inputs))])
