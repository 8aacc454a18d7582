import json
import logging

import pytest

from discframe import SimulatorError
from discframe.cli.demo import AMPLITUDE_SD
from discframe.examples.paper import PaperStudy
from discframe.examples.predator_prey import PRINTED_AMPLITUDE_SD


def test_the_demo_writes_its_report_and_summary(run, tmp_path):
    status, out, err = run("demo", "--out", "déjà/vu", "--seed", "1")
    assert status == 0
    folder = tmp_path / "déjà" / "vu"
    assert sorted(path.name for path in folder.iterdir()) == ["report.html", "summary.json"]
    assert "report.html" in out
    assert "summary.json" in out
    summary = json.loads((folder / "summary.json").read_bytes(), parse_constant=pytest.fail)
    assert (summary["seed"], summary["amplitude_sd"]) == (1, 0.05)
    assert err.startswith("Running")
    assert set(summary["findings"]) <= set(err.splitlines())
    html = (folder / "report.html").read_text(encoding="utf-8")
    size = summary["second_peaks"]["wave 3"]["adjusted"]["prey_peak2_size"]
    assert f"{size['mean']:,.0f} ± {size['sd']:,.0f}" in " ".join(html.split())
    assert html.count("<img") == 8
    assert len(html) < 4e6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "file"], "it is a file, not a folder"),
        (["--out", "file/below"], "Cannot write to file"),
        (["--out", "taken"], "report.html"),
        (["--seed", "-1"], "--seed must be a whole number"),
        (["--amplitude-sd", "nan"], "--amplitude-sd must be"),
        (["--amplitude-sd", "-0.1"], "--amplitude-sd must be"),
    ],
)
def test_mistakes_are_refused_before_the_study(run, tmp_path, arguments, message):
    (tmp_path / "file").write_text("mine")
    (tmp_path / "taken" / "report.html").mkdir(parents=True)
    status, out, err = run("demo", *arguments)
    (line,) = err.splitlines()
    assert (status, out) == (1, "")
    assert message in line
    assert not (tmp_path / "demo").exists()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (SimulatorError("It broke."), "Error: It broke."),
        (OSError(28, "No space left", "a.nc"), "Error: a.nc: No space left."),
    ],
)
def test_a_failure_is_one_message_and_keeps_the_old_report(
    run, tmp_path, monkeypatch, error, message
):
    def fail(*_):
        logging.getLogger("discframe.somewhere").warning("Odd.")
        raise error

    monkeypatch.setattr(PaperStudy, "run", fail)
    (old := tmp_path / "report.html").write_text("old")
    status, _, err = run("demo", "--out", ".")
    assert (status, err.splitlines()[1:]) == (1, ["Warning: Odd.", message])
    assert old.read_text() == "old"
    assert not logging.getLogger("discframe").handlers


def test_the_options_reach_the_study(run, monkeypatch):
    def echo(seed, perturbations):
        raise SimulatorError(f"{seed} {perturbations}")

    monkeypatch.setattr(PaperStudy, "run", echo)
    err = run("demo", "--seed", "7", "--amplitude-sd", "0.125")[2]
    assert "Error: 7 " in err
    assert "amplitude_sd=0.125" in err
    assert AMPLITUDE_SD == PRINTED_AMPLITUDE_SD
