import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from discframe import (
    Derived,
    ExternalDiscrepancy,
    Forecast,
    HistoryMatch,
    InputError,
    ParameterSpace,
    Peak,
    StoreError,
    Study,
    Total,
    Trough,
    latin_hypercube,
)
from discframe.core.predictor import DirectPredictor
from discframe_adapters import FunctionSimulator


def curve(values, times):
    return xr.Dataset({"y": (("run", "time"), np.atleast_2d(values))}, {"time": times})


@given(st.floats(1, 4), st.floats(0.1, 10))
def test_a_parabolas_peak_is_exact_on_an_uneven_grid(centre, width):
    times = np.array([0, 0.4, 1.3, 2, 3.1, 3.5, 4.6, 5])
    peak = Peak("y").compute(curve(7 - (times - centre) ** 2 / width, times))
    assert (peak["y_peak_time"].item(), peak["y_peak_size"].item()) == pytest.approx((centre, 7))


def test_peaks_are_counted_and_one_outside_the_window_is_missing():
    times = np.linspace(0, 10, 101)
    waves = curve([np.sin(times), np.sin(0.7 * times)], times)
    np.testing.assert_allclose(
        Peak("y", 2).compute(waves)["y_peak2_time"], [2.5 * np.pi, np.nan], atol=1e-3
    )
    assert Peak("y", within=(0, 1)).compute(waves)["y_peak_size"].isnull().all()


def test_a_step_is_no_peak_but_a_flat_top_is():
    peak = Peak("y", 1).compute(curve([0, 1, 1, 2, 2, 1, 0], np.arange(7)))
    assert peak["y_peak1_time"].item() == 3.5


@pytest.mark.parametrize("within", [(None, None), (2, 6), (1, 4)])
@pytest.mark.parametrize(
    "values",
    [
        [22, 21, 20, 50, 42, 36, 32],  # a dose
        [32, 36, 42, 50, 20, 21, 22],
        [22, 21, 20, 50, 10, 5, 3],
        [20, 30, 40, 50, 49, 48, 47],
    ],
)
def test_a_corner_is_not_overshot(values, within):
    peak = Peak("y", within=within).compute(curve(values, np.arange(7)))
    assert (peak["y_peak_time"].item(), peak["y_peak_size"].item()) == (3, 50)


def test_a_smooth_peak_is_found_between_points_and_moves_continuously():
    times, centres = np.arange(20.0), np.linspace(8, 10, 2001)
    scaled = (times - centres[:, None]) / 3
    skewed = np.exp(1 - scaled - np.exp(-scaled))  # its top is 1, at the centre
    peak = Peak("y").compute(curve(skewed, times))
    np.testing.assert_allclose(peak["y_peak_time"], centres, atol=0.15)
    assert np.abs(peak["y_peak_size"] - 1).max() < (1 - skewed.max(axis=1)).max() / 4
    assert np.abs(np.diff(peak["y_peak_time"])).max() < 3e-3
    assert np.abs(np.diff(peak["y_peak_size"])).max() < 1e-4


def test_a_trough_is_a_minimum():
    times = np.linspace(0, 12, 121)
    trough = Trough("y", 2).compute(curve(3 + np.sin(times), times))
    found = trough["y_trough2_time"].item(), trough["y_trough2_size"].item()
    assert found == pytest.approx((3.5 * np.pi, 2), abs=1e-3)


@pytest.mark.parametrize("correlation", [0, 0.5])
@pytest.mark.parametrize("zero", [0, 2000])
def test_a_share_of_a_peaks_time_counts_from_the_start_of_its_window(zero, correlation):
    times = np.arange(20.0)
    simulator = FunctionSimulator(
        lambda a: {"y": 50 - (times - a) ** 2},
        ParameterSpace({"a": (8, 16)}),
        coords={"time": zero + times},
    )
    runs = simulator.run({"a": [12.5]}).derive(
        Peak("y", name="whole"),
        Peak("y", within=(zero + 10, None), name="late"),
        Derived("wait", lambda runs: runs["late_time"] - (zero + 12), vectorised=True),
    )
    exact = DirectPredictor(simulator, runs).predict({"a": [12.5]})
    external = ExternalDiscrepancy(relative_sd=0.1, correlation=correlation)
    sd = external.apply({"a": np.array([12.5])}, exact).sd
    found = [sd[name].item() for name in ("whole_time", "late_time", "late_size", "wait")]
    assert found == pytest.approx([1.25, 0.25, 5, 0.05])


