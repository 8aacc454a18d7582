"""What ABC carries from one generation to the next, and the record that it leaves."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from attrs import asdict, filters, frozen

from discframe.core.arrays import Array, Index, Mask
from discframe.core.display import Tabulated


class Particles(NamedTuple):
    """Inputs that have each had one run.

    Attributes:
        scores: The inputs' normal scores under their priors, (particles, inputs).
        distances: A particle is accepted if this is at most the tolerance. NaN if its run failed.
        log_kernels: The log density of the observations given its run; 0 for a uniform kernel.
        log_ratios: The log of the prior's density over that of the proposal.
    """

    scores: Array
    distances: Array
    log_kernels: Array
    log_ratios: Array

    @classmethod
    def join(cls, parts: Sequence["Particles"]) -> "Particles":
        """All of them, in order."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Index | Mask) -> "Particles":
        """Some of them."""
        return Particles(*(each[rows] for each in self))

    def within(self, tolerance: float) -> "Particles":
        """Those that are accepted, as an infinite distance never is."""
        return self.take(np.isfinite(self.distances) & (self.distances <= tolerance))

    def weights(self, tolerance: float | None = None) -> Array:
        """Weights for the distribution of accepted inputs, or for the posterior given a tolerance.

        They differ only for a Gaussian kernel K. It accepts with probability min(1, K / c), where
        c = exp(-tolerance), so a run above that bound needs the further weight K / c.
        """
        logs = self.log_ratios
        if tolerance is not None:
            logs = logs + np.maximum(self.log_kernels, -tolerance)
        return np.asarray(np.exp(logs - logs.max(initial=-np.inf)))


class Generation(NamedTuple):
    """One row of :attr:`Generations.table`."""

    method: str
    tolerance: float
    calls: int
    failures: int
    acceptance_rate: float
    ess: float


@frozen(repr=False)
class Generations(Tabulated):
    """How an :class:`ABC` went: ``study.results["generations"]``.

    Attributes:
        rows: Each whole generation.
        calls: The simulator's runs, with those of any pilot and any unfinished generation.
        failures: How many of them failed, or had no distance.
        stopped: Why it stopped short; empty if it did not.
        kernel: ``"uniform"``; or ``"gaussian"``, whose tolerance is minus the log of its bound.
    """

    rows: tuple[Generation, ...]
    calls: int
    failures: int
    stopped: str
    kernel: str

    @property
    def table(self) -> pd.DataFrame:
        """Each generation's method, tolerance, calls, failures, acceptance rate and ESS."""
        numbers = pd.RangeIndex(1, len(self.rows) + 1, name="generation")
        return pd.DataFrame(self.rows, numbers, list(Generation._fields))

    def to_dataset(self) -> xr.Dataset:
        """The table along ``generation``, with the figures for the whole run as attributes."""
        table = self.table
        columns = {str(name): ("generation", each.tolist()) for name, each in table.items()}
        whole = asdict(self, filter=filters.exclude("rows"))
        return xr.Dataset(columns, {"generation": table.index.to_numpy()}, whole)

    def _heading(self) -> str:
        stopped = f"; stopped early: {self.stopped}" if self.stopped else ""
        return f"Generations: {len(self.rows)}, from {self.calls:,} runs{stopped}"

    def _table(self) -> pd.DataFrame:
        return self.table


class Stage(NamedTuple):
    """All that is needed to go on after a whole generation.

    Attributes:
        rows: The generations so far.
        particles: The last one's; or if there are chains, those from which they started.
        done: Whether the method has finished.
        walkers: Where each Markov chain stands.
        walks: The scores that they have recorded, (records, walkers, inputs).
    """

    rows: tuple[Generation, ...]
    particles: Particles
    done: bool
    walkers: Particles | None = None
    walks: Array | None = None

    @property
    def tolerance(self) -> float:
        """The last generation's."""
        return self.rows[-1].tolerance
