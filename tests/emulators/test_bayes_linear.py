import json

import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy.optimize import approx_fprime
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from discframe import (
    BayesLinearEmulator,
    CorrelationFunction,
    DiscframeError,
    Emulator,
    EmulatorPrior,
    ExternalDiscrepancy,
    InputError,
    Matern,
    Observations,
    ParameterSpace,
    Runs,
    SquaredExponential,
    Surface,
    Wave,
    latin_hypercube,
)
from discframe.emulators.calibration import calibrate
from discframe.emulators.likelihood import Fit, Problem

SPACE = ParameterSpace(dict.fromkeys("abc", (-1, 1)))
TEST = np.random.default_rng(5).uniform(-1, 1, (1000, 3))


def smooth(x):
    return np.sin(2 * x[:, 0]) + x[:, 0] * x[:, 1] ** 2 + 0.3 * x[:, 2]


def design(count=40, seed=0):
    return SPACE.array(latin_hypercube(SPACE, count, seed))


def runs_of(x, stochastic=False, **outputs):
    return Runs.from_data(SPACE, SPACE.columns(x) | outputs, stochastic=stochastic)


class Cauchy(CorrelationFunction):
    def __call__(self, squared):
        return 1 / (1 + squared)


@pytest.mark.parametrize("case", [0, 1])
def test_it_gives_hmers_answers(data, case):
    check = json.loads((data / "hmer/crosscheck.json").read_text())
    spec, expected = check["cases"][case]["spec"], check["cases"][case]["hmer"]
    space = ParameterSpace(check["ranges"])
    lengths = {
        name: spec["theta"] for name, active in zip(space, spec["active"], strict=True) if active
    }
    prior = EmulatorPrior(
        spec["sigma"], lengths, spec["nugget"], spec["beta_mean"], spec["beta_var"]
    )
    runs = Runs.from_data(space, pd.read_csv(data / "hmer" / check["train"]))
    fitted = BayesLinearEmulator(["1", "aSI", "aIR", "aSI*aIR"], prior=prior).fit(runs, "nI")
    points = pd.read_csv(data / "hmer" / check["validation"])
    discrepancy = ExternalDiscrepancy(np.hypot(spec["internal_sd"], spec["external_sd"]))
    value = Observations({"nI": spec["target"]["val"]}, spec["target"]["sigma"])
    interval = Observations.between(*({"nI": end} for end in spec["interval"]))
    adjusted = fitted.surfaces()[0].adjusted
    ours = {
        "beta_mean": adjusted.coefficient_mean,
        "beta_var": adjusted.coefficient_root @ adjusted.coefficient_root.T,
        "expectation": fitted.predict(points).mean["nI"],
        "variance": fitted.predict(points).variance["nI"],
        "implausibility": Wave(fitted, value, discrepancy).implausibility(points)["nI"],
        "implausibility_interval": Wave(fitted, interval, discrepancy).implausibility(points)["nI"],
    }
    for name, values in ours.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-5, atol=1e-5, err_msg=name)