def test_dates_count_in_days():
    daily = curve([0, 2, 3, 2, 0], pd.date_range("2024-02-27", periods=5, freq="2D"))
    assert Peak("y").compute(daily)["y_peak_time"].item() == 4
    assert Total("y", integrate=True).compute(daily)["y_total"].item() == 14
    assert Total("y").compute(daily)["y_total"].item() == 7


def test_deriving_reuses_runs_and_applies_to_later_ones(decay):
    study = Study(decay.simulator()).simulate(latin_hypercube(decay.space, 10))
    ratio = Derived("ratio", lambda run: run["mass"].sel(time=2) / run["mass"].sel(time=1))
    share = Derived("share", lambda runs: runs["mass"] / runs["mass_total"], vectorised=True)
    study = study.derive(ratio, Total("mass"), share)
    assert decay.runs == 10
    runs = study.simulate({"rate": [0.5]}).runs
    np.testing.assert_allclose(runs.outputs["ratio"], np.exp(-runs.inputs["rate"]))
    np.testing.assert_allclose(runs.outputs["share"].sum("time"), np.ones(11))


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (Peak("mas"), "Did you mean 'mass'"),
        (Total("mass", dim="day"), "no dimension 'day'"),
        (Total("mass", name="mass"), "already an output"),
        (Derived("late", lambda run: run["mass"][3:]), "other labels"),
        (Derived("all", lambda runs: runs["mass"].max(), vectorised=True), "along 'run'"),
    ],
)
def test_a_bad_derived_output_names_its_cause(decay, output, cause):
    with pytest.raises(InputError, match=cause):
        decay.simulator().run({"rate": [0.5]}).derive(output)


def test_a_function_that_raises_for_some_runs_leaves_the_output_missing(decay):
    first_below = Derived("drained", lambda run: run["time"][run["mass"] < 10][0])
    study = Study(decay.simulator(), derived=[first_below]).simulate({"rate": [0.2, 0.9]})
    runs = study.simulate({"rate": [0.1]}).runs
    np.testing.assert_array_equal(runs.outputs["drained"], [np.nan, 3, np.nan])
    assert not runs.failed.any()
    with pytest.raises(InputError, match="'typo' failed for every run: KeyError"):
        study.derive(Derived("typo", lambda run: run["mas"]))


def test_a_direct_prediction_derives_only_what_it_needs(decay):
    calls = []
    derived = [
        Total("mass"),
        Derived("double", lambda runs: 2 * runs["mass"] / runs["mass_total"], vectorised=True),
        Derived("unused", lambda run: calls.append(run) or 1.0),
        Total("double"),
    ]
    simulator = decay.simulator(fast=True)
    predictor = DirectPredictor(simulator, simulator.run({"rate": [0.5]}).derive(*derived))
    calls.clear()
    for rates in ([0.2, 0.3], [0.2, 0.5]):
        mass = predictor.predict({"rate": rates}, "mass").means
        np.testing.assert_allclose(mass, 100 * np.exp(-np.outer(rates, decay.time)))
        np.testing.assert_allclose(predictor.predict({"rate": rates}, "double_total").means, 2)
    assert not calls
    assert predictor.predict({"rate": [0.2]}).mean["unused"].item() == 1


@pytest.mark.parametrize("vectorised", [False, True])
def test_an_opened_study_takes_its_functions_back(decay, tmp_path, vectorised):
    simulator = decay.simulator(fast=True)
    derived = [Total("mass"), Derived("low", lambda run: run["mass"].min("time"), vectorised)]
    study = Study(simulator, decay.observed, derived=derived, folder=tmp_path)
    study = HistoryMatch(ExternalDiscrepancy(relative_sd=0.05), runs=20).run(study)

    bare = Study.open(tmp_path, simulator)
    assert bare.region.contains(bare.region.sample(3)).all()
    with pytest.raises(StoreError, match=r"output 'low'.*Study.open\(..., derived="):
        bare.simulate({"rate": [0.31]})
    bare.save()
    with pytest.raises(InputError, match="given for 'low' does not give the values"):
        Study.open(tmp_path, derived=[Derived("low", lambda run: run["mass"].max())])

    assert "one" in Study.open(tmp_path, derived=Total("mass", name="one")).runs.outputs
    opened = Study.open(tmp_path, simulator, derived=[*derived, Total("mass", name="new")])
    assert "new" in opened.runs.outputs
    found = opened.region.waves[0].predictor.predict({"rate": [0.31]}, "low")
    assert found.means.item() == pytest.approx(100 * np.exp(-0.31 * decay.time[-1]))

    files = {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
    forecast = Forecast("low", weighting="equal", inputs=5)
    explored, original = (forecast.run(each.replace(folder=None)) for each in (opened, study))
    np.testing.assert_allclose(explored.forecast.means, original.forecast.means)
    assert files == {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}
