"""What a release stored must open, whole, in every later one. Migrate; never remake an archive."""

import json
import tarfile
from pathlib import Path

import attrs
import numpy as np
import pytest

from discframe import Study
from discframe.examples import toy
from discframe.examples.predator_prey import SPACE, lotka_volterra
from discframe.report import study_report
from discframe.running import codec
from discframe.running.fingerprint import fingerprint
from discframe.running.folder import FORMAT, Folder
from discframe.running.lineage import Lineage
from discframe_adapters import ODESimulator, SubprocessSimulator
from tests.combinations.problem import simulator
from tests.stored.make import figures, make, plans


@pytest.fixture(scope="module", params=range(1, FORMAT + 1))
def stored(request, tmp_path_factory):
    place = tmp_path_factory.mktemp("stored")
    archive = Path(__file__).with_name(f"format_{request.param}.tar.xz")
    if request.param == FORMAT and not archive.exists():
        make(archive)
        pytest.fail(f"A new format needs an archive. Commit {archive.name}, which has been made.")
    with tarfile.open(archive) as tar:
        tar.extractall(place, filter="data")
    return place


@pytest.fixture
def whole(monkeypatch):
    """Fails if a stored class is gone, or has gained or lost a field."""
    restore = codec._restore

    def checked(name, kind, state):
        made = restore(name, kind, state)
        assert not isinstance(made, codec.Unavailable), name
        if attrs.has(type(made)) and not hasattr(made, "from_stored"):
            assert state.keys() == attrs.fields_dict(type(made)).keys(), name
        return made

    monkeypatch.setattr(codec, "_restore", checked)


@pytest.mark.usefixtures("whole")
@pytest.mark.parametrize("title", [plan[0] for plan in plans()])
def test_a_stored_study_gives_the_figures_that_it_gave(stored, title):
    expected = json.loads((stored / "expected.json").read_text())[title]
    study = Study.open(stored / title)
    assert list(study.findings) == expected["findings"]
    found = figures(study, expected["analyses"])
    for name, values in expected["figures"].items():
        np.testing.assert_allclose(found[name], values, rtol=1e-4, atol=1e-6, err_msg=name)


def test_it_can_be_reported_and_its_runs_are_not_made_again(stored):
    def unrunnable(rate, pump, start=0.0):
        pytest.fail("A stored run was made again.")

    opened = Study.open(folder := stored / "usual")
    study_report(opened).write(stored / "report.html")
    assert "level" in (stored / "report.html").read_text()
    study = Study(simulator(unrunnable), folder=folder, reuse=Lineage(Folder(folder)).latest)
    for runs in opened.runs, *opened.experiments.values():
        recalled = study.run(runs.inputs, runs.settings)
        np.testing.assert_array_equal(recalled.output_array, runs.select("level").output_array)


def test_an_upgrade_leaves_each_adapters_fingerprint_as_it_was(tmp_path, monkeypatch):
    """Or else every stored run would be stale. None of these has Python code of its own."""
    monkeypatch.chdir(tmp_path)
    Path("model").write_text("#!/bin/sh\necho y; echo $1\n")
    Path("model").chmod(0o755)
    outputs = {"file": "stdout", "format": "csv"}
    simulators = [
        toy.simulator(),
        ODESimulator(lotka_volterra, SPACE, {"prey": 1, "predator": 1}, [0, 1]),
        SubprocessSimulator(["./model", "{{ theta }}"], toy.SPACE, outputs=outputs),
    ]
    released = "ab7d7c4ec6ca0394 0eeac640cae5da0f 164792ff7f4df624"
    assert " ".join(fingerprint(each, None) for each in simulators) == released
