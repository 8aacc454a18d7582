import numpy as np
import pytest
from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from discframe import (
    BayesLinearEmulator,
    BoundedEmulator,
    DiscrepancyAssessment,
    EmulatorPrior,
    FixedParameter,
    InputError,
    KnownFormEmulator,
    Matern,
    Parameter,
    ParameterSpace,
    Runs,
    StochasticEmulator,
    Study,
    SymmetricEmulator,
    diagnose,
    latin_hypercube,
    sobol,
)
from discframe.emulators.group import Group
from discframe.emulators.likelihood import Fit, Problem
from discframe.emulators.link import Link
from discframe.testing import check_emulator
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace({"a": (-1, 1), "b": (-1, 1)})
SWAP, FLIP = {"a": "b", "b": "a"}, {"a": "-a"}
POINTS = SPACE.array(sobol(SPACE, 256, 7))


def square(a, b):
    return np.cos(3 * a) * np.cos(3 * b) + a**2 + b**2


def runs_of(function, count=30, seed=0, inputs=None):
    a, b = (SPACE.array(latin_hypercube(SPACE, count, seed)) if inputs is None else inputs).T
    return Runs.from_data(SPACE, {"a": a, "b": b, "y": function(a, b)})


def judged(emulator, function, count, seeds=4):
    """The mean error, and the share of errors within two sd, over several designs."""
    test = runs_of(function, inputs=POINTS)
    found = [diagnose(emulator.fit(runs_of(function, count, s)), test) for s in range(seeds)]
    return np.mean([[np.abs(each.error_array).mean(), each.within(2)] for each in found], axis=0)


KERNEL = SymmetricEmulator([SWAP, FLIP])
AVERAGED = SymmetricEmulator([SWAP, FLIP], emulator=StochasticEmulator())
KNOWN = KnownFormEmulator(lambda x: x["a"] ** 2, lambda x: 2 + x["b"] ** 2, emulator=KERNEL)


@pytest.mark.parametrize(
    "emulator",
    [
        KERNEL,
        AVERAGED,
        BoundedEmulator(-1),
        BoundedEmulator(-1, 3.1, emulator=KERNEL),
        BoundedEmulator(upper=3.1, emulator=evolve(KNOWN, mean=None, scale=lambda x: 2)),
        evolve(KNOWN, emulator=BayesLinearEmulator()),
    ],
)
def test_conforms(emulator):
    holds_code = "<lambda>" in repr(emulator)
    check_emulator(emulator, runs_of(square, 14), stored=not holds_code)


def test_generators_close_to_the_known_groups():
    space = ParameterSpace(dict.fromkeys("abcd", (-1, 1)))
    cycle = {"a": "b", "b": "c", "c": "d", "d": "a"}
    sizes = [
        len(Group.generated(each, space)) for each in ([cycle], [cycle, SWAP], [cycle, SWAP, FLIP])
    ]
    assert sizes == [4, 24, 384]


@pytest.mark.parametrize("emulator", [KERNEL, AVERAGED])
def test_invariant_smooth_and_exact_at_the_images_of_runs(emulator):
    runs = runs_of(square, 14)
    fitted = emulator.fit(runs)
    here, there = fitted.predict(POINTS), fitted.predict(POINTS[:, ::-1] * [-1, 1])
    np.testing.assert_allclose(here.means, there.means, atol=1e-9)
    np.testing.assert_allclose(here.variances, there.variances, atol=1e-9)
    at_images = fitted.predict(runs.input_array[:, ::-1] * [1, -1])
    np.testing.assert_allclose(at_images.means, runs.output_array, atol=1e-4)
    # Leaving a mirror plane changes the mean by the square of the step, where a crease would not.
    on, near, far = fitted.predict({"a": [0, 1e-3, 2e-3], "b": 0.4}).means[:, 0]
    assert (far - on) / (near - on) == pytest.approx(4, rel=0.01)


def test_the_summed_kernel_equals_adjusting_by_every_image():
    runs = runs_of(square, 10)
    surface = (
        SymmetricEmulator([SWAP, FLIP], emulator=BayesLinearEmulator("constant", Matern(), "none"))
        .fit(runs)
        .surfaces()[0]
    )
    images = np.vstack([*surface.group.images(runs.input_array)])
    length = surface.surface.form.lengths["a"]
    assert surface.surface.form.lengths["b"] == pytest.approx(length)
    nugget = 8 * surface.surface.adjusted.beliefs.nugget
    prior = EmulatorPrior(1, {"a": length, "b": length}, nugget / (1 + nugget))
    every = BayesLinearEmulator("constant", Matern(), prior=prior).fit(
        runs_of(square, inputs=images)
    )
    ours = surface.predict(SPACE.to_unit(POINTS))[0]
    np.testing.assert_allclose(ours, every.predict(POINTS).means[:, 0], atol=1e-6)


