import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

from discframe import (
    BayesLinearEmulator,
    Calibration,
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    FieldEmulator,
    FieldParameter,
    FixedParameter,
    Forecast,
    HistoryMatch,
    InputError,
    LinearSummaries,
    Observations,
    Parameter,
    ParameterSpace,
    Reduction,
    SimulatorError,
    Study,
    TruncatedModes,
    latin_hypercube,
)
from discframe.testing import check_analysis
from discframe_adapters import FunctionSimulator

TIME = np.arange(9.0)
SEEN = 7
COMMON = ExternalDiscrepancy(sd=0.4, mean=0.2, correlation=0.6)


class Linear:
    """y = G x + offset, with normal priors and COMMON; the answers by the textbook's formulae."""

    def __init__(self, inputs=3, seed=0):
        rng = np.random.default_rng(seed)
        self.matrix = matrix = rng.normal(size=(len(TIME), inputs))
        self.mean, self.sd = rng.normal(size=inputs), rng.uniform(0.3, 2, inputs)
        self.names = names = [f"x{i}" for i in range(inputs)]
        self.space = ParameterSpace(
            {
                name: Parameter(mean - 9 * sd, mean + 9 * sd, prior=stats.norm(mean, sd))
                for name, mean, sd in zip(names, self.mean, self.sd, strict=True)
            }
        )
        self.simulator = FunctionSimulator(
            lambda offset=0.0, **x: {
                "y": np.stack([x[n] for n in names], -1) @ matrix.T + np.c_[offset]
            },
            self.space,
            vectorised=True,
            fast=True,
            coords={"time": TIME},
        )
        self.errors = rng.uniform(0.1, 1, SEEN)
        self.slopes = matrix[:SEEN] * self.sd
        self.discrepancy = 0.16 * (0.6 + 0.4 * np.eye(len(TIME)))
        self.noise = self.discrepancy[:SEEN, :SEEN] + np.diag(self.errors**2)
        self.miss = self.slopes @ rng.normal(size=inputs) + self.errors * rng.normal(size=SEEN)
        self.data = matrix[:SEEN] @ self.mean + 0.2 + self.miss
        self.observed = Observations(
            {"y": xr.DataArray(self.data, {"time": TIME[:SEEN]})}, sd={"y": self.errors}
        )

    def study(self, **options):
        return Study(self.simulator, self.observed, discrepancy=COMMON, **options)

    def posterior(self):
        gain = self.slopes.T @ np.linalg.inv(self.slopes @ self.slopes.T + self.noise)
        return gain @ self.miss, np.eye(len(self.sd)) - gain @ self.slopes

    def information(self, inputs=None, weights=None):
        """The mutual information of some directions of the scores with some sums of the data."""
        kept = self.slopes if inputs is None else self.slopes @ inputs.T
        weights = np.eye(SEEN) if weights is None else weights
        total = self.slopes @ self.slopes.T + self.noise
        before, after = (
            np.linalg.slogdet(weights @ each @ weights.T)[1]
            for each in (total, total - kept @ kept.T)
        )
        return (before - after) / 2


def reduced(study, **options):
    return Reduction(**options).run(study).results["reduction"]


def assert_exact(found, problem, tolerance=1e-6):
    mean, covariance = problem.posterior()
    assert found.laplace.centre == pytest.approx(mean, abs=tolerance)
    assert found.laplace.covariance.values == pytest.approx(covariance, abs=tolerance)


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(2, 10), st.integers(0, 1000), st.sampled_from([0, 5]))
def test_a_linear_problem_is_solved_exactly_and_no_other_directions_do_better(
    inputs, seed, iterations
):
    problem = Linear(inputs, seed)
    found = reduced(problem.study(), iterations=iterations)
    assert_exact(found, problem)
    assert found.information == pytest.approx(problem.information())
    widest = np.eye(inputs)[np.argsort(-problem.sd)]
    principal = np.linalg.svd(problem.slopes)[0].T
    for rank in range(1, min(inputs, SEEN) + 1):
        part = found.at_rank(rank)
        kept = part.information - part.information_lost
        assert problem.information(part.input_directions.values) == pytest.approx(kept)
        assert problem.information(None, part.output_directions["y"].values) == pytest.approx(kept)
        assert problem.information(widest[:rank]) <= kept + 1e-6
        assert problem.information(None, principal[:rank]) <= kept + 1e-6


