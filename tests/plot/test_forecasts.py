import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

from discframe import Forecast, InputError, Observations, adjust, plot

PAIR = ("mass[time=4]", {"mass": {"time": 6}})
BOTH = {"mass": {"time": [4, 6]}}


def assert_ellipses(collection, moments):
    """Every vertex lies on the 95% contour of its point's Gaussian."""
    moments = moments.select(BOTH)
    offsets = np.array(collection.get_segments()) - moments.means[:, None]
    precision = np.linalg.inv(moments.covariance().values.reshape(-1, 2, 2))
    distances = np.einsum("pvi,pij,pvj->pv", offsets, precision, offsets)
    assert_allclose(distances, stats.chi2(2).ppf(0.95), rtol=1e-6)


def test_the_band_is_the_95_percent_interval(decay):
    later = Observations(xr.DataArray([22.0], {"time": [5]}, name="mass"), 1)
    (axes,) = plot.forecast(decay, later=later).axes
    assert_allclose(axes.lines[0].get_ydata(), decay.forecast.mean["mass"])
    ends = np.concatenate([end["mass"] for end in decay.forecast.interval()])
    assert_allclose(np.unique(axes.collections[0].get_paths()[0].vertices[:, 1]), np.sort(ends))
    past, new = (each.lines[0].get_xydata() for each in axes.containers)
    assert_allclose(past, [[1, 75], [2, 55.5], [3, 41]])
    assert_allclose(new, [[5, 22]])
    with pytest.raises(InputError, match="later="):
        plot.forecast(decay, later)


def test_no_band_is_drawn_over_what_was_not_forecast(decay):
    study = Forecast({"mass": {"time": [1, 5, 6]}}, inputs=5).run(decay)
    stretch, lone = plot.forecast(study).axes[0].lines[:2]
    assert (list(lone.get_xdata()), list(stretch.get_xdata())) == ([1], [5, 6])


@pytest.mark.parametrize("bare", [False, True])
def test_the_line_never_passes_over_one_observed_time(decay, bare):
    study = Forecast(["mass[time=2]", *decay.forecast.layout.labels], inputs=5).run(decay)
    figure = plot.forecast(study.forecast if bare else study)
    line, dots = figure.axes[0].lines[:2]
    assert (list(line.get_xdata()), list(dots.get_xdata())) == ([4, 5, 6], [2])
    assert (dots.get_marker(), dots.get_linestyle()) == ("o", "None")
    assert ("skips what was observed" in figure.get_supxlabel()) != bare


def test_naming_the_variable_gives_one_curve(decay):
    figure = plot.forecast(Forecast("mass", inputs=5).run(decay))
    assert list(figure.axes[0].lines[0].get_xdata()) == [1, 2, 3, 4, 5, 6]
    assert "skips" not in figure.get_supxlabel()


def test_outputs_that_some_inputs_lack_are_noted(awkward):
    assert "missing at some inputs (1)" in " ".join(plot.forecast(awkward).get_supxlabel().split())


def test_adjustment_shows_the_update_at_the_chosen_input(decay):
    experiment = decay.discrepancy.internal.experiment.at(2)
    simulated = decay.discrepancy.predictor.predict(experiment.inputs)
    before = decay.discrepancy.apply({"rate": experiment.input_array[:, 0]}, simulated)
    (axes,) = plot.adjustment(decay, [PAIR], point=2).axes
    assert_allclose(axes.lines[0].get_xydata(), experiment.perturbed.select(BOTH).output_array)
    assert_ellipses(axes.collections[0], before)
    assert_ellipses(axes.collections[1], adjust(before, decay.observations)[0])


def test_a_half_observed_pair_gets_a_line(decay):
    (axes,) = plot.adjustment(decay, [("mass[time=6]", "mass[time=2]")]).axes
    assert list(axes.lines[-1].get_ydata()) == [55.5, 55.5]


def test_adjustment_needs_observations(decay):
    with pytest.raises(InputError, match="needs observations"):
        plot.adjustment(decay.replace(observations=None))


def test_forecast_pairs_draws_every_input_and_the_pool(decay):
    forecast = decay.forecast
    truth = {"mass": xr.DataArray([16.0, 30.0], {"time": [6, 4]})}
    top, bottom = plot.forecast_pairs({"a": forecast, "b": forecast}, [PAIR], truth=truth).axes
    stages = (forecast.unadjusted, forecast.before, forecast.adjusted, forecast)
    for collection, moments in zip(bottom.collections[:4], stages, strict=True):
        assert_ellipses(collection, moments)
    assert_allclose(top.containers[0].lines[0].get_xydata(), [[30, 16]])
    assert (top.get_title(), top.get_xlabel()) == ("a", "mass (kg) [time=4]")


def test_a_lone_output_gets_intervals(single):
    pooled = plot.forecast_pairs(single).axes[0].collections[-1].get_segments()[0]
    assert_allclose(pooled[:, 0], [end["left"] for end in single.forecast.interval()])


@pytest.mark.parametrize(
    ("pairs", "message"),
    [
        ([("mass", "mass")], r"one output.*mass\[time=4\]"),
        (("mass[time=4]", "mass[time=5]"), "pairs must list"),
        ([], "pairs must list"),
        ([("mas", "mass")], "Did you mean 'mass'"),
    ],
)
def test_wrong_pairs_are_explained(decay, pairs, message):
    with pytest.raises(InputError, match=message):
        plot.forecast_pairs(decay, pairs)
