import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from discframe import (
    ABC,
    GPABC,
    ExternalDiscrepancy,
    FitError,
    Forecast,
    HistoryMatch,
    InputError,
    Observations,
    Parameter,
    ParameterSpace,
    SimulatorError,
    Study,
)
from discframe.analysis.abc.synthetic import _unbiased, smoothed, synthetic
from discframe.examples import ricker, toy
from discframe.report import study_summary
from discframe.testing import check_analysis
from discframe_adapters import FunctionSimulator

SLOPES = np.array([[1.0, 0.5, 0.2], [0.0, 1.0, -0.6]])
NOISE = 0.3
LINE = ParameterSpace({"a": (-4, 4)})


def linear(a, b, rng):
    return np.column_stack([a, b]) @ SLOPES + NOISE * rng.normal(size=(len(a), 3))


def linear_study(sd=0.0):
    space, at = ParameterSpace({"a": (-4, 4), "b": (-4, 4)}), {"t": [0, 1, 2]}
    simulator = FunctionSimulator(linear, space, vectorised=True, fast=True, outputs="y", coords=at)
    return Study(simulator, Observations(xr.Dataset({"y": ("t", SLOPES.sum(axis=0))}, at), sd=sd))


def shifted(a, rng):
    return {"y": a + NOISE * rng.normal(size=len(a))}


def line_study(function=shifted, space=LINE, fast=True, **options):
    simulator = FunctionSimulator(function, space, vectorised=True, fast=fast)
    return Study(simulator, Observations({"y": 1.0}, sd=0), **options)


def assert_posterior(study, mean, sd):
    found = study.posterior.summary
    assert (np.abs(found["mean"] - mean) < 0.3 * sd).all()
    np.testing.assert_allclose(found["sd"], sd, rtol=0.2)


def linear_sd(variance):
    return np.sqrt(variance * np.linalg.inv(SLOPES @ SLOPES.T).diagonal())


@pytest.fixture(scope="module")
def fitted():
    return GPABC().run(linear_study())


def test_the_synthetic_estimate_is_unbiased_and_knows_its_variance():
    truth = stats.multivariate_normal([1, -2, 0.5], [[1, 0.5, 0], [0.5, 2, 0.3], [0, 0.3, 0.5]])
    values, variances = np.transpose([synthetic(each) for each in truth.rvs((1500, 30), 0)])
    assert abs(values.mean() - truth.logpdf([0, 0, 0])) < 3 * stats.sem(values)
    assert 0.9 < variances.mean() / values.var() < 1.4


def test_the_abc_estimate_is_unbiased_and_knows_its_variance():
    misses = np.random.default_rng(0).normal(1, 1, (1500, 40, 1))
    values, variances = np.transpose([smoothed(each, np.array([0.5])) for each in misses])
    assert abs(values.mean() - stats.norm(1, np.hypot(1, 0.5)).logpdf(0)) < 3 * stats.sem(values)
    assert 0.9 < variances.mean() / values.var() < 1.4


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(1, 4))
def test_the_jackknife_is_that_of_leaving_each_run_out(seed, size):
    misses = np.random.default_rng(seed).gamma(4, size=(25, size)) * 100.0 ** np.arange(size)

    def plain(rows):
        mean, squares = rows.mean(axis=0), np.atleast_2d(np.cov(rows.T)) * (len(rows) - 1)
        distance, volume = mean @ np.linalg.solve(squares, mean), np.linalg.slogdet(squares)[1]
        return _unbiased(distance, volume, *rows.shape)

    without = np.array([plain(np.delete(misses, row, axis=0)) for row in range(25)])
    corrected = 25 * plain(misses) - 24 * without.mean()
    expected = min(corrected, plain(misses) + 1), 24 * without.var()
    np.testing.assert_allclose(synthetic(misses), expected, rtol=1e-6)


def test_a_singular_covariance_gives_no_estimate_unless_it_explains_the_data():
    varying = np.random.default_rng(0).normal(size=30)
    assert np.isnan(synthetic(np.column_stack([varying, np.full(30, 0.1)]))).all()
    with pytest.raises(InputError, match="Summary 1 is constant"):
        synthetic(np.column_stack([varying, np.zeros(30)]))


