import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from discframe import InputError, Reduction, Study
from discframe.examples import cardiac
from discframe.examples.eikonal import arrival_times


def graded_error(nodes):
    """Where speed = 1 + 2x, rays are arcs of circles and the time has a closed form."""
    x, y = np.meshgrid(*[np.linspace(0, 1, nodes)] * 2, indexing="ij")
    speed, source = 1 + 2 * x, (nodes // 5, 2 * (nodes // 5))
    squared = (x - x[source]) ** 2 + (y - y[source]) ** 2
    exact = np.arccosh(1 + 2 * squared / (speed * speed[source])) / 2
    return abs(arrival_times(speed, 1 / (nodes - 1), source) - exact).mean() / exact.mean()


def test_times_converge_to_the_exact_ones_in_a_graded_medium():
    errors = np.array([graded_error(nodes) for nodes in (11, 41, 161)])
    assert errors[1] < 0.01
    assert (errors[1:] < errors[:-1] / 2).all()


def test_the_front_converges_to_the_shortest_way_round_a_wall():
    errors = []
    for unit in (10, 40):
        speed = np.ones((4 * unit + 1, 4 * unit + 1))
        speed[2 * unit, : 3 * unit] = 1e-6
        time = arrival_times(speed, 1 / unit, (unit, unit))[3 * unit, unit]
        errors.append(abs(time / (2 * np.hypot(1, 2)) - 1))
    assert errors[1] < min(0.03, errors[0] / 2)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 1000))
def test_runs_are_independent_and_a_uniform_one_is_exact(rows, columns, seed):
    rng = np.random.default_rng(seed)
    speed, source = rng.lognormal(size=(3, rows, columns)), (seed % rows, seed % columns)
    speed[0] = 2
    times, (x, y) = arrival_times(speed, 0.5, source), np.indices((rows, columns))
    assert times[0] == pytest.approx(np.hypot(x - source[0], y - source[1]) / 4)
    assert times[1] == pytest.approx(arrival_times(speed[1].T, 0.5, source[::-1]).T)


def test_a_still_medium_and_a_source_outside_are_refused():
    with pytest.raises(InputError, match="above zero"):
        arrival_times(np.zeros((3, 3)), 1, (0, 0))
    with pytest.raises(InputError, match="not on the grid"):
        arrival_times(np.ones((3, 3)), 1, (0, 3))


def test_the_slow_patch_is_found():
    study = Study(cardiac.simulator(cardiac.prior(40)), cardiac.observations())
    found = Reduction(cardiac.DISCREPANCY).run(study).results["reduction"]
    velocity = study.space.fields_at(found.laplace.draw().input_array)["velocity"]
    chance, slow = (velocity < cardiac.SLOW).mean("point"), cardiac.true_velocity() < cardiac.SLOW
    assert chance.where(slow).mean() > 0.5
    assert chance.where(~slow).mean() < 0.05
