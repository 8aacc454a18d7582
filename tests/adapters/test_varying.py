import tomllib

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from attrs import evolve
from scipy.integrate import solve_ivp

from discframe import InputError, ParameterSpace, testing
from discframe_adapters import FunctionSimulator, ODESimulator

SPACE = ParameterSpace({"rate": (0, 3)})


@pytest.mark.parametrize("vectorised", [False, True])
def test_a_function_gets_the_same_types_perturbed_or_not(vectorised):
    def model(rate, rain=xr.DataArray([1.0, 2.0], {"day": [5, 6]})):  # noqa: B008
        assert type(rate) is np.ndarray
        return {"flow": rate * rain.sel(day=6).values[..., None]}

    simulator = FunctionSimulator(
        model, SPACE, coords={"time": [0, 1]}, varying={"rate": "time"}, vectorised=vectorised
    )
    testing.check_simulator(simulator)
    point = {"rate": [1, 3]}  # as many runs as times, which broadcasting could confuse
    assert simulator.run(point).output_array.tolist() == [[2, 2], [6, 6]]
    changes = {"variation.rate": [[1, 2]] * 2, "offset.rate": [[1, 0]] * 2, "rain": [[0, 10]] * 2}
    assert simulator.run(point, changes).output_array.tolist() == [[20, 20], [40, 60]]


@pytest.mark.parametrize("stiff", [False, True])
def test_an_ode_follows_a_dated_forcing_through_a_brief_pulse(stiff):
    days = np.array([-5, 50, 50.25, 50.5, 120])
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    simulator = ODESimulator(
        lambda time, state, rate, rain, wet=True: rate * rain * wet,
        SPACE,
        {"water": 1},
        pd.date_range("2024-01-01", periods=3, freq="50D"),
        forcing={"rain": xr.DataArray([0, 0, 8.0, 0, 0], {"time": dates})},
        start="2024-01-01",
        stiff=stiff,
    )
    np.testing.assert_allclose(simulator.run({"rate": [2]}).output_array, [[1, 1, 5]], 1e-6)
    runs = simulator.run({"rate": [2, 2]}, {"rain": [[1] * 5, [0, 0, 4, 0, 0]]})
    np.testing.assert_allclose(runs.output_array, [[1, 101, 201], [1, 1, 3]], 1e-6)


def test_an_ode_parameter_varies_over_groups_places_and_uneven_times_at_once():
    times, rng = np.array([0, 0.5, 1.5, 2]), np.random.default_rng(0)
    mixing, slopes = rng.random((2, 3)), rng.random((5, 2, 1, 3))
    simulator = ODESimulator(
        lambda time, state, rate: -np.einsum("ax,axr->r", mixing, rate) * state[0],
        SPACE,
        {"y": 1},
        [0, 2],
        varying={"rate": {"age": ["young", "old"], "time": times, "x": [0, 1, 2]}},
    )
    rates = np.linspace(0.1, 0.5, 5)
    runs = simulator.run({"rate": rates}, {"variation.rate": 1 + slopes * times[:, None] ** 2})
    for rate, slope, outputs in zip(rates, slopes[:, :, 0], runs.output_array, strict=True):
        exact = solve_ivp(
            lambda t, y, r=rate, s=slope: -r * (mixing * (1 + s * t**2)).sum() * y,
            (0, 2),
            [1],
            rtol=1e-10,
            atol=1e-14,
        )
        assert outputs[1] == pytest.approx(exact.y[0, -1], rel=1e-5)


def test_a_template_sees_dates_and_scattered_coordinates(shop):
    shop.write("in", "{{ grids.x.time }}|{{ grids.x.east }}|{{ x }}")
    options = tomllib.loads(
        "varying.x = {time = [2024-01-31, 2024-02-01], well = {east = [3, 7], north = [1, 2]}}"
    )
    shop.simulator("echo y = 1", {"x": (0, 9)}, templates="in", **options).run(
        {"x": [2]}, {"variation.x": [[[1, 2], [3, 4]]]}
    )
    assert shop.kept("in")[0].read_text() == "2024-01-31 2024-02-01|3 7|2.0 4.0\n6.0 8.0"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"varying": ["rate"]}, "instance of Mapping"),
        ({"varying": {"rat": "time"}}, "Did you mean 'rate'"),
        ({"varying": {"rate": "age"}}, "labels by dimension"),
        ({"varying": {"pair": {"age": [1, 2, 3]}}}, r"grid's shape \(3,\)"),
        ({"varying": {"rate": {"time": [0, 1]}}}, "no earlier than the last"),
        ({"forcing": {"rain": {"time": [1, 2], "values": 1.0}}}, "no later than the start"),
        ({"forcing": {"rain": 1.0}}, "needs a coordinate time"),
        ({"forcing": {"snow": {"time": [0, 2], "values": 1.0}}}, "no argument 'snow'"),
    ],
)
def test_a_wrong_declaration_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        ODESimulator(lambda t, y, rate, rain=0, pair=(1, 2): y, SPACE, {"y": 1}, [0, 2], **options)


def test_a_copy_with_another_time_limit_is_the_same_simulator(shop):
    simulator = shop.simulator("echo y = 1", varying={"x": {"time": [0, 1]}})
    assert evolve(simulator, timeout=5).identity() == simulator.identity()
