"""Field emulation beside its peers, its memory, and what it finds in a climate ensemble."""

import logging
import os
import resource
from pathlib import Path
from time import process_time

import numpy as np
import pandas as pd
import xarray as xr

from benchmarks import fidelity, peers, reduction
from benchmarks.peers.timing import timed
from benchmarks.workers import each
from discframe import (
    Calibration,
    ExternalDiscrepancy,
    FieldEmulator,
    HistoryMatch,
    Observations,
    ParameterSpace,
    Runs,
    Study,
    latin_hypercube,
)
from discframe.examples import carbon

PEERS = ("PCA", "PCGP", "PCGPwM")
SENSITIVITY = "Climate Sensitivity"

# UVic has no weather: El Niño and the like last a few years, and errors in its forcing, decades.
CLIMATE = ExternalDiscrepancy(0.1, lengths={"year": 2}, smoothness=0.5) + ExternalDiscrepancy(
    0.1, lengths={"year": 30}
)


def measure(quick):
    """Every figure. The worst data set gives the headline ones."""
    peers.interpreter("surmise")
    data = os.environ.get("DISCFRAME_TEST_DATA")
    jobs = {"darcy": (_darcy, quick), "memory": (_memory, 700 if quick else 1000)}
    if data:
        jobs |= {"uvic": (_uvic, Path(data)), "sensitivity": (_sensitivity, Path(data))}
    else:
        print("DISCFRAME_TEST_DATA is not set, so the figures for UVic are left out.")
    done = dict(zip(jobs, each(_call, jobs.values()), strict=True))
    tables = {name: done.pop(name) for name in ("darcy", "uvic") if name in done}
    print(pd.concat(tables).to_string(float_format="{:.3g}".format))
    for name, found in done.items():
        print(f"\n{name}: {found}")
    ours = pd.DataFrame({name: _against_the_best(table) for name, table in tables.items()}).T
    return {
        "coverage": ours["coverage"].iloc[(ours["coverage"] - 0.95).abs().argmax()],
        "error_ratio": ours["error_ratio"].max(),
        "fit_speedup": ours["fit_speedup"].min(),
        **ours.to_dict("index"),
        **done,
        "reduction": reduction.figures(quick),
        "fidelity": fidelity.figures(quick),
    }


def _call(function, *arguments):
    logging.disable(logging.WARNING)
    return function(*arguments)


def _against_the_best(table):
    """Our figures beside those of the most accurate peer, and of the quickest."""
    ours, others = table.loc["discframe"], table.drop("discframe")
    best = others.loc[others["error"].idxmin()]
    return pd.Series(
        {
            "coverage": ours["coverage"],
            "error_ratio": ours["error"] / best["error"],
            "fit_speedup": best["fit"] / ours["fit"],
            "fit_speedup_over_quickest": others["fit"].min() / ours["fit"],
        }
    ).round(4)


def _compare(train, test):
    """Each emulator's error, in units of each variable's sd, its coverage and its time to fit."""
    fitted, seconds = timed(lambda: FieldEmulator().fit(train))
    predicted, values = fitted.predict(test.inputs), train.output_array
    variables = [cells.ravel() for cells in train.layout.grid.cells.values()]
    # The peers get each variable in units that make all count equally, as they do for us.
    unit = np.concatenate(
        [np.full(len(at), values[:, at].var(axis=0).sum() ** 0.5) for at in variables]
    )
    varies = np.ptp(values, axis=0) > 0
    task = {
        "inputs": train.space.to_unit(train.input_array),
        "test": train.space.to_unit(test.input_array),
        "values": (values / unit)[:, varies],
        "rank": fitted.rank,
    }
    sd = np.sqrt(predicted.variances)
    ours = {
        "mean": (predicted.means / unit)[:, varies],
        "sd": (sd / unit)[:, varies],
        "fit": seconds,
    }
    answers = {"discframe": ours} | {
        method: peers.run("surmise", {**task, "method": method}, "field_peers.py")
        for method in PEERS
    }
    rows = {}
    for name, answer in answers.items():
        errors = answer["mean"] - (test.output_array / unit)[:, varies]
        rows[name] = {
            "error": np.sqrt((errors**2).mean(axis=0).sum() / len(variables)),
            "coverage": np.mean(np.abs(errors) <= 1.96 * answer["sd"]),
            "fit": float(answer["fit"]),
        }
    return pd.DataFrame(rows).T.assign(
        rank=pd.Series({"discframe": fitted.rank, "PCA": fitted.rank})
    )


