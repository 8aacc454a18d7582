import subprocess
import sys

import numpy as np
import pytest
from attrs import evolve
from scipy import stats

from discframe import (
    BayesLinearEmulator,
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    FixedParameter,
    Forecast,
    HistoryMatch,
    InputError,
    ParameterSpace,
    Pipeline,
    Runs,
    Study,
    latin_hypercube,
)
from discframe.emulators.gpy import GPyEmulator
from discframe.emulators.gpy_process import GPy

SPACE = ParameterSpace(dict.fromkeys("ab", (0, 1)))
TEST = np.random.default_rng(5).random((400, 2))
MODELS = ["exact", "heteroscedastic", "sparse", "coregionalised"]


def wavy(x):
    return np.sin(7 * x[:, 0]) + 3 * x[:, 0] * x[:, 1] ** 2


def design(count=30, seed=0):
    return SPACE.array(latin_hypercube(SPACE, count, seed))


def runs_of(x, stochastic=False, **outputs):
    return Runs.from_data(SPACE, SPACE.columns(x) | outputs, stochastic=stochastic)


def noisy(count, sd=0.2):
    x = design(count)
    y = wavy(x) + np.random.default_rng(1).normal(0, sd, count)
    return x, (y - y.mean()) / y.std()


@pytest.mark.parametrize("sparse", [False, True])
def test_it_is_gpys_own_regression(sparse):
    x, y = noisy(60)
    kernel = GPy.kern.RBF(1, active_dims=[0]) * GPy.kern.Matern32(1, active_dims=[1])
    emulator = GPyEmulator(kernel, "sparse" if sparse else "exact", inducing=20, calibrate=False)
    fitted = emulator.fit(runs_of(x, stochastic=True, y=5 + 3 * y))
    assert kernel.param_array.tolist() == [1, 1, 1, 1]
    if sparse:
        chosen = np.array(fitted.surfaces()[0].model.Z)
        theirs = GPy.models.SparseGPRegression(x, y[:, None], kernel, chosen)
        theirs.Z.fix()
    else:
        theirs = GPy.models.GPRegression(x, y[:, None], kernel)
    theirs.likelihood.variance = 0.1
    theirs.optimize()
    mean, variance = theirs.predict(TEST)
    np.testing.assert_allclose(fitted.predict(TEST).means, 5 + 3 * mean, atol=2e-3)
    np.testing.assert_allclose(fitted.predict(TEST).variances, 9 * variance, rtol=2e-3)
    covariance = theirs.predict_noiseless(TEST[:9], full_cov=True)[1]
    np.testing.assert_allclose(fitted.covariance(TEST[:9])["y"], 9 * covariance, atol=2e-4)


def test_known_noise_is_gpys_heteroscedastic_regression():
    (x, y), noise = noisy(40), np.linspace(0.01, 0.2, 40)[:, None]
    kernel = GPy.kern.RBF(2, lengthscale=0.3)
    emulator = GPyEmulator(kernel, steps=0, calibrate=False)
    ours = emulator.fit(runs_of(x, y=2 * y), noise=4 * noise).predict(TEST)
    theirs = GPy.models.GPHeteroscedasticRegression(x, y[:, None], kernel)
    theirs.het_Gauss.variance = noise
    mean, variance = theirs.predict_noiseless(TEST)
    np.testing.assert_allclose(ours.means, 2 * mean, atol=1e-5)
    np.testing.assert_allclose(ours.variances, 4 * variance, atol=1e-5)


def test_it_learns_how_scatter_varies():
    x = design(200)
    y = wavy(x) + np.random.default_rng(0).normal(0, 0.05 * np.exp(2.5 * x[:, 1]))
    predicted = GPyEmulator(model="heteroscedastic").fit(runs_of(x, y=y)).predict(TEST)
    scatter = np.sqrt(predicted.variances - predicted.reducible)[:, 0]
    assert np.abs(np.log(scatter / 0.05) - 2.5 * TEST[:, 1]).mean() < 0.2


def test_a_coregionalised_output_learns_from_another():
    x = design(40)
    rare = np.where(np.arange(40) < 8, 1 - 2 * wavy(x), np.nan)
    values = np.column_stack([np.ones(40), wavy(x), rare, np.full(40, np.nan)])
    runs = runs_of(x, **dict.fromkeys(["flat", "y", "rare", "never"], np.ones(40)))
    runs = evolve(runs, output_array=values)
    joint = GPyEmulator(model="coregionalised").fit(runs, lazy=True)
    together, apart = (
        np.std(fitted.predict(TEST, "rare").means[:, 0] + 2 * wavy(TEST))
        for fitted in (joint, GPyEmulator().fit(runs, "rare"))
    )
    assert together < 0.1 * apart
    assert (joint.predict(TEST, "flat").means == 1).all()
    assert np.isfinite(joint.held_out("rare").means[:, 0]).tolist() == np.isfinite(rare).tolist()


