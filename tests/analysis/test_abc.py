"""ABC against quadrature and closed forms; its budgets, failures and resuming."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from discframe import (
    ABC,
    DiscframeError,
    ExternalDiscrepancy,
    FieldParameter,
    Forecast,
    HistoryMatch,
    InputError,
    Observations,
    Parameter,
    ParameterSpace,
    Study,
    Total,
    plot,
)
from discframe.analysis.abc import populations
from discframe.analysis.abc.distances import Scaling
from discframe.core.proposals import Gaussian, Patchwork
from discframe.core.weights import effective_size, effective_sizes
from discframe.examples import toy
from discframe.report import study_summary
from discframe.report.study import study_report
from discframe.testing import check_analysis
from discframe_adapters import FunctionSimulator

METHODS = ["smc", "rejection", "mcmc"]
LINE = ParameterSpace({"x": (-4, 4)})
GRID = np.linspace(-4, 4, 8001)
CALLS, STOP_AT = [0], [np.inf]


def fast(function, space=LINE, **more):
    return FunctionSimulator(function, space, vectorised=True, fast=True, **more)


def toy_study(**more):
    return Study(toy.simulator(), toy.observations(), **more)


def assert_follows(posterior, grid, density, column=0):
    """The KS distance is within its 0.1% point for the effective size that is claimed."""
    order = np.argsort(values := posterior.input_array[:, column])
    exact = np.interp(values[order], grid, density.cumsum() / density.sum())
    distance = np.abs(posterior.weight_array[order].cumsum() - exact).max()
    assert distance < 1.95 / np.sqrt(posterior.summary["ess"].iloc[column])


def assert_same(first, second):
    np.testing.assert_array_equal(first.posterior.draws, second.posterior.draws)
    np.testing.assert_array_equal(first.posterior.weight_array, second.posterior.weight_array)
    assert first.results["generations"] == second.results["generations"]


@pytest.mark.parametrize("method", METHODS)
def test_the_toy_agrees_with_quadrature(method):
    study = ABC(1, method=method, draws=2000).run(toy_study())
    assert study.posterior.summary["ess"].min() >= 2000
    assert_follows(study.posterior, *toy.exact_density(1))
    table = study.results["generations"].table
    assert table["tolerance"].is_monotonic_decreasing
    assert table["tolerance"].iloc[-1] == 1
    assert len(study.runs) == 1  # only that which showed what the outputs are


def test_the_claimed_effective_size_explains_the_scatter_between_seeds():
    study = Study(fast(noisy), Observations({"y": 0.0}, sd=0)).with_outputs_known()
    abc = ABC(0.3, draws=100)
    tables = [abc.run(study.replace(seed=seed)).posterior.summary for seed in range(100)]
    squares = sum((t["mean"] ** 2 / t["sd"] ** 2 * t["ess"]).item() for t in tables)
    assert stats.chi2(100).ppf(0.001) < squares < stats.chi2(100).ppf(0.999)


def test_weights_in_the_tails_lower_the_effective_size():
    draws = np.random.default_rng(0).normal(0, 0.85, (4000, 500, 1))
    weights = stats.norm.pdf(draws[..., 0]) / stats.norm(0, 0.85).pdf(draws[..., 0])
    worth = 1 / np.average(draws[..., 0], axis=1, weights=weights).var()
    claimed = effective_sizes(draws.reshape(-1, 1), weights.ravel()).item() / 4000
    assert claimed == pytest.approx(worth, rel=0.12)
    assert effective_size(weights.ravel()) / 4000 > 1.3 * worth


def test_a_uniform_kernel_is_exact_under_uniform_error():
    """If z = sin x + U(-0.3, 0.3), the posterior is the prior where |z - sin x| <= 0.3."""
    space = ParameterSpace({"x": Parameter(-4, 4, prior=stats.norm(1, 2))})
    study = Study(fast(lambda x: {"y": np.sin(x)}, space), Observations({"y": 0.5}, sd=0))
    exact = stats.norm(1, 2).pdf(GRID) * stats.uniform(-0.3, 0.6).pdf(0.5 - np.sin(GRID))
    assert_follows(ABC(0.3, draws=10_000).run(study).posterior, GRID, exact)


@pytest.mark.parametrize("method", METHODS)
def test_a_gaussian_kernel_is_exact_when_its_sd_depends_on_the_input(method):
    simulator = fast(lambda x, rng: {"y": x + 0.3 * rng.normal(size=len(x))})
    discrepancy = ExternalDiscrepancy(sd=lambda x: 0.3 * np.exp(x / 2), mean=0.2)
    study = Study(simulator, Observations({"y": 1.0}, sd=0.1))
    found = ABC(discrepancy=discrepancy, method=method, draws=2000).run(study).posterior
    sd = np.sqrt(0.3**2 + 0.1**2 + 0.3**2 * np.exp(GRID))
    assert_follows(found, GRID, stats.norm(GRID + 0.2, sd).pdf(1.0))
    with pytest.raises(AssertionError):  # as a kernel that peaks at one would give
        assert_follows(found, GRID, stats.norm(GRID + 0.2, sd).pdf(1.0) * sd)


def test_a_uniform_kernel_adds_the_errors_to_each_run():
    study = Study(fast(lambda x: {"y": x}), Observations({"y": 1.0}, sd=0.4))
    found = ABC(0.05, discrepancy=ExternalDiscrepancy(0.3, mean=-1)).run(study).posterior
    assert_follows(found, GRID, np.diff(stats.norm(GRID - 1, 0.5).cdf([[0.95], [1.05]]), axis=0)[0])


def test_integer_log_and_fixed_inputs_with_a_tolerance_of_zero():
    rate, n = Parameter(0.1, 10, scale="log"), Parameter(1, 4, integer=True)
    space = ParameterSpace({"rate": rate, "n": n, "held": (2, 2)})
    simulator = fast(lambda rate, n, held, rng: {"y": rng.poisson(rate * n * held)}, space)
    found = ABC(0, draws=2000).run(Study(simulator, Observations({"y": 3}, sd=0))).posterior
    rates = np.geomspace(0.1, 10, 4000)
    joint = stats.poisson(2 * rates * np.arange(1, 5)[:, None]).pmf(3)
    assert_follows(found, rates, joint.sum(axis=0))
    shares = np.bincount(found.input_array[:, 1].astype(int), found.weight_array)[1:]
    np.testing.assert_allclose(shares, joint.sum(axis=1) / joint.sum(), atol=0.035)


def test_a_field_input_has_its_gaussian_posterior():
    space = ParameterSpace({"k": FieldParameter({"s": np.linspace(0, 1, 8)}, {"s": 0.5}, rank=3)})
    simulator = fast(lambda k: {"y": k[:, 0]}, space)
    found = ABC(kernel="gaussian").run(Study(simulator, Observations({"y": 1.0}, sd=0.5))).posterior
    slope = space.fields["k"].values(np.eye(3))[:, 0]
    np.testing.assert_allclose(found.summary["mean"], slope / (slope @ slope + 0.25), atol=0.11)


def samples(x, rng):
    return {"y": x[:, None] + rng.normal(size=(len(x), 10))}


DATA = xr.DataArray(np.linspace(-0.5, 2.5, 10), {"time": np.arange(10)}, name="y")


@pytest.mark.parametrize(
    "how",
    [
        {"tolerance": 0.03, "summaries": lambda data: data.mean(axis=1)},
        {"tolerance": 0.03, "distance": lambda data, seen: abs((data - seen).mean(axis=1))},
        {"tolerance": 0.01, "learn": True},
    ],
)
def test_a_sufficient_summary_gives_the_posterior(how):
    study = Study(fast(samples, coords={"time": np.arange(10)}), Observations(DATA, sd=0))
    found = ABC(draws=500, **how).run(study).posterior.summary.loc["x"]
    assert found["mean"] == pytest.approx(1, abs=0.1)
    assert found["sd"] == pytest.approx(10**-0.5, rel=0.15)


def test_a_derived_output_serves_as_a_summary():
    simulator = fast(samples, coords={"time": np.arange(10)})
    study = Study(simulator, Observations({"y_total": 10.0}, sd=0), derived=[Total("y")])
    assert_follows(ABC(0.2, draws=500).run(study).posterior, GRID, stats.norm(1, 0.316).pdf(GRID))


def test_automatic_scales_undo_units():
    def run(unit):
        simulator = fast(lambda x, rng: {"a": rng.normal(x), "b": unit * rng.normal(x), "c": 0 * x})
        observed = Observations({"a": 1.0, "b": unit, "c": 0.0}, sd=0)
        return ABC(0.1, draws=200).run(Study(simulator, observed)).posterior.draws

    np.testing.assert_allclose(run(1.0), run(1e12), atol=1e-6)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(-1e6, 1e6), st.floats(1e-3, 1e3))
def test_a_regression_recovers_a_linear_summary_in_any_units(seed, shift, unit):
    scores, noise = np.random.default_rng(seed).normal(size=(2, 400, 2))
    summaries = shift + unit * np.hstack([scores @ [[1, 2], [0, 1]], noise])
    found = Scaling.by_regression(summaries, scores)(summaries)
    np.testing.assert_allclose(found - found[0], scores - scores[0], atol=1e-3)


@pytest.mark.parametrize("method", METHODS)
def test_the_region_truncates_the_prior(method):
    study = Study(fast(lambda x: {"y": x}), Observations({"y": 1.0}, sd=0.2))
    study = HistoryMatch(ExternalDiscrepancy(0.5), cutoff=1.2).run(study)
    found = ABC(kernel="gaussian", method=method).run(study).posterior
    inside = study.region.contains(GRID[:, None])
    assert 0 < inside.mean() < 0.2
    assert_follows(found, GRID, stats.norm(1, np.hypot(0.2, 0.5)).pdf(GRID) * inside)
    assert "presses on the edge of wave 1" in found.details["warning"]


def test_a_bolder_wave_is_judged_again():
    study = HistoryMatch().run(Study(fast(lambda x: {"y": x}), Observations({"y": 1.0}, sd=0.2)))
    found = ABC(discrepancy=ExternalDiscrepancy(0.5)).run(study).posterior
    assert_follows(found, GRID, stats.norm(1, np.hypot(0.2, 0.5)).pdf(GRID))
    assert "warning" not in found.details


def test_failed_runs_and_nan_distances_are_rejected_and_counted():
    simulator = fast(lambda x: {"y": np.where(x > 2, np.nan, x)})
    abc = ABC(10, method="rejection", distance=lambda data, _: np.sqrt(data[:, 0] + 2))
    study = abc.run(Study(simulator, Observations({"y": 0.0}, sd=0)))
    record = study.results["generations"]
    assert record.failures == record.table["calls"].sum() - len(study.posterior.input_array)
    assert_follows(study.posterior, GRID, 1.0 * (abs(GRID) <= 2))
    assert "y is nan" in study.findings[-1]


def test_a_distance_that_is_always_nan_is_reported():
    with pytest.raises(DiscframeError, match=r"has a distance.*distance function give NaN"):
        ABC(1, distance=lambda data, _: data[:, 0] * np.nan).run(toy_study())


class Counted(FunctionSimulator):
    """Counts its runs, and can be killed, where its fingerprint does not see."""

    def identity(self):
        return self.function

    def simulate(self, inputs, settings, seed):
        if CALLS[0] >= STOP_AT[0]:
            raise KeyboardInterrupt
        CALLS[0] += np.size(inputs["x"])
        return super().simulate(inputs, settings, seed)


def noisy(x, rng):
    return {"y": rng.normal(x)}


def counted(abc, folder=None, *, stop_at=np.inf, function=noisy, z=1.0, cheap=True, **more):
    CALLS[0], STOP_AT[0] = 0, stop_at
    simulator = Counted(function, LINE, vectorised=cheap, fast=cheap)
    return abc.run(Study(simulator, Observations({"y": z}, sd=0), folder=folder, **more)), CALLS[0]


@pytest.mark.parametrize("method", METHODS)
def test_a_tolerance_that_nothing_meets_ends_at_the_budget(method):
    abc = ABC(0.1, method=method, budget=9000)
    study, calls = counted(abc, function=lambda x: {"y": x}, z=9.0)
    assert calls == 9000 + len(study.runs)
    assert "No particle meets that" in study.findings[-1]
    assert study.posterior.statistics["distance"].max() <= study.posterior.details["tolerance"]
    assert study.posterior.summary["ess"].item() >= 599


def test_an_infinite_distance_is_a_rejection_and_no_failure():
    abc = ABC(10, distance=lambda data, _: np.where(abs(data[:, 0]) < 1, 0, np.inf))
    study, _ = counted(abc, function=lambda x: {"y": x})
    assert study.results["generations"].failures == 0
    assert_follows(study.posterior, GRID, 1.0 * (abs(GRID) < 1))


def test_a_negative_distance_is_refused():
    with pytest.raises(InputError, match="cannot be negative"):
        counted(ABC(0.1, distance=lambda data, seen: data[:, 0] - seen))


@pytest.mark.parametrize(
    ("abc", "message"),
    [
        (ABC(0.1, budget=700), "this is the prior"),
        (ABC(method="rejection", budget=1000), "this is the prior"),
        (ABC(method="rejection", budget=1500), "little more than the prior"),
    ],
)
def test_a_small_budget_says_that_it_gives_the_prior(abc, message):
    study, _ = counted(abc)
    assert message in study.posterior.details["warning"]
    assert not any(word in " ".join(study.findings) for word in ("inf,", "e+02"))


def test_a_model_that_cannot_fit_is_told_from_one_that_fits_exactly():
    misfit, exact = (
        counted(ABC(draws=100), function=lambda x: {"y": x}, z=z)[0] for z in (50.0, 1.0)
    )
    assert "levelled off above zero" in misfit.findings[-1]
    assert "warning" not in exact.posterior.details
    assert "limit of 20 generations" in exact.findings[-1]


def test_a_generation_that_stalls_refits_its_proposal(monkeypatch):
    """The proposal misses nearly all of the target, so only its share of the prior finds that."""
    narrow = Gaussian(np.zeros(1), np.full((1, 1), 0.01))
    poor = Patchwork([narrow, Gaussian(np.zeros(1), np.eye(1))], np.array([0.998, 0.002]))
    first, usual = iter([poor]), populations.proposal_for
    monkeypatch.setattr(populations, "proposal_for", lambda *a: next(first, None) or usual(*a))
    study, calls = counted(ABC(2, draws=200), function=lambda x: {"y": x}, z=0.0)
    assert calls < 50_000  # the first proposal alone needs 200,000
    assert_follows(study.posterior, GRID, 1.0 * (abs(GRID) <= 2))


def test_chains_on_a_pinned_integer_are_worth_all_their_draws():
    simulator = fast(lambda n: {"y": n}, ParameterSpace({"n": Parameter(1, 5, integer=True)}))
    found = ABC(0.1, method="mcmc").run(Study(simulator, Observations({"y": 3}, sd=0))).posterior
    assert found.details["ess"] == len(found.input_array)


def test_hidden_randomness_is_refused_and_a_passed_check_is_remembered(tmp_path):
    hidden = np.random.default_rng(0)
    with pytest.raises(InputError, match="add an rng argument"):
        counted(ABC(0), function=lambda x: {"y": hidden.binomial(5, 0.3)}, cheap=False)
    plain = {"function": lambda x: {"y": x}, "cheap": False}
    study, calls = counted(ABC(3, draws=20), tmp_path, **plain)
    assert study_summary(study)["calls"] == calls
    assert counted(ABC(3, draws=20), tmp_path, **plain)[1] == 0


@pytest.mark.parametrize("method", METHODS)
def test_a_larger_budget_goes_on_to_the_answer_of_a_fresh_run(method, tmp_path):
    small, large = (ABC(0.01, method=method, budget=most) for most in (20_000, 40_000))
    first, _ = counted(small, tmp_path)
    (fresh, calls), (resumed, more) = counted(large), counted(large, tmp_path)
    assert_same(fresh, resumed)
    assert more < calls - 5000
    again, none = counted(small, tmp_path)
    assert none == 0
    assert_same(first, again)


@pytest.mark.parametrize("role", ["summaries", "distance"])
def test_a_function_that_reads_a_changed_file_is_not_recalled(role, tmp_path):
    file = tmp_path / "factor.txt"
    functions = {
        "summaries": lambda data: data * float(file.read_text()),
        "distance": lambda data, seen: abs(data - seen)[:, 0] * float(file.read_text()),
    }
    abc, calls = ABC(1, draws=50, **{role: functions[role]}), []
    for factor in "112":
        file.write_text(factor)
        calls.append(counted(abc, tmp_path / "study", z=0.0)[1])
    assert calls[1] == 0 < calls[2]


def test_a_time_budget_holds_within_a_batch_and_changes_no_generation():
    def slow(x, rng):
        time.sleep(0.05 * (CALLS[0] > 60))
        return noisy(x, rng)

    start = time.monotonic()
    timed, _ = counted(ABC(0.01, draws=50, most_seconds=0.3), function=slow, cheap=False)
    assert time.monotonic() - start < 1.5
    assert "budget of time" in timed.findings[0]
    whole, _ = counted(ABC(0.01, draws=50, budget=60), cheap=False)
    np.testing.assert_array_equal(timed.posterior.draws, whole.posterior.draws)


def test_with_no_tolerance_it_falls_until_little_is_accepted():
    table = ABC(draws=200).run(toy_study()).results["generations"].table
    assert table["acceptance_rate"].iloc[-1] < 0.02 <= table["acceptance_rate"].iloc[-2]
    nearest = ABC(method="rejection", draws=100, budget=10_000).run(toy_study())
    assert nearest.results["generations"].calls == 10_000
    assert nearest.posterior.details["acceptance_rate"] == 0.01


def test_the_order_in_which_runs_finish_changes_nothing():
    def uneven(x, rng):
        time.sleep(0.001 * (x > 1))
        return noisy(x, rng)

    abc, simulator = ABC(1, draws=30), FunctionSimulator(uneven, LINE, fast=True)
    study = Study(simulator, Observations({"y": 1.0}, sd=0))
    with ThreadPoolExecutor(4) as executor:
        assert_same(abc.run(study), abc.run(study.replace(executor=executor)))


@pytest.mark.parametrize("method", METHODS)
def test_a_killed_run_resumes_and_a_finished_one_makes_no_call(method, tmp_path):
    abc = ABC(0.3, method=method, draws=400, learn=method == "smc")
    whole, calls = counted(abc)
    last = whole.results["generations"].rows[-1].calls
    with pytest.raises(KeyboardInterrupt):
        counted(abc, tmp_path, stop_at=calls - last)
    resumed, more = counted(abc, tmp_path)
    assert more == last
    assert_same(whole, resumed)
    again, none = counted(abc, tmp_path)
    assert none == 0
    assert_same(whole, again)
    assert_same(whole, Study.open(tmp_path))
    assert "posterior" in xr.load_datatree(tmp_path / "posterior.nc").children


def test_a_costly_simulator_keeps_every_run_and_repeats_none(tmp_path):
    abc = ABC(1, draws=30)
    whole, calls = counted(abc, cheap=False)
    assert len(whole.runs) == calls
    with pytest.raises(KeyboardInterrupt):
        counted(abc, tmp_path, cheap=False, stop_at=70)
    resumed, more = counted(abc, tmp_path, cheap=False)
    assert more == calls - 70
    assert_same(whole, resumed)
    assert counted(abc, tmp_path, cheap=False)[1] == 0


def test_no_stale_or_damaged_checkpoint_is_used(tmp_path):
    def abc(sd=0.1, **more):
        return ABC(3, draws=50, discrepancy=ExternalDiscrepancy(lambda x: sd + 0 * x), **more)

    first, _ = counted(abc(), tmp_path)
    assert counted(abc(), tmp_path)[1] == 0
    [file] = (tmp_path / "checkpoints").iterdir()
    file.write_bytes(file.read_bytes()[:-500])
    assert_same(first, counted(abc(), tmp_path)[0])
    assert counted(abc(), tmp_path, z=1.1)[1] > 50
    assert counted(abc(0.2), tmp_path)[1] > 50
    assert counted(abc(summaries=lambda data: 2 * data), tmp_path)[1] > 50
    assert counted(abc(summaries=lambda data: 3 * data), tmp_path)[1] > 50
    assert counted(abc(), tmp_path, function=lambda x, rng: {"y": rng.normal(x, 2)})[1] > 50


def test_a_forecast_from_a_gaussian_kernel_has_the_closed_form():
    study = Study(fast(lambda x: {"y": x, "later": 2 * x}), Observations({"y": 1.0}, sd=0.3))
    study = ABC(discrepancy=ExternalDiscrepancy(0.4), draws=4000).run(study)
    forecast = Forecast(weighting="posterior", inputs=1000).run(study).forecast
    assert forecast.mean["later"] == pytest.approx(2, abs=0.1)
    assert forecast.sd["later"] == pytest.approx(np.hypot(2 * 0.5, 0.4), rel=0.07)
    with pytest.raises(InputError, match="ABC with a tolerance"):
        Forecast(weighting="posterior").run(ABC(1, draws=50).run(study))


def test_it_conforms_and_is_reported():
    costly = Study(FunctionSimulator(noisy, LINE), Observations({"y": 1.0}, sd=0))
    check_analysis(ABC(2, draws=20), costly)
    study = ABC(0.001, budget=5000).run(toy_study())
    with plot.detached():
        drawn = plot.generations(study).axes[0].lines[0].get_ydata()
    np.testing.assert_array_equal(drawn, study.results["generations"].table["tolerance"][1:])
    page = study_report(study)
    assert "ABC's generations" in [section.heading for section in page.sections]
    assert "5,001 runs (1 kept)" in page.introduction
    assert any("stopped early" in each.headline for each in page.findings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"tolerance": -1}, "from zero up"),
        ({"distance": "euclid"}, "one of euclidean"),
        ({"scale": [1, 2]}, "one for each summary"),
        ({"scale": np.inf}, "scale must be one finite number"),
        ({"method": "rejection", "budget": 500}, "needs 600 runs"),
        ({"learn": True, "budget": 2500}, "needs 3,000 runs.*pilot of 2,400"),
        ({"kernel": "gaussian", "tolerance": 1}, "takes no tolerance"),
        ({"kernel": "gaussian"}, "there is none on y"),
        ({"summaries": lambda data: data.mean()}, "a row for each run"),
        ({"summaries": lambda data: np.log(-data)}, "Summary 0 of the observations is nan"),
        ({"distance": lambda data, seen: abs(data - seen).sum()}, "one number a run"),
    ],
)
def test_mistakes_are_named_before_the_runs(arguments, message):
    CALLS[0] = 0
    with pytest.raises(InputError, match=message):
        counted(ABC(**arguments))
    assert CALLS[0] <= 1
