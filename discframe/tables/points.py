"""Tables of points in the input space."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from discframe.core.arrays import Array
from discframe.core.space import ParameterSpace
from discframe.tables.source import File
from discframe.tables.table import Table
from discframe.tables.text import unguarded


def read_points(path: File, space: ParameterSpace) -> pd.DataFrame:
    """Read points, which may lie outside the ranges.

    Args:
        path: A table with a row a point, and a column for each input.
        space: Names the inputs.

    Returns:
        The file's columns in its order: the inputs as numbers, and any others as their text.
    """
    table = Table.read(path, space.names)
    table.require(space.names)
    names = list(table.source.header)
    columns: dict[int, Any] = {}
    for name, values in space.columns(inputs_in(table, space, space.names)).items():
        names[table.columns[name]], columns[table.columns[name]] = name, values
    for at, name in enumerate(names):
        if at not in columns and (any(cells := table.text(at)) or name):
            columns[at] = [unguarded(cell) for cell in cells]
    frame = pd.DataFrame(dict(sorted(columns.items())))
    return frame.set_axis([names[at] for at in sorted(columns)], axis=1)


def inputs_in(table: Table, space: ParameterSpace, names: Sequence[str]) -> Array:
    """The checked values (rows, names) of some inputs."""
    inputs = np.empty((len(table), len(names)))
    for at, name in enumerate(names):
        values = inputs[:, at] = table.numbers(name)
        table.refuse(~np.isfinite(values), name, "must be a finite number, since it is an input")
        if space[name].integer:
            table.refuse(values % 1 != 0, name, "must be a whole number, as its range says")
        if space[name].scale == "log":
            table.refuse(values <= 0, name, "must be above zero, since its scale is log")
    if names:
        table.refuse_totals(inputs)
    return inputs
