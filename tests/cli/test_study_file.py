from contextlib import chdir
from pathlib import Path

import pytest

from discframe import HistoryMatch, Matern, Peak
from discframe.cli.studyfile.cluster import read_cluster
from discframe.cli.studyfile.reading import StudyFile

MODEL = """
from discframe import Analysis

def rates(time, state, rate, cells):
    return [-rate * state[0]]

def line(x):
    return {"y": [x, 2 * x]}

class Greet(Analysis):
    def __init__(self, word: str):
        self.word = word

    def apply(self, study):
        return study.noting(self.word)
"""


def build(folder, text, **files):
    for name, contents in {"model_py": MODEL, "study_toml": text, **files}.items():
        (folder / name.replace("_", ".")).write_text(contents)
    with chdir(folder):
        return StudyFile.read(Path("study.toml")).build()


def test_every_part_becomes_its_object(tmp_path):
    text = """
        seed = 7
        [ranges]
        rate = { lower = 0.1, upper = 1, scale = "log", prior = { kind = "lognorm", s = 1 } }
        cells = { lower = 10, upper = 20, integer = true }
        [simulator]
        kind = "ode"
        rates = "model.py:rates"
        initial = { mass = 100 }
        times = [2024-01-01, 2024-01-02, 2024-01-03]
        [observations]
        path = "seen.csv"
        relative_sd = 0.1
        missing = -999
        date_format = "%d/%m/%Y"
        [[derived]]
        kind = "Peak"
        variable = "mass"
        [[perturbations]]
        kind = "Combined"
        parts = [{ kind = "StateNoise", names = "mass", relative_sd = 0.1 }, "SolverTolerance"]
        [[pipeline]]
        kind = "HistoryMatch"
        outputs = { mass = { time = [2024-01-02] } }
        emulator = { kind = "BayesLinearEmulator", correlation = { kind = "Matern" } }
        [[pipeline]]
        kind = "DiscrepancyAssessment"
        inputs = { rate = [0.5], cells = [12] }
        emulator = { kind = "BayesLinearEmulator", correlation = "auto" }
        [[pipeline]]
        kind = "model.py:Greet"
        word = "hello"
    """
    study, pipeline = build(tmp_path, text, seen_csv="Date,mass\n02/01/2024,60\n03/01/2024,-999\n")
    match, assessment, own = pipeline.steps
    assert (study.seed, study.derived) == (7, (Peak("mass"),))
    assert study.space["rate"].prior.median() == 1
    assert study.space["cells"].integer
    assert study.observations.layout.labels == ["mass[time=2024-01-02]"]
    assert isinstance(match, HistoryMatch)
    assert match.emulator.correlation == Matern()
    assert assessment.perturbations[0].label == "noise in mass + solver tolerance"
    assert own.word == "hello"