def _darcy(quick):
    simulator = carbon.simulator(30 if quick else 100, 8 if quick else None)
    test = Study(simulator).region.sample(100, 1, prior=True)
    return _compare(simulator.run(carbon.design(simulator.space)), simulator.run(test))


def _uvic_runs(data):
    inputs = pd.read_csv(data / "uvic_escm/inputs.csv", index_col="run")
    outputs = pd.read_csv(data / "uvic_escm/outputs.csv", index_col="year")[inputs.index]
    space = ParameterSpace({name: (each.min(), each.max()) for name, each in inputs.items()})
    both = inputs.to_xarray().assign(temperature=xr.DataArray(outputs, dims=("year", "run")))
    return Runs.from_data(space, both)


def _uvic(data, count=150):
    runs = _uvic_runs(data)
    order = np.random.default_rng(0).permutation(len(runs))
    return _compare(runs.take(order[:count]), runs.take(order[count:]))


def _sensitivity(data):
    """The climate sensitivities that the observed warming leaves, and their posterior."""
    runs = _uvic_runs(data)
    record = pd.read_csv(data / "global_temperature/annual.csv", index_col="year")["anomaly_c"]
    record = (record - record.loc[1850:1899].mean()).loc[runs.outputs["year"]].to_xarray()
    error = xr.where(record["year"] < 1950, 0.08, 0.04)
    start, found = Study(None, Observations({"temperature": record}, error), runs=runs), {}
    for name, discrepancy in {"without": None, "with": CLIMATE}.items():
        study = HistoryMatch(discrepancy, emulator=FieldEmulator()).run(start)
        figures = {
            "volume": study.region.volume,
            "unrepresented": study.results.get("unrepresented", 0),
        }
        if study.region.volume:
            kept = study.region.sample(5000)[SENSITIVITY]
            figures |= {"least": kept.min(), "greatest": kept.max()}
        # If nothing matches, this is what a calibration that did not look would claim.
        calibration = Calibration(discrepancy, emulator=FieldEmulator())
        posterior = calibration.run(study if study.region.volume else start).posterior
        figures |= posterior.summary.loc[SENSITIVITY, ["lower", "median", "upper"]].to_dict()
        found[f"{name}_discrepancy"] = {
            key: round(float(value), 3) for key, value in figures.items()
        }
    return found


def _memory(side, count=200):
    """Fit and match a moving plume on side x side cells, all of them observed."""
    space = ParameterSpace({"east": (0.3, 0.7), "north": (0.3, 0.7), "width": (0.15, 0.3)})
    axis, truth = np.linspace(0, 1, side), {"east": 0.45, "north": 0.6, "width": 0.2}

    def plume(east, north, width):
        return np.outer(*(np.exp(-(((axis - at) / width) ** 2)) for at in (north, east)))

    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    data, values = latin_hypercube(space, count).rename(point="run"), np.empty((count, side, side))
    for row, inputs in enumerate(space.array(data)):
        values[row] = plume(*inputs)
    coords, size = {"y": axis, "x": axis}, values.nbytes
    runs = Runs.from_data(
        space, data.assign(plume=(("run", *coords), values)).assign_coords(coords)
    )
    del values
    noisy = plume(**truth) + np.random.default_rng(0).normal(0, 0.1, (side, side))
    seen, start = Observations({"plume": xr.DataArray(noisy, coords)}, 0.1), process_time()
    fitted = FieldEmulator().fit(runs)
    middle = process_time()
    region = HistoryMatch(emulator=FieldEmulator()).run(Study(None, seen, runs=runs)).region
    peak = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
    return {
        "outputs": side**2,
        "peak_over_data": round(peak / size, 2),
        "rank": fitted.rank,
        "fit_seconds": round(middle - start, 1),
        "match_seconds": round(process_time() - middle, 1),
        "volume": float(f"{region.volume:.2g}"),
        "keeps_the_truth": bool(region.contains(truth)[0]),
    }
