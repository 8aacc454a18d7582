"""How the analyses get f(x): from a fast simulator itself, or from emulators of its runs."""

from numbers import Real

import numpy as np

from discframe.analysis.focus import Focused
from discframe.core.arrays import Array, group_rows, new_rows
from discframe.core.dependence import learns
from discframe.core.discrepancy import Chain, Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import InputError, require_count
from discframe.core.implausibility import FEW_TARGETS
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.predictor import DirectPredictor, Predictor
from discframe.core.runs import Runs
from discframe.core.seeds import derive_seed
from discframe.core.space import Points
from discframe.core.update import require_adjustable
from discframe.emulators.bayes_linear import BayesLinearEmulator
from discframe.emulators.field.emulator import FieldEmulator
from discframe.emulators.layers import Layer, layers
from discframe.emulators.stochastic import StochasticEmulator
from discframe.study.record import Study

MOST_TRAINING_RUNS = 2000
"""With more runs than this, emulators learn from those nearest to the region."""


def is_direct(study: Study, emulator: Emulator | None) -> bool:
    """Whether the simulator can stand in for an emulator. One noisy run cannot give its mean."""
    simulator = study.simulator
    return (
        emulator is None and simulator is not None and simulator.fast and not simulator.stochastic
    )


def usual_runs(study: Study) -> int:
    """Ten runs an input, the usual size of a design for an emulator, and at least twenty."""
    return max(10 * len(study.space), 20)


def count_or_points(inputs: int | Points) -> int | Points:
    """Check an argument that gives either the inputs themselves or how many to choose."""
    if isinstance(inputs, Real | np.number):
        require_count("inputs", inputs, most=10**6)
        return int(inputs)
    return inputs


def default_emulator(runs: Runs) -> Emulator:
    """A Bayes linear emulator: of the mean and the variance, if the runs are stochastic."""
    return StochasticEmulator() if runs.stochastic else BayesLinearEmulator()


def predictor_for(study: Study, emulator: Emulator | None) -> Predictor:
    """A predictor of every output. An emulator fits each one only when it is needed."""
    if study.simulator is not None and is_direct(study, emulator):
        return DirectPredictor(study.simulator, study.runs)
    runs = study.runs
    if len(inputs := group_rows(runs.input_array)[0]) > MOST_TRAINING_RUNS:
        nearest = np.argsort(_remoteness(study, inputs), kind="stable")[:MOST_TRAINING_RUNS]
        runs = runs.take(np.isin(group_rows(runs.input_array)[1], nearest))
    return focused(study, emulator).fit(runs, lazy=True)


def _remoteness(study: Study, inputs: Array) -> Array:
    return (study.region.score(inputs) - 1).clip(0)


def focused(study: Study, emulator: Emulator | None) -> Emulator:
    """``emulator``; or the default one, which may leave out runs that are far from the region."""
    usual = default_emulator(study.runs)
    if not (len(study.runs) and study.region.waves and emulator in (None, usual)):
        return emulator or usual
    inputs = group_rows(study.runs.input_array)[0]
    keys = map(np.ndarray.tobytes, study.space.to_unit(inputs))
    return Focused(usual, dict(zip(keys, _remoteness(study, inputs), strict=True)))


def by_summaries(emulator: Emulator | None, observations: Observations | None) -> bool:
    """Whether so many observations of a field are used through summaries. Intervals cannot be."""
    return (
        isinstance(emulator, FieldEmulator)
        and observations is not None
        and len(observations) > FEW_TARGETS
        and bool((observations.lower == observations.upper).all())
    )


def new_inputs(study: Study, count: int) -> Array:
    """Up to ``count`` inputs spread through the region among its runs.

    Runs in the study's folder that lie in the region come first, since they cost nothing.
    """
    seed, made = derive_seed(study.seed, "design", len(study.runs)), study.runs.input_array

    def propose(count: int, avoid: Array) -> Array:
        return (
            study.space.array(study.region.propose(count, seed, avoid=avoid)) if count else made[:0]
        )

    def preferring(stored: Array) -> Array:
        spare = new_rows(stored, made)
        spare = spare[study.region.contains(spare)][:count]
        return (
            np.vstack([spare, propose(count - len(spare), np.vstack([made, spare]))])
            if len(spare)
            else proposed
        )

    proposed = propose(count, made)
    return study.runner.reconsider(proposed, preferring)


def check_discrepancy(
    discrepancy: Discrepancy | None, study: Study, outputs: Layout | None
) -> None:
    """Try a discrepancy at one input, so that a misspelt or missing output is found early."""
    if discrepancy is None or outputs is None:
        return
    runs = study.runs.successful().take(slice(1))
    # A part that learns can refuse its arguments now, but has too few runs to be asked anything.
    if learns(discrepancy) and len(runs):
        discrepancy.bound_to(predictor_for(study, None))
    discrepancy = Chain(tuple(part for part in discrepancy.parts if not learns(part)))
    outputs = discrepancy.needs(outputs)
    inputs = (
        runs.input_array
        if len(runs)
        else study.space.from_unit(np.full((1, len(study.space)), 0.5))
    )
    values = runs.select(outputs).output_array if len(runs) else np.ones((1, len(outputs)))
    discrepancy.apply(study.space.columns(inputs), Moments.exact(outputs, values))


def check_emulator(emulator: Emulator | None, study: Study) -> None:
    """Refuse an emulator whose arguments do not suit the study."""
    if emulator is not None:
        emulator.check(study.runs)


def check_emulator_of(what: str, emulator: Emulator | None, analysis: str) -> None:
    """Refuse what is known of the simulator's outputs, where an analysis emulates ``what``."""
    for each in layers(emulator) if emulator else ():
        if isinstance(each, Layer) and each.needs_own_units:
            raise InputError(
                f"{analysis} emulates {what}, and what a {type(each).__name__} knows is of the "
                "simulator's outputs. Give it to a HistoryMatch, a Forecast or a Calibration."
            )


def check_observations(emulator: Emulator | None, observations: Observations) -> None:
    """Refuse more observations than a likelihood can take."""
    if not by_summaries(emulator, observations):
        require_adjustable(observations)
