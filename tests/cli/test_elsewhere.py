import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from discframe.report import study

MATCH = ("--ranges", "r.csv", "--targets", "t.csv", "--out", "out")


def read(path):
    return pd.read_csv(path)


def summary():
    return json.loads(Path("out/summary.json").read_bytes(), parse_constant=pytest.fail)


def listed():
    return sorted(path.name for path in Path("out").iterdir())


def simulate(source, target):
    read(source).assign(y=lambda t: t.a + t.b, note="fine").to_csv(target, index=False)


@pytest.fixture(autouse=True)
def _problem(run, monkeypatch):
    """y = a + b must lie within 0.5 ± 0.15, which holds on 15% of the square."""
    monkeypatch.setattr(study, "_picture", lambda *_: "")  # the report's own tests draw them
    Path("r.csv").write_text("name,lower,upper\nb,0,1\na,0,1\n")
    Path("t.csv").write_text(
        "output,value,sd,discrepancy_mean,discrepancy_sd\ny,0.6,0.03,0.1,0.04\n"
    )
    assert run("design", "--ranges", "r.csv", "-n", "20", "--out", "d.csv")[0] == 0
    simulate("d.csv", "runs.csv")


def test_a_design_is_a_latin_hypercube_in_the_ranges_order(run):
    Path("r.csv").write_text(
        "name,lower,upper,scale,type\nz,1,1e10,log,\n=n,211,220,,integer\na,0,1,,\n"
    )
    for seed, name in (("1", "d.csv"), ("1", "same.csv"), ("2", "other.csv")):
        run("design", "--ranges", "r.csv", "-n", "10", "--out", name, "--seed", seed)
    design = read("d.csv")
    assert list(design) == ["z", "'=n", "a"]
    assert design["'=n"].dtype == int
    for strata in (np.log10(design.z), design["'=n"] - 211, 10 * design.a):
        assert sorted(strata.astype(int)) == list(range(10))
    assert design.equals(read("same.csv"))
    assert not design.equals(read("other.csv"))


def test_emulate_predicts_in_the_users_units(run):
    runs = read("runs.csv").assign(y=lambda t: 1e12 * np.sin(t.a + t.b), flat=7, rare=np.nan)
    runs.loc[0, "rare"], runs.loc[1, ["y", "flat"]] = 1, np.nan
    runs.to_csv("runs.csv")
    Path("p.csv").write_text("a,b\n0.3,0.4\n0.6,0.5\n")
    status, _, err = run("emulate", "runs.csv", *MATCH[:2], "--at", "p.csv", "--out", "o.csv")
    assert status == 0
    assert "In cross-validation on 19 runs" in err
    found = read("o.csv")
    assert list(found)[:7] == ["b", "a", "y_mean", "y_sd", "y_lower", "y_upper", "flat_mean"]
    assert_allclose(found.y_mean, 1e12 * np.sin([0.7, 1.1]), rtol=0.01)
    assert_allclose(found.y_upper - found.y_lower, 2 * 1.96 * found.y_sd, rtol=1e-3)
    assert found.filter(like="flat").to_numpy().tolist() == [[7, 0, 7, 7]] * 2
    assert found.filter(like="rare").isna().all(axis=None)


@pytest.mark.parametrize("ids", [[], ["run"]])
def test_emulate_stacks_waves(run, ids):
    runs = read("runs.csv").reset_index(names="run")[[*ids, "a", "b", "y"]]
    runs[:12].to_csv("1.csv", index=False)
    runs[12:].to_csv("2.csv", index=False)
    status, _, err = run("emulate", "1.csv", "2.csv", *MATCH[:2], "--at", "d.csv", "--out", "o.csv")
    assert status == 0
    assert "on 20 runs" in err


def test_emulate_learns_the_scatter_of_replicates(run):
    runs = pd.concat([read("runs.csv")] * 10)
    runs["y"] += np.random.default_rng(0).normal(0, 0.1, len(runs))
    runs.to_csv("runs.csv")
    assert run("emulate", "runs.csv", *MATCH[:2], "--at", "d.csv", "--out", "o.csv")[0] == 0
    found = read("o.csv")
    assert_allclose(found.y_mean, found.a + found.b, atol=0.07)
    assert found.y_sd.median() == pytest.approx(0.1, rel=0.2)


def test_a_match_finds_the_known_region(run):
    Path("p.csv").write_text("id,a,b\n007,0.2,0.35\n=2,0.5,0.5\nout,-0.5,1\n")
    status, out, _ = run("match", "runs.csv", *MATCH, "--check", "p.csv", "--propose", "7")
    assert status == 0
    found = summary()
    assert found["volume"] == pytest.approx(0.15, abs=4 * found["volume_se"])
    assert (found["cutoff"], found["conflict"]) == (3, None)
    assert found["more_runs_needed"]  # too few runs lie inside the region to confirm it
    assert "of the input space is not ruled out" in out
    proposed = read("out/next.csv")
    assert (list(proposed), len(proposed)) == (["b", "a"], 7)
    assert (proposed.a + proposed.b).between(0.35, 0.65).all()
    checked = read("out/checked.csv")
    assert checked.id.tolist() == ["007", "'=2", "out"]
    assert_allclose(checked.implausibility, [1, 10, 0], atol=1e-6)
    assert checked.ruled_out.tolist() == [False, True, True]

    Path("out/mine.csv").write_text("mine")
    run("match", "runs.csv", *MATCH)
    assert listed() == ["mine.csv", "next.csv", "report.html", "summary.json"]
    assert len(read("out/next.csv")) == 20


