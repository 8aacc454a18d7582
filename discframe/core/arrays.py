"""Array types, and the few array idioms that every layer uses."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Index = NDArray[np.intp]
Mask = NDArray[np.bool_]

WORKING_VALUES = 2**22
"""How many numbers one step of a chunked loop works on (32 MB)."""


def chunks(count: int, size: int) -> Iterator[slice]:
    """Slices of at most ``size`` that cover ``range(count)``."""
    size = max(size, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def divide(numerator: ArrayLike, denominator: ArrayLike) -> Array:
    """The ratio, with 0 / 0 = 0 and x / 0 = ±inf."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.where(np.equal(numerator, 0), 0.0, np.divide(numerator, denominator))


def group_rows(rows: Array) -> tuple[Array, Index]:
    """The distinct rows in order of first appearance, and which of them each row equals."""
    _, first, group = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    return rows[np.sort(first)], np.argsort(np.argsort(first))[group]


def new_rows(rows: Array, known: Array) -> Array:
    """The distinct ``rows`` that are not among the ``known`` ones, in order of first appearance."""
    return group_rows(np.vstack([known, rows]))[0][len(group_rows(known)[0]) :]


def split_rows(group: Index) -> list[Index]:
    """The rows in each group, given each row's group as :func:`group_rows` numbers them."""
    return np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
