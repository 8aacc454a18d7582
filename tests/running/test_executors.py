import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from scipy import stats

from discframe import (
    DiscrepancyAssessment,
    FixedParameter,
    Forecast,
    HistoryMatch,
    InputError,
    Observations,
    ParameterSpace,
    Pipeline,
    Study,
)
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace({"a": (0, 1)})


def whole_study(**where):
    def model(a, rng, shift=0.0):  # local, as a notebook's function is
        time.sleep(0.002 * rng.random())
        return {"y": np.sin(3 * a) + shift + rng.normal(0, 0.01), "z": a**2 + shift}

    assessment = DiscrepancyAssessment(
        [FixedParameter("shift", stats.norm(0, 0.05))], inputs=4, draws=10
    )
    steps = Pipeline([HistoryMatch(waves=1, replicates=2), assessment, Forecast()])
    return steps.run(
        Study(FunctionSimulator(model, SPACE), Observations({"y": 0.5}, 0.05), **where)
    )


@pytest.fixture(scope="module")
def dask_client():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with (
        distributed.LocalCluster(**options, worker_dashboard_address="127.0.0.1:0") as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_every_way_of_running_agrees_exactly(dask_client, tmp_path):
    alone = whole_study()
    with ThreadPoolExecutor(3) as threads:
        others = [
            whole_study(workers=2, folder=tmp_path),
            whole_study(executor=threads),
            whole_study(executor=dask_client),
        ]
    for other in others:
        xr.testing.assert_identical(other.runs.to_dataset(), alone.runs.to_dataset())
        xr.testing.assert_identical(other.forecast.to_dataset(), alone.forecast.to_dataset())


def test_a_dask_worker_killed_midway_loses_no_run(dask_client, tmp_path):
    marker = tmp_path / "killed"

    def model(a):
        if a > 0.5 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        return 2 * a

    points = np.linspace(0, 1, 30)
    runs = (
        Study(FunctionSimulator(model, SPACE), executor=dask_client, folder=tmp_path / "study")
        .simulate({"a": points})
        .runs
    )
    assert marker.exists()
    np.testing.assert_array_equal(runs.output_array.ravel(), 2 * points)


def test_a_run_that_crashes_its_worker_fails_alone_and_threads_are_shared_out(monkeypatch):
    def model(a):
        if a == 0.5:
            os._exit(1)
        return float(os.environ["OPENBLAS_NUM_THREADS"])

    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    runs = (
        Study(FunctionSimulator(model, SPACE), workers=2).simulate({"a": np.linspace(0, 1, 9)}).runs
    )
    assert runs.errors.tolist() == [""] * 4 + ["it crashed its worker process"] + [""] * 4
    assert 1 <= np.nanmax(runs.output_array) <= max(os.cpu_count() // 2, 1)


def test_a_simulator_that_cannot_be_sent_is_named():
    lock = threading.Lock()
    with pytest.raises(InputError, match="cannot be sent"):
        Study(FunctionSimulator(lambda a: lock and a, SPACE), workers=2).simulate({"a": [0.1]})
    with pytest.raises(InputError, match="either workers"):
        Study(FunctionSimulator(lambda a: a, SPACE), executor=4)
