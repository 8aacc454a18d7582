"""Tables of runs made elsewhere."""

import logging
from collections.abc import Iterable, Sequence
from os import PathLike, fspath

import numpy as np
import pandas as pd
from attrs import evolve

from discframe.core.arrays import group_rows
from discframe.core.errors import InputError, listing, unknown
from discframe.core.runs import Runs
from discframe.core.space import ParameterSpace
from discframe.tables.joining import ID, in_waves, joined
from discframe.tables.labels import gathered
from discframe.tables.netcdf import is_netcdf, read_netcdf
from discframe.tables.source import File
from discframe.tables.table import Table

logger = logging.getLogger(__name__)


def read_runs(
    paths: File | Sequence[File],
    space: ParameterSpace,
    outputs: Iterable[str] | None = None,
    *,
    labelled: bool = False,
) -> Runs:
    """Read the runs of one wave.

    A run with no outputs has failed. One that lacks only some keeps the others.

    Args:
        paths: A table with a row a run; or several with different columns, joined on ``run``;
            or a netCDF file whose inputs lie along one dimension.
        space: Names the inputs.
        outputs: The outputs to read; by default, every other column of numbers but ``run``.
        labelled: Whether columns such as ``mass[time=4]`` are values of one output, ``mass``.
    """
    names = None if outputs is None else _checked(outputs, space)
    files = [paths] if isinstance(paths, str | PathLike) else paths
    if len(files) == 1 and is_netcdf(files[0]):
        return _from_netcdf(files[0], space, names)
    runs = _as_runs([joined(_tables(files, space, names), space, names)], space)[0]
    if labelled:
        data = runs.inputs.assign(gathered(runs.outputs))
        runs = _forgiving(Runs.from_data(space, data, stochastic=runs.stochastic))
    return runs


def _from_netcdf(path: File, space: ParameterSpace, outputs: list[str] | None) -> Runs:
    data = read_netcdf(path)
    held = [str(name) for name in data.variables]
    try:
        if absent := [name for name in (*space, *(outputs or ())) if name not in held]:
            raise InputError(unknown("variable", absent[0], held))
        numbers = [name for name in data.data_vars if data[name].dtype.kind in "biuf"]
        chosen = dict.fromkeys([*space, *(outputs or numbers)])
        return _forgiving(Runs.from_data(space, data[list(chosen)]))
    except InputError as error:
        raise InputError(f"{fspath(path)}: {error}") from None


def read_waves(
    paths: Sequence[File], space: ParameterSpace, outputs: Iterable[str]
) -> list[tuple[list[str], Runs]]:
    """Read several waves: the files of each, and its runs.

    Each file is a wave, but one that lacks columns is joined on ``run`` to the next, if that has
    them. Runs that disagree at the same inputs are replicates, even in different files, and a
    failed run that was made again with success is dropped.

    Args:
        paths: The tables, in order.
        space: Names the inputs.
        outputs: The outputs to read. Other columns are ignored.
    """
    names = _checked(outputs, space)
    waves = in_waves(_tables(paths, space, names), [*space, *names])
    runs = _as_runs([joined(tables, space, names) for tables in waves], space)
    return list(zip(([each.source.path for each in wave] for wave in waves), runs, strict=True))


def _checked(outputs: Iterable[str], space: ParameterSpace) -> list[str]:
    names = [outputs] if isinstance(outputs, str) else list(outputs)
    if wrong := [name for name in names if name in (ID, *space)]:
        raise InputError(f"{wrong[0]!r} names an input or the runs' id, so it cannot be an output.")
    return names


def _tables(paths: Sequence[File], space: ParameterSpace, outputs: list[str] | None) -> list[Table]:
    if not paths:
        raise InputError("No file of runs was given.")
    numbers = [*space, *(outputs or ())]
    return [Table.read(path, numbers, [ID], rest=outputs is None) for path in paths]


def _as_runs(frames: list[pd.DataFrame], space: ParameterSpace) -> list[Runs]:
    """The runs in each frame, judged together for what is a replicate and what a second try."""
    whole = pd.concat(frames, ignore_index=True)
    inputs = space.array(whole)
    if outside := int((~space.contains(inputs)).sum()):
        beyond = (n for n in space if not whole[n].between(space[n].lower, space[n].upper).all())
        logger.warning(
            "%d of %d runs lie outside the ranges of: %s. Emulators still learn from them.",
            *(outside, len(whole), listing(beyond)),
        )
    present = whole.drop(columns=list(space)).notna().sum(axis=1)
    fullest = present.groupby(group_rows(inputs)[1]).transform("max")
    # The fullest runs come first, because from_data compares each with the first at its inputs.
    ordered = whole.iloc[np.argsort(-present.to_numpy(), kind="stable")]
    stochastic = Runs.from_data(space, ordered).stochastic
    kept = ((present == fullest) | stochastic).to_numpy()
    parts = np.split(kept, np.cumsum([len(frame) for frame in frames])[:-1])
    return [
        _forgiving(Runs.from_data(space, frame, stochastic=stochastic)).take(part)
        for frame, part in zip(frames, parts, strict=True)
    ]


def _forgiving(runs: Runs) -> Runs:
    """The same runs, of which only those with no output at all have failed."""
    failed = np.isnan(runs.output_array).all(axis=1)
    return evolve(runs, errors=np.where(failed, "its outputs are empty", "").astype(object))