def test_the_posterior_is_the_closed_form(fitted):
    assert_posterior(fitted, 1, linear_sd(NOISE**2))
    assert fitted.posterior.converged
    assert len(fitted.runs) == 1


def test_the_cut_is_the_talks_rule_and_keeps_all_that_matters(fitted):
    points, wave = np.random.default_rng(0).uniform(-4, 4, (4000, 2)), fitted.region.waves[-1]
    shortfall = (((points - 1) @ SLOPES / NOISE) ** 2).sum(axis=1) / 2
    assert fitted.region.contains(points[shortfall < 9]).all()
    assert fitted.region.volume < 2 * np.mean(shortfall < 10)
    assert -11.5 < wave.least - 3 * stats.norm(0, NOISE).logpdf(0) < -10
    predicted = wave.predictor.predict(points)
    hoped = wave.compression.backward(predicted.means + 3 * np.sqrt(predicted.variances))
    np.testing.assert_array_equal(wave.within(points), hoped[:, 0] >= wave.least)


def test_errors_of_observation_and_of_the_model_widen_it():
    study = GPABC(discrepancy=ExternalDiscrepancy(sd=0.3)).run(linear_study(sd=0.4))
    assert_posterior(study, 1, linear_sd(NOISE**2 + 0.5**2))


def test_priors_count_and_a_conflict_with_them_is_reported():
    def run(prior):
        space = ParameterSpace({"a": Parameter(-4, 4, prior=prior)})
        return GPABC(waves=2).run(line_study(space=space))

    assert_posterior(run(stats.norm(0, NOISE)), 0.5, NOISE / np.sqrt(2))
    assert "Raise the threshold" in run(stats.norm(-0.7, 0.2)).findings[-1]


@pytest.mark.parametrize("design", ["space-filling", "entropy"])
def test_the_abc_likelihood_finds_the_three_modes_of_the_toy(design):
    analysis = GPABC(tolerance=1, replicates=200, precision=0.1, design=design)
    draws = analysis.run(Study(toy.simulator(), toy.observations())).posterior.input_array[:, 0]
    grid = np.linspace(-10, 10, 20_001)
    mean, sd = toy.moments(grid)
    below = stats.norm(mean, np.hypot(sd, 1)).pdf(toy.OBSERVED).cumsum()
    assert stats.kstest(draws, lambda x: np.interp(x, grid, below / below[-1])).statistic < 0.06


def test_an_integer_input_keeps_its_emulator_when_few_values_are_left():
    def run(lower, upper):
        space = ParameterSpace({"a": Parameter(lower, upper, integer=True)})
        return GPABC(precision=0.05, waves=3).run(line_study(space=space))

    others = 2 * np.exp(-0.5 / NOISE**2)
    assert np.mean(run(-4, 4).posterior.input_array != 1) == pytest.approx(others, abs=0.005)
    with pytest.raises(FitError, match="Use ABC instead"):
        run(0, 2)


def test_failures_are_counted_and_weigh_against_an_input():
    failures = []

    def fragile(a, rng):
        failed = (rng.random(len(a)) > np.exp(2 * (a - 2))) & (a > 0) | (a < -2)
        failures.append(failed.sum())
        return {"y": np.where(failed, np.nan, shifted(a, rng)["y"])}

    start = line_study(fragile).with_outputs_known()
    failures.clear()
    study = GPABC(replicates=300, precision=0.15).run(start)
    assert study.posterior.details["failed_runs"] == sum(failures)
    assert any("gave no likelihood" in finding for finding in study.findings)
    assert_posterior(study, 1 + 2 * NOISE**2, NOISE)


def test_summaries_that_are_never_finite_are_an_error():
    with pytest.raises(SimulatorError, match="Only 0 of 40 inputs"):
        GPABC(lambda data: np.where(data == 1, 1, np.nan)).run(line_study())


