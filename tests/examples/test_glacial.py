import numpy as np
import pytest
import xarray as xr
from scipy import integrate, signal, stats

from discframe import InputError, Observations, ParticleFilter, Study
from discframe.examples.glacial import CR14, FORCINGS, PP12, SM91, T06, AgeModel, Orbit, read_core
from discframe.examples.glacial.ages import younger_age
from discframe.testing import check_simulator

PUBLISHED_ORBIT = {0: (-0.896729, 0.288868, 0.183855), -10: (0.202567, -2.060276, 0.570115)}
USUAL_FORCING = {"precession": 0.6 * 0.7639, "coprecession": 0, "obliquity": 0.6 * 0.4756}


@pytest.fixture(scope="module")
def orbit():
    return Orbit.berger()


@pytest.fixture
def terms(data):
    folder = data / "berger1978"
    return Orbit.from_terms(folder / "precession_terms.csv", folder / "obliquity_terms.csv")


def typical(model, **changes):
    middle = model.space.from_quantiles(np.full((1, len(model.space)), 0.5))[0]
    return {**dict(zip(model.space, middle, strict=True)), **changes}


def passage(thickness, inputs):
    """The inverse Gaussian of the age model, in ka."""
    mean = thickness / inputs["sedimentation"] / 1000
    shape = (thickness / inputs["sedimentation_noise"]) ** 2 / 1000
    return stats.invgauss(mean / shape, scale=shape)


def decompacted(depth, inputs):
    return depth + inputs["compaction"] * depth**2 / (1 - inputs["porosity"])


def test_the_orbit_has_its_published_values(orbit):
    for time, values in PUBLISHED_ORBIT.items():
        # The published ones keep only 30 terms of the precession.
        np.testing.assert_allclose(orbit.at(time), values, atol=0.16)
        np.testing.assert_array_equal(orbit.at(np.array([time], np.float32))[:, 0], orbit.at(time))


def test_bergers_terms_give_them_exactly(terms):
    for time, values in PUBLISHED_ORBIT.items():
        np.testing.assert_allclose(terms.at(time), values, atol=2e-6)


@pytest.mark.parametrize(
    ("kind", "constants", "period", "span"),
    [
        (SM91, {"p": 1, "q": 2.5, "r": 1.3, "s": 0.6, "v": 0.2, **USUAL_FORCING}, 115, (-1.2, 1.7)),
        (
            T06,
            {"snow": 0.26, "feedback": 0.175, "sea_ice": 0.46, "ablation": 0.23}
            | {"upper": 45, "lower": 3, **USUAL_FORCING},
            94,
            (0, 45),
        ),
        (
            PP12,
            {"growth": 9.7825, "melt": 7.469, "decay": 1.199, "truncation": 0.68034}
            | {"precession": 14.561 / 30, "coprecession": 3.87 / 30, "obliquity": 11.3662 / 30}
            | {"precession_trigger": 14.6348, "coprecession_trigger": 2.28061}
            | {"obliquity_trigger": 23.5162, "upper": 122.918, "lower": 3.10301},
            94,
            (0, 138),
        ),
    ],
)
def test_without_noise_each_model_has_its_known_cycle(kind, constants, period, span, terms):
    model = kind(np.arange(1700), orbit=terms)
    quiet = {name: 0 for name in model.space if name.endswith("_noise")}
    ice = model.sample(typical(model, **constants, **quiet))["ice"].values[200:]
    frequencies, power = signal.periodogram(ice)
    assert 1 / frequencies[power.argmax()] == pytest.approx(period, abs=1)
    np.testing.assert_allclose([ice.min(), ice.max()], span, atol=0.04 * np.ptp(span))


def test_cr14_follows_its_equations(orbit):
    model = CR14([30, 0], orbit=orbit)
    x = typical(model, ice_noise=0, fast_noise=0, b1=0.2, coprecession=0.1)
    world = model.sample(x)

    def rates(time, state):
        ice, fast = state
        force = np.dot([x["precession"], x["coprecession"], x["obliquity"]], orbit.at(time))
        slow = x["b0"] + x["b1"] * ice + x["b2"] * (ice**3 - ice) + x["delta"] * fast + force
        return -slow, x["alpha"] * x["delta"] * (ice + fast - fast**3 / 3)

    states = world[["ice", "fast"]].to_dataarray().values
    exact = integrate.solve_ivp(rates, (-3, 0), states[:, 0], max_step=0.01).y[:, -1]
    np.testing.assert_allclose(states[:, 1], exact, atol=0.03)


def test_each_forcing_has_its_own_inputs(orbit):
    sizes = {name: len(CR14([0], each, orbit=orbit).space) for name, each in FORCINGS.items()}
    assert list(sizes.values()) == [13, 12, 12, 12, 10]
    assert len(AgeModel(CR14(orbit=orbit), [1]).space) == 17
    for build, message in [
        (lambda: PP12(forcing=()), "no unforced form"),
        (lambda: CR14(forcing=["tilt"]), "no component 'tilt'"),
        (lambda: CR14([780_000], ()), "thousands of years"),
        (lambda: CR14([0], (), priors={"ofset": (0, 1)}), "Did you mean 'offset'"),
        (lambda: AgeModel(CR14([0], ()), [-1, 2]), "metres"),
    ]:
        with pytest.raises(InputError, match=message):
            build()


