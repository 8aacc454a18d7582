"""Why runs failed, in words."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from discframe.core.arrays import Array
from discframe.core.layout import Layout


def describe_failures(values: Array, layout: Layout) -> NDArray[Any]:
    """For each row of ``values``, which output is not finite; empty text if all are."""
    errors = np.full(len(values), "", object)
    with np.errstate(over="ignore", invalid="ignore"):
        suspects = np.flatnonzero(~np.isfinite(values.sum(axis=1)))
    for row in suspects:
        column = np.isfinite(values[row]).argmin()
        if not np.isfinite(values[row, column]):  # a sum of finite values may only have overflowed
            errors[row] = f"{layout.grid.label(layout.cells[column])} is {values[row, column]}"
    return errors


def commonest_failure(errors: NDArray[Any]) -> str:
    """A sentence that gives the commonest cause in some runs' ``errors``."""
    failures = [error for error in errors if error]
    cause, _ = Counter(error.partition("\n")[0] for error in failures).most_common(1)[0]
    # Later lines differ from run to run, as a program's folder does, so give one example whole.
    example = next(error for error in failures if error.startswith(cause))
    return f"The commonest cause: {example}"
