import numpy as np
import pytest
import xarray as xr

from discframe import InputError, Layout
from discframe.tables import read_series, read_targets


@pytest.fixture
def file(tmp_path):
    def file(text):
        (tmp_path / "t.csv").write_text(text)
        return tmp_path / "t.csv"

    return file


def test_a_series_keeps_whole_times_whole_and_reads_dates(file):
    rain = read_series(file("Hour;Rain\n0;0,5\n1;2\n"), "rain", dim="hour")
    assert (rain["hour"].dtype.kind, rain.values.tolist()) == ("i", [0.5, 2])
    rain = read_series(
        file("day,rain\n02/01/2024,3\n"), "rain", along="day", date_format="%d/%m/%Y"
    )
    assert rain.sel(time=np.datetime64("2024-01-02")) == 3
    with pytest.raises(InputError, match=r"line 3: .* is not after the row above"):
        read_series(file("time,rain\n1,0\n1,2\n"), "rain")


def test_a_target_may_have_a_relative_error(file):
    text = "output,value,sd,relative_sd\na,-40,3,0.1\nb,20,,0.1\nc,1,7,\n"
    assert read_targets(file(text)).observations.moments.variances.tolist() == [[25, 4, 49]]
    with pytest.raises(InputError, match="not a percentage"):
        read_targets(file("output,value,relative_sd\na,1,10\n"))


@pytest.mark.parametrize(
    ("name", "dim", "remedy"),
    [("index", "time", 'dim = "year"'), ("Index", "year", r"variables = \['index'\]")],
)
def test_observations_that_nearly_fit_are_told_the_key_to_give(name, dim, remedy):
    known = Layout.of(xr.Dataset({"index": ("year", [0.0])}, {"year": [1]}))
    with pytest.raises(InputError, match=remedy):
        known.locate(Layout.of(xr.Dataset({name: (dim, [0.0])}, {dim: [1]})))
