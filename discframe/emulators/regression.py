"""The regression functions g of an emulator: products of inputs."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from discframe.core.arrays import Array
from discframe.core.errors import InputError, unknown
from discframe.emulators.group import Group

Term = tuple[int, ...]
"""The inputs that are multiplied: () is the constant, (0,) is x0 and (0, 0) is x0²."""


DEGREES = {"constant": 0, "linear": 1, "quadratic": 2}
"""The degree of each set of terms that has a name."""


def polynomial(inputs: Sequence[int], degree: int) -> tuple[Term, ...]:
    """Every term in ``inputs`` up to ``degree``, the constant first."""
    return tuple(
        term for order in range(degree + 1) for term in combinations_with_replacement(inputs, order)
    )


def parse(text: str, names: Sequence[str]) -> Term:
    """Read a term such as ``"1"``, ``"a"`` or ``"a*b"``."""
    if text == "1":
        return ()
    factors = [text] if text in names else [factor.strip() for factor in text.split("*")]
    for factor in factors:
        if factor not in names:
            raise InputError(f"In the term {text!r}, {unknown('input', factor, names)}")
    return tuple(map(names.index, factors))


def spell(term: Term, names: Sequence[str]) -> str:
    """The text that :func:`parse` reads as ``term``."""
    return "*".join(names[factor] for factor in term) or "1"


def evaluate(terms: Sequence[Term], points: Array, group: Group | None = None) -> Array:
    """Each term at each point, (points, terms), averaged over the point's images in ``group``."""
    if group is not None:
        mean = sum(evaluate(terms, image) for image in group.images(points)) / len(group)
        return np.where(np.abs(mean) < 1e-14, 0, mean)  # an odd term cancels, but for rounding
    basis = np.ones((len(terms), len(points)))
    for row, term in zip(basis, terms, strict=True):
        for factor in term:
            row *= points[:, factor]
    return basis.T


def independent(
    terms: Sequence[Term], points: Array, most: int, group: Group | None = None
) -> tuple[Term, ...]:
    """The first ``most`` terms that these points can tell apart from the terms before them."""
    if len(terms) == 1 and not terms[0]:
        return ((),)[:most]
    kept: list[Term] = []
    directions = np.empty((len(terms), len(points)))
    for term, column in zip(terms, evaluate(terms, points, group).T, strict=True):
        earlier = directions[: len(kept)]
        residual = column - (earlier @ column) @ earlier
        if len(kept) < most and (square := residual @ residual) > 1e-12 * (column @ column):
            directions[len(kept)] = residual / square**0.5
            kept.append(term)
    return tuple(kept)
