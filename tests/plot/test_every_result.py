"""Every result prints briefly, converts to a Dataset that netCDF holds, and has a plot."""

import numpy as np
import pytest
import xarray as xr

import discframe as df
from discframe import plot
from discframe.examples import toy
from discframe_adapters import FunctionSimulator


def reduced(study):
    return df.Reduction(iterations=1).run(study).results["reduction"]


def risk(study):
    return df.Forecast("mass", below={"mass": 25}, inputs=20).run(study).results["risk"]


def generations(_):
    study = df.ABC(2, draws=100).run(df.Study(toy.simulator(), toy.observations()))
    return study.results["generations"]


# For each class: the fixture to start from, how to get one, and its plot.
RESULTS = {
    df.Attribution: ("decay", df.attribute, plot.attribution),
    df.Choices: ("decided", lambda s: s.results["choices"], plot.choices),
    df.Conflict: ("empty", lambda s: s.region.conflict, plot.conflict),
    df.Consistency: ("decay", lambda s: s.results["consistency"], plot.consistency),
    df.Diagnostics: ("empty", lambda s: s.results["validation"].diagnostics, plot.validation),
    df.Experiment: (
        "decay",
        lambda s: s.discrepancy.internal.experiment,
        plot.discrepancy_by_input,
    ),
    df.Generations: ("decay", generations, plot.generations),
    df.InformedSubspace: ("decided", reduced, plot.reduction),
    df.LaplacePosterior: ("decay", lambda s: reduced(s).laplace, plot.posterior),
    df.Observations: ("scalars", lambda s: s.observations, plot.observations),
    df.PooledForecast: ("decay", lambda s: s.forecast, plot.forecast),
    df.Posterior: ("decay", lambda s: reduced(s).laplace.draw(500), plot.posterior),
    df.Region: ("empty", lambda s: s.region, plot.implausibility),
    df.Response: ("decided", lambda s: s.results["scaling"], plot.scaling),
    df.Risk: ("decay", risk, plot.risk),
    df.Runs: ("decay", lambda s: s.runs, plot.outputs),
    df.Sensitivity: ("decided", lambda s: df.sensitivity(s.simulator), plot.sensitivity),
    df.Validation: ("empty", lambda s: s.results["validation"], plot.validation),
}