@pytest.mark.parametrize(
    ("correlation", "kernel"),
    [
        (SquaredExponential(), kernels.RBF),
        (Matern(1.5), lambda lengths: kernels.Matern(lengths, nu=1.5)),
        (Matern(2.5), lambda lengths: kernels.Matern(lengths, nu=2.5)),
    ],
)
def test_a_specified_emulator_is_scikit_learns_gaussian_process(correlation, kernel):
    x, lengths, noise = design(), np.array([0.7, 1.1, 2.0]), np.linspace(0.01, 0.1, 40)
    prior = EmulatorPrior(2, dict(zip("abc", lengths, strict=True)), 0, np.zeros(4), 9 * np.eye(4))
    fitted = BayesLinearEmulator("linear", correlation, prior=prior).fit(
        runs_of(x, y=smooth(x)), noise=noise[:, None]
    )
    whole = 4 * kernel(lengths / np.sqrt(2)) + 9 * kernels.DotProduct(1)
    theirs = GaussianProcessRegressor(whole, alpha=noise, optimizer=None)
    mean, covariance = theirs.fit(x, smooth(x)).predict(TEST[:20], return_cov=True)
    np.testing.assert_allclose(fitted.predict(TEST[:20]).mean["y"], mean, atol=1e-7)
    np.testing.assert_allclose(
        fitted.predict(TEST[:20]).variance["y"], covariance.diagonal(), atol=1e-7
    )
    np.testing.assert_allclose(fitted.covariance(TEST[:20])["y"], covariance, atol=1e-7)
    mean, sd = (
        theirs.set_params(alpha=noise[1:]).fit(x[1:], smooth(x)[1:]).predict(x[:1], return_std=True)
    )
    held_out = fitted.held_out()
    assert (held_out.means[0, 0], held_out.variances[0, 0]) == pytest.approx(
        (mean[0], sd[0] ** 2 + noise[0])
    )


@pytest.mark.parametrize(
    "correlation", [SquaredExponential(), Matern(1.5), Matern(), Matern(3.5), Cauchy()]
)
@pytest.mark.parametrize(("noise", "warped"), [(0, False), (0, True), (0.01, False)])
def test_the_likelihoods_gradient_matches_differences(correlation, noise, warped):
    x = design(25)
    values = (smooth(x) - smooth(x).min()) / np.ptp(smooth(x))
    problem = Problem(
        x, values, np.full(25, noise), np.column_stack([np.ones(25), x[:, 0]]), correlation, warped
    )
    estimates = np.log([0.3, 0.01, 0.5, 1.2, 0.4, 0.1])
    numerical = approx_fprime(estimates, lambda at: Fit(problem, at).loss, 1e-6)
    np.testing.assert_allclose(Fit(problem, estimates).derivatives()[0], numerical, atol=2e-4)


def test_it_passes_through_its_runs_and_is_accurate_between():
    x = design()
    fitted = BayesLinearEmulator().fit(runs_of(x, y=smooth(x)))
    np.testing.assert_allclose(fitted.predict(x).mean["y"], smooth(x), atol=1e-5)
    assert fitted.predict(x).sd["y"].max() < 1e-3
    assert np.std(fitted.predict(TEST).mean["y"].values - smooth(TEST)) < 0.02 * smooth(TEST).std()


def test_its_intervals_cover_over_many_functions():
    rng, covered = np.random.default_rng(0), []
    for seed in range(30):
        weights, x = rng.normal(0, 1.3, (3, 4)), design(40, seed)

        def function(x, weights=weights):
            return np.tanh(x @ weights + weights[0]).sum(axis=1)

        predicted = BayesLinearEmulator().fit(runs_of(x, y=function(x))).predict(TEST)
        errors = np.abs(predicted.mean["y"].values - function(TEST)) / predicted.sd["y"].values
        covered.append([np.mean(errors < 2), np.mean(errors < 3)])
    two, three = np.mean(covered, axis=0)
    assert 0.93 < two < 0.99
    assert three > 0.98


@pytest.mark.parametrize(("factor", "shift"), [(1e-12, 0), (1e16, 0), (1, 273.15), (-3, 1)])
def test_shifting_or_scaling_an_output_changes_only_its_units(factor, shift):
    x = design()
    y = np.exp(2 * smooth(x))
    predicted = BayesLinearEmulator().fit(runs_of(x, y=y, z=factor * y + shift)).predict(TEST)
    assert (
        np.abs((predicted.mean["z"] - shift) / factor - predicted.mean["y"])
        < 0.02 * predicted.sd["y"]
    ).all()
    np.testing.assert_allclose(predicted.sd["z"] / abs(factor), predicted.sd["y"], rtol=0.02)


