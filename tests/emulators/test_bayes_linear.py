import json

import numpy as np
import pandas as pd
import pytest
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


@pytest.mark.parametrize("correlation", [SquaredExponential(), Matern(1.5), Matern(), Cauchy()])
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
    assert fitted.held_out("y").mean["y"][0] == np.mean([1, 2, 3, 4, 6, 7, 8, 9])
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
