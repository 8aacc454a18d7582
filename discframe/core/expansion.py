"""The leading Karhunen-Loève modes of a covariance, found without forming its matrix."""

from functools import reduce
from math import prod
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from discframe.core.arrays import Array, Index
from discframe.core.errors import InputError
from discframe.core.processes import StationaryProcess

MOST_MODES = 1000
MOST_VALUES = 2 * 10**8
"""The most locations x modes that are held at once (1.6 GB)."""

_LONGEST_AXIS = 1024
_LEAST_PIVOTS = 400
_NEGLIGIBLE = 1e-9  # of the largest variance: below it, rounding would shape a mode
_TIED = 1e-6  # eigenvalues whose ratio is this near one are equal


class Expansion(NamedTuple):
    """Coefficients ``z @ readout`` of a field z with covariance C, and their modes.

    ``modes = C @ readout`` and ``readout.T @ modes = I`` hold to rounding even where the modes
    only approximate eigenvectors. So the coefficients are independent standard normals, and
    independent of what they leave of z. Both arrays are (locations, rank).
    """

    modes: Array
    readout: Array


class Spectrum(NamedTuple):
    """The covariance sd(s) r(s, t) sd(t), and how much of it to keep.

    Attributes:
        process: The correlation r.
        positions: (locations, coordinates), in units of the process's lengths.
        sd: (locations,)
        weights: What each location counts for, (locations,).
        rank: How many modes; if None, the fewest that hold ``explained`` of the variance.
        explained: A share of the weighted variance.
    """

    process: StationaryProcess
    positions: Array
    sd: Array
    weights: Array
    rank: int | None
    explained: float

    def expand(self) -> Expansion:
        """The modes by falling eigenvalue, with the same signs and order on any machine."""
        return self._on_grid() or self._by_pivots()

    @property
    def _variances(self) -> Array:
        return self.weights * self.sd**2

    def _kept(self, eigenvalues: Array) -> int:
        """The rank, given the eigenvalues that were found, in falling order."""
        usable = int((eigenvalues > _NEGLIGIBLE * eigenvalues[0]).sum())
        most = min(usable, MOST_MODES, MOST_VALUES // len(self.sd))
        shares = eigenvalues[:most].cumsum() / self._variances.sum()
        if self.rank is None and shares[-1] < self.explained - _TIED:
            raise InputError(
                f"{most:,} modes, the most that this field can have, hold {shares[-1]:.1%} of its "
                "variance. Give a rank or a lower explained, and let TruncatedModes draw the rest."
            )
        if self.rank is not None and self.rank > most:
            raise InputError(
                f"rank is {self.rank}, but this field can have at most {most} modes, which hold "
                f"{shares[-1]:.1%} of its variance."
            )
        return self.rank or int(shares.searchsorted(self.explained - _TIED)) + 1

    def _on_grid(self) -> Expansion | None:
        """On a whole and evenly weighted grid, each mode is a product of one for each axis."""
        axes = [np.unique(column, return_inverse=True) for column in self.positions.T]
        shape = [len(sites) for sites, _ in axes]
        if prod(shape) > len(self.sd) or max(shape) > _LONGEST_AXIS:
            return None
        repeats = np.bincount(
            np.ravel_multi_index([of for _, of in axes], shape), None, prod(shape)
        )
        if np.ptp(repeats) or np.ptp(self.sd) or np.ptp(self.weights):
            return None
        values, vectors = zip(
            *(_eigenpairs(self.process.between(*[sites[:, None]] * 2)) for sites, _ in axes),
            strict=True,
        )
        eigenvalues = reduce(np.multiply.outer, values).ravel() * repeats[0] * self._variances[0]
        order = np.argsort(-eigenvalues)
        order = order[np.lexsort([order, _ties(eigenvalues[order])])]
        order = order[: self._kept(eigenvalues[order])]
        unit = np.full((len(self.sd), len(order)), repeats[0] ** -0.5)
        for (_, of), own, which in zip(axes, vectors, np.unravel_index(order, shape), strict=True):
            unit *= own[:, which][of]
        roots = np.sqrt(eigenvalues[order])
        return Expansion(unit * roots, unit / roots)

    def _by_pivots(self) -> Expansion:
        """Nyström's method: the exact modes of the field as it is kriged from some locations."""
        factor, pivots = self._factor()
        weighted = factor * np.sqrt(self.weights) if np.ptp(self.weights) else factor
        eigenvalues, vectors = _eigenpairs(weighted @ weighted.T)
        vectors = vectors[:, : self._kept(eigenvalues)]
        readout = np.zeros((len(self.sd), vectors.shape[1]))
        readout[pivots] = solve_triangular(factor[:, pivots], vectors)
        return Expansion(factor.T @ vectors, readout)

    def _factor(self) -> tuple[Array, Index]:
        """Rows (pivots, locations) of a Cholesky factor, each pivot the least known location."""
        size, left = len(self.sd), self._variances
        total, least = left.sum(), _NEGLIGIBLE * left.max()
        factor = np.empty((min(size, 2 * MOST_MODES, MOST_VALUES // size), size))
        pivots: list[int] = []
        needed = self.rank or len(factor)
        while len(pivots) < min(len(factor), max(_LEAST_PIVOTS, 4 * needed)) and left.max() > least:
            # The first of the nearly largest, so that rounding cannot decide between equals.
            row, pivot = len(pivots), int(np.argmax(left >= 0.999 * left.max()))
            column = self.process.between(self.positions[[pivot]], self.positions)[0]
            column = self.sd[pivot] * self.sd * column - factor[:row, pivot] @ factor[:row]
            factor[row] = column / np.sqrt(column[pivot])
            left = left - self.weights * factor[row] ** 2
            pivots.append(pivot)
            if self.rank is None and left.sum() <= (1 - self.explained) * total:
                needed = min(needed, len(pivots))
        return factor[: len(pivots)], np.array(pivots)


def _ties(falling: Array) -> Index:
    """A number for each value, which equal values share."""
    return np.append(0, np.cumsum(falling[1:] < (1 - _TIED) * falling[:-1]))


def _eigenpairs(matrix: Array) -> tuple[Array, Array]:
    """Falling eigenvalues and their vectors, whichever signs and rotations LAPACK chose."""
    values, vectors = np.linalg.eigh(matrix)
    values, vectors = values[::-1].clip(0), vectors[:, ::-1].copy()
    for tied in np.split(np.arange(len(values)), np.flatnonzero(np.diff(_ties(values))) + 1):
        # Line the vectors up with fixed probes. NumPy promises never to change this stream.
        probes = np.random.RandomState(0).random_sample((len(tied), len(values)))
        turn, triangle = np.linalg.qr((probes @ vectors[:, tied]).T)
        vectors[:, tied] = vectors[:, tied] @ turn * np.copysign(1, triangle.diagonal())
    return values, vectors
