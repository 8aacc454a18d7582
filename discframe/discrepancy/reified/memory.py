"""Keeping what was worked out for the sets of outputs that were last asked about."""

from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

from attrs import field, frozen

from discframe.core.layout import Layout

T = TypeVar("T")

_MOST_KEPT = 128


@frozen
class _Asked:
    key: tuple[bytes, bytes]
    layout: Layout = field(eq=False)


def by_layout(work: Callable[[Layout], T]) -> Callable[[Layout], T]:
    """``work``, done once for each set of outputs: a sampler asks thousands of times."""
    kept = lru_cache(_MOST_KEPT)(lambda asked: work(asked.layout))
    return lambda layout: kept(_Asked((layout.grid.key, layout.cells.tobytes()), layout))
