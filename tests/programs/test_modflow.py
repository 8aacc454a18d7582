from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from discframe import FixedParameter, Parameter, ParameterSpace, TimeVarying
from discframe_adapters import SubprocessSimulator

TIME = 5.0 * np.arange(1, 9)


@pytest.fixture
def aquifer(program):
    return SubprocessSimulator(
        [program("mf6")],
        ParameterSpace(
            {"conductivity": Parameter(5, 20, "log"), "storage": Parameter(1e-4, 1e-3, "log")}
        ),
        settings={"heterogeneity": np.ones(21), "variation.pumping": {"time": TIME, "values": 1.0}},
        files={path.name: path for path in (Path(__file__).parent / "modflow/model").iterdir()},
        templates=["strip.npf.jinja", "strip.sto.jinja", "strip.wel.jinja"],
        outputs="heads.csv",
        coords={"time": TIME},
        base=Path(__file__).parent / "modflow",
        timeout=60,
    )


def test_the_steady_drawdown_is_darcys_and_a_refusal_is_a_failed_run(aquifer):
    runs = aquifer.run(
        {"conductivity": [20, 20], "storage": [1e-5, 1e-5]},
        {"heterogeneity": [np.ones(21), -np.ones(21)]},
    )
    heads = runs.outputs.sel(time=40).isel(run=0)
    slope = 100 / (20 * 20 * 100)  # the flow, over conductivity times thickness times width
    np.testing.assert_allclose(
        [heads["MIDDLE"], heads["WELL"]], [-500 * slope, -1000 * slope], 1e-4
    )
    assert "ended with status" in runs.errors[1]


def test_an_uneven_aquifer_with_an_unsteady_pump_is_matched_and_forecast(aquifer, prove):
    perturbations = [
        FixedParameter("heterogeneity", stats.lognorm(0.15)),
        TimeVarying("pumping", relative_sd=0.03, timescale=10),
    ]
    actual = {
        name: draws[0]
        for each in perturbations
        for name, draws in each.sample(aquifer, 1, 5).items()
    }
    study = prove(
        aquifer,
        best={"conductivity": 9.0, "storage": 3e-4},
        actual=actual,
        perturbations=perturbations,
        until=20,
        sd=0.02,
        rough=0.15,
    )
    assert study.region.volume < 0.1
    assert (study.forecast.sd["WELL"] < 0.15 * abs(study.forecast.mean["WELL"])).all()
