from datetime import date

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from discframe import (
    HistoryMatch,
    InputError,
    Observations,
    Parameter,
    ParameterSpace,
    Runs,
    Study,
    plot,
)


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def runs_over(count=3, **coords):
    shape = (count, *map(len, coords.values()))
    data = {
        "x": ("run", np.linspace(0, 1, count)),
        "y": (("run", *coords), np.arange(np.prod(shape), dtype=float).reshape(shape)),
    }
    return Runs.from_data(ParameterSpace({"x": (0, 1)}), xr.Dataset(data, coords))


def test_runs_are_grouped_by_the_wave_that_rules_them_out(decay):
    figure = plot.outputs(decay)
    (axes,) = figure.axes
    first, second, kept = (np.array(each.get_segments()) for each in axes.collections[:3])
    assert len(first) == (~decay.region.waves[0].within(decay.runs.input_array)).sum()
    assert_allclose(kept[..., 1], decay.retained().output_array)
    assert legend(figure) == [
        f"ruled out by wave 1 ({len(first)})",
        f"ruled out by wave 2 ({len(second)})",
        f"not ruled out ({len(kept)})",
        "observed",
    ]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("time (h)", "mass (kg)")


def test_observations_are_placed_by_label_with_95_percent_bars():
    seen = xr.DataArray([7.0, np.nan, 5.0, 6.0], {"time": [3.0, 2.0, 1.0, 9.0]}, name="y")
    figure = plot.outputs(runs_over(time=[2.0, 3.0, 1.0]), observations=Observations(seen, 1))
    (axes,) = figure.axes
    assert_allclose(axes.collections[0].get_segments()[0], [[1, 2], [2, 0], [3, 1]])
    bars = axes.containers[0].lines[2][0].get_segments()
    assert_allclose(bars, [[[1, 3.04], [1, 6.96]], [[3, 5.04], [3, 8.96]]], atol=1e-3)
    assert "No output matches 1 value observed" in figure.get_supxlabel()


def test_observations_of_something_else_are_refused(decay):
    with pytest.raises(InputError, match="None of these observations"):
        plot.outputs(decay, later=Observations({"height": 1}, 1))
    with pytest.raises(InputError, match="later must be Observations"):
        plot.outputs(decay, later={"mass": 1})


def test_observed_scalars_are_kept_when_panels_run_out(scalars):
    figure = plot.outputs(scalars)
    panels = {axes.get_ylabel(): axes for axes in figure.axes}
    assert len(panels) == 20
    assert "Showing 20 of 30 scalar outputs" in figure.get_supxlabel()
    assert_allclose(panels["y10"].containers[0].lines[2][0].get_segments()[0][:, 1], [70, 78])
    for name, marker, limit in (("y25", "^", 30), ("y30", "v", 55)):
        mark = panels[name].containers[0].lines[0]
        assert (mark.get_marker(), *mark.get_ydata()) == (marker, limit)
    assert [axes.get_ylabel() for axes in plot.outputs(scalars, ["y29"]).axes] == ["y29"]


@pytest.mark.parametrize(
    ("labels", "x"),
    [
        ([date(1970, 1, 2), date(1970, 1, 9)], [1, 8]),
        (pd.to_datetime(["1970-01-02", "1970-01-09"]), [1, 8]),
        (pd.to_timedelta([12, 48], "h"), [0.5, 2]),
    ],
)
def test_dates_and_durations_count_in_days(printable, labels, x):
    figure = plot.outputs(runs_over(when=labels))
    assert_allclose(figure.axes[0].collections[0].get_segments()[0][:, 0], x)
    printable(figure)


def test_text_labels_get_dots_and_no_lines():
    (axes,) = plot.outputs(runs_over(count=1, site=["b", "a"])).axes
    assert not axes.collections
    assert_allclose(axes.lines[0].get_xydata(), [[0, 0], [1, 1]])
    assert [text.get_text() for text in axes.get_xticklabels()] == ["b", "a"]


