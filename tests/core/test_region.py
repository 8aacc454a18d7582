import numpy as np
import pytest
from attrs import evolve
from scipy import special, stats
from scipy.spatial.distance import pdist

from discframe import (
    BayesLinearEmulator,
    EmptyRegionError,
    ExternalDiscrepancy,
    HistoryMatch,
    Observations,
    Parameter,
    ParameterSpace,
    Study,
    Wave,
    latin_hypercube,
)
from discframe_adapters import FunctionSimulator


def region_of(distance, inputs, radius, seed=0):
    """The region {distance(x) <= radius} in the unit cube."""
    space = ParameterSpace({f"x{i}": (0, 1) for i in range(inputs)})
    simulator = FunctionSimulator(
        lambda **x: {"d": distance(np.column_stack(list(x.values())))},
        space,
        vectorised=True,
        fast=True,
    )
    study = Study(simulator, Observations({"d": 0.0}, radius / 3), seed=seed)
    return HistoryMatch(runs=3).run(study).region


def ball(points):
    return np.linalg.norm(points - 0.45, axis=1)


@pytest.mark.parametrize(("inputs", "radius"), [(2, 0.3), (3, 0.02), (6, 0.024)])
def test_a_ball_has_its_volume_and_is_sampled_uniformly(inputs, radius):
    region = region_of(ball, inputs, radius)
    volume = np.pi ** (inputs / 2) / special.gamma(inputs / 2 + 1) * radius**inputs
    assert abs(region.volume - volume) < 3.5 * region.volume_se < 1.2 * volume
    points = region.space.array(region.sample(1000, seed=1))
    assert len(np.unique(points, axis=0)) > 980
    assert stats.kstest((ball(points) / radius) ** inputs, "uniform").statistic < 0.065


def test_the_volumes_standard_error_is_honest():
    regions = [region_of(ball, 3, 0.05, seed) for seed in range(40)]
    errors = [(region.volume - 4 / 3 * np.pi * 0.05**3) / region.volume_se for region in regions]
    assert abs(np.mean(errors)) < 0.6
    assert 0.65 < np.std(errors) < 1.4


def test_separate_parts_are_sampled_in_proportion():
    def two_balls(points):
        return np.minimum(
            np.linalg.norm(points - 0.2, axis=1),
            np.linalg.norm(points - 0.8, axis=1) * 3 ** (1 / 3),
        )

    sample = region_of(two_balls, 3, 0.005).sample(2000)
    assert float((sample["x0"] > 0.5).mean()) == pytest.approx(0.25, abs=0.07)


def test_an_empty_region_is_a_result_that_names_the_missed_target():
    region = region_of(lambda points: 1 + ball(points), 2, 0.3)
    assert region.volume == 0
    with pytest.raises(
        EmptyRegionError, match=r"out of reach is d.*x0=0\.4[45].*sd of 0\.318 for d"
    ):
        region.sample(1)


def test_proposals_are_inside_and_spread_out():
    region = region_of(ball, 2, 0.1)
    proposed = region.space.array(region.propose(30))
    assert region.contains(proposed).all()
    chance = [pdist(region.space.array(region.sample(30, seed))).min() for seed in range(50)]
    assert pdist(proposed).min() > max(chance)
    assert not region.contains({"x0": [0.45], "x1": [1.2]})[0]


def test_proposals_do_not_repeat_integers():
    space = ParameterSpace({"n": Parameter(1, 9, integer=True)})
    study = Study(
        FunctionSimulator(lambda n: {"y": n}, space, fast=True), Observations({"y": 5}, 0.5)
    )
    study = HistoryMatch().run(study)
    assert len(study.runs) == 9
    assert sorted(study.region.propose(10, avoid={"n": [5]})["n"].values) == [4, 6]


@pytest.mark.parametrize("rule", ["standard", "guarded"])
@pytest.mark.parametrize("level", [1.0, 2.5])
def test_screening_is_exact(rule, level):
    space = ParameterSpace(dict.fromkeys("abcd", (0, 1)))

    def model(a, b, c, d):
        return {
            "skewed": np.exp(4 * a * b + np.sin(5 * c)),
            "capped": -np.exp(3 * d + np.cos(4 * a)),
            "wavy": np.sin(6 * b) + c * d,
        }

    fitted = BayesLinearEmulator().fit(
        FunctionSimulator(model, space).run(latin_hypercube(space, 40))
    )
    observed = Observations(model(0.5, 0.5, 0.5, 0.5), 0.05)
    wave = Wave(fitted, observed, ExternalDiscrepancy(relative_sd=0.05), rule=rule)
    points = np.random.default_rng(0).random((40_000, 4))
    kept = wave.within(points, level)
    np.testing.assert_array_equal(kept, wave.score(points) <= level)
    assert 0 < kept.mean() < 0.5
    if rule == "guarded":
        assert kept[wave.misfit(points).implausibility.max(axis=1) <= 3].all()


def test_many_tiny_parts_are_all_kept_and_filled():
    corners = np.array(list(np.ndindex(2, 2, 2))) * 0.6 + 0.2

    def to_corners(points):
        return np.linalg.norm(points[:, None] - corners, axis=2)

    region = region_of(lambda points: to_corners(points).min(axis=1), 3, 3e-4)
    assert abs(region.volume - 8 * 4 / 3 * np.pi * 3e-4**3) < 3.5 * region.volume_se < 1.2e-9
    distances = to_corners(region.space.array(region.sample(2000)))
    np.testing.assert_allclose(np.bincount(distances.argmin(axis=1)) / 2000, 1 / 8, atol=0.05)
    assert stats.kstest((distances.min(axis=1) / 3e-4) ** 3, "uniform").statistic < 0.05


def test_a_thin_curved_region_is_sampled_along_its_length():
    region = region_of(lambda points: np.abs(ball(points) - 0.4), 2, 1e-4)
    points = region.space.array(region.sample(1000)) - 0.45
    assert (
        stats.kstest(np.arctan2(*points.T), stats.uniform(-np.pi, 2 * np.pi).cdf).statistic < 0.08
    )
    assert abs(region.volume - 2 * np.pi * 0.4 * 2e-4) < 3.5 * region.volume_se


@pytest.mark.parametrize("widened", [False, True])
def test_a_search_continued_from_an_earlier_wave_finds_the_same_volume(widened):
    errors = []
    for seed in range(8):
        first = region_of(ball, 4, 0.1, seed)
        wave = first.waves[0]
        second = (
            first.cut(evolve(wave, cutoff=3.1), [evolve(wave, cutoff=4)])
            if widened
            else first.cut(evolve(wave, cutoff=1.5))
        )
        radius = 0.1 * second.waves[1].cutoff / 3
        errors.append((second.volume - np.pi**2 / 2 * radius**4) / second.volume_se)
    assert abs(np.mean(errors)) < 1.2
    assert np.std(errors) < 1.8


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("floor", [0, 0.11], ids=["shallow part", "near miss"])
def test_a_steep_part_is_found_beside_a_wide_basin(floor, seed):
    def distance(points):
        steep, wide = (np.linalg.norm(points - centre, axis=1) for centre in (0.3, 0.7))
        shallow = np.minimum(wide, 0.1 + (wide - 0.1) / 6)
        return np.minimum(np.where(steep < wide, steep, np.inf), shallow + floor)

    region = region_of(distance, 6, 0.1, seed)
    parts = 1 if floor else 2
    assert abs(region.volume - parts * np.pi**3 / 6 * 0.1**6) < 4 * region.volume_se < region.volume
    assert float((region.sample(1000)["x0"] < 0.5).mean()) == pytest.approx(1 / parts, abs=0.15)