def test_the_likelihood_gradient_under_a_group_matches_differences():
    points = np.random.default_rng(0).uniform(-1, 1, (15, 3))
    group = Group.generated([{"a": "b", "b": "-a"}], ParameterSpace(dict.fromkeys("abc", (-1, 1))))
    problem = Problem(
        points, np.sin(points).sum(1), np.full(15, 0.01), np.ones((15, 1)), Matern(), group=group
    )
    at = np.log([0.5, 0.01, 1, 0.7, 0.7, 0.2])
    steps = [Fit(problem, at + h).loss - Fit(problem, at - h).loss for h in 1e-5 * np.eye(6)]
    np.testing.assert_allclose(Fit(problem, at).derivatives()[0], np.divide(steps, 2e-5), atol=1e-5)


def test_symmetry_cuts_the_error_and_stays_honest():
    (error, within), (plain, _) = (judged(e, square, 20) for e in (KERNEL, BayesLinearEmulator()))
    assert error < plain / 5
    assert within > 0.9


@pytest.mark.parametrize("emulator", [KERNEL, AVERAGED])
def test_an_image_among_the_runs_does_not_flatter_validation(emulator):
    inputs = runs_of(square, 12).input_array
    once, twice = (
        diagnose(emulator.fit(runs_of(square, inputs=each))).error_array
        for each in (inputs, np.vstack([inputs, -inputs]))
    )
    assert np.abs(twice).mean() > np.abs(once).mean() / 2


@pytest.mark.parametrize(
    ("symmetry", "message"),
    [
        ({"a": "b"}, "loses a"),
        ({"a": "aa"}, "no input 'aa'"),
        ({"a": "c", "c": "a"}, "same range"),
        ({"c": "-c"}, r"mirror\(c\)"),
    ],
)
def test_bad_symmetries_are_refused_before_any_run(symmetry, message):
    space = ParameterSpace({"a": (-1, 1), "b": (-1, 1), "c": (1, 2)})
    with pytest.raises(InputError, match=message):
        BoundedEmulator(0, emulator=SymmetricEmulator([symmetry])).check(Runs.none(space))


def test_runs_that_contradict_a_symmetry_refuse_it():
    def lopsided(a, b):
        return np.sin(2 * a) + b**2

    with pytest.raises(InputError, match="contradict the symmetries"):
        KERNEL.fit(runs := runs_of(lopsided))
    with pytest.raises(InputError, match=r"at a=0\.5, b=0\.1 but .* at a=0\.1, b=0\.5"):
        KERNEL.fit(runs_of(lopsided, inputs=np.array([[0.5, 0.1], [0.1, 0.5]])))
    assert diagnose(evolve(KERNEL, outputs=[]).fit(runs)).to_dataset().relative_rmse < 0.1


def test_lognormal_and_censored_moments_match_closed_forms():
    mean, variance = np.array([0.3, -1.0]), np.array([0.5, 0.2])
    expected, terms = Link(0, np.inf, 0).expansion(mean, variance)
    np.testing.assert_allclose(expected, np.exp(mean + variance / 2), rtol=1e-7)
    covariance = terms[0] * terms[1] @ 0.6 ** np.arange(1, 8)
    assert covariance == pytest.approx(expected.prod() * np.expm1(0.6 * 0.1**0.5), rel=1e-6)
    sd = np.sqrt(variance)
    rectified = mean * stats.norm.cdf(mean / sd) + sd * stats.norm.pdf(mean / sd)
    np.testing.assert_allclose(
        Link(0, np.inf, np.inf).expansion(mean, variance)[0], rectified, rtol=1e-7
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from([(0, np.inf), (-np.inf, 1), (-1, 2)]),
    st.sampled_from([0, 0.2, np.inf]),
    st.floats(-3, 3),
    st.floats(0, 1),
)
def test_linked_moments_match_brute_force(bounds, margin, mean, sd):
    link = Link(*bounds, margin)
    drawn = link.backward(mean + sd * stats.norm.ppf((np.arange(50_000) + 0.5) / 50_000))[0]
    (expected,), (terms,) = link.expansion(np.array([mean]), np.array([sd**2]))
    assert bounds[0] <= expected <= bounds[1]
    assert expected == pytest.approx(drawn.mean(), rel=1e-3, abs=1e-4)
    assert terms @ terms == pytest.approx(drawn.var(), rel=2e-2, abs=1e-4)


def ramp(a, b):
    return np.clip(0.5 + a + np.sin(2 * b) / 2, 0, 1)


def test_runs_on_the_bounds_give_means_and_intervals_within_them():
    runs = runs_of(ramp)
    assert BayesLinearEmulator().fit(runs).predict(POINTS).means.min() < 0
    fitted = BoundedEmulator({"y": 0}, 1).fit(runs)
    predicted = fitted.predict(POINTS)
    for values in (predicted.mean, *predicted.interval(), *predicted.select("y").at(3).interval()):
        assert 0 <= values["y"].min() <= values["y"].max() <= 1
    assert not predicted.exceedance(1)["y"].any()
    assert not predicted.exceedance(0, below=True)["y"].any()
    np.testing.assert_allclose(fitted.predict(runs.inputs).means, runs.output_array, atol=1e-4)
    assert judged(BoundedEmulator(0, 1), ramp, 30)[1] > 0.9


