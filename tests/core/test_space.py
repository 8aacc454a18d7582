import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist
from scipy.stats import qmc

from discframe import InputError, Parameter, ParameterSpace, latin_hypercube, sobol


@pytest.mark.parametrize(
    ("given_range", "cause"),
    [
        ((2, 1), "reversed"),
        ((0, np.inf), "finite"),
        ((0, np.nan), "finite"),
        ((0, 1, "log"), "above zero"),
        ((0, 1, "cubic"), "scale"),
        ((0.5, 2, "linear", True), "whole numbers"),
        (3.0, "lower, upper"),
        (("a", "b"), "lower, upper"),
        ((0, 1, "linear", False, stats.uniform(5, 1)), "no probability"),
        ((0, 1, "linear", False, "normal"), "scipy.stats"),
    ],
)
def test_a_bad_range_names_its_input_and_cause(given_range, cause):
    with pytest.raises(InputError, match=f"'rate'.*{cause}"):
        ParameterSpace({"fine": (0, 1), "rate": given_range})


@given(st.floats(1e-12, 1e6), st.floats(1.01, 1e8), st.sampled_from(["linear", "log"]))
def test_the_unit_cube_maps_there_and_back(lower, ratio, scale):
    parameter, unit = Parameter(lower, lower * ratio, scale), np.linspace(0, 1, 11)
    values = parameter.from_unit(unit)
    assert parameter.lower <= values.min() <= values.max() <= parameter.upper
    np.testing.assert_allclose(parameter.to_unit(values), unit, atol=1e-9)


def test_integers_are_whole_and_equally_likely_at_the_ends():
    design = latin_hypercube(ParameterSpace({"n": Parameter(218, 221, integer=True)}), 40)
    assert design["n"].dtype.kind == "i"
    assert design["n"].to_series().value_counts().to_dict() == dict.fromkeys(range(218, 222), 10)


def test_points_are_read_by_name():
    space = ParameterSpace({"a": (0, 1), "b": (0, 1)})
    table = pd.DataFrame({"extra": [9, 9], "b": [3, 4], "a": [1, 2]})
    for points in (table, table.to_xarray(), table.to_dict("list")):
        np.testing.assert_array_equal(space.array(points), [[1, 3], [2, 4]])
    with pytest.raises(InputError, match="lack the inputs b"):
        space.array({"a": [1]})
    with pytest.raises(InputError, match="'b' has a missing"):
        space.array({"a": [1], "b": [np.nan]})
    with pytest.raises(InputError, match="one value a point"):
        space.array({"a": [1, 2], "b": [1, 2, 3]})


@pytest.mark.parametrize("scale", ["linear", "log"])
def test_a_prior_is_truncated_to_the_range(scale):
    parameter = Parameter(1, 3, scale, prior=stats.norm(1.5, 1))
    quantiles = np.linspace(0, 1, 11)
    np.testing.assert_allclose(
        parameter.prior_quantile(quantiles), stats.truncnorm(-0.5, 1.5, 1.5, 1).ppf(quantiles)
    )


def test_an_integer_takes_a_discrete_prior():
    values = Parameter(1, 3, integer=True, prior=stats.poisson(2)).prior_quantile(
        np.linspace(0, 1, 10_000)
    )
    mass = stats.poisson(2).pmf([1, 2, 3])
    np.testing.assert_allclose(
        np.bincount(values.astype(int))[1:] / 10_000, mass / mass.sum(), atol=1e-3
    )


@given(st.integers(1, 40), st.integers(1, 5), st.integers(0, 99))
def test_a_latin_hypercube_has_one_point_in_each_slice(count, inputs, seed):
    space = ParameterSpace({f"x{i}": Parameter(1, 1000, "log") for i in range(inputs)})
    unit = space.to_unit(space.array(latin_hypercube(space, count, seed)))
    assert (np.sort((unit * count).astype(int), axis=0) == np.arange(count)[:, None]).all()


@pytest.mark.parametrize(("count", "inputs"), [(30, 3), (90, 9), (750, 3)])
def test_maximin_beats_the_best_of_a_hundred_random_hypercubes(count, inputs):
    space = ParameterSpace({f"x{i}": (0, 1) for i in range(inputs)})
    best = max(
        pdist(qmc.LatinHypercube(inputs, rng=seed).random(count)).min() for seed in range(100)
    )
    assert pdist(space.array(latin_hypercube(space, count))).min() > 1.1 * best


def test_sobol_is_scipys_sequence_on_the_ranges():
    space = ParameterSpace({"a": (2, 4), "b": (5, 5)})
    design = sobol(space, 10, seed=3)
    np.testing.assert_allclose(design["a"], 2 + 2 * qmc.Sobol(2, rng=3).random(16)[:10, 0])
    assert (design["b"] == 5).all()
