"""History matching with default settings: yield, loss, scale, and real ensembles.

Yield is the share of proposed inputs whose true outputs all lie within three sd of their targets.
Lost is the share of a problem's known matches that the region has ruled out.
"""

import os
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.problems import Problem
from benchmarks.workers import each
from discframe import (
    HistoryMatch,
    Observations,
    ParameterSpace,
    StochasticEmulator,
    Study,
    diagnose,
    validate,
)
from discframe.tables import read_runs, read_targets
from discframe_adapters import FunctionSimulator

BUDGETS = (180, 270)
OTHER_PROBLEMS = ("wide", "catchment", "dosing")


def measure(quick):
    """Run every part, and print a table for each."""
    cases = [(name, seed) for name in OTHER_PROBLEMS for seed in range(1 if quick else 5)]
    cases += [("seirs9", seed) for seed in range(3 if quick else 5)]
    parts = [(screen_ten_million,), (match_a_thousand_outputs,)]
    if data := os.environ.get("DISCFRAME_TEST_DATA"):
        parts += [(jules, Path(data)), (stochastic_samples, Path(data))]
    results = each(_call, [(one_match, *case) for case in cases] + parts)

    matches = pd.DataFrame(results[: len(cases)], pd.MultiIndex.from_tuples(cases)).groupby(level=0)
    table = matches.median().assign(worst_lost=matches["lost"].max()).round(4)
    others = {
        name: round(float(value), 4)
        for part in results[len(cases) :]
        for name, value in part.items()
    }
    print(f"Medians over seeds:\n{table.to_string()}\n\n{pd.Series(others).to_string()}")
    if not data:
        print("The real ensembles are left out, since DISCFRAME_TEST_DATA is not set.")
    by_problem = {name: row.dropna().to_dict() for name, row in table.iterrows()}
    return {**by_problem.pop("seirs9"), **by_problem, **others}


def _call(function, *arguments):
    return function(*arguments)


def one_match(name, seed):
    """Match one problem wave by wave, and look at the region at each budget."""
    problem, match = Problem(name), HistoryMatch()
    simulator, matches = problem.simulator(), problem.runs("matches").inputs
    value, sd = problem.targets["value"].to_numpy(), problem.targets["sd"].to_numpy()
    study, figures, seconds = Study(simulator, problem.observations, seed=seed), {}, 0
    for budget in BUDGETS if name == "seirs9" else BUDGETS[-1:]:
        began = time.process_time()
        while left := budget - len(study.runs):
            study = match.tell(study, simulator.run(match.ask(study, min(match.size(study), left))))
        seconds += time.process_time() - began
        outputs = simulator.run(match.ask(study, 200)).output_array
        figures[f"yield_at_{budget}"] = (np.abs(outputs - value) <= 3 * sd).all(axis=1).mean()
    return {**figures, "lost": 1 - study.region.contains(matches).mean(), "seconds": seconds}


def _peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def screen_ten_million():
    """Judge 1e7 points, a million at a time, against seirs9 after a wave of 90 runs."""
    problem, rng = Problem("seirs9"), np.random.default_rng(0)
    region = (
        HistoryMatch().run(Study(None, problem.observations, runs=problem.runs("train"))).region
    )
    began = time.process_time()
    kept = sum(
        region.contains(problem.space.from_unit(rng.random((10**6, 9)))).sum() for _ in range(10)
    )
    return {
        "screen_1e7_seconds": time.process_time() - began,
        "screen_1e7_megabytes": _peak_megabytes(),
        "screen_1e7_over_volume": kept / 1e7 / region.volume,
    }


def match_a_thousand_outputs():
    """Match a noisy curve of 1,000 points, made by six inputs."""
    times, names = np.linspace(0, 1, 1000), ["height", "decay", "pitch", "phase", "trend", "onset"]

    def curve(**inputs):
        height, decay, pitch, phase, trend, onset = (inputs[name][:, None] for name in names)
        ringing = (
            (1 + height) * np.exp(-3 * decay * times) * np.cos((6 + 4 * pitch) * times + phase)
        )
        return {"y": ringing + trend * times + np.tanh(8 * (times - 0.5 - 0.4 * onset))}

    space, rng = ParameterSpace(dict.fromkeys(names, (0, 1))), np.random.default_rng(0)
    simulator = FunctionSimulator(curve, space, vectorised=True, coords={"time": times})
    truth = rng.uniform(0.2, 0.8, (1, 6))
    observed = Observations(
        simulator.run(truth).outputs.isel(run=0) + rng.normal(0, 0.05, 1000), 0.05
    )
    began = time.process_time()
    study = HistoryMatch().run(Study(simulator, observed))
    return {
        "outputs_1000_seconds": time.process_time() - began,
        "outputs_1000_megabytes": _peak_megabytes(),
        "outputs_1000_runs": len(study.runs),
        "outputs_1000_log10_volume": np.log10(study.region.volume),
        "outputs_1000_truth_kept": study.region.contains(truth)[0],
    }


def _spanning(table):
    """These files come with no ranges, so take those that the runs span."""
    return ParameterSpace({name: (column.min(), column.max()) for name, column in table.items()})


def jules(data):
    """Match the land model's ensemble, and judge each fifth of it by a match to the rest."""
    files = [data / "jules_es/inputs.csv", data / "jules_es/outputs.csv"]
    space = _spanning(pd.read_csv(files[0], index_col="run"))
    observations = read_targets(data / "jules_es/targets.csv").observations
    runs = read_runs(files, space, observations.layout.labels)
    began = time.process_time()
    region = HistoryMatch().run(Study(None, observations, runs=runs)).region
    figures = {
        "jules_seconds": time.process_time() - began,
        "jules_volume": region.volume,
        "jules_volume_standard": region.under("standard").volume,
    }
    errors, kept = [], []
    for fold in range(5):
        held = np.arange(len(runs)) % 5 == fold
        region = HistoryMatch().run(Study(None, observations, runs=runs.take(~held))).region
        found = validate(region.waves[0], runs.take(held))
        acceptable = found.diagnostics.runs.take(found.acceptable).inputs
        errors.append(np.abs(found.diagnostics.standardised_array))
        kept.append([region.under(rule).contains(acceptable) for rule in ("guarded", "standard")])
    guarded, standard = np.hstack(kept)
    return figures | {
        "jules_within_2_sd": np.mean(np.vstack(errors) <= 2),
        "jules_within_3_sd": np.mean(np.vstack(errors) <= 3),
        "jules_acceptable": len(guarded),
        "jules_acceptable_kept": guarded.mean(),
        "jules_acceptable_kept_standard": standard.mean(),
    }


def stochastic_samples(data):
    """Fit hmer's two stochastic training sets, and predict each run of its validation sets."""
    figures = {}
    for sample, inputs in (("BirthDeath", 2), ("SIR_stochastic", 3)):
        files = [data / f"hmer/{sample}_{part}.csv" for part in ("training", "validation")]
        space = _spanning(pd.concat(map(pd.read_csv, files)).iloc[:, :inputs])
        training, validation = (read_runs(file, space) for file in files)
        found = diagnose(StochasticEmulator().fit(training), validation)
        figures |= {f"{sample.lower()}_within_{sds}_sd": found.within(sds) for sds in (2, 3)}
    return figures
