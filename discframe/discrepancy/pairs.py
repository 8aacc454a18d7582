"""A correlation matrix given by name: pair by pair, or whole."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import xarray as xr
from attrs import frozen

from discframe.core.arrays import Array, Index
from discframe.core.correlation import LowRankCorrelation
from discframe.core.errors import InputError, unknown

Pairs = float | Mapping[str, Mapping[str, float]] | xr.DataArray
"""One correlation for every pair; or ``{"prey": {"predator": -0.5}}``; or a labelled matrix."""

MOST_NAMES = 3000


@frozen(eq=False)
class Named:
    """A valid correlation ``matrix`` = F F' among ``names``, given as the argument ``what``."""

    names: tuple[str, ...]
    matrix: Array
    factor: Array
    what: str

    @classmethod
    def of(cls, given: Any, what: str) -> "Named":
        """Check and factorise. A pair that is left out has no correlation."""
        try:
            names, matrix = _whole(given) if isinstance(given, xr.DataArray) else _paired(given)
            if not np.isfinite(matrix).all() or not np.allclose(matrix.diagonal(), 1):
                raise InputError("It must be finite, with ones on its diagonal.")
            return cls(names, matrix, LowRankCorrelation.from_matrix(matrix).factor, what)
        except InputError as error:
            raise InputError(f"The discrepancy's {what} cannot be right. {error}") from None

    def among(self, known: Sequence[str], kind: str) -> Index:
        """Where each name is among the ``known`` ones."""
        places = {name: at for at, name in enumerate(known)}
        for name in self.names:
            if name not in places:
                raise InputError(f"In the discrepancy's {self.what}, {unknown(kind, name, known)}")
        return np.array([places[name] for name in self.names])


def _require_few(names: tuple[str, ...]) -> None:
    if not 0 < len(names) <= MOST_NAMES:
        raise InputError(
            f"It has {len(names):,} names, and takes 1 to {MOST_NAMES:,}. For more, give lengths."
        )


def _whole(given: xr.DataArray) -> tuple[tuple[str, ...], Array]:
    sides = [tuple(map(str, given.indexes.get(dim, ()))) for dim in given.dims]
    if len(sides) != 2 or sorted(sides[0]) != sorted(set(sides[1])):
        raise InputError("It needs two dimensions that have the same labels, each once.")
    _require_few(sides[0])
    columns = {name: at for at, name in enumerate(sides[1])}
    return sides[0], given.values.astype(float)[:, [columns[name] for name in sides[0]]]


def _paired(given: Any) -> tuple[tuple[str, ...], Array]:
    if not isinstance(given, Mapping) or not all(
        isinstance(row, Mapping) and all(isinstance(each, Real) for each in row.values())
        for row in given.values()
    ):
        raise InputError("Give a number, pairs such as {'a': {'b': 0.5}}, or a labelled DataArray.")
    names = tuple(dict.fromkeys(name for first, row in given.items() for name in (first, *row)))
    _require_few(names)
    at, matrix = {name: number for number, name in enumerate(names)}, np.eye(len(names))
    for first, row in given.items():
        for second, value in row.items():
            matrix[at[first], at[second]] = value
            matrix[at[second], at[first]] = given.get(second, {}).get(first, value)
    return names, matrix
