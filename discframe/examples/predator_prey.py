"""The Lotka-Volterra model and synthetic world of Goldstein, Vernon and Cumming (2025), section 7.

The paper leaves out the true input, the observation times and the error of an observed peak's
time, so those are choices of ours. It prints the least predation rate as 3.1e-5; 3.1e-4 makes
that range ±30% like the others, and keeps about as many runs as the paper reports.
"""

from collections.abc import Iterator
from itertools import chain
from math import inf

import numpy as np
import xarray as xr
from attrs import frozen
from scipy import stats

from discframe.core.arrays import Array
from discframe.core.observations import Observations
from discframe.core.peaks import Peak
from discframe.core.perturbation import Perturbation
from discframe.core.seeds import generator
from discframe.core.space import ParameterSpace
from discframe.discrepancy.perturbations import Combined, InitialCondition, TimeVarying
from discframe_adapters import ODESimulator

SPACE = ParameterSpace({"birth": (0.7, 1.3), "predation": (3.1e-4, 5.7e-4), "death": (1.3, 2.3)})
TRUE_INPUT = {"birth": 1.0, "predation": 4.4e-4, "death": 1.8}
SPECIES = ("prey", "predator")
TIMES = np.linspace(0, 10, 201)
PRESENT = 5.0
COUNT_ERROR = 50.0
PEAK_TIME_ERROR = 0.025
PRINTED_AMPLITUDE_SD = 0.05

PEAKS = tuple(Peak(species, number) for number in (1, 2) for species in SPECIES)


def peak_names(number: int) -> list[str]:
    """The names of the time and size of each species' first or second peak."""
    return [f"{species}_peak{number}_{part}" for species in SPECIES for part in ("time", "size")]


def lotka_volterra(
    time: Array, state: Array, birth: Array, predation: Array, death: Array
) -> tuple[Array, Array]:
    """The rates of change of prey and predators, (7.1)."""
    prey, predator = state
    eaten = predation * prey * predator
    return birth * prey - eaten, eaten - death * predator


def simulator() -> ODESimulator:
    """The model, from 2,000 prey and 800 predators."""
    return ODESimulator(lotka_volterra, SPACE, {"prey": 2000, "predator": 800}, TIMES)


@frozen
class Seasons:
    """(7.4): g(t) = 1 + c sin(2 pi (t - a) b / 10), with a, b and c drawn for each run."""

    amplitude_sd: float = PRINTED_AMPLITUDE_SD

    def __call__(self, times: Array, count: int, rng: np.random.Generator) -> Array:
        """Draw g, as (count, times)."""
        centre, cycles = rng.uniform(4.5, 5.5, (count, 1)), rng.uniform(0.6, 0.9, (count, 1))
        amplitude = rng.normal(0.02, self.amplitude_sd, (count, 1))
        return 1 + amplitude * np.sin(2 * np.pi * (times - centre) * cycles / 10)


def perturbations(amplitude_sd: float = PRINTED_AMPLITUDE_SD) -> list[Perturbation]:
    """The paper's two sources of internal discrepancy."""
    starts = [
        InitialCondition("prey", stats.norm(2000, 40)),
        InitialCondition("predator", stats.norm(800, 40)),
    ]
    return [
        Combined(starts, "initial conditions"),
        Combined([TimeVarying(SPACE.names, factor=Seasons(amplitude_sd))], "time-varying rates"),
    ]


@frozen(eq=False)
class World:
    """A reality that the model cannot reproduce, and noisy observations of it.

    Attributes:
        truth: The populations at ``TIMES``.
        peaks: The true time and size of each peak.
        past: The counts observed every 0.25 up to the present.
        future: The later counts, for comparison only.
        first_peaks: The observed first peaks.
    """

    truth: xr.Dataset
    peaks: xr.Dataset
    past: Observations
    future: Observations
    first_peaks: Observations

    @classmethod
    def gillespie(cls, seed: int) -> "World":
        """Whole animals, from (1910, 710), with all rates times 1 - ((t - 5)² / 25 - 0.5) / 10."""
        rng = generator(seed, "world")
        # A factor common to all rates only changes the clock, to the factor's integral.
        clock = 1.05 * TIMES - ((TIMES - 5) ** 3 + 125) / 750
        counts = np.array(list(_populations(1910, 710, clock, rng)), float)
        truth = xr.Dataset(
            {name: ("time", counts[:, i]) for i, name in enumerate(SPECIES)}, {"time": TIMES}
        )
        # The path is jagged, so its peaks are the highest points either side of the present.
        windows = {1: (None, PRESENT), 2: (PRESENT, None)}
        peaks = xr.merge(
            Peak(species, within=window, name=f"{species}_peak{number}").compute(truth)
            for number, window in windows.items()
            for species in SPECIES
        )
        seen = truth.isel(time=slice(None, None, 5)).map(
            lambda count: count + rng.normal(0, COUNT_ERROR, count.shape)
        )
        errors = {
            name: PEAK_TIME_ERROR if name.endswith("time") else COUNT_ERROR
            for name in peak_names(1)
        }
        first_peaks = {name: float(peaks[name]) + rng.normal(0, sd) for name, sd in errors.items()}
        return cls(
            truth,
            peaks,
            Observations(seen.sel(time=seen.time <= PRESENT), COUNT_ERROR),
            Observations(seen.sel(time=seen.time > PRESENT), COUNT_ERROR),
            Observations(first_peaks, errors),
        )


def _populations(
    prey: int, predators: int, times: Array, rng: np.random.Generator
) -> Iterator[tuple[int, int]]:
    """Gillespie's exact simulation: the populations at each of ``times``."""
    birth, predation, death = TRUE_INPUT.values()
    blocks = iter(
        lambda: zip(rng.exponential(size=8192).tolist(), rng.random(8192).tolist(), strict=True),
        None,
    )
    draws, now = chain.from_iterable(blocks), 0.0
    for time in times.tolist():
        for wait, choice in draws:
            births, meals = birth * prey, predation * prey * predators
            total = births + meals + death * predators
            now += wait / total if total else inf
            if now > time:
                break
            if choice * total < births:
                prey += 1
            elif choice * total < births + meals:
                prey, predators = prey - 1, predators + 1
            else:
                predators -= 1
        now = time  # waiting has no memory, so the unfinished wait can be drawn afresh
        yield prey, predators
