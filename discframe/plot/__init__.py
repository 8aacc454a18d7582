"""Plots of any study, each returned as a matplotlib Figure.

pyplot holds each figure, so that ``pyplot.show`` and notebooks display it. A program that makes
many should close them, or make them inside :func:`detached`. In a notebook, assign the figure or
end the line with a semicolon, or it will be shown twice.
"""

from discframe.plot.band import forecast
from discframe.plot.checks import validation
from discframe.plot.decisions import choices, scaling
from discframe.plot.depth import implausibility
from discframe.plot.discrepancy import discrepancy_by_input, discrepancy_sources
from discframe.plot.factors import evidence
from discframe.plot.fields import field
from discframe.plot.filters import filtering
from discframe.plot.generations import generations
from discframe.plot.importance import reduction, sensitivity
from discframe.plot.likelihood import log_likelihood
from discframe.plot.matrix import correlation
from discframe.plot.observed import conflict, observations
from discframe.plot.posteriors import posterior
from discframe.plot.removed import space_removed
from discframe.plot.runs import outputs
from discframe.plot.scores import consistency
from discframe.plot.sections import slices
from discframe.plot.shares import attribution
from discframe.plot.sheet import detached
from discframe.plot.smoothed import paths
from discframe.plot.space import inputs
from discframe.plot.update import adjustment, forecast_pairs

__all__ = [
    "adjustment",
    "attribution",
    "choices",
    "conflict",
    "consistency",
    "correlation",
    "detached",
    "discrepancy_by_input",
    "discrepancy_sources",
    "evidence",
    "field",
    "filtering",
    "forecast",
    "forecast_pairs",
    "generations",
    "implausibility",
    "inputs",
    "log_likelihood",
    "observations",
    "outputs",
    "paths",
    "posterior",
    "reduction",
    "scaling",
    "sensitivity",
    "slices",
    "space_removed",
    "validation",
]