def test_each_rule_gives_the_volume_under_the_other(run):
    runs = read("runs.csv")
    runs.assign(y=runs.y + 0.1 * np.sin(40 * runs.a)).to_csv("runs.csv")
    found = {}
    for rule in ("guarded", "standard"):
        run("match", "runs.csv", *MATCH, "--rule", rule)
        found[rule] = summary()
    assert found["guarded"]["volume"] > found["standard"]["volume"]
    assert found["guarded"]["more_runs_needed"]
    for rule, other in (("guarded", "standard"), ("standard", "guarded")):
        assert found[other]["volumes"][rule]["volume"] == pytest.approx(found[rule]["volume"], 0.1)


def test_filled_in_proposals_are_never_lost(run):
    run("match", "runs.csv", *MATCH)
    simulate("out/next.csv", "out/next.csv")
    filled = Path("out/next.csv").read_bytes()
    run("match", "runs.csv", *MATCH)
    status, out, err = run("match", "runs.csv", "out/../out/next.csv", *MATCH)
    assert status == 0
    assert "stopped" not in out + err + Path("out/report.html").read_text("utf-8")
    assert Path("out/next.csv").read_bytes() == filled
    assert listed() == ["next-2.csv", "next.csv", "report.html", "summary.json"]
    assert [wave["training_runs"] for wave in summary()["waves"]] == [20, 40]
    assert not {*read("out/next-2.csv").a} & {*read("out/next.csv").a, *read("runs.csv").a}


def test_a_file_of_failed_runs_makes_no_wave(run):
    Path("failed.csv").write_text("a,b,y\n0.9,0.9,\n")
    assert run("match", "failed.csv", "runs.csv", "runs.csv", *MATCH)[0] == 0
    assert (len(summary()["waves"]), summary()["runs"], summary()["failed_runs"]) == (1, 21, 1)


def test_an_empty_region_is_a_result(run):
    Path("t.csv").write_text("output,value,sd\ny,302,1\n")
    assert run("match", "runs.csv", *MATCH)[0] == 0
    assert Path("out/next.csv").read_text() == "b,a\n"
    found = summary()
    assert (found["volume"], found["unreachable"]) == (0, ["y"])
    assert found["conflict"]["extra_sd"]["y"] == pytest.approx(100, rel=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("match", "absent.csv", *MATCH), "Cannot read absent.csv"),
        (("match", "d.csv", *MATCH), "d.csv has no column 'y'"),
        (("match", "few.csv", *MATCH), "needs outputs at 4 different inputs"),
        (("match", "runs.csv", *MATCH, "--check", "t.csv"), "t.csv has no column 'b', 'a'"),
        (("match", "runs.csv", *MATCH, "--propose", "-1"), "--propose must be"),
        (("match", "runs.csv", *MATCH, "--seed", "-1"), "--seed must be"),
        (("design", *MATCH[:2], "-n", "0", "--out", "out"), "-n must be"),
        (("design", *MATCH[:2], "-n", "5", "--out", "./r.csv"), "it is an input"),
        (("emulate", "runs.csv", *MATCH[:2], "--at", "d.csv", "--out", "d.csv"), "it is an input"),
    ],
)
def test_a_mistake_ends_in_one_message_and_writes_nothing(run, arguments, message):
    Path("few.csv").write_text("a,b,y\n0,0,0\n1,1,2\n")
    status, out, err = run(*arguments)
    assert (status, out, err.count("Error: ")) == (1, "", 1)
    assert message in err.splitlines()[-1]
    assert not Path("out").exists()


def test_jules_matches_from_its_files_as_they_are(run, data):
    inputs, outputs, targets = (
        str(data / "jules_es" / f"{name}.csv") for name in ("inputs", "outputs", "targets")
    )
    ends = read(inputs).drop(columns="run").agg(["min", "max"]).T
    ends.set_axis(["lower", "upper"], axis=1).to_csv("r.csv", index_label="name")
    Path("t.csv").write_bytes(Path(targets).read_bytes())
    assert run("match", inputs, outputs, *MATCH, "--propose", "5")[0] == 0
    found = summary()
    assert (found["runs"], found["failed_runs"], len(found["waves"])) == (499, 24, 1)
    assert found["waves"][0]["diagnostics"]["acceptable_runs"] == 40
    assert 0 < found["volume"] < 1


def test_an_entropy_design_proposes_runs_on_the_edge_of_the_match(run):
    runs = read("d.csv").assign(y=lambda t: t.a + t.b + 0.01 * np.sin(40 * t.a * t.b))
    runs[:10].to_csv("1.csv", index=False)
    runs[10:15].to_csv("2.csv", index=False)
    runs[15:].to_csv("3.csv", index=False)
    gaps = {}
    for design in ("space-filling", "entropy"):
        arguments = "1.csv", "2.csv", "3.csv", *MATCH, "--propose", "8", "--design", design
        assert run("match", *arguments)[0] == 0
        assert len(summary()["waves"]) == 3
        gaps[design] = np.abs(np.abs(read("out/next.csv").sum(axis=1) - 0.5) - 0.15).mean()
    assert gaps["entropy"] < gaps["space-filling"] / 2
