import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA

from discframe import (
    BayesLinearEmulator,
    ExternalDiscrepancy,
    FieldEmulator,
    InputError,
    Moments,
    ParameterSpace,
    Peak,
    Runs,
    SimulatorError,
    StochasticEmulator,
    Study,
    diagnose,
    latin_hypercube,
    sobol,
)
from discframe.testing import check_emulator
from discframe_adapters import FunctionSimulator

SPACE = ParameterSpace({"a": (0.2, 0.8), "b": (0.2, 0.8), "c": (1, 2)})
COORDS = {"y": np.linspace(0, 1, 14), "x": np.linspace(0, 1, 18)}
Y, X = np.meshgrid(*COORDS.values(), indexing="ij")
SEA = xr.DataArray(np.hypot(X - 0.9, Y - 0.9) > 0.25, COORDS) & (Y > 0)


def plume(a, b, c):
    return c * np.exp(-((X - a) ** 2 + (Y - b) ** 2) / 0.08)


def model(a, b, c):
    return {"plume": plume(a, b, c), "swell": 1e9 * np.sin(3 * a * X + b), "total": a * c}


SIMULATOR = FunctionSimulator(model, SPACE, coords=COORDS)


@pytest.fixture(scope="module")
def runs():
    return SIMULATOR.run(latin_hypercube(SPACE, 40))


@pytest.fixture(scope="module")
def fitted(runs):
    return FieldEmulator().fit(runs)


@pytest.mark.parametrize("rank", [None, 2])
def test_held_out_fields_are_covered_with_their_truncation_error(runs, rank):
    found = diagnose(FieldEmulator(rank=rank).fit(runs), SIMULATOR.run(sobol(SPACE, 128)))
    assert 0.92 < found.within(1.96) < 0.995
    assert np.median(found.to_dataset()["relative_rmse"]) < (0.7 if rank else 0.1)


def test_the_patterns_are_those_of_a_weighted_pca(runs):
    area = xr.DataArray(1 + 5 * COORDS["y"], {"y": COORDS["y"]})
    found = FieldEmulator(rank=3, weights=area).fit(runs, "plume")
    root = np.sqrt(area.values)[:, None]
    expected = PCA(3).fit((runs.outputs["plume"].values * root).reshape(40, -1))
    np.testing.assert_allclose(found.explained, expected.explained_variance_ratio_)
    patterns = (found.patterns["plume"].values * root).reshape(3, -1)
    cosines = (patterns * expected.components_).sum(axis=1) / np.linalg.norm(patterns, axis=1)
    np.testing.assert_allclose(np.abs(cosines), 1)


def test_units_change_nothing_else(runs, fitted):
    data = runs.to_dataset()
    rescaled = Runs.from_data(SPACE, data.assign(swell=data["swell"] / 2**40))
    first, second = (
        each.predict(sobol(SPACE, 4)) for each in (fitted, FieldEmulator().fit(rescaled))
    )
    xr.testing.assert_allclose(first.sd["plume"], second.sd["plume"])
    assert first.mean["plume"].dims == ("point", "y", "x")


def test_the_covariance_between_cells_explains_the_error_of_a_sum(fitted):
    test = SIMULATOR.run(sobol(SPACE, 64))
    predicted = fitted.predict(test.inputs, "plume")
    errors = (predicted.mean["plume"].values - test.outputs["plume"].values).sum(axis=(1, 2))
    ratio = np.mean(errors**2) / predicted.covariance().sum(["output", "other"]).mean()
    assert 0.2 < ratio < 2
    drawn = predicted.at(0).sample(4000)["plume"].sum(["x", "y"])
    assert drawn.var() == pytest.approx(predicted.at(0).covariance().sum().item(), rel=0.1)


@given(st.integers(0, 99), st.sampled_from([{}, {"lengths": {"x": 0.3, "y": 0.5}, "between": 0.4}]))
def test_products_with_a_covariance_equal_those_with_its_entries(fitted, seed, correlated):
    rng, points = np.random.default_rng(seed), np.arange(2)
    inputs = SPACE.from_unit(rng.random((2, 3)))
    discrepancy = ExternalDiscrepancy(0.1, 0.1, scale=2, **correlated)
    reality = discrepancy.apply(SPACE.columns(inputs), fitted.predict(inputs, ["plume", "swell"]))
    rows, columns = rng.integers(len(reality.layout), size=(2, 150))
    matrix, block = rng.normal(size=(1, 150, 3)), reality.structure.block(points, rows, columns)
    error = reality.structure.times(points, rows, columns, matrix) - block @ matrix
    assert (np.abs(error) <= 1e-9 * np.abs(block) @ np.abs(matrix) + 1e-6).all()


