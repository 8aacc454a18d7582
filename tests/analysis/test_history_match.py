import numpy as np
import pytest

from discframe import (
    BayesLinearEmulator,
    Discrepancy,
    ExternalDiscrepancy,
    HistoryMatch,
    InputError,
    Observations,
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
    assert "limit of 1 waves" in study.findings[-1]
    assert len(study.runs) == 10


def test_an_emulator_can_be_forced_on_a_fast_simulator(decay):
    HistoryMatch(emulator=BayesLinearEmulator()).run(
        Study(decay.simulator(fast=True), decay.observed)
    )
    assert decay.runs == 20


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
