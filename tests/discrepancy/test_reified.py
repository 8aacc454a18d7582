import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from discframe import (
    BayesLinearEmulator,
    EmulatorPrior,
    ExternalDiscrepancy,
    ExtraInput,
    Forecast,
    HistoryMatch,
    InputError,
    Moments,
    Observations,
    ParameterSpace,
    ReifiedDiscrepancy,
    Runs,
    Study,
    latin_hypercube,
)
from discframe.core.predictor import DirectPredictor
from discframe.testing import check_discrepancy
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace({"a": (0.0, 2.0), "b": (10.0, 20.0)})
TIME = np.arange(1.0, 5.0)
POINTS = np.array([[0.1, 19.0], [1.0, 15.0], [1.9, 11.0], [0.6, 10.2]])
PRIOR = EmulatorPrior(0.8, {"a": 0.7, "b": 1.1}, 0.01, [9, 1, 1], np.diag([4.0, 1.0, 2.0]))


def model(a, b):
    return {
        "y": 5 + np.multiply.outer(a + 0.3 * np.sin(3 * a), TIME) + 0.2 * np.array(b)[..., None]
    }


def simulator(fast=True):
    return FunctionSimulator(model, SPACE, vectorised=True, fast=fast, coords={"time": TIME})


def runs_of(inputs, values):
    data = SPACE.dataset(inputs).assign(y=(("point", "time"), values)).assign_coords(time=TIME)
    return Runs.from_data(SPACE, data)


INPUTS = SPACE.array(latin_hypercube(SPACE, 9, 1))
RUNS = runs_of(INPUTS, model(*INPUTS.T)["y"])
FITTED = BayesLinearEmulator("linear", prior=PRIOR).fit(RUNS)


def terms(points):
    return np.column_stack([np.ones(len(points)), 2 * SPACE.to_unit(points) - 1])


def reality(discrepancy, predictor=FITTED, points=POINTS):
    return discrepancy.bound_to(predictor).apply(SPACE.columns(points), predictor.predict(points))


def dense_beliefs(values):
    """The mean and covariance of (a, u at POINTS) given the runs, by one dense update."""
    scaled = terms(np.vstack([POINTS, INPUTS]))[:, 1:] / [0.7, 1.1]
    squared = ((scaled[:, None] - scaled) ** 2).sum(axis=2)
    prior = np.zeros((16, 16))
    prior[:3, :3] = PRIOR.coefficient_covariance
    prior[3:, 3:] = 0.8**2 * (0.99 * np.exp(-squared) + 0.01 * np.eye(13))
    mean = np.append(PRIOR.coefficient_mean, np.zeros(13))
    seen = np.hstack([terms(INPUTS), np.zeros((9, 4)), np.eye(9)])
    gain = prior @ seen.T @ np.linalg.inv(seen @ prior @ seen.T)
    return (mean + gain @ (values - seen @ mean))[:7], (prior - gain @ seen @ prior)[:7, :7]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.tuples(*[st.floats(-1, 2)] * 3), st.floats(0, 2), st.floats(0, 2), st.floats(0, 1))
def test_it_equals_the_dense_closed_form(scales, gamma, delta, share):
    judgements = [ExternalDiscrepancy(0.3, share, 0.1, scale) for scale in scales]
    by_term = dict(zip(["1", "a", "b"], judgements, strict=True))
    found = reality(ReifiedDiscrepancy(by_term=by_term, gamma=gamma, delta=delta, emulator=FITTED))
    g = terms(POINTS)
    weights = np.hstack([g * scales, gamma * np.eye(4)])
    for output, values in enumerate(RUNS.output_array.T):
        mean, covariance = dense_beliefs(values)
        added = g**2 @ (0.3**2 + (share * mean[:3] * scales) ** 2) + (0.8 * delta) ** 2
        expected = weights @ mean + 0.1 * g.sum(axis=1)
        np.testing.assert_allclose(found.means[:, output], expected, atol=1e-8)
        variance = np.diag(weights @ covariance @ weights.T) + added
        np.testing.assert_allclose(found.variances[:, output], variance, atol=1e-8)
    assert (found.reducible <= found.variances + 1e-12).all()
    blocks = found.covariance().values
    np.testing.assert_allclose(np.diagonal(blocks, 0, 1, 2), found.variances, atol=1e-10)
    assert np.linalg.eigvalsh(blocks).min() > -1e-9


