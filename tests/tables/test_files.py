import numpy as np
import pytest
from numpy.testing import assert_array_equal

from discframe import InputError, Parameter, ParameterSpace
from discframe.tables import read_ranges, read_runs, read_targets, read_waves

SPACE = ParameterSpace({"x": (0, 10)})


def test_ranges(saved):
    text = "Name,Lower,Upper,Scale,Type\nNA,1e-5,1,LOG\n007,10,220.0,,Integer\n"
    assert read_ranges(saved(text)).parameters == {
        "NA": Parameter(1e-5, 1, "log"),
        "007": Parameter(10, 220, integer=True),
    }


def test_values_and_intervals_may_be_mixed(saved, caplog):
    observations, discrepancy = read_targets(
        saved(
            "output,value,sd,lower,upper,discrepancy_mean,Discrepancy SD\n"
            "a,5,0.5,,,-1,2\nb,,,1,3,,\ngap,NA,1,,,7,7\nc,,,,4,,0.25\n"
        )
    )
    assert observations.layout.labels == ["a", "b", "c"]
    assert observations.lower.tolist() == [5, 1, -np.inf]
    assert observations.upper.tolist() == [5, 3, 4]
    assert observations.moments.variances.tolist() == [[0.25, 0, 0]]
    assert discrepancy == {"mean": {"a": -1}, "sd": {"a": 2, "c": 0.25}}
    assert "no target for: gap" in caplog.text


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_ranges, "name,lower,upper\na,2,1", "line 2: for 'a', .* reversed"),
        (read_ranges, "name,lower,upper\na,0,1\na,0,2", "line 3: 'a' .* twice"),
        (read_ranges, "name,lower,upper,scale\na,0,1,ln2", "'ln2' .* linear or log"),
        (read_ranges, "name,lower,upper,scael\na,1,2,log", "Did you mean 'scale'"),
        (read_targets, "output,value,sd\na,1,", "line 2: '1' .* has no sd"),
        (read_targets, "output,value,sd\na,1,-1", "line 2: '-1' .* negative"),
        (read_targets, "output,value,sd,upper\na,1,1,2", "line 2: .* one or the other"),
        (read_targets, "output,lower,upper\na,2,1", "line 2: '2' .* above the upper"),
        (read_targets, "output,lower,upper\na,2,#DIV/0!", "line 2: .* not a number"),
        (read_targets, "output,lower,upper\na,,", "gives no output a value"),
        (read_targets, "output,value,sd,discrepency_sd\na,1,1,1", "mean 'discrepancy_sd'"),
    ],
)
def test_mistakes(saved, read, text, message):
    with pytest.raises(InputError, match=message):
        read(saved(text))


def test_a_run_fails_only_if_it_has_no_outputs(saved):
    text = ",run,x,y,z,note\n0,a,1,1.5D+03,-2.9-241,ok\n1,b,2,*****,7,\n2,c,3,NA,inf,\n3,d,4\n"
    runs = read_runs(saved(text), SPACE)
    assert runs.layout.labels == ["y", "z"]
    assert_array_equal(runs.output_array, [[1500, -2.9e-241], [np.nan, 7], *[[np.nan] * 2] * 2])
    assert runs.failed.tolist() == [False, False, True, True]
    assert read_runs(saved(text), SPACE, ["y"]).failed.tolist() == [False, True, True, True]


def test_a_row_that_was_cut_off_is_refused(saved):
    with pytest.raises(InputError, match="line 3: there are 2 cells, but the header has 3"):
        read_runs(saved("x,y,z\n1,123.5,2\n2,12"), SPACE)


def test_files_join_on_run_in_any_order(saved):
    inputs, outputs = saved("run,x\na,1\nb,2\nc,3\n"), saved("Y;Run\n30,5;c\n10;a\n")
    whole = saved("run,x,y\na,4,40\n")
    for files in ([inputs, outputs], [outputs, inputs]):
        assert_array_equal(read_runs(files, SPACE).output_array.ravel(), [10, np.nan, 30.5])
        waves = read_waves([whole, *files, whole], SPACE, ["y"])
        assert [(len(paths), len(runs)) for paths, runs in waves] == [(1, 1), (2, 3), (1, 1)]
    with pytest.raises(InputError, match=r"line 2: 'd' .* not among the runs"):
        read_runs([inputs, saved("run,y\nd,1\n")], SPACE)
    with pytest.raises(InputError, match=r"line 3: 'a' .* twice"):
        read_runs([inputs, saved("run,y\na,1\na,2\n")], SPACE)
    with pytest.raises(InputError, match="has no column 'y'"):
        read_waves([inputs, whole], SPACE, ["y"])


def test_a_partial_run_is_replaced_by_a_whole_one_that_differs(saved):
    runs = read_runs(saved("x,z,y\n1,99,\n2,3,\n1,5,10\n"), SPACE)
    assert not runs.stochastic
    assert_array_equal(runs.outputs["z"], [3, 5])
    assert_array_equal(runs.outputs["y"], [np.nan, 10])


def test_second_tries_and_replicates_are_seen_across_files(saved):
    first = saved("x,y\n1,\n2,20\n")
    (_, before), (_, after) = read_waves([first, saved("x,y\n1,10\n2,20\n")], SPACE, ["y"])
    assert before.input_array.tolist() == [[2]]
    assert before.lacking(after).output_array.tolist() == [[10]]
    (_, before), (_, after) = read_waves([first, saved("x,y\n2,20\n2,21\n")], SPACE, ["y"])
    assert before.stochastic
    assert before.lacking(after).output_array.tolist() == [[21]]