def test_ranges_targets_and_earlier_runs_from_tables(tmp_path):
    text = """
        ranges = "ranges.csv"
        targets = "targets.csv"
        runs = ["runs.csv"]
        priors.x = { kind = "beta", a = 2, b = 2 }
        simulator = { kind = "function", function = "model.py:line", coords.time = [1, 2] }
        pipeline = [{ kind = "HistoryMatch", waves = 1, runs = 6 }]
    """
    study, pipeline = build(
        tmp_path,
        text,
        ranges_csv="name,lower,upper\nx,0,1\n",
        targets_csv="output,value,sd,discrepancy_sd\ny[time=2],1,0.03,0.04\n",
        runs_csv="x,y[time=1],y[time=2]\n0.1,0.1,0.2\n0.9,0.9,1.8\n",
    )
    assert study.space.has_priors
    assert len(study.runs) == 2
    study = pipeline.run(study)
    assert len(study.runs) == 6
    assert study.region.volume == pytest.approx(0.15, abs=0.02)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seed =", "sead =", "study.toml: there is no key 'sead'. Did you mean 'seed'?"),
        ("seed = 1", "seed = ", "not valid TOML: Invalid value (at line 11"),
        ("seed = 1", "seed = true", "seed: expected a whole number, found true"),
        ("timeout =", "timeuot =", "simulator: there is no key 'timeuot'. Did you mean 'timeout'?"),
        ("draws = 15", "drwas = 15", "pipeline > entry 2: there is no key 'drwas'. Did you mean"),
        ("draws = 15", 'draws = "15"', "entry 2 > draws: expected a whole number, found '15'"),
        ("draws = 15", "draws = 1", "entry 2: draws must be a whole number from 2"),
        ("relative_sd = 0.15", "relative = 0.15", "discrepancy: there is no key 'relative'. Did"),
        ('"Forecast"', '"Forcast"', "Did you mean 'Forecast'?"),
        ('kind = "Forecast"', 'knid = "Forecast"', "entry 4: the key kind is needed, not 'knid'"),
        ('"subprocess"', '"subproces"', "Did you mean 'subprocess'?"),
        ('"norm"', '"normal"', "entry 1 > distribution: there is no distribution 'normal'. Did"),
        ('"Forecast"', '"Forecast"\noutputs.mass.time = { from = 7 }', "entry 4: Choose time by"),
        ('"Forecast"', '"Forecast"\noutputs.mass.time = [{ a = 7 }]', "entry 4: Choose time by"),
        ('"Forecast"', '"Forecast"\noutputs.mass.time = [[7], [8, 9]]', "entry 4: Choose time by"),
        ('"FixedParameter"', '"Forcing"\nsd = 1\nlengths = 12\n[[perturbations]]', "{ time = 12 }"),
        ("initial = 100.0", 'rain.file = "observations.csv"', "csv has no column 'rain'"),
        ("initial = 100.0", 'mass.file = "observations.csv"', "line 5: the empty cell in column"),
        ("scale = 4", "sd = 4", "for norm, there is no key 'sd'"),
        ("scale = 4", "scale = -4", "norm cannot have loc = 103, scale = -4"),
        ('name = "initial"', 'name = "intial"', "Did you mean 'initial'?"),
        ('name = "initial"', "", "perturbations > entry 1: the key name is needed"),
        ("[0.1, 0.6]", "[0.1]", "ranges > rate: expected a list of 2 values"),
        ("[0.1, 0.6]", '[0.1, "x"]', "ranges > rate > entry 2: expected a number, found 'x'"),
        ("[0.1, 0.6]", "[0.6, 0.1]", "reversed"),
        ("[0.1, 0.6]", "{ lower = 0, uper = 1 }", "Did you mean 'upper'?"),
        ('["output.csv"]', '[{ fiel = "o" }]', "outputs > entry 1: there is no key 'fiel'"),
        ('["awk", "-f", "model.awk", "input.txt"]', '"awk"', "command: expected a list"),
        ('"observations.csv"', '"absent.csv"', "observations: Cannot read absent.csv"),
        ("timeout = 60", 'parser = "absent.py:f"', "parser: cannot read absent.py"),
        ("timeout = 60", 'parser = "bad.py:f"', "bad.py, line 2, raised ZeroDivisionError"),
        ("seed = 1", 'cluster = { kind = "SLURMCluster", core = 1 }', "Did you mean 'cores'?"),
        ("seed = 1", 'cluster = { kind = "SLURMCluster" }', "n_workers"),
    ],
)
def test_a_mistake_is_placed_and_named_before_any_run(run, old, new, message):
    run("init", ".")
    Path("bad.py").write_text("\n1 / 0")
    file = Path("study.toml")
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    status, _, errors = run("run", "study.toml")
    assert status == 1
    assert message in errors
    assert errors.count("\n") == 1
    assert not {"store", "work"} & {path.name for path in Path().iterdir()}


def test_a_queues_dashboards_stay_on_loopback():
    table = {"kind": "SLURMCluster", "cores": 1, "walltime": "1:00:00"}
    arguments = read_cluster(table, 3).arguments
    assert arguments["n_workers"] == 3
    assert arguments["scheduler_options"]["dashboard_address"].startswith("127.0.0.1:")
    assert "--no-dashboard" in arguments["worker_extra_args"]
    with pytest.raises(ValueError, match="loopback"):
        read_cluster(table | {"scheduler_options": {"dashboard_address": ":8787"}}, 3)


def test_a_field_joins_the_ranges(tmp_path):
    text = """
        [fields.x]
        coords = { depth = { start = 0, stop = 9, step = 1 } }
        lengths = { depth = 4 }
        log = true
        rank = 2
        [simulator]
        kind = "function"
        function = "model.py:line"
        [[perturbations]]
        kind = "TruncatedModes"
        name = "x"
        [[pipeline]]
        kind = "DiscrepancyAssessment"
    """
    study, _ = build(tmp_path, text)
    assert study.space.names == ("x_1", "x_2")
    assert study.space.fields["x"].grid.shape == (10,)


def test_a_match_takes_its_design_by_name(tmp_path):
    text = """
        targets = "targets.csv"
        [ranges]
        x = { lower = 0, upper = 1 }
        [simulator]
        kind = "function"
        function = "model.py:line"
        [[pipeline]]
        kind = "HistoryMatch"
        design = "entropy"
        runs = 1
    """
    (match,) = build(tmp_path, text, targets_csv="output,value,sd\ny,1,0.1\n")[1].steps
    assert (match.design, match.runs) == ("entropy", 1)