def test_a_large_field_is_cut_down_and_says_so(printable):
    runs = runs_over(count=1200, depth=np.arange(30.0), time=np.arange(5))
    figure = plot.outputs(runs)
    assert [axes.get_title() for axes in figure.axes] == [f"depth={i}" for i in range(12)]
    assert len(figure.axes[0].collections[0].get_segments()) == 1000
    assert "12 of 30 series" in figure.get_supxlabel()
    assert "1,000 of 1,200 runs" in figure.get_supxlabel()
    printable(figure)
    (axes,) = plot.outputs(runs.take(slice(1)), {"y": {"depth": 20, "time": [1, 2]}}).axes
    assert_allclose(axes.collections[0].get_segments()[0], [[1, 101], [2, 102]])


def test_labels_stay_text(awkward):
    figure = plot.outputs({"_old $a^$": awkward.runs})
    assert legend(figure) == [rf"_old \$a^\$ ({len(awkward.runs.successful())})"]
    assert figure.axes[0].get_ylabel() == r"_cost \$x^\$ (\$)"
    assert f"Failed runs ({awkward.runs.failed.sum()})" in figure.get_supxlabel()


@pytest.mark.parametrize("draw", [plot.outputs, plot.inputs])
def test_an_empty_region_is_said(draw):
    study = Study(None, Observations({"y": 1e6}, 1), runs=runs_over(count=12))
    figure = draw(HistoryMatch().run(study))
    assert legend(figure)[0] == "ruled out by wave 1 (12)"
    assert "no run to show for “not ruled out”" in " ".join(figure.get_supxlabel().split())


def test_inputs_have_their_scales_failures_and_marks(awkward):
    figure = plot.inputs(awkward, marked={"best": {"cost $a^$": 0.3, "_n <é>": 2}})
    axes = figure.axes[1]
    assert (axes.get_xscale(), axes.get_yscale()) == ("log", "linear")
    *_, kept, failed, mark = (line.get_xydata() for line in axes.lines)
    assert_allclose(kept, awkward.retained().input_array)
    assert_allclose(failed, awkward.runs.input_array[awkward.runs.failed])
    assert_allclose(mark, [[0.3, 2]])
    assert legend(figure)[-2:] == [f"failed ({len(failed)})", "best"]


@pytest.mark.parametrize("draw", [plot.inputs, plot.posterior])
def test_the_true_input_is_marked(decay, sampled, draw):
    figure = draw(sampled(decay), truth={"rate": 0.3}, marked={"best": {"rate": 0.4}})
    assert legend(figure)[-2:] == ["truth", "best"]
    assert [line.get_xdata()[0] for line in figure.axes[0].lines[-2:]] == [0.3, 0.4]


def test_one_input_gets_a_histogram(decay):
    figure = plot.inputs(decay.runs, marked={"rate": 0.3})
    (axes,) = figure.axes
    assert axes.patches[0].get_data().values.sum() == pytest.approx(1)
    assert legend(figure)[-1] == "marked"


def test_the_narrowed_input_is_among_those_shown(scalars):
    figure = plot.inputs(scalars)
    assert "x7" in [axes.get_xlabel() for axes in figure.axes]
    assert "6 of 9 inputs" in figure.get_supxlabel()
    assert plot.inputs(scalars, ["x8", "x0"]).axes[1].get_xlabel() == "x8"
    with pytest.raises(InputError, match="no input 'z'"):
        plot.inputs(scalars, ["z"])


def test_fixed_inputs_and_wholly_failed_runs(printable):
    space = ParameterSpace({"a": (2, 2), "n": Parameter(1, 9, "log", integer=True)})
    runs = Runs.from_data(space, {"a": [2, 2], "n": [1, 5], "y": [np.nan, np.nan]})
    assert [axes.get_xlabel() for axes in plot.inputs(runs).axes] == ["n"]
    printable(plot.inputs(runs, ["a", "n"]))
    with pytest.raises(InputError, match="Every run failed"):
        plot.outputs(runs)