def test_the_automatic_rank_is_the_least_within_the_tolerance():
    found = reduced(Linear(10).study(), tolerance=2.0)
    assert found.information_lost <= 2 < found.at_rank(found.rank - 1).information_lost


def test_draws_of_the_inputs_follow_the_posterior():
    problem = Linear()
    mean, covariance = problem.posterior()
    scores = (reduced(problem.study()).laplace.draw(20_000).input_array - problem.mean) / problem.sd
    white = np.linalg.solve(np.linalg.cholesky(covariance), (scores - mean).T)
    assert white.mean(axis=1) == pytest.approx(0, abs=0.03)
    assert np.cov(white) == pytest.approx(np.eye(3), abs=0.04)


def test_a_jacobian_is_matched_by_label_and_saves_the_runs():
    problem = Linear(10)
    slopes = xr.Dataset(
        {"y": (("time", "input"), problem.matrix)}, {"time": TIME, "input": problem.names}
    ).isel(time=slice(None, None, -1), input=slice(None, None, -1))
    study = Reduction(jacobian=lambda **_: slopes).run(problem.study())
    assert_exact(study.results["reduction"], problem)
    assert len(study.runs) < 10
    with pytest.raises(InputError, match="lacks an observed output"):
        reduced(problem.study(), jacobian=lambda **_: slopes.isel(time=[0]))
    with pytest.raises(InputError, match="dimension 'input'"):
        reduced(problem.study(), jacobian=lambda **_: problem.matrix)


def test_runs_made_elsewhere_are_enough():
    problem = Linear()
    runs = problem.simulator.run(latin_hypercube(problem.space, 30))
    study = Study(None, problem.observed, runs=runs, discrepancy=COMMON)
    assert_exact(reduced(study), problem, 1e-3)


def test_slopes_pass_through_a_discrepancy_that_scales():
    problem = Linear()
    plain, doubled = (
        reduced(problem.study(), discrepancy=ExternalDiscrepancy(scale=scale)) for scale in (1, 2)
    )
    assert doubled.singular_values == pytest.approx(2 * plain.singular_values)


def decay(rate, size):
    return {"y": size * np.exp(-rate * TIME)}


def decaying(function=decay):
    space = ParameterSpace({"rate": Parameter(0.05, 2, "log"), "size": (1, 20)})
    observed = Observations({"y": xr.DataArray(decay(0.8, 4)["y"], {"time": TIME})}, sd=0.05)
    return Study(FunctionSimulator(function, space, coords={"time": TIME}), observed)


def whitened(scores):
    rate, size = stats.norm.cdf(scores)
    return (decay(0.05 * 40**rate, 1 + 19 * size)["y"] - decay(0.8, 4)["y"]) / 0.05


def test_a_nonlinear_problem_reaches_the_mode_that_scipy_finds():
    best = optimize.least_squares(lambda u: np.append(whitened(u), u), [0, 0])
    analysis = Reduction()
    study = analysis.run(decaying())
    laplace = study.results["reduction"].laplace
    assert np.linalg.norm(best.jac @ (laplace.centre - best.x)) < 0.05
    assert laplace.covariance.values == pytest.approx(np.linalg.inv(best.jac.T @ best.jac), 0.05)
    assert len(study.runs) <= analysis.planned_runs(study)
    assert "short" not in study.findings[-1]
    assert "short" in Reduction(iterations=1).run(decaying()).findings[-1]


