from itertools import count

import numpy as np
import pytest

from discframe import (
    BayesLinearEmulator,
    Discrepancy,
    ExternalDiscrepancy,
    HistoryMatch,
    InputError,
    Observations,
    Parameter,
    ParameterSpace,
    Study,
    latin_hypercube,
)
from discframe_adapters import FunctionSimulator

RATES = np.linspace(0.1, 1, 901)
MASS = 100 * np.exp(-np.outer(RATES, [1, 2, 3]))
Z = np.array([78.0, 57.5, 43.0])


@pytest.mark.parametrize("fast", [True, False])
def test_implausibility_uses_the_discrepancys_mean_and_variance(decay, fast):
    match = HistoryMatch(ExternalDiscrepancy(sd=2, relative_sd=0.05, mean=4))
    region = match.run(Study(decay.simulator(fast), decay.observed)).region
    expected = np.abs(MASS + 4 - Z) / np.sqrt(4 + (0.05 * MASS) ** 2 + 1)
    np.testing.assert_allclose(
        region.waves[0].implausibility({"rate": RATES})["mass"], expected, atol=0.02
    )
    np.testing.assert_allclose(
        region.implausibility({"rate": RATES}), expected.max(axis=1), atol=0.02
    )
    assert (region.contains({"rate": RATES}) != (expected.max(axis=1) <= 3)).sum() <= 1
    assert abs(region.volume - np.mean(expected.max(axis=1) <= 3)) < 4 * region.volume_se


def bumpy(a, b, c):
    return {
        "p": np.sin(5 * a) + 3 * b * c,
        "q": np.exp(2 * b - a) + np.cos(6 * c),
        "r": a * b + np.tanh(4 * c - 2),
    }


def test_waves_close_in_on_the_true_region_without_losing_it():
    space = ParameterSpace(dict.fromkeys("abc", (0, 1)))
    observed = Observations(bumpy(0.3, 0.6, 0.4), 0.03)
    study = HistoryMatch().run(Study(FunctionSimulator(bumpy, space), observed))
    exact = (
        HistoryMatch()
        .run(Study(FunctionSimulator(bumpy, space, vectorised=True, fast=True), observed))
        .region
    )
    assert len(study.region.waves) > 1
    assert study.results["stopped"] == "emulator error no longer matters"
    assert study.region.contains(exact.sample(1000)).mean() > 0.98
    assert exact.contains(study.region.sample(1000)).mean() > 0.8
    later = study.runs.take(study.runs.wave == 2)
    assert study.region.waves[0].within(later.input_array).all()


def test_it_says_when_it_ran_out_of_waves():
    simulator = FunctionSimulator(bumpy, ParameterSpace(dict.fromkeys("abc", (0, 1))))
    study = HistoryMatch(runs=10, waves=1).run(
        Study(simulator, Observations(bumpy(0.3, 0.6, 0.4), 0.03))
    )
    assert "limit of 1 wave." in study.findings[-1]
    assert len(study.runs) == 10


def test_an_emulator_can_be_forced_on_a_fast_simulator(decay):
    HistoryMatch(emulator=BayesLinearEmulator()).run(
        Study(decay.simulator(fast=True), decay.observed)
    )
    assert decay.runs <= 60


def test_runs_made_elsewhere_need_no_simulator(decay):
    runs = decay.simulator().run(latin_hypercube(decay.space, 15))
    region = (
        HistoryMatch(ExternalDiscrepancy(2))
        .run(Study(observations=decay.observed, runs=runs))
        .region
    )
    expected = (np.abs(MASS - Z) <= 3 * np.sqrt(5)).all(axis=1)
    assert (region.contains({"rate": RATES}) != expected).sum() <= 2


@pytest.mark.parametrize("fast", [True, False])
def test_failed_runs_do_not_stop_a_match(fast, caplog):
    def fragile(a):
        return {"y": np.sqrt(a - 0.4) if a > 0.4 else np.nan}

    simulator = FunctionSimulator(fragile, ParameterSpace({"a": (0, 1)}), fast=fast)
    study = HistoryMatch().run(Study(simulator, Observations({"y": 0.5}, 0.02)))
    assert study.runs.failed.any()
    assert "runs failed" in caplog.text
    assert study.region.contains({"a": [0.65, 0.9]}).tolist() == [True, False]


