"""Whether forecasts hold, over many synthetic worlds and some that were not made to order."""

import logging
import warnings
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
from attrs import evolve
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from benchmarks import unstated
from benchmarks.workers import each
from benchmarks.worlds import CAUTIOUS, EXTERNAL, models, workflow
from discframe import (
    Calibration,
    Combined,
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    Forecast,
    HistoryMatch,
    Study,
    latin_hypercube,
    score_forecast,
)
from discframe.analysis.rehearsal import rehearsed
from discframe.core.implausibility import Misfit
from discframe.examples import predator_prey

MODES = ("direct", "emulated")
RIVALS = {"no_discrepancy": ExternalDiscrepancy(), "flat_15": CAUTIOUS}
BUDGET = 1200


def measure(quick):
    """Forecast each world of each model, with and without emulators, and summarise."""
    count, batch = (40, 40) if quick else (200, 20)
    cases = list(product(models(), MODES, range(0, count, batch)))
    jobs = [(_worlds, name, mode, range(at, at + batch), quick) for name, mode, at in cases]
    others = [
        (_budgets, range(1 if quick else 10)),
        (_regressions, count, 10_000 if quick else 200_000),
        *unstated.jobs(quick),
    ]
    done = each(_quietly, jobs + others)
    worlds = pd.DataFrame([world for batch in done[: len(jobs)] for world in batch])
    worlds = worlds.merge(done[len(jobs) + 1])
    table = worlds.groupby(["model", "mode"], sort=False).apply(_summary)
    print(table.T.to_string(float_format="{:.3g}".format, na_rep=""))
    errors = done[len(jobs)]
    print(f"\nMedian error of the sd from {BUDGET} runs, in each world: {np.round(errors, 3)}")

    def furthest(column):
        return table[column].loc[(table[column] - 0.95).abs().idxmax()]

    figures = {
        "worlds": count,
        "coverage": furthest("coverage"),
        **{f"coverage_{name}": furthest(f"coverage_{name}") for name in RIVALS},
        "rmse_ratio": table["rmse_ratio"].max(),
        "rank_distance": table["rank_distance"].max(),
        "rank_p_value": min(table["rank_p_value"].min() * len(table), 1.0),
        "budget_sd_error": max(errors),
    }
    figures = {name: round(float(value), 4) for name, value in figures.items()}
    by_model = {" ".join(key): row.dropna().round(4).to_dict() for key, row in table.iterrows()}
    return {**figures, "models": by_model, **unstated.report(done[len(jobs) + 2 :])}


def _quietly(function, *arguments):
    logging.disable(logging.WARNING)
    return function(*arguments)


def _summary(worlds):
    found = worlds.dropna(subset="error")
    ranks = np.stack(found["ranks"])
    tests = [stats.kstest(column, "uniform") for column in ranks.T]
    return pd.Series(
        {
            **worlds.filter(like="coverage").mean(),
            "coverage_se": worlds["coverage"].sem(),
            "rmse_ratio": np.sqrt(found["error"].mean() / found["naive_error"].mean()),
            "rmse_ratio_one_input": np.sqrt(
                found["error"].mean() / found["one_input_error"].mean()
            ),
            "rank_distance": max(test.statistic for test in tests),
            "rank_p_value": min(min(test.pvalue for test in tests) * len(tests), 1),
            "regression_ratio": np.sqrt(found["regression"].mean() / found["naive_error"].mean()),
            "flagged": found["flagged"].mean(),
            "power": found["power"].median(),
            "empty": 1 - len(found) / len(worlds),
            "runs": found["runs"].median(),
        }
    )


def _worlds(name, mode, seeds, quick):
    model = models()[name].slow() if mode == "emulated" else models()[name]
    judge = _shared_study if quick else _own_study
    return [{"model": name, "mode": mode, "seed": seed, **judge(model, seed)} for seed in seeds]


def _figures(forecast, naive, future, consistency):
    real = future.moments.means[0]
    return {
        "coverage": score_forecast(forecast, future)["coverage"],
        "error": np.mean((forecast.means - real) ** 2),
        "naive_error": np.mean((np.nanmean(naive, axis=0) - real) ** 2),
        "one_input_error": np.nanmean((naive - real) ** 2),
        "flagged": float(not consistency.consistent),
    }


