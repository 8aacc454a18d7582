import numpy as np
import pytest

from discframe.examples import carbon
from discframe.examples.carbon import CONDUCTIVITY, SATURATION, SIDE, Faces

LAYERS = np.exp(np.random.default_rng(0).normal(0, 2, 12))


def centres(cells):
    return (np.arange(cells) + 0.5) * SIDE / cells


def test_layers_along_the_flow_each_carry_their_own_share():
    stream = carbon.aquifer(np.tile(LAYERS[:, None], 12), head=2)["stream_function"]
    each = CONDUCTIVITY * LAYERS * 2 / 12
    np.testing.assert_allclose(stream, np.tile((each.cumsum() - each / 2)[:, None], 12))


def test_layers_across_the_flow_act_as_their_harmonic_mean():
    discharge = carbon.flow(np.tile(LAYERS, (12, 1)), head=2)
    np.testing.assert_allclose(discharge.right.sum(axis=0), CONDUCTIVITY * 2 / (1 / LAYERS).mean())


@pytest.mark.parametrize("speed", [0.0, 0.2])
def test_a_sinking_column_converges_to_the_exact_profile_at_second_order(speed):
    # D C'' - u C' - r C = 0 in depth, with C saturated at the top and C' = 0 at the bottom.
    roots = np.roots([3.0, -speed, -0.004])
    sizes = np.linalg.solve([[1, 1], roots * np.exp(roots * SIDE)], [SATURATION, 0])
    errors = []
    for cells in (20, 40, 80):
        sinking = Faces(np.full((cells + 1, 2), -speed * SIDE / cells), np.zeros((cells, 3)))
        found, flux = carbon.transport(sinking, dispersion=3.0, decay=0.004)
        exact = np.exp(np.outer(SIDE - centres(cells), roots)) @ sizes
        uptake = -flux.up[-1, 0] * cells / SIDE - (speed * SATURATION - 3.0 * roots @ sizes)
        errors.append([np.abs(found[:, 0] - exact).max(), abs(uptake)])
    np.testing.assert_allclose(np.log2(np.divide(errors[:-1], errors[1:])), 2, atol=0.2)


def test_uniform_flow_matches_the_series_solution_in_two_dimensions():
    speed, dispersion, decay, cells = CONDUCTIVITY * 0.1 / SIDE, 3.0, 0.001, 60
    z, x = centres(cells)[:, None], centres(cells)
    # The still profile, less cosines in z that meet the conditions at the inlet and the outlet.
    rate = np.sqrt(decay / dispersion)
    exact = np.cosh(rate * z) / np.cosh(rate * SIDE) + 0 * x
    for number in range(400):
        wave = (number + 0.5) * np.pi / SIDE
        share = 2 / SIDE * (-1) ** number * wave / (wave**2 + rate**2)
        fall, rise = np.sort(np.roots([dispersion, -speed, -decay - dispersion * wave**2]))
        inlet = [speed - dispersion * fall, (speed - dispersion * rise) * np.exp(-rise * SIDE)]
        near, far = np.linalg.solve([inlet, [fall * np.exp(fall * SIDE), rise]], [speed * share, 0])
        exact -= np.cos(wave * z) * (near * np.exp(fall * x) + far * np.exp(rise * (x - SIDE)))
    found = carbon.aquifer(np.ones((cells, cells)), 0.1, dispersion, decay)["concentration"]
    assert np.abs(found / SATURATION - exact).mean() < 2e-4


def test_flow_through_a_smooth_field_converges_at_second_order():
    def total(cells):
        z, x = centres(cells)[:, None] / SIDE, centres(cells) / SIDE
        return carbon.flow(np.exp(np.cos(np.pi * z) * np.cos(2 * np.pi * x)), 1).right[:, 0].sum()

    steps = np.diff([total(cells) for cells in (16, 32, 64)])
    assert np.log2(steps[0] / steps[1]) == pytest.approx(2, abs=0.1)


def test_water_and_carbon_are_conserved_however_rough_the_rock_and_fast_the_flow():
    discharge = carbon.flow(np.exp(np.random.default_rng(1).normal(0, 2, (20, 20))), head=20)
    concentration, flux = carbon.transport(discharge, dispersion=3.0, decay=0.001)
    np.testing.assert_allclose(np.diff(discharge.up, axis=0), -np.diff(discharge.right), atol=1e-7)
    reacted = 0.001 * concentration.sum() * (SIDE / 20) ** 2
    assert -flux.up[-1].sum() == pytest.approx(flux.right[:, -1].sum() + reacted)
    assert 0 <= concentration.min() <= concentration.max() <= SATURATION


def test_the_design_runs():
    simulator = carbon.simulator(cells=8, rank=4)
    design = carbon.design(simulator.space)
    assert dict(design.sizes) == {"point": 118}
    outputs = simulator.run(design.isel(point=[0, 1])).outputs
    assert outputs["concentration"].shape == outputs["stream_function"].shape == (2, 8, 8)
    assert (outputs["surface_flux"] > 0).all()