def test_a_more_cautious_match_reopens_the_region(decay):
    bold = HistoryMatch().run(Study(decay.simulator(), decay.observed))
    relaxed = HistoryMatch(ExternalDiscrepancy(5)).run(bold)
    assert not bold.region.contains({"rate": 0.35})[0]
    assert relaxed.region.contains({"rate": 0.35})[0]


def test_a_users_discrepancy_may_depend_on_the_inputs(decay):
    class Growing(Discrepancy):
        def reality(self, inputs, prediction):
            return prediction.plus(sd=10 * inputs["rate"][:, None])

    study = HistoryMatch(Growing()).run(Study(decay.simulator(fast=True), decay.observed))
    expected = (np.abs(MASS - Z) / np.hypot(10 * RATES[:, None], 1)).max(axis=1)
    np.testing.assert_allclose(study.region.implausibility({"rate": RATES}), expected)
    assert study.discrepancy.moments({"rate": [0.3]}).sd["mass"][0, 0] == pytest.approx(3)


def test_bad_settings_are_refused(decay):
    for settings in ({"cutoff": -1}, {"runs": 0}, {"rule": "bold"}, {"discrepancy": 0.15}):
        with pytest.raises(InputError, match=next(iter(settings))):
            HistoryMatch(**settings)
    with pytest.raises(InputError, match="needs observations"):
        HistoryMatch().run(Study(decay.simulator()))


CUBE = ParameterSpace(dict.fromkeys("abc", (0, 1)))


def test_a_budget_is_never_exceeded_and_is_named():
    study = Study(FunctionSimulator(bumpy, CUBE), Observations(bumpy(0.3, 0.6, 0.4), 1e-5))
    study = HistoryMatch(budget=27).run(study)
    assert np.bincount(study.runs.wave).tolist() == [0, 20, 7]
    assert "budget of 27" in study.results["stopped"]


def test_ask_and_tell_reach_the_same_region_without_a_simulator():
    match, observed = HistoryMatch(), Observations(bumpy(0.3, 0.6, 0.4), 0.03)
    exact = match.run(
        Study(FunctionSimulator(bumpy, CUBE, vectorised=True, fast=True), observed)
    ).region
    study = Study(observations=observed, space=CUBE)
    for _ in range(3):
        table = match.ask(study).to_pandas()
        study = match.tell(study, table.assign(**bumpy(**table)))
    assert study.runs.wave.tolist() == [1] * 20 + [2] * 20 + [3] * 20
    assert study.region.contains(exact.sample(500)).mean() > 0.99
    assert exact.contains(match.ask(study, 100)).mean() > 0.9


def test_a_wave_that_later_runs_contradict_gives_back_what_it_cut():
    simulator = FunctionSimulator(
        lambda a: {"y": np.sin(a) + max(a - 0.5, 0)}, ParameterSpace({"a": (0, 1)})
    )
    match, truth = HistoryMatch(), {"a": [0.65]}
    study = Study(simulator, Observations({"y": np.sin(0.65) + 0.15}, 0.01))
    study = match.tell(study, simulator.run({"a": np.linspace(0, 0.5, 20)}))  # the kink is unseen
    assert not study.region.contains(truth)[0]
    study = match.tell(study, simulator.run(match.ask(study)))
    assert study.region.contains(truth)[0]


@pytest.mark.parametrize("seed", range(6))
def test_an_output_that_has_not_moved_yet_does_not_empty_the_region(seed):
    space = ParameterSpace(dict.fromkeys("ab", (0, 1)))
    simulator = FunctionSimulator(lambda a, b: {"y": 100 * max(0, a + b - 1.8), "flat": 1.0}, space)
    study = HistoryMatch(waves=2).run(
        Study(simulator, Observations({"y": 8, "flat": 1}, 1), seed=seed)
    )
    assert study.region.contains({"a": 0.94, "b": 0.94})[0]


def test_crashes_at_random_rule_nothing_out():
    rng = np.random.default_rng(0)
    runs = FunctionSimulator(lambda a, b, c: np.nan if rng.random() < 0.25 else a, CUBE).run(
        latin_hypercube(CUBE, 100)
    )
    region = HistoryMatch().run(Study(None, Observations({"output": 0.5}, 1), runs=runs)).region
    assert region.volume > 0.99


