import numpy as np
import pytest
import xarray as xr
from attrs import evolve
from numpy.testing import assert_allclose
from scipy import stats

from discframe import InputError, Observations, attribute, plot

REACH = stats.norm.ppf(0.975)


def test_a_marginal_honours_the_weights(decay, sampled):
    (axes,) = plot.posterior(sampled(decay)).axes
    prior, *_, found = (patch.get_data() for patch in axes.patches)
    unit = (found.edges - 0.1) / 0.9
    assert_allclose(prior.values, np.diff(unit), atol=1e-4)
    assert_allclose(np.cumsum(found.values), unit[1:] ** 2, atol=0.03)  # the density is 2u


@pytest.mark.parametrize("study", ["single", "scalars", "emulated", "empty"])
def test_a_posterior_of_any_inputs_is_printable(request, printable, sampled, study):
    printable(plot.posterior(sampled(request.getfixturevalue(study))))


def test_a_fixed_input_can_be_named(emulated, printable, sampled):
    printable(plot.posterior(sampled(emulated), ["held", "_n"]))


def test_attribution_draws_each_share_and_its_error(decay):
    found, (shares, bias) = attribute(decay), plot.attribution(decay).axes
    for axes, data in ((shares, found.variance_share), (bias, found.bias)):
        value, error = data["mass"].values
        assert_allclose([line.get_ydata() for line in axes.lines[:3]], value)
        top = axes.collections[0].get_paths()[0].vertices[:, 1].max()
        assert top == pytest.approx((value[0] + REACH * error[0]).max())
    (axes, _) = plot.attribution(decay, outputs={"mass": {"time": [5, 6]}}).axes
    assert_allclose(axes.lines[0].get_ydata(), found.variance_share["mass"][0, 0, 4:])


def test_choices_are_drawn_in_order_with_the_best_starred(decided, printable):
    table = decided.results["choices"].to_dataset().sortby("dose")
    printable(figure := plot.choices(decided))
    for axes, name in zip(figure.axes, ["loss", "risk"], strict=True):
        assert_allclose(axes.lines[0].get_data(), [[0, 4, 10], table[name]])
    assert list(figure.axes[0].lines[-1].get_xdata()) == [4]


def test_options_of_several_inputs_are_listed(decided, printable):
    choices = decided.results["choices"]
    wider = evolve(choices, options=choices.options.assign({"$n^$": ("option", [1, 2, 3])}))
    printable(figure := plot.choices({"a": wider, "b": wider}))
    assert figure.axes[0].get_yticklabels()[2].get_text().startswith("dose = 4, ")
    with pytest.raises(InputError, match="same options"):
        plot.choices({"a": choices, "b": wider})


def test_scaling_has_a_line_for_each_source(decided, printable):
    table = decided.results["scaling"].to_dataset()
    printable(figure := plot.scaling(decided))
    for axes, name in zip(figure.axes, ["volume", "relative_sd"], strict=True):
        drawn = [each.lines[0].get_ydata().astype(float) for each in axes.containers]
        assert_allclose(drawn, table[name])


def test_an_observation_past_the_limit_is_marked(decay):
    values = decay.forecast.mean["mass"] + xr.DataArray([0, 30, 0], dims="time")
    check = decay.forecast.check(Observations({"mass": values}, 1))
    usual, flagged, _, low, high = plot.consistency(check).axes[0].lines
    assert (list(usual.get_xdata()), list(flagged.get_xdata())) == ([4, 6], [5])
    assert_allclose([low.get_ydata()[0], high.get_ydata()[0]], stats.norm.interval(1 - 0.01 / 3))


def test_an_input_with_less_weight_is_fainter(decay):
    weights = np.linspace(1, 2, len(decay.forecast.weights))
    forecast = evolve(decay.forecast, weights=weights / weights.sum())
    alphas = plot.forecast_pairs(forecast).axes[0].collections[0].get_alpha()
    assert_allclose(alphas / alphas[0], weights)
