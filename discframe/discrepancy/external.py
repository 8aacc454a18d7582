"""External discrepancy: what no experiment on the simulator can measure."""

from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from attrs import field, frozen

from discframe.core.arrays import Array, Index
from discframe.core.correlation import Correlation
from discframe.core.covariance import Covariance, Mapped
from discframe.core.derived import ORIGIN
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import InputError, listing
from discframe.core.grid import Grid
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.discrepancy.correlated import Among, Remembered, Separable, process_of, stated
from discframe.discrepancy.pairs import Named, Pairs
from discframe.discrepancy.scaling import Scaling, Weights, as_weights
from discframe.discrepancy.varying import ByInput, Varying

_DEFAULTS = {"sd": 0.0, "relative_sd": 0.0, "mean": 0.0, "scale": 1.0}


class _Placed(NamedTuple):
    """The arguments, for each cell of one grid."""

    numbers: dict[str, Varying]
    correlation: Correlation | None
    scaling: Scaling | None
    origins: Array


@frozen(eq=False, repr=False)
class ExternalDiscrepancy(Discrepancy):
    """Reality is g + eps for g = M f, as in (4.1), where eps has the correlation R.

    ::

        E eps = mean
        Cov(eps_i, eps_j) = R_ij (sd_i sd_j + relative_sd_i relative_sd_j E[g_i g_j])

    Each of the first four arguments is for all outputs, or is a dict or Dataset by variable; a
    variable that is left out gets the default. It may be a number, an array or a DataArray. To
    depend on the inputs, it is a function of some of them by name, or a DataArray with a dimension
    named after each, which is interpolated. For errors of several kinds, add discrepancies.

    Args:
        sd: The absolute part of the error, in each output's units.
        relative_sd: The part that is a share of the model's output: 0.15 for 15%. The time of a
            peak or a trough counts from the start of its window.
        mean: The expected error: reality minus the model.
        scale: A factor on each row of M: its diagonal, if there is no ``matrix``.
        matrix: The rows of M that mix outputs, as ``{target: {source: weight}}``. A weight is a
            number, an array (target cells, source cells) that may be sparse, or a DataArray
            (target's labels, source's labels) along one dimension.
        lengths: For each coordinate by name, the lag at which R is 1/e: in days for dates, and
            infinite for a common error. Errors are independent along any other dimension.
        smoothness: Of the errors along those coordinates: 0.5 (rough), 1.5, 2.5 or infinity.
        between: The correlation between variables at the same place: one number, pairs such as
            ``{"prey": {"predator": -0.5}}``, or a DataArray labelled by variable on both sides.
        correlation: In place of ``lengths`` and ``between``, R itself: one number for all pairs of
            outputs, such as 1 for a common error; or pairs or a DataArray, by labels such as
            ``"mass[time=4]"``.
    """

    sd: ByInput = 0.0
    relative_sd: ByInput = 0.0
    mean: ByInput = 0.0
    scale: ByInput = 1.0
    matrix: Weights = field(default=None, kw_only=True, converter=as_weights)
    lengths: Mapping[str, float] = field(factory=dict, kw_only=True)
    smoothness: float = field(default=1.5, kw_only=True)
    between: Pairs = field(default=0.0, kw_only=True)
    correlation: Pairs = field(default=0.0, kw_only=True)

    def __attrs_post_init__(self) -> None:
        for name in _DEFAULTS:
            given = getattr(self, name)
            for values in given.values() if isinstance(given, Mapping) else [given]:
                if not callable(values):
                    _check_numbers(name, values)
        process_of(self.lengths, self.smoothness)
        for name, least in (("between", -1), ("correlation", 0)):
            if not isinstance(given := getattr(self, name), Real):
                Named.of(given, name)
            elif not least <= float(given) <= 1:
                raise InputError(f"The discrepancy's {name} must be {least} to 1, not {given}.")
        if _given(self.correlation) and (self.lengths or _given(self.between)):
            raise InputError(
                "correlation states the whole of R, so it cannot be given with lengths or between. "
                "For errors of both kinds, add two discrepancies."
            )

    def needs(self, outputs: Layout) -> Layout:
        """The outputs, and any others that M mixes into them."""
        scaling = self._on(outputs.grid).scaling if self.matrix else None
        return scaling.needs(outputs) if scaling else outputs

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        """Scale the prediction, and add the error."""
        layout = prediction.layout
        numbers, correlation, scaling, origins = self._on(layout.grid)
        sd, relative_sd, mean, scale = (
            _checked(name, each, inputs, layout) for name, each in numbers.items()
        )
        scaled = scaling.apply(prediction) if scaling else prediction
        scaled = scaled if (scale == 1).all() else scaled.times(scale)
        sizes = scaled.means - origins[layout.cells] if origins.any() else scaled.means
        if correlation is None:
            return scaled.plus(
                mean, np.sqrt(sd**2 + relative_sd**2 * (sizes**2 + scaled.variances))
            )
        among = Among(correlation, layout.cells)
        if not relative_sd.any():
            return scaled.plus(mean, sd, among)
        # E[g_i g_j] is E g_i E g_j + Cov(g_i, g_j). The signs matter to a common factor.
        reality = scaled.plus(mean, relative_sd * sizes, among)
        if scaled.variances.any():
            reality += _share_of_uncertainty(scaled, relative_sd, among)
        return reality.plus(0, sd, among) if sd.any() else reality

    @cached_property
    def _by_grid(self) -> WeakKeyDictionary[Grid, _Placed]:
        return WeakKeyDictionary()

    def _on(self, grid: Grid) -> _Placed:
        if grid not in self._by_grid:
            correlation: Correlation | None = None
            if _given(self.correlation):
                correlation = stated(self.correlation, grid)
            elif self.lengths or _given(self.between):
                correlation = Separable.of(grid, self.lengths, self.smoothness, self.between)
            origins = {name: grid.template[name].attrs.get(ORIGIN, 0.0) for name in grid.cells}
            self._by_grid[grid] = _Placed(
                {
                    name: Varying.of(getattr(self, name), grid, f"the discrepancy's {name}", usual)
                    for name, usual in _DEFAULTS.items()
                },
                Remembered(correlation) if correlation else None,
                Scaling.of(self.matrix, grid) if self.matrix else None,
                grid.spread(origins, "the origins"),
            )
        return self._by_grid[grid]


