"""Estimating the log likelihood at chosen inputs, from replicates of the simulator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from attrs import astuple, define, field, frozen

from discframe.analysis.abc.batches import Batches
from discframe.analysis.abc.kernels import Errors
from discframe.analysis.abc.synthetic import blur_for, smoothed, synthetic
from discframe.core.arrays import Array, Index, Mask, chunks
from discframe.core.runs import Runs
from discframe.core.seeds import generator
from discframe.core.space import ParameterSpace

_VALUES_AT_ONCE = 2**21


@frozen(eq=False)
class Estimates:
    """Noisy log likelihoods, one row an input.

    Attributes:
        inputs: (points, inputs).
        values: The estimates; NaN where the replicates gave none.
        variances: Of their errors.
        failures: How many replicates failed, or lacked a summary.
        wave: The wave that asked for each.
    """

    inputs: Array
    values: Array
    variances: Array
    failures: Index
    wave: Index

    @classmethod
    def join(cls, parts: Sequence["Estimates"]) -> "Estimates":
        """The rows of each in turn."""
        return cls(*map(np.concatenate, zip(*(part._columns for part in parts), strict=True)))

    @property
    def _columns(self) -> tuple[Any, ...]:
        return astuple(self, recurse=False)

    def take(self, rows: Mask | slice) -> "Estimates":
        """Some of the rows."""
        return Estimates(*(column[rows] for column in self._columns))

    @property
    def missing(self) -> Mask:
        """Where there is no estimate."""
        return np.asarray(np.isnan(self.values))

    def to_dataset(self, space: ParameterSpace) -> xr.Dataset:
        """The table, along ``point``, with the inputs as coordinates."""
        table = {
            "log_likelihood": self.values,
            "log_likelihood_sd": np.sqrt(self.variances),
            "failed_runs": self.failures,
            "wave": self.wave,
        }
        columns = {name: ("point", column) for name, column in table.items()}
        return xr.Dataset(columns, space.dataset(self.inputs).data_vars)


@define
class Estimator:
    """Simulates data = f(x) + eps + e many times at each input, and compares their summaries.

    A costly simulator's runs are all kept. Of a fast one's, a study's folder keeps the estimates.

    Attributes:
        batches: Gives f, and the summaries.
        errors: Gives eps and e.
        tolerance: The kernel's sd for each summary; None for the synthetic likelihood.
        replicates: The runs at each input.
        runs: Those made so far, if they are kept.
        cause: Why one of them failed, if any did.
        blur: The sd of the noise added to each summary, which the first runs decide.
    """

    batches: Batches
    errors: Errors
    tolerance: Array | None
    replicates: int
    runs: list[Runs] = field(factory=list)
    cause: str = ""
    blur: Array | None = None

    @property
    def identity(self) -> list[Any]:
        """What defines the likelihood, apart from the simulator and the discrepancy."""
        observations, derived = self.errors.observations, self.batches.study.derived
        data = [observations.layout.labels, observations.moments, derived]
        return [data, self.batches.summariser.identity, self.tolerance]

    def at(self, inputs: Array, wave: int) -> Estimates:
        """The estimates at ``inputs`` (points, inputs)."""
        size = max(_VALUES_AT_ONCE // (self.replicates * len(self.errors.layout)), 1)
        parts = chunks(len(inputs), size)
        return Estimates.join([self._recalled(inputs[part], wave, part.start) for part in parts])

    def _recalled(self, inputs: Array, wave: int, start: int) -> Estimates:
        study, errors = self.batches.study, self.errors
        checkpoint = None
        if not self.batches.keep:
            checkpoint = study.runner.checkpoint(
                [inputs, wave, start, study.seed, self.replicates, self.blur],
                self.identity,
                errors.discrepancy.parts if errors.discrepancy else None,
            )
        found = checkpoint.load() if checkpoint else None
        if not found:
            found = (*self._made(inputs, wave, start), self.blur)
            if checkpoint:
                checkpoint.save(found)
        estimates: Estimates = found[0]
        self.cause, self.blur = self.cause or found[1], found[2]
        return estimates

    def _made(self, inputs: Array, wave: int, start: int) -> tuple[Estimates, str]:
        batches, rows = self.batches, inputs.repeat(self.replicates, axis=0)
        seeds = batches.seeds(len(rows), "likelihood", wave, start)
        outputs, cause, runs = batches.outputs(rows, seeds, self.errors.needed)
        if runs:
            self.runs.append(runs)
        data = np.full((len(rows), len(self.errors.observations)), np.nan)
        rng = generator(batches.study.seed, "likelihood errors", wave, start)
        if (good := np.isfinite(outputs).all(axis=1)).any():
            data[good] = self.errors.added_to(rows[good], outputs[good], rng)
        misses = batches.summariser(data) - batches.summariser.observed
        misses = misses.reshape(len(inputs), self.replicates, -1)
        if self.tolerance is None:
            self.blur = blur_for(misses) if self.blur is None else self.blur
            misses += self.blur * rng.standard_normal(misses.shape)
        values, variances = np.transpose([self._estimate(each) for each in misses])
        failures = np.isnan(misses[..., 0]).sum(axis=1)
        return Estimates(inputs, values, variances, failures, np.full(len(inputs), wave)), cause

    def _estimate(self, misses: Array) -> tuple[float, float]:
        """The real data are no failure, so the chance of success is a factor of the likelihood."""
        usable = misses[~np.isnan(misses[:, 0])]
        value, variance = (
            synthetic(usable) if self.tolerance is None else smoothed(usable, self.tolerance)
        )
        if np.isnan(value):
            return np.nan, np.nan
        share = len(usable) / len(misses)
        return value + np.log(share), variance + (1 - share) / len(usable)
