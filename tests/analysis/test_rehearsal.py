import numpy as np
import pytest
from scipy import stats

from discframe import (
    Calibration,
    DiscrepancyAssessment,
    FixedParameter,
    Forecast,
    Observations,
    Parameter,
    ParameterSpace,
    Study,
)
from discframe.analysis.rehearsal import best_power
from discframe_adapters import FunctionSimulator

TIME = np.linspace(0, 2 * np.pi, 12, endpoint=False)
SHIFT = 0.5


def assessed(curve, **others):
    """Only x + shift is seen, so the posterior's sd is that of the shift, whatever the curve."""
    simulator = FunctionSimulator(
        lambda x, shift=0.0, a=0, b=0: {"y": curve(TIME + np.asarray(x + shift)[:, None])},
        ParameterSpace({"x": (-2.5, 2.5), **others}),
        coords={"time": TIME},
        vectorised=True,
        fast=True,
    )
    seen = Observations(simulator.run({"x": 0, "a": 2, "b": 2}).outputs.isel(run=0), 0.02)
    assessment = DiscrepancyAssessment([FixedParameter("shift", stats.norm(0, SHIFT))], inputs=40)
    return assessment.run(Study(simulator, seen))


@pytest.mark.parametrize("spread", [0.7, 1, 1.5, 2])
def test_the_power_undoes_a_variance_that_is_too_small(spread):
    worlds, marks = np.random.default_rng(0).normal(0, spread, (3000, 1)), np.r_[0:13, -12:0]
    power = best_power(-0.5 * (worlds - marks) ** 2, 1)
    assert power == pytest.approx(min(spread**-2, 1), rel=0.08)


def test_a_shifted_phase_lowers_the_power_and_restores_the_posteriors_spread():
    study = assessed(np.sin)
    reality, grid = Forecast("y").reality(study), np.linspace(-2.5, 2.5, 201)[:, None]
    gaussian = np.exp(reality.log_density(grid) / reality.power)
    assert np.sqrt(np.average(grid[:, 0] ** 2, weights=gaussian)) < 0.85 * SHIFT
    study = Calibration().run(study)
    assert study.results["likelihood_power"] == reality.power < 0.6
    assert study.posterior.summary["sd"]["x"] == pytest.approx(SHIFT, rel=0.2)
    assert any("to the power" in finding for finding in Forecast("y").run(study).findings[-3:])


@pytest.mark.parametrize("others", [{}, {"a": (2, 2), "b": Parameter(0, 4, integer=True)}])
def test_a_gaussian_discrepancy_keeps_its_whole_likelihood(others):
    study = Calibration().run(assessed(lambda phase: phase, **others))
    assert "likelihood_power" not in study.results
    assert study.posterior.summary["sd"]["x"] == pytest.approx(SHIFT, rel=0.1)