def test_two_bounds_help_a_share():
    def share(a, b):
        return 1 / (1 + np.exp(6 * a + 3 * np.sin(2 * b)))

    (error, within), (plain, _) = (
        judged(e, share, 20) for e in (BoundedEmulator(0, 1), BayesLinearEmulator())
    )
    assert error < plain / 5
    assert within > 0.9


def test_only_noise_excuses_a_run_outside_the_bounds():
    runs = runs_of(lambda a, b: ramp(a, b) - 0.01)
    with pytest.raises(InputError, match=r"y is outside its bounds \(0, inf\).* -0\.01 at a="):
        BoundedEmulator(0).fit(runs)
    assert BoundedEmulator(0).fit(runs, noise=1e-4).predict(POINTS).means.min() >= 0


def test_scatter_passes_through_a_bound():
    rng = np.random.default_rng(0)
    inputs = np.repeat(runs_of(square, 20).input_array, 20, axis=0)
    runs = runs_of(lambda a, b: np.exp(2 * a + rng.normal(0, 0.4, len(a))), inputs=inputs)
    fitted = BoundedEmulator(0, emulator=StochasticEmulator()).fit(runs)
    predicted, truth = fitted.predict({"a": 0.2, "b": 0}), stats.lognorm(0.4, scale=np.exp(0.4))
    assert predicted.means.item() == pytest.approx(truth.mean(), rel=0.1)
    assert (predicted.variances - predicted.reducible).item() == pytest.approx(truth.var(), rel=0.3)


def test_a_known_mean_and_scale_equal_emulating_what_they_leave():
    known = KnownFormEmulator({"y": lambda x: np.sin(20 * x["a"])}, lambda x: np.exp(x["b"]))
    fitted = known.fit(runs_of(lambda a, b: np.sin(20 * a) + np.exp(b) * square(a, b)))
    plain = BayesLinearEmulator().fit(runs_of(square))
    for ours, rest, (a, b) in (
        (fitted.predict(1.2 * POINTS), plain.predict(1.2 * POINTS), 1.2 * POINTS.T),
        (fitted.held_out(), plain.held_out(), plain.runs.input_array.T),
    ):
        np.testing.assert_allclose(
            ours.means.T[0], np.sin(20 * a) + np.exp(b) * rest.means.T[0], atol=1e-4
        )
        np.testing.assert_allclose(
            ours.variances.T[0], np.exp(2 * b) * rest.variances.T[0], rtol=1e-3
        )


def test_functions_see_a_log_input_beyond_its_range():
    space = ParameterSpace({"r": Parameter(1, 10, "log")})
    r = np.geomspace(1, 10, 8)
    runs = Runs.from_data(space, {"r": r, "y": 1 / r + np.cos(np.log(r)) / r**4})
    far = (
        KnownFormEmulator(lambda x: 1 / x["r"], lambda x: x["r"] ** -4)
        .fit(runs)
        .predict({"r": 1e3})
    )
    assert far.means.item() == pytest.approx(1e-3, rel=1e-6)
    assert far.variances.item() < 1e-18


def test_where_the_scale_is_zero_the_mean_is_certain_and_runs_must_agree():
    known = KnownFormEmulator(lambda x: 2.0, lambda x: x["a"].clip(0))
    fitted = known.fit(runs_of(lambda a, b: 2 + a.clip(0) * np.cos(b)))
    predicted = fitted.predict({"a": -0.3, "b": 0})
    assert (predicted.means.item(), predicted.variances.item()) == (2, 0)
    assert diagnose(fitted).within(3) > 0.9
    with pytest.raises(InputError, match="must be the known mean"):
        known.fit(runs_of(square))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: SymmetricEmulator(SWAP), "must be a list"),
        (lambda: SymmetricEmulator([SWAP], outputs=["z"]), "no output 'z'"),
        (BoundedEmulator, "needs a lower bound"),
        (lambda: BoundedEmulator({"y": 2}, 1), "not below"),
        (lambda: BoundedEmulator({"Y": -1}), "Did you mean 'y'"),
        (lambda: KnownFormEmulator(3), "mean must be a function"),
        (lambda: KnownFormEmulator(lambda x: x["c"]), "asks for 'c'"),
        (lambda: KnownFormEmulator(lambda x: x["a"][:2]), "must have the shape"),
        (lambda: KnownFormEmulator(lambda x: np.nan), "not finite at a="),
        (lambda: KnownFormEmulator(abs, emulator=BoundedEmulator(0)), "Put it outside"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make().fit(runs_of(square, 8))


def test_a_symmetry_serves_an_assessment_of_discrepancy():
    simulator = FunctionSimulator(
        lambda a, b, k=1.0: k * (1 + a**2 + b**2), SPACE, vectorised=True, fast=True
    )
    assessment = DiscrepancyAssessment(
        [FixedParameter("k", stats.norm(1, 0.1))], inputs=20, emulator=KERNEL
    )
    moments = assessment.run(Study(simulator)).discrepancy.moments(
        {"a": [0.8, 0.1], "b": [0.1, -0.8]}
    )
    assert moments.variances[0] == pytest.approx(moments.variances[1])
    assert moments.variances[0] ** 0.5 == pytest.approx(0.165, rel=0.2)
