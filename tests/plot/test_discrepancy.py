import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from discframe import ExternalDiscrepancy, InputError, Layout, Moments, plot, sources


def heights(collection):
    return np.array(collection.get_segments())[..., 1]


def test_each_source_and_the_total_are_drawn(decay):
    figure = plot.discrepancy_sources(decay, compare={"15%": ExternalDiscrepancy(relative_sd=0.15)})
    labels = [text.get_text() for text in figure.legends[0].get_texts()]
    drawn = dict(zip(labels, map(heights, figure.axes[0].collections), strict=True))
    measured = sources(decay)
    together = measured["all sources"]
    run = decay.simulator.run(together.inputs).output_array
    assert_allclose(drawn["drift"], measured["drift"].sd["mass"])
    assert_allclose(drawn["all internal sources"], together.sd["mass"])
    assert_allclose(drawn["external"], 0.02 * run)
    assert_allclose(drawn["15%"], 0.15 * run)
    assert_allclose(drawn["total"], np.hypot(together.sd["mass"], 0.02 * run), rtol=0.01)


def test_the_sums_hide_no_source(decay):
    *alone, together, _, total = plot.discrepancy_sources(decay).axes[0].collections
    assert total.get_zorder() < together.get_zorder() < min(each.get_zorder() for each in alone)


def test_a_correlation_is_labelled_by_dates():
    days = {"time": np.array(["2024-01-01", "2024-01-02"], "datetime64[D]")}
    layout = Layout.of(xr.Dataset({"flow": ("time", [0, 0]), "peak": 0}, days))
    axes = plot.correlation(Moments.exact(layout, np.zeros((1, 3))).plus(0, 1)).axes[0]
    texts = [text.get_text() for text in axes.get_yticklabels()]
    assert texts == ["flow: 2024-01-01", "2024-01-02", "peak"]


def test_a_missing_output_leaves_a_panel_that_says_so(awkward):
    (axes,) = plot.discrepancy_sources(awkward, outputs="high $ level $").axes
    assert [text.get_text() for text in axes.texts] == ["no values"]


def test_sd_and_bias_at_every_input(decay):
    experiment = decay.discrepancy.internal.experiment
    sd, bias = plot.discrepancy_by_input(decay).axes
    assert_allclose(heights(sd.collections[0]), experiment.sd["mass"])
    assert_allclose(heights(bias.collections[0]), experiment.bias["mass"])
    assert bias.get_ylabel() == "bias of mass (kg)"


def test_correlation_of_a_study_and_of_moments(decay):
    measured = decay.discrepancy.internal.experiment.moments()
    axes = plot.correlation(decay, {"mass": {"time": [1, 6]}}).axes[0]
    assert_allclose(axes.images[0].get_array(), measured.correlation()[0, ::5, ::5])
    assert [text.get_text() for text in axes.get_yticklabels()] == ["1", "6"]
    assert axes.get_ylabel() == "mass: time"
    image = plot.correlation(decay.forecast).axes[0].images[0]
    assert_allclose(image.get_array(), decay.forecast.correlation())
    assert image.get_clim() == (-1, 1)
    with pytest.raises(InputError, match="point must be"):
        plot.correlation(measured, point=99)


def test_a_huge_correlation_is_thinned_and_constants_are_grey(printable):
    layout = Layout.of(xr.Dataset({"y": ("i", np.zeros(50_000))}))
    moments = Moments.exact(layout, np.zeros((1, 50_000))).plus(0, np.arange(50_000))
    figure = plot.correlation(moments)
    matrix = figure.axes[0].images[0].get_array()
    assert matrix.shape == (600, 600)
    assert matrix.mask[0].all()
    assert "600 of 50,000 outputs" in figure.get_supxlabel()
    printable(figure)
