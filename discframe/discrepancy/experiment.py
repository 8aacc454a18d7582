"""Internal discrepancy experiments and their summaries: steps 1 to 4 and 6 of section 3(b)."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import xarray as xr
from attrs import frozen
from scipy import special

from discframe.core.arrays import Array, Index, divide, group_rows
from discframe.core.covariance import LowRankCorrelation
from discframe.core.derived import DerivedOutput
from discframe.core.errors import InputError, listing
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.runs import Runs

_ROUNDING = 1e-13  # changes below this share of an output are the arithmetic's, not the model's


class Summary(NamedTuple):
    """The statistics of an experiment, each (inputs, outputs). NaN with fewer than two draws."""

    draws: Array  # that have the output
    shift: Array  # mu_I = -B
    shift_noise: Array  # the sampling variance of ``shift``
    variance: Array  # V
    freedom: Array  # that of a chi-square as variable as ``variance``

    @property
    def log_sd(self) -> Array:
        """An unbiased estimate of log sigma_I; NaN where the variance is zero."""
        half = self.freedom / 2
        logged = np.log(np.where(self.variance > 0, self.variance, np.nan))
        return np.asarray((logged - special.digamma(half) + np.log(half)) / 2)

    @property
    def log_sd_noise(self) -> Array:
        """The sampling variance of ``log_sd``: about (kurtosis - 1) / 4k."""
        return np.asarray(special.polygamma(1, self.freedom / 2) / 4)


@frozen(eq=False, repr=False)
class Experiment:
    """Perturbed runs f(x, d) at some inputs x, beside the unperturbed f(x).

    Args:
        perturbed: Several runs at each input.
        unperturbed: A run at each of those inputs. For a stochastic simulator, a run with the
            same inputs and seed as each perturbed one, so that its own noise can be taken out.
    """

    perturbed: Runs
    unperturbed: Runs

    def __repr__(self) -> str:
        return f"<Experiment: {len(self.perturbed)} runs at {len(self.input_array)} inputs>"

    @property
    def layout(self) -> Layout:
        """The outputs."""
        return self.perturbed.layout

    @cached_property
    def _groups(self) -> tuple[Array, list[Index]]:
        inputs, group = group_rows(self.perturbed.input_array)
        return inputs, np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])

    @property
    def input_array(self) -> Array:
        """The inputs x, (inputs assessed, inputs of the space)."""
        return self._groups[0]

    @property
    def inputs(self) -> xr.Dataset:
        """The inputs x, along ``point``."""
        return self.perturbed.space.dataset(self.input_array)

    def at(self, point: int) -> "Experiment":
        """The experiment at one of its inputs."""
        return Experiment(self.perturbed.take(self._groups[1][point]), self.unperturbed)

    def derive(self, *outputs: DerivedOutput) -> "Experiment":
        """The same experiment, with derived outputs added."""
        return Experiment(self.perturbed.derive(*outputs), self.unperturbed.derive(*outputs))

    @cached_property
    def _partners(self) -> Index:
        """The unperturbed run for each perturbed one."""
        rows = self.unperturbed.find(self.perturbed.inputs, seeds=self.perturbed.seeds)
        if (rows < 0).any():
            first = zip(
                self.perturbed.space, self.perturbed.input_array[rows.argmin()], strict=True
            )
            raise InputError(
                f"A perturbed run at {listing(f'{name}={value:g}' for name, value in first)} has "
                "no unperturbed run at exactly the same inputs to compare it with."
            )
        return rows

    @cached_property
    def _baseline(self) -> Array:
        return self.unperturbed.usable_array[:, self.unperturbed.layout.locate(self.layout)]

    def _changes(self, rows: Index) -> tuple[Array, Array]:
        """f(x, d) - f(x), and f(x), for some perturbed runs."""
        baseline = self._baseline[self._partners[rows]]
        change = self.perturbed.usable_array[rows] - baseline
        return np.where(np.abs(change) <= _ROUNDING * np.abs(baseline), 0.0, change), baseline

    @cached_property
    def summary(self) -> Summary:
        """(3.1) and (3.2) at each input, with their sampling errors."""
        each = [
            _summarise(*self._changes(rows), self.perturbed.stochastic) for rows in self._groups[1]
        ]
        draws, shift, shift_noise, variance, kurtosis = np.stack(each, axis=1)
        # One input's kurtosis is too noisy to use alone, so each leans on the others'.
        known = np.isfinite(kurtosis)
        weight = np.where(known, draws, 0)
        typical = (np.nansum(weight * kurtosis, axis=0) + 3 * 10) / (weight.sum(axis=0) + 10)
        kurtosis = (weight * np.nan_to_num(kurtosis) + 200 * typical) / (weight + 200)
        with np.errstate(divide="ignore", invalid="ignore"):
            relative_variance = (np.maximum(kurtosis, 1.05) - (draws - 3) / (draws - 1)) / draws
        return Summary(
            draws, shift, shift_noise, variance, np.where(draws > 1, 2 / relative_variance, np.nan)
        )

    @property
    def bias(self) -> xr.Dataset:
        """B of (3.1): the unperturbed output minus the mean of the perturbed ones."""
        return self.layout.dataset(-self.summary.shift, "point")

    @property
    def variance(self) -> xr.Dataset:
        """V of (3.2)."""
        return self.layout.dataset(self.summary.variance, "point")

    @property
    def sd(self) -> xr.Dataset:
        """The square root of V."""
        return self.layout.dataset(np.sqrt(self.summary.variance), "point")

    @property
    def failures(self) -> xr.DataArray:
        """How many perturbed runs failed at each input. The summaries leave them out."""
        counts = [self.perturbed.failed[rows].sum() for rows in self._groups[1]]
        return xr.DataArray(counts, dims="point", name="failures")

    @cached_property
    def correlation(self) -> LowRankCorrelation:
        """The correlation between all outputs, pooled over the inputs."""
        standardised = np.empty(self.perturbed.output_array.shape)
        for point, rows in enumerate(self._groups[1]):
            deviation = np.nan_to_num(self._changes(rows)[0] - self.summary.shift[point])
            deviation *= self.summary.variance[point] > 0
            standardised[rows] = divide(deviation, np.sqrt((deviation**2).mean(axis=0)))
        return LowRankCorrelation.estimate(standardised)

    def moments(self) -> Moments:
        """The measured discrepancy at each input: mean -B, variance V and the correlation."""
        summary = self.summary
        return Moments.exact(self.layout, summary.shift).plus(
            0, np.sqrt(summary.variance), self.correlation
        )


def _summarise(change: Array, baseline: Array, stochastic: bool) -> Array:
    """The draws, mean, its variance, variance and kurtosis of ``change`` (draws, outputs)."""
    present = np.isfinite(change)
    draws = present.sum(axis=0)
    usable = np.where(draws > 1, draws, np.nan)

    def centred(values: Array) -> Array:
        return np.where(present, values - np.where(present, values, 0).sum(axis=0) / usable, 0)

    mean, deviation = np.nansum(change, axis=0) / usable, centred(change)
    size = np.abs(np.nan_to_num(baseline)).max(axis=0) + np.abs(mean)
    deviation = np.where(np.abs(deviation).max(axis=0) <= _ROUNDING * size, 0, deviation)
    squares = deviation**2
    mean_noise = squares.sum(axis=0) / (usable - 1) / usable
    if stochastic:
        # Var f(x, d) - Var f(x) = Var D + 2 Cov(D, f(x)) for the change D. Paired seeds make
        # the covariance zero unless the perturbation makes the random paths part.
        cross = deviation * centred(baseline)
        parted = np.abs(cross.sum(axis=0)) > 3 * np.linalg.norm(centred(cross), axis=0)
        squares = squares + 2 * cross * parted
    variance = squares.sum(axis=0) / (usable - 1)
    if stochastic:  # a difference of variances may come out below what it can resolve
        variance = np.maximum(variance, 0.5 * np.linalg.norm(centred(squares), axis=0) / usable)
    scaled = divide(centred(squares), variance)
    kurtosis = np.where(
        variance > 0, 1 + (scaled**2).sum(axis=0) * usable / (usable - 1) ** 2, np.nan
    )
    # Small samples understate kurtosis; this undoes that for Gaussian draws.
    return np.array([draws, mean, mean_noise, variance, kurtosis * (usable + 1) / (usable - 1)])