def test_it_agrees_with_drawing_every_part_of_the_reified_model():
    rng, count, effect = np.random.default_rng(0), 200_000, np.array([1.0, 0.5, -0.5, 2.0])
    w = stats.uniform(0, 2)
    reified = ReifiedDiscrepancy(
        ExternalDiscrepancy(0.2, scale=1.3),
        gamma=0.5,
        delta=0.7,
        extra=ExtraInput(w, {"y": effect}),
        emulator=FITTED,
    )
    found = reality(reified)
    for output, values in enumerate(RUNS.output_array.T):
        a, u = np.split(rng.multivariate_normal(*dense_beliefs(values), count), [3], axis=1)
        drawn = (1.3 * a + rng.normal(0, 0.2, a.shape)) @ terms(POINTS).T + 0.5 * u
        drawn += 0.7 * rng.normal(0, 0.8, u.shape) + effect[output] * w.rvs((count, 1), rng)
        np.testing.assert_allclose(found.means[:, output], drawn.mean(axis=0), atol=0.015)
        np.testing.assert_allclose(found.variances[:, output], drawn.var(axis=0), rtol=0.015)
    sample = found.at(0).sample(40_000, seed=1)["y"].values
    np.testing.assert_allclose(np.cov(sample.T), found.at(0).covariance(), atol=0.06)


def test_the_covariance_between_outputs_is_that_of_the_judgements():
    effect, lengths = np.array([1.0, 0.5, -0.5, 2.0]), {"time": 2.0}
    reified = ReifiedDiscrepancy(
        ExternalDiscrepancy(relative_sd=0.1, lengths=lengths, smoothness=np.inf),
        extra=ExtraInput(stats.norm(0, 0.3), {"y": effect}),
        emulator=FITTED,
    )
    sizes = 0.1 * np.array([dense_beliefs(values)[0][:3] for values in RUNS.output_array.T])
    shape = np.exp(-((np.subtract.outer(TIME, TIME) / 2) ** 2))
    expected = np.einsum("pj,ij,kj,ik->pik", terms(POINTS) ** 2, sizes, sizes, shape)
    added = reality(reified).covariance() - FITTED.predict(POINTS).covariance()
    np.testing.assert_allclose(added, expected + 0.09 * np.outer(effect, effect), atol=1e-9)


def test_an_uncertain_intercept_alone_is_the_simple_discrepancy():
    simple = ExternalDiscrepancy(0.4, mean=0.2, lengths={"time": 2.0})
    found, expected = reality(ReifiedDiscrepancy(by_term={"1": simple})), reality(simple)
    np.testing.assert_allclose(found.means, expected.means)
    np.testing.assert_allclose(found.reducible, expected.reducible)
    np.testing.assert_allclose(found.covariance(), expected.covariance(), atol=1e-12)


@pytest.mark.parametrize("curved", [0.0, 0.5])
@pytest.mark.parametrize("own", [True, False])
def test_coefficients_refer_to_the_whole_ranges_wherever_the_runs_lie(curved, own):
    def truth(points):
        _, a, b = terms(points).T
        return 7 + 2 * a - 3 * b + curved * a * b

    inputs = SPACE.from_unit(0.4 * np.random.default_rng(0).random((30, 2)) + [0.1, 0.5])
    runs = runs_of(inputs, np.outer(truth(inputs), np.ones(4)))
    fitted = BayesLinearEmulator("quadratic", transform="none").fit(runs)
    source = {"terms": "quadratic"} if own else {"emulator": fitted}
    reified = ReifiedDiscrepancy(by_term={"a": ExternalDiscrepancy(scale=1.5)}, **source)
    expected = truth(POINTS) + terms(POINTS)[:, 1]
    np.testing.assert_allclose(reality(reified, fitted).means[:, 0], expected, atol=1e-4)


def test_its_own_regression_is_near_the_least_squares_one_over_the_space():
    points = SPACE.from_unit(np.random.default_rng(0).random((20_000, 2)))
    values = model(*points.T)["y"][:, -1]
    coefficients = np.linalg.lstsq(terms(points), values)[0]
    residual_sd = (values - terms(points) @ coefficients).std()
    direct = DirectPredictor(simulator(), RUNS)
    only_new = reality(ReifiedDiscrepancy(delta=1.0), direct)
    np.testing.assert_allclose(np.sqrt(only_new.variances[:, -1]), residual_sd, rtol=0.15)
    smooth = reality(ReifiedDiscrepancy(gamma=0.0), direct)
    misses = smooth.means[:, -1] - terms(POINTS) @ coefficients
    assert (np.abs(misses) < 2 * np.sqrt(smooth.variances[:, -1])).all()
    assert (smooth.variances[:, -1] < 1.5 * residual_sd**2).all()
    assert not smooth.reducible.any()


