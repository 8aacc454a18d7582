import numpy as np
import pytest
import xarray as xr
from scipy import stats

from discframe import (
    Calibration,
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    FieldEmulator,
    FixedParameter,
    Forecast,
    HistoryMatch,
    InputError,
    Observations,
    ParameterSpace,
    Study,
    latin_hypercube,
    sobol,
)
from discframe.report import study_report
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace({"a": (-1, 1), "b": (-1, 1)})
COORDS = {"y": np.linspace(0, 1, 12), "x": np.linspace(0, 1, 15)}
Y, X = np.meshgrid(*COORDS.values(), indexing="ij")
SHAPES = np.array([X - 0.5, 0.05 * np.sin(9 * Y)])
TRUTH = {"a": 0.3, "b": -0.4}
FIELD = FieldEmulator()
SMOOTH = ExternalDiscrepancy(0.03, lengths={"x": 0.3, "y": 0.3})


def model(a, b, tilt=0.0):
    return {"u": 2 + a * SHAPES[0] + b * SHAPES[1] + tilt * X * Y, "later": a + b + tilt}


SIMULATOR = FunctionSimulator(model, SPACE, coords=COORDS)
RUNS = SIMULATOR.run(latin_hypercube(SPACE, 20))


def observed(values, sd=0.02):
    return Observations({"u": xr.DataArray(values, COORDS)}, sd)


def world(discrepancy, seed=0, sd=0.02):
    """Observations of a reality drawn from the discrepancy, and the covariance of their errors."""
    error = discrepancy.moments(TRUTH, "u", simulator=SIMULATOR).plus(0, sd).at(0)
    values = model(**TRUTH)["u"] + error.sample(1, seed)["u"].values[0]
    return observed(values, sd), error.covariance().values


def test_the_region_is_the_ellipse_of_generalised_least_squares():
    seen, covariance = world(ExternalDiscrepancy(0.03))
    study = HistoryMatch(ExternalDiscrepancy(0.03), emulator=FIELD).run(
        Study(None, seen, runs=RUNS)
    )
    design, points = SHAPES.reshape(2, -1), SPACE.array(sobol(SPACE, 2**14))
    precision = design @ np.linalg.solve(covariance, design.T)
    best = np.linalg.solve(
        precision, design @ np.linalg.solve(covariance, seen.moments.means[0] - 2)
    )
    distance = (((points - best) @ precision) * (points - best)).sum(axis=1)
    expected = distance <= stats.chi2.isf(2 * stats.norm.sf(3), 2)
    assert expected.sum() > 20
    np.testing.assert_array_equal(study.region.contains(points), expected)


@pytest.mark.parametrize(
    "discrepancy",
    [
        SMOOTH,
        ExternalDiscrepancy(relative_sd=0.03, mean=0.5, scale=1.5),
        ExternalDiscrepancy(lambda a: 0.02 * np.exp(2 * a), lengths={"x": 1.0}),
    ],
    ids=["correlated", "scaled and relative", "input-dependent"],
)
def test_the_true_input_has_a_chi_square_implausibility(discrepancy):
    start = Study(None, world(discrepancy)[0], runs=RUNS)
    wave = HistoryMatch(discrepancy, emulator=FIELD).run(start).region.waves[0]
    error = discrepancy.moments(TRUTH, "u", simulator=SIMULATOR).plus(0, 0.02).at(0)
    fields = (model(**TRUTH)["u"] + error.sample(4000)["u"].values).reshape(4000, -1)
    summaries = (fields - wave.projection.centre) @ wave.projection.matrix.T
    reality = wave.reality(SPACE.array(TRUTH))
    covariance = reality.covariance()[0].values + wave.observations.moments.covariance()[0].values
    white = np.linalg.solve(np.linalg.cholesky(covariance), (summaries - reality.means).T)
    np.testing.assert_allclose(white @ white.T / 4000, np.eye(len(white)), atol=0.1)


def test_a_basis_that_cannot_represent_the_observations_is_extended():
    seen = observed(model(a=0.3, b=0.9)["u"], 0.005)
    study = HistoryMatch(emulator=FieldEmulator(rank=1)).run(Study(None, seen, runs=RUNS))
    assert "of which 1 was added" in study.findings[0]
    assert study.region.contains({"a": 0.3, "b": [0.9, 0.7]}).tolist() == [True, False]


