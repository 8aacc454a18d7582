"""Internal discrepancy experiments and their summaries: steps 1 to 4 and 6 of section 3(b)."""

from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from attrs import frozen

from discframe.core.arrays import Array, Index, Mask, divide, group_rows, split_rows
from discframe.core.correlation import LowRankCorrelation
from discframe.core.derived import DerivedOutput
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import InputError, counted, listing
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.runs import Runs
from discframe.core.space import ParameterSpace
from discframe.core.summary import Summary, column_means

_ROUNDING = 1e-13  # changes below this share of an output are the arithmetic's, not the model's


@frozen(eq=False, repr=False, slots=False)
class Experiment:
    """Perturbed runs f(x, d) at some inputs x, beside the unperturbed f(x).

    Args:
        perturbed: Several runs at each input.
        unperturbed: A run at each of those inputs. A stochastic simulator needs several, so that
            its own noise can be taken out; best are ones with the perturbed runs' seeds.
    """

    perturbed: Runs
    unperturbed: Runs

    def __repr__(self) -> str:
        runs, inputs = counted(len(self.perturbed), "run"), counted(len(self.input_array), "input")
        return f"<Experiment: {runs} at {inputs}>"

    @property
    def layout(self) -> Layout:
        """The outputs."""
        return self.perturbed.layout

    @property
    def space(self) -> ParameterSpace:
        """The inputs' names and ranges."""
        return self.perturbed.space

    @cached_property
    def _groups(self) -> tuple[Array, list[Index]]:
        inputs, group = group_rows(self.perturbed.input_array)
        return inputs, split_rows(group)

    @property
    def input_array(self) -> Array:
        """The inputs x, (inputs assessed, inputs of the space)."""
        return self._groups[0]

    @property
    def unit_array(self) -> Array:
        """The same in the unit cube."""
        return self.space.to_unit(self.input_array)

    @property
    def inputs(self) -> xr.Dataset:
        """The inputs x, along ``point``."""
        return self.space.dataset(self.input_array)

    def at(self, point: int) -> "Experiment":
        """The experiment at one of its inputs."""
        return Experiment(self.perturbed.take(self._groups[1][point]), self.unperturbed)

    def derive(self, *outputs: DerivedOutput) -> "Experiment":
        """The same experiment, with derived outputs added."""
        return Experiment(self.perturbed.derive(*outputs), self.unperturbed.derive(*outputs))

    @cached_property
    def _partners(self) -> list[Index]:
        """At each input, an unperturbed run for each perturbed one: that of its seed, if any."""
        paired = self.unperturbed.find(self.perturbed.inputs, seeds=self.perturbed.seeds)
        candidates = self.space.array(self.unperturbed.inputs)
        partners, least = [], 2 if self.unperturbed.stochastic else 1
        for x, rows in zip(*self._groups, strict=True):
            here = np.flatnonzero((candidates == x).all(axis=1))
            if len(here) < least:
                where = listing(
                    f"{name}={value:g}" for name, value in zip(self.space, x, strict=True)
                )
                raise InputError(
                    f"The perturbed runs at {where} need {least} unperturbed at exactly the same "
                    f"inputs to compare with, and have {len(here)}."
                )
            partners.append(
                paired[rows] if (paired[rows] >= 0).all() else np.resize(here, len(rows))
            )
        return partners

    @cached_property
    def _baseline(self) -> Array:
        return self.unperturbed.select(self.layout).usable_array

    def changes(self, point: int) -> Array:
        """D = f(x, d) - f(x) for each draw at one input, (draws, outputs)."""
        baseline = self._baseline[self._partners[point]]
        change = self.perturbed.usable_array[self._groups[1][point]] - baseline
        return np.where(np.abs(change) <= _ROUNDING * np.abs(baseline), 0.0, change)

    def deviations(self, point: int) -> tuple[Array, Array]:
        """The draws of D about their mean, and those of the simulator's own noise."""
        change, partners = self.changes(point), self._partners[point]
        if not self.unperturbed.stochastic:
            return change - column_means(change), np.zeros((len(change), 1))
        noise = np.where(np.isnan(change), np.nan, self._baseline[partners])
        return change - column_means(change), noise - column_means(noise)

    @cached_property
    def parted(self) -> Mask:
        """For each output, whether the simulator's noise fails to cancel from D.

        Var f(x, d) - Var f(x) = Var D + 2 Cov(D, f(x)). Paired seeds make that covariance zero,
        unless the perturbation makes the random paths part.
        """
        if not self.unperturbed.stochastic:
            return np.zeros(len(self.layout), bool)
        products = np.vstack(
            [np.prod(self.deviations(point), axis=0) for point in range(len(self.input_array))]
        )
        return np.asarray(
            np.abs(np.nansum(products, axis=0)) > 2 * np.sqrt(np.nansum(products**2, axis=0))
        )

    @cached_property
    def summary(self) -> Summary:
        """The mean -B (3.1) and variance V (3.2) at each input, with their sampling errors."""
        summary = Summary.of(map(self.changes, range(len(self.input_array))))
        summary = summary._replace(mean=np.where(summary.draws > 1, summary.mean, np.nan))
        return self._without_noise(summary) if self.parted.any() else summary

    def _without_noise(self, summary: Summary) -> Summary:
        each = []
        for point, partners in enumerate(self._partners):
            change, noise = self.deviations(point)
            draws, replicates = summary.draws[point].clip(2), max(len(set(partners)), 2)
            own = column_means(noise**2) * replicates / (replicates - 1)
            variance = column_means((change + noise) ** 2) * draws / (draws - 1) - own
            reuse = 1 / replicates - 1 / len(partners)  # what sharing replicates adds to errors
            squares = (change + noise) ** 2 - noise**2
            error = (
                column_means((squares - column_means(squares)) ** 2) / draws + 2 * own**2 * reuse
            )
            each.append([variance, error, own * reuse])
        variance, error, shared = np.stack(each, axis=1)
        # A difference of variances is noisy, so each input's is drawn towards their average.
        average = column_means(variance)
        between = (column_means((variance - average) ** 2) - column_means(error)).clip(0)
        kept = divide(between, between + error)
        error = kept * error + (1 - kept) ** 2 * column_means(error) / len(variance)
        variance = np.maximum(average + kept * (variance - average), 0.5 * np.sqrt(error))
        return summary._replace(
            mean_noise=summary.mean_noise + shared * self.parted,
            variance=np.where(self.parted, variance, summary.variance),
            freedom=np.where(
                self.parted, divide(2 * variance**2, error).clip(20, 1e6), summary.freedom
            ),
        )

    @cached_property
    def shared(self) -> Array:
        """For each output, the share of the sampling error that all inputs have in common.

        It is near zero unless the same draws were used at every input, in the same order.
        """
        inputs = len(self.input_array)
        if inputs < 2 or len({len(rows) for rows in self._groups[1]}) > 1:
            return np.zeros(len(self.layout))
        total = np.zeros((len(self._groups[1][0]), len(self.layout)))
        for point in range(inputs):
            deviation = np.nan_to_num(self.deviations(point)[0])
            total += divide(deviation, np.linalg.norm(deviation, axis=0))
        return np.asarray(((total**2).sum(axis=0) - inputs) / (inputs * (inputs - 1))).clip(0, 1)

    @property
    def bias(self) -> xr.Dataset:
        """B of (3.1): the unperturbed output minus the mean of the perturbed ones."""
        return self.layout.dataset(-self.summary.mean, "point")

    @property
    def variance(self) -> xr.Dataset:
        """V of (3.2)."""
        return self.layout.dataset(self.summary.variance, "point")

    @property
    def sd(self) -> xr.Dataset:
        """The square root of V."""
        return self.layout.dataset(np.sqrt(self.summary.variance), "point")

    def to_dataset(self) -> xr.Dataset:
        """``bias``, ``variance`` and ``sd`` along ``measure``, with x as ``input_value``."""
        names = ["bias", "variance", "sd"]
        parts: list[xr.Dataset] = [getattr(self, name) for name in names]
        return xr.concat(parts, pd.Index(names, name="measure")).assign_coords(
            input_value=self.inputs.to_dataarray("input").T, failures=self.failures
        )

    def tabulate(self, discrepancy: Discrepancy) -> xr.Dataset:
        """A discrepancy's mean and sd at these inputs, from the unperturbed runs and no new one."""
        simulated = np.array([column_means(self._baseline[own]) for own in self._partners])
        inputs, certain = (
            self.space.columns(self.input_array),
            Moments.exact(self.layout, simulated),
        )
        table = discrepancy.apply(inputs, certain).plus(-simulated).to_dataset()
        return table.assign_coords(input_value=self.inputs.to_dataarray("input").T)

    @property
    def failures(self) -> xr.DataArray:
        """How many perturbed runs failed at each input. The summaries leave them out."""
        counts = [self.perturbed.failed[rows].sum() for rows in self._groups[1]]
        return xr.DataArray(counts, dims="point", name="failures")

    @cached_property
    def lost_array(self) -> Array:
        """How many perturbed runs lack a derived output that f(x) has, (inputs, outputs)."""
        lost = np.isnan(self.perturbed.output_array) & ~self.perturbed.failed[:, None]
        pairs = zip(self._groups[1], self._partners, strict=True)
        return np.array(
            [(lost[rows] & ~np.isnan(self._baseline[own])).sum(axis=0) for rows, own in pairs],
            float,
        )

    @property
    def lost(self) -> xr.Dataset:
        """The same, labelled. As when a peak leaves the window, the summaries leave them out."""
        return self.layout.dataset(self.lost_array, "point")

    def scaled_draws(self, point: int, sd: Array) -> tuple[Array, Array | None]:
        """Z (draws, outputs), where Z'Z is the covariance at one input in units of ``sd``.

        If that includes a stochastic simulator's own noise, the same for the noise alone.
        """
        change, noise = map(np.nan_to_num, self.deviations(point))
        unit = sd * np.sqrt((self.summary.draws[point] - 1).clip(0))
        scale = np.where(unit > 0, divide(1, unit), 0)
        if not self.parted.any():
            return change * scale, None
        return (change + noise * self.parted) * scale, noise * self.parted * scale

    @cached_property
    def correlation(self) -> LowRankCorrelation:
        """The correlation between all outputs, pooled over the inputs."""
        sds = np.sqrt(self.summary.variance / (self.summary.draws - 1).clip(1))
        draws, noises = zip(*map(self.scaled_draws, range(len(sds)), sds), strict=True)
        return LowRankCorrelation.estimate(
            np.vstack(draws), np.vstack(noises) if self.parted.any() else None
        )

    def moments(self) -> Moments:
        """The measured discrepancy at each input: mean -B, variance V and the correlation."""
        summary = self.summary
        return Moments.exact(self.layout, summary.mean).plus(
            0, np.sqrt(summary.variance), self.correlation
        )