def test_several_points_are_averaged():
    others = np.array([[1.0, -0.5], [-1.0, 0.3]])
    points = decaying().space.from_quantiles(stats.norm.cdf(others))
    found = reduced(decaying(), iterations=0, points=points, step=1e-6)
    slopes = [optimize.approx_fprime(each, whitened) for each in [np.zeros(2), *others]]
    rebuilt = found.input_vectors.T * found.singular_values**2 @ found.input_vectors
    assert rebuilt == pytest.approx(np.mean([each.T @ each for each in slopes], axis=0), 1e-4)


def test_repeated_measurements_count_twice():
    problem = Linear()
    study = problem.study().replace(discrepancy=None)
    once, twice = reduced(study), reduced(study.observing(problem.observed))
    assert twice.singular_values == pytest.approx(np.sqrt(2) * once.singular_values)
    again = reduced(twice.summarise(study))
    assert again.laplace.centre == pytest.approx(twice.laplace.centre, abs=1e-6)


def test_the_basis_spans_the_outputs_and_is_dual_to_the_summaries():
    problem = Linear()
    found = reduced(problem.study())
    patterns = found.basis["y"].values
    assert patterns[:, :SEEN] @ found.output_directions["y"].values.T == pytest.approx(
        np.eye(3), abs=1e-6
    )
    assert problem.matrix.T @ np.linalg.pinv(patterns) @ patterns == pytest.approx(problem.matrix.T)


def test_summaries_match_calibrate_forecast_and_are_stored(tmp_path):
    problem = Linear(2)
    study = Reduction().run(problem.study(folder=tmp_path))
    study = study.results["reduction"].summarise(study)
    assert len(study.observations) == 2
    assert_exact(reduced(study), problem)

    mean, covariance = problem.posterior()
    mode = problem.mean + problem.sd * mean
    study = Calibration().run(HistoryMatch().run(study))
    assert study.region.contains(mode).all()
    # Each summary allows three sds either way, and each range is 18 prior sds wide.
    sides = 6 / study.results["reduction"].singular_values / 18
    assert study.region.volume == pytest.approx(sides.prod(), rel=0.2)
    table, sd = study.posterior.summary, problem.sd * np.sqrt(np.diag(covariance))
    assert (table["mean"] - mode).values / sd == pytest.approx(0, abs=0.15)
    assert table["sd"].values == pytest.approx(sd, rel=0.1)

    opened = Study.open(tmp_path, problem.simulator)
    found = opened.results["reduction"]
    assert_exact(found, problem)
    assert found.summaries() in opened.derived
    forecast = Forecast({"y": {"time": [8]}}, inputs=mode[None]).run(opened).forecast
    weights = found.output_directions["y"].values
    gain = problem.discrepancy[8, :SEEN] @ weights.T  # the summaries' errors are white
    expected = (
        problem.matrix[8] @ mode + 0.2 + gain @ weights @ (problem.miss - problem.slopes @ mean)
    )
    assert forecast.mean["y"].item() == pytest.approx(expected, abs=1e-5)
    assert forecast.variance["y"].item() == pytest.approx(0.16 - gain @ gain, abs=1e-5)


def test_an_assessed_discrepancy_reaches_the_summaries():
    problem = Linear(2)
    assessment = DiscrepancyAssessment(
        [FixedParameter("offset", stats.norm(0, 1))], COMMON, budget=300
    )
    study = Reduction().run(assessment.run(problem.study()))
    found = study.results["reduction"]
    summarised, weights = found.summarise(study), found.output_directions["y"].values
    whole, part = (
        summarised.discrepancy.moments(problem.mean[None], outputs).covariance().values[0]
        for outputs in ({"y": {"time": TIME[:SEEN]}}, "informed")
    )
    assert part == pytest.approx(weights @ whole @ weights.T, abs=1e-6)


