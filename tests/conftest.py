import os
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import settings
from threadpoolctl import threadpool_limits

from discframe import Observations, ParameterSpace
from discframe_adapters import FunctionSimulator

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

TIME = np.arange(1, 7)


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    """The matrices here are small, and more threads only slow them."""
    with threadpool_limits(1):
        yield


@pytest.fixture
def data():
    """The folder of other people's data."""
    if "DISCFRAME_TEST_DATA" not in os.environ:
        pytest.skip("DISCFRAME_TEST_DATA is not set")
    return Path(os.environ["DISCFRAME_TEST_DATA"])


class Decay:
    """mass = initial exp(-rate t), which has closed forms for everything, and counts its runs."""

    time = TIME
    space = ParameterSpace({"rate": (0.1, 1.0)})
    observed = Observations(
        xr.Dataset({"mass": ("time", [78.0, 57.5, 43.0])}, {"time": [1, 2, 3]}), sd=1.0
    )

    def __init__(self):
        self.runs = 0

    def __call__(self, rate, initial=100.0, offset=0.0):
        self.runs += len(rate)
        return {
            "mass": np.reshape(initial, (-1, 1)) * np.exp(-np.outer(rate, TIME))
            + np.reshape(offset, (-1, 1))
        }

    def simulator(self, fast=False):
        return FunctionSimulator(
            self, self.space, vectorised=True, fast=fast, coords={"time": TIME}
        )


@pytest.fixture
def decay():
    return Decay()
