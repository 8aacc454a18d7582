import numpy as np
import pytest
import xarray as xr
from scipy import stats

from discframe import (
    BayesLinearEmulator,
    Discrepancy,
    ExternalDiscrepancy,
    HistoryMatch,
    InputError,
    LowRankCorrelation,
    Observations,
    ParameterSpace,
    Study,
    Wave,
    latin_hypercube,
)
from discframe.core.implausibility import default_cutoff
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace(dict.fromkeys("abc", (-1, 1)))
POINTS = np.random.default_rng(0).uniform(-1, 1, (20_000, 3))
CORRELATION = 0.1 * np.eye(3) + 0.9
IDENTITY = FunctionSimulator(
    lambda **inputs: {name.upper(): x for name, x in inputs.items()},
    SPACE,
    vectorised=True,
    fast=True,
)
ZERO = Observations(dict.fromkeys("ABC", 0.0), 0.03)


class Together(Discrepancy):
    def reality(self, inputs, prediction):
        return prediction.plus(
            0, 0.2, LowRankCorrelation.from_matrix(CORRELATION).take(prediction.layout.cells)
        )


def region(observations=ZERO, discrepancy=None, **settings):
    return (
        HistoryMatch(discrepancy or Together(), runs=20, **settings)
        .run(Study(IDENTITY, observations))
        .region
    )


@pytest.mark.parametrize("nth", [1, 2, 3])
def test_the_nth_largest_miss_decides(nth):
    expected = np.sort(np.abs(POINTS), axis=1)[:, -nth] <= 3 * np.hypot(0.2, 0.03)
    np.testing.assert_array_equal(region(nth=nth).contains(POINTS), expected)


def test_the_multivariate_measure_uses_the_discrepancys_correlations():
    found, covariance = region(multivariate=True), 0.04 * CORRELATION + 0.03**2 * np.eye(3)
    squared = np.einsum("ij,ji->i", POINTS, np.linalg.solve(covariance, POINTS.T))
    np.testing.assert_allclose(
        found.waves[0].multivariate_implausibility(POINTS), squared, rtol=1e-6
    )
    np.testing.assert_array_equal(
        found.contains(POINTS), squared <= stats.chi2(3).isf(2 * stats.norm.sf(3))
    )
    assert found.volume < region().volume


def test_intervals_are_judged_one_by_one_in_a_multivariate_match():
    targets = Observations.between({"A": 0, "B": 0, "C": 0.9}, {"A": 0, "B": 0})
    kept = region(targets, multivariate=True).contains(
        {"a": [0.3, 0.3, 0.3], "b": [0.3, 0.3, -0.3], "c": [0.35, 0.25, 1]}
    )
    assert kept.tolist() == [True, False, False]


@pytest.mark.parametrize("settings", [{"nth": 2}, {"multivariate": True}])
def test_screening_is_exact_and_the_guard_only_keeps_more(settings):
    def model(a, b, c):
        return {"A": np.sin(3 * a) + b, "B": np.exp(2 * b * c), "C": np.cos(4 * c) * a}

    fitted = BayesLinearEmulator().fit(
        FunctionSimulator(model, SPACE).run(latin_hypercube(SPACE, 30))
    )
    targets, kept = Observations(model(0.2, 0.3, 0.1), 0.03), {}
    for rule in ("standard", "guarded"):
        wave = Wave(fitted, targets, Together(), rule=rule, **settings)
        kept[rule] = wave.within(POINTS)
        np.testing.assert_array_equal(kept[rule], wave.score(POINTS) <= 1)
    assert kept["guarded"][kept["standard"]].all()
    assert kept["standard"].sum() < kept["guarded"].sum() < len(POINTS)


def test_the_guard_is_the_same_for_one_target_under_either_measure():
    fitted = BayesLinearEmulator().fit(
        FunctionSimulator(lambda a, b, c: np.sin(4 * a * b), SPACE).run(latin_hypercube(SPACE, 20))
    )
    alone, joint = (
        Wave(fitted, Observations({"output": 0.8}, 0.05), ExternalDiscrepancy(), multivariate=each)
        for each in (False, True)
    )
    np.testing.assert_array_equal(alone.within(POINTS), joint.within(POINTS))


def test_chance_alone_rarely_rules_out_the_truth_among_many_targets():
    assert default_cutoff(50) == 3
    assert default_cutoff(51) == pytest.approx(3, abs=0.02)
    for targets in (1000, 100_000):
        assert 1 - (1 - 2 * stats.norm.sf(default_cutoff(targets))) ** targets < 0.01


def test_an_impossible_measure_is_refused():
    with pytest.raises(InputError, match="forgive every miss"):
        region(nth=4)
    with pytest.raises(InputError, match="not both"):
        region(nth=2, multivariate=True)


def test_an_empty_region_names_the_conflict_and_the_least_remedy():
    simulator = FunctionSimulator(
        lambda a, b, c: {"up": a, "down": -a, "fine": b}, SPACE, vectorised=True, fast=True
    )
    study = Study(simulator, Observations({"up": 0.6, "down": 0.2, "fine": 0.5}, 0.05))
    conflict = HistoryMatch(runs=20).run(study).region.conflict
    assert sorted(conflict.targets) == ["down", "up"]
    assert conflict.nearest["a"][0] == pytest.approx(0.2, abs=1e-3)
    assert conflict.factor == pytest.approx(0.4 / 0.15, rel=0.01)
    least = np.sqrt((0.4 / 3) ** 2 - 0.05**2)
    assert conflict.extra_sd == pytest.approx({"up": least, "down": least}, rel=0.01)
    for factor, found in ((0.95, False), (1.05, True)):
        remedy = ExternalDiscrepancy({name: factor * sd for name, sd in conflict.extra_sd.items()})
        assert (HistoryMatch(remedy, runs=20).run(study).region.volume > 0) == found


def test_a_target_in_the_wrong_units_is_named(decay):
    kelvin = Observations({"mass": xr.DataArray([78 + 273.15, 57.5], {"time": [1, 2]})}, 1)
    study = HistoryMatch().run(Study(decay.simulator(), kelvin))
    assert study.results["unreachable"] == ["mass[time=1]"]
    assert (
        study.region.conflict.targets == tuple(study.region.conflict.extra_sd) == ("mass[time=1]",)
    )
