"""Tables of points in the input space."""

from typing import Any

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
    for name, values in inputs_in(table, space).items():
        at = table.columns[name]
        names[at], columns[at] = name, values.astype(int if space[name].integer else float)
    for at, name in enumerate(names):
        if at not in columns and (any(cells := table.text(at)) or name):
            columns[at] = [unguarded(cell) for cell in cells]
    frame = pd.DataFrame(dict(sorted(columns.items())), copy=False)
    return frame.set_axis([names[at] for at in sorted(columns)], axis=1)


def inputs_in(table: Table, space: ParameterSpace) -> dict[str, Array]:
    """The checked values of each input that a table has."""
    inputs = {name: table.finite_numbers(name) for name in space if name in table.columns}
    for name, values in inputs.items():
        if space[name].integer:
            table.refuse(values % 1 != 0, name, "must be a whole number, as its range says")
        if space[name].scale == "log":
            table.refuse(values <= 0, name, "must be above zero, since its scale is log")
    table.refuse_totals(inputs.values())
    return inputs
