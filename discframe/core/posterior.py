"""A sample from a posterior distribution of the inputs."""

import logging
from collections.abc import Mapping
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from attrs import field, frozen

from discframe.core.arrays import Array, Index
from discframe.core.discrepancy import Discrepancy
from discframe.core.display import Tabulated
from discframe.core.errors import require_count
from discframe.core.seeds import generator
from discframe.core.space import ParameterSpace
from discframe.core.weights import effective_sizes, resample

MOST_R_HAT = 1.01
LEAST_EFFECTIVE_DRAWS = 400


@frozen(eq=False, repr=False, slots=False)
class Posterior(Tabulated):
    """Draws of the inputs: Markov chains, or one weighted sample.

    Attributes:
        space: The inputs.
        draws: (chains, draws, inputs).
        weights: (chains, draws), in any scale; None for Markov chains.
        statistics: Other values for each draw, such as its ``log_likelihood``.
        details: Figures about the whole run, such as its ``acceptance_rate``.
        discrepancy: That which it assumed, if it was not the study's own.
        why_no_forecast: If a forecast's likelihood would not agree with it, the reason.
    """

    space: ParameterSpace
    draws: Array
    weights: Array | None = None
    statistics: Mapping[str, Array] = field(factory=dict)
    details: Mapping[str, float | str] = field(factory=dict)
    discrepancy: Discrepancy | None = None
    why_no_forecast: str = ""

    @property
    def input_array(self) -> Array:
        """Every draw, (draws, inputs)."""
        return self.draws.reshape(-1, len(self.space))

    @property
    def weight_array(self) -> Array:
        """The weight of each row of ``input_array``; they sum to one."""
        weights = np.ones(len(self.input_array)) if self.weights is None else self.weights.ravel()
        return np.asarray(weights / weights.sum())

    def _rows(self, count: int, seed: int) -> Index:
        rng = generator(seed, "posterior")
        order = rng.permutation(len(self.input_array))
        return order[resample(self.weight_array[order], count, rng)]

    def sample(self, count: int, seed: int = 0) -> xr.Dataset:
        """Equally weighted inputs, along ``point``."""
        require_count("The size of a sample", count)
        return self.space.dataset(self.input_array[self._rows(count, seed)])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """For each input: its mean, sd, median and 95% interval, and the checks of convergence.

        ``ess`` is the effective number of draws: for chains, the less of that for the bulk and
        that for the tails; for weights, the less of (sum w)² / sum w² and that for the mean.
        ``r_hat`` is the rank-normalised split R-hat of Vehtari et al. (2021).
        """
        values, weights = self.input_array, self.weight_array
        mean = weights @ values
        lower, median, upper = np.quantile(
            values, [0.025, 0.5, 0.975], axis=0, weights=weights, method="inverted_cdf"
        )
        table = {"mean": mean, "sd": np.sqrt(weights @ (values - mean) ** 2)}
        table |= {"lower": lower, "median": median, "upper": upper, **self._checks()}
        return pd.DataFrame(table, list(self.space))

    def _checks(self) -> dict[str, Array]:
        if self.weights is not None:
            return {"ess": effective_sizes(self.input_array, self.weight_array)}
        from arviz_stats.base import array_stats  # slow to import

        varies = np.ptp(self.input_array, axis=0) > 0
        chains, checks = np.moveaxis(self.draws, -1, 0)[varies], np.full((2, len(varies)), np.nan)
        if varies.any():
            with np.errstate(divide="ignore", invalid="ignore"):
                tail = array_stats.ess(chains, method="tail", prob=(0.05, 0.95))
                checks[0, varies] = np.fmin(array_stats.ess(chains), tail)
                checks[1, varies] = array_stats.rhat(chains)
        else:  # the data pin every input, so each draw is exact
            checks[0], checks[1] = len(self.input_array), 1
        return {"ess": checks[0], "r_hat": checks[1]}

    @property
    def converged(self) -> bool:
        """Whether every input has 400 effective draws, and an R-hat of at most 1.01."""
        table = self.summary
        mixed = "r_hat" not in table or not (table["r_hat"] > MOST_R_HAT).any()
        return mixed and not (table["ess"] < LEAST_EFFECTIVE_DRAWS).any()

    def suffices(self, draws: int) -> bool:
        """Whether it has converged, with this many effective draws of every input."""
        return self.converged and not (self.summary["ess"] < draws).any()

    def verdict(self, draws: int) -> tuple[str, int]:
        """The same for Markov chains in words, and the level at which to log them."""
        table = self.summary
        finding = (
            f"The posterior has {len(self.input_array):,} draws, worth at least "
            f"{table['ess'].min():.0f}; the largest R-hat is {table['r_hat'].max():.3f}."
        )
        if self.suffices(draws):
            return finding, logging.INFO
        return f"{finding} That is too few to trust: raise most_steps.", logging.WARNING

    def to_dataset(self) -> xr.Dataset:
        """The draws along ``chain`` and ``draw``, with any ``weight`` as a coordinate."""
        inputs = self.space.columns(self.input_array)
        found = self._by_draw(
            {name: each.reshape(self.draws.shape[:2]) for name, each in inputs.items()}
        )
        if self.weights is None:
            return found
        return found.assign_coords(weight=(("chain", "draw"), self.weights / self.weights.sum()))

    def _by_draw(self, values: Mapping[str, Array]) -> xr.Dataset:
        chains, draws, _ = self.draws.shape
        return xr.Dataset(
            {name: (("chain", "draw"), each) for name, each in values.items()},
            {"chain": np.arange(chains), "draw": np.arange(draws)},
            {"inference_library": "discframe", **self.details},
        )

    def to_datatree(self) -> xr.DataTree:
        """The groups ``posterior`` and ``sample_stats``, as ArviZ lays them out.

        ArviZ ignores weights, so a weighted sample is resampled for those groups, and also stands
        whole in ``weighted_posterior``.
        """
        if self.weights is None:
            groups = {
                "posterior": self.to_dataset(),
                "sample_stats": self._by_draw(self.statistics),
            }
            return xr.DataTree.from_dict(groups)
        rows = self._rows(len(self.input_array), 0)
        statistics = {name: each.ravel()[None, rows] for name, each in self.statistics.items()}
        equal = Posterior(self.space, self.input_array[None, rows], None, statistics, self.details)
        return equal.to_datatree().assign(weighted_posterior=xr.DataTree(self.to_dataset()))

    def _heading(self) -> str:
        return f"Posterior: {len(self.input_array):,} draws"

    def _table(self) -> pd.DataFrame:
        return self.summary
