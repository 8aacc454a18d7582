import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from discframe import (
    FieldParameter,
    InputError,
    ParameterSpace,
    Runs,
    Study,
    latin_hypercube,
    sobol,
)

AXIS = np.linspace(0, 1, 9)
SQUARE = {"x": AXIS, "y": AXIS}
LENGTHS = {"x": 0.4, "y": 0.4}
WELLS = {"well": dict(zip("xy", np.random.default_rng(0).random((2, 60)), strict=True))}
CASES = {
    "grid": {"coords": SQUARE},
    "scattered": {"coords": WELLS},
    "weighted": {"coords": SQUARE, "weights": xr.DataArray(1 + AXIS, {"y": AXIS})},
    "uneven sd": {"coords": SQUARE, "sd": 1 + np.add.outer(AXIS, AXIS)},
    "constant in depth": {"coords": {"x": AXIS[:5], "depth": [0, 1, 2], "y": AXIS[:4]}},
}


def rough(**options):
    return FieldParameter(**{"lengths": LENGTHS, "sd": 2.0, "smoothness": 0.5, **options})


def flat(field, values):
    values = values if isinstance(values, xr.DataArray) else np.asarray(values)
    return (field.grid + values).values.ravel()


def covariance(field):
    x, y = (flat(field, field.grid[name]) for name in "xy")
    lags = np.abs(x[:, None] - x) + np.abs(y[:, None] - y)
    sd = flat(field, field.sd)
    return np.outer(sd, sd) * np.exp(-lags / 0.4)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_all_the_modes_rebuild_the_covariance(case):
    field = rough(**case, explained=1)
    np.testing.assert_allclose(field.modes @ field.modes.T, covariance(field), atol=1e-9)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_rank_is_the_fewest_leading_eigenvalues_that_hold_the_share(case):
    field = rough(**case, explained=0.7)
    weights = flat(field, case.get("weights", 1))
    roots = np.sqrt(weights / weights.mean())
    exact = np.linalg.eigvalsh(np.outer(roots, roots) * covariance(field))[::-1]
    np.testing.assert_allclose(field.eigenvalues, exact[: len(field)])
    assert exact[: len(field) - 1].sum() / exact.sum() < 0.7 <= field.share


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
@pytest.mark.parametrize("turned", [False, True])
def test_field_and_remainder_have_the_full_covariance(case, turned):
    field, rng = rough(**case, rank=6), np.random.default_rng(1)
    field = field.rotated(stats.ortho_group.rvs(6, random_state=2)[:, :2]) if turned else field
    draws = field.values(rng.normal(size=(20_000, len(field)))) + field.remainder(20_000, rng)
    exact = covariance(field)
    error = np.sqrt((np.outer(exact.diagonal(), exact.diagonal()) + exact**2) / 20_000)
    assert np.abs((np.cov(draws.reshape(20_000, -1).T) - exact) / error).max() < 5


def test_pivots_on_many_locations_find_the_grids_own_eigenvalues():
    axis = np.linspace(0, 1, 60)
    options = {"lengths": LENGTHS, "smoothness": 1.5, "rank": 20}
    exact = FieldParameter({"x": axis, "y": axis}, **options)
    nudged = FieldParameter({"x": axis, "y": axis}, weights=1 + 1e-9 * np.eye(60), **options)
    np.testing.assert_allclose(nudged.eigenvalues, exact.eigenvalues, rtol=0.01)


@pytest.mark.parametrize("weights", [None, 1 + np.eye(9)], ids=["product", "pivots"])
def test_modes_do_not_depend_on_how_lapack_signs_or_rotates_them(monkeypatch, weights):
    weights = None if weights is None else weights + weights[::-1]  # symmetric, so modes tie
    field = rough(coords=SQUARE, rank=12, weights=weights)
    assert field.eigenvalues[1] == pytest.approx(field.eigenvalues[2])
    eigh, rng = np.linalg.eigh, np.random.default_rng(0)

    def elsewhere(matrix):
        noise = rng.normal(0, 1e-14, matrix.shape)
        values, vectors = eigh(matrix + noise + noise.T)
        return values, vectors * rng.choice([-1, 1], len(values))

    monkeypatch.setattr(np.linalg, "eigh", elsewhere)
    again = rough(coords=SQUARE, rank=12, weights=weights)
    np.testing.assert_allclose(again.modes, field.modes, atol=1e-8)
    assert again == field


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.sampled_from(list(CASES)), st.integers(1, 8), st.booleans(), st.integers(0, 99))
def test_projecting_a_field_gives_back_its_coefficients(case, rank, log, seed):
    field = rough(**CASES[case], rank=rank, log=log, mean=-3)
    coefficients = np.random.default_rng(seed).normal(size=(3, rank))
    made = field.field(coefficients)
    np.testing.assert_allclose(field.project(made.T), coefficients, atol=1e-9)
    direction = np.full((rank, 1), rank**-0.5)
    projected = field.rotated(direction).project(made[0].values)
    np.testing.assert_allclose(projected, coefficients[0] @ direction, atol=1e-9)


