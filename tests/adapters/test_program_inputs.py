import json
import shutil
import tomllib

import f90nml
import pytest

from discframe import InputError, Parameter, ParameterSpace, SimulatorError, TimeVarying
from discframe_adapters import SubprocessSimulator

DONE = "echo y = 1"
SPACE = {"rate": (0, 1), "cells": Parameter(1, 500, integer=True)}
POINT = {"rate": [0.1 + 0.2], "cells": [220]}


def test_templates_keep_every_digit_integers_and_the_files_own_bytes(shop):
    (shop.folder / "in.txt.jinja").write_bytes(b"\xb5 {{ rate }} {{ cells }} {{ steps }}\r\n")
    simulator = shop.simulator(DONE, SPACE, templates="in.txt.jinja", settings={"steps": 5})
    simulator.run(POINT, {"steps": [8.0]})
    assert shop.kept("in.txt")[0].read_bytes() == b"\xb5 0.30000000000000004 220 8\r\n"


def test_any_name_reaches_a_template_and_no_shell_reads_an_argument(shop):
    space = {"débit m/s": (0, 9), "range": (0, 9)}
    arguments = ['{{ values["débit m/s"] }}', "{{ range }}", "{{ word }}"]
    simulator = shop.simulator(
        'echo "côte a/b = $1"; echo "r = $2"; printf %s "$3" > word',
        space,
        arguments=arguments,
        settings={"word": "a b; $HOME *"},
    )
    outputs = simulator.run({"range": [2], "débit m/s": [1.5]}).outputs
    assert (outputs["côte a/b"].item(), outputs["r"].item()) == (1.5, 2)
    assert shop.kept("word")[0].read_text() == "a b; $HOME *"


def test_a_drawn_path_is_written_with_its_grid(shop):
    shop.write("path", '{{ grids["variation.x"].time }}\n{{ values["variation.x"] }}\n')
    settings = {"variation.x": {"time": [0, 1, 2], "values": 1.0}}
    simulator = shop.simulator(DONE, templates=["path"], settings=settings)
    draws = TimeVarying("x", relative_sd=0.1, timescale=2).sample(simulator, 1)
    simulator.run({"x": [1]}, draws)
    times, path = shop.kept("path")[0].read_text().splitlines()
    assert times == "0 1 2"
    assert list(map(float, path.split())) == draws["variation.x"][0].tolist()


def test_a_namelist_changes_only_the_named_variables(shop):
    shop.write(
        "in.nml",
        "&physics RATE=1d0, cells=3, k=4*0., soil%depth=1., name='a' /\n&run cells=9, seed=0 /\n",
    )
    simulator = shop.simulator(
        DONE,
        {"rate": (0, 1), "physics.cells": SPACE["cells"]},
        namelists=["in.nml"],
        settings={"k": [[1.0, 2.0], [3.0, 4.0]], "soil%depth": 1e-300},
        stochastic=True,
    )
    runs = simulator.run({"rate": POINT["rate"], "physics.cells": [220]})
    text = shop.kept("in.nml")[0].read_text()
    assert "cells = 220\n" in text
    assert "k(1:2,1) = 1.0, 3.0" in text or "k(:,1) = 1.0, 3.0" in text
    groups = f90nml.reads(text)
    assert (groups["physics"]["rate"], groups["physics"]["name"]) == (0.1 + 0.2, "a")
    assert groups["physics"]["soil"]["depth"] == 1e-300
    assert dict(groups["run"]) == {"cells": 9, "seed": runs.seeds[0]}
    with pytest.raises(InputError, match=r"any of: physics\.cells, run\.cells"):
        shop.simulator(DONE, SPACE, namelists=["in.nml"])


