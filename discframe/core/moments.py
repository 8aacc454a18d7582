"""The one type in which emulators, discrepancies and forecasts answer."""

from functools import cached_property
from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr
from attrs import evolve, field, frozen
from numpy.typing import ArrayLike

from discframe.core.arrays import Array, Index, divide
from discframe.core.correlation import Correlation
from discframe.core.covariance import AtPoints, Covariance, Mapped, Pooled, Scaled, Sum
from discframe.core.display import MOST_ROWS, SHOWN, Tabulated
from discframe.core.errors import InputError, counted, require_count
from discframe.core.grid import PerOutput
from discframe.core.layout import Layout, Outputs
from discframe.core.mixture import Mixture
from discframe.core.seeds import generator
from discframe.core.words import plus_or_minus

MOST_ENTRIES = 5 * 10**8


@frozen(eq=False, repr=False, slots=False)
class Moments(Tabulated):
    """Means and variances of outputs at some points, and their covariance on request.

    Start from :meth:`exact`, and build on it with :meth:`plus` and :meth:`times`.

    Attributes:
        layout: The output in each column of the arrays.
        means: (points, outputs). NaN marks an output that does not exist at a point.
        variances: (points, outputs).
        reducible: The part of ``variances`` that more simulator runs would remove.
        structure: Gives blocks of the covariance between outputs.
        single: Whether these are the moments of one vector, labelled without ``point``.
    """

    layout: Layout
    means: Array
    variances: Array
    reducible: Array
    structure: Covariance
    single: bool = field(default=False, kw_only=True)

    @staticmethod
    def exact(layout: Layout, values: Array) -> "Moments":
        """Values (points, outputs) that are known without error."""
        if values.ndim != 2 or values.shape[1] != len(layout):
            raise InputError(f"Expected the shape (points, {len(layout)}), found {values.shape}.")
        zero = np.broadcast_to(0.0, values.shape)
        return Moments(layout, values, zero, zero, Sum(()))

    def plus(
        self,
        mean: ArrayLike = 0.0,
        sd: ArrayLike = 0.0,
        correlation: Correlation | Covariance | None = None,
        *,
        reducible: bool = False,
    ) -> "Moments":
        """Add an error that is uncorrelated with what is here.

        Args:
            mean: Its mean, which must broadcast to (points, outputs).
            sd: Its standard deviation, likewise.
            correlation: Its correlation between outputs, for all points or for each; none by
                default.
            reducible: Whether more simulator runs would remove it.
        """
        sd = self._broadcast(sd)
        variance = sd**2
        error = (
            Mapped(correlation, np.arange(len(self.layout)), sd)
            if isinstance(correlation, Covariance)
            else Scaled(sd, correlation)
        )
        return Moments(
            self.layout,
            self.means + self._broadcast(mean),
            self.variances + variance,
            self.reducible + variance if reducible else self.reducible,
            Sum((self.structure, error)),
            single=self.single,
        )

    def __add__(self, other: "Moments") -> "Moments":
        """The moments of the sum of two uncorrelated vectors, with the same points and outputs."""
        return Moments(
            self.layout,
            self.means + other.means,
            self.variances + other.variances,
            self.reducible + other.reducible,
            Sum((self.structure, other.structure)),
            single=self.single,
        )

    def times(self, factor: ArrayLike) -> "Moments":
        """Multiply by known factors, which must broadcast to (points, outputs)."""
        factor = self._broadcast(factor)
        return Moments(
            self.layout,
            self.means * factor,
            self.variances * factor**2,
            self.reducible * factor**2,
            Mapped(self.structure, np.arange(len(self.layout)), factor),
            single=self.single,
        )

    def errors_times(self, factor: ArrayLike) -> "Moments":
        """Multiply the deviations from the means, and leave the means."""
        return evolve(self.times(factor), means=self.means)

    def resolved(self, values: Array) -> "Moments":
        """As if the simulator were found to give ``values``: only irreducible variance is left."""
        return Moments.exact(self.layout, values).plus(
            0, np.sqrt((self.variances - self.reducible).clip(0))
        )

    def _broadcast(self, values: ArrayLike) -> Array:
        array = np.asarray(values, float)
        try:
            return np.broadcast_to(array, self.means.shape)
        except ValueError:
            raise InputError(
                f"Expected a shape that broadcasts to (points, outputs) = {self.means.shape}, "
                f"found {array.shape}. For one value a point, use values[:, None]."
            ) from None

    def select(self, outputs: Outputs) -> "Moments":
        """The moments of some of the outputs."""
        return self.take(self.layout.columns(outputs))

    def take(self, columns: Index) -> "Moments":
        """The moments of some of the outputs, by position."""
        return Moments(
            self.layout.take(columns),
            self.means[:, columns],
            self.variances[:, columns],
            self.reducible[:, columns],
            Mapped(self.structure, columns),
            single=self.single,
        )

    def at(self, points: int | Index) -> "Moments":
        """The moments at some of the points; at one, they are labelled without ``point``."""
        rows = np.atleast_1d(points)
        return Moments(
            self.layout,
            self.means[rows],
            self.variances[rows],
            self.reducible[rows],
            AtPoints(self.structure, rows),
            single=not np.ndim(points),
        )

    def pooled(self, weights: ArrayLike | None = None) -> "Moments":
        """Pool the points by the law of total variance: Var = E Var + Var E.

        An output that is missing at some points is pooled over the others.

        Args:
            weights: One for each point, in any scale; equal by default.
        """
        present = np.isfinite(self.means) & np.isfinite(self.variances)
        given = np.ones(len(self.means)) if weights is None else np.asarray(weights, float)
        share = present * given[:, None]
        share = divide(share, share.sum(axis=0))
        absent = np.where(share.any(axis=0), 0.0, np.nan)

        def average(values: Array) -> Array:
            return np.asarray((share * np.where(present, values, 0)).sum(axis=0) + absent)[None]

        mean = average(self.means)
        offsets = np.nan_to_num(self.means - mean)
        return Moments(
            self.layout,
            mean,
            average(self.variances + offsets**2),
            average(self.reducible),
            Pooled(self.structure, share, offsets, given / given.sum()),
            single=True,
        )

    def _label(self, values: Array) -> xr.Dataset:
        values = np.where(np.isnan(self.means), np.nan, values)
        return (
            self.layout.dataset(values[0]) if self.single else self.layout.dataset(values, "point")
        )

    @cached_property
    def mean(self) -> xr.Dataset:
        """The expectation of each output."""
        return self._label(self.means)

    @cached_property
    def variance(self) -> xr.Dataset:
        """The variance of each output."""
        return self._label(self.variances)

    @cached_property
    def sd(self) -> xr.Dataset:
        """The standard deviation of each output."""
        return self._label(np.sqrt(self.variances))

    @property
    def marginals(self) -> Mixture:
        """Each output's distribution: the Gaussian with its moments."""
        return Mixture(np.ones((1, 1, 1)), self.means[None], np.sqrt(self.variances[None]))

    def quantile(self, probability: float) -> xr.Dataset:
        """The value that each output lies below with this probability."""
        require_probability(probability)
        return self._label(self.marginals.quantile(probability))

    def interval(self, probability: float = 0.95) -> tuple[xr.Dataset, xr.Dataset]:
        """The lower and upper ends of each output's central interval."""
        require_probability(probability)
        return self.quantile(0.5 - probability / 2), self.quantile(0.5 + probability / 2)

    def exceedance(self, threshold: PerOutput, *, below: bool = False) -> xr.Dataset:
        """The probability that each output is above, or ``below``, a threshold.

        Args:
            threshold: One number, or a number or DataArray for each variable that is wanted.
            below: Whether to give the other tail.
        """
        columns, values = self.thresholds(threshold)
        chosen = self.take(columns)
        return chosen._label(chosen.marginals.tail(values, below=below))

    def thresholds(self, threshold: PerOutput) -> tuple[Index, Array]:
        """The columns that ``threshold`` gives a number for, and those numbers."""
        values = self.layout.grid.spread(threshold, "the threshold")[self.layout.cells]
        if not (columns := np.flatnonzero(~np.isnan(values))).size:
            raise InputError(f"The threshold names none of these outputs: {self.layout!r}.")
        return columns, values[columns]

    def sample(self, count: int, seed: int = 0, outputs: Outputs = None) -> xr.Dataset:
        """Joint draws of ``outputs`` along ``sample``: Gaussian, or a mixture if pooled."""
        chosen = self.select(outputs)
        drawn = chosen.sample_array(count, seed)
        if self.single:
            return chosen.layout.dataset(drawn[:, 0], "sample")
        return chosen.layout.dataset(drawn, "sample", "point")

    def sample_array(self, count: int, seed: int = 0) -> Array:
        """The same for every output, as (count, points, outputs)."""
        require_count("The size of a sample", count)
        if (values := count * self.means.size) > MOST_ENTRIES:
            raise InputError(
                f"This sample has {values:,} values, and the limit is {MOST_ENTRIES:,}. "
                "Ask for fewer draws, outputs or points."
            )
        points, columns = np.tile(np.arange(len(self.means)), count), np.arange(len(self.layout))
        drawn = self.structure.draw(points, columns, generator(seed, "moments"))
        return self.means + drawn.reshape(count, *self.means.shape)

    def covariance(self, outputs: Outputs = None) -> xr.DataArray:
        """The covariance between ``outputs`` at each point: (point, output, other)."""
        columns = self.layout.columns(outputs)
        if (entries := len(self.means) * len(columns) ** 2) > MOST_ENTRIES:
            raise InputError(
                f"This covariance has {entries:,} entries, and the limit is "
                f"{MOST_ENTRIES:,}. Ask for fewer outputs or points."
            )
        block = self.structure.block(np.arange(len(self.means)), columns, columns)
        missing = np.isnan(self.means[:, columns])
        block = np.where(missing[:, :, None] | missing[:, None, :], np.nan, block)
        labels = self.layout.take(columns).labels
        matrix = xr.DataArray(
            block, {"output": labels, "other": labels}, ("point", "output", "other")
        )
        return matrix.isel(point=0) if self.single else matrix

    def correlation(self, outputs: Outputs = None) -> xr.DataArray:
        """The correlation between ``outputs``; zero for an output that has no variance."""
        covariance = self.covariance(outputs)
        sd = np.sqrt(np.diagonal(covariance.values, axis1=-2, axis2=-1).clip(0))
        return covariance.copy(data=divide(covariance.values, sd[..., None] * sd[..., None, :]))

    def to_dataset(self, interval: float | None = None) -> xr.Dataset:
        """The ``mean`` and the ``sd``, along a dimension ``moment``.

        Args:
            interval: A probability such as 0.95, to add that interval's ``lower`` and ``upper``.
        """
        parts = {"mean": self.mean, "sd": self.sd}
        if interval is not None:
            parts["lower"], parts["upper"] = self.interval(interval)
        return xr.concat(list(parts.values()), xr.DataArray(list(parts), dims="moment"))

    def _heading(self) -> str:
        where = "" if self.single else f" at {counted(len(self.means), 'point')}"
        return f"{type(self).__name__} of {counted(len(self.layout), 'output')}{where}"

    def _table(self) -> pd.DataFrame:
        shown = self.layout.glimpse()
        labels, means = self.layout.take(shown).labels, self.means[SHOWN, shown]
        rows = pd.MultiIndex.from_product([range(len(means)), labels], names=["point", "output"])
        sds = np.sqrt(self.variances[SHOWN, shown].clip(0))
        table = pd.DataFrame({"mean": means.ravel(), "sd": sds.ravel()}, rows)
        return table.droplevel("point") if len(means) == 1 else table

    def __repr__(self) -> str:
        lines = [f"<{self._heading()}>"]
        if len(self.means) == 1:
            shown = self.layout.glimpse()[:MOST_ROWS]
            for at, following in pairwise([*shown, len(self.layout)]):
                label, mean = self.layout.grid.label(self.layout.cells[at]), self.means[0, at]
                lines.append(f"  {label}: {plus_or_minus(mean, self.variances[0, at] ** 0.5)}")
                if following > at + 1:
                    lines.append("  ...")
        return "\n".join(lines)


def require_probability(probability: float) -> None:
    """Refuse anything but one number strictly between zero and one."""
    if np.ndim(probability) or not 0 < probability < 1:
        raise InputError(f"probability must lie between 0 and 1, not {probability}.")
