"""Ready perturbations, after section 3(a) of the paper."""

from discframe.discrepancy.perturbations.combining import (
    Combined,
    Mixture,
    Scaled,
    as_perturbations,
)
from discframe.discrepancy.perturbations.conditions import Forcing, InitialCondition
from discframe.discrepancy.perturbations.dynamics import (
    SolverResolution,
    SolverTolerance,
    StateNoise,
)
from discframe.discrepancy.perturbations.fixed import Alternatives, FixedParameter
from discframe.discrepancy.perturbations.subgroups import Subgroups
from discframe.discrepancy.perturbations.truncated import TruncatedModes
from discframe.discrepancy.perturbations.varying import SpaceVarying, TimeVarying

__all__ = [
    "Alternatives",
    "Combined",
    "FixedParameter",
    "Forcing",
    "InitialCondition",
    "Mixture",
    "Scaled",
    "SolverResolution",
    "SolverTolerance",
    "SpaceVarying",
    "StateNoise",
    "Subgroups",
    "TimeVarying",
    "TruncatedModes",
    "as_perturbations",
]
