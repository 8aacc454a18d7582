"""What running and storing cost, and that nothing is lost."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.toys import busy_run, logged_run, quick_run
from discframe import Forecast, HistoryMatch, Observations, ParameterSpace, Pipeline, Study, sobol
from discframe.running import inspect
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace({"a": (0, 1), "b": (0, 1)})


def measure(quick):
    """Run every part in a folder of its own."""
    figures = {}
    for part, size in (
        (overhead, 400),
        (reopening, 100_000),
        (kills, 10 if quick else 50),
        (agreement, 20),
    ):
        with TemporaryDirectory() as folder:
            figures |= {
                name: round(float(value), 4) for name, value in part(Path(folder), size).items()
            }
    print(pd.Series(figures).to_string())
    return figures


def _timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def overhead(folder, count):
    """Runs that each keep a core busy for 50 ms, on two processes, counting their start-up."""
    points = sobol(SPACE, count)

    def bare():
        with ProcessPoolExecutor(2) as pool:
            list(pool.map(busy_run, *SPACE.array(points).T.tolist()))

    pool = _timed(bare)
    ours = _timed(
        lambda: Study(FunctionSimulator(busy_run, SPACE), folder=folder, workers=2).simulate(points)
    )
    return {"bare_pool_seconds": pool, "time_over_bare_pool": ours / pool}


def reopening(folder, most):
    """Store runs one call at a time, and then ask for them all again from a new study."""
    figures = {}
    for count in (most // 10, most):
        points = sobol(SPACE, count)

        def simulate(count=count, points=points):
            return Study(FunctionSimulator(quick_run, SPACE), folder=folder / str(count)).simulate(
                points
            )

        figures[f"store_{count}_seconds"], figures[f"reopen_{count}_seconds"] = (
            _timed(simulate),
            _timed(simulate),
        )
    files = sum(file.is_file() for file in (folder / str(most)).rglob("*"))
    growth = {
        f"{name}_growth": figures[f"{name}_{most}_seconds"]
        / figures[f"{name}_{most // 10}_seconds"]
        for name in ("store", "reopen")
    }
    return {**figures, **growth, f"files_for_{most}": files}


def _study(runs, **where):
    steps = Pipeline([HistoryMatch(runs=runs, waves=3), Forecast()])
    return steps.run(
        Study(FunctionSimulator(logged_run, SPACE), Observations({"y": 0.7}, 0.02), **where)
    )


def kills(folder, count):
    """Kill a study and its workers at random moments, and start it again each time."""
    rng, killed, lost, repeated, results = np.random.default_rng(0), 0, 0, 0, []
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent.parent)}

    def start(place):
        place.mkdir(exist_ok=True)
        (place / "made.log").touch()
        command = [sys.executable, "-m", "benchmarks.running"]
        return subprocess.Popen(
            command,
            cwd=place,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
            text=True,
        )

    def finish(process):
        process.stdout.readline()
        return process.communicate()[0]

    undisturbed = start(folder / "calm")
    undisturbed.stdout.readline()
    began = time.perf_counter()
    expected, duration = undisturbed.communicate()[0], time.perf_counter() - began
    while killed < count:
        place, stored, seen = folder / str(len(results)), set(), 0
        for last in (False,) * 5 + (True,):
            process = start(place)
            if last:
                results.append(finish(process))
            else:
                process.stdout.readline()  # its imports are done
                time.sleep(rng.uniform(0, 0.6 * duration))
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    killed += 1
                process.communicate()
            made = (place / "made.log").read_text().splitlines()
            repeated += sum(times for run, times in Counter(made[seen:]).items() if run in stored)
            runs = inspect(place / "study").runs if (place / "study/runs").exists() else None
            now = {f"{a!r} {b!r}" for a, b in runs.input_array.tolist()} if runs else set()
            lost, stored, seen = lost + len(stored - now), now, len(made)
    same = bool(expected) and set(results) == {expected}
    return {
        "kills": killed,
        "stored_runs_lost": lost,
        "stored_runs_repeated": repeated,
        "same_result_after_kills": same,
    }


def agreement(_, runs):
    """Whether one process, two, and a Dask cluster give the same forecast to the last bit."""
    from distributed import Client, LocalCluster

    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        Client(cluster) as client,
    ):
        forecasts = [
            _study(runs, **where).forecast for where in ({}, {"workers": 2}, {"executor": client})
        ]
    return {
        "executors_agree": len({(each.means.item(), each.variances.item()) for each in forecasts})
        == 1
    }


if __name__ == "__main__":
    print("ready", flush=True)
    print(_study(30, folder="study", workers=2).forecast.means.item())
