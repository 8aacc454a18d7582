"""A mixing, correlated external discrepancy in matches, totals, checks and study files."""

import tomllib

import numpy as np
import pytest
import xarray as xr
from attrs import evolve, frozen
from scipy import stats

from discframe import (
    BayesLinearEmulator,
    Derived,
    Discrepancy,
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    FixedParameter,
    Forecast,
    HistoryMatch,
    InputError,
    Observations,
    ParameterSpace,
    Study,
    latin_hypercube,
    plot,
)
from discframe.analysis.validation import validate
from discframe.cli.studyfile.building import call
from discframe.core.wave import Wave
from discframe.testing import ConformanceError, check_discrepancy
from discframe_adapters import FunctionSimulator

TIME = np.arange(1.0, 7)
SPACE = ParameterSpace({"rate": (0.1, 1.0), "size": (50, 150)})
DELAY = 0.2 * np.eye(6) + 0.5 * np.eye(6, k=-1) + 0.3 * np.eye(6, k=-2)
ROUGH = np.exp(-np.abs(TIME[:, None] - TIME) / 3)
EXTERNAL = ExternalDiscrepancy(
    xr.DataArray([1.0, 2.8], {"rate": [0.1, 1.0]}),
    matrix={"mass": {"mass": DELAY}},
    lengths={"time": 3},
    smoothness=0.5,
)
POINTS = SPACE.from_unit(np.random.default_rng(0).random((3000, 2)))


def decay(rate, size, floor=0.0):
    rate, size, floor = (np.asarray(each)[..., None] for each in (rate, size, floor))
    return {"mass": floor + size * np.exp(-rate * TIME)}


def simulator():
    return FunctionSimulator(decay, SPACE, vectorised=True, fast=True, coords={"time": TIME})


def observed(seen):
    values = (DELAY @ decay(0.4, 100)["mass"])[seen]
    return Observations({"mass": xr.DataArray(values, {"time": TIME[seen]})}, sd=0.5)


def misses(points, seen):
    """By hand: each miss, and its covariance."""
    miss = (decay(*points.T)["mass"] - decay(0.4, 100)["mass"]) @ DELAY[seen].T
    error = (0.8 + 2 * points[:, 0, None, None]) ** 2 * ROUGH[np.ix_(seen, seen)]
    return miss, error + 0.25 * np.eye(len(seen))


def implausibility(points, seen):
    miss, covariance = misses(points, seen)
    return np.abs(miss) / np.sqrt(np.diagonal(covariance, 0, 1, 2))


@pytest.mark.parametrize(("seen", "nth"), [([2, 5], 1), ([0, 1, 2, 3, 4, 5], 2), ([3, 3], 1)])
def test_a_direct_region_is_that_of_brute_force(seen, nth):
    study = HistoryMatch(EXTERNAL, runs=20, nth=nth).run(Study(simulator(), observed(seen)))
    each = implausibility(POINTS, seen)
    np.testing.assert_allclose(study.region.implausibility(POINTS), each.max(axis=1))
    kept = np.sort(each)[:, -nth] <= 3
    assert 50 < kept.sum() < 1500
    np.testing.assert_array_equal(study.region.contains(POINTS), kept)
    miss, covariance = misses(POINTS[:9], seen)
    np.testing.assert_allclose(
        study.region.waves[0].multivariate_implausibility(POINTS[:9]),
        np.einsum("pi,pij,pj->p", miss, np.linalg.inv(covariance), miss),
    )


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("external") / "study"
    match = HistoryMatch(EXTERNAL, emulator=BayesLinearEmulator(), runs=15, waves=2)
    return match.run(Study(simulator(), observed([2, 5]), folder=folder)), folder


def test_an_emulated_match_keeps_what_matches_and_checks_every_emulator_that_it_uses(emulated):
    study, folder = emulated
    true, kept = implausibility(POINTS, [2, 5]).max(axis=1) <= 3, study.region.contains(POINTS)
    assert kept[true].mean() > 0.99
    assert kept.sum() < 1.5 * true.sum()
    wave = study.region.waves[0]
    np.testing.assert_array_equal(wave.within(POINTS), wave.score(POINTS) <= 1)
    assert len(validate(wave).diagnostics.layout) == 6
    np.testing.assert_array_equal(Study.open(folder).region.contains(POINTS), kept)


def test_a_wave_is_judged_again_when_mixing_arrives():
    study = Study(simulator(), observed([2, 5]))
    study = HistoryMatch(ExternalDiscrepancy(2.0), runs=20).run(study)
    study = HistoryMatch(EXTERNAL, runs=20).run(study)
    true = implausibility(POINTS, [2, 5]).max(axis=1) <= 3
    np.testing.assert_array_equal(study.region.contains(POINTS), true)


def test_a_target_is_absent_where_any_of_its_sources_is():
    late = Derived("late", lambda run: run.mass[-1] if run.mass[-1] / run.mass[0] > 0.1 else np.nan)
    runs = simulator().run(latin_hypercube(SPACE, 40, 0)).derive(late)
    mixing = ExternalDiscrepancy(matrix={"mass": {"mass": 1, "late": np.eye(6, 1, k=-2)}})
    wave = Wave(BayesLinearEmulator().fit(runs, lazy=True), observed([2, 5]), mixing)
    points = np.array([[0.2, 99], [0.9, 99]])
    assert wave.absent(points).tolist() == [[False, False], [True, False]]
    assert not evolve(wave, discrepancy=ExternalDiscrepancy()).absent(points).any()


