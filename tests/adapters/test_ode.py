import numpy as np
import pandas as pd
import pytest
from attrs import evolve
from scipy import stats
from scipy.integrate import solve_ivp

from discframe import (
    Combined,
    FixedParameter,
    InitialCondition,
    InputError,
    Observations,
    Parameter,
    ParameterSpace,
    SimulatorError,
    SolverTolerance,
    StateNoise,
    Study,
    TimeVarying,
    sobol,
)
from discframe.examples import predator_prey
from discframe_adapters import ODESimulator
from discframe_adapters.ode.steppers import dormand_prince, rosenbrock

RATE = ParameterSpace({"rate": (0.1, 2)})
TIMES = np.linspace(0, 2, 5)


def growth(time, state, rate, inflow=0.0):
    return inflow - rate * state


def perturbed(simulator, perturbation, count, rate=1.0):
    settings = perturbation.sample(simulator, count)
    return settings, simulator.run({"rate": np.full(count, rate)}, settings).output_array


@pytest.mark.parametrize(
    ("stepper", "order", "curve_order"), [(dormand_prince, 5, 4), (rosenbrock, 4, 3)]
)
def test_steppers_have_their_order(stepper, order, curve_order):
    def rates(time, state):
        return -2 * time * state**2

    def exact(time):
        return 1 / (1 + time**2)

    time, size = np.full(2, 0.8), np.array([0.03, 0.015])
    state = exact(time)[None]
    step = stepper(rates, time, state, rates(time, state), size)
    inside = state + sum(term * 0.3 ** (power + 1) for power, term in enumerate(step.curve))
    for found, share, expected in ((step.state, 1, order), (inside, 0.3, curve_order)):
        coarse, fine = np.abs(found[0] - exact(time + share * size))
        assert np.log2(coarse / fine) > expected + 0.7


@pytest.mark.parametrize("stiff", [False, True])
def test_every_run_agrees_with_scipy(stiff):
    space, times = predator_prey.SPACE, predator_prey.TIMES
    simulator = ODESimulator(
        predator_prey.lotka_volterra, space, {"a": 2000, "b": 800}, times, stiff=stiff
    )
    runs = simulator.run(sobol(space, 8))
    for inputs, outputs in zip(runs.input_array, runs.output_array, strict=True):
        exact = solve_ivp(
            simulator.rates, (0, 10), [2000, 800], "DOP853", times, args=inputs, rtol=1e-12
        )
        np.testing.assert_allclose(outputs, exact.y.ravel(), rtol=2e-5)
    np.testing.assert_array_equal(
        simulator.run(runs.input_array[3:4]).output_array, runs.output_array[3:4]
    )


def test_the_stiff_option_solves_robertsons_reactions():
    def reactions(time, state, slow):
        a, b, c = state
        return -slow * a + 1e4 * b * c, slow * a - 1e4 * b * c - 3e7 * b**2, 3e7 * b**2

    space, times = ParameterSpace({"slow": Parameter(0.004, 0.4, "log")}), np.logspace(-4, 6, 11)
    runs = ODESimulator(reactions, space, {"a": 1, "b": 0, "c": 0}, times, start=0, stiff=True).run(
        sobol(space, 4)
    )
    for inputs, outputs in zip(runs.input_array, runs.output_array, strict=True):
        exact = solve_ivp(
            reactions, (0, 1e6), [1, 0, 0], "Radau", times, args=inputs, rtol=1e-10, atol=1e-16
        )
        np.testing.assert_allclose(outputs, exact.y.ravel(), rtol=1e-4, atol=1e-12)


@pytest.mark.parametrize("stiff", [False, True])
def test_a_run_that_blows_up_fails_alone(stiff):
    simulator = ODESimulator(lambda t, y, rate: rate * y**2, RATE, {"y": 1}, TIMES, stiff=stiff)
    runs = simulator.run({"rate": [0.25, 1.5]})
    assert runs.failed.tolist() == [False, True]
    np.testing.assert_allclose(runs.output_array[0], 1 / (1 - 0.25 * TIMES), rtol=1e-5)


