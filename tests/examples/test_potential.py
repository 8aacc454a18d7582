import numpy as np
import pytest
import xarray as xr

from discframe import (
    BayesLinearEmulator,
    Calibration,
    Emulator,
    ExternalDiscrepancy,
    Forecast,
    HistoryMatch,
    KnownFormEmulator,
    MultiFidelityEmulator,
    Observations,
    Pipeline,
    StoreError,
    Study,
    diagnose,
    latin_hypercube,
    sobol,
)
from discframe.cli.studyfile.building import instance
from discframe.emulators.group import Group
from discframe.examples import potential
from discframe_adapters import FunctionSimulator

SPACE = potential.SPACE
TEST = potential.simulator().run(sobol(SPACE, 256, 3))


def test_the_model_has_the_properties_that_its_emulator_is_told():
    images = Group.generated(potential.SYMMETRIES, SPACE).unit_images(
        SPACE.to_unit(TEST.input_array)
    )
    assert len(images) == 8
    for image in images:
        np.testing.assert_allclose(
            potential.energy(*SPACE.from_unit(image).T), TEST.output_array[:, 0]
        )
    assert TEST.output_array.min() > potential.LEAST_ENERGY
    far = potential.energy(np.full(len(TEST), 1e-3), *TEST.input_array.T[1:])
    np.testing.assert_allclose(far, -potential.DISPERSION * 1e-18, rtol=1e-4)


def test_constraints_cut_the_error():
    runs = potential.simulator().run(latin_hypercube(SPACE, 60, 0))
    ours, plain = (
        diagnose(e.fit(runs), TEST) for e in (potential.emulator(), BayesLinearEmulator())
    )
    assert np.abs(ours.error_array).mean() < np.abs(plain.error_array).mean() / 4
    assert ours.within(2) > 0.88


def two_outputs(closeness, first_tilt, second_tilt, twist):
    energy = potential.energy(closeness, first_tilt, second_tilt, twist)
    return {"energy": energy, "later": 0.5 * energy}


SIMULATOR = FunctionSimulator(two_outputs, SPACE, vectorised=True)
OBSERVED = Observations(xr.Dataset({"energy": -30.0}), sd=2)
COARSE = potential.simulator(coarse=True).run(latin_hypercube(SPACE, 60, 9))


@pytest.mark.parametrize("emulator", [potential.emulator(), MultiFidelityEmulator(COARSE)])
def test_a_study_matches_forecasts_calibrates_and_reopens(emulator, tmp_path):
    steps = [
        HistoryMatch(ExternalDiscrepancy(sd=1), emulator=emulator, runs=25, waves=2),
        Forecast(emulator=emulator),
        Calibration(emulator=emulator),
    ]
    study = Pipeline(steps).run(Study(SIMULATOR, OBSERVED, seed=1, folder=tmp_path))
    kept = study.region.contains(TEST.inputs)
    assert kept[np.abs(TEST.output_array[:, 0] + 30) < 4].all()
    assert kept.mean() < 0.8
    assert abs(study.forecast.mean["later"] + 15) < 3 * study.forecast.sd["later"]
    before, after = (each.region.waves[-1].predictor for each in (study, Study.open(tmp_path)))
    np.testing.assert_allclose(after.predict(TEST.inputs).means, before.predict(TEST.inputs).means)


def test_a_reopened_study_says_that_it_lacks_a_plain_function(tmp_path):
    emulator = KnownFormEmulator(scale=lambda inputs: inputs["closeness"] ** 6)
    match = HistoryMatch(emulator=emulator, runs=20, waves=1)
    first = match.run(Study(SIMULATOR, OBSERVED, folder=tmp_path))
    with pytest.raises(StoreError, match="run the analysis again"):
        Study.open(tmp_path).region.contains(TEST.inputs)
    again = match.run(Study(SIMULATOR, OBSERVED, folder=tmp_path))
    assert (again.region.contains(TEST.inputs) == first.region.contains(TEST.inputs)).all()


def test_a_study_file_can_describe_the_constraints():
    inner = {"kind": "SymmetricEmulator", "symmetries": list(potential.SYMMETRIES)}
    known = {"kind": "KnownFormEmulator", "mean": {"energy": "builtins:len"}, "emulator": inner}
    made = instance(
        Emulator, {"kind": "BoundedEmulator", "lower": {"energy": -148}, "emulator": known}
    )
    assert made.bounds("energy") == (-148, np.inf)
    assert made.emulator.mean == {"energy": len}
    assert made.emulator.emulator.symmetries == list(potential.SYMMETRIES)
