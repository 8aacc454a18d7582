import numpy as np
import pytest
from scipy.integrate import solve_ivp

from discframe import DiscrepancyAssessment, Study
from discframe.examples import predator_prey
from discframe.examples.predator_prey import TRUE_INPUT, World


def at(data, times):
    return (
        data.sel(time=times, method="nearest")
        .squeeze()
        .to_dataarray()
        .transpose("time", ...)
        .values
    )


def test_the_solution_has_its_reference_values():
    expected = [(8460.230, 1245.027), (1813.696, 931.037), (1661.672, 1096.310)]
    np.testing.assert_allclose(
        at(predator_prey.simulator().run(TRUE_INPUT).outputs, [2, 5, 10]), expected, rtol=5e-6
    )


def test_the_internal_discrepancy_has_its_reference_values():
    assessment = DiscrepancyAssessment(
        predator_prey.perturbations(), inputs=TRUE_INPUT, draws=20_000, draws_alone=0
    )
    found = assessment.run(Study(predator_prey.simulator())).discrepancy.moments(TRUE_INPUT)
    mean = np.array([(-51, 1), (547, -192), (-305, -67)])
    sd = np.array([(200, 48), (1156, 821), (634, 206)])
    # The reference is rounded and good to 1% of the sd; these draws add an error of 0.7%.
    assert (np.abs(at(found.mean, [1, 3, 7]) - mean) < 0.03 * sd + 0.5).all()
    np.testing.assert_allclose(at(found.sd, [1, 3, 7]), sd, rtol=0.03)


def test_the_gillespie_world_follows_its_equations_on_average():
    def seasonal(time, state):
        factor = 1 - ((time - 5) ** 2 / 25 - 0.5) / 10
        return factor * np.array(predator_prey.lotka_volterra(time, state, **TRUE_INPUT))

    worlds = [World.gillespie(seed) for seed in range(16)]
    counts = np.array([at(world.truth, [0.5, 1, 1.5]) for world in worlds])
    exact = solve_ivp(seasonal, (0, 1.5), [1910, 710], t_eval=[0.5, 1, 1.5], rtol=1e-9).y.T
    assert (np.abs(counts.mean(axis=0) - exact) < 4 * counts.std(axis=0, ddof=1) / 4).all()
    errors = [(world.past.values - world.truth).to_dataarray().values for world in worlds]
    assert np.std(errors) == pytest.approx(50, rel=0.1)
