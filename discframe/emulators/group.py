"""A finite group of permutations and reflections of the inputs, and the kernel summed over it."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Self

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array, Index
from discframe.core.errors import InputError, listing, unknown
from discframe.core.space import ParameterSpace
from discframe.emulators.correlation import CorrelationFunction, squared_distances

MOST_ELEMENTS = 720

_GRID = 2.0**-40  # coarse enough to absorb the rounding in a reflection

# For each input, the position from one of the input that replaces it; negative if reflected.
_Element = tuple[int, ...]


@frozen(eq=False)
class Group:
    """Maps of points centred on zero, x -> signs * x[orders], the identity first.

    Attributes:
        orders: (elements, inputs).
        signs: (elements, inputs), each 1 or -1.
    """

    orders: Index
    signs: Array

    @classmethod
    def generated(cls, symmetries: Sequence[Mapping[str, str]], space: ParameterSpace) -> Self:
        """Every composition of ``symmetries``, each of which must map the ranges to themselves."""
        generators = [_read(symmetry, space) for symmetry in symmetries]
        elements = [tuple(range(1, len(space) + 1))]
        for element in elements:  # which grows until it is closed
            for generator in generators:
                product = tuple(
                    element[at - 1] if at > 0 else -element[-at - 1] for at in generator
                )
                if product not in elements:
                    elements.append(product)
            if len(elements) > MOST_ELEMENTS:
                raise InputError(
                    f"These symmetries make a group of over {MOST_ELEMENTS} elements. Give fewer."
                )
        return cls(np.abs(elements) - 1, np.sign(elements).astype(float))

    def __len__(self) -> int:
        return len(self.orders)

    def images(self, points: Array) -> Array:
        """Where each element takes points centred on zero, (elements, points, inputs)."""
        return np.asarray((points[:, self.orders] * self.signs).swapaxes(0, 1))

    def unit_images(self, inputs: Array) -> Array:
        """The same for points in the unit cube."""
        return self.images(inputs - 0.5) + 0.5

    def representatives(self, inputs: Array) -> Array:
        """For each point in the unit cube, the one image that stands for all of them."""
        centred = np.rint((inputs - 0.5) / _GRID) * _GRID
        best, rows = centred.copy(), np.arange(len(inputs))
        for order, signs in zip(self.orders[1:], self.signs[1:], strict=True):
            image = centred[:, order] * signs
            first = (image != best).argmax(axis=1)
            later = image[rows, first] > best[rows, first]
            best[later] = image[later]
        return best + 0.5

    @cached_property
    def ties(self) -> Array:
        """The matrix that averages over inputs that change places, which must share a length."""
        return np.asarray(np.eye(self.orders.shape[1])[self.orders].mean(axis=0))

    def between(self, correlation: CorrelationFunction, points: Array, others: Array) -> Array:
        """k(x, x') = mean over g of corr(x, g x'), for inputs already divided by their lengths."""
        total = sum(correlation.between(points, image) for image in self.images(others))
        return np.asarray(total / len(self))

    def own(self, correlation: CorrelationFunction, points: Array) -> Array:
        """k(x, x), which is greatest on the mirror planes."""
        return np.asarray(correlation(((self.images(points) - points) ** 2).sum(2)).mean(axis=0))

    def with_slopes(self, correlation: CorrelationFunction, points: Array) -> tuple[Array, Array]:
        """The kernel between ``points``, and each element's slope, (elements, points, points)."""
        squared = np.stack([squared_distances(points, image) for image in self.images(points)])
        values, slopes = correlation.with_slope(squared)
        return values.mean(axis=0), slopes

    def derivatives(
        self, points: Array, slopes: Array, precision: Array, solved: Array
    ) -> tuple[Array, Array]:
        """tr(P D) and D a, for the kernel's derivative D in each log of 1 / length².

        Args:
            points: (runs, inputs), divided by their lengths.
            slopes: From :meth:`with_slopes`.
            precision: The lower triangle of P.
            solved: a, (runs,).
        """
        whole = np.tril(precision) + np.tril(precision, -1).T

        def against_gaps(matrix: Array, image: Array) -> Array:
            own = points**2 * matrix.sum(axis=1, keepdims=True)
            return np.asarray(2 * points * (matrix @ image) - own - matrix @ image**2)

        pairs = list(zip(slopes, self.images(points), strict=True))
        traces = np.mean([against_gaps(slope * whole, image) for slope, image in pairs], axis=0)
        moves = np.mean([against_gaps(slope * solved, image) for slope, image in pairs], axis=0)
        return traces.sum(axis=0) @ self.ties, moves @ self.ties


def _read(symmetry: Mapping[str, str], space: ParameterSpace) -> _Element:
    element = list(range(1, len(space) + 1))
    for name, text in symmetry.items():
        mirrored = re.fullmatch(r"mirror\((.+)\)", text)
        if text in space.names:
            source = text
        else:
            source = mirrored[1] if mirrored else text.removeprefix("-")
        for each in (name, source):
            if each not in space.names:
                raise InputError(
                    f"In the symmetry {symmetry}, {unknown('input', each, space.names)}"
                )
        here, there = space[name], space[source]
        negated = source != text and not mirrored
        ends = (-there.upper, -there.lower) if negated else (there.lower, there.upper)
        alike = here.scale == there.scale and here.integer == there.integer
        if (here.lower, here.upper) != ends or not alike:
            hint = f" To reflect about the middle of a range, write 'mirror({source})'."
            raise InputError(
                f"The symmetry {symmetry} puts {text}, which spans ({ends[0]:g}, {ends[1]:g}), in "
                f"place of {name}, which spans ({here.lower:g}, {here.upper:g}). They need the "
                f"same range, scale and type.{hint if negated else ''}"
            )
        sign = 1 if source == text else -1
        element[space.names.index(name)] = sign * (space.names.index(source) + 1)
    if lost := [name for at, name in enumerate(space, 1) if at not in np.abs(element)]:
        raise InputError(
            f"The symmetry {symmetry} loses {listing(lost)}. Give every input that changes, "
            "as in {'a': 'b', 'b': 'a'}."
        )
    return tuple(element)