def test_the_budget_holds_and_a_rough_answer_says_so():
    calls = []
    study = line_study(lambda a, rng: calls.append(len(a)) or shifted(a, rng))
    study = GPABC(budget=1700, precision=0.01).run(study)
    assert 1700 - 30 < sum(calls) == study.posterior.details["calls"] <= 1700
    assert repr(study).startswith(f"<Study: 1 run kept and {sum(calls) - 1:,} not,")
    assert any("short of the precision" in finding for finding in study.findings)


def interruptible(a, rng):
    """Counts its calls in the environment, which is no part of its fingerprint."""
    if os.environ["TEST_CALLS"] == os.environ["TEST_LIMIT"]:
        raise KeyboardInterrupt
    os.environ["TEST_CALLS"] = str(int(os.environ["TEST_CALLS"]) + len(a))
    return shifted(a, rng)


@pytest.mark.parametrize("fast", [True, False])
def test_it_resumes_to_the_answer_of_any_executor_and_reopens(tmp_path, monkeypatch, fast):
    analysis = GPABC(inputs=20, waves=2, precision=0.01)
    with ThreadPoolExecutor(2) as executor:
        whole = analysis.run(line_study(fast=fast, executor=executor))
    simulator = FunctionSimulator(interruptible, LINE, vectorised=True, fast=fast)
    start = line_study(folder=tmp_path).replace(simulator=simulator)
    monkeypatch.setenv("TEST_CALLS", "0")
    monkeypatch.setenv("TEST_LIMIT", "601")
    with pytest.raises(KeyboardInterrupt):
        analysis.run(start)
    monkeypatch.setenv("TEST_LIMIT", "none")
    resumed = analysis.run(start)
    calls = int(os.environ["TEST_CALLS"])
    assert calls == whole.posterior.details["calls"]
    assert len(resumed.runs) == (1 if fast else calls)
    opened, grid = Study.open(tmp_path), np.linspace(-4, 4, 50)[:, None]
    np.testing.assert_array_equal(opened.posterior.draws, whole.posterior.draws)
    np.testing.assert_array_equal(opened.region.contains(grid), whole.region.contains(grid))
    xr.testing.assert_equal(opened.results["log_likelihood"], whole.results["log_likelihood"])
    assert study_summary(opened)["waves"][-1]["diagnostics"]["within_3_sd"] > 0.9


def test_it_goes_with_history_matching_on_either_side():
    matched = HistoryMatch(waves=1).run(line_study())
    study = GPABC().run(matched)
    assert matched.region.contains(study.results["log_likelihood"].coords).all()
    assert_posterior(study, 1, NOISE)
    again = HistoryMatch(waves=1).run(study)
    assert again.region.waves[1] is study.region.waves[1]
    assert again.region.contains({"a": [0.5, 1.0, 1.5]}).all()


def test_a_greater_discrepancy_withdraws_its_waves_and_a_smaller_one_does_not():
    region = GPABC(discrepancy=ExternalDiscrepancy(sd=0.2)).run(line_study()).region
    assert region.volume < 0.6
    assert region.rejudged(ExternalDiscrepancy(sd=0.1), region.witnesses) is region
    assert region.rejudged(ExternalDiscrepancy(sd=1), region.witnesses).volume == 1


def test_its_waves_do_not_cut_another_likelihood():
    first, wider = GPABC().run(line_study()), ExternalDiscrepancy(sd=1)
    for analysis in (GPABC(discrepancy=wider), ABC(discrepancy=wider), GPABC(tolerance=1)):
        assert_posterior(analysis.run(first), 1, np.hypot(1, NOISE))
    moved = first.replace(observations=Observations({"y": -2.0}, sd=0))
    assert_posterior(GPABC().run(moved), -2, NOISE)
    assert GPABC(threshold=20).run(first).region.waves[0].withdrawn
    assert GPABC().run(first).region.waves[0] is first.region.waves[0]


