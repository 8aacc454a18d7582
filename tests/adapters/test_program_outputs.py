from datetime import date

import numpy as np
import pytest
import xarray as xr

from discframe import InputError, SimulatorError
from discframe_adapters import read_number

TIME = {"time": [1, 2]}


def read(shop, content, name="out.csv", coords=None, **options):
    """One run of a program that writes ``content``."""
    (shop.folder / "given").write_bytes(content.encode() if isinstance(content, str) else content)
    outputs = {"file": name, **options}
    simulator = shop.simulator(
        f"cp given {name}", files="given", outputs=outputs, coords=coords or {}
    )
    return simulator.run({"x": [1]})


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("time,y\n1,1.5D+03\n2,-2.9-241\n", {}),
        ("Results\n y;note;Time\n-2,9e-241;b;2\n1500;a;1\n", {}),
        ("   time    y  \n  1.0  1.5D+03  \n  2.0 -2.9-241  \n  3.0  *****\n", {"coords": TIME}),
        ("  1  1.5D+03\n  2 -2.9-241\n", {"header": ["time", "y"]}),
        ("y\n1500\n-2.9e-241\n", {"coords": TIME}),
        ("time,y,z\n1,1500,**\n2,-2.9e-241,**", {"names": "y", "final_newline": False}),
        ('{"time": [1, 2], "y": [1500, -2.9e-241], "note": "ok"}', {"name": "o.json"}),
        ('[{"time": 1, "y": 1500}, {"time": 2, "y": -2.9e-241}]', {"name": "o.json"}),
        ("start\ntime = 1\ny = 1.5D+03\ntime = 2\ny = -2.9-241\nmode = fast\n", {"name": "o.log"}),
        ("y: 1.5D+03 m\ny: -2.9-241 m\n", {"patterns": {"y": r"^y: (\S+)"}, "coords": TIME}),
    ],
)
def test_each_format_gives_the_same_series(shop, content, options):
    runs = read(shop, content, **options)
    assert runs.errors.tolist() == [""]
    assert list(runs.outputs) == ["y"]
    assert runs.outputs["y"].sel(time=[1, 2]).values.tolist() == [[1500, -2.9e-241]]


def test_single_values_dates_and_two_indexes(shop):
    assert read(shop, "débit m/s,b\n1,2\n").outputs["débit m/s"].values.tolist() == [1]
    assert read(shop, '{"a": {"b": 2}}', "o.json").outputs["a.b"].values.tolist() == [2]
    days = {"day": [date(2024, 1, 2)]}
    outputs = read(shop, "day,y\n2024-01-01,1\n2024-01-02,2\n", coords=days).outputs
    assert outputs["y"].sel(day="2024-01-02").item() == 2
    outputs = read(shop, "t,well,y\n1,a,1\n1,b,2\n2,a,3\n2,b,4\n", index=["t", "well"]).outputs
    assert outputs["y"].sel(t=2, well="a").item() == 3


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        ("", {}, "out.csv is empty"),
        ("time,y\n", {}, "no rows"),
        ("time,y\n1,5\n2,6.2", {}, "middle of a line"),
        ("time,y\n1,5\n2\n", {}, "y[time=2] is nan"),
        ("time,y\n1,5\n2,*****\n", {}, "y[time=2] is inf"),
        ("a,y\n1,*****\n", {}, "y is inf"),
        ("time,y\n1,5\n", {"coords": TIME}, "short, with no time = 2"),
        ("y\n5\n", {"coords": TIME}, "series along time"),
        ("y\n5\n6\n", {"coords": {"time": [1, 2, 3]}}, "does not fit the coords"),
        ("1 5\n2 6\n", {}, "has no header"),
        ("a,b\n1,2\n", {"names": "y"}, "no column 'y'"),
        ('{"y": [1, ', {"name": "o.json"}, "Cannot read o.json"),
        ('{"y": [1, null]}', {"name": "o.json"}, "is nan"),
        ("y = *****\n", {"name": "o.log"}, "y is nan"),
        ("no numbers\n", {"name": "o.log"}, "holds no outputs"),
    ],
)
def test_status_0_with_a_bad_file_is_a_failed_run(shop, content, options, cause):
    assert cause in read(shop, content, **options).errors[0]


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_netcdf_is_read_unless_it_is_cut_off_or_unwritten(shop, kind):
    data = xr.Dataset(
        {"y": ("time", np.arange(1.0, 301), {"units": "m"})}, {"time": np.arange(300)}
    )

    def written():
        data.to_netcdf(shop.folder / "whole.nc", format=kind)
        return (shop.folder / "whole.nc").read_bytes()

    outputs = read(shop, written(), "o.nc").outputs
    assert (outputs["y"].sel(time=299).item(), outputs["y"].attrs) == (300, {"units": "m"})
    assert "Cannot read o.nc" in read(shop, written()[:-80], "o.nc").errors[0]
    data["y"][-1] = 9.969209968386869e36
    assert "y[time=299] is nan" in read(shop, written(), "o.nc").errors[0]
    data["y"] = "time", np.append(np.ones(299), -2147483647).astype("int32")
    assert "y[time=299] is nan" in read(shop, written(), "o.nc").errors[0]


def test_a_missing_or_stale_file_is_a_failed_run(shop):
    shop.write("out.csv", "y\n1\n")
    for files, cause in (([], "did not write out.csv"), (["out.csv"], "out.csv is stale")):
        simulator = shop.simulator("true", outputs="out.csv", files=files)
        assert cause in simulator.run({"x": [1]}).errors[0]


SERIES = "echo time,y; for t in $(seq ${1%.*}); do echo $t,5; done"
TABLE = {"file": "stdout", "format": "csv"}


def test_a_short_series_fails_even_if_it_comes_first(shop):
    runs = shop.simulator(SERIES, outputs=TABLE, coords={"time": [1, 2, 3]}).run({"x": [2, 3, 1]})
    assert runs.failed.tolist() == [True, False, True]


def test_without_coords_a_series_is_held_to_earlier_runs(shop):
    simulator = shop.simulator(SERIES, outputs=TABLE)
    assert simulator.run({"x": [3, 2]}).failed.tolist() == [False, True]
    assert "is short" in shop.simulator(SERIES, outputs=TABLE).run({"x": [1]}).errors[0]
    with pytest.raises(SimulatorError, match="Give the simulator coords"):
        simulator.run({"x": [4]})


def test_a_parser_adds_outputs_and_its_error_fails_the_run(shop):
    def parser(folder):
        return {"z": 1 / read_number((folder / "z").read_text())}

    runs = shop.simulator("echo y = 1; echo ${1}D0 > z", parser=parser).run({"x": [0, 4]})
    assert "ZeroDivisionError" in runs.errors[0]
    assert (runs.outputs["y"][1], runs.outputs["z"][1]) == (1, 0.25)
    with pytest.raises(InputError, match="Two files hold the outputs y"):
        shop.simulator("echo y = 1", parser=lambda _: {"y": 1}).run({"x": [1]})