def test_a_skewed_output_is_transformed_by_itself():
    x, truth = design(), np.exp(3 * smooth(TEST))
    runs = runs_of(x, y=np.exp(3 * smooth(x)))
    errors = {
        transform: np.median(
            np.abs(
                BayesLinearEmulator(transform=transform).fit(runs).predict(TEST).means[:, 0] / truth
                - 1
            )
        )
        for transform in ("auto", "log", "none")
    }
    assert errors["auto"] < 3 * errors["log"] < 0.2 * errors["none"]


def test_constant_and_linear_outputs_are_exact():
    x = design()
    predicted = (
        BayesLinearEmulator()
        .fit(runs_of(x, flat=np.full(40, 7.0), line=3 + x @ [1, 2, 0]))
        .predict(TEST)
    )
    np.testing.assert_allclose(
        predicted.means, np.column_stack([np.full(1000, 7), 3 + TEST @ [1, 2, 0]]), atol=1e-12
    )
    assert not predicted.variances.any()


def test_repeated_and_fixed_inputs_fit():
    x = design(30)
    x = np.vstack([x, x[:5], x[5:10] + 1e-13]) * [1, 1, 0]
    predicted = BayesLinearEmulator().fit(runs_of(x, y=smooth(x))).predict(TEST * [1, 1, 0])
    assert np.std(predicted.means[:, 0] - smooth(TEST * [1, 1, 0])) < 0.01


def test_known_noise_is_smoothed_away_and_unknown_scatter_is_kept():
    x, rng = design(200), np.random.default_rng(0)
    y = smooth(x) + rng.normal(0, 0.2, 200)
    known = BayesLinearEmulator().fit(runs_of(x, y=y), noise=0.04).predict(TEST)
    unknown = BayesLinearEmulator().fit(runs_of(x, stochastic=True, y=y)).predict(TEST)
    for predicted in (known, unknown):
        errors = predicted.means[:, 0] - smooth(TEST)
        assert errors.std() < 0.1
        assert np.mean(np.abs(errors) < 2 * np.sqrt(predicted.reducible[:, 0])) > 0.85
    assert known.sd["y"].mean() < 0.15
    assert np.sqrt((unknown.variances - unknown.reducible).mean()) == pytest.approx(0.2, rel=0.2)


def test_errors_in_like_outputs_are_correlated():
    x = design(25)
    fitted = BayesLinearEmulator().fit(runs_of(x, y=smooth(x), z=-2 * smooth(x)))
    assert fitted.predict(TEST[:1]).correlation().sel(output="y", other="z") < -0.75


def test_an_output_that_cannot_be_fitted_rules_nothing_out(caplog):
    x = design(3)
    fitted = BayesLinearEmulator().fit(runs_of(x, y=smooth(x)))
    assert "y has no emulator" in caplog.text
    assert list(fitted.failures) == ["y"]
    assert Wave(fitted, Observations({"y": 1e6}, 1), ExternalDiscrepancy()).within(TEST).all()


class Average(Emulator, Surface):
    """The least that a user's emulator must say."""

    def __init__(self, values=()):
        self.values = values

    def fit_output(self, training):
        return Average(training.values if training.output == "y" else [np.nan])

    def predict(self, inputs):
        return np.full(len(inputs), np.mean(self.values)), np.full(len(inputs), np.var(self.values))

    def covariance(self, inputs, others):
        return np.var(self.values) * (inputs[:, None] == others).all(axis=2)


def test_a_subclass_gets_labels_cross_validation_and_checks():
    x = design(10)
    fitted = Average().fit(runs_of(x, y=np.arange(10.0), broken=np.arange(10.0)))
    assert fitted.predict(TEST[:2], "y").mean["y"].values.tolist() == [4.5, 4.5]
    # Five folds of two runs: each mean leaves out its own run and one other, its partner's.
    partner = (45 - 8 * fitted.held_out("y").mean["y"].values - np.arange(10)).astype(int)
    assert (partner[partner] == np.arange(10)).all()
    assert (partner != np.arange(10)).all()
    with pytest.raises(DiscframeError, match="broken predicts NaN"):
        fitted.predict(TEST)


