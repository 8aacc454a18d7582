"""The work of ``discframe emulate``."""

import logging

import numpy as np
import pandas as pd

from discframe.analysis.prediction import default_emulator
from discframe.core.arrays import WORKING_VALUES, Array, chunks, group_rows
from discframe.core.emulator import FittedEmulator
from discframe.core.errors import InputError, listing
from discframe.core.runs import Runs
from discframe.emulators.diagnostics import diagnose
from discframe.emulators.exact import LEAST_RUNS

logger = logging.getLogger(__name__)

MOST_PREDICTIONS = 50 * 10**6

_PARTS = ("mean", "sd", "lower", "upper")
_POOR = 0.5  # an error that is this share of an output's own sd


def require_enough(runs: Runs) -> None:
    """Refuse runs from which no emulator could be fitted."""
    good = runs.successful()
    if (distinct := len(group_rows(good.input_array)[0]) if len(good) else 0) < LEAST_RUNS:
        raise InputError(
            f"An emulator needs outputs at {LEAST_RUNS} different inputs or more, but the "
            f"{len(runs)} runs have them at {distinct}."
        )


def _names(runs: Runs) -> list[str]:
    return [f"{label}_{part}" for label in runs.layout.labels for part in _PARTS]


def check(runs: Runs, points: int) -> None:
    """Refuse what could only fail after the fitting."""
    require_enough(runs)
    if clash := set(runs.space) & set(_names(runs)):
        raise InputError(f"The input {min(clash)!r} has the name of a prediction. Rename it.")
    if (count := points * len(runs.layout)) > MOST_PREDICTIONS:
        raise InputError(
            f"{points:,} points of {len(runs.layout):,} outputs are {count:,} predictions, and "
            f"the limit is {MOST_PREDICTIONS:,}. Split the points between several files."
        )


def fit(runs: Runs) -> FittedEmulator:
    """Fit every output, and say how cross-validation went."""
    if failed := runs.failed.sum():
        logger.warning("%d of %d runs failed, and are left out.", failed, len(runs))
    if runs.stochastic:
        logger.info("Runs differ at the same inputs, so each sd includes one run's scatter.")
    fitted = default_emulator(runs).fit(runs)
    if not (outputs := [name for name in runs.layout.labels if name not in fitted.failures]):
        raise InputError(f"No output could be emulated: {listing(fitted.failures.values(), 1)}.")
    found = diagnose(fitted, outputs=outputs)
    error = found.to_dataset()["relative_rmse"].to_series()
    logger.info(
        "In cross-validation on %d runs, %.0f%% of errors are within two sd, and %.1f%% within "
        "three. The typical error is %.3g%% of an output's own sd; the largest, %.3g%%, is in %s.",
        *(len(fitted.runs), 100 * found.within(2), 100 * found.within(3)),
        *(round(100 * error.median(), 2), round(100 * error.max(), 2), error.idxmax()),
    )
    if len(poor := error.index[error > _POOR]) and not runs.stochastic:
        logger.warning("These outputs are predicted poorly, and need more runs: %s.", listing(poor))
    return fitted


def predictions(fitted: FittedEmulator, inputs: Array) -> pd.DataFrame:
    """The inputs, and four columns for each output: empty if it has no emulator."""
    space, layout = fitted.space, fitted.layout
    if outside := int((~space.contains(inputs)).sum()):
        logger.warning("%d of %d points lie outside the ranges.", outside, len(inputs))
    values = np.empty((len(inputs), len(layout), len(_PARTS)))
    for part in chunks(len(inputs), max(WORKING_VALUES // len(layout), 1024)):
        moments = fitted.predict_array(inputs[part], layout)
        ends = [layout.flatten(end, "point") for end in moments.interval(0.95)]
        values[part] = np.stack([moments.means, np.sqrt(moments.variances), *ends], axis=-1)
    values[:, np.isin(layout.labels, list(fitted.failures))] = np.nan
    table = pd.DataFrame(values.reshape(len(inputs), -1), columns=_names(fitted.runs), copy=False)
    return pd.concat([pd.DataFrame(space.columns(inputs)), table], axis=1)
