"""netCDF files, which stand in for tables whose values have several dimensions."""

from os import fspath
from pathlib import Path

import xarray as xr

from discframe.core.errors import InputError
from discframe.tables.source import File


def is_netcdf(path: File) -> bool:
    """Whether a file is named as netCDF."""
    return Path(path).suffix.lower() in (".nc", ".nc4", ".cdf", ".netcdf")


def read_netcdf(path: File) -> xr.Dataset:
    """The whole of a file, with NaN for its fill values."""
    try:
        # As a Path it cannot be taken for an address to fetch.
        return xr.load_dataset(Path(path).absolute(), engine="netcdf4", decode_timedelta=False)
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"Cannot read {fspath(path)} as netCDF: {cause}.") from None
