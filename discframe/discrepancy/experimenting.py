"""Making a study's perturbed runs, and reading them back as experiments."""

from collections.abc import Mapping

import numpy as np

from discframe.core.arrays import Array
from discframe.core.errors import InputError, SimulatorError
from discframe.core.perturbation import Perturbation
from discframe.core.runs import Runs
from discframe.core.seeds import derive_seed
from discframe.core.study import Study, commonest_failure
from discframe.discrepancy.experiment import Experiment
from discframe.discrepancy.internal import InternalDiscrepancy

TOGETHER = "all sources"
"""The name in ``Study.experiments`` of the runs that perturb every source at once."""

UNPERTURBED = "unperturbed"
"""The name there of a stochastic simulator's paired runs."""


def perturb(
    study: Study,
    name: str,
    source: Perturbation,
    inputs: Array,
    draws: int,
    earlier: Mapping[str, Runs],
) -> Study:
    """Add ``draws`` perturbed runs at each input to the experiment ``name``.

    Any run that the experiments ``earlier`` already hold is reused.
    """
    study, simulator = study.simulate(inputs), study.simulator
    assert simulator is not None
    # Each input has draws of its own, so sampling errors average out over the inputs.
    each = [source.sample(simulator, draws, derive_seed(study.seed, name, x)) for x in inputs]
    plans = {name: {key: np.concatenate([drawn[key] for drawn in each]) for key in each[0]}}
    if simulator.stochastic:
        plans[UNPERTURBED] = {}
    experiments = dict(study.experiments)
    for key, changes in plans.items():
        held = [
            runs
            for runs in (experiments.get(key), earlier.get(key))
            if runs and runs.settings.keys() == changes.keys()
        ]
        known = Runs.join([study.runs.take(slice(0)), *held])
        made = simulator.run(inputs.repeat(draws, axis=0), changes, seed=study.seed, earlier=known)
        experiments[key] = (
            Runs.join([experiments[key], experiments[key].lacking(made)])
            if key in experiments
            else made
        )
    if experiments[name].failed.all():
        raise SimulatorError(
            f"Every run that perturbs {source.label} failed. {commonest_failure(experiments[name])}"
        )
    return study.replace(experiments=experiments)


def experiment_of(study: Study, name: str = TOGETHER) -> Experiment:
    """One of the study's experiments; by default, that on all sources together."""
    if name not in study.experiments:
        raise InputError("This study has no experiments: run a DiscrepancyAssessment first.")
    return Experiment(study.experiments[name], study.experiments.get(UNPERTURBED, study.runs))


def sources(study: Study) -> dict[str, Experiment]:
    """The experiment on each source alone, and then on all together, at the test point."""
    names = [name for name in study.experiments if name not in (TOGETHER, UNPERTURBED)]
    return {name: experiment_of(study, name).at(0) for name in [*names, TOGETHER]}


def internal_of(study: Study) -> InternalDiscrepancy:
    """The internal part of the study's discrepancy."""
    internal = getattr(study.discrepancy, "internal", study.discrepancy)
    if not isinstance(internal, InternalDiscrepancy):
        raise InputError("This study has no internal discrepancy: run a DiscrepancyAssessment.")
    return internal