def test_a_coregionalised_model_is_gpys_own():
    x, y = noisy(25)
    z = (x[:, 0] + y - (x[:, 0] + y).mean()) / (x[:, 0] + y).std()
    emulator = GPyEmulator(GPy.kern.RBF(2), "coregionalised", calibrate=False)
    fitted = emulator.fit(runs_of(x, stochastic=True, y=y, z=z))
    ours = fitted.surfaces()[0].model
    theirs = GPy.models.GPCoregionalizedRegression(
        [x, x], [y[:, None], z[:, None]], ours.kern.copy()
    )
    theirs[:] = ours[:]
    second = np.ones((len(TEST), 1), int)
    mean, variance = theirs.predict(np.hstack([TEST, second]), Y_metadata={"output_index": second})
    np.testing.assert_allclose(fitted.predict(TEST, "z").means, mean, atol=1e-4)
    np.testing.assert_allclose(fitted.predict(TEST, "z").variances, variance, rtol=1e-3)
    np.testing.assert_allclose(ours.gradient, theirs.gradient, rtol=0.01, atol=0.01)


def test_calibration_mends_gpys_overconfidence():
    def kinked(x):
        return np.abs(x[:, 0] - x[:, 1]) ** 1.5 + x[:, 0] ** 4

    covered = []
    for calibrate in (False, True):
        emulator, errors = GPyEmulator(GPy.kern.RBF, calibrate=calibrate), []
        for x in (design(20, seed) for seed in range(8)):
            predicted = emulator.fit(runs_of(x, y=kinked(x))).predict(TEST)
            errors.append((predicted.mean["y"] - kinked(TEST)) / predicted.sd["y"])
        covered.append(np.mean(np.abs(errors) < 2))
    assert covered[0] < 0.93 < covered[1]


@pytest.mark.parametrize("model", MODELS)
def test_it_is_silent_repeatable_and_free_of_units(model, capfd):
    (x, y), state = noisy(25), np.random.get_state()  # noqa: NPY002
    emulator = GPyEmulator(model=model, inducing=15)
    first, again, scaled = (
        emulator.fit(runs_of(x, True, y=y * unit, z=wavy(x))).predict(TEST, "y")
        for unit in (1, 1, 2.0**-40)
    )
    np.testing.assert_equal(np.random.get_state(), state)  # noqa: NPY002
    assert capfd.readouterr() == ("", "")
    np.testing.assert_array_equal(first.means, again.means)
    np.testing.assert_allclose(scaled.variances * 2.0**80, first.variances)


@pytest.mark.parametrize("model", ["exact", "coregionalised"])
def test_it_serves_every_analysis(decay, model):
    def study(emulator):
        initial = FixedParameter("initial", stats.norm(103, 4))
        steps = [
            HistoryMatch(ExternalDiscrepancy(relative_sd=0.15), emulator=emulator),
            DiscrepancyAssessment([initial], emulator=emulator or BayesLinearEmulator()),
            Forecast(emulator=emulator),
        ]
        return Pipeline(steps).run(Study(decay.simulator(fast=not emulator), decay.observed))

    emulated, direct = study(GPyEmulator(model=model, steps=30)), study(None)
    found = emulated.discrepancy.moments({"rate": [0.3]})
    np.testing.assert_allclose(found.sd["mass"][0], 4 * np.exp(-0.3 * decay.time), rtol=0.15)
    np.testing.assert_allclose(
        emulated.forecast.mean["mass"], direct.forecast.mean["mass"], rtol=0.02
    )
    np.testing.assert_allclose(emulated.forecast.sd["mass"], direct.forecast.sd["mass"], rtol=0.1)


def test_gpy_is_not_imported_until_it_is_used():
    code = (
        "import sys, discframe.emulators.gpy as m; m.GPyEmulator(); assert 'GPy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_bad_kernels_name_their_cause():
    runs = runs_of(design(), y=wavy(design()))
    with pytest.raises(InputError, match="reads 3 inputs, but there are 2"):
        GPyEmulator(GPy.kern.RBF(3)).fit(runs)
    with pytest.raises(InputError, match="must be a GPy kernel"):
        GPyEmulator("rbf").fit(runs)
