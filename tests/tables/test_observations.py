import numpy as np
import pytest
import xarray as xr

from discframe import InputError, ParameterSpace, Runs
from discframe.tables import read_observations, read_runs, read_targets

SPACE = ParameterSpace({"x": (0, 1)})


def contents(observed):
    sds = np.sqrt(observed.moments.variances[0]).round(9)
    return dict(zip(observed.layout.labels, zip(observed.lower, sds, strict=True), strict=True))


def test_gaps_and_each_kind_of_sd(saved):
    path = saved("time,a,a_sd,b,error,c,note\n1,10,0.5,20,2,-40,x\n2,,,30,3,,y\n")
    observed = read_observations(path, {"b": "error", "c": 3}, relative_sd={"c": 0.1})
    assert contents(observed) == {
        "a[time=1]": (10, 0.5),
        "b[time=1]": (20, 2),
        "b[time=2]": (30, 3),
        "c[time=1]": (-40, 5),
    }
    assert observed.gaps == 2


def test_a_german_spreadsheet(saved):
    text = "März\r\n\r\nDATUM;Maß;SD\r\n01.02.2024;1.234,5;0,5\r\n;;\r\n13.02.2024;7,25;1\r\n"
    observed = read_observations(
        saved(text, "windows-1252"), variables={"mass": "maß"}, column="Datum", dim="day"
    )
    assert contents(observed) == {
        "mass[day=2024-02-01]": (1234.5, 0.5),
        "mass[day=2024-02-13]": (7.25, 1),
    }


@pytest.mark.parametrize(
    ("first", "second", "date_format"),
    [
        ("2024-02-01", "2024/2/3", None),
        ("01/02/2024", "13/02/2024", None),
        ("2/1/2024 00:00", "2/13/2024 00:00", None),
        ("2024-02-01", "13/02/2024", None),
        ("1 Feb 2024", "February 3, 2024", None),
        ("01-Feb-2024", "Sat, 03 Feb 2024", None),
        ("2024-02-01T01:00+01:00", "2024-02-03T00:00Z", None),
        ("01/02/24", "03/02/24", "%d/%m/%y"),
        ("20240201", "20240203", "%Y%m%d"),
    ],
)
def test_date_spellings(saved, first, second, date_format):
    path = saved(f"Date\ty\n{first}\t1\n{second}\t2\n")
    labels = read_observations(path, 1, date_format=date_format).layout.labels
    assert labels[0] == "y[time=2024-02-01]"
    assert labels[1] in ("y[time=2024-02-03]", "y[time=2024-02-13]")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("date,y\n01/02/2024,1\n03/02/2024,1", {}, "line 2: '01/02/2024'.*day or its month"),
        ("date,y\n13/02/2024,1\n02/13/2024,1", {}, "line 3.*another date has its day first"),
        ("date,y\n13/02/24,1", {}, "full year"),
        ("date,y\n13 Feb,1", {}, "full year"),
        ("date,y\n2024-02-30,1", {}, "is not a date"),
        ("date,y\n2024-02-01,1", {"date_format": "%d/%m/%Y"}, "not a date of the form"),
        ("date,y\n2024-02-01,1", {"date_format": "%Q"}, "cannot be used"),
        ("date,time,y\n2024-02-01,12:00,1", {}, "Name the one"),
        ("step,y\n1,1", {}, "no column 'time'"),
        ("time,y\n1,1\n,2", {}, "line 3"),
        ("time,y\n1,1", {"sd": None}, "'y' has no sd"),
        ("time,y\n1,1", {"sd": -1}, "negative"),
        ("time,y\n1,1", {"relative_sd": 5}, "not a percentage"),
        ("time,y,y_sd\n1,1,\n2,1,1", {"sd": None}, "sd is missing"),
        ("time,y\n1,1", {"sd": {"z": 1}}, "no column 'z'"),
    ],
)
def test_refusals_name_their_cause(saved, text, options, cause):
    with pytest.raises(InputError, match=cause):
        read_observations(saved(text), **{"sd": 1} | options)


def test_observations_from_netcdf(tmp_path):
    head = xr.DataArray([[1.0, np.nan]], {"well": ["a"], "time": [1, 2]})
    xr.Dataset({"head": head, "head_sd": head / 4}).to_netcdf(path := tmp_path / "seen.nc")
    assert contents(read_observations(path)) == {"head[well=a, time=1]": (1, 0.25)}
    path.write_text("time,head\n")
    with pytest.raises(InputError, match="as netCDF"):
        read_observations(path)


def test_runs_from_netcdf_and_from_labelled_columns_agree(saved, tmp_path):
    table = saved("x,y[time=2],y[time=1],z\n0.1,2,1,5\n0.2,,,\n")
    runs = read_runs(table, SPACE, labelled=True)
    assert runs.outputs["y"].sel(time=[1, 2], run=0).values.tolist() == [1, 2]
    runs.to_dataset().to_netcdf(path := tmp_path / "runs.nc")
    again = read_runs(path, SPACE)
    assert isinstance(again, Runs)
    assert again.failed.tolist() == runs.failed.tolist() == [False, True]
    xr.testing.assert_equal(again.outputs, runs.outputs)
    with pytest.raises(InputError, match=r"runs\.nc: there is no variable 'w'"):
        read_runs(path, SPACE, ["w"])


def test_labelled_targets(saved):
    text = 'output,value,sd\n"y[well=a, time=2024-01-31]",1,0.1\n"y[well=b, time=2024-02-01]",2,0.2'
    assert contents(read_targets(saved(text), labelled=True).observations) == {
        "y[well=a, time=2024-01-31]": (1, 0.1),
        "y[well=b, time=2024-02-01]": (2, 0.2),
    }


def test_a_code_for_a_gap(saved, tmp_path, caplog):
    path = saved("time,y,sd\n1,-999,-999\n2,5,1\n3,-1.0,1\n")
    assert contents(read_observations(path, missing=[-999, -1])) == {"y[time=2]": (5, 1)}
    single = xr.Dataset({"y": ("time", np.float32([-999.9, 5]))}, {"time": [1, 2]})
    single.to_netcdf(tmp_path / "y.nc")
    assert read_observations(tmp_path / "y.nc", 1, missing=-999.9).gaps == 1
    assert not caplog.records
    assert read_observations(path, 1).gaps == 0
    assert "'y' has the value -999" in caplog.text


def test_a_dry_day_needs_more_than_a_relative_error(saved):
    with pytest.raises(InputError, match=r"no error for y\[time=1\]"):
        read_observations(saved("time,y\n1,0\n2,5\n"), relative_sd=0.1)