def _own_study(model, seed):
    """The whole workflow for one world, with every default."""
    truth, seen, future = model.world(seed)
    cautious = HistoryMatch(CAUTIOUS).run(Study(model.simulator, seen, seed=seed))
    study = workflow(model.perturbations).run(cautious)
    if not study.region.volume:
        return {"coverage": 0.0}
    study = Forecast(model.outputs).run(study)
    naive = Forecast(model.outputs, weighting="equal").run(study).forecast.simulated
    figures = _figures(study.forecast, naive.means, future, study.results["consistency"])
    figures["power"] = study.results.get("likelihood_power", 1.0)
    if model.simulator.fast:
        inputs = study.space.array(study.forecast.inputs)
        return {**figures, "ranks": study.forecast.weights @ (inputs < truth), "runs": np.nan}
    for name, rival in RIVALS.items():
        forecast = Forecast(model.outputs, discrepancy=rival).run(study).forecast
        figures[f"coverage_{name}"] = score_forecast(forecast, future)["coverage"]
    ranks = (Calibration().run(study).posterior.input_array < truth).mean(axis=0)
    runs = len(study.runs) + sum(map(len, study.experiments.values()))
    return {**figures, "ranks": ranks, "runs": runs}


@cache
def _assessed(name, fast):
    """A model's discrepancy and emulators over its whole space, and reality at many inputs."""
    model = models()[name] if fast else models()[name].slow()
    study = Study(model.simulator).simulate(latin_hypercube(model.simulator.space, 150))
    study = DiscrepancyAssessment(model.perturbations, EXTERNAL, budget=20_000).run(study)
    reality = Forecast().reality(study)
    inputs = study.space.array(study.region.sample(4000))
    return study, reality, reality.at(inputs, study.layout.select(model.past_and_future))


def _shared_study(model, seed):
    """The same figures more quickly: all worlds share one assessment, and no region is cut."""
    truth, seen, future = model.world(seed)
    study, reality, (simulated, real) = _assessed(model.name, model.simulator.fast)
    wanted, study = study.layout.select(model.outputs), study.replace(seed=seed)

    def forecast_with(discrepancy):
        believed = rehearsed(evolve(reality, observations=seen, discrepancy=discrepancy))
        inputs, weights = Forecast().weighted_inputs(study, believed)
        return believed, inputs, believed.forecast(inputs, weights, wanted)

    believed, inputs, forecast = forecast_with(reality.discrepancy)
    worst = Misfit.of(real.select(seen.layout), seen).implausibility.max(axis=1)
    naive = simulated.select(wanted).means[worst <= max(3, worst.min())]
    figures = _figures(forecast, naive, future, believed.consistency(inputs, forecast.weights))
    figures["power"] = believed.power
    for name, rival in () if model.simulator.fast or seed % 5 else RIVALS.items():
        figures[f"coverage_{name}"] = score_forecast(forecast_with(rival)[2], future)["coverage"]
    return {**figures, "ranks": forecast.weights @ (inputs < truth), "runs": np.nan}


def _regressions(count, examples):
    """How well a neural network forecasts the same worlds, given many others whole.

    It needs no Gaussian assumption and no emulator, so it shows roughly what can be known.
    """
    rows = []
    for name, model in models().items():
        past, future = model.many_worlds(examples)
        squash = FunctionTransformer(lambda z, error=model.error: np.arcsinh(z / (6 * error)))
        network = MLPRegressor(
            hidden_layer_sizes=(96, 96), batch_size=400, max_iter=30, random_state=0
        )
        steps = make_pipeline(squash, PCA(), StandardScaler(), network)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = TransformedTargetRegressor(steps, transformer=StandardScaler()).fit(
                past, future
            )
        for seed in range(count):
            _, seen, real = model.world(seed)
            error = np.mean((fitted.predict(seen.moments.means) - real.moments.means) ** 2)
            rows.append({"model": name, "seed": seed, "regression": error})
    return pd.DataFrame(rows)


def _budgets(seeds):
    return [_budget_error(seed) for seed in seeds]


def _budget_error(seed, inputs=16, draws=2500):
    """On the paper's example, the median error of the sds at inputs that were not assessed."""
    simulator, sources = predator_prey.simulator(), predator_prey.perturbations()
    start = Study(simulator, predator_prey.World.gillespie(seed).past, seed=seed)
    cautious = HistoryMatch(CAUTIOUS).run(start)
    study = DiscrepancyAssessment(sources, EXTERNAL, budget=BUDGET).run(cautious)
    assert (
        len(study.runs) - len(cautious.runs) + sum(map(len, study.experiments.values())) <= BUDGET
    )
    points = study.space.array(study.region.sample(inputs, seed + 1))
    changes = Combined(sources).sample(simulator, inputs * draws, seed)
    runs = simulator.run(points.repeat(draws, axis=0), changes).output_array
    reference = runs.reshape(inputs, draws, -1).std(axis=1, ddof=1)
    found = np.sqrt(study.discrepancy.internal.moments(points).variances)
    return float(np.median(np.abs(found / reference - 1)))
