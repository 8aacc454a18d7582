"""Measurements of the real system, with their errors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from attrs import evolve, frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, Index, divide
from discframe.core.correlation import LowRankCorrelation
from discframe.core.covariance import Mapped, Sum
from discframe.core.display import Tabulated
from discframe.core.errors import InputError, counted, listing
from discframe.core.layout import Layout, Outputs
from discframe.core.measured import (
    Errors,
    Values,
    as_variables,
    error_matrix,
    independent_sd,
    joint_layout,
    refuse,
    spread_over,
)
from discframe.core.moments import Moments


@frozen(eq=False, init=False, repr=False)
class Observations(Tabulated):
    """The observations z = y + e of some of a simulator's outputs.

    They are matched to outputs by name and label, in any order. NaN is a gap: it is left out and
    counted. A label may repeat, for several measurements of one output.

    Args:
        values: A Dataset or DataFrame, a named DataArray or Series, or a dict of numbers,
            DataArrays or Series. A pandas index must be named after the simulator's dimension.
        sd: The standard deviation of independent errors e: one number, or a dict or Dataset
            with a number, array or DataArray for each variable.
        relative_sd: Error as a share of each value, such as 0.05, in the same forms. It adds to
            ``sd`` in quadrature. A value of zero needs an ``sd`` too.
        covariance: In place of those, Var e. Either one matrix over all values, variable by
            variable in row-major order, or a dict with a matrix for each variable. A matrix
            may have rows for the gaps, or leave them out.

    Attributes:
        moments: z and Var e, without the gaps.
        lower: The least value that each target allows; z itself unless it is an interval.
        upper: The greatest.
        gaps: How many values were missing.
    """

    moments: Moments
    lower: Array
    upper: Array
    gaps: int

    def __init__(
        self,
        values: Values,
        sd: Errors | None = None,
        *,
        relative_sd: Errors | None = None,
        covariance: ArrayLike | Mapping[str, ArrayLike] | None = None,
    ) -> None:
        if (sd is None and relative_sd is None) == (covariance is None):
            raise InputError(
                "Observations need exactly one kind of error: sd, relative_sd or both; or else "
                "covariance (sd=0 is allowed)."
            )
        variables = as_variables(values)
        everything = joint_layout(variables)
        flat = np.concatenate([np.empty(0), *(each.values.ravel() for each in variables.values())])
        present = ~np.isnan(flat)
        if not present.any():
            raise InputError("There are no observations: every value is missing.")
        refuse(np.isinf(flat), everything, "The observation is infinite")
        layout = everything.take(present)
        if covariance is None:
            error, correlation = independent_sd(sd, relative_sd, variables, layout, flat), None
        else:
            error, correlation = _split(
                error_matrix(covariance, variables, everything, present), layout
            )
        moments = Moments.exact(layout, flat[present][None]).plus(0, error, correlation)
        self.__attrs_init__(moments, flat[present], flat[present], int((~present).sum()))

    @classmethod
    def between(
        cls, lower: Values | None = None, upper: Values | None = None, sd: Errors = 0.0
    ) -> "Observations":
        """Targets that are intervals. An end that is missing or infinite is open.

        Implausibility measures the distance to the interval. A forecast treats a closed
        interval as a uniform error about its middle, and is not adjusted by an open one.

        Args:
            lower: The least acceptable values, in any form that ``values`` takes.
            upper: The greatest.
            sd: The error of the ends.
        """
        ends = [as_variables({} if end is None else end) for end in (lower, upper)]
        ends = [
            {
                name: each.copy(data=np.where(np.isinf(each.values), np.nan, each.values))
                for name, each in end.items()
            }
            for end in ends
        ]
        either = {**ends[0], **ends[1]}
        for name in ends[0].keys() & ends[1].keys():
            first, second = ends[0][name], ends[1][name]
            # Aligning is slow, and a table of targets has thousands of plain numbers.
            if first.ndim:
                either[name] = first.combine_first(second)
            else:
                either[name] = second if np.isnan(first.values) else first
        targets = cls(either, sd)
        low, high = (spread_over(end, either, "the intervals") for end in ends)
        low, high = (end[~(np.isnan(low) & np.isnan(high))] for end in (low, high))
        refuse(low > high, targets.layout, "The interval is reversed")
        middle = np.nanmean([low, high], axis=0)
        return cls._of(
            evolve(targets.moments, means=middle[None]),
            np.where(np.isnan(low), -np.inf, low),
            np.where(np.isnan(high), np.inf, high),
            targets.gaps,
        )

    @classmethod
    def _of(cls, moments: Moments, lower: Array, upper: Array, gaps: int = 0) -> "Observations":
        observations = object.__new__(cls)
        observations.__attrs_init__(moments, lower, upper, gaps)
        return observations

    def __len__(self) -> int:
        return len(self.layout)

    def _heading(self) -> str:
        names = np.array(list(self.layout.grid.cells))[np.unique(self.layout.variables)]
        values, gaps = counted(len(self), "value"), counted(self.gaps, "gap")
        return f"Observations: {values} of {listing(names)}; {gaps}"

    def _table(self) -> pd.DataFrame:
        table = self.take(self.layout.glimpse()).to_dataset().to_dataframe()
        ends = [] if (self.lower == self.upper).all() else ["lower", "upper"]
        return table[["value", "sd", *ends]]

    def to_dataset(self) -> xr.Dataset:
        """A table along ``output``: each target's ``value``, ``sd``, ``lower`` and ``upper``.

        Its coordinates give each one's ``variable``, and its label on each dimension.
        """
        value, sd = self.moments.means[0], np.sqrt(self.moments.variances[0])
        return self.layout.placed_table(value=value, sd=sd, lower=self.lower, upper=self.upper)

    @property
    def layout(self) -> Layout:
        """The outputs that were observed."""
        return self.moments.layout

    @property
    def values(self) -> xr.Dataset:
        """The observed values."""
        return self.moments.mean.isel(point=0)

    @property
    def sd(self) -> xr.Dataset:
        """The standard deviation of each value's error."""
        return self.moments.sd.isel(point=0)

    def select(self, outputs: Outputs) -> "Observations":
        """The observations of some of the outputs."""
        return self.take(self.layout.columns(outputs))

    def take(self, columns: Index) -> "Observations":
        """Some of the observations, by position."""
        return self._of(self.moments.take(columns), self.lower[columns], self.upper[columns])

    def plus(self, others: "Observations", outputs: Layout) -> "Observations":
        """These and ``others``, whose errors are independent, labelled as in ``outputs``."""
        sets = self, others
        layout = outputs.take(np.concatenate([each.locate(outputs) for each in sets]))
        means, variances = (
            np.hstack([getattr(each.moments, name) for each in sets])
            for name in ("means", "variances")
        )
        first = np.arange(len(layout)) < len(self)
        own = np.concatenate([np.arange(len(each)) for each in sets])
        errors = (
            Mapped(each.moments.structure, own * mine, mine[None].astype(float))
            for each, mine in zip(sets, (first, ~first), strict=True)
        )
        return self._of(
            Moments(layout, means, variances, 0 * variances, Sum(tuple(errors))),
            np.concatenate([self.lower, others.lower]),
            np.concatenate([self.upper, others.upper]),
            self.gaps + others.gaps,
        )

    def measurements(self) -> "Observations":
        """The targets as values: a closed interval as a uniform error, an open one left out."""
        closed = self.take(np.flatnonzero(np.isfinite(self.upper - self.lower)))
        moments = closed.moments.plus(0, (closed.upper - closed.lower) / np.sqrt(12))
        return self._of(moments, moments.means[0], moments.means[0])

    def locate(self, outputs: Layout) -> Index:
        """The column of ``outputs`` that each observation measures."""
        try:
            return outputs.locate(self.layout)
        except InputError as error:
            raise InputError(f"An observation matches none of the outputs. {error}") from None


def _split(matrix: Array, layout: Layout) -> tuple[Array, LowRankCorrelation]:
    """A covariance as standard deviations and a correlation."""
    refuse(~np.isfinite(matrix.sum(axis=1)), layout, "The observations' covariance is not finite")
    refuse(np.diag(matrix) < 0, layout, "The observations' variance is negative")
    sd = np.sqrt(np.diag(matrix))
    try:
        return sd, LowRankCorrelation.from_matrix(divide(matrix, np.outer(sd, sd)).clip(-2, 2))
    except InputError as error:
        raise InputError(f"The observations' covariance cannot be right. {error}") from None
