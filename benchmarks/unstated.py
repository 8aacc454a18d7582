"""Forecasts of worlds that the stated perturbations do not contain."""

import os
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from attrs import evolve
from scipy import stats

from benchmarks.worlds import CAUTIOUS, workflow
from discframe import (
    ExternalDiscrepancy,
    Forecast,
    HistoryMatch,
    InitialCondition,
    Observations,
    ParameterSpace,
    StateNoise,
    Study,
    TimeVarying,
    score_forecast,
)
from discframe.examples import predator_prey
from discframe_adapters import ODESimulator

BOYS = 763

# Births and deaths balance over a cycle, so a count's variance grows at twice its own rate.
DEMOGRAPHIC_NOISE = [
    StateNoise("prey", sd=np.sqrt(2 * predator_prey.TRUE_INPUT["birth"]), power=0.5),
    StateNoise("predator", sd=np.sqrt(2 * predator_prey.TRUE_INPUT["death"]), power=0.5),
]


def jobs(quick):
    """Each is a function and its arguments, and returns rows of figures."""
    found = [(_gillespie, sd, range(1 if quick else 20)) for sd in (0.05, 0.01)]
    if "DISCFRAME_TEST_DATA" in os.environ:
        return [*found, (_influenza, (8,) if quick else (6, 8, 10))]
    print("DISCFRAME_TEST_DATA is not set, so the influenza figures are left out.")
    return found


def report(done):
    """Print the jobs' results, and return them by case."""
    rows = pd.DataFrame([row for job in done for row in job])
    table = rows.groupby("case", sort=False).mean()
    print(f"\n{table.to_string(float_format='{:.3g}'.format, na_rep='')}")
    return {case: row.dropna().round(4).to_dict() for case, row in table.iterrows()}


def _scores(case, study, future, discrepancy=None):
    if not study.region.volume:
        return {"case": case, "empty": 1.0}
    study = Forecast(future.layout, discrepancy=discrepancy).run(study)
    flagged = float(not study.results["consistency"].consistent)
    return {"case": case, **score_forecast(study.forecast, future), "flagged": flagged, "empty": 0}


def _gillespie(amplitude_sd, seeds):
    simulator = evolve(predator_prey.simulator(), times=predator_prey.TIMES[::5], fast=False)
    rows = []
    for seed, noisy in product(seeds, (False, True)):
        world = predator_prey.World.gillespie(seed)
        sources = predator_prey.perturbations(amplitude_sd) + DEMOGRAPHIC_NOISE * noisy
        cautious = HistoryMatch(CAUTIOUS).run(Study(simulator, world.past, seed=seed))
        future = Observations(world.truth.isel(time=slice(110, None, 10)), 0)
        case = f"gillespie, sd of c {amplitude_sd}, {'with' if noisy else 'no'} state noise"
        rows.append(_scores(case, workflow(sources).run(cautious), future))
    return rows


def _sir(time, state, contact, recovery):
    infections = contact * state[0] * state[1] / BOYS
    return -infections, infections - recovery * state[1]


def _influenza(known_days):
    """An SIR model of the boys in bed, from the first days' counts."""
    (file,) = Path(os.environ["DISCFRAME_TEST_DATA"], "flu_1978").glob("*.csv")
    counts = pd.read_csv(file)["in_bed"].to_numpy(float)
    counts = xr.DataArray(counts, {"time": np.arange(1.0, len(counts) + 1)}, name="in_bed")
    space = ParameterSpace({"contact": (1, 3), "recovery": (0.2, 0.8), "first": (0.2, 3)})
    simulator = ODESimulator(
        _sir, space, {"well": BOYS - 1, "in_bed": "first"}, counts.time, start=0, rtol=1e-6
    )
    sources = [
        TimeVarying(["contact", "recovery"], relative_sd=0.15, timescale=4),
        InitialCondition("well", factor=stats.uniform(0.8, 0.2)),
        StateNoise("in_bed", sd=1.0, power=0.5),
    ]
    rows = []
    for days in known_days:
        seen, future = Observations(counts[:days], 5), Observations(counts[days:], 5)
        cautious = HistoryMatch(CAUTIOUS).run(Study(simulator, seen))
        study, case = workflow(sources).run(cautious), f"influenza from {days} days"
        rows += [
            _scores(f"{case}, no discrepancy", study, future, ExternalDiscrepancy()),
            _scores(f"{case}, flat 15%", study, future, CAUTIOUS),
            _scores(f"{case}, assessed", study, future),
        ]
    return rows
