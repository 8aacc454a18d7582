"""The directions of the inputs and the outputs that the observations inform."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from attrs import evolve, frozen

from discframe.analysis.linearisation import LaplacePosterior, Linearisation
from discframe.analysis.summaries import LinearSummaries
from discframe.core.arrays import Array, divide
from discframe.core.errors import counted, require_count
from discframe.core.field_parameter import FieldParameter
from discframe.core.layout import Layout
from discframe.core.observations import Observations
from discframe.emulators.field.basis import COMPONENT
from discframe.study.record import Study


@frozen(eq=False, repr=False)
class InformedSubspace:
    """What a :class:`Reduction` finds. Every direction is kept, and ``rank`` says how many to use.

    Attributes:
        rank: How many directions the properties and methods give.
        singular_values: s, for every direction. Along each, the observations shrink the prior's
            sd by the factor (1 + s²)^1/2.
        laplace: The Gaussian posterior, from all the directions at the mode.
        input_vectors: V, orthonormal in the inputs' normal scores: (directions, inputs).
        output_weights: W = U' L⁻¹, (directions, observations).
        patterns: How the outputs move with each summary: (directions, outputs).
        measured: The observations, labelled as the outputs are.
        outputs: The columns of ``patterns``.
    """

    rank: int
    singular_values: Array
    laplace: LaplacePosterior
    input_vectors: Array
    output_weights: Array
    patterns: Array
    measured: Observations
    outputs: Layout

    @classmethod
    def of(
        cls,
        linearisations: Sequence[Linearisation],
        laplace: LaplacePosterior,
        rank: int | None,
        tolerance: float,
    ) -> "InformedSubspace":
        """Decompose the means of A'A and AA', for A = L⁻¹ J with the first linearisation's L."""
        first, scale = linearisations[0], np.sqrt(len(linearisations))
        white = [first.whiten(each.slopes) / scale for each in linearisations]
        _, values, right = np.linalg.svd(np.vstack(white), full_matrices=False)
        left, sizes, back = np.linalg.svd(np.hstack(white), full_matrices=False)
        left, sizes, back = left[:, : len(values)], sizes[: len(values)], back[: len(values)]
        responses = np.hstack([np.nan_to_num(each.responses) for each in linearisations]) / scale
        if rank is None:
            rank = max(int((_information_from(values) > tolerance).sum()), 1)
        return cls(
            rank,
            values,
            laplace,
            right,
            left.T @ first.whiten(np.eye(len(left))),
            divide(back @ responses.T, sizes[:, None]),
            first.observations,
            first.outputs,
        )

    def at_rank(self, rank: int) -> "InformedSubspace":
        """The same, with more or fewer directions in use."""
        require_count("rank", rank, most=len(self.singular_values))
        return evolve(self, rank=rank)

    @property
    def information(self) -> float:
        """What the observations are expected to tell, in nats: the sum of log(1 + s²) / 2."""
        return float(_information_from(self.singular_values)[0])

    @property
    def information_lost(self) -> float:
        """The part of that beyond ``rank``.

        For a linear Gaussian problem it is the expected Kullback-Leibler divergence from the true
        posterior to the reduced one.
        """
        return float(np.append(_information_from(self.singular_values), 0)[self.rank])

    @property
    def input_directions(self) -> xr.DataArray:
        """Orthonormal directions in the inputs' normal scores, (component, input)."""
        names = {"input": list(self.laplace.space)}
        return xr.DataArray(self.input_vectors[: self.rank], names, (COMPONENT, "input"))

    def field(self, name: str) -> FieldParameter:
        """A field of the inputs, whose coefficients are now its ``rank`` best informed directions.

        The other directions join its remainder. Other inputs are not mixed in.
        """
        space = self.laplace.space
        columns = [space.names.index(each) for each in space.coefficients(name)]
        own = self.singular_values[:, None] * self.input_vectors[:, columns]
        directions = np.linalg.svd(own, full_matrices=False)[2][: self.rank]
        return space.fields[name].rotated(directions.T)

    @property
    def output_directions(self) -> xr.Dataset:
        """Weights on the observed outputs, along ``component``. Repeated measurements add up."""
        columns, repeated = np.unique(self.measured.locate(self.outputs), return_inverse=True)
        chosen = self.output_weights[: self.rank]
        weights = np.zeros((len(columns), len(chosen)))
        np.add.at(weights, repeated, chosen.T)
        return self.outputs.take(columns).dataset(weights.T, COMPONENT)

    @property
    def basis(self) -> xr.Dataset:
        """Patterns along ``component`` for ``FieldEmulator(basis=...)``, in the outputs' units."""
        return self.outputs.dataset(self.patterns[: self.rank], COMPONENT)

    def summaries(self, name: str = "informed") -> LinearSummaries:
        """The derived output W f(x). At the mode, its errors are independent, with an sd of one."""
        return LinearSummaries(name, self.output_directions)

    def observations(self, name: str = "informed") -> Observations:
        """The observed summaries W z, with the covariance W Var e W'."""
        weights, moments = self.output_weights[: self.rank], self.measured.moments
        each = np.arange(len(self.measured))
        covariance = weights @ moments.structure.block(np.array([0]), each, each)[0] @ weights.T
        values = self.summaries(name).labelled(weights @ moments.means[0])
        return Observations(values, covariance=(covariance + covariance.T) / 2)

    def summarise(self, study: Study, name: str = "informed") -> Study:
        """The study, observing only the summaries. Its discrepancy is extended to them."""
        study, summaries = study.with_outputs_known(), self.summaries(name)
        assert study.layout is not None
        return study.replace(
            derived=(*study.derived, summaries),
            observations=self.observations(name),
            discrepancy=summaries.extend(study.discrepancy, study.layout),
        )

    def to_dataset(self) -> xr.Dataset:
        """Every ``component``'s ``singular_value``, ``input_direction`` and ``output_weight``.

        The attribute ``rank`` says how many are in use.
        """
        table = {
            "singular_value": (COMPONENT, self.singular_values),
            "input_direction": ((COMPONENT, "input"), self.input_vectors),
            "output_weight": ((COMPONENT, "output"), self.output_weights),
        }
        labels = {"input": list(self.laplace.space), "output": self.measured.layout.labels}
        return xr.Dataset(table, labels, {"rank": self.rank})

    def describe(self) -> str:
        """A sentence on how much the directions in use hold."""
        return (
            f"{counted(self.rank, 'informed direction')} among "
            f"{counted(len(self.laplace.space), 'input')} {'holds' if self.rank == 1 else 'hold'} "
            f"all but {self.information_lost:.2g} of the observations' {self.information:.3g} nats."
        )

    def __repr__(self) -> str:
        return f"<InformedSubspace: {self.describe()}>"


def _information_from(singular_values: Array) -> Array:
    """The information in each direction and all those after it."""
    return np.asarray(np.cumsum(np.log1p(singular_values[::-1] ** 2))[::-1] / 2)
