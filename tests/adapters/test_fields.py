import numpy as np
import pytest
from scipy import stats
from scipy.linalg import null_space

from discframe import (
    Calibration,
    Combined,
    DiscrepancyAssessment,
    FieldParameter,
    Forecast,
    HistoryMatch,
    InputError,
    Observations,
    ParameterSpace,
    Scaled,
    Simulator,
    SpaceVarying,
    Study,
    TruncatedModes,
    sobol,
)
from discframe.testing import check_perturbation, check_simulator
from discframe_adapters import FunctionSimulator, ODESimulator, UMBridgeSimulator

X = np.linspace(0, 1, 6)
COVARIANCE = np.exp(-np.abs(X[:, None] - X) / 0.5)


def space_of(length=0.5, **options):
    field = FieldParameter({"x": X}, {"x": length}, smoothness=0.5, rank=2, **options)
    return ParameterSpace({"k": field})


def echo(k):
    return {"y": k}


def function(space, **options):
    return FunctionSimulator(echo, space, coords={"x": X}, **options)


class Subclass(Simulator):
    def __init__(self, space):
        self.space, self.settings, self.coords = space, space.variations, {"x": X}

    def simulate(self, inputs, settings, seed):
        return {"y": inputs["k"]}


def program(space, shop):
    shop.write("in", "x,y\n{% for x in grids.k.x %}{{ x }},{{ k[loop.index0] }}\n{% endfor %}")
    outputs = {"file": "out.csv", "index": "x"}
    return shop.simulator("cp in out.csv", space.parameters, templates="in", outputs=[outputs])


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("kind", ["plain", "vectorised", "subclass", "program"])
def test_the_model_is_given_the_whole_perturbed_field(shop, kind, log):
    space = space_of(log=log)
    simulator = {
        "plain": lambda: function(space),
        "vectorised": lambda: function(space, vectorised=True),
        "subclass": lambda: Subclass(space),
        "program": lambda: program(space, shop),
    }[kind]()
    points = sobol(space, 2)
    fields = space.fields_at(points)["k"].values
    np.testing.assert_allclose(simulator.run(points).output_array, fields)
    draws = Scaled(TruncatedModes("k"), 2).sample(simulator, 2)
    rest = 2 * space.fields["k"].remainder(2, np.random.default_rng(0))
    expected = fields * np.exp(rest) if log else fields + rest
    np.testing.assert_allclose(simulator.run(points, draws).output_array, expected)


def test_an_ode_follows_a_field_over_time():
    times = np.linspace(0, 1, 101)
    space = ParameterSpace({"inflow": FieldParameter({"time": times}, {"time": 0.5}, mean=3)})
    simulator = ODESimulator(lambda time, state, inflow: [inflow], space, {"level": 1}, [0, 1])
    points = sobol(space, 4)
    total = 1 + space.fields_at(points)["inflow"].integrate("time")
    np.testing.assert_allclose(simulator.run(points).output_array[:, 1], total, rtol=1e-4)


def test_a_server_is_sent_every_location(monkeypatch):
    def answer(self, route, key, question):
        assert question["config"] == {}
        return [6] if route == "InputSizes" else question["input"]

    monkeypatch.setattr(UMBridgeSimulator, "_ask", answer)
    points = sobol(space := space_of(), 2)
    runs = UMBridgeSimulator("http://127.0.0.1", "echo", space).run(points)
    np.testing.assert_allclose(runs.output_array, space.fields_at(points)["k"])


def test_conformance():
    simulator = function(space_of(log=True))
    check_simulator(simulator)
    both = Combined([TruncatedModes("k"), SpaceVarying("k", relative_sd=0.1, lengths={"x": 0.2})])
    check_perturbation(both, simulator)
    with pytest.raises(InputError, match="must be a FieldParameter"):
        TruncatedModes("k_1").sample(simulator, 1)


def test_the_truncated_modes_give_the_posterior_and_forecast_of_the_whole_field(tmp_path):
    simulator = function(space_of(), vectorised=True, fast=True)
    seen, values = [0, 1, 4], np.array([1.2, 0.3, -0.8])
    layout = simulator.run(sobol(simulator.space, 1)).outputs.isel(run=0, x=seen, drop=True)
    study = Study(simulator, Observations(layout.copy(data={"y": values}), sd=0.2), folder=tmp_path)
    study = DiscrepancyAssessment([TruncatedModes("k")], inputs=8, draws=1000).run(study)
    study = Forecast().run(Calibration().run(HistoryMatch().run(study)))
    study = Study.open(tmp_path)

    gain = np.linalg.inv(COVARIANCE[np.ix_(seen, seen)] + 0.04 * np.eye(3))
    modes = study.space.fields["k"].modes[seen]
    draws = study.posterior.input_array
    np.testing.assert_allclose(draws.mean(axis=0), modes.T @ gain @ values, atol=0.05)
    np.testing.assert_allclose(np.cov(draws.T), np.eye(2) - modes.T @ gain @ modes, atol=0.05)
    across = COVARIANCE[5, seen]
    mean, sd = (each["y"].sel(x=1) for each in (study.forecast.mean, study.forecast.sd))
    assert mean == pytest.approx(across @ gain @ values, abs=0.08)
    assert sd == pytest.approx(np.sqrt(1 - across @ gain @ across), rel=0.1)


def test_stored_runs_are_reused_for_the_same_field_only(tmp_path):
    points = sobol(space_of(), 2)

    def run(length):
        study = Study(function(space_of(length)), folder=tmp_path).simulate(points)
        expected = study.space.fields_at(points)["k"]
        np.testing.assert_allclose(study.runs.output_array, expected)
        return len(list(tmp_path.glob("runs/*/*.nc")))

    assert [run(0.5), run(0.5), run(0.6)] == [1, 1, 2]


def test_a_regions_volume_and_samples_follow_the_prior_of_the_coefficients():
    field = space_of().fields["k"]
    simulator = FunctionSimulator(
        lambda k: {"y": k[:, 0]}, ParameterSpace({"k": field}), vectorised=True, fast=True
    )
    region = HistoryMatch().run(Study(simulator, Observations({"y": 0.0}, sd=0.1))).region
    exact = 2 * stats.norm.cdf(0.3 / np.linalg.norm(field.modes[0])) - 1
    assert region.volume == pytest.approx(exact, abs=4 * region.volume_se)
    unseen = simulator.space.array(region.sample(2000)) @ null_space(field.modes[:1])
    assert unseen.std() == pytest.approx(1, abs=0.06)
