"""What one analysis or discrepancy leaves for the next."""

import numpy as np
import pytest
import xarray as xr
from attrs import evolve

from discframe import (
    ABC,
    GPABC,
    ExternalDiscrepancy,
    HistoryMatch,
    InputError,
    Observations,
    ParameterSpace,
    Pipeline,
    ReifiedDiscrepancy,
    Study,
)
from discframe.testing import check_discrepancy
from discframe_adapters import FunctionSimulator
from tests.combinations.chain import PARTICLE, TRUE_DISCREPANCY, analyses, check_answer
from tests.combinations.problem import OBSERVED, Tank, random_level, simulator

LOWER = Observations(xr.Dataset({"level": ("time", [0.7, 1.2])}, {"time": [1, 2]}), sd=0.15)
FAR = {"rate": -0.7, "pump": 0.0}  # which matches those


@pytest.fixture(scope="module")
def emulated(tmp_path_factory):
    model, folder = simulator(random_level, fast=True), tmp_path_factory.mktemp("study")
    study = Study(model, OBSERVED, discrepancy=TRUE_DISCREPANCY, folder=folder)
    evolve(analyses()["GPABC"], inputs=60, replicates=100, waves=2).run(study)
    return Study.open(folder, model).replace(folder=None)


@pytest.mark.parametrize("name", ["HistoryMatch", "Calibration"])
def test_gp_abcs_waves_stand_only_for_their_own_observations(emulated, name):
    step = analyses()[name]
    assert not step.run(emulated).region.waves[0].withdrawn
    assert not emulated.region.contains(FAR).any()
    moved = step.run(emulated.replace(observations=LOWER))
    assert moved.region.contains(FAR).all()
    if name == "Calibration":
        assert moved.posterior.sample(500)["rate"].median() == pytest.approx(-0.7, abs=0.15)


def test_observing_more_withdraws_them_at_once(emulated):
    later = Observations(xr.Dataset({"level": ("time", [1.7])}, {"time": [3]}), sd=0.01)
    assert emulated.observing(later).region.volume == 1


@pytest.mark.parametrize("name", PARTICLE)
def test_particle_methods_follow_a_match_unless_it_had_a_discrepancy(name):
    step, study = analyses()[name], Study(Tank(), OBSERVED)
    check_answer(name, Pipeline([HistoryMatch(waves=1, replicates=2), step]).run(study))
    with pytest.raises(InputError, match="discrepancy=None"):
        step.run(study.replace(discrepancy=TRUE_DISCREPANCY))
    with pytest.raises(InputError, match="that HistoryMatch would leave") as refusal:
        Pipeline([Pipeline([HistoryMatch(TRUE_DISCREPANCY)]), step]).run(study)
    assert not len(refusal.value.study.runs)


@pytest.mark.parametrize("kind", [ABC, GPABC])
def test_abc_refuses_a_reified_discrepancy(kind):
    with pytest.raises(InputError, match=r"ABC .* reified"):
        kind(discrepancy=ReifiedDiscrepancy()).run(Study(Tank(), OBSERVED))


def wavy(x):
    wave = np.sin(9 * x)
    return {"a": wave, "b": wave + np.cos(13 * x), "c": np.sin(23 * x), "d": np.cos(31 * x)}


@pytest.mark.parametrize("order", ["after", "before", "nested", "extra"])
def test_a_reified_discrepancy_can_be_mixed(order):
    reified = ReifiedDiscrepancy(ExternalDiscrepancy(relative_sd=0.1), gamma=0.8, delta=0.5)
    mixing = ExternalDiscrepancy(sd=0.1, matrix={"a": {"a": 0.7, "b": 0.3}})
    total = {
        "after": reified + mixing,
        "before": mixing + reified,
        "nested": reified + ExternalDiscrepancy(sd=0.1) + mixing,
        "extra": evolve(reified, extra=mixing),
    }[order]
    model = FunctionSimulator(wavy, ParameterSpace({"x": (0, 1)}), vectorised=True, fast=True)
    check_discrepancy(total, model)
    if order == "after":
        point, weights = {"x": [0.3]}, np.array([0.7, 0.3, 0, 0])
        alone = reified.moments(point, simulator=model).covariance().values[0]
        sd = total.moments(point, "a", simulator=model).sd["a"].item()
        assert sd**2 == pytest.approx(weights @ alone @ weights + 0.1**2)
