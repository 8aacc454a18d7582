"""Which source of internal discrepancy matters, for each output."""

from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from attrs import frozen

from discframe.core.arrays import Array, divide
from discframe.core.display import Tabulated
from discframe.core.errors import InputError, counted
from discframe.core.layout import Layout, Outputs
from discframe.core.summary import column_means
from discframe.discrepancy.experimenting import sources
from discframe.study.record import Study

INTERACTION = "interaction"


@frozen(eq=False, repr=False, slots=False)
class Attribution(Tabulated):
    """Each source's part in the bias B (3.1) and the variance V (3.2) at the test point.

    The last entry along ``source`` is the interaction: what the sources do together, beyond the
    sum of what each does alone. It may be negative, and with it the shares sum to one. Each
    Dataset has a first dimension ``estimate``, which holds the value and its standard error.

    Attributes:
        layout: The outputs.
        sources: The names along ``source``.
        shifts: What each draw adds to B, (draws, sources, outputs); NaN if a run lacks the output.
        squares: The same for V.
    """

    layout: Layout
    sources: tuple[str, ...]
    shifts: Array
    squares: Array

    def _label(self, value: Array, influence: Array) -> xr.Dataset:
        draws = np.isfinite(influence).sum(axis=0)
        error = np.sqrt(column_means(influence**2) / np.where(draws > 1, draws - 1, np.nan))
        return self.layout.dataset(np.array([value, error]), "estimate", "source").assign_coords(
            estimate=["value", "se"], source=list(self.sources)
        )

    def _amount(self, terms: Array) -> xr.Dataset:
        return self._label(column_means(terms), terms - column_means(terms))

    def _share(self, terms: Array) -> xr.Dataset:
        share, totals = _shares(terms), terms.sum(axis=1, keepdims=True)
        return self._label(share, divide(terms - share * totals, column_means(totals)))

    @cached_property
    def bias(self) -> xr.Dataset:
        """Each source's part of B, in the outputs' units."""
        return self._amount(self.shifts)

    @cached_property
    def variance(self) -> xr.Dataset:
        """Each source's part of V."""
        return self._amount(self.squares)

    @cached_property
    def bias_share(self) -> xr.Dataset:
        """Each source's share of B. Where B is near zero this means little, and se is large."""
        return self._share(self.shifts)

    @cached_property
    def variance_share(self) -> xr.Dataset:
        """Each source's share of V."""
        return self._share(self.squares)

    def to_dataset(self) -> xr.Dataset:
        """All four of those, along ``measure``."""
        names = ["bias", "variance", "bias_share", "variance_share"]
        parts: list[xr.Dataset] = [getattr(self, name) for name in names]
        return xr.concat(parts, pd.Index(names, name="measure"))

    @property
    def ranking(self) -> "pd.Series[float]":
        """The sources by their mean share of B² + V over the outputs: what to improve first."""
        bias = column_means(self.shifts)
        parts = column_means(self.squares) + bias * bias.sum(axis=0)
        shares = column_means(_shares(parts[None]).T)
        return pd.Series(shares, list(self.sources), name="share").sort_values(ascending=False)

    def _heading(self) -> str:
        return f"Attribution: mean share of B² + V, {counted(len(self.layout), 'output')}"

    def _table(self) -> pd.DataFrame:
        return self.ranking.map("{:z.0%}".format).to_frame()


def _shares(terms: Array) -> Array:
    parts = column_means(terms)
    return np.asarray(parts / np.where((total := parts.sum(axis=0)) == 0, np.nan, total))


def attribute(study: Study, outputs: Outputs = None) -> Attribution:
    """Share the internal discrepancy of ``outputs`` between its sources. It makes no run.

    An assessment gives each source alone the very draws that it has among the others, so sources
    that simply add show an interaction of exactly zero.
    """
    found = sources(study)
    *alone, together = found.values()
    if not alone and len(study.results.get("sources", ())) > 1:
        raise InputError("No source was run alone: assess with a larger draws_alone or budget.")
    layout = together.layout.select(outputs)
    draws = min(len(each.perturbed) for each in found.values())
    changes, noises = [], []
    for each in [*(alone or [together]), together]:
        columns = each.layout.locate(layout)
        changes.append(each.changes(0)[:draws, columns])
        noises.append((each.deviations(0)[1] * each.parted)[:draws, columns])
    change, noise = np.stack(changes, axis=1), np.stack(noises, axis=1)
    change = np.where(np.isfinite(change).all(axis=1, keepdims=True), change, np.nan)
    deviation, count = change - column_means(change), np.isfinite(change).sum(axis=0)
    # Where a stochastic simulator's paths part, its own noise is in each run once, and must go.
    squares = deviation * (deviation + 2 * noise)
    apart = np.where(
        noise.any(axis=(0, 1)), squares[:, :-1].sum(axis=1), deviation[:, :-1].sum(axis=1) ** 2
    )
    squares[:, -1] -= apart
    change[:, -1] -= change[:, :-1].sum(axis=1)
    names = list(found)[:-1] or study.results.get("sources", list(found))
    return Attribution(
        layout,
        (*names, INTERACTION),
        -change,
        squares * count / np.where(count > 1, count - 1, np.nan),
    )
