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


def steep(a, b):
    return np.exp(8 * a * b - 3)


def skewed_mean(a, b):
    return np.exp(3 * a + b**2 / 2)


def skewed_variance(a, b):
    return skewed_mean(a, b) ** 2 * np.expm1(b**2)


def proportional(a, b, rng):
    return {"y": steep(a, b) * rng.normal(1, 0.05, np.shape(a))}


def lognormal(a, b, rng):
    return {"y": rng.lognormal(3 * a, b)}


def gaussian(a, b, rng):
    return {"y": rng.normal(skewed_mean(a, b), np.sqrt(skewed_variance(a, b)))}


def predictions(function, count):
    """At the test points, from each of ten designs with five replicates an input."""
    simulator = FunctionSimulator(function, SPACE, vectorised=True)
    for seed in range(10):
        inputs = SPACE.array(latin_hypercube(SPACE, count, seed)).repeat(5, axis=0)
        yield StochasticEmulator().fit(simulator.run(inputs, seed=seed)).predict(TEST)


@pytest.mark.parametrize("count", [20, 60])
@pytest.mark.parametrize(
    ("function", "truth"),
    [(proportional, steep), (gaussian, skewed_mean), (lognormal, skewed_mean)],
)
def test_the_mean_is_covered_where_the_noise_varies(function, truth, count):
    errors = [
        (each.means[:, 0] - truth(*TEST.T)) / np.sqrt(each.reducible[:, 0])
        for each in predictions(function, count)
    ]
    assert np.mean(np.abs(errors) < 3) > 0.95


@pytest.mark.parametrize("function", [gaussian, lognormal])
def test_doubt_about_the_scatter_does_not_make_it_enormous(function):
    for each in predictions(function, 20):
        assert np.median((each.variances - each.reducible)[:, 0] / skewed_variance(*TEST.T)) < 4


@pytest.mark.parametrize("seed", range(10))
def test_a_steep_noisy_simulator_keeps_its_matches(seed):
    points = np.random.default_rng(1).random((100_000, 2))
    means = steep(*points.T)
    matches = points[np.abs(means - 90) <= 3 * np.hypot(1, 0.05 * means)]
    simulator = FunctionSimulator(proportional, SPACE, vectorised=True)
    study = HistoryMatch(waves=2).run(Study(simulator, Observations({"y": 90}, 1), seed=seed))
    assert study.region.contains(matches).mean() > 0.9


def test_means_of_replicates_show_an_error_that_single_runs_hide():
    fitted = StochasticEmulator().fit(unequal_runs(0), "y")
    inputs = TEST[:40].repeat(50, axis=0)
    noise = np.random.default_rng(1).normal(size=len(inputs))
    right, wrong = (
        diagnose(
            fitted,
            Runs.from_data(
                SPACE,
                SPACE.columns(inputs) | {"y": mean(*inputs.T) + sd(*inputs.T) * (noise + bias)},
            ),
        )
        for bias in (0, 0.8)
    )
    assert right.within(3, means=True) > 0.97
    assert right.to_dataset()["means_p_value"] > 0.01
    assert wrong.within(3) > 0.97
    assert wrong.within(3, means=True) < 0.8
    assert wrong.to_dataset()["means_p_value"] < 1e-6