def test_a_conflict_is_measured_after_mixing():
    summed = ExternalDiscrepancy(matrix={"mass": {"mass": np.ones((6, 6))}})
    seen = Observations({"mass": xr.DataArray([700.0], {"time": [6.0]})}, sd=0)
    conflict = HistoryMatch(summed, runs=20).run(Study(simulator(), seen)).region.conflict
    least = (700 - decay(0.1, 150)["mass"].sum()) / 3
    assert conflict.extra_sd["mass[time=6]"] == pytest.approx(least, rel=0.05)


@pytest.fixture(scope="module")
def assessed():
    study = HistoryMatch(EXTERNAL, runs=200).run(Study(simulator(), observed([2, 3])))
    floor = FixedParameter("floor", stats.norm(1, 2))
    return DiscrepancyAssessment([floor], external=EXTERNAL, inputs=12, draws=40).run(study)


def test_the_total_is_equation_4_1(assessed):
    inputs = assessed.region.witnesses[:3]
    predicted = BayesLinearEmulator().fit(assessed.runs.take(slice(15))).predict(inputs)
    internal = assessed.discrepancy.internal.moments(inputs)
    found = assessed.discrepancy.apply(SPACE.columns(inputs), predicted)
    inner = (predicted.covariance() + internal.covariance()).values
    expected = DELAY @ inner @ DELAY.T + (0.8 + 2 * inputs[:, 0, None, None]) ** 2 * ROUGH
    np.testing.assert_allclose(found.means, (predicted.means + internal.means) @ DELAY.T)
    np.testing.assert_allclose(found.covariance(), expected)
    np.testing.assert_allclose(found.variances, np.diagonal(expected, 0, 1, 2))


def test_a_forecast_and_the_plots_fetch_the_outputs_that_are_mixed_in(assessed):
    last = {"mass": {"time": [6]}}
    some, every = (Forecast(each).run(assessed).forecast for each in (last, "mass"))
    assert some.means[0, 0] == pytest.approx(every.means[0, -1], rel=0.02)
    for figure in (plot.discrepancy_sources(assessed, outputs=last), plot.adjustment(assessed)):
        assert all(np.isfinite(line.get_ydata()).all() for line in figure.axes[0].lines)


def test_a_mistake_in_the_matrix_is_found_before_the_match():
    study = Study(simulator(), observed([2])).simulate(POINTS[:1])
    with pytest.raises(InputError, match="Did you mean 'mass'"):
        HistoryMatch(ExternalDiscrepancy(matrix={"mass": {"mas": 1}})).check(study)


class _Learner(Discrepancy):
    """Its sd is a tenth of the runs' spread."""

    def __init__(self, runs=None):
        self.runs = runs

    def bound_to(self, predictor):
        return _Learner(predictor.runs)

    def reality(self, inputs, prediction):
        return prediction.plus(0, self.runs.select(prediction.layout).output_array.std(axis=0) / 10)


def test_a_discrepancy_that_learns_is_bound_before_it_is_asked(assessed):
    both = _Learner() + EXTERNAL
    check_discrepancy(both, simulator())
    first = HistoryMatch(EXTERNAL, runs=20).run(Study(simulator(), observed([2, 5])))
    again = HistoryMatch(both, runs=20).run(first)
    assert again.region.contains(POINTS).sum() > first.region.contains(POINTS).sum()
    assert plot.discrepancy_sources(assessed, compare=both).axes[0].has_data()


@frozen
class _DrawsAlone:
    def block(self, rows, columns):
        return np.where(rows[:, None] == columns, 1, 0.5)

    def draw(self, count, outputs, rng):
        return rng.normal(size=(count, len(outputs)))


class _Careless(Discrepancy):
    def reality(self, inputs, prediction):
        return prediction.plus(0, prediction.means.clip(30, 30), _DrawsAlone())


class _Secretive(Discrepancy):
    def reality(self, inputs, prediction):
        return EXTERNAL.reality(inputs, prediction)


def test_the_conformance_check():
    check_discrepancy(EXTERNAL + ExternalDiscrepancy(0, 0.1, correlation=1) + EXTERNAL, simulator())
    with pytest.raises(ConformanceError, match="draws do not have the covariance"):
        check_discrepancy(_Careless(), simulator())
    with pytest.raises(ConformanceError, match="its needs method"):
        check_discrepancy(_Secretive(), simulator())


def test_a_list_of_externals_in_a_study_file(tmp_path):
    (tmp_path / "errors.py").write_text("def sd(rate):\n    return 0.8 + 2 * rate\n")
    table = tomllib.loads(f"""
        [[discrepancy]]
        sd = {{ mass = '{tmp_path}/errors.py:sd' }}
        matrix = {{ mass = {{ mass = {DELAY.tolist()} }} }}
        lengths = {{ time = 3 }}
        smoothness = 0.5
        [[discrepancy]]
        relative_sd = 0.1
        lengths = {{ time = inf }}
        [[discrepancy]]
        sd = '{tmp_path}/errors.py:sd'
        correlation = {{ "mass[time=1]" = {{ "mass[time=2]" = 0.5 }} }}
    """)
    pairs = {"mass[time=1]": {"mass[time=2]": 0.5}}
    same = EXTERNAL + ExternalDiscrepancy(relative_sd=0.1, correlation=1)
    same += ExternalDiscrepancy(EXTERNAL.sd, correlation=pairs)
    found, expected = (
        each.moments(POINTS[:2], simulator=simulator())
        for each in (call(HistoryMatch, table).discrepancy, same)
    )
    np.testing.assert_allclose(found.means, expected.means)
    np.testing.assert_allclose(found.covariance(), expected.covariance())
