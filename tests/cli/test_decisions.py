import json
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr
from scipy import stats

from discframe import Observations, ReifiedDiscrepancy, Study
from discframe.report import Picture, study_summary

MODEL = """
def model(x, dose, gain=1.0, offset=0.0):
    return {"y": 2 * gain * x + offset, "z": gain * x + offset + dose}

def loss(outputs, dose):
    return (outputs["z"] - 1) ** 2
"""
HEAD = """
ranges = { x = [0, 1], dose = [0, 1] }
targets = "targets.csv"
simulator = { kind = "function", function = "model.py:model", vectorised = true, fast = true }
"""
DECIDING = """
perturbations = [
  { kind = "FixedParameter", name = "gain", distribution = {kind = "norm", loc = 1, scale = 0.1} },
  { kind = "FixedParameter", name = "offset", distribution = { kind = "norm", scale = 0.02 } },
]
[[pipeline]]
kind = "HistoryMatch"
discrepancy = { sd = 0.3 }
runs = 30
[[pipeline]]
kind = "DiscrepancyAssessment"
budget = 300
form = "average"
[[pipeline]]
kind = "Calibration"
draws = 400
[[pipeline]]
kind = "Forecast"
weighting = "posterior"
inputs = 20
[[pipeline]]
kind = "ControlChoice"
options = { dose = { start = 0, stop = 1, step = 0.5 } }
loss = "model.py:loss"
above = { z = 1.25 }
forecast = { weighting = "posterior", inputs = 20 }
[[pipeline]]
kind = "DiscrepancyScaling"
factors = [2]
sources = ["internal"]
forecast = { weighting = "equal", inputs = 20 }
"""
REIFYING = """
[[pipeline]]
kind = "HistoryMatch"
runs = 30
[pipeline.discrepancy]
kind = "ReifiedDiscrepancy"
coefficients = { relative_sd = 0.1 }
by_term = { "1" = { sd = 0.05 } }
gamma = 0.8
[[pipeline]]
kind = "Forecast"
inputs = 20
"""
SECTIONS = ["Choices", "Check of the observations", "Posterior", "Attribution", "Scaling the"]
RESULTS = ["forecast", "attribution", "consistency", "posterior", "choices", "scaling"]


@pytest.fixture
def study(run, monkeypatch):
    """Runs a study file, without rendering its figures, and gives its summary."""
    blank = classmethod(lambda cls, figure, title, caption, dpi: cls(title, caption, b"", (1, 1)))
    monkeypatch.setattr(Picture, "of", blank)
    Path("model.py").write_text(MODEL)
    Path("targets.csv").write_text("output,value,sd\ny,1,0.05\n")

    def study(steps):
        Path("study.toml").write_text(HEAD + steps)
        status, _, errors = run("run", "study.toml")
        assert status == 0, errors
        return json.loads(Path("summary.json").read_text())

    return study


def test_every_later_step_runs_and_is_reported_from_the_store(run, study):
    found = study(DECIDING)
    assert found["perturbed_runs"] <= 300
    total = f"{found['perturbed_runs']} perturbed runs: "
    assert all(total in " ".join(found[name]) for name in ("steps", "findings"))
    assert f"Perturbed runs: {found['perturbed_runs']}," in run("status", ".")[1]
    assert found["best_match"]["x"] == pytest.approx(0.5, abs=0.03)
    assert found["weighted_inputs"]["x"]["mean"] == pytest.approx(0.5, abs=0.05)
    assert pd.read_csv("posterior.csv")["input"].tolist() == ["x", "dose"]
    choices = pd.read_csv("choices.csv")
    assert choices[["dose", "risk"]].round(1).iloc[-1].tolist() == [1, 1]
    assert {*choices["risk_that"]} == {found["choices"]["risk_that"]} == {"z is above 1.25"}
    assert "gain" in next(iter(found["attribution"]))
    assert found["posterior"]["inputs"]["x"]["mean"] == pytest.approx(0.5, abs=0.03)
    assert found["choices"]["best"] == {"dose": 0.5}
    assert [round(each["risk"]) for each in found["choices"]["options"]] == [0, 0, 1]
    assert found["scaling"][1]["volume"] > found["scaling"][0]["volume"]
    assert "no one option" in found["findings"][1]
    assert xr.load_dataset("store/posterior.nc", group="posterior").sizes["chain"] == 4

    assert "finished" in run("status", ".")[1]
    assert run("report", ".", "--out", "again")[0] == 0
    again, page = json.loads(Path("again/summary.json").read_text()), Path("again/report.html")
    assert [again[name] for name in RESULTS] == [found[name] for name in RESULTS]
    assert all(heading in page.read_text() for heading in SECTIONS)

    later = study_summary(Study.open("store").observing(Observations({"z": 9.0}, 0.1)))
    assert later["news"]["flagged"] == ["z"]
    assert [name for name in RESULTS if later[name]] == ["attribution"]


def test_series_from_files_and_a_plain_risk_along_hours(run, study):
    Path("room.py").write_text("def room(x, outdoor):\n    return {'warmth': x + outdoor.values}")
    Path("seen.csv").write_text("Hour,warmth\n1,1.5\n")
    Path("room.toml").write_text("""
        ranges.x = [0, 1]
        observations = { path = "seen.csv", sd = 0.1 }
        [simulator]
        kind = "function"
        function = "room.py:room"
        fast = true
        coords.hour = [1, 2, 3, 4]
        settings.outdoor = { file = "weather.csv", column = "Air" }
        [[pipeline]]
        kind = "Forecast"
        outputs.warmth.hour = { start = 2, stop = 3 }
        above.warmth = 3.6
    """)
    for air, risk in ((3, stats.norm.sf(1)), (3.1, 0.5)):
        Path("weather.csv").write_text(f"Hour;Air\n1;1\n2;2\n3;{air}\n4;9\n")
        status, shown, errors = run("run", "room.toml")
        assert status == 0, errors
        assert "The risk that warmth is above 3.6 at any of 2 values (hour 2, 3) is" in shown
        assert (shown + errors).count("The risk that") == 1
        found, table = json.loads(Path("summary.json").read_text()), pd.read_csv("forecast.csv")
        assert list(table) == ["output", "hour", "mean", "sd", "lower", "upper", "risk"]
        assert table["mean"].tolist() == pytest.approx([2.5, air + 0.5], abs=0.03)
        assert [found["risk"]["risk"], table["risk"][1]] == pytest.approx([risk] * 2, abs=0.1)
    assert "Stale runs" in run("status", ".")[1]
    assert Study.open("store").results["risk"].chance == found["risk"]["risk"]
    assert "Monte Carlo error" in found["steps"][-1]
    assert found["steps"][-1] in shown
    assert "finished" in run("status", ".")[1]
    for name in ("room.py", "weather.csv"):
        before = Path(name).read_text()
        Path(name).write_text(before.replace("x", "y").replace("9", "8"))
        assert f"since {name} was edited" in run("status", ".")[1]
        Path(name).write_text(before)


def test_a_reified_discrepancy_serves_in_a_step(study):
    # y = 1 + (2x - 1), so its variance is 0.05² + 0.05² + (0.1 (2x - 1))², and 3 sd reach 0.222.
    assert study(REIFYING)["volume"] == pytest.approx(0.222, abs=0.02)
    assert any(
        isinstance(part, ReifiedDiscrepancy) for part in Study.open("store").discrepancy.parts
    )