def test_a_thousand_outputs_are_matched_through_a_few():
    time = np.linspace(0, 1, 1000)

    def model(a, b, c):
        return {
            "y": np.outer(a, np.sin(6 * time))
            + np.exp(np.outer(b, time))
            + np.outer(c**2, time > 0.9)
        }

    simulator = FunctionSimulator(model, CUBE, vectorised=True, coords={"time": time})
    truth = {"a": [0.3], "b": [0.6], "c": [0.5]}
    noisy = simulator.run(truth).outputs.isel(run=0) + np.random.default_rng(0).normal(
        0, 0.02, 1000
    )
    study = HistoryMatch().run(Study(simulator, Observations(noisy, 0.02)))
    assert max(len(wave.observations) for wave in study.region.waves) <= 50
    assert study.region.contains(truth)[0]
    assert max(np.ptp(values.values) for values in study.region.sample(200).values()) < 0.2


def test_one_sided_and_closed_intervals_bound_the_region():
    simulator = FunctionSimulator(lambda a, b, c: {"p": np.exp(a), "q": b**2}, CUBE)
    targets = Observations.between({"p": np.exp(0.6), "q": 0.2**2}, {"q": 0.7**2})
    assert HistoryMatch().run(Study(simulator, targets)).region.volume == pytest.approx(
        0.4 * 0.5, rel=0.12
    )


@pytest.mark.parametrize("rule", ["guarded", "standard"])
@pytest.mark.parametrize("fast", [True, False])
def test_a_tiny_box_of_intervals_with_no_error_is_found(fast, rule):
    simulator = FunctionSimulator(
        lambda a, b, c: {"p": a, "q": b + c, "r": c}, CUBE, vectorised=True, fast=fast
    )
    targets = Observations.between({"p": 0.5, "q": 1.0}, {"p": 0.501, "q": 1.001, "r": 0.3}, sd=0)
    region = HistoryMatch(rule=rule).run(Study(simulator, targets)).region
    assert abs(region.volume - 0.3e-6) < 4 * region.volume_se < 0.3e-6


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("model", "target", "total"),
    [(lambda s: max(s, 6 * s - 12.5), 4, 2.75), (lambda s: min(s, 2.4), 2.42, 2.8)],
    ids=["steeper", "capped"],
)
def test_a_trend_is_confirmed_before_it_ends_the_match(model, target, total, seed):
    simulator = FunctionSimulator(lambda a, b, c: model(a + b + c), CUBE)
    study = HistoryMatch(waves=5).run(
        Study(simulator, Observations({"output": target}, 0.03), seed=seed)
    )
    assert study.region.contains(dict.fromkeys("abc", total / 3))[0]


def test_rounding_does_not_rule_out_an_exact_match():
    space = ParameterSpace(dict.fromkeys("ab", Parameter(0, 9, integer=True)))
    study = Study(FunctionSimulator(lambda a, b: a + b, space), Observations({"output": 7}, 0))
    assert HistoryMatch().run(study).region.contains({"a": range(8), "b": range(7, -1, -1)}).all()


def test_a_noisy_match_stops_when_more_runs_would_remove_little():
    def noisy(a, b, rng):
        return {"y": a + b + rng.normal()}

    simulator = FunctionSimulator(noisy, ParameterSpace({"a": (0, 10), "b": (0, 10)}))
    study = HistoryMatch().run(Study(simulator, Observations({"y": 10}, sd=0)))
    exact = 1 - 0.7**2  # where |a + b - 10| < 3
    assert study.results["settled"]
    assert len(study.region.waves) < 8
    assert exact - 0.02 < study.region.volume < 1.3 * exact


@pytest.mark.parametrize("recalled", [False, True])
def test_a_long_match_on_a_cheap_simulator_suggests_using_it_directly(
    recalled, tmp_path, monkeypatch, caplog
):
    simulator = FunctionSimulator(bumpy, ParameterSpace(dict.fromkeys("abc", (0, 1))))
    observed, match = Observations(bumpy(0.3, 0.6, 0.5), sd=0.001), HistoryMatch(waves=3)
    if recalled:  # a slow simulator's runs come from its folder just as quickly
        match.run(Study(simulator, observed, folder=tmp_path))
    caplog.clear()
    monkeypatch.setattr("discframe.analysis.stopwatch.perf_counter", count(1e12).__next__)
    match.run(Study(simulator, observed, folder=tmp_path))
    assert caplog.text.count("Mark it as fast") == (not recalled)
