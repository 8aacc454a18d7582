import itertools

import numpy as np
import pytest
from attrs import evolve, frozen
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import cdist, pdist

from discframe import (
    Emulator,
    ExternalDiscrepancy,
    HistoryMatch,
    InputError,
    Observations,
    Parameter,
    ParameterSpace,
    Runs,
    Study,
    entropy_design,
)
from discframe.analysis.classification import fantasies, tally
from discframe.analysis.entropy import classification, match_chance
from discframe.core.region import Region
from discframe.core.surface import Surface
from discframe.core.wave import Wave
from discframe_adapters import FunctionSimulator

LINE = ParameterSpace({"x": (0, 1)})
SQUARE = ParameterSpace({"a": (0, 1), "b": (0, 1)})
X = np.array([[0.05], [0.3], [0.95]])
Y = {"y": np.array([0.9, -0.2, 0.6]), "z": np.array([-0.4, 0.5, 0.1])}
POINTS = np.linspace(0.01, 0.99, 25)[:, None]


def kernel(first, second):
    return np.exp(-cdist(first, second, "sqeuclidean") / 0.08)


@frozen(eq=False)
class Process(Surface):
    """A textbook Gaussian process. Values (runs, worlds) condition many worlds at once."""

    inputs: np.ndarray
    values: np.ndarray
    noise: np.ndarray

    def _weights(self, inputs):
        among = kernel(self.inputs, self.inputs) + np.diag(self.noise + 1e-10)
        return np.linalg.solve(among, kernel(self.inputs, inputs)).T

    def predict(self, inputs):
        weights = self._weights(inputs)
        return weights @ self.values, 1 - (weights * kernel(inputs, self.inputs)).sum(axis=1)

    def covariance(self, inputs, others):
        return kernel(inputs, others) - self._weights(inputs) @ kernel(self.inputs, others)


class Textbook(Emulator):
    def fit_output(self, training):
        return Process(training.inputs, training.values, training.noise)


def wave_on(observations, noise=0.0, **options):
    fitted = Textbook().fit(Runs.from_data(LINE, {"x": X[:, 0], **Y}), noise=noise)
    return Wave(fitted, observations, ExternalDiscrepancy(sd=0.08, mean=0.1), **options)


def brute_force(limits, new, noise, nth):
    """Draw the new runs' results, refit, and average the entropy that is left."""
    rng, passes = np.random.default_rng(0), []
    for name, (lower, upper) in limits.items():
        now = Process(X, Y[name], np.zeros(3))
        covariance = now.covariance(new, new) + noise * np.eye(len(new))
        results = rng.multivariate_normal(now.predict(new)[0], covariance, 8000)
        values = np.vstack([np.tile(Y[name][:, None], 8000), results.T])
        later = Process(np.vstack([X, new]), values, np.r_[0, 0, 0, [noise] * len(new)])
        mean, variance = later.predict(POINTS)
        belief = stats.norm(mean, np.sqrt(variance)[:, None])
        passes.append(belief.cdf(upper) - belief.cdf(lower))
    passes = np.array(passes)
    chance = passes.prod(axis=0) if nth == 1 else 1 - (1 - passes).prod(axis=0)
    return stats.entropy([chance, 1 - chance]).mean()


# With the discrepancy, an error of 0.06 makes a tolerance of 0.1, and all limits fall by 0.1.
VALUE = Observations({"y": 0.4}, 0.06), {"y": (0.0, 0.6)}
ABOVE = Observations.between({"y": 0.5}, {"y": np.inf}), {"y": (0.16, np.inf)}
BOTH = Observations({"y": 0.4, "z": 0.1}, 0.06), {"y": (0.0, 0.6), "z": (-0.3, 0.3)}


