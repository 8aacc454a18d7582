"""Doses and series that drive a model, against the closed form for one compartment."""

import numpy as np
import pandas as pd
import pytest
from attrs import evolve

from discframe import InputError, ParameterSpace, testing
from discframe_adapters import FunctionSimulator, ODESimulator

SPACE = ParameterSpace({"rate": (0.01, 1)})
RATES, DOSES = np.geomspace(0.01, 1, 20), np.arange(0, 48, 12)
RAIN = pd.Series([0, 4.0, 1], pd.date_range("2024-03-01", periods=3), name="rain")


def drug(time, level, rate, infusion):
    return infusion - rate * level


def exact(times, length, amounts=1.0, doses=DOSES):
    """The level (rates, times) after each dose is infused over ``length``."""
    since, rate = np.subtract.outer(times, doses), RATES[:, None, None]
    given = np.clip(since, 0, length)
    left = -np.expm1(-rate * given) * np.exp(-rate * np.maximum(since - length, 0)) / rate
    return (amounts * left / length).sum(axis=-1)


def infusions(length):
    return {"time": np.sort([*DOSES, *DOSES + length, 48]), "values": [1 / length, 0] * 4 + [0]}


@pytest.mark.parametrize(
    ("times", "delay", "length"),
    [
        (np.arange(0, 48.1, 0.5), 0, 1),
        (np.array([0, 24, 48]), 0, 0.5),
        (np.sort([0, *DOSES + 5, *DOSES + 5.0625, 48]), 5, 0.0625),
    ],
)
def test_pulses_written_into_the_rates_are_not_stepped_over(times, delay, length):
    def pulsed(time, level, rate):
        return ((time - delay) % 12 < length) / length - rate * level

    runs = ODESimulator(pulsed, SPACE, {"level": 0}, times).run({"rate": RATES})
    np.testing.assert_allclose(runs.output_array, exact(times - delay, length), atol=2e-4)


@pytest.mark.parametrize("stiff", [False, True])
@pytest.mark.parametrize(
    ("origin", "start", "dose"), [(0, 0, 1e3), (2000, 1e-9, 1e3), (0, 0, 1e-15)]
)
def test_a_pulse_may_strike_an_empty_state_in_any_units(origin, start, dose, stiff):
    def pulsed(time, level, rate):
        return dose * ((time > origin + 5.3) & (time < origin + 7)) - rate * level

    times = np.array([0, 10, 20])
    simulator = ODESimulator(pulsed, SPACE, {"level": start}, origin + times, stiff=stiff)
    exact = dose / 0.2 * (1 - np.exp(-0.2 * 1.7)) * np.exp(-0.2 * (times[1:] - 7))
    np.testing.assert_allclose(simulator.run({"rate": [0.2]}).output_array[0, 1:], exact, rtol=1e-4)


def test_a_tiny_held_dose_has_an_accurate_tail():
    times, dose = np.array([0, 1, 10, 100]), {"time": [0, 1, 100], "values": [1e-15, 0, 0]}
    simulator = ODESimulator(
        lambda time, level, rate, dose: dose - rate * level,
        SPACE,
        {"level": 0},
        times,
        forcing={"dose": dose},
        held="dose",
    )
    exact = 1e-15 * (1 - np.exp(-1)) * np.exp(1 - times[1:3])
    np.testing.assert_allclose(simulator.run({"rate": [1]}).output_array[0, 1:3], exact, rtol=1e-4)


def test_rates_that_ignore_the_time_keep_their_long_steps():
    calls = []

    def decay(time, level, rate):
        calls.append(1)
        return -rate * level

    ODESimulator(decay, SPACE, {"level": 1}, np.linspace(0, 1, 1000)).run({"rate": [0.1]})
    assert len(calls) < 200


