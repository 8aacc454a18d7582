"""The cases that start a process of their own, and so count its imports."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd

from benchmarks.features.setups import EXTERNAL, RANGES, SPACE, TRUTH, case, lake, observed
from discframe import HistoryMatch, Study, sobol

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")


def _python(*arguments):
    def work():
        line, environment = [sys.executable, *arguments], os.environ | ONE_THREAD
        ended = subprocess.run(line, env=environment, capture_output=True, text=True)
        if ended.returncode:
            raise RuntimeError(ended.stderr)

    return work


def _command(line):
    return _python("-m", "discframe", *line.split())


def _tables(count):
    """Write ranges.csv, runs.csv and targets.csv, for four outputs."""

    def outputs(points):
        return pd.DataFrame(lake(4).run(points).outputs["mass"].values).add_prefix("y")

    design = sobol(SPACE, count)
    design.to_dataframe().join(outputs(design)).to_csv("runs.csv", index=False)
    targets = pd.DataFrame({"value": outputs(TRUTH).loc[0], "sd": 2})
    targets.to_csv("targets.csv", index_label="output")
    pd.DataFrame(RANGES, ["lower", "upper"]).T.to_csv("ranges.csv", index_label="name")


def _starter(draws):
    """The study that ``init`` writes, with this many draws in its assessment."""
    _command("init .")()
    text = Path("study.toml").read_text()
    Path("study.toml").write_text(text.replace("draws = 15", f"draws = {draws}"))


def _stored(count):
    """Keep a match of one wave, among this many runs, in the folder study."""
    start = observed(lake())
    study = Study(start.simulator, start.observations, folder="study")
    HistoryMatch(EXTERNAL, runs=50, waves=1).run(study).simulate(sobol(SPACE, count))


@case()
def import_xarray_and_scipy():
    return _python("-c", "import xarray, scipy.stats")


@case()
def import_discframe():
    return _python("-c", "import discframe")


@case()
def import_analyses():
    return _python("-c", "from discframe import Study, HistoryMatch, Forecast")


@case()
def command_help():
    return _command("--help")


@case()
def command_init():
    return _command("init study")


@case("points", 200)
def command_design(count):
    _tables(1)
    return _command(f"design --ranges ranges.csv -n {count} --out design.csv")


@case("points", 5000)
def command_emulate(count):
    _tables(100)
    sobol(SPACE, count).to_dataframe().to_csv("points.csv", index=False)
    return _command("emulate runs.csv --ranges ranges.csv --at points.csv --out predicted.csv")


@case("runs", 50, least=20)
def command_match(count):
    _tables(count)
    return _command("match runs.csv --ranges ranges.csv --targets targets.csv --out matched")


@case("draws", 15, least=5)
def command_run(draws):
    _starter(draws)
    return _command("run study.toml")


@case("runs", 2000)
def command_status(count):
    _stored(count)
    return _command("status study")


@case("runs", 2000)
def command_report(count):
    _stored(count)
    return _command("report study")


@case()
def command_demo():
    return _command("demo")