def test_a_pattern_that_no_run_has_is_reported_and_does_not_empty_the_region(caplog):
    seen = observed(model(**TRUTH)["u"] + 0.2 * np.cos(2 * np.pi * 7 * X))
    study = HistoryMatch(emulator=FIELD).run(Study(None, seen, runs=RUNS))
    assert study.region.contains(TRUTH)[0]
    assert study.results["unrepresented"] == pytest.approx(10, rel=0.1)
    assert "No combination of the runs" in caplog.text
    honest = HistoryMatch(SMOOTH, emulator=FIELD).run(Study(None, world(SMOOTH)[0], runs=RUNS))
    assert "unrepresented" not in honest.results


def test_observations_on_another_grid_are_named():
    seen = Observations({"u": xr.DataArray(X, {**COORDS, "x": COORDS["x"] + 0.03})}, 1)
    with pytest.raises(InputError, match=r"no output u\[y=0, x=0.03\]"):
        Study(None, seen, runs=RUNS)


def test_a_few_cells_are_matched_one_by_one():
    seen = Observations({"u": xr.DataArray(model(**TRUTH)["u"], COORDS)[::6, ::7]}, 0.01)
    study = HistoryMatch(emulator=FIELD).run(Study(None, seen, runs=RUNS))
    assert study.region.contains({"a": [0.3, 0.5], "b": -0.4}).tolist() == [True, False]


def test_the_whole_workflow_has_its_closed_form_and_is_stored(tmp_path):
    seen = observed(model(**TRUTH, tilt=0.05)["u"])
    study = HistoryMatch(ExternalDiscrepancy(0.02), emulator=FIELD).run(
        Study(SIMULATOR, seen, folder=tmp_path)
    )
    study = DiscrepancyAssessment([FixedParameter("tilt", stats.norm(0, 0.05))], budget=500).run(
        study
    )
    assert study.results["rejudged"]
    study = HistoryMatch(emulator=FIELD).run(study)
    study = Forecast(emulator=FIELD, inputs=1000).run(Calibration(emulator=FIELD).run(study))
    design = np.vstack([SHAPES.reshape(2, -1), (X * Y).ravel()])
    covariance = np.linalg.inv(design @ design.T / 0.02**2 + np.diag([0, 0, 0.05**-2]))
    estimate = covariance @ design @ (seen.moments.means[0] - 2) / 0.02**2
    table = study.posterior.summary
    np.testing.assert_allclose(table["sd"], np.sqrt(covariance.diagonal()[:2]), rtol=0.12)
    np.testing.assert_allclose((table["mean"] - estimate[:2]) / table["sd"], 0, atol=0.2)
    variance = covariance.sum()
    assert float(study.forecast.sd["later"]) == pytest.approx(variance**0.5, rel=0.12)
    assert study.forecast.sample(4000)["later"].std() == pytest.approx(variance**0.5, rel=0.12)
    again, points = Study.open(tmp_path), sobol(SPACE, 256)
    np.testing.assert_allclose(again.region.score(points), study.region.score(points))
    np.testing.assert_allclose(again.forecast.covariance(), study.forecast.covariance())


def test_a_field_match_has_a_report(tmp_path):
    study = HistoryMatch(SMOOTH, emulator=FIELD).run(Study(None, world(SMOOTH)[0], runs=RUNS))
    study_report(study).write(tmp_path / "report.html")
    assert "through 2 summaries" in (tmp_path / "report.html").read_text()


def pulse(a, b):
    time = np.linspace(-2, 2, 120)
    return {"y": xr.DataArray((3 + 2 * a) * np.exp(-2 * (time - b) ** 2) + 0.02, {"t": time})}


PULSE = FunctionSimulator(pulse, SPACE)


def test_a_relative_error_far_from_the_mean_field_raises_no_false_alarm():
    noisy = pulse(0.9, -0.9)["y"] * np.random.default_rng(0).normal(1, 0.1, 120)
    start = Study(
        None, Observations({"y": noisy}, 0.01), runs=PULSE.run(latin_hypercube(SPACE, 30))
    )
    study = HistoryMatch(ExternalDiscrepancy(relative_sd=0.1), emulator=FIELD).run(start)
    assert "unrepresented" not in study.results


def test_runs_are_added_where_emulator_error_would_decide_the_forecast(caplog):
    truth = pulse(0.3, -0.2)["y"]
    study = Forecast(emulator=FIELD).run(Study(PULSE, Observations({"y": truth[:60]}, 0.002)))
    assert 20 < len(study.runs) <= Forecast(emulator=FIELD).planned_runs(study)
    assert np.abs(study.forecast.mean["y"] - truth[60:]).max() < 0.05
    Forecast(emulator=FIELD).run(Study(None, study.observations, runs=study.runs.take(slice(12))))
    assert "intervals may be too narrow" in caplog.text
