import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from discframe import InputError, ParameterSpace
from discframe.tables import read_points, read_runs, source, write_table

SPACE = ParameterSpace({"a": (0, 1), "débit m/s": (-10, 5000)})
CLEAN = "a,débit m/s\n0.25,1200.5\n0.5,-3\n"
VALUES = [[0.25, 1200.5], [0.5, -3]]

SAVED = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": '  a  "débit m/s"\n  0.25   1200.5 \n  0.5   -3\n',
    "decimal commas": "a;débit m/s\n0,25;1.200,5\n0,5;-3\n",
    "quoted decimal commas": 'a,débit m/s\n"0,25","1200,5"\n"0,5",-3\n',
    "thousands": 'a,débit m/s\n0.25,"1,200.5"\n0.5,-3\n',
    "thousands spaces": "a\tdébit m/s\n0,25\t1\xa0200,5\n0,5\t\N{MINUS SIGN}3\n",
    "header case": " A , DÉBIT  M/S \n0.25, 1200.5\n0.5, -3\n",
    "separate accents": CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
    "titles": f"Values of a and b, by Zoë\n\nsep=,\n{CLEAN}",
    "numbers above the header": f"2024-01-31\n1,2\n3e4\n{CLEAN}",
    "numpy header": f"# {CLEAN}",
    "empty rows and columns": ",a,,débit m/s,\n,,,,\n,0.25,,1200.5,\n\n  \n\t\n,0.5,,-3,\n,,,,\n",
    "trailing separators": "a,débit m/s\n0.25,1200.5,\n0.5,-3,\n",
    "pandas index": ",a,débit m/s\n0,0.25,1200.5\n1,0.5,-3\n",
    "R row names": '"a" "débit m/s"\n"1" 0.25 1200.5\n"2" 0.5 -3\n',
    "shuffled": "débit m/s,note,note,a\n1200.5,x,y,0.25\n-3,,,0.5\n",
    "a comma in a name": "a;T(1,2);débit m/s\n0.25;1;1200.5\n0.5;1;-3\n",
    "Fortran": "a,débit m/s\n2.5D-01,1.2005d+03\n5.0-001,-3.\n",
    "old line ends": CLEAN.replace("\n", "\r"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_table_as_people_save_it_reads_as_a_clean_one(saved, text):
    assert SPACE.array(read_points(saved(text), SPACE)).tolist() == VALUES


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_encodings(saved, encoding):
    path = saved(CLEAN.replace("\n", "\r\n"), encoding)
    assert SPACE.array(read_points(path, SPACE)).tolist() == VALUES


@pytest.mark.parametrize("text", ["growth rate\n0.5\n\n2\n", "Title\nGrowth Rate\n0,5\n2\n"])
def test_one_column(saved, text):
    space = ParameterSpace({"growth rate": (0, 3)})
    assert read_points(saved(text), space)["growth rate"].tolist() == [0.5, 2]


def test_a_decimal_comma_settles_the_whole_file(saved):
    points = read_points(saved("a\tdébit m/s\n0,5\t1.200\n"), SPACE)
    assert SPACE.array(points).tolist() == [[0.5, 1200]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('a,débit m/s\n1,"1,200"\n', "line 2: '1,200' in column 'débit m/s' could be 1200 or 1.2"),
        ("a;débit m/s\n1;1.200\n", "line 2: '1.200' in column 'débit m/s' could be 1200 or 1.2"),
        ("a;débit m/s\n0,5;1\n0.5;1\n", "line 3: '0.5' in column 'a' mixes decimal marks"),
        ("a,débit m/s\n1,5,3\n", "line 2: there are 3 cells, but the header on line 1 has 2"),
        ("a,débit m/s\n1,2\n0,5,3,5\n", "line 3: there are 4 cells"),
        ('T\na,débit m/s,n\n1,2,"x\ny"\n\n5%,2\n', "line 6: '5%' in column 'a' is not a number"),
        ("a,débit m/s\nTrue,2\n", "line 2: 'True' in column 'a' is not a number"),
        ("a,débit m/s\n1_0,2\n", "line 2: '1_0' in column 'a' is not a number"),
        ("a,débit m/s\n1,NA\n", "line 2: 'NA' in column 'débit m/s' must be a finite number"),
        ('a,débit m/s\n1,2\n"1,2\n3,4\n', "line 3: a quote is opened and never closed"),
        ("a,débit m/s,a\n1,2,3\n", "line 1: columns 1 and 3 are both named 'a'"),
        ("n,a,débit m/s\nx,1,2\ny,1,3\nTotal,2,5\n", "line 4: this is a row of totals"),
        ("a,flow\n1,2\n", "has no column 'débit m/s'. Its header, on line 1, has: 'a', 'flow'"),
        ("a,débit m/s\n", "has a header, but no rows"),
        ("\n", "is empty"),
        ("PK\3\4\0\0", "is not a table in plain text"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused_by_cause(saved, text, message):
    with pytest.raises(InputError, match=rf"table0\.csv,? {re.escape(message)}"):
        read_points(saved(text), SPACE)


def test_the_size_limit(saved, monkeypatch):
    monkeypatch.setattr(source, "MOST_BYTES", 10)
    with pytest.raises(InputError, match="over the limit"):
        read_points(saved(CLEAN), SPACE)


def test_names_that_differ_only_in_case_stay_apart(saved):
    runs = read_runs(saved("R,r\n5,0.5\n"), ParameterSpace({"r": (0, 1)}), ["R"])
    assert (runs.input_array.item(), runs.output_array.item()) == (0.5, 5)


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_floats_round_trip_exactly(tmp_path_factory, values):
    path, values = tmp_path_factory.getbasetemp() / "floats.csv", [*values, 1 / 3, 1e-4 / 3]
    write_table(path, pd.DataFrame({"a": values, "débit m/s": 1}))
    assert read_points(path, SPACE)["a"].tolist() == values
    path.write_text(path.read_text("utf-8").replace(",", ";").replace(".", ","), "utf-8")
    assert read_points(path, SPACE)["a"].tolist() == values


def test_text_is_never_a_formula_and_reads_back(tmp_path):
    notes = ["=1+1", "@x", "-a", "'=kept", "-1.5", "007", 'say "a;b", twice', "NA", ""]
    frame = pd.DataFrame({"+x; y": np.linspace(-1, 1, 9), "=note": notes})
    write_table(tmp_path / "t.csv", frame)
    raw = pd.read_csv(tmp_path / "t.csv", dtype=str)
    assert list(raw) == ["'+x; y", "'=note"]
    assert raw["'=note"].tolist()[:6] == ["'=1+1", "'@x", "'-a", "''=kept", "-1.5", "007"]
    again = read_points(tmp_path / "t.csv", ParameterSpace({"+x; y": (-1, 1)}))
    assert again.to_dict("list") == frame.to_dict("list")


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    class Unprintable:
        def __str__(self):
            raise OSError(28, "No space left on device")

    (path := tmp_path / "t.csv").write_text("old")
    with pytest.raises(OSError, match=r"t\.csv"):
        write_table(path, pd.DataFrame({"a": [Unprintable()]}))
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]
