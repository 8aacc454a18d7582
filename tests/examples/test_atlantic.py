import numpy as np
import pytest
from scipy import stats
from scipy.integrate import solve_ivp

from discframe import FixedParameter, InitialCondition, TimeVarying
from discframe.examples import atlantic
from discframe.testing import check_perturbation

PUBLISHED = {"flow": 25.4, "coupling": 23.1, "freshwater": 0.00687, "melting": 0.0}


def steady_flow(freshwater):
    given = PUBLISHED | {"flow": np.array([25.4]), "freshwater": freshwater}
    return atlantic.overturning(atlantic.steady_state(given), 25.4).item()


def test_the_steady_state_and_its_collapse_are_the_published_ones():
    assert steady_flow(0.00687) == pytest.approx(22.6, abs=0.005)
    assert steady_flow(0.1218) == pytest.approx(10.90, abs=0.5)
    assert np.isnan(steady_flow(0.1220))
    # The flux that each current needs is greatest at the collapse.
    currents = np.linspace(8, 14, 6001)
    heat = atlantic.balance(currents, PUBLISHED | {"freshwater": 0.0})
    fluxes = currents * (atlantic.overturning(heat, 25.4) - currents) / (3171 * 25.4 * 8e-4 * 35)
    assert fluxes.max() == pytest.approx(0.1219, abs=5e-5)
    assert currents[fluxes.argmax()] == pytest.approx(10.90, abs=0.01)


def test_a_run_follows_the_equations_written_out_after_a_long_spin_up():
    k, coupling, f1, melting = 22.0, 30.0, 0.03, 0.06
    l1, l2, l3 = coupling * 31536000 / (4000 * 1025 * np.array([3000, 3000, 1000]))

    def flow(y):
        return k * (8e-4 * (y[5] - y[4]) - 1.7e-4 * (y[1] - y[0]))

    def rates(time, y):
        (t1, t2, t3, t4, s1, s2, s3, s4), m, centuries = y, flow(y), max(time, 0) / 100
        f2, warmth = 0.065 + melting * centuries, 2 * centuries
        return [
            l1 * (6.6 + 0.85 * warmth - t1) + m * (t4 - t1) / 1.1,
            l2 * (2.7 + 1.1 * warmth - t2) + m * (t3 - t2) / 0.4,
            l3 * (11.7 + 0.8 * warmth - t3) + m * (t1 - t3) / 0.68,
            m * (t2 - t4) / 0.0544,
            (35 * f1 / 3171 + m * (s4 - s1)) / 1.1,
            (-35 * f2 / 3171 + m * (s3 - s2)) / 0.4,
            (35 * (f2 - f1) / 3171 + m * (s1 - s3)) / 0.68,
            m * (s2 - s4) / 0.0544,
        ]

    start = [6, 4, 11, 4, 35, 35, 35, 35]
    solved = solve_ivp(rates, (-8000, 200), start, "LSODA", atlantic.YEARS, rtol=1e-11, atol=1e-11)
    run = atlantic.simulator().run(np.array([k, coupling, f1, melting]))
    np.testing.assert_allclose(run.output_array[0], 3171 * flow(solved.y), atol=2e-3)


def test_the_circulation_weakens_everywhere_and_seldom_stops():
    points = atlantic.SPACE.from_unit(np.random.default_rng(0).random((500, 4)))
    flows = atlantic.simulator().run(points).output_array
    assert (flows[:, -1] < flows[:, 0]).all()
    assert (flows[:, -1] > 3).mean() > 0.95


def test_five_boxes_start_steady_and_are_four_without_the_detour():
    five = atlantic.five_box_simulator()
    points = five.space.from_unit(np.random.default_rng(0).random((20, 6)))
    given = five.space.columns(points)
    assert np.abs(atlantic.five_boxes(0.0, atlantic.steady_state(given), **given)).max() < 1e-9
    four = atlantic.simulator().run(given).output_array
    np.testing.assert_allclose(five.run(given | {"detour": 0.0}).output_array, four, atol=2e-3)
    assert np.abs(five.run(given).output_array - four).max() > 1


@pytest.mark.parametrize(
    "perturbation",
    [
        FixedParameter("north_air", stats.norm(2.7, 0.2)),
        InitialCondition("north_salinity", stats.norm(0, 0.01)),
        TimeVarying("flow", relative_sd=0.02, timescale=50),
    ],
)
def test_the_model_can_be_perturbed(perturbation):
    check_perturbation(perturbation, atlantic.simulator())


def test_an_offset_to_the_flow_is_the_same_as_the_factor_that_equals_it():
    simulator, point = atlantic.simulator(), {name: [value] for name, value in PUBLISHED.items()}
    added = simulator.run(point, {"offset.flow": np.full((1, 101), 2.54)})
    scaled = simulator.run(point, {"variation.flow": np.full((1, 101), 1.1)})
    np.testing.assert_allclose(added.output_array, scaled.output_array, rtol=1e-6)