@pytest.mark.parametrize(
    ("targets", "noise", "nth"), [(VALUE, 0, 1), (ABOVE, 0.2, 1), (BOTH, 0, 1), (BOTH, 0.02, 2)]
)
def test_expected_entropy_is_what_refitting_leaves_on_average(targets, noise, nth, monkeypatch):
    monkeypatch.setattr("discframe.analysis.entropy._FANTASIES", 4000)
    (observations, limits), rng = targets, np.random.default_rng(1)
    new, weights = np.array([[0.6], [0.18], [0.72]]), np.full(25, 1 / 25)
    wave = wave_on(observations, nth=nth)
    beliefs = classification(wave, POINTS, weights, new, np.array(3.0 * noise), replicates=3)
    for run in range(3):
        results = fantasies(len(limits), 4000, rng)
        promised = beliefs.entropy - beliefs.gains([run], results)[0]
        beliefs = beliefs.after(run, results)
        expected = brute_force(limits, new[: run + 1], noise, nth)
        assert [promised, beliefs.entropy] == pytest.approx([expected] * 2, abs=0.006)


@pytest.mark.parametrize("targets", [VALUE, ABOVE, BOTH])
def test_the_chosen_run_is_about_the_best_of_a_grid(targets):
    (chosen,) = LINE.array(entropy_design(Region(LINE, (wave_on(targets[0]),)), 1))
    left = [brute_force(targets[1], np.array([[x]]), 0, 1) for x in np.linspace(0.1, 0.9, 9)]
    assert brute_force(targets[1], chosen[None], 0, 1) < min(left) + 0.1 * np.ptp(left)


def test_targets_past_the_limit_keep_their_present_chances(monkeypatch):
    monkeypatch.setattr("discframe.analysis.entropy._MOST_TARGETS", 1)
    wave = wave_on(BOTH[0])
    beliefs = classification(wave, POINTS, np.full(25, 1 / 25), POINTS[:2])
    chance = match_chance(wave, POINTS)
    assert len(beliefs.cross) == 1
    assert beliefs.entropy == pytest.approx(stats.entropy([chance, 1 - chance]).mean())


def test_a_new_run_is_as_noisy_as_the_nearest_unless_told():
    wave, new = wave_on(ABOVE[0], noise=[[0.01], [0.01], [0.5]]), np.array([[0.8]])
    default, same, exact = (
        classification(wave, POINTS, np.ones(25), new, noise).cross for noise in (None, 0.5, 0.0)
    )
    np.testing.assert_allclose(default, same)
    assert np.abs(default).sum() < 0.9 * np.abs(exact).sum()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(st.floats(0, 1), min_size=1, max_size=5), st.integers(1, 4))
def test_misses_are_tallied_as_by_listing_every_outcome(passes, nth):
    expected = np.zeros(6)
    for missed in itertools.product((0, 1), repeat=len(passes)):
        expected[sum(missed)] += np.where(missed, 1 - np.array(passes), passes).prod()
    found = tally(np.array(passes)[:, None], np.eye(nth, 1))
    np.testing.assert_allclose(found[:, 0], expected[:nth], atol=1e-12)


def test_a_batch_does_not_cluster():
    region = Region(LINE, (wave_on(VALUE[0]),))
    assert pdist(LINE.array(entropy_design(region, 3))).min() > 0.05
    many = LINE.array(entropy_design(region, 120))
    assert len(np.unique(many)) == 120
    assert region.contains(many).all()


def test_a_certain_emulator_leaves_the_design_to_fill_the_space():
    region = Region(LINE, (wave_on(Observations({"y": 0.0}, 100)),))
    assert entropy_design(region, 5, 2).equals(region.propose(5, 2, avoid=X))
    assert entropy_design(Region(LINE), 5).equals(Region(LINE).propose(5))


def test_what_it_cannot_use_is_refused_by_name():
    wave = wave_on(BOTH[0])
    for noise in (-1, np.nan, [1, 2, 3]):
        with pytest.raises(InputError, match="noise must be"):
            entropy_design(Region(LINE, (wave,)), 1, noise=noise)
    with pytest.raises(InputError, match="multivariate"):
        entropy_design(Region(LINE, (evolve(wave, multivariate=True),)), 1)
    with pytest.raises(InputError, match="multivariate"):
        HistoryMatch(design="entropy", multivariate=True).run(study_of(rough))
    with pytest.raises(InputError, match="space-filling"):
        HistoryMatch(design="maximin")


