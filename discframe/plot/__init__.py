"""Plots of any study, each returned as a matplotlib Figure.

pyplot holds each figure, so that ``pyplot.show`` and notebooks display it. A program that makes
many should close them, or make them inside :func:`detached`. In a notebook, assign the figure or
end the line with a semicolon, or it will be shown twice.
"""

from discframe.plot.calibration.consistency import consistency
from discframe.plot.calibration.generations import generations
from discframe.plot.calibration.log_likelihood import log_likelihood
from discframe.plot.calibration.posterior import posterior
from discframe.plot.calibration.reduction import reduction
from discframe.plot.discrepancy.attribution import attribution
from discframe.plot.discrepancy.correlation import correlation
from discframe.plot.discrepancy.sizes import discrepancy_by_input, discrepancy_sources
from discframe.plot.drawing.sheet import detached
from discframe.plot.emulation.main_effects import main_effects
from discframe.plot.emulation.sensitivity import sensitivity
from discframe.plot.emulation.slices import slices
from discframe.plot.emulation.validation import validation
from discframe.plot.fields import field
from discframe.plot.forecasting.adjustment import adjustment, forecast_pairs
from discframe.plot.forecasting.choices import choices
from discframe.plot.forecasting.forecast import forecast
from discframe.plot.forecasting.risk import risk
from discframe.plot.forecasting.scaling import scaling
from discframe.plot.matching.conflict import conflict
from discframe.plot.matching.implausibility import implausibility
from discframe.plot.matching.inputs import inputs
from discframe.plot.matching.observations import observations
from discframe.plot.matching.outputs import outputs
from discframe.plot.matching.space_removed import space_removed
from discframe.plot.statespace.evidence import evidence
from discframe.plot.statespace.filtering import filtering
from discframe.plot.statespace.paths import paths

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
    "main_effects",
    "observations",
    "outputs",
    "paths",
    "posterior",
    "reduction",
    "risk",
    "scaling",
    "sensitivity",
    "slices",
    "space_removed",
    "validation",
]
