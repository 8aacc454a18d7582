"""Groups that share one value in the simulator, but not in reality: (2) of section 3(a)."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from attrs import field, frozen

from discframe.core.arrays import Array, divide
from discframe.core.errors import InputError, listing
from discframe.core.processes import StationaryProcess
from discframe.discrepancy.perturbations.changes import Change, Composable, Defaults, chances
from discframe.discrepancy.perturbations.sizes import (
    either,
    optional_share,
    optional_size,
    require_one,
)
from discframe.discrepancy.perturbations.targets import Target, as_names, how_to_declare


@frozen(eq=False, repr=False)
class Subgroups(Composable):
    """Gives each group its own factor or offset on parameters, independently for each.

    Args:
        names: The inputs or fixed parameters that differ between groups.
        sd: The sd of an offset about zero, in the parameter's own units.
        relative_sd: Or else the sd of the log of a factor whose mean is one.
        dim: The dimension that lists the groups, if there is more than one besides ``time``.
        lengths: For ordered groups, the distance at which the correlation exp(-distance / length)
            is 1/e, as in ``{"age": 2}``: in the labels' units if they are numbers, and otherwise
            in places. By default the groups are independent.
        keep_mean: Whether to adjust each draw so that the mean over the groups is unchanged.
        weights: The groups' sizes in that mean, in order or by label; equal by default.
        signed: Whether an ``sd`` may take below zero a parameter that is never so otherwise.
    """

    names: tuple[str, ...] = field(converter=as_names)
    sd: float | None = optional_size()
    relative_sd: float | None = optional_share()
    dim: str | None = field(default=None, kw_only=True)
    lengths: Mapping[str, float] | None = field(default=None, kw_only=True)
    keep_mean: bool = field(default=False, kw_only=True)
    weights: Sequence[float] | Mapping[str, float] | None = field(default=None, kw_only=True)
    signed: bool = field(default=False, kw_only=True)

    def __attrs_post_init__(self) -> None:
        require_one(self, "sd", "relative_sd")
        if self.lengths is not None:
            StationaryProcess(self.lengths)
        if self.weights is not None and not self.keep_mean:
            raise InputError("Subgroups uses weights only with keep_mean=True.")

    @property
    def label(self) -> str:
        """Such as ``contact by age``."""
        return f"{listing(self.names)} by {self.dim or 'group'}"

    def changes(
        self, count: int, rng: np.random.Generator, defaults: Defaults, size: float
    ) -> dict[str, Change]:
        """Draw each group's factor or offset, which holds along any other dimension."""
        changes = {}
        for name in self.names:
            target = Target.of(
                defaults, name, relative=self.sd is None, example=self.dim or "group"
            )
            grid, dim = target.grid, self._dimension(name, target.grid)
            along = [-1 if each == dim else 1 for each in grid.dims]
            standard = self._standard(grid[dim], count, rng).reshape(count, *along)
            standard = np.broadcast_to(standard, (count, *grid.shape)).copy()
            sd = size * either(self.sd, self.relative_sd)
            if not self.signed:
                target.require_sign_kept(defaults, name, sd)
            change = target.noise(standard, sd)
            if self.keep_mean:
                weights = self._weights(grid[dim].values).reshape(along)
                shared = defaults.get(name, 1.0)
                change = _centred(change, weights, shared, grid.dims.index(dim) - grid.ndim)
            changes[target.setting] = change
        return changes

    def _dimension(self, name: str, grid: xr.DataArray) -> Hashable:
        dims = [d for d in grid.dims if (d == self.dim if self.dim else d != "time")]
        if len(dims) > 1:
            raise InputError(f"Say with dim= which of {listing(dims)} lists the groups.")
        if not dims or grid.sizes[dims[0]] < 2:
            role = "variation" if self.sd is None else "offset"
            advice = how_to_declare(name, [self.dim or "group"], role)
            raise InputError(f"{name!r} does not have two or more groups. {advice}")
        return dims[0]

    def _standard(self, groups: xr.DataArray, count: int, rng: np.random.Generator) -> Array:
        if self.lengths is None:
            return rng.standard_normal((count, len(groups)))
        places = groups.values if groups.dtype.kind in "iuf" else np.arange(len(groups))
        return StationaryProcess(self.lengths, 0.5).sample({str(groups.name): places}, count, rng)

    def _weights(self, labels: np.ndarray) -> Array:
        if not isinstance(self.weights, Mapping):
            return chances(self.weights, len(labels))
        by_label = {str(label): weight for label, weight in self.weights.items()}
        if by_label.keys() != set(map(str, labels)):
            raise InputError(f"weights must name each of the groups: {listing(labels, 20)}.")
        return chances([by_label[str(label)] for label in labels], len(labels))


def _centred(change: Change, weights: Array, shared: Any, axis: int) -> Change:
    """The change that leaves the weighted mean of ``shared`` along ``axis`` as it was."""
    if change.offset is not None:
        return Change(offset=change.offset - (weights * change.offset).sum(axis, keepdims=True))
    assert change.factor is not None
    shares = weights * np.asarray(shared)
    if shares.min() < 0 < shares.max():
        raise InputError("Factors cannot keep the mean of values of both signs: give an sd.")
    before, after = (each.sum(axis, keepdims=True) for each in (shares, shares * change.factor))
    return Change(factor=change.factor * np.where(before == 0, 1, divide(before, after)))