def test_a_rotation_of_a_rotation_is_their_product():
    field = rough(coords=SQUARE, rank=5)
    first, second = stats.ortho_group.rvs(5, random_state=0)[:, :3], np.eye(3)[:, [2, 0]]
    twice = field.rotated(first).rotated(second)
    np.testing.assert_allclose(twice.modes, field.modes @ first @ second)
    assert twice != field.rotated(first[:, :2])


@pytest.mark.parametrize("design", [latin_hypercube, sobol])
def test_designs_follow_the_prior_while_emulators_see_the_coefficients(design):
    space = ParameterSpace({"k": rough(coords=SQUARE, rank=3, log=True), "rate": (0, 1)})
    assert space.names == ("k_1", "k_2", "k_3", "rate")
    points = design(space, 64)
    assert stats.kstest(points["k_2"], "norm").statistic < 1.01 / 64
    assert stats.kstest(points["rate"], "uniform").statistic < 1.01 / 64
    np.testing.assert_allclose(space.to_unit(space.array(points))[:, 0], points["k_1"] / 8 + 0.5)
    fields = ParameterSpace(space.parameters).fields_at(points)["k"]
    assert fields.dims == ("point", "x", "y")
    z = space.array(points)[:, :3] @ space.fields["k"].modes.T
    np.testing.assert_allclose(np.log(fields).values.reshape(64, -1), z)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: rough(coords=SQUARE, rank=82), "at most 81 modes"),
        (lambda: rough(coords=[1, 2]), "coords must be"),
        (lambda: rough(coords={"x": AXIS}), "no coordinate 'y'"),
        (lambda: rough(coords=SQUARE, explained=95), "share up to 1"),
        (lambda: rough(coords=SQUARE, sd=-1), "negative"),
        (lambda: rough(coords=SQUARE, weights=0), "no location"),
        (lambda: rough(coords=SQUARE, mean=np.nan), "mean is missing"),
        (lambda: rough(coords=SQUARE, weights=[1, 2]), "weights must be numbers that fit"),
        (lambda: rough(coords={"x": np.arange(99), "y": np.arange(99)}), "Give a rank"),
        (lambda: rough(coords=SQUARE, rank=2).rotated([[1], [1]]), "orthonormal"),
        (lambda: rough(coords=SQUARE, rank=2).field([1]), "Expected 2 coefficients"),
        (lambda: rough(coords=SQUARE, log=True).project(np.zeros((9, 9))), "above zero"),
        (lambda: ParameterSpace({"k": rough(coords=SQUARE), "k_1": (0, 1)}), "names both"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_runs_of_another_field_of_the_same_rank_are_refused():
    def runs_of(sd):
        space = ParameterSpace({"k": rough(coords=SQUARE, sd=sd, rank=2)})
        return Runs.from_data(space, {"k_1": [0.0, sd], "k_2": [1.0, 0.5], "y": [1.0, 2.0]})

    runs, twin, other = runs_of(2.0), runs_of(2.0), runs_of(3.0)
    for mix in (
        lambda: runs.within(other.space),
        lambda: Runs.join([runs, other]),
        lambda: Study(space=other.space, runs=runs),
        lambda: Study(runs=other).including(runs),
    ):
        with pytest.raises(InputError, match="another FieldParameter for k"):
            mix()
    # A folder's runs have plain ranges, and are told apart by the simulator's fingerprint.
    plain = runs.within(ParameterSpace(dict.fromkeys(runs.space, (-4, 4))))
    assert len(Runs.join([runs, twin, plain.within(runs.space)])) == 6
