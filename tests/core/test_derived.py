import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from discframe import Derived, InputError, Peak, Study, Total, latin_hypercube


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