def rough(a, b):
    return {"y": np.sin(9 * a) * np.cos(7 * b) + np.abs(a - b), "z": np.exp(3 * a * b)}


def study_of(model, space=SQUARE, folder=None):
    simulator = FunctionSimulator(model, space)
    return Study(simulator, Observations({"y": 0.6}, 0.05), folder=folder)


def test_small_batches_are_gathered_into_waves(tmp_path):
    match = HistoryMatch(design="entropy", runs=7, waves=3, budget=48)
    study = match.run(study_of(rough, folder=tmp_path))
    assert np.bincount(study.runs.wave).tolist() == [0, 20, 21, 7]
    assert [len(wave.predictor.runs) for wave in study.region.waves] == [20, 41, 48]
    assert [each[:6] for each in study.findings if each.startswith("Wave")] == [
        f"Wave {number}" for number in (1, 2, 3)
    ]
    points = np.random.default_rng(0).random((4000, 2))
    assert study.region.contains(points[np.abs(rough(*points.T)["y"] - 0.6) < 0.15]).mean() > 0.98
    assert match.ask(Study.open(tmp_path)).equals(match.ask(study))


def test_undoing_a_short_wave_keeps_what_was_found_since():
    match = HistoryMatch(design="entropy", runs=2, budget=22)
    study = match.run(study_of(rough)).noting("Something else was found.")
    study = evolve(match, budget=4).run(study)
    assert "Something else was found." in study.findings
    assert sum(each.startswith("Wave 2") for each in study.findings) == 1
    assert len(study.region.waves) == 2


def test_runs_can_be_asked_for_one_at_a_time():
    match, study = HistoryMatch(design="entropy", runs=1, waves=2), study_of(rough)
    assert match.planned_runs(study) == 40
    for size in (20, 1, 1, 1):
        inputs = match.ask(study)
        assert inputs.sizes["point"] == size
        study = match.tell(study, study.simulator.run(inputs))
    assert len(study.region.waves) == 2
    other = Study(None, Observations({"y": 0.6, "z": 2}, 0.05), runs=study.runs)
    other = HistoryMatch(design="entropy", outputs="z").run(other.replace(region=study.region))
    assert len(other.region.waves) == 3  # the short wave judged another output, so it stays


def test_whole_numbers_are_not_proposed_twice():
    space = ParameterSpace(dict.fromkeys("ab", Parameter(0, 5, integer=True)))
    study = HistoryMatch(waves=1).run(study_of(lambda a, b: rough(a / 5, b / 5), space))
    inputs = np.vstack([study.runs.input_array, space.array(entropy_design(study.region, 30))])
    assert 20 < len(inputs) == len(np.unique(inputs, axis=0)) <= 36
    assert (inputs == inputs.round()).all()


def test_runs_that_may_fail_get_only_their_share():
    study = HistoryMatch(runs=40, waves=1).run(
        study_of(lambda a, b: rough(a, b) if a < 0.7 else {"y": np.nan, "z": np.nan})
    )
    inputs = SQUARE.array(entropy_design(study.region, 30))
    assert len(inputs) == 30
    assert np.mean(inputs[:, 0] > 0.7) <= np.mean(study.region.witnesses[:, 0] > 0.7) + 0.15


def test_a_stochastic_simulator_is_replicated_at_each_chosen_input():
    def noisy(a, b, rng):
        return {"y": rough(a, b)["y"] + 0.05 * rng.normal()}

    match = HistoryMatch(design="entropy", runs=2, replicates=3, budget=73)
    study = match.run(study_of(noisy))
    later = study.runs.input_array[study.runs.wave == 2]
    assert np.unique(later, axis=0, return_counts=True)[1].tolist() == [3] * 4