def test_a_field_emulator_on_the_basis_predicts_and_matches():
    problem = Linear(2)
    emulator = FieldEmulator(basis=reduced(problem.study()).basis)
    runs = problem.simulator.run(latin_hypercube(problem.space, 20))
    mode = problem.mean + problem.sd * problem.posterior()[0]
    predicted = emulator.fit(runs).predict(mode[None]).means[0]
    assert predicted == pytest.approx(problem.matrix @ mode, abs=1e-3)
    study = Study(None, problem.observed, runs=runs)
    region = HistoryMatch(COMMON, emulator=emulator).run(study).region
    assert region.contains([mode, mode + 5 * problem.sd]).tolist() == [True, False]


def test_emulated_summaries_match_with_no_simulator():
    problem = Linear(2)
    runs = problem.simulator.run(latin_hypercube(problem.space, 20))
    study = Study(None, problem.observed, runs=runs, discrepancy=COMMON)
    region = HistoryMatch().run(reduced(study).summarise(study)).region
    mode = problem.mean + problem.sd * problem.posterior()[0]
    assert region.contains([mode, mode + 5 * problem.sd]).tolist() == [True, False]


def test_a_field_keeps_what_is_informed_and_its_remainder_changes_no_reading(tmp_path):
    def sensing(field):
        space = ParameterSpace({"bias": Parameter(-9, 9, prior=stats.norm()), "source": field})
        return FunctionSimulator(
            lambda bias, source: {"y": source[:, [1, 6]] + bias[:, None], "far": source[:, -1]},
            space,
            vectorised=True,
            coords={"sensor": [1, 6]},
        )

    whole = FieldParameter({"x": np.arange(12.0)}, {"x": 3}, smoothness=0.5, rank=12)
    observed = Observations({"y": xr.DataArray([0.5, -0.2], {"sensor": [1, 6]})}, 0.1)
    field = reduced(Study(sensing(whole), observed)).field("source")
    assert len(field) == 2
    study = Study(sensing(field), observed, folder=tmp_path)
    changes = TruncatedModes("source").sample(study.simulator, 50)
    spread = study.run(np.zeros((50, 3)), changes).outputs.std("run")
    assert spread["y"].max() < 1e-5
    assert spread["far"] > 0.7

    Reduction().run(study)
    found = Study.open(tmp_path).results["reduction"]
    prior = np.exp(-abs(np.subtract.outer(np.arange(12), [1, 6])) / 3)
    kriged = prior @ np.linalg.solve(prior[[1, 6]] + 1 + 0.01 * np.eye(2), [0.5, -0.2])
    assert field.values(found.laplace.centre[1:]) == pytest.approx(kriged, abs=1e-3)
    assert len(found.at_rank(1).field("source")) == 1


def test_it_conforms():
    check_analysis(Reduction(points=2), decaying())


def test_a_failed_run_is_named_and_the_rest_are_kept():
    def fragile(rate, size):
        if size > 10.5:
            raise ValueError("too large")
        return decay(rate, size)

    with pytest.raises(SimulatorError, match="too large") as caught:
        Reduction().run(decaying(fragile))
    assert len(caught.value.study.runs) >= 3


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: Reduction(points=-1), "points must be"),
        (lambda: Reduction(step=2), "prior sds"),
        (lambda: Reduction(jacobian=decay, emulator=BayesLinearEmulator()), "with an emulator"),
        (lambda: reduced(decaying(), rank=3), "at most 2 directions"),
        (lambda: reduced(decaying(), points={"rate": 9, "size": 2}), "outside the ranges"),
        (lambda: reduced(decaying().replace(observations=None)), "needs measurements"),
        (
            lambda: reduced(
                decaying().replace(observations=Observations(decaying().observations.values, 0))
            ),
            "neither error nor discrepancy",
        ),
        (
            lambda: reduced(
                Study(
                    None,
                    Observations({"y": 1}, 1),
                    space=ParameterSpace({"n": Parameter(1, 5, integer=True)}),
                )
            ),
            "integers lack",
        ),
        (lambda: LinearSummaries("sums", xr.Dataset({"y": 1.0})), "need a dimension"),
    ],
)
def test_bad_input_is_refused(attempt, message):
    with pytest.raises(InputError, match=message):
        attempt()