def test_bad_settings_name_their_cause():
    runs = runs_of(design(10), y=smooth(design(10)))
    with pytest.raises(InputError, match="no input 'd'"):
        BayesLinearEmulator(["1", "a*d"]).fit(runs)
    with pytest.raises(InputError, match="y is not always above zero"):
        BayesLinearEmulator(transform="log").fit(runs)
    with pytest.raises(InputError, match="cannot be negative"):
        BayesLinearEmulator().fit(runs, noise=-1)


def standardised_errors(x, function, test):
    predicted = BayesLinearEmulator().fit(runs_of(x, y=function(x))).predict(test)
    errors = predicted.means[:, 0] - function(test)
    return errors / function(test).std(), errors / np.sqrt(predicted.variances[:, 0])


ROUGH = {
    "kink": lambda x: np.abs(x[:, 0] + x[:, 1]) + np.maximum(x[:, 1], x[:, 2]),
    "step": lambda x: (x[:, 0] + 0.5 * x[:, 1] > 0.2) + 0.5 * x[:, 2],
    "zeros": lambda x: np.maximum(x[:, 0] + x[:, 1] * x[:, 2], 0),
    "decades": lambda x: np.exp(4 * smooth(x)),
}


@pytest.mark.parametrize("name", ROUGH)
def test_rough_outputs_are_predicted_and_covered(name):
    found = [standardised_errors(design(50, seed), ROUGH[name], TEST) for seed in range(8)]
    errors, standardised = np.swapaxes(found, 0, 1)
    assert np.sqrt((errors**2).mean(axis=1)).max() < 0.5
    assert np.mean(np.abs(standardised) < 2) > 0.93
    # No continuous emulator follows a step, so there only the three-sigma rule is promised.
    assert np.mean(np.abs(standardised) < 3) > (0.95 if name == "step" else 0.985)


def test_it_is_accurate_and_honest_inside_nested_clusters():
    def function(x):
        return smooth(x) + np.abs(x[:, 0] - x[:, 2] - 0.1) ** 1.5

    centre, found = np.array([0.3, -0.2, 0.2]), []
    for seed in range(8):
        waves = [design(30, seed), centre + 0.2 * design(30, seed + 10)]
        x = np.vstack([*waves, centre + 0.03 * design(30, seed + 20)])
        found.append(standardised_errors(x, function, centre + 0.03 * TEST))
    errors, standardised = np.swapaxes(found, 0, 1)
    assert errors.std() < 0.02
    assert 0.5 < standardised.std() < 1.25
    assert np.mean(np.abs(standardised) < 3) > 0.975


def test_held_out_errors_are_distributed_as_new_errors_are():
    held_out, fresh = [], []
    for x in (design(40, seed) for seed in range(20)):
        y = ROUGH["kink"](x)
        predicted = BayesLinearEmulator().fit(runs_of(x, y=y)).held_out()
        held_out.append((predicted.mean["y"] - y) / predicted.sd["y"])
        fresh.append(standardised_errors(x, ROUGH["kink"], TEST)[1])
    assert np.std(fresh) < np.std(held_out) < 1.4 * np.std(fresh)


def test_a_held_out_error_cannot_excuse_itself():
    error, folds = np.tile([1.0, -1.0], 20), [np.arange(40) % 5 == fold for fold in range(5)]
    error[0] = 30
    inflation, variance = calibrate(folds, error, np.ones(40), np.zeros(40), 0)
    assert variance[0] == pytest.approx(1)
    assert inflation.factor > np.mean(error**2)


