"""Checking a fitted emulator against runs that it did not see."""

from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from attrs import frozen
from scipy import special

from discframe.core.arrays import Array, Index, divide, group_rows, split_rows
from discframe.core.display import Tabulated
from discframe.core.emulator import FittedEmulator
from discframe.core.errors import counted
from discframe.core.layout import Layout, Outputs
from discframe.core.moments import Moments
from discframe.core.runs import Runs
from discframe.core.summary import column_means
from discframe.core.surface import Surface

BEYOND_REPAIR = 1e4
"""A variance this many times too small says nothing at all."""

_MOST_JOINT_RUNS = 200
_MOST_JOINT_OUTPUTS = 200


@frozen(eq=False, repr=False)
class Diagnostics(Tabulated):
    """How an emulator's predictions compare with runs that it did not see.

    Attributes:
        runs: The runs.
        predicted: Their outputs as predicted, one point a run.
        mahalanobis: For each output, e' V^-1 e for the errors e and their covariance V between
            runs, over the number of runs. It should be near one. Cross-validated errors come
            from different fits, so for them V is diagonal, as it is past 200 outputs.
    """

    runs: Runs
    predicted: Moments
    mahalanobis: Array

    def _heading(self) -> str:
        runs = counted(len(self.runs), "run")
        text = f"Diagnostics on {runs}: {self.within(2):.0%} within two sd"
        if self._replicated:
            text += f", and {self.within(2, means=True):.0%} of the means of replicates"
        return text

    def _table(self) -> pd.DataFrame:
        return self.to_dataset().to_dataframe()

    def __repr__(self) -> str:
        return f"<{self._heading()}>"

    def within(self, sds: float, *, means: bool = False) -> float:
        """The share of all errors that are within so many predicted sds.

        With ``means``, the replicates at each input are averaged first, since the scatter of
        single runs can hide an error in a stochastic simulator's mean.
        """
        errors = np.abs(self._standardised_means if means else self.standardised_array)
        return float((errors <= sds).sum() / max((~np.isnan(errors)).sum(), 1))

    def at(self, rows: Index) -> "Diagnostics":
        """The diagnostics on some of the runs, with their errors taken as independent."""
        return _independent(self.runs.take(rows), self.predicted.at(rows))

    @property
    def layout(self) -> Layout:
        """The outputs."""
        return self.predicted.layout

    @property
    def error_array(self) -> Array:
        """Each run's outputs minus their predictions, (runs, outputs), without rounding errors."""
        errors = self.runs.output_array - self.predicted.means
        size = np.fmax.reduce(np.abs(self.runs.output_array), initial=0)
        return np.where(np.abs(errors) <= 1e-11 * size, 0, errors)

    @property
    def standardised_array(self) -> Array:
        """The same, over their predicted sds."""
        return divide(self.error_array, np.sqrt(self.predicted.variances))

    @cached_property
    def _replicates(self) -> list[Index]:
        return split_rows(group_rows(self.runs.input_array)[1])

    @property
    def _replicated(self) -> bool:
        return self.runs.stochastic and len(self._replicates) < len(self.runs)

    @cached_property
    def _means(self) -> tuple[Array, Array, Array]:
        """At each distinct input: the mean error, the emulator's variance, the mean's scatter."""
        scatter = (self.predicted.variances - self.predicted.reducible).clip(0)
        parts = np.where(
            np.isnan(self.error_array),
            np.nan,
            [self.error_array, self.predicted.reducible, scatter],
        )
        each = [parts[:, rows] for rows in self._replicates]
        errors, variances, scatter = np.stack([[*map(column_means, part)] for part in each], axis=1)
        scatter /= np.maximum([np.isfinite(part[0]).sum(axis=0) for part in each], 1)
        return errors, variances, scatter

    @property
    def _standardised_means(self) -> Array:
        errors, variances, scatter = self._means
        return divide(errors, np.sqrt(variances + scatter))

    @property
    def errors(self) -> xr.Dataset:
        """The standardised errors, along ``run``."""
        return self.layout.dataset(self.standardised_array, "run")

    def to_dataset(self) -> xr.Dataset:
        """A table along ``output``: ``rmse``, ``relative_rmse`` (over the output's sd), the shares
        ``within_2_sd`` and ``within_3_sd``, ``mahalanobis``, and its chi-square ``p_value``.

        Where a stochastic simulator has replicates, those four are also given for the mean at
        each input, as ``means_within_2_sd`` and so on.
        """  # noqa: D205
        errors, values = self.error_array, self.runs.output_array
        rmse = np.sqrt(column_means(errors**2))
        table = {
            "rmse": rmse,
            "relative_rmse": divide(
                rmse, np.sqrt(column_means((values - column_means(values)) ** 2))
            ),
            **_judged(self.standardised_array, self.mahalanobis),
        }
        if self._replicated:
            means = self._standardised_means
            judged = _judged(means, column_means(means**2))
            table |= {f"means_{name}": column for name, column in judged.items()}
        return self.layout.table(**table)

    @property
    def inflation(self) -> Array:
        """For each output, the least factor on the emulator's variance that covers these errors.

        With it they have a mean square of one, and 99% of them are within three sd. Where a
        simulator's own scatter is in the errors, only a clear excess counts against the emulator.
        """
        errors, variances, scatter = self._means
        squares = divide(errors**2, variances)
        tail = np.quantile(np.nan_to_num(squares, posinf=1e300), 0.99, axis=0, method="higher") / 9
        factors = np.fmax(
            np.fmax(column_means(squares.clip(None, 9 * np.maximum(tail, 1))), tail), 1
        )
        for column in np.flatnonzero(np.nansum(scatter, axis=0) > 0):
            factors[column] = _beyond_scatter(
                errors[:, column], variances[:, column], scatter[:, column]
            )
        return np.asarray(factors)


