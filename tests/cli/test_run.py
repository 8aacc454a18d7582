import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from discframe.report import Picture

MODEL = """
import time
from pathlib import Path

def model(x):
    with open("calls", "a") as calls:
        calls.write(f"{x}\\n")
    while Path("hold").exists() and len(Path("calls").read_text().split()) > 4:
        time.sleep(0.02)
    if x > 0.8 and Path("broken").exists():
        raise ValueError("<b>too big")
    return {"y": 2 * x, "z": x}
"""
STUDY = """
ranges.x = [0, 1]
targets = "targets.csv"
simulator = { kind = "function", function = "model.py:model" }
pipeline = [{ kind = "HistoryMatch", runs = 10, waves = 1 }, { kind = "Forecast", inputs = 20 }]
"""


@pytest.fixture
def small(run, monkeypatch):
    """A study in the folder s, whose model notes each call. Its figures are not rendered."""
    blank = classmethod(lambda cls, figure, title, caption, dpi: cls(title, caption, b"", (1, 1)))
    monkeypatch.setattr(Picture, "of", blank)
    (folder := Path("s")).mkdir()
    (folder / "model.py").write_text(MODEL)
    (folder / "study.toml").write_text(STUDY)
    (folder / "targets.csv").write_text("output,value,sd\ny,1,0.05\n")
    return folder


def summary(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def calls(folder):
    return (folder / "calls").read_text().split()


def edit(file, old, new):
    file.write_text(file.read_text().replace(old, new))


def test_from_init_to_a_report_and_again_after_a_move(run, small):
    assert run("init", "lake")[0] == 0
    status, _, errors = run("init", "lake")
    assert (status, "already has study.toml" in errors) == (1, True)
    given = sorted(Path("lake").iterdir())
    assert "At most 247 runs" in run("run", "lake/study.toml", "--plan")[1]
    assert "no runs yet" in run("status", "lake")[2]
    assert sorted(Path("lake").iterdir()) == given

    assert run("run", "lake/study.toml")[0] == 0
    first = summary("lake")
    assert 0 < first["volume"] < 0.3
    assert first["forecast"]["mass[time=7]"]["mean"] == pytest.approx(30, abs=4)
    assert first["runs"] + first["perturbed_runs"] <= 228
    assert "cannot be drawn" not in Path("lake/report.html").read_text()

    def stamps():
        kept = [*moved.rglob("*.nc"), *moved.rglob("output.csv")]
        return {file: file.stat().st_mtime_ns for file in kept}

    moved = Path("lake").rename("another place")
    before = stamps()
    assert run("run", str(moved / "study.toml"))[0] == 0
    assert run("report", str(moved / "store"), "--out", "out")[0] == 0
    assert "finished" in run("status", str(moved))[1]
    assert stamps() == before
    assert summary(moved) == summary("out") == first
    assert (moved / "forecast.csv").read_text() == Path("out/forecast.csv").read_text()
    edit(moved / "study.toml", "draws = 15", "draws = 16")
    assert "since study.toml was edited" in run("status", str(moved))[1]


def test_tables_replace_only_their_own_files(run, small):
    (small / "forecast.csv").write_text("my own weather forecast")
    for _ in range(2):
        assert run("run", "s/study.toml")[0] == 0
        assert summary(small)["files"]["forecast"] == "forecast-2.csv"
    assert (small / "forecast-2.csv").read_text().startswith("output,mean,sd,lower,upper\nz,0.")
    edit(small / "study.toml", ', { kind = "Forecast", inputs = 20 }', "")
    assert run("run", "s/study.toml")[0] == 0
    assert [path.read_text() for path in small.glob("forecast*")] == ["my own weather forecast"]


def test_failed_runs_are_listed_escaped_and_retried(run, small):
    (small / "broken").touch()
    assert run("run", "s/study.toml")[0] == 0
    failed = summary(small)["failed_runs"]
    assert f"of which {failed} failed" in run("status", "s")[1]
    header, *rows = run("status", "s/store", "--failed")[1].splitlines()
    assert header == "x,perturbed,failure"
    assert len(rows) == failed > 0
    page = (small / "report.html").read_text()
    assert "&lt;b&gt;too big" in page
    assert "<b>" not in page
    (small / "broken").unlink()
    assert run("run", "s/study.toml", "--retry-failed")[0] == 0
    assert summary(small)["failed_runs"] == 0


def test_an_empty_region_is_a_result(run, small):
    edit(small / "targets.csv", "y,1", "y,300")
    status, output, _ = run("run", "s/study.toml")
    assert status == 0
    assert "Check its units" in output
    assert (summary(small)["volume"], summary(small)["forecast"]) == (0, None)
    assert run("report", "s")[0] == 0
    assert summary(small)["finished"]


def test_a_direct_match_is_reported_without_its_simulator(run, small):
    edit(small / "study.toml", '"function",', '"function", fast = true,')
    assert run("run", "s/study.toml")[0] == 0
    first, made = summary(small), calls(small)
    assert run("report", "s")[0] == 0
    assert calls(small) == made
    assert summary(small)["volume"] == first["volume"]
    assert summary(small)["forecast"] == first["forecast"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_study_says_how_to_resume(run, small, stop):
    (small / "hold").touch()
    (small / "calls").touch()
    command = [sys.executable, "-m", "discframe", "run", "s/study.toml"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        # A background job inherits an order to ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            deadline = time.monotonic() + 60
            while len(calls(small)) < 5 and process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.02)
            assert "running now" in run("status", "s")[1]
            assert run("run", "s/study.toml")[0] == 1
            process.send_signal(stop)
            errors = process.communicate(timeout=60)[1]
        finally:
            process.kill()
    assert process.returncode == 128 + stop
    assert errors.splitlines()[1:] == [
        "Stopped. Finished runs are kept; resume with: discframe run s/study.toml"
    ]
    assert "unfinished" in run("status", "s")[1]
    assert "This study has not finished. It has stored 4 runs" in run("report", "s")[1]
    (small / "hold").unlink()
    assert run("run", "s/study.toml")[0] == 0
    assert len(calls(small)) == len(set(calls(small))) + 1  # the one that was cut short


def test_workers_and_a_dask_scheduler_agree(run, small):
    distributed = pytest.importorskip("distributed")
    assert run("run", "s/study.toml", "--workers", "2")[0] == 0
    first = summary(small)
    (small / "store").rename(small / "old")
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "n_workers": 1}
    with distributed.LocalCluster(**local, dashboard_address="127.0.0.1:0") as cluster:
        (small / "study.toml").write_text(f'{STUDY}cluster.address = "{cluster.scheduler_address}"')
        assert run("run", "s/study.toml")[0] == 0
        assert cluster.scheduler.n_tasks >= first["runs"]
    assert summary(small) == first


def test_a_job_that_the_queue_refuses_ends_the_run(small):
    pytest.importorskip("dask_jobqueue")
    (sbatch := Path("sbatch").absolute()).write_text("#!/bin/sh\necho 'no such queue' >&2; exit 1")
    sbatch.chmod(0o755)
    queue = 'kind = "SLURMCluster", cores = 1, memory = "1GB", scheduler_options.host = "127.0.0.1"'
    (small / "study.toml").write_text(f"{STUDY}cluster = {{ {queue} }}")
    done = subprocess.run(
        [sys.executable, "-m", "discframe", "run", "s", "--workers", "1"],
        env=os.environ | {"PATH": str(sbatch.parent)},
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 1
    assert done.stderr.splitlines()[1:] == [
        "Error: Cannot start or reach the cluster: no such queue"
    ]