@pytest.mark.parametrize("stochastic", [False, True])
@pytest.mark.parametrize("name", ROUGH)
def test_the_envelope_is_a_bound(name, stochastic):
    x = np.vstack([design(100), 0.1 * design(60, 1)])
    points = np.vstack([1.3 * TEST, 0.1 * TEST, x]) / 2 + 0.5
    y = ROUGH[name](x)
    for surface in BayesLinearEmulator().fit(runs_of(x, stochastic, y=y, z=3 - y)).surfaces():
        (mean, variance), (centre, square) = surface.predict(points), surface.envelope(points)
        assert (np.abs(mean - centre) + 3 * variance**0.5 <= 3.000001 * square**0.5 + 1e-9).all()
        assert (mean**2 + variance <= 1.000001 * (centre**2 + square)).all()
        covariance = surface.covariance(points[::50], points[::50])
        np.testing.assert_allclose(covariance.diagonal(), variance[::50], rtol=0.01, atol=1e-9)


def test_idle_inputs_are_dropped_and_the_rest_named():
    space = ParameterSpace(dict.fromkeys(["idle", "quick é", "spare", "slow/s", "other"], (0, 1)))
    x = space.array(latin_hypercube(space, 60))
    y = np.exp(2 * np.sin(7 * x[:, 1] + x[:, 3]))
    runs = Runs.from_data(space, space.columns(x) | {"y": y, "line": 2 * x[:, 2]})
    fitted = BayesLinearEmulator().fit(runs)
    curved, line = fitted.surfaces()
    assert curved.form.active == ("quick é", "slow/s")
    assert curved.form.lengths["quick é"] < curved.form.lengths["slow/s"] / 3
    assert curved.form.transform.startswith("log(y")
    assert "active inputs: quick é, slow/s" in repr(curved)
    assert (line.form.active, line.form.terms) == (("spare",), ("1", "spare"))
    moved = fitted.predict([[0.1, 0.5, 0.2, 0.5, 0.3], [0.9, 0.5, 0.8, 0.5, 0.7]], "y")
    assert moved.means[0] == pytest.approx(moved.means[1])


def test_a_form_gives_back_the_prior_that_was_specified():
    prior = EmulatorPrior(2, {"b": 0.7}, 0.05)
    emulator = BayesLinearEmulator(["1", "a*b"], Matern(1.5), "log", prior=prior)
    form = emulator.fit(runs_of(design(), y=5 + smooth(design()))).surfaces()[0].form
    assert (form.active, form.terms, form.transform) == (("a", "b"), ("1", "a*b"), "log(y)")
    assert (form.lengths["b"], form.nugget) == pytest.approx((0.7, 0.05))


def test_repeats_change_nothing_unless_they_disagree():
    x = design(30)
    twice = np.vstack([x, x[::-1] + 1e-14])
    once, again = (BayesLinearEmulator().fit(runs_of(at, y=smooth(at))) for at in (x, twice))
    np.testing.assert_allclose(again.predict(TEST).variances, once.predict(TEST).variances)
    np.testing.assert_allclose(again.held_out().means[:29:-1], once.held_out().means)
    twice = np.vstack([x, x])
    y = smooth(twice) + np.random.default_rng(0).normal(0, 0.1, 60)
    predicted = BayesLinearEmulator().fit(runs_of(twice, y=y)).predict(x)
    np.testing.assert_allclose(np.sqrt(predicted.variances - predicted.reducible), 0.1, rtol=0.3)


def test_a_range_of_zero_width_and_a_single_input_fit():
    x = np.linspace(0, 1, 12)
    for ranges, fixed in (({}, {}), ({"b": (2, 2)}, {"b": np.full(12, 2)})):
        space = ParameterSpace({"a": (0, 1), **ranges})
        fitted = BayesLinearEmulator().fit(Runs.from_data(space, {"a": x, "y": x**3, **fixed}))
        predicted = fitted.predict({"a": x * 0.9, **fixed})
        np.testing.assert_allclose(predicted.mean["y"], (x * 0.9) ** 3, atol=1e-3)


