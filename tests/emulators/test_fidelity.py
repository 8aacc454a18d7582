import numpy as np
import pytest

from discframe import (
    BayesLinearEmulator,
    InputError,
    MultiFidelityEmulator,
    ParameterSpace,
    Runs,
    SymmetricEmulator,
    diagnose,
    latin_hypercube,
)
from discframe.testing import check_emulator

SPACE = ParameterSpace({"a": (0, 1), "b": (0, 1)})


def coarse(a, b):
    return np.sin(7 * a) * np.sin(7 * b)


def fine(a, b):
    return 1.8 * coarse(a, b) + np.exp(a * b) / 2


def runs_of(function, count, seed=0):
    a, b = SPACE.array(latin_hypercube(SPACE, count, seed)).T
    return Runs.from_data(SPACE, {"a": a, "b": b, "y": function(a, b)})


COARSE, TEST = runs_of(coarse, 60, 100), runs_of(fine, 150, 101)


def judged(emulator, count=12, designs=4):
    found = [diagnose(emulator.fit(runs_of(fine, count, seed)), TEST) for seed in range(designs)]
    return np.mean([[np.abs(each.error_array).mean(), each.within(2)] for each in found], axis=0)


def test_conforms():
    check_emulator(MultiFidelityEmulator(COARSE), runs_of(fine, 12))


def test_equals_conditioning_on_both_levels_at_once():
    """Dense cokriging with the same estimates, and a vague prior for a and for rho's mean."""
    runs, cheap = runs_of(fine, 12), runs_of(coarse, 40, 100)
    inner = BayesLinearEmulator("constant", transform="none", calibrate=False)
    adjusted = MultiFidelityEmulator(cheap, emulator=inner).fit(runs).surfaces()[0].adjusted
    points = np.vstack([cheap.input_array, runs.input_array, TEST.input_array[:5]])

    def prior(beliefs, box):
        scaled = box(points) * beliefs.inverse_lengths
        own = beliefs.correlation.between(scaled, scaled) + beliefs.nugget * np.eye(len(points))
        return beliefs.variance * own

    def conditioned(mean, covariance, values):
        seen, rest = slice(len(values)), slice(len(values), None)
        gain = np.linalg.solve(covariance[seen, seen], covariance[seen, rest]).T
        return mean[rest] + gain @ (values - mean[seen]), covariance[
            rest, rest
        ] - gain @ covariance[seen, rest]

    vague, level = 1e5, adjusted.coarse
    first = level.warp.unit**2 * prior(level.adjusted.beliefs, level.box) + vague
    mean, error = conditioned(np.zeros(len(points)), first, cheap.output_array[:, 0])
    second = prior(adjusted.residual, adjusted.box)[40:, 40:] + adjusted.squared_scale * error
    second += vague * (1 + np.outer(mean, mean))
    mean, covariance = conditioned(0 * mean, second, runs.output_array[:, 0])
    test = points[-5:]
    np.testing.assert_allclose(adjusted.predict(test)[0], mean, atol=1e-4)
    np.testing.assert_allclose(adjusted.predict(test)[1], covariance.diagonal(), rtol=1e-3)
    np.testing.assert_allclose(adjusted.covariance(test, test), covariance, atol=1e-5)


def test_coarse_runs_cut_the_error_and_the_variance_stays_honest():
    (error, within), (alone, _) = (
        judged(MultiFidelityEmulator(COARSE)),
        judged(BayesLinearEmulator()),
    )
    assert error < alone / 5
    assert within > 0.9
    fitted = MultiFidelityEmulator(COARSE).fit(runs := runs_of(fine, 12))
    mean, sd = fitted.surfaces()[0].scale
    assert abs(mean - 1.8) < 3 * sd < 0.5
    np.testing.assert_allclose(fitted.predict(runs.inputs).means, runs.output_array, atol=1e-5)
    assert np.abs(diagnose(fitted).error_array).mean() > error / 3  # they are truly held out


@pytest.mark.parametrize("useless", [lambda a, b: np.cos(11 * a - 5 * b**2), lambda a, b: 0 * a])
def test_a_useless_coarse_model_does_little_harm(useless):
    error, within = judged(MultiFidelityEmulator(runs_of(useless, 60, 100)), 25)
    assert error < 1.15 * judged(BayesLinearEmulator(), 25)[0]
    assert within > 0.9


def test_a_third_level_helps():
    middle = runs_of(lambda a, b: 1.3 * coarse(a, b) + a * b / 2, 16, 50)
    two = MultiFidelityEmulator(middle)
    three = MultiFidelityEmulator(middle, emulator=MultiFidelityEmulator(COARSE))
    assert judged(three, 8, 2)[0] < judged(two, 8, 2)[0] / 3


def test_both_levels_keep_a_symmetry():
    symmetric = SymmetricEmulator([{"a": "b", "b": "a"}])
    fitted = MultiFidelityEmulator(COARSE, emulator=symmetric).fit(runs_of(fine, 12))
    assert fitted.surfaces()[0].scale[0] == pytest.approx(1.8, rel=0.05)
    here, there = (fitted.predict(TEST.input_array[:, order]).means for order in ([0, 1], [1, 0]))
    np.testing.assert_allclose(here, there, atol=1e-7)


def test_inputs_and_outputs_are_matched_by_name():
    a, b = COARSE.input_array.T
    other = ParameterSpace({"b": (-1, 2), "a": (0, 3)})
    shuffled = Runs.from_data(other, {"a": a, "b": b, "extra": a, "y": coarse(a, b)})
    table = runs_of(fine, 12).to_dataset()
    runs = Runs.from_data(SPACE, table.assign(only_fine=np.sin(table.a)))
    ours, usual = (MultiFidelityEmulator(each).fit(runs) for each in (shuffled, COARSE))
    np.testing.assert_allclose(ours.predict(TEST.inputs).means, usual.predict(TEST.inputs).means)
    assert not ours.failures
    with pytest.raises(InputError, match="none of the outputs"):
        MultiFidelityEmulator(Runs.from_data(SPACE, {"a": a, "b": b, "z": a})).fit(runs)
    with pytest.raises(InputError, match="have the inputs a, but"):
        MultiFidelityEmulator(Runs.from_data(ParameterSpace({"a": (0, 1)}), {"a": a, "y": a})).fit(
            runs
        )
