"""Gathering the inputs and outputs of one wave from its files."""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from discframe.core.arrays import Array
from discframe.core.errors import InputError, listing
from discframe.core.space import ParameterSpace
from discframe.tables.points import inputs_in
from discframe.tables.table import Table

ID = "run"


def in_waves(tables: Sequence[Table], needed: Sequence[str]) -> list[list[Table]]:
    """Group neighbours that have ids, share no other column, and need each other's."""
    waves: list[list[Table]] = []
    held: set[str] = set()
    for table in tables:
        if held & table.columns.keys() == {ID} and not held.issuperset(needed):
            waves[-1].append(table)
            held.update(table.columns)
        else:
            waves.append([table])
            held = set(table.columns)
    return waves


def in_batches(tables: Sequence[Table], space: ParameterSpace) -> list[list[Table]]:
    """Group neighbours, starting again at each table that has the inputs once more."""
    batches: list[list[Table]] = [[]]
    for table in tables:
        if any(table.columns.keys() & each.columns.keys() >= set(space) for each in batches[-1]):
            batches.append([])
        batches[-1].append(table)
    return batches


def joined(
    tables: Sequence[Table], space: ParameterSpace, outputs: Sequence[str] | None
) -> pd.DataFrame:
    """The inputs and then the outputs, a row a run, with NaN for each output that is lacking."""
    tables = sorted(tables, key=lambda table: space.names[0] not in table.columns)
    for names, table in ((space.names, tables[0]), (outputs or (), tables[-1])):
        if absent := [name for name in names if all(name not in t.columns for t in tables)]:
            raise table.lacks(absent)
    columns: dict[str, Array] = {}
    for table in tables:
        table.require([ID] if len(tables) > 1 else [])
        own = _columns(table, space, every=outputs is None)
        if shared := [name for name in own if name in columns]:
            raise InputError(
                f"{table.source.path} repeats the columns {listing(shared)} of another file. "
                f"The files of one wave may share only {ID!r}."
            )
        columns |= own if table is tables[0] else _aligned(own, table, tables[0], space)
    names = [name for name in columns if name not in space.names] if outputs is None else outputs
    if not names:
        raise InputError(f"{tables[-1].source.path} has no outputs: no other column has a number.")
    return pd.DataFrame({name: columns[name] for name in (*space, *names)}, copy=False)


def _columns(table: Table, space: ParameterSpace, *, every: bool) -> dict[str, Array]:
    """A table's inputs, and the outputs that were asked for or else ``every`` other column."""
    inputs = inputs_in(table, space)
    if every:
        places = table.with_numbers({n: at for n, at in table.others().items() if n != "point"})
    else:
        places = {name: at for name, at in table.columns.items() if name not in (ID, *inputs)}
    read = {name: table.numbers_at(at, may_fail=True) for name, at in places.items()}
    outputs = {name: np.where(np.isfinite(each), each, np.nan) for name, each in read.items()}
    if outputs:
        _refuse_short_rows(table, outputs.values())
    return inputs | outputs


def _refuse_short_rows(table: Table, outputs: Collection[Array]) -> None:
    """A run may stop after its inputs. One that stops later has lost a cell, or was cut off."""
    width = max(at for at, name in enumerate(table.source.header, 1) if name)
    unended = np.flatnonzero(table.cells[width - 1].isna())
    doubtful = unended[np.isfinite([each[unended] for each in outputs]).any(axis=0)].tolist()
    if not doubtful:
        return
    lengths = np.array([len(cells) for _, cells in table.source.records()])
    for row in doubtful:
        if (length := lengths[table.cells.index[row] - 1]) < width:
            cause = (
                f"there are {length} cells, but the header has {width}. If the row is whole, "
                "end it with empty cells"
            )
            raise table.mistake(row, None, cause)


def _aligned(
    columns: dict[str, Array], table: Table, first: Table, space: ParameterSpace
) -> dict[str, Array]:
    """A table's columns in the order of the runs in ``first``."""
    ids, wanted = pd.Index(table.labels(ID)), pd.Index(first.labels(ID))
    table.refuse(~ids.isin(wanted), ID, f"is not among the runs in {first.source.path}")
    rows = ids.get_indexer(wanted)
    if columns.keys() & set(space):
        first.refuse(rows < 0, ID, f"lacks its inputs in {table.source.path}")
    return {name: np.where(rows < 0, np.nan, values[rows]) for name, values in columns.items()}