def test_gamma_scales_the_emulators_error_and_not_the_scatter():
    halved = ReifiedDiscrepancy(ExternalDiscrepancy(scale=0.5), gamma=0.5, emulator=FITTED)
    prediction = Moments.exact(RUNS.layout, np.full((4, 4), 8.0))
    prediction = prediction.plus(0, 2.0, reducible=True).plus(0, 3.0)
    found = halved.apply(SPACE.columns(POINTS), prediction)
    np.testing.assert_allclose(
        [found.means, found.reducible, found.variances],
        np.array([4, 1, 10])[:, None, None] * np.ones((4, 4)),
    )


def test_a_stochastic_simulators_scatter_is_no_part_of_its_residual():
    inputs = SPACE.array(latin_hypercube(SPACE, 30, 1)).repeat(10, axis=0)
    values = terms(inputs) @ [7, 2, 1] + np.random.default_rng(0).normal(size=(4, 300))
    fitted = BayesLinearEmulator().fit(runs_of(inputs, values.T), lazy=True)
    reified = ReifiedDiscrepancy(delta=1.0).bound_to(fitted)
    exact = Moments.exact(RUNS.layout, np.zeros((4, 4)))
    assert reified.apply(SPACE.columns(POINTS), exact).variances.max() < 0.1


def test_too_few_runs_rule_nothing_out_and_ask_for_more():
    for count in (0, 3):
        slow = DirectPredictor(simulator(fast=False), RUNS.take(slice(count)))
        assert (reality(ReifiedDiscrepancy(), slow).reducible > 1e50).all()


STATED = ReifiedDiscrepancy(
    ExternalDiscrepancy(relative_sd=0.1, lengths={"time": 10.0}),
    by_term={"1": ExternalDiscrepancy(0.1, correlation=1.0)},
    gamma=0.8,
    delta=0.3,
    extra=ExtraInput(stats.norm(0, 0.05), {"y": TIME}),
)


def test_it_conforms():
    check_discrepancy(STATED.bound_to(FITTED), RUNS)
    check_discrepancy(STATED.extra, RUNS)


@pytest.mark.parametrize("fast", [True, False])
def test_it_serves_in_a_match_and_a_forecast_and_is_stored(fast, tmp_path):
    true = np.array([[1.8, 12.0]])
    truth = model(*true.T)["y"][0] + 0.1 * 0.8 * TIME + 0.1  # a steeper slope, and an offset
    observed = Observations(xr.Dataset({"y": ("time", truth[:3])}, {"time": TIME[:3]}), 0.02)
    start = Study(simulator(fast), observed, seed=1, folder=tmp_path)
    match = HistoryMatch(STATED + ExternalDiscrepancy(0.01), runs=30, waves=2)
    study = Forecast(inputs=30).run(match.run(start))
    assert study.region.contains(true).all()
    assert study.region.volume < 0.6
    assert abs(study.forecast.means[0, 0] - truth[3]) < 3 * study.forecast.variances[0, 0] ** 0.5
    opened = Study.open(tmp_path, simulator(fast))
    before, after = (each.discrepancy.moments(POINTS) for each in (study, opened))
    np.testing.assert_allclose(after.means, before.means)
    np.testing.assert_allclose(after.covariance(), before.covariance())
    np.testing.assert_allclose(opened.forecast.covariance(), study.forecast.covariance())


def test_a_second_match_may_bring_it_in():
    observed = Observations(RUNS.outputs.isel(run=0), 0.02)
    first = HistoryMatch(ExternalDiscrepancy(0.1), runs=30).run(Study(simulator(), observed))
    assert HistoryMatch(STATED, runs=30).run(first).region.volume > first.region.volume


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"coefficients": 0.1}, "must be an ExternalDiscrepancy"),
        ({"coefficients": ExternalDiscrepancy(lambda a: a)}, "nor depend on the inputs"),
        (
            {"coefficients": ExternalDiscrepancy(xr.DataArray([1, 2], {"a": [0, 2]}))},
            "nor depend on the inputs",
        ),
        ({"by_term": {"a*b": ExternalDiscrepancy()}}, r"no term 'a\*b'"),
        ({"by_term": {"c": ExternalDiscrepancy()}}, "no input 'c'"),
        ({"gamma": -1}, "none negative"),
        ({"delta": {"z": 1}}, "no output 'z'"),
        ({"terms": "auto"}, "terms must be"),
        ({"emulator": BayesLinearEmulator().fit(RUNS, lazy=True)}, "fixed basis and scale"),
        ({"emulator": FITTED, "terms": "linear"}, "neither terms"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        reality(ReifiedDiscrepancy(**arguments))


def test_without_runs_it_says_what_it_needs():
    with pytest.raises(InputError, match="learns from runs"):
        STATED.apply(SPACE.columns(POINTS), FITTED.predict(POINTS))
    with pytest.raises(InputError, match="finite mean and variance"):
        ExtraInput(stats.cauchy(), 1.0)
