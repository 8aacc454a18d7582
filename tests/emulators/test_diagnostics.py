import numpy as np
import pytest

from discframe import (
    BayesLinearEmulator,
    EmulatorPrior,
    ExternalDiscrepancy,
    Observations,
    ParameterSpace,
    Runs,
    Wave,
    diagnose,
    validate,
)
from discframe.emulators.repairs import repair

SPACE = ParameterSpace(dict.fromkeys("ab", (-1, 1)))


def world(sd, outputs=1):
    """An emulator with a prior sd of one, fitted to draws from a process whose sd is ``sd``."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (120, 2))
    correlation = 0.99 * np.exp(-((x[:, None] - x) ** 2).sum(axis=2) / 0.25) + 0.01 * np.eye(120)
    draws = sd * rng.multivariate_normal(np.zeros(120), correlation, outputs)
    runs = Runs.from_data(SPACE, SPACE.columns(x) | {f"y{i}": draw for i, draw in enumerate(draws)})
    prior = EmulatorPrior(1, {"a": 0.5, "b": 0.5}, 0.01, [0])
    return BayesLinearEmulator(prior=prior).fit(runs.take(slice(40))), runs.take(slice(40, None))


def test_a_right_emulator_has_nominal_diagnostics():
    fitted, others = world(1, outputs=200)
    for found in (diagnose(fitted), diagnose(fitted, others)):
        table = found.to_dataset()
        assert table["within_2_sd"].mean() == pytest.approx(0.954, abs=0.01)
        assert table["mahalanobis"].mean() == pytest.approx(1, abs=0.06)
    # With the errors' covariance, the distance is chi-square with a degree for each run.
    assert table["mahalanobis"].std() == pytest.approx(np.sqrt(2 / 80), rel=0.2)
    assert (table["p_value"] < 0.1).mean() == pytest.approx(0.1, abs=0.06)


def test_an_overconfident_emulator_is_found_and_repaired():
    fitted, others = world(4)
    found = diagnose(fitted, others)
    assert found.to_dataset()["p_value"] < 1e-9
    assert found.inflation[0] == pytest.approx(16, rel=0.5)
    assert diagnose(repair(fitted, found), others).within(3.001) >= 0.99


def test_an_emulator_past_repair_rules_nothing_out():
    fitted, others = world(1000)
    repaired = repair(fitted, diagnose(fitted, others))
    assert list(repaired.failures) == ["y0"]
    assert (
        Wave(repaired, Observations({"y0": 1e5}, 1), ExternalDiscrepancy())
        .within(others.input_array)
        .all()
    )


@pytest.mark.parametrize(("sd", "loses"), [(1, False), (30, True)])
def test_acceptable_runs_that_would_be_ruled_out_are_counted(sd, loses):
    fitted, others = world(sd)
    found = validate(
        Wave(fitted, Observations({"y0": 0.0}, sd / 20), ExternalDiscrepancy()), others
    )
    np.testing.assert_array_equal(found.acceptable, np.abs(others.outputs["y0"]) <= 3 * sd / 20)
    assert bool(len(found.wrongly_ruled_out)) == loses
