import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from discframe import HistoryMatch, Observations, ParameterSpace, Study
from discframe_adapters import SubprocessSimulator


@pytest.fixture
def cluster(program, tmp_path):
    """Dask workers that Slurm starts, on a cluster such as ``.ci/slurm`` makes."""
    program("sbatch")
    # Only a cluster that is named is used, so the tests never queue jobs on someone's real one.
    if not _is_test_cluster():
        refuse = pytest.fail if os.environ.get("DISCFRAME_REQUIRE_PROGRAMS") else pytest.skip
        refuse("the test cluster is not running: source .ci/slurm")
    from dask_jobqueue import SLURMCluster

    with SLURMCluster(
        cores=1,
        memory="1GB",
        walltime="00:05:00",
        log_directory=str(tmp_path),
        local_directory=str(tmp_path),
        scheduler_options={"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0"],
        job_directives_skip=["--mem"],
        job_extra_directives=["--begin=now+4"],
    ) as started:
        yield started


def _is_test_cluster():
    return (
        "SLURM_CONF" in os.environ
        and "ClusterName=ci\n" in Path(os.environ["SLURM_CONF"]).read_text()
    )


def test_a_match_runs_on_slurm_and_queueing_does_not_count_towards_the_time_limit(
    cluster, tmp_path
):
    from distributed import Client

    model = tmp_path / "model.py"
    model.write_text(
        "import json, math, os, sys\n"
        "job = int(os.environ['SLURM_JOB_ID'])\n"
        "print(json.dumps({'y': math.sin(float(sys.argv[1])), 'job': job}))\n"
    )
    simulator = SubprocessSimulator(
        [sys.executable, "-S", str(model), "{{ a }}"],
        ParameterSpace({"a": (0, 1.5)}),
        outputs=[{"file": "stdout", "format": "json"}],
        timeout=3,
        folder=tmp_path / "work",
    )
    with Client(cluster, set_as_default=False) as client:
        began = time.monotonic()
        cluster.scale(jobs=2)
        start = Study(
            simulator, Observations({"y": 0.5}, 0.02), executor=client, folder=tmp_path / "study"
        )
        study = HistoryMatch().run(start)
        jobs = subprocess.check_output(["squeue", "-h", "-o", "%i"], text=True).split()
    assert time.monotonic() - began > 3
    assert not study.runs.failed.any()
    assert set(study.runs.outputs["job"].values) <= set(map(float, jobs))
    assert study.region.contains({"a": [np.arcsin(0.5), 0.8]}).tolist() == [True, False]
