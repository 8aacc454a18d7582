import numpy as np
import pytest
from attrs import evolve
from matplotlib.collections import QuadMesh

from discframe import InputError, diagnose, plot
from discframe.core.surface import Uninformed


def notes(figure):
    return figure.get_supxlabel().replace("\n", " ")


def marked(axes, **look):
    lines = [line for line in axes.lines if look.items() <= line.properties().items()]
    return np.vstack([line.get_xydata() for line in lines])


def test_validation_draws_each_held_out_prediction_and_error(emulated):
    found = diagnose(emulated.region.waves[-1].predictor, outputs="_wavy")
    main, side = plot.validation(found).axes
    passed = np.abs(found.standardised_array[:, 0]) <= 3
    expected = np.hstack([found.runs.output_array, found.predicted.means, found.standardised_array])
    assert marked(main, marker="o") == pytest.approx(expected[passed][:, :2])
    assert marked(side, marker="o") == pytest.approx(expected[passed][:, [2, 1]])


def test_a_run_that_matches_against_all_expectation_is_marked(empty):
    runs = empty.simulator.run({"a": [0.1, 0.9], "b": [0.8, 0.3]})
    values = runs.output_array.copy()
    values[0] = [0.5, 3, 0]
    figure = plot.validation(empty, "sum", runs=evolve(runs, output_array=values))
    for look in ({"marker": "D"}, {"markerfacecolor": "none"}):
        assert marked(figure.axes[0], **look)[0] == pytest.approx([0.5, 0.9], abs=0.01)
    assert "rules out 1 of the 1" in notes(figure)


def test_slices_pass_through_a_match_and_shade_open_targets(emulated):
    figure = plot.slices(emulated, ["cost $a^$", "_n", "c"], outputs="_wavy")
    point = [axes.lines[1].get_xdata()[0] for axes in figure.axes]
    assert emulated.region.contains(np.array([*point, 2])).all()
    c, mean = figure.axes[2].lines[0].get_data()
    assert mean == pytest.approx(np.sin(5 * c) + 0.1 * point[1], abs=0.1)
    (target,) = figure.axes[2].patches
    assert target.get_y() == pytest.approx(0.5 - 1.96 * 0.02, abs=1e-3)
    assert target.get_y() + target.get_height() == pytest.approx(figure.axes[2].get_ylim()[1])


def test_two_inputs_give_maps_of_the_mean_and_sd(emulated, printable):
    fitted = emulated.region.waves[-1].predictor
    figure = plot.slices(fitted, ["c", "_n"], outputs="_wavy", at={"cost $a^$": 1})
    printable(figure)
    c, n = np.meshgrid(np.linspace(0, 1, 49), [1, 2, 3, 4])
    exact = fitted.predict({"c": c.ravel(), "_n": n.ravel(), "cost $a^$": 1, "held": 2}, "_wavy")
    mean, sd = (axes.findobj(QuadMesh)[0].get_array().data for axes in figure.axes[::2])
    assert mean.ravel() == pytest.approx(exact.means.ravel())
    assert sd.ravel() ** 2 == pytest.approx(exact.variances.ravel())


def test_an_output_with_no_emulator_is_left_out_by_name(empty):
    fitted = empty.region.waves[-1].predictor
    fitted = fitted.with_surfaces({1: Uninformed(fitted.runs.output_array[:, 1], "no fit")})
    for figure in (plot.slices(fitted), plot.validation(diagnose(fitted))):
        assert "no emulator or value: twice" in notes(figure)
        assert max(axes.get_ylim()[1] for axes in figure.axes) < 10
    with pytest.raises(InputError, match="no emulator or value for twice"):
        plot.slices(fitted, outputs="twice")


def test_what_makes_no_sense_is_refused(ball, emulated):
    for draw, message in (
        (lambda: plot.validation(ball), "no emulator to check"),
        (lambda: plot.validation(emulated, wave=2), "wave"),
        (lambda: plot.validation(emulated, runs=[1]), "must be Runs"),
        (lambda: plot.slices(emulated, at={"cc": 1}), "cc"),
        (lambda: plot.slices(emulated, at={"c": [0, 1]}), "one point"),
        (lambda: plot.slices(emulated, ["c", "held"]), "fixed"),
        (lambda: plot.implausibility(emulated, "cc"), "cc"),
    ):
        with pytest.raises(InputError, match=message):
            draw()
