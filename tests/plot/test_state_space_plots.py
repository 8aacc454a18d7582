import numpy as np
import pytest
import xarray as xr
from attrs import evolve
from matplotlib import pyplot
from scipy import stats

from discframe import (
    SMC2,
    CollapseError,
    InputError,
    Normal,
    Observations,
    Parameter,
    ParameterSpace,
    ParticleFilter,
    ParticleSmoother,
    Pipeline,
    Posterior,
    StateSpaceModel,
    Study,
    bayes_factors,
    plot,
)
from discframe.report.statespace import findings

AT = {"drift": 1.0}
AXES = {
    "time": (np.arange(12), 1),
    "date": (np.arange("2024-02-24", "2024-03-07", dtype="M8[D]"), 1),
    "age": (2.5 * np.arange(12), -1),
}


class Climb(StateSpaceModel):
    """A random walk that drifts, and a side that is never observed and is near -3 or 3."""

    def __init__(self, dim, drifts=(0, 2)):
        self.dim, (self.times, self.clock) = dim, AXES[dim]
        self.space = ParameterSpace({"drift": drifts})

    def initial(self, inputs, noise):
        side = np.where(noise.uniform() < 0.5, -3, 3) + 0.1 * noise.normal()
        return {"x": noise.normal(), "side": side}

    def transition(self, state, start, end, inputs, noise):
        return {**state, "x": state["x"] + inputs["drift"] + 0.3 * noise.normal()}

    def observe(self, state, time, inputs):
        return {"y": Normal(state["x"], 0.5)}


def begun(dim, drifts=(0, 2), third=None):
    """The first nine times are observed, but for the sixth."""
    values = Climb(dim).sample(AT, 1)["y"][:9].copy()
    values[5], values[2] = np.nan, third or values[2]
    return Study(Climb(dim, drifts), Observations(values, sd=0))


@pytest.fixture(scope="module")
def studies():
    steps = [ParticleFilter(AT, particles=100), ParticleSmoother(AT, particles=40)]
    return {dim: Pipeline(steps).run(begun(dim)) for dim in AXES}


@pytest.fixture(scope="module")
def rivals():
    sampler = SMC2(points=32, particles=32, repeats=2)
    ranges = {"slow": (0, 0.7), "any": (0, 2)}
    return {name: sampler.run(begun("age", drifts)) for name, drifts in ranges.items()}


def curve(axes):
    """The first curve's (x, y), from least x to greatest."""
    return axes.collections[0].get_segments()[0].T


@pytest.mark.parametrize("dim", ["date", "age"])
def test_each_is_fit_to_print_and_goes_forwards(studies, printable, dim):
    study = studies[dim]
    truth = study.simulator.sample(AT, 1)
    for figure in (plot.filtering(study), plot.paths(study, truth=truth), plot.forecast(study)):
        printable(figure)
        assert {bool(axes.xaxis_inverted()) for axes in figure.axes} == {dim == "age"}


def test_the_terms_are_at_the_observed_times_and_sum_to_the_log_likelihood(studies):
    ages, terms = plot.filtering(studies["age"]).axes[-1].lines[0].get_data()
    assert list(ages) == [7.5, 10, 12.5, 17.5, 20, 22.5, 25, 27.5]
    assert terms.sum() == pytest.approx(studies["age"].results["filtering"].log_likelihood)


def test_the_reports_findings_come_from_the_results_and_not_from_the_log(studies, rivals):
    for study, names in ((rivals["any"], ["evidence"]), (studies["age"], ["paths", "filtering"])):
        warnings = ["Beware", ""][: len(names)]
        pairs = zip(names, warnings, strict=True)
        results = {name: evolve(study.results[name], warning=text) for name, text in pairs}
        found = list(findings(study.replace(results=results, findings=())))
        assert [each.caution for each in found] == list(map(bool, warnings))
        assert found[0].detail.endswith(". Beware")


