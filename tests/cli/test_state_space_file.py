import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from discframe.report import Picture
from discframe.statespace.population import Sweep

MODEL = """
from discframe import ParameterSpace, StateSpaceModel

class River(StateSpaceModel):
    def __init__(self, space, times):
        self.space, self.times = space, times

    def initial(self, inputs, noise):
        return {"level": noise.normal()}

    def transition(self, state, start, end, inputs, noise):
        return {"level": inputs["memory"] * state["level"] + 0.5 * noise.normal()}

    def observe(self, state, time, inputs):
        return {"flow": state["level"]}

class Whole(River):
    def __init__(self, times):
        self.space, self.times = ParameterSpace({"memory": (0, 1)}), times
"""
HEAD = """
ranges = { memory = [0, 1] }
simulator = { kind = "model.py:River" }
observations = { path = "flow.csv", sd = 0.5 }
"""
FILTER = '[[pipeline]]\nkind = "ParticleFilter"\ninputs = { memory = 0.8 }\nparticles = 2000\n'
SMC2 = '[[pipeline]]\nkind = "SMC2"\npoints = 64\nparticles = 32\nrepeats = 2\n'
PMMH = '[[pipeline]]\nkind = "PMMH"\nparticles = 16\nmost_steps = 10\n'
SMOOTHER = '[[pipeline]]\nkind = "ParticleSmoother"\nfilters = 20\nparticles = 50\n'
FLOWS = [0.9, 1.4, "", 1.1, 0.3, 0.8, "", ""]
RESULTS = ["evidence", "posterior", "filtering", "paths", "forecast"]


def exact_log_likelihood(memory):
    steps = np.arange(len(FLOWS))
    seen = [step for step in steps if FLOWS[step] != ""]
    effects = np.tril(memory ** abs(steps[:, None] - steps)) * np.where(steps, 0.5, 1)
    covariance = effects[seen] @ effects[seen].T + 0.25 * np.eye(len(seen))
    return stats.multivariate_normal(cov=covariance).logpdf([FLOWS[step] for step in seen])


@pytest.fixture
def write(run, monkeypatch):
    """Writes a study's files. Its figures will be made, but not rendered."""
    blank = classmethod(lambda cls, figure, title, caption, dpi: cls(title, caption, b"", (1, 1)))
    monkeypatch.setattr(Picture, "of", blank)

    def write(text, flows=FLOWS, model=MODEL, time="{}"):
        rows = [f"{time.format(number)},{flow}\n" for number, flow in enumerate(flows, 1)]
        Path("flow.csv").write_text("".join(["time,flow\n", *rows]))
        Path("model.py").write_text(model)
        Path("study.toml").write_text(text)

    return write


def summary(folder="."):
    return json.loads(Path(folder, "summary.json").read_text())


def test_every_result_is_reported_and_a_finished_study_stays_as_it_is(run, write):
    write(HEAD + FILTER + SMC2 + SMOOTHER)
    assert "2. SMC2: 2 x 64 points" in run("run", "study.toml", "--plan")[1]
    assert not Path("store").exists()
    status, _, errors = run("run", "study.toml")
    assert status == 0, errors
    found, page = summary(), Path("report.html").read_text()
    likelihoods = np.exp([exact_log_likelihood(each) for each in np.arange(0.01, 1, 0.02)])
    assert found["evidence"]["log_evidence"] == pytest.approx(np.log(likelihoods.mean()), abs=0.3)
    assert found["filtering"]["log_likelihood"] == pytest.approx(exact_log_likelihood(0.8), abs=0.2)
    assert list(found["forecast"]) == ["flow[time=7]", "flow[time=8]"]
    assert found["paths"]["times"] == list(range(1, 9))
    assert re.findall("<h2>(.*)</h2>", page)[1:-2] == [
        "Forecast", "Posterior", "Evidence", "Paths", "Filtering",
    ]  # fmt: skip
    assert not re.search(r"\b(runs?|waves?|cannot be drawn)\b", page + errors)
    assert len([each for each in found["findings"] if re.search("log |paths were", each)]) == 3

    written = {file: file.stat().st_mtime_ns for file in Path("store").rglob("*.nc")}
    assert run("run", "study.toml")[0] == 0
    assert {file: file.stat().st_mtime_ns for file in written} == written
    assert run("status", ".")[1].split()[:4] == ["State:", "finished", "Checkpoints:", "1,"]
    assert run("report", ".", "--out", "again")[0] == 0
    assert summary("again") == found
    assert Path("again/report.html").read_text() == page


def test_a_stopped_study_is_reported_and_resumes(run, write, monkeypatch):
    write(HEAD + FILTER + SMC2)
    advance, calls = Sweep.next, []

    def stopping(sweep, population):
        calls.append(population)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return advance(sweep, population)

    monkeypatch.setattr(Sweep, "next", stopping)
    assert run("run", "study.toml")[0] == 130
    assert "unfinished" in run("status", ".")[1]
    status, _, errors = run("report", ".")
    assert (status, "nothing to report" in errors) == (1, True)
    assert run("run", "study.toml")[0] == 0
    assert calls[3].cumulative == pytest.approx(calls[2].cumulative)
    assert summary()["finished"]


def test_pmmh_serves_along_dates_with_the_models_own_ranges(run, write):
    head = HEAD.replace("ranges = { memory = [0, 1] }", "").replace("River", "Whole")
    write(head + PMMH + SMOOTHER, time="2024-03-0{}")
    status, _, errors = run("run", "study.toml")
    assert status == 0, errors
    found = summary()
    assert [name for name in RESULTS if found[name]] == ["posterior", "paths", "forecast"]
    assert found["paths"]["times"][-1] == "2024-03-08"


def test_an_outlier_is_a_caution_and_a_collapse_is_reported(run, write):
    write(HEAD + FILTER, [0.9, 1.4, 30, 1.1])
    assert run("run", "study.toml")[0] == 0
    assert '<li class="caution"><strong>The log likelihood' in Path("report.html").read_text()
    write(HEAD + FILTER, [0.9, 1.4, 1e200, 1.1])
    status, _, errors = run("run", "study.toml")
    assert (status, "flow[time=3]" in errors) == (1, True)
    assert (summary()["finished"], summary()["filtering"]["collapse"]) == (False, 3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("ranges = { memory = [0, 1] }", "", r"needs \[ranges\]"),
        ('inputs["memory"]', 'inputs["memroy"]', "model.py, line 12, raised KeyError: 'memroy'"),
        ('River" }', 'River", times = { start = 1, stop = 4 } }', "time.*5"),
        ("memory = 0.8", "memory = 8", "entry 1.*within their ranges"),
    ],
)
def test_a_mistake_is_named_before_any_work(run, write, old, new, message):
    write((HEAD + FILTER).replace(old, new), model=MODEL.replace(old, new))
    status, _, errors = run("run", "study.toml", "--plan")
    assert status == 1
    assert re.search(message, errors), errors
