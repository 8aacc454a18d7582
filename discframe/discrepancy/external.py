"""External discrepancy: what no experiment on the simulator can measure."""

from collections.abc import Mapping

import numpy as np
from attrs import field, frozen

from discframe.core.arrays import Array
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import InputError, listing
from discframe.core.grid import PerOutput
from discframe.core.layout import Layout
from discframe.core.moments import Moments

_FIELDS = ("sd", "relative_sd", "mean", "scale")


@frozen(eq=False)
class ExternalDiscrepancy(Discrepancy):
    """Reality is M f + eps, as in (4.1), with eps independent between outputs.

    ::

        E eps = mean,    Var eps = sd² + relative_sd² E[(M f)²]

    Each argument is one number for all outputs, or a dict or Dataset with a number, array or
    DataArray for each variable. A variable that is left out gets the default.

    Args:
        sd: The absolute part of the error, in each output's units.
        relative_sd: The part that is a share of the model's output: 0.15 for 15%.
        mean: The expected error: reality minus the model.
        scale: The diagonal of M.
    """

    sd: PerOutput = 0.0
    relative_sd: PerOutput = 0.0
    mean: PerOutput = 0.0
    scale: PerOutput = 1.0
    _by_grid: dict[bytes, Array] = field(factory=dict, init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        for name in _FIELDS:
            given = getattr(self, name)
            for values in given.values() if isinstance(given, Mapping) else [given]:
                if np.asarray(values).dtype.kind not in "iuf":
                    raise InputError(f"The discrepancy's {name} must be numbers, not {values!r}.")
                if name.endswith("sd") and (np.asarray(values) < 0).any():
                    raise InputError(
                        f"The discrepancy's {name} is negative: {np.nanmin(values):g}."
                    )
                if name == "relative_sd" and (np.asarray(values) >= 5).any():
                    raise InputError(
                        "relative_sd is a share, not a percentage: write 0.15 for 15%."
                    )

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        """Scale the prediction, and add the error."""
        sd, relative_sd, mean, scale = self._numbers(prediction.layout)
        scaled = prediction if (scale == 1).all() else prediction.times(scale)
        return scaled.plus(
            mean, np.sqrt(sd**2 + relative_sd**2 * (scaled.means**2 + scaled.variances))
        )

    def _numbers(self, layout: Layout) -> Array:
        """Each of the four arguments for each output, (4, outputs)."""
        grid = layout.grid
        if grid.key not in self._by_grid:
            self._by_grid[grid.key] = np.array(
                [
                    grid.spread(getattr(self, name), f"the discrepancy's {name}", name == "scale")
                    for name in _FIELDS
                ]
            )
        numbers = self._by_grid[grid.key][:, layout.cells]
        for name, absent in zip(_FIELDS, ~np.isfinite(numbers), strict=True):
            if absent.any():
                labels = listing(map(grid.label, layout.cells[absent]), 4)
                raise InputError(f"The discrepancy's {name} has no value for {labels}.")
        return numbers