@pytest.mark.parametrize(("stiff", "length"), [(False, 1), (True, 1), (False, 1e-3), (False, 6)])
def test_a_held_forcing_has_one_value_for_each_dose(stiff, length):
    times, amounts = np.array([1, 2, 6, 12, 13, 48]), np.array([1, 2, 0, 0.5])
    simulator = ODESimulator(
        drug,
        SPACE,
        {"level": 0},
        times,
        forcing={"infusion": infusions(length)},
        held="infusion",
        start=0,
        stiff=stiff,
    )
    found = simulator.run({"rate": RATES}).output_array
    np.testing.assert_allclose(found, exact(times, length), atol=2e-6)
    changed = np.zeros((len(RATES), 9))
    changed[:, :-1:2] = amounts / length
    found = simulator.run({"rate": RATES}, {"infusion": changed}).output_array
    np.testing.assert_allclose(found, exact(times, length, amounts), atol=2e-6)


def test_held_daily_rain_adds_up_to_its_totals():
    bucket = ODESimulator(
        lambda t, y, rate, rain: rain, SPACE, {"y": 0}, RAIN.index, forcing={"rain": RAIN}
    )
    np.testing.assert_allclose(bucket.run({"rate": [1]}).output_array, [[0, 2, 4.5]])
    held = evolve(bucket, held="rain")
    np.testing.assert_allclose(held.run({"rate": [1]}).output_array, [[0, 0, 4]])


@pytest.mark.parametrize(
    ("knots", "options", "message"),
    [
        ([0, 1, 1, 12], {"start": 0}, "1 is followed by 1. For a jump.*held='infusion'"),
        ([0, 2, 1, 12], {"start": 0}, r"2 is followed by 1\.$"),
        ([0, 11], {"start": 0}, "ends at 11, but"),
        ([2, 12], {}, "begins at 2, but"),
        ([0, 12], {}, "begins at 0, before the first of times, 1. Say with start="),
        ([1, 12], {"held": "infusoin"}, "Did you mean 'infusion'"),
    ],
)
def test_a_refused_forcing_is_told_why(knots, options, message):
    forcing = {"infusion": {"time": knots, "values": 1.0}}
    with pytest.raises(InputError, match=message):
        ODESimulator(drug, SPACE, {"level": 0}, [1, 2, 6, 12], forcing=forcing, **options)


@pytest.mark.parametrize("vectorised", [False, True])
def test_a_function_gets_its_forcing_as_an_array_of_one_shape(vectorised):
    def runoff(rate, rain):
        assert type(rain) is np.ndarray
        assert rain.shape == (*np.shape(rate), 3)
        return rate * rain.sum(axis=-1)

    simulator = FunctionSimulator(runoff, SPACE, forcing={"rain": RAIN}, vectorised=vectorised)
    testing.check_simulator(simulator)
    assert simulator.settings["rain"].sel(time="2024-03-02") == 4
    assert simulator.run({"rate": [1]}).output_array == 5
    assert simulator.run({"rate": [1]}, {"variation.rain": [[1, 2, 1]]}).output_array == 9
    assert simulator.run({"rate": [1]}, {"rain": [[1, 1, 1]]}).output_array == 3
    with pytest.raises(InputError, match="needs a coordinate time"):
        evolve(simulator, forcing={"rain": RAIN.to_numpy()})


@pytest.mark.parametrize("vectorised", [False, True])
def test_a_dated_default_keeps_its_dates_perturbed_or_not(vectorised):
    def runoff(rate, rain=RAIN):
        assert isinstance(rain, pd.Series | pd.DataFrame)
        return rate * np.asarray(rain[pd.Timestamp("2024-03-02")])

    simulator = FunctionSimulator(runoff, SPACE, vectorised=vectorised)
    assert (simulator.settings["rain"]["time"] == RAIN.index).all()
    assert simulator.run({"rate": [1]}).output_array == 4
    assert simulator.run({"rate": [1]}, {"rain": [[0, 7, 0]]}).output_array == 7
