"""Fitting one output, and judging the fit by runs that it did not see."""

import logging
from collections.abc import Callable

import numpy as np

from discframe.core.arrays import Array, divide
from discframe.core.correlation import LowRankCorrelation
from discframe.core.errors import FitError
from discframe.core.moments import Moments
from discframe.core.surface import Surface, Training, Uninformed

logger = logging.getLogger(__name__)

FitOutput = Callable[[Training], Surface]


def fit_or_give_up(fit: FitOutput, training: Training) -> Surface:
    """The fitted surface; or if none can be had, one that rules nothing out."""
    if not training.values.size:
        return Uninformed(training.values, "no run has this output")
    try:
        return fit(training)
    except (FitError, np.linalg.LinAlgError) as error:
        logger.warning("%s has no emulator, and rules nothing out: %s", training.output, error)
        return Uninformed(training.values, str(error))


def cross_validate(fit: FitOutput, training: Training) -> Array:
    """The mean and variance (2, runs) of each value, from a fit without its fold."""
    predicted = np.full((2, len(training.values)), np.nan)
    for fold in training.folds():
        if not fold.all():
            surface, inputs = fit_or_give_up(fit, training.take(~fold)), training.inputs[fold]
            mean, variance = surface.predict(inputs)
            predicted[0, fold] = mean
            predicted[1, fold] = variance.clip(0) + surface.scatter(inputs) + training.noise[fold]
    return predicted


def error_correlation(values: Array, held_out: Moments) -> LowRankCorrelation:
    """That of the outputs' standardised errors, for the runs' ``values`` (runs, outputs)."""
    standardised = divide(values - held_out.means, np.sqrt(held_out.variances))
    return LowRankCorrelation.estimate(np.where(np.isinf(standardised), np.nan, standardised))


def interval_score(errors: Array, reach: Array) -> float:
    """The mean score of intervals that ``reach`` so far each way: low if narrow, but not missed."""
    return float(np.mean(reach + 20 * (np.abs(errors) - reach).clip(0)))