@pytest.mark.parametrize("kind", RESULTS, ids=lambda kind: kind.__name__)
def test_a_result_prints_converts_and_plots(request, printable, tmp_path, kind):
    fixture, get, draw = RESULTS[kind]
    found = get(request.getfixturevalue(fixture))
    assert type(found) is kind
    text = repr(found)
    assert text.startswith(f"<{kind.__name__}")
    assert len(text) < 1000
    assert " at 0x" not in text
    if hasattr(found, "_repr_html_"):
        assert "<table" in found._repr_html_()
    data = found.to_dataset()
    assert data.data_vars
    data.to_netcdf(tmp_path / "result.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "result.nc"), data)
    printable(draw(found))


def test_no_result_is_left_out():
    converting = {getattr(df, n) for n in df.__all__ if hasattr(getattr(df, n), "to_dataset")}
    discrepancies = {df.InternalDiscrepancy, df.StructuralDiscrepancy}
    others = {df.Moments, df.Evidence, df.Filtering, df.Paths}
    assert converting - RESULTS.keys() == discrepancies | others


def test_a_discrepancy_shows_its_sizes(decay, awkward, tmp_path):
    experiment = decay.discrepancy.internal.experiment
    for each in (decay.discrepancy, decay.discrepancy.internal):
        assert f"{experiment.sd['mass'].max().item():.4g}" in repr(each)
        expected = each.moments(experiment.inputs).to_dataset()
        xr.testing.assert_allclose(each.to_dataset().drop_vars(["input_value", "input"]), expected)
        each.to_dataset().to_netcdf(tmp_path / "sizes.nc")
    for each in (awkward.discrepancy, awkward.runs):
        assert "débit &lt;total&gt;" in each._repr_html_()
    with pytest.raises(df.InputError, match="No inputs were assessed"):
        df.StructuralDiscrepancy(external=decay.discrepancy.external).to_dataset()


def test_datasets_keep_intervals_and_times(decay):
    table = decay.forecast.to_dataset(interval=0.8)
    xr.testing.assert_allclose(table.sel(moment="upper", drop=True), decay.forecast.quantile(0.9))
    assert list(decay.results["consistency"].to_dataset()["time"]) == [1, 2, 3]


def test_a_share_that_rounds_to_nothing_has_no_sign(decay):
    squares = np.array([[[1.0], [-1e-4]]])
    layout = decay.forecast.layout.take(slice(1))
    assert "-0%" not in repr(df.Attribution(layout, ("a", "interaction"), 0 * squares, squares))


def test_the_tables_hold_the_results_own_figures(decided, empty, scalars):
    found = reduced(decided)
    laplace, table = found.laplace, found.laplace._table()
    drawn = np.quantile(laplace.draw(50_000).input_array, [0.025, 0.975], axis=0).T
    np.testing.assert_allclose(table[["lower", "upper"]], drawn, rtol=0.05)
    assert laplace.to_dataset()["mode"].sel(input="rate") == laplace.mode["rate"]
    directions = found.to_dataset()["input_direction"][: found.rank]
    xr.testing.assert_equal(directions, found.input_directions)
    conflict = empty.region.conflict
    extra = conflict.to_dataset()["extra_sd"].to_series()
    assert extra[extra > 0].to_dict() == conflict.extra_sd
    target = scalars.observations.to_dataset().sel(output="y10")
    assert [target[name].item() for name in ("lower", "value", "upper")] == [70, 74, 78]
    indices = df.sensitivity(decided.simulator)
    xr.testing.assert_equal(indices.to_dataset().sel(measure="total", drop=True), indices.total)


def test_the_estimates_of_the_log_likelihood_are_all_drawn(printable):
    study = df.Study(toy.simulator(), toy.observations())
    study = df.GPABC(inputs=20, replicates=20, waves=2, most_steps=10).run(study)
    printable(figure := plot.log_likelihood(study))
    values = study.results["log_likelihood"]["log_likelihood"].dropna("point").values
    drawn = np.concatenate([line.get_ydata() for line in figure.axes[0].lines])
    np.testing.assert_allclose(np.sort(drawn), np.sort(values - values.max()))


def test_main_effects_are_drawn_on_each_inputs_own_scale(printable):
    def model(a, b, n, held):
        return {"$y": np.log10(a) + 2 * b, "z": n * held + 0 * a}

    space = {"a": df.Parameter(0.01, 100, "log"), "b": (1, 9), "held": (2, 2)}
    space = df.ParameterSpace(space | {"n": df.Parameter(1, 4, integer=True)})
    effects = df.main_effects(FunctionSimulator(model, space, vectorised=True, fast=True))
    printable(figure := plot.main_effects(effects))
    assert [axes.get_xscale() for axes in figure.axes] == ["log", "linear", "linear"] * 2
    a, y = figure.axes[0].lines[0].get_data()
    np.testing.assert_allclose(y, np.log10(a) + 10, atol=0.01)
    (axes,) = plot.main_effects(effects, "n", outputs="z").axes
    n, z = axes.lines[0].get_data()
    np.testing.assert_allclose(z, 2 * n)
    for wrong in (effects.sel(input="a"), effects["z"], xr.Dataset()):
        with pytest.raises(df.InputError, match="that main_effects returns"):
            plot.main_effects(wrong)


def test_a_check_shows_the_outputs_that_are_chosen(decay):
    (axes,) = plot.consistency(decay, {"mass": {"time": [1, 3]}}).axes
    assert list(axes.lines[0].get_xdata()) == [1, 3]


def test_a_region_that_is_not_empty_has_no_conflict(decay):
    with pytest.raises(df.InputError, match="not empty"):
        plot.conflict(decay)