@pytest.mark.parametrize("how", ["masked array", "coordinate", "table"])
def test_a_mask_survives_running_storing_and_emulating(how, tmp_path):
    def coast(a, b, c):
        if how == "masked array":
            return {"plume": np.ma.masked_array(plume(a, b, c), ~SEA.values)}
        return xr.DataArray(plume(a, b, c), COORDS, name="plume").where(SEA).assign_coords(mask=SEA)

    simulator, design = FunctionSimulator(coast, SPACE, coords=COORDS), latin_hypercube(SPACE, 12)
    runs = Study(simulator, folder=tmp_path).simulate(design).runs
    again = Study(simulator, folder=tmp_path).simulate(design).runs
    np.testing.assert_array_equal(runs.output_array, again.output_array)
    runs = Runs.from_data(SPACE, runs.to_dataset().drop_vars("mask")) if how == "table" else again
    assert len(runs.layout) == SEA.sum()
    assert not runs.failed.any()
    mean = FieldEmulator(rank=2).fit(runs).predict(sobol(SPACE, 2)).mean["plume"]
    np.testing.assert_array_equal(mean[0].notnull(), SEA)


def test_masks_that_differ_are_named(runs):
    def drying(a, b, c):
        return {"plume": np.ma.masked_less(plume(a, b, c), 0.1)}

    with pytest.raises(SimulatorError, match="mask of 'plume' differs between runs"):
        FunctionSimulator(drying, SPACE, coords=COORDS).run(runs.inputs)
    data = runs.to_dataset()
    with pytest.raises(InputError, match="mask of 'plume' differs between runs"):
        Runs.from_data(SPACE, data.assign(plume=data["plume"].where(data["plume"] > 0.1)))
    series = data["plume"].isel(y=0).where((data["x"] > 0) | (data["a"] < 0.6))
    with pytest.raises(InputError, match="mask of 'plume' differs between runs"):
        Runs.from_data(SPACE, data.assign(plume=series))
    with pytest.raises(InputError, match="cannot wrap a FieldEmulator"):
        StochasticEmulator(FieldEmulator())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"emulator": BayesLinearEmulator(transform="log")}, "not about the scores"),
        ({"rank": 40}, "rank of 40 needs at least 41 runs"),
        ({"weights": xr.DataArray([1.0, 2.0], {"y": [7, 8]})}, "weights are negative or missing"),
        ({"basis": xr.Dataset({"plumes": ("component", [1.0])})}, "no output 'plumes'"),
    ],
)
def test_what_cannot_fit_is_named(runs, options, message):
    with pytest.raises(InputError, match=message):
        FieldEmulator(**options).fit(runs)


def test_a_field_of_exactly_low_rank_needs_no_more_and_a_given_basis_finds_it():
    shapes = xr.Dataset({"u": (("component", "y", "x"), [X, np.sin(5 * Y)])}, COORDS)
    simulator = FunctionSimulator(
        lambda a, b, c: {"u": a * X + b * c * np.sin(5 * Y), "still": 0 * X + 3},
        SPACE,
        coords=COORDS,
    )
    runs, test = simulator.run(latin_hypercube(SPACE, 20)), simulator.run(sobol(SPACE, 8))
    for emulator in FieldEmulator(), FieldEmulator(rank=9), FieldEmulator(basis=shapes):
        found = emulator.fit(runs)
        assert found.rank == 2
        np.testing.assert_allclose(found.predict(test.inputs).means, test.output_array, atol=5e-3)
        assert not found.predict(test.inputs, "still").variances.any()


def test_an_output_that_some_runs_lack_is_emulated_from_the_rest():
    time = np.linspace(0, 0.6, 31)
    simulator = FunctionSimulator(
        lambda a, b, c: {"y": -c * (time - a) ** 2}, SPACE, coords={"time": time}
    )
    found = FieldEmulator().fit(simulator.run(latin_hypercube(SPACE, 30)).derive(Peak("y")))
    predicted = found.predict({"a": 0.4, "b": 0.5, "c": 1.5})
    assert isinstance(predicted, Moments)
    assert predicted.mean["y_peak_time"].item() == pytest.approx(0.4, abs=1e-3)
    assert diagnose(found).within(3) > 0.95


def test_a_stochastic_fields_noise_is_not_emulator_error():
    def noisy(a, b, c, rng):
        return {"u": a * X + rng.normal(0, 0.1) * Y + rng.normal(0, 0.05, X.shape)}

    simulator = FunctionSimulator(noisy, SPACE, coords=COORDS)
    found = FieldEmulator().fit(simulator.run(SPACE.array(latin_hypercube(SPACE, 20)).repeat(5, 0)))
    predicted = found.predict(sobol(SPACE, 8))
    scatter = (predicted.variances - predicted.reducible).mean(axis=0)
    assert np.mean(scatter / (0.01 * Y**2 + 0.0025).ravel()) == pytest.approx(1, abs=0.2)


def test_it_conforms():
    check_emulator(FieldEmulator())