@pytest.mark.parametrize("unit", [1e-15, 1e15])
def test_accuracy_does_not_depend_on_units(unit):
    outputs = ODESimulator(growth, RATE, {"y": unit}, 4 * TIMES).run({"rate": [1]}).output_array[0]
    np.testing.assert_allclose(outputs, unit * np.exp(-4 * TIMES), rtol=1e-5)


def test_times_may_be_dates_and_starts_may_be_inputs():
    space = ParameterSpace({"rate": (0, 1), "y0": (1, 9)})
    simulator = ODESimulator(
        growth, space, {"y": "y0"}, pd.date_range("2024-03-01", periods=3), start="2024-02-28"
    )
    outputs = simulator.run({"rate": [0.5], "y0": [4]}).outputs
    assert outputs["y"].sel(time="2024-03-02").item() == pytest.approx(4 * np.exp(-1.5))


def test_constants_and_initial_states_can_be_perturbed():
    both = Combined(
        [FixedParameter("inflow", stats.uniform(0, 2)), InitialCondition("y", stats.norm(5, 1))]
    )
    settings, outputs = perturbed(ODESimulator(growth, RATE, {"y": 1}, TIMES), both, 5)
    inflow, start = settings["inflow"][:, None], settings["initial.y"][:, None]
    np.testing.assert_allclose(outputs, inflow + (start - inflow) * np.exp(-TIMES), rtol=1e-6)


def test_a_time_varying_parameter_follows_its_path():
    swing = TimeVarying(
        "rate", factor=lambda times, count, rng: 1 + np.outer(np.arange(count), np.cos(3 * times))
    )
    _, outputs = perturbed(ODESimulator(growth, RATE, {"y": 1}, TIMES), swing, 3)
    np.testing.assert_allclose(
        outputs, np.exp(-TIMES - np.outer(range(3), np.sin(3 * TIMES) / 3)), rtol=1e-5
    )


def test_the_built_in_process_has_its_stated_moments():
    simulator = ODESimulator(growth, RATE, {"y": 1}, TIMES)
    paths = TimeVarying("rate", relative_sd=0.3, timescale=0.5).sample(simulator, 20_000)[
        "variation.rate"
    ]
    np.testing.assert_allclose(paths.mean(axis=0), 1, atol=0.01)
    lags = np.linspace(0, 2, 101)
    np.testing.assert_allclose(
        np.cov(np.log(paths).T)[0], 0.09 * np.exp(-((lags / 0.5) ** 2)), atol=0.003
    )
    with pytest.raises(InputError, match="more intervals"):
        TimeVarying("rate", relative_sd=0.3, timescale=0.01).sample(simulator, 1)


@pytest.mark.parametrize(
    ("power", "variance"),
    [
        (0, 0.04 * (1 - np.exp(-2 * TIMES)) / 2),
        (0.5, 0.04 * 4 * (np.exp(-TIMES) - np.exp(-2 * TIMES))),
        (1, 16 * np.exp(-2 * TIMES) * np.expm1(0.04 * TIMES)),
    ],
)
def test_state_noise_gives_the_moments_of_its_sde(power, variance):
    _, outputs = perturbed(
        ODESimulator(growth, RATE, {"y": 4}, TIMES), StateNoise("y", sd=0.2, power=power), 8000
    )
    np.testing.assert_allclose(outputs.mean(axis=0), 4 * np.exp(-TIMES), rtol=0.015)
    np.testing.assert_allclose(outputs.var(axis=0), variance, rtol=0.07)


def test_a_tighter_tolerance_removes_the_solvers_error():
    coarse = ODESimulator(
        lambda t, y, rate: rate * y * np.cos(9 * t), RATE, {"y": 1}, TIMES, rtol=0.01, max_step=2
    )
    exact = np.exp(np.sin(9 * TIMES) / 9)
    assert np.abs(coarse.run({"rate": [1]}).output_array - exact).max() > 1e-4
    assert np.abs(perturbed(coarse, SolverTolerance(1e-11), 2)[1] - exact).max() < 1e-8