def test_one_failed_output_leaves_the_others():
    x = design(20)
    runs = runs_of(x, rare=x[:, 0], y=smooth(x))
    values = runs.output_array.copy()
    values[2:, 0] = np.nan
    fitted = BayesLinearEmulator().fit(evolve(runs, output_array=values))
    assert list(fitted.failures) == ["rare"]
    np.testing.assert_allclose(fitted.predict(x).mean["y"], smooth(x), atol=1e-5)


def test_the_order_of_the_runs_changes_nothing():
    x = design()
    shuffled = np.random.default_rng(0).permutation(x)
    first, second = (
        BayesLinearEmulator().fit(runs_of(at, y=smooth(at))).predict(TEST) for at in (x, shuffled)
    )
    np.testing.assert_allclose(first.means, second.means, atol=1e-6)
    np.testing.assert_allclose(first.variances, second.variances, rtol=1e-3)  # rounding


def test_matern_correlations_match_their_bessel_form():
    squared = np.linspace(0.01, 4, 20)
    for nu in (1.5, 2.5, 3.5):
        expected = kernels.Matern(0.5**0.5, nu=nu)(np.sqrt(squared)[:, None], [[0.0]])[:, 0]
        np.testing.assert_allclose(Matern(nu)(squared.copy()), expected)


def test_lognormal_scatter_has_its_closed_form():
    x = design(400)
    y = np.exp(smooth(x) + np.random.default_rng(0).normal(0, 0.8, 400))
    fitted = BayesLinearEmulator(transform="log").fit(runs_of(x, stochastic=True, y=y))
    for predicted, at in ((fitted.predict(TEST), TEST), (fitted.held_out(), x)):
        mean = np.exp(smooth(at) + 0.32)
        scatter = np.sqrt(predicted.variances - predicted.reducible)[:, 0]
        assert np.median(predicted.means[:, 0] / mean) == pytest.approx(1, abs=0.1)
        assert np.median(scatter / mean) == pytest.approx(np.expm1(0.64) ** 0.5, rel=0.15)


@pytest.mark.parametrize(("factor", "shift"), [(1e-6, 0), (-3, 1e4)])
def test_a_noisy_output_is_transformed_whatever_its_units(factor, shift):
    x = design()
    sd = 0.05 * np.exp(3 * smooth(x))
    y = np.random.default_rng(0).normal(np.exp(3 * smooth(x)), sd)
    fitted = BayesLinearEmulator().fit(
        runs_of(x, y=y, z=factor * y + shift), noise=np.outer(sd, [1, factor]) ** 2
    )
    assert all(surface.form.transform.startswith("log") for surface in fitted.surfaces())
    predicted = fitted.predict(TEST)
    np.testing.assert_allclose((predicted.mean["z"] - shift) / factor, predicted.mean["y"], 1e-4)
    np.testing.assert_allclose(predicted.sd["z"] / abs(factor), predicted.sd["y"], 1e-4)


def test_known_noise_alone_calls_for_no_transform():
    noise = np.random.default_rng(0).normal(size=(20, 60))
    runs = runs_of(design(60), **{f"y{at}": each for at, each in enumerate(noise)})
    surfaces = BayesLinearEmulator().fit(runs, noise=1).surfaces()
    assert sum(surface.form.transform != "y" for surface in surfaces) <= 2


def test_noisy_values_that_pile_up_at_zero_are_not_turned_into_a_cliff():
    def hinge(x):
        return (x[:, 0] + x[:, 1]).clip(0)

    errors = {"auto": [], "none": []}
    for seed in range(6):
        x = design(30, seed)
        runs = runs_of(x, y=hinge(x) * np.random.default_rng(seed).normal(1, 0.05, 30))
        for transform, found in errors.items():
            emulator = BayesLinearEmulator(transform=transform)
            fitted = emulator.fit(runs, noise=(0.05 * hinge(x)[:, None]) ** 2)
            found.append(np.std(fitted.predict(TEST).means[:, 0] - hinge(TEST)))
    assert np.mean(errors["auto"]) < 2 * np.mean(errors["none"])
