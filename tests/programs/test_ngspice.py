from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from discframe import FixedParameter, ParameterSpace
from discframe_adapters import SubprocessSimulator

TIME = 1e-4 * np.arange(1, 9)


@pytest.fixture
def circuit(program):
    return SubprocessSimulator(
        [program("ngspice"), "-n", "-b", "filter.cir"],
        ParameterSpace({"resistance": (40, 160), "capacitance": (1e-6, 3e-6)}),
        settings={"winding": 1e-6, "leakage": 1e12},
        templates="filter.cir.jinja",
        outputs="out.txt",
        coords={"time": TIME},
        base=Path(__file__).parent / "ngspice",
        timeout=60,
    )


def test_the_ideal_circuit_rings_as_theory_says(circuit):
    voltage = circuit.run({"resistance": [50], "capacitance": [2e-6]}).outputs["v(out)"][0]
    decay = 50 / (2 * 0.01)
    turn = np.sqrt(1 / (0.01 * 2e-6) - decay**2)
    ringing = np.exp(-decay * TIME) * (np.cos(turn * TIME) + decay / turn * np.sin(turn * TIME))
    np.testing.assert_allclose(voltage, 1 - ringing, atol=1e-3)


def test_a_lossy_circuit_is_matched_and_forecast(circuit, prove):
    best = {"resistance": 80.0, "capacitance": 1.8e-6}
    study = prove(
        circuit,
        best=best,
        actual={"winding": 4.0, "leakage": 2500.0},
        perturbations=[
            FixedParameter("winding", stats.uniform(2, 4)),
            FixedParameter("leakage", stats.uniform(2000, 1500)),
        ],
        until=4.5e-4,
        sd=0.005,
        rough=0.04,
    )
    assert study.region.volume < 0.1
    assert (study.forecast.sd["v(out)"] < 0.03).all()
    # The leak keeps the voltage below the ideal circuit's, by about 80 parts in 2750.
    bias = study.discrepancy.moments({name: [value] for name, value in best.items()}).mean
    assert bias["v(out)"][0, -1].item() == pytest.approx(-80 / 2750, abs=0.015)
