import numpy as np
import pandas as pd
import pytest

from discframe import (
    HistoryMatch,
    Observations,
    ParameterSpace,
    ReplicateMean,
    ReplicateVariance,
    Runs,
    StochasticEmulator,
    Study,
    diagnose,
    latin_hypercube,
)
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace({"a": (0, 1), "b": (0, 1)})
TEST = np.random.default_rng(0).random((500, 2))


def mean(a, b):
    return 3 * np.sin(3 * a) + b


def sd(a, b):
    return 0.1 * np.exp(2 * b)


SIMULATOR = FunctionSimulator(
    lambda a, b, rng: {"y": rng.normal(mean(a, b), sd(a, b))}, SPACE, vectorised=True
)


def unequal_runs(seed):
    replicates = np.random.default_rng(seed).choice([1, 2, 5, 20], 40)
    runs = SIMULATOR.run(
        SPACE.array(latin_hypercube(SPACE, 40, seed)).repeat(replicates, axis=0), seed=seed
    )
    return runs.derive(ReplicateMean("y"), ReplicateVariance("y"))


def test_mean_and_variance_are_covered_over_repeated_designs():
    covered, scatter = [], []
    for seed in range(12):
        predicted = StochasticEmulator().fit(unequal_runs(seed)).predict(TEST)
        truths = {"y_mean": mean(*TEST.T), "y_variance": sd(*TEST.T) ** 2}
        covered.append(
            [
                np.mean(np.abs(predicted.mean[name] - truth) < 2 * predicted.sd[name])
                for name, truth in truths.items()
            ]
        )
        scatter.append(
            np.median(np.sqrt(predicted.variance["y"] - predicted.variance["y_mean"]) / sd(*TEST.T))
        )
        assert predicted.sd["y_mean"].median() < 0.15
    assert (np.mean(covered, axis=0) > 0.9).all()
    assert np.mean(scatter) == pytest.approx(1, abs=0.08)


def test_single_runs_are_predicted_with_their_scatter():
    fitted = StochasticEmulator().fit(unequal_runs(0), "y")
    assert 0.92 < diagnose(fitted, SIMULATOR.run(TEST, seed=9)).within(2) < 0.985
    assert 0.92 < diagnose(fitted).within(2) < 0.99


def test_targets_may_be_on_the_mean_and_the_variance():
    targets = Observations(
        {"y_mean": mean(0.2, 0.7), "y_variance": sd(0.2, 0.7) ** 2},
        {"y_mean": 0.02, "y_variance": 0.01},
    )
    study = Study(SIMULATOR, targets, derived=[ReplicateMean("y"), ReplicateVariance("y")])
    region = HistoryMatch(replicates=30, waves=3).run(study).region
    kept = region.contains({"a": [0.2, 0.4, 0.32], "b": [0.7, 0.7, 0.2]})
    assert kept.tolist() == [True, False, False]


def test_a_single_observed_run_is_allowed_the_simulators_scatter():
    region = (
        HistoryMatch(waves=2)
        .run(Study(SIMULATOR, Observations({"y": mean(0.1, 0.9) + 1}, 0.01)))
        .region
    )
    assert region.contains({"a": [0.1, 0.2], "b": [0.9, 0.0]}).tolist() == [True, False]


@pytest.mark.parametrize(("sample", "inputs"), [("BirthDeath", 2), ("SIR_stochastic", 3)])
def test_hmers_stochastic_samples_are_covered(data, sample, inputs):
    tables = [
        pd.read_csv(data / f"hmer/{sample}_{part}.csv") for part in ("training", "validation")
    ]
    both = pd.concat(tables).iloc[:, :inputs]
    space = ParameterSpace({name: (both[name].min(), both[name].max()) for name in both})
    training, validation = (Runs.from_data(space, table) for table in tables)
    assert diagnose(StochasticEmulator().fit(training), validation).within(3) > 0.97
