"""The table of targets."""

import logging
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from discframe.core.arrays import Array, Mask
from discframe.core.errors import InputError, listing
from discframe.core.observations import Observations
from discframe.tables.labels import gathered
from discframe.tables.source import File
from discframe.tables.table import Table

logger = logging.getLogger(__name__)

_COLUMNS = ("value", "sd", "lower", "upper", "discrepancy_mean", "discrepancy_sd", "relative_sd")


class Targets(NamedTuple):
    """What a simulator must match.

    Attributes:
        observations: The values and intervals.
        discrepancy: The ``mean`` and the ``sd`` of reality minus the simulator, by output, for
            ``ExternalDiscrepancy(**discrepancy)``.
    """

    observations: Observations
    discrepancy: dict[str, Any]


def read_targets(path: File, *, labelled: bool = False) -> Targets:
    """Read targets. An output with neither a value nor an interval is left out, with a warning.

    Args:
        path: A table with the column ``output``, and in each row either ``value`` and ``sd``, or
            ``lower`` and ``upper``, of which one may be empty. The columns ``discrepancy_mean``
            and ``discrepancy_sd`` are optional. A value may have ``relative_sd``, a share of it,
            in place of ``sd`` or added to it in quadrature.
        labelled: Whether outputs such as ``mass[time=4]`` are values of one output, ``mass``.
    """
    table = Table.read(path, _COLUMNS, ["output"])
    ends = table.columns.keys() & {"lower", "upper"}
    error = "relative_sd" if "relative_sd" in table.columns else "sd"
    table.require(["output"] if ends else ["output", "value", error])
    table.refuse_misspelt(_COLUMNS)
    names = table.labels("output")
    numbers = {name: table.numbers(name) for name in _COLUMNS}
    _check(table, numbers)
    value, sd, lower, upper, bias, spread, share = numbers.values()
    measured = np.isfinite(value)
    lower, upper = np.where(measured, value, lower), np.where(measured, value, upper)
    given = np.isfinite(lower) | np.isfinite(upper)
    if not given.any():
        raise InputError(f"{table.source.path} gives no output a value, a lower or an upper.")
    if not given.all():
        gaps = listing(compress(names, ~given))
        logger.warning("%s gives no target for: %s.", table.source.path, gaps)

    def by_name(values: Array, rows: Mask = given) -> dict[str, Any]:
        flat = dict(compress(zip(names, values.tolist(), strict=True), rows))
        return gathered(flat) if labelled else flat

    errors = by_name(np.hypot(np.nan_to_num(sd), np.nan_to_num(share * value)))
    if (measured == given).all():
        observations = Observations(by_name(value), errors)
    else:
        observations = Observations.between(by_name(lower), by_name(upper), errors)
    parts = {"mean": bias, "sd": spread}
    return Targets(
        observations,
        {part: by_name(each, given & np.isfinite(each)) for part, each in parts.items()},
    )


def _check(table: Table, numbers: dict[str, Array]) -> None:
    for name, values in numbers.items():
        open_end = {"lower": -np.inf, "upper": np.inf}.get(name, np.nan)
        table.refuse(np.isinf(values) & (values != open_end), name, "must be finite")
        table.refuse((values < 0) & name.endswith("sd"), name, "cannot be negative")
    value, sd, lower, upper, *_, share = numbers.values()
    measured, bounded = np.isfinite(value), np.isfinite(lower) | np.isfinite(upper)
    table.refuse(measured & bounded, "value", "comes with an interval. Give one or the other")
    table.refuse(bounded & (share > 0), "relative_sd", "needs a value. For an interval, give sd")
    table.refuse(share >= 5, "relative_sd", "is a share, not a percentage: write 0.05 for 5%")
    unstated = np.isnan(sd) & np.isnan(share)
    table.refuse(measured & unstated, "value", "has no sd. For an exact value, give an sd of 0")
    table.refuse(lower > upper, "lower", "is above the upper end")