def test_a_collapse_is_marked(printable):
    with pytest.raises(CollapseError) as caught:
        ParticleFilter(AT, particles=20).run(begun("age", third=1e200))
    printable(figure := plot.filtering(caught.value.study))
    assert {axes.lines[-1].get_xdata()[0] for axes in figure.axes} == {22.5}


def test_a_band_is_empty_between_its_pieces(studies):
    (band,) = plot.paths(studies["time"], names="side").axes[0].patches
    inside = band.get_path().contains_points([(4.2, -3), (4.2, 0), (4.2, 3)])
    assert list(inside) == [True, False, True]


def test_one_line_is_taken_from_the_mean_the_truth_and_the_observations(studies):
    study = studies["age"]
    truth, mean = study.simulator.sample(AT, 1).sortby("age"), study.results["paths"].mean
    line = np.polyval(np.polyfit(mean["age"], mean["y"], 1), truth["age"].values)
    (axes,) = plot.paths(study, truth=truth, names="y", detrend="y").axes
    assert curve(axes)[1] == pytest.approx(mean["y"].values[::-1] - line)
    assert axes.lines[0].get_ydata() == pytest.approx(truth["y"].values - line)
    left = np.delete(truth["y"].values - line, [0, 1, 2, 6])
    assert np.array(axes.containers[0][0].get_ydata(), float) == pytest.approx(left)
    assert np.abs(axes.get_ylim()).max() < 3


@pytest.mark.parametrize("reference", [None, "slow"])
def test_the_bayes_factor_ends_at_that_of_the_table(rivals, printable, reference):
    printable(figure := plot.evidence(rivals, reference))
    ages, factors = curve(figure.axes[0])
    assert (ages[0], len(ages)) == (7.5, 8)
    assert factors[0] == pytest.approx(bayes_factors(rivals, reference)["log10_factor"].sum())


def test_the_posterior_shows_inputs_that_were_learnt_before_those_with_long_tails():
    tailed = {f"tail{n}": Parameter(0, 50, prior=stats.expon()) for n in range(6)}
    space = ParameterSpace({**tailed, "learnt": (0, 1)})
    draws = space.from_quantiles(np.random.default_rng(0).random((500, 7)) * [*[1] * 6, 0.3])
    study = Study(space=space, posterior=Posterior(space, draws[None], np.ones((1, 500))))
    assert plot.posterior(study).axes[-1].get_xlabel() == "learnt"


def test_what_makes_no_sense_is_refused(studies, rivals):
    study = studies["time"]
    truth = study.simulator.sample(AT)
    moved = evolve(rivals["any"].results["evidence"], times=xr.DataArray(range(9), dims="age"))
    elsewhen = rivals["any"].replace(results={"evidence": moved})
    refusals = {
        "In detrend, there is no name 'z'": lambda: plot.paths(study, detrend=["z"]),
        "In names, there is no name 'y'": lambda: plot.filtering(study, names=["y"]),
        "one path along time": lambda: plot.paths(study, truth=truth.expand_dims(run=2)),
        "no time in common": lambda: plot.paths(
            study, truth=truth.assign_coords(time=truth.time + 0.5)
        ),
        "must be a Dataset": lambda: plot.paths(study, truth=[1, 2]),
        "at least two": lambda: plot.evidence({"any": rivals["any"]}),
        "in a dict": lambda: plot.evidence(study),
        "different times": lambda: plot.evidence({**rivals, "moved": elsewhen}),
        "run a ParticleSmoother": lambda: plot.forecast(rivals["any"]),
        "run SMC2 or PMMH": lambda: plot.posterior(study),
        "no Bayes linear adjustment": lambda: plot.forecast_pairs(study),
    }
    for message, draw in refusals.items():
        with pytest.raises(InputError, match=message):
            draw()
    own = {"detached", "evidence", "field", "filtering", "forecast", "forecast_pairs", "paths"}
    for name in (
        set(plot.__all__) - own - {"main_effects", "observations", "posterior", "sensitivity"}
    ):
        with pytest.raises(InputError, match="The plots of a state-space model are"):
            getattr(plot, name)(study)
    assert not pyplot.get_fignums()
