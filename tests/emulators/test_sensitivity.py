import numpy as np
import pytest
from scipy import stats

from discframe import BayesLinearEmulator, InputError, Parameter, ParameterSpace, latin_hypercube
from discframe.emulators.sensitivity import main_effects, sensitivity
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace(dict.fromkeys("abc", (-np.pi, np.pi)))
# The variances that Ishigami's function owes to a alone, to b alone, and to a with c.
A, B, AC = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * 8 / 225


def ishigami(a, b, c):
    y = np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2
    return {"y": y, "flat": 0 * a + 2, "far": 1e9 + y}


SIMULATOR = FunctionSimulator(ishigami, SPACE, vectorised=True, fast=True)


@pytest.mark.parametrize("emulated", [False, True])
def test_it_finds_ishigamis_indices(emulated):
    model = SIMULATOR
    if emulated:
        model = BayesLinearEmulator().fit(SIMULATOR.run(latin_hypercube(SPACE, 250)), "y")
    found = sensitivity(model, "y")
    assert found.total["input"].values.tolist() == ["a", "b", "c"]
    np.testing.assert_allclose(
        found.first_order["y"], np.array([A, B, 0]) / (A + B + AC), atol=0.02
    )
    np.testing.assert_allclose(
        found.total["y"], np.array([A + AC, B, AC]) / (A + B + AC), atol=0.02
    )


def test_constant_missing_and_shifted_outputs():
    total = sensitivity(SIMULATOR, draws=500).total
    assert not total["flat"].any()
    np.testing.assert_allclose(total["far"], total["y"], atol=1e-6)
    holed = FunctionSimulator(
        lambda a, b, c: {"y": np.where(a > 3, np.nan, b)}, SPACE, vectorised=True, fast=True
    )
    assert sensitivity(holed).first_order["y"].isnull().all()


def test_it_finds_ishigamis_main_effects():
    effects = main_effects(SIMULATOR, "y", draws=1024)
    x = np.linspace(-np.pi, np.pi, 21)
    np.testing.assert_allclose(effects["input_value"].sel(input="b"), x)
    expected = [np.sin(x) * (1 + 0.1 * np.pi**4 / 5) + 3.5, 7 * np.sin(x) ** 2, 0 * x + 3.5]
    np.testing.assert_allclose(effects["y"], expected, atol=0.05)


def test_priors_weigh_the_inputs_and_series_keep_their_labels():
    space = ParameterSpace({"a": Parameter(-9, 9, prior=stats.norm(0, 1)), "b": (-3, 3)})
    time = np.array([1.0, 2.0])
    simulator = FunctionSimulator(
        lambda a, b: {"y": np.outer(a, time) + b[:, None]},
        space,
        vectorised=True,
        fast=True,
        coords={"time": time},
    )
    found = sensitivity(simulator).first_order["y"].sel(input="a", time=time)
    np.testing.assert_allclose(found, time**2 / (time**2 + 3), atol=0.01)


def test_one_input_explains_everything():
    simulator = FunctionSimulator(
        lambda a: {"y": a**2}, ParameterSpace({"a": (0, 1)}), vectorised=True, fast=True
    )
    assert sensitivity(simulator).first_order["y"].item() == pytest.approx(1, abs=0.01)
    np.testing.assert_allclose(main_effects(simulator, levels=3)["y"], [[0, 0.25, 1]])


def test_a_slow_simulator_is_refused():
    with pytest.raises(InputError, match="Pass a fitted emulator"):
        sensitivity(FunctionSimulator(ishigami, SPACE))
