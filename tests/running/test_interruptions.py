import errno
import os
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest

from discframe import ParameterSpace, StoreError, Study
from discframe.running import inspect
from discframe.running.journal import Journal
from discframe_adapters import FunctionSimulator

SCRIPT = """
import sys, time
import numpy as np
from discframe import Forecast, HistoryMatch, Observations, ParameterSpace, Pipeline, Study
from discframe_adapters import FunctionSimulator

def model(a, b):
    time.sleep(0.02)
    with open("made.log", "a") as log:
        log.write(f"{a!r} {b!r}\\n")
    return {"y": np.sin(9 * a) + b, "z": a * b}

simulator = FunctionSimulator(model, ParameterSpace({"a": (0, 1), "b": (0, 1)}))
study = Study(simulator, Observations({"y": 0.7}, 0.05), folder="study", workers=int(sys.argv[1]))
print(Pipeline([HistoryMatch(waves=2), Forecast()]).run(study).forecast.means.item())
"""


def start(folder, workers):
    folder.mkdir(exist_ok=True)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT, str(workers)], cwd=folder, start_new_session=True, **pipes
    )


def made(folder):
    return (folder / "made.log").read_text().splitlines() if (folder / "made.log").exists() else []


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    return start(folder, 1).communicate()[0], set(made(folder))


@pytest.mark.parametrize("workers", [1, 2])
def test_the_same_command_resumes_after_ctrl_c_and_a_kill(tmp_path, undisturbed, workers):
    stored_then = []
    for after, stop in ((8, signal.SIGINT), (28, signal.SIGKILL)):
        process = start(tmp_path, workers)
        while len(made(tmp_path)) < after and process.poll() is None:
            time.sleep(0.002)
        os.killpg(process.pid, stop)
        process.communicate()
        stored = {f"{a!r} {b!r}" for a, b in inspect(tmp_path / "study").runs.input_array.tolist()}
        assert len(stored) >= after - 2 * workers
        stored_then.append((stored, len(made(tmp_path))))
    assert (start(tmp_path, workers).communicate()[0], set(made(tmp_path))) == undisturbed
    assert not any(stored & set(made(tmp_path)[count:]) for stored, count in stored_then)


@pytest.mark.parametrize("full_at", ["journal", "file"])
def test_a_full_disk_stops_the_study_and_loses_nothing(tmp_path, monkeypatch, full_at):
    calls, write = [], Journal._write

    def model(a):
        calls.append(a)
        return a

    def filling(journal, lines):
        if len(calls) >= 4 and list(tmp_path.rglob(".reserve")):
            write(journal, lines[:20])
            raise OSError(errno.ENOSPC, "No space left on device")
        write(journal, lines)

    def refusing(*_):
        raise RuntimeError("NetCDF: HDF error")

    simulator, points = (
        FunctionSimulator(model, ParameterSpace({"a": (0, 1)})),
        {"a": np.linspace(0, 1, 8)},
    )
    with monkeypatch.context() as patch:
        patch.setattr("discframe.running.store.write_netcdf", refusing)
        if full_at == "journal":
            patch.setattr(Journal, "_write", filling)
        with pytest.raises(StoreError, match="run again to resume"):
            Study(simulator, folder=tmp_path).simulate(points)
    assert len(calls) == (4 if full_at == "journal" else 8)
    runs = Study(simulator, folder=tmp_path).simulate(points).runs
    np.testing.assert_array_equal(runs.output_array.ravel(), points["a"])
    assert max(Counter(calls).values()) == 1
    assert not inspect(tmp_path).damaged
