import numpy as np
import pytest
from matplotlib.collections import QuadMesh
from matplotlib.patches import StepPatch

from discframe import HistoryMatch, InputError, Observations, ParameterSpace, Study, plot
from discframe_adapters import FunctionSimulator

RADIUS = 0.012


def cells(axes):
    """The distance from the ball's centre, the area and the value of each cell drawn."""
    (mesh,) = axes.findobj(QuadMesh)
    corners = np.asarray(mesh.get_coordinates())
    middles = (corners[1:, 1:] + corners[:-1, :-1]) / 2
    areas = (corners[1:, 1:] - corners[:-1, :-1]).prod(axis=-1)
    return np.linalg.norm(middles - 0.4, axis=-1), areas, mesh.get_array().filled(0)


@pytest.fixture(scope="module")
def square():
    """The first wave keeps a < 0.5 and b < 0.2, and the second a + b < 0.2."""

    def model(a, b):
        return {"a_out": a, "b_out": b, "sum": a + b}

    space = ParameterSpace({"a": (0, 1), "b": (0, 1)})
    study = Study(
        FunctionSimulator(model, space, vectorised=True, fast=True),
        Observations.between(upper={"a_out": 0.5, "b_out": 0.2, "sum": 0.2}, sd=1e-6),
    )
    study = HistoryMatch(outputs=["a_out", "b_out"], runs=30).run(study)
    return HistoryMatch(outputs="sum", runs=20).run(study)


def test_a_ball_of_a_billionth_has_its_known_depth_and_implausibility(ball):
    figure = plot.implausibility(ball, ["a", "b"], points=4000)
    distance, area, depth = cells(figure.axes[1])
    # Behind each point lies a ball in the three hidden dimensions.
    exact = 4 / 3 * np.pi * (RADIUS**2 - distance**2).clip(0) ** 1.5
    for ring in range(3):
        here = distance // (RADIUS / 4) == ring
        ratio = depth[here].mean() / exact[here].mean()
        assert ratio == pytest.approx(ball.region.volume / (8 * np.pi**2 / 15 * RADIUS**5), rel=0.2)
        assert ratio == pytest.approx(1, rel=0.4)
    assert not depth[distance > 1.15 * RADIUS].any()
    assert (depth * area).sum() == pytest.approx(ball.region.volume)

    distance, area, least = cells(figure.axes[2])
    excess = least - 3 * distance / RADIUS
    assert (excess >= -3 * np.sqrt(area / 2) / RADIUS - 1e-3).all()
    assert np.quantile(excess, 0.95) < 0.6
    assert "upper bound" in figure.get_supxlabel().replace("\n", " ")


def test_without_zoom_a_tiny_region_still_shows(ball):
    figure = plot.implausibility(ball, ["a", "b"], zoom=False, points=500)
    distance, _, least = cells(figure.axes[2])
    assert figure.axes[2].get_xlim() == pytest.approx((0, 1), abs=0.05)
    assert 0 < (least <= 3).sum() <= 4
    assert distance.flat[least.argmin()] < 0.06


def test_one_input_alone_has_the_depth_of_a_triangle(square):
    (steps,) = plot.implausibility(square, "a").axes[0].findobj(StepPatch)
    depth, edges, _ = steps.get_data()
    assert depth == pytest.approx((0.2 - (edges[1:] + edges[:-1]) / 2).clip(0), abs=0.07)


def test_with_no_hidden_input_depth_is_all_or_nothing(noisy):
    (steps,) = plot.implausibility(noisy).axes[0].findobj(StepPatch)
    assert (~np.isin(steps.get_data().values, [0, 1])).sum() <= 2


def test_integer_log_and_fixed_inputs_keep_their_volume(emulated, printable):
    figure = plot.implausibility(emulated, ["_n", "held", "cost $a^$"])
    printable(figure)
    whole, fixed = (figure.axes[at].findobj(StepPatch)[0].get_data() for at in (0, 4))
    assert whole.edges.tolist() == [0.5, 1.5, 2.5, 3.5, 4.5]
    assert [whole.values.mean(), *fixed.values] == pytest.approx([emulated.region.volume] * 2, 0.1)
    assert figure.axes[6].get_yscale() == "log"


def test_an_empty_region_shows_its_nearest_input(empty):
    figure = plot.implausibility(empty)
    assert cells(figure.axes[1])[2].min() > 3
    assert figure.axes[1].lines[0].get_xydata() == pytest.approx(empty.region.witnesses[:1])
    assert "twice" in figure.get_supxlabel()


def test_each_output_removes_its_known_share(square):
    first, second = (
        np.array([bar.get_width() for bar in axes.patches])
        for axes in plot.space_removed(square).axes
    )
    # All together; then by each output; then by it alone.
    assert first == pytest.approx([90, 50, 80, 0, 10, 40, 0], abs=4)
    assert second == pytest.approx([80, 0, 0, 80, 0, 0, 80], abs=4)


def test_many_inputs_are_cut_to_those_that_matter(scalars):
    for figure in (plot.implausibility(scalars, points=200), plot.slices(scalars)):
        assert "x7" in [axes.get_xlabel() for axes in figure.axes]
        assert "6 of 9 inputs" in figure.get_supxlabel()


def test_runs_can_be_coloured_by_the_wave_that_made_them(square):
    figure = plot.inputs(square, by="made")
    for wave, line in enumerate(figure.axes[1].lines, 1):
        assert (line.get_xydata() == square.runs.input_array[square.runs.wave == wave]).all()
    legend = plot.outputs(square, by="made").legends[0]
    assert legend.get_texts()[1].get_text().startswith("made in wave 2")
    with pytest.raises(InputError, match="by must be"):
        plot.inputs(square, by="wave")
