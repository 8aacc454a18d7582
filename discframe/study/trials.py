"""The first runs of a study, which show what its outputs are before many are paid for."""

import logging
import re
from collections.abc import Callable, Sequence

from discframe.core.arrays import Array
from discframe.core.derived import DerivedOutput
from discframe.core.designs import sobol
from discframe.core.errors import DerivationError
from discframe.core.runs import Runs
from discframe.core.seeds import derive_seed
from discframe.core.simulator import Simulator

logger = logging.getLogger(__name__)

_MOST_TRIALS = 64
_MOST_RAISING_TRIALS = 8


def trial_runs(
    run: Callable[[Array], Runs], simulator: Simulator, derived: Sequence[DerivedOutput], seed: int
) -> Runs:
    """Make runs one at a time until one succeeds, or there is no hope of that."""
    made: list[Runs] = []
    design = sobol(simulator.space, _MOST_TRIALS, derive_seed(seed, "trial"))
    for point in simulator.space.array(design):
        made.append(run(point[None]))
        if made[-1].failed.all():
            if _is_hopeless(made, simulator):
                break
        elif _can_derive(made, derived):
            break
    return Runs.join(made)


def _is_hopeless(trials: list[Runs], simulator: Simulator) -> bool:
    """Whether costly runs keep raising, as after a typo. NaN may just mean a hard input."""
    if len(trials) == 1:
        logger.warning("The first run failed: %s", trials[0].errors[0])
    raised = sum(bool(re.match(r"\w+: ", trial.errors[0])) for trial in trials)
    return not simulator.fast and raised >= _MOST_RAISING_TRIALS


def _can_derive(trials: list[Runs], derived: Sequence[DerivedOutput]) -> bool:
    """Whether the trial runs need go no further. A function may fail on a few runs only."""
    try:
        trials[-1].derive(*derived)
    except DerivationError:
        return sum(not trial.failed.all() for trial in trials) >= 5
    return True