def test_the_models_are_simulators(orbit):
    check_simulator(CR14([0, 2, 5], orbit=orbit))
    check_simulator(AgeModel(SM91(orbit=orbit), [0, 0.1, 0.2]))


def test_the_ages_have_the_stated_densities():
    model = AgeModel(CR14(forcing=()), [20, 19.7])
    x = typical(model, compaction=0.003)
    inputs, noise = model.inputs_for(model.space.array(x)), model.noise((1, 20000), 0)
    whole, rest = decompacted(20, x), decompacted(19.7, x)
    oldest = model.initial(inputs, noise)["age"][0]
    assert stats.kstest(oldest, passage(whole, x).cdf).pvalue > 0.001
    gaps = 560 - younger_age(np.float32(560), 20, 19.7, inputs, noise)[0]
    grid = np.linspace(1e-3, 100, 20000)
    density = passage(whole - rest, x).pdf(grid) * passage(rest, x).pdf(560 - grid)
    below = integrate.cumulative_trapezoid(density / passage(whole, x).pdf(560), grid, initial=0)
    assert stats.kstest(gaps, lambda gap: np.interp(gap, grid, below)).pvalue > 0.001


def test_a_date_counts_as_an_observation_of_the_age():
    model = AgeModel(CR14(forcing=()), [30])
    x, date = typical(model), xr.DataArray([780.0], {"depth": [30.0]})
    found = ParticleFilter(x).run(Study(model, Observations({"date": date}, 2)))
    exact = stats.norm(780, 2).expect(passage(decompacted(30, x), x).pdf, lb=760, ub=800)
    assert found.results["filtering"].log_likelihood == pytest.approx(np.log(exact), abs=0.02)


def test_with_steady_sedimentation_the_age_model_is_the_climate_model(orbit):
    depths, priors = np.arange(8) * 0.1234, {"sedimentation_noise": (0, 1), "compaction": (0, 1)}
    joint = AgeModel(CR14(orbit=orbit), depths, priors=priors)
    x = typical(joint, sedimentation=5e-5, sedimentation_noise=1e-7, compaction=0, error=0.1)
    climate = CR14(depths / 0.05, orbit=orbit)
    d18o = climate.sample(x, 1)["d18o"]
    by_depth = xr.DataArray(d18o.values, {"depth": depths[::-1]})
    fits = [
        ParticleFilter(x, proposal=proposal, repeats=20)
        .run(Study(model, Observations({"d18o": values}, 0)))
        .results["filtering"]
        .log_likelihood
        for model, values in [(climate, d18o), (joint, by_depth)]
        for proposal in ("bootstrap", "bridge")
    ]
    assert np.ptp(fits) < 0.25


def test_the_bridge_leaves_the_joint_likelihood_as_it_is(orbit):
    model = AgeModel(CR14(orbit=orbit), np.arange(1, 9) * 0.15)
    x = typical(model, error=0.1, sedimentation_noise=0.003)
    study = Study(model, Observations(model.sample(x, 1)[["d18o"]], 0))
    plain, steered = (
        ParticleFilter(x, proposal=proposal, repeats=30).run(study).results["filtering"]
        for proposal in ("bootstrap", "bridge")
    )
    assert plain.log_likelihood == pytest.approx(steered.log_likelihood, abs=0.15)


def test_a_core_is_read_as_people_save_it(tmp_path):
    path = tmp_path / "core.csv"
    path.write_text("Site 1\nDepth_m;Age_ka;D18O\n0,5;8;4,27\n0,4;6;3,93\n\n0,6;9;\n0,7;12;4,5\n")
    assert read_core(path).values["d18o"].sel(age=8) == 4.27
    core = read_core(path, "depth", oldest=8, date=(8, 1))
    assert core.layout.labels == ["d18o[depth=0.4]", "d18o[depth=0.5]", "date[depth=0.5]"]
    assert read_core(path, "depth", oldest=9, date=(9, 1)).layout.labels[-1] == "date[depth=0.6]"
    path.write_text("age_ka,d18o\n1,3.2\n2,-999\n")
    with pytest.raises(InputError, match=r"line 3.*missing value"):
        read_core(path)


def test_a_real_core_with_repeated_ages_is_filtered(data, terms):
    core = read_core(data / "odp677" / "odp677_benthic.csv", oldest=200)
    model = CR14(core.values["age"], orbit=terms)
    found = ParticleFilter(typical(model, error=0.2), particles=200).run(Study(model, core))
    assert len(found.results["filtering"].times) < len(core)
    assert np.isfinite(found.results["filtering"].log_likelihood)
    assert len(read_core(data / "odp846" / "odp846_benthic.csv", "depth", oldest=780)) == 308


@pytest.mark.parametrize(("value", "error"), [(4.2, 1e-4), (5.4, 0.3)])
def test_a_precise_first_value_needs_few_particles(value, error):
    model = CR14([0], ())
    seen = Observations({"d18o": xr.DataArray([value], {"age": [0.0]})}, 0)
    found = ParticleFilter(typical(model, offset=4, scale=1, error=error)).run(Study(model, seen))
    exact = np.diff(stats.norm(value, error).cdf([2.5, 5.5]))[0] / 3
    assert found.results["filtering"].log_likelihood == pytest.approx(np.log(exact), abs=0.08)