def _given(pairs: Pairs) -> bool:
    return not isinstance(pairs, Real) or bool(pairs)


def _check_numbers(name: str, values: Any) -> None:
    array = np.asarray(values)
    if array.dtype.kind not in "iuf":
        raise InputError(f"The discrepancy's {name} must be numbers, not {values!r}.")
    if name.endswith("sd") and (array < 0).any():
        raise InputError(f"The discrepancy's {name} is negative: {np.nanmin(array):g}.")
    if name == "relative_sd" and (array >= 5).any():
        raise InputError("relative_sd is a share, not a percentage: write 0.15 for 15%.")


def _checked(name: str, numbers: Varying, inputs: Mapping[str, Array], layout: Layout) -> Array:
    values = numbers.at(inputs, layout.cells)
    if not np.isfinite(values).all():
        point, _ = np.argwhere(absent := ~np.isfinite(values))[0]
        labels = listing(map(layout.grid.label, layout.cells[absent[point]]), 4)
        where = listing(f"{key}={each[point]:.4g}" for key, each in inputs.items())
        where = f" at {where}" if numbers.terms else ""
        raise InputError(f"The discrepancy's {name} has no value for {labels}{where}.")
    if numbers.terms:
        _check_numbers(name, values)
    return values


def _share_of_uncertainty(scaled: Moments, share: Array, correlation: Correlation) -> Moments:
    """The moments of (g - E g) times an independent error whose sd is ``share``."""
    zero = np.broadcast_to(0.0, scaled.means.shape)
    product = _Product(scaled.structure, correlation)
    structure = Mapped(product, np.arange(len(scaled.layout)), share + zero)
    return Moments(scaled.layout, zero, share**2 * scaled.variances, zero, structure)


@frozen(eq=False)
class _Product(Covariance):
    """The covariance of the product, output by output, of two independent vectors about zero."""

    first: Covariance
    second: Correlation

    def block(self, points: Index, rows: Index, columns: Index) -> Array:
        return self.first.block(points, rows, columns) * self.second.block(rows, columns)

    def draw(self, points: Index, outputs: Index, rng: np.random.Generator) -> Array:
        return self.first.draw(points, outputs, rng) * self.second.draw(len(points), outputs, rng)