def test_a_summary_that_reads_a_changed_file_is_not_recalled(tmp_path):
    file = tmp_path / "factor.txt"
    analysis, tops = GPABC(lambda data: data * float(file.read_text()), waves=1), []
    for factor in ("1", "100"):
        file.write_text(factor)
        study = analysis.run(line_study(folder=tmp_path / "study"))
        tops.append(study.results["log_likelihood"]["log_likelihood"].max())
    assert tops[0] - tops[1] == pytest.approx(np.log(100))


def test_one_outlying_run_does_not_raise_an_estimate():
    assert synthetic(np.r_[0.125, np.zeros(29)][:, None] - 0.375)[0] < -100


@pytest.mark.parametrize(
    ("counts", "rate", "zeros"),
    [
        ([0, 1, 0, 0, 2, 0, 0, 0], Parameter(1e-3, 100, "log"), False),
        ([0, 7, 6, 5, 8, 6, 7, 9], Parameter(1, 20), True),
        ([5, 7, 4, 6, 9, 5, 6, 7], Parameter(1, 20), True),
    ],
)
def test_rare_counts_give_the_gamma_posterior(counts, rate, zeros):
    def summaries(data):
        return np.column_stack([data.mean(axis=1), (data == 0).sum(axis=1)])[:, : 1 + zeros]

    def poisson(a, rng):
        return {"y": rng.poisson(a[:, None], (len(a), 8))}

    at, space = {"i": np.arange(8)}, ParameterSpace({"a": rate})
    simulator = FunctionSimulator(poisson, space, vectorised=True, fast=True, coords=at)
    study = Study(simulator, Observations(xr.Dataset({"y": ("i", counts)}, at), sd=0))
    exact = stats.gamma(sum(counts) + (rate.scale != "log"), scale=1 / 8)
    assert_posterior(GPABC(summaries).run(study), exact.mean(), exact.std())


def test_the_default_replicates_serve_a_narrow_kernel():
    study = GPABC(tolerance=0.05).run(line_study())
    assert_posterior(study, 1, np.hypot(NOISE, 0.05))
    assert study_summary(study)["calls"] == study.posterior.details["calls"]


def test_a_forecast_will_not_take_it_for_a_gaussian_posterior(fitted):
    with pytest.raises(InputError, match="Simulate from it"):
        Forecast("y", weighting="posterior").run(fitted)


def test_it_conforms():
    check_analysis(GPABC(inputs=20, replicates=10, waves=1), line_study(fast=False))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicates": 8}, "9 replicates or more"),
        ({"budget": 500}, "budget must be over 1,000"),
        ({"tolerance": [1, 2]}, "tolerance must be"),
        ({"tolerance": 0}, "tolerance must be"),
        ({"summaries": np.mean}, "a row for each run"),
        ({"summaries": "mean"}, "must be a function"),
    ],
)
def test_mistakes_are_refused_before_any_run(options, message):
    with pytest.raises(InputError, match=message):
        GPABC(**options).check(linear_study())


def test_a_deterministic_simulator_is_refused():
    with pytest.raises(InputError, match="use Calibration"):
        GPABC().check(line_study(lambda a: {"y": a}))


def test_the_ricker_model_and_its_summaries_follow_their_definitions():
    inputs = (np.full(2, value) for value in (0.5, 0.0, 1e6))
    np.testing.assert_allclose(ricker.ricker(*inputs, np.random.default_rng(0)), 5e5, rtol=0.01)
    observed, series = ricker.observations(0).lower, ricker.observations(1).lower
    found, extinct = ricker.wood_summaries(np.array([series, 0 * series]), observed)
    root, steps = series**0.3, np.sort(np.diff(observed))
    expected = [
        series.mean(),
        (series == 0).sum(),
        *np.correlate(series - series.mean(), series - series.mean(), "full")[49:55] / 50,
        *np.linalg.lstsq(root[:-1, None] ** [1, 2], root[1:])[0],
        *np.polyfit(steps - steps.mean(), np.sort(np.diff(series)), 3)[2::-1],
    ]
    np.testing.assert_allclose(found, expected, rtol=1e-6)
    assert np.isnan(extinct).any()