def _judged(standardised: Array, mahalanobis: Array) -> dict[str, Array]:
    """Each output's coverage, and the test of its Mahalanobis distance."""
    missing = np.isnan(standardised)
    count = np.minimum((~missing).sum(axis=0), _MOST_JOINT_RUNS)
    return {
        f"within_{sds}_sd": column_means(np.where(missing, np.nan, np.abs(standardised) <= sds))
        for sds in (2, 3)
    } | {"mahalanobis": mahalanobis, "p_value": special.chdtrc(count, mahalanobis * count)}


def _beyond_scatter(errors: Array, variances: Array, scatter: Array) -> float:
    """The least factor that brings the mean square within sampling error of one."""
    factors = np.geomspace(1, BEYOND_REPAIR, 50)
    # Scatter often has long tails, so no one run may count for more than four sd.
    squares = divide(errors[:, None] ** 2, np.outer(variances, factors) + scatter[:, None]).clip(
        None, 16
    )
    too_large = column_means(squares) > 1 + 3 * np.sqrt(2 / max(np.isfinite(errors).sum(), 1))
    return float(factors[min(too_large.sum(), len(factors) - 1)])


def diagnose(
    fitted: FittedEmulator, runs: Runs | None = None, outputs: Outputs = None
) -> Diagnostics:
    """Check an emulator on other runs or, by default, on its own, each predicted without it.

    Args:
        fitted: The emulator.
        runs: Runs that it was not fitted to.
        outputs: Which outputs; all by default.
    """
    layout = fitted.layout.select(outputs)
    if runs is None:
        return _independent(fitted.runs.select(layout), fitted.held_out(layout))
    runs = runs.successful().select(layout)
    predicted = fitted.predict(runs.inputs, layout)
    found = _independent(runs, predicted)
    if len(layout) > _MOST_JOINT_OUTPUTS:
        return found
    unit = fitted.space.to_unit(fitted.space.array(runs.inputs))
    distances = [
        _mahalanobis(*each, unit)
        for each in zip(
            fitted.surfaces(layout), found.standardised_array.T, predicted.variances.T, strict=True
        )
    ]
    return Diagnostics(runs, predicted, np.array(distances))


def _independent(runs: Runs, predicted: Moments) -> Diagnostics:
    errors = Diagnostics(runs, predicted, np.empty(0)).standardised_array
    return Diagnostics(runs, predicted, column_means(errors**2))


def _mahalanobis(surface: Surface, standardised: Array, variance: Array, unit: Array) -> float:
    rows = np.flatnonzero(~np.isnan(standardised))[:_MOST_JOINT_RUNS]
    if not rows.size or np.isinf(standardised[rows]).any():
        return np.inf if rows.size else np.nan
    sd = np.sqrt(variance[rows])
    correlation = divide(surface.covariance(unit[rows], unit[rows]), np.outer(sd, sd))
    np.fill_diagonal(correlation, 1 + 1e-6)
    return float(standardised[rows] @ np.linalg.solve(correlation, standardised[rows]) / len(rows))
