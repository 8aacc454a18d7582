"""An SEIR epidemic in a town of 100,000, with distancing that may start on day 35."""

from collections.abc import Mapping

import numpy as np
from scipy import stats

from discframe.core.arrays import Array
from discframe.core.perturbation import Perturbation
from discframe.core.space import ParameterSpace
from discframe.discrepancy.perturbations import InitialCondition, TimeVarying
from discframe_adapters import ODESimulator

POPULATION = 100_000
PRESENT = 35.0
DAYS = np.arange(0, 141, 3.5)
RANGES = {"reproduction": (1.8, 3.2), "latent_days": (2.0, 5.0), "infectious_days": (3.0, 7.0)}

_PHASING_DAYS = 4.0


def seir(
    time: Array,
    state: Array,
    reproduction: Array,
    latent_days: Array,
    infectious_days: Array,
    distancing: Array | float = 0.0,
) -> tuple[Array, Array, Array]:
    """The daily change in the susceptible, the exposed and the infectious.

    ``distancing`` is the share of contacts that is given up after the present.
    """
    susceptible, exposed, infectious = state
    uptake = 1 - np.exp(-((np.maximum(time - PRESENT, 0) / _PHASING_DAYS) ** 2))
    contacts = reproduction / infectious_days * (1 - distancing * uptake)
    infections, onsets = contacts * susceptible * infectious / POPULATION, exposed / latent_days
    return -infections, infections - onsets, onsets - infectious / infectious_days


def simulator(ranges: Mapping[str, tuple[float, float]] = RANGES) -> ODESimulator:
    """The model, from 40 exposed and 20 infectious. ``ranges`` may add ``distancing``."""
    start = {"susceptible": POPULATION - 60, "exposed": 40, "infectious": 20}
    # Distancing sets in smoothly, so there is no pulse for a long step to miss.
    return ODESimulator(seir, ParameterSpace(ranges), start, DAYS, rtol=1e-6, max_step=7)


def perturbations() -> list[Perturbation]:
    """Contacts that drift by 5% over some three weeks, and a start known to 20%."""
    return [
        TimeVarying("reproduction", relative_sd=0.05, timescale=20),
        InitialCondition("exposed", factor=stats.lognorm(0.2)),
    ]
