"""Making a study's perturbed runs, and reading them back as experiments."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from attrs import frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, group_rows
from discframe.core.errors import InputError, SimulatorError, listing
from discframe.core.failures import commonest_failure
from discframe.core.layout import Layout
from discframe.core.perturbation import Perturbation
from discframe.core.runs import Runs
from discframe.core.seeds import derive_seed
from discframe.core.words import percent
from discframe.discrepancy.experiment import Experiment
from discframe.discrepancy.internal import InternalDiscrepancy
from discframe.discrepancy.perturbations import Combined
from discframe.study.record import Study

TOGETHER = "all sources"
"""The name in ``Study.experiments`` of the runs that perturb every source at once."""

UNPERTURBED = "unperturbed"
"""The name there of a stochastic simulator's paired runs."""


@frozen(eq=False)
class Alone(Perturbation):
    """One part of a combination, with the first of the draws that it has there.

    Args:
        together: The combination.
        number: Which of its parts.
        drawn: How many draws were made of the combination.
    """

    together: Combined
    number: int
    drawn: int

    @property
    def label(self) -> str:
        """The part's label."""
        return self.together.parts[self.number].label

    def draw(
        self, count: int, rng: np.random.Generator, defaults: Mapping[str, Any]
    ) -> Mapping[str, ArrayLike]:
        """Draw the part from the stream that the combination gives it."""
        stream = rng.spawn(len(self.together.parts))[self.number]
        changes = self.together.parts[self.number].draw(self.drawn, stream, defaults)
        return {name: np.asarray(values)[:count] for name, values in changes.items()}


def with_a_run_at(study: Study, inputs: Array) -> Study:
    """The study with at least one unperturbed run at each input."""
    group = group_rows(np.vstack([inputs, study.runs.input_array]))[1]
    return study.simulate(inputs[~np.isin(group[: len(inputs)], group[len(inputs) :])])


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
    study, simulator = with_a_run_at(study, inputs), study.simulator
    assert simulator is not None
    if not simulator.stochastic:
        # With no unperturbed run to compare with, perturbed ones would be wasted.
        inputs = inputs[~study.runs.failed[study.runs.find(inputs)]]
    if not len(inputs):
        return study
    # Each input has draws of its own, so sampling errors average out over the inputs.
    each = [source.sample(simulator, draws, derive_seed(study.seed, TOGETHER, x)) for x in inputs]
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
        if not experiments and not held:
            _require_repeatable(study, inputs[:1])
        with study.replace(experiments=experiments).kept_on_error():
            made = study.run(inputs.repeat(draws, axis=0), changes, known)
        experiments[key] = experiments[key].plus(made) if key in experiments else made
    if experiments[name].failed.all():
        cause = commonest_failure(experiments[name].errors)
        raise SimulatorError(f"Every run that perturbs {source.label} failed. {cause}")
    return study.replace(experiments=experiments)


def _require_repeatable(study: Study, inputs: Array) -> None:
    """Repeat one run, since unannounced randomness would be measured as discrepancy."""
    # A study that is kept on disk promises never to pay twice for a run.
    if study.simulator is None or study.simulator.stochastic or study.folder:
        return
    again = study.run(inputs)
    first = study.runs.take(study.runs.find(inputs)).select(study.runs.simulated).output_array
    if not again.failed[0] and not np.allclose(
        again.select(study.runs.simulated).output_array, first, 1e-6, 1e-9 * np.abs(first).max()
    ):
        raise SimulatorError(
            "Two runs at the same inputs gave different outputs. A stochastic simulator must take "
            "its randomness from a seed: give the function an argument seed or rng."
        )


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


def note_lost_outputs(study: Study, outputs: Layout) -> Study:
    """Warn if perturbed runs lack any of ``outputs``, since they are not missing at random."""
    internal = getattr(study.discrepancy, "internal", None)
    if internal is None:
        return study
    experiment = internal.experiment
    columns = experiment.layout.locate(outputs)
    lost = experiment.lost_array.sum(axis=0)[columns] / len(experiment.perturbed)
    if not lost.any():
        return study
    shares = (f"{outputs.labels[at]} ({percent(lost[at])})" for at in np.argsort(-lost) if lost[at])
    return study.noting(
        f"Some perturbed runs lack {listing(shares, 4)}, "
        "so its discrepancy may be understated, or unknown.",
        level=logging.WARNING,
    )
