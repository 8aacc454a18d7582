"""Comparisons that do not depend on units."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, divide
from discframe.testing.problems import Problems

ROUNDING = 1e-6


def snapshot(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of the settings that are data, by which a change to them can be seen."""
    return {
        name: value.copy() if hasattr(value, "copy") else value for name, value in settings.items()
    }


def same(first: Any, second: Any) -> bool:
    """Whether plain data is exactly equal. Other objects count as equal if their types are."""
    if isinstance(first, xr.Dataset | xr.DataArray | pd.DataFrame | pd.Series):
        return bool(first.equals(second))
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(same(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    if isinstance(first, np.ndarray | np.generic | Number | str):
        floats = np.asarray(first).dtype.kind == np.asarray(second).dtype.kind == "f"
        return np.array_equal(np.asarray(first), second, equal_nan=floats)
    return type(first) is type(second)


def close(first: ArrayLike, second: ArrayLike, slack: float | Array = 0.0) -> bool:
    """Whether numbers are equal but for rounding, and for ``slack`` in their own units."""
    return bool(np.isclose(first, second, ROUNDING, slack, equal_nan=True).all())


def check_covariance(problems: Problems, matrix: Array, variances: Array, slack: float = 0) -> None:
    """Check a covariance against its variances, allowing an error of ``slack`` in each entry."""
    problems.require(
        close(np.diag(matrix), variances, slack),
        "Its covariance is at odds with its variance. The diagonal must equal the variance: "
        "look for a scale, a nugget or a noise that is in only one of them.",
    )
    sd = np.sqrt(np.abs(np.diag(matrix)) + slack / ROUNDING)
    scaled = divide(matrix, np.outer(sd, sd))
    problems.require(
        np.isfinite(scaled).all()
        and close(scaled, scaled.T, ROUNDING)
        and np.linalg.eigvalsh(scaled).min() > -ROUNDING * len(sd),
        "Its covariance is not symmetric and positive semi-definite, so some sums would have a "
        "negative variance. Build it from a valid correlation function, or as A @ A.T.",
    )