def test_every_option_can_come_from_toml(shop):
    (shop.folder / "data/empty").mkdir(parents=True)
    shop.write("data/a", "1\n")
    shop.write("big", "2\n")
    options = tomllib.loads("""
        json_file = "in/values.json"
        stdin = "in/values.json"
        files = ["data"]
        links = {mesh = "big"}
        environment = {RATE = "{{ rate }}"}
        settings = {path = {time = [0, 1], values = [1.0, 2.5]}, on = true}
        outputs = [{file = "stdout", header = ["time", "y"]}]
        coords = {time = {start = 0.1, stop = 0.3, step = 0.1}}
        timeout = 20
        retries = 1
    """)
    script = "cat > seen; echo .1 $(cat data/a); echo .2 $(cat mesh); echo .3 $RATE"
    runs = shop.simulator(script, SPACE, **options).run(POINT)
    assert runs.outputs["y"].values.tolist() == [[1, 2, 0.1 + 0.2]]
    seen = json.loads(shop.kept("seen")[0].read_text())
    assert repr(seen) == repr({"rate": 0.1 + 0.2, "cells": 220, "path": [1.0, 2.5], "on": True})
    assert shop.kept("mesh")[0].is_symlink()
    assert shop.kept("data/empty")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arguments": ["{{ x }}", "{{ gian }}"], "settings": {"gain": 1}}, "Did you mean 'gain'"),
        ({"arguments": ["{{ x }}", "{{ values['z'] }}"]}, "no name 'z'"),
        ({"arguments": ["{# x #}"]}, "Nothing passes 'x'"),
        ({"settings": {"gain": 1}}, "Nothing passes 'gain'"),
        ({"settings": {"x": 1}}, "both an input and a setting"),
        ({"settings": {"path": {"time": [1, 2], "values": [1, 2, 3]}}}, "or a series such as"),
        ({"arguments": ["{{ x }}", "{{ seed }}"]}, "set stochastic"),
        ({"arguments": ["{{ x "]}, "argument 2 of the command, line 1"),
        ({"arguments": ["{{ x.size }}"]}, "Cannot fill in"),
        ({"templates": ["absent.jinja"]}, "no template .*absent.jinja"),
        ({"files": {"../up": "model.sh"}}, "inside the run's own folder"),
        ({"files": {"all": "."}}, "cannot be inside"),
        ({"files": ["model.sh"], "links": ["model.sh"]}, "Two files"),
        ({"links": {"out.csv": "model.sh"}, "outputs": "out.csv"}, "would share"),
        ({"stdin": "absent"}, "stdin must be"),
        ({"outputs": ()}, "Name the outputs"),
        ({"outputs": {"file": "a", "indx": "t"}}, "Did you mean 'index'"),
        ({"outputs": {"file": "a", "patterns": {"y": "y"}}}, "one group"),
    ],
)
def test_mistakes_are_refused_before_any_run(shop, options, message):
    with pytest.raises(InputError, match=message):
        shop.simulator(DONE, **options)
    assert not shop.runs


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sh model.sh", "must be a list"),
        (["no-such-model"], "no program 'no-such-model' on PATH"),
        (["./model.sh"], "not executable"),
        (["sh", "modle.sh"], "no script"),
    ],
)
def test_a_command_that_cannot_start_is_refused(shop, command, message):
    shop.write("model.sh", DONE)
    with pytest.raises(InputError, match=message):
        SubprocessSimulator(
            command, ParameterSpace(SPACE), json_file="in", outputs="stdout", base=shop.folder
        )


def _with_files(base, **options):
    return SubprocessSimulator(
        ["./model", "script", f"--mesh={base / 'mesh'}"],
        ParameterSpace({"x": (0, 1)}),
        templates=["in"],
        files=["copied"],
        links=["linked"],
        outputs="stdout",
        folder="runs",
        base=base,
        **options,
    )


FILES = ["model", "script", "mesh", "in", "copied", "linked/part"]


@pytest.fixture
def base(shop):
    (shop.folder / "linked").mkdir()
    for name in FILES:
        shop.write(name, f'#!/bin/sh\necho >> "$TALLY"; {DONE} # {{{{ x }}}}\n')
    (shop.folder / "model").chmod(0o755)
    return shop.folder


@pytest.mark.parametrize("name", FILES)
def test_a_changed_file_is_never_taken_for_the_old_one(shop, base, name):
    old = _with_files(base)
    before = old.identity()
    old.run({"x": [1]})
    shop.write(name, (base / name).read_text() + "\n")
    assert before not in (old.identity(), _with_files(base).identity())
    with pytest.raises(SimulatorError, match="has changed"):
        old.run({"x": [1]})
    _with_files(base).run({"x": [1]})
    assert shop.runs == 2


def test_a_moved_folder_and_new_limits_change_nothing_but_a_version_does(shop, base):
    first = _with_files(base)
    first.run({"x": [1]})
    moved = shutil.copytree(base, base.with_name("moved"), symlinks=True)
    second = _with_files(moved, timeout=5, retries=2)
    assert second.identity() == first.identity()
    assert not second.run({"x": [1]}).failed.any()
    assert shop.runs == 1
    _with_files(moved, version="2").run({"x": [1]})
    assert shop.runs == 2