def test_mistakes_are_found_before_any_run():
    with pytest.raises(InputError, match="must increase"):
        ODESimulator(growth, RATE, {"y": 1}, TIMES[::-1])
    with pytest.raises(InputError, match="no input 'y0'"):
        ODESimulator(growth, RATE, {"y": "y0"}, TIMES)
    simulator = ODESimulator(growth, RATE, {"y": 1}, TIMES)
    with pytest.raises(InputError, match="no output 'z'"):
        Study(simulator, Observations({"z": 1}, 1))
    with pytest.raises(InputError, match="cannot take the perturbation 'noise in z'"):
        StateNoise("z", sd=1).sample(simulator, 1)
    with pytest.raises(SimulatorError, match="2 rates"):
        ODESimulator(lambda t, y, rate: [rate], RATE, {"a": 1, "b": 1}, TIMES).run({"rate": [1]})


def test_rates_that_mix_runs_are_refused():
    def epidemic(time, state, rate):
        new = rate * state[0] * state[1] / np.sum(state)
        return -new, new

    with pytest.raises(SimulatorError, match="mixes different runs"):
        ODESimulator(epidemic, RATE, {"s": 99, "i": 1}, TIMES).run({"rate": [1]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rates": lambda y, t, rate: -rate * y}, "the time and then the state"),
        ({"rates": lambda t, y, rate, rtol=2: rtol}, "solver's own setting"),
        ({"times": ["1665-09-07", "1666-11-01"]}, "dates from 1678"),
        ({"times": pd.to_timedelta([0, 1], "D")}, "must be numbers, or dates"),
        ({"times": ["spring", "autumn"]}, "not spring, autumn"),
        ({"initial": {}}, "must name each state"),
        ({"initial": {"y": [1, 2]}}, "one finite number"),
        ({"initial": {"y": np.nan}}, "one finite number"),
        ({"settings": {"rate": 1}}, "both an input and a setting"),
        ({"settings": {"inflow": 1}, "forcing": {"inflow": 1}}, "both settings and forcing"),
        ({"forcing": {"inflow": {"time": [0, 1, 2], "values": [1, np.nan, 1]}}}, "missing values"),
    ],
)
def test_what_would_solve_another_problem_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        evolve(ODESimulator(growth, RATE, {"y": 1}, TIMES), **options)


def test_rates_that_branch_on_one_run_are_refused():
    simulator = ODESimulator(lambda t, y, rate: rate if t > 1 else 0, RATE, {"y": 1}, TIMES)
    with pytest.raises(SimulatorError, match=r"np\.where"):
        simulator.run({"rate": [1]})


@pytest.mark.parametrize(
    ("times", "span"),
    [
        (np.array([0, 3], object), 3),
        ({"start": 0, "stop": 3, "step": 1}, 3),
        (["1800-01-01", "2200-01-01"], 146_097),  # the days in the calendar's 400-year cycle
    ],
)
def test_each_way_of_writing_times_spans_the_right_time(times, span):
    runs = ODESimulator(lambda t, y, rate: rate, RATE, {"y": 0}, times).run({"rate": [1]})
    assert runs.output_array[0, -1] == pytest.approx(span)


def test_settings_replace_defaults_and_can_be_perturbed():
    simulator = ODESimulator(growth, RATE, {"y": 0}, TIMES, settings={"inflow": 3.0})
    filling = 1 - np.exp(-TIMES)
    np.testing.assert_allclose(simulator.run({"rate": [1]}).output_array[0], 3 * filling, 1e-6)
    doubled = simulator.run({"rate": [1]}, {"variation.inflow": np.full((1, 101), 2.0)})
    np.testing.assert_allclose(doubled.output_array[0], 6 * filling, 1e-6)
