"""Tables of runs made elsewhere."""

import logging
from collections.abc import Iterable, Sequence
from os import PathLike, fspath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from attrs import evolve
from numpy.typing import NDArray

from discframe.core.arrays import Array, Mask, group_rows
from discframe.core.errors import InputError, listing, unknown
from discframe.core.layout import Layout
from discframe.core.runs import Runs
from discframe.core.space import ParameterSpace
from discframe.tables.joining import ID, in_batches, in_waves, joined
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
    """Read runs, as one set.

    A run with no outputs has failed. One that lacks only some keeps the others.

    Args:
        paths: A table with a row a run; or several, which are stacked if each has the inputs and
            otherwise joined on ``run``; or a netCDF file whose inputs lie along one dimension.
        space: Names the inputs.
        outputs: The outputs to read; by default, every other column of numbers but ``run``.
        labelled: Whether columns such as ``mass[time=4]`` are values of one output, ``mass``.
    """
    names = None if outputs is None else _checked(outputs, space)
    files = [paths] if isinstance(paths, str | PathLike) else paths
    if len(files) == 1 and is_netcdf(files[0]):
        return _from_netcdf(files[0], space, names)
    batches = in_batches(_tables(files, space, names), space)
    runs = _as_runs([pd.concat([joined(each, space, names) for each in batches])], space)[0]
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
    inputs, outputs = space.array(whole), whole.drop(columns=list(space))
    if outside := int((~space.allows(inputs)).sum()):
        beyond = (n for n in space if not whole[n].between(space[n].lower, space[n].upper).all())
        logger.warning(
            "%d of %d runs lie outside the ranges of: %s. Emulators still learn from them.",
            *(outside, len(whole), listing(beyond)),
        )
    layout = Layout.of(xr.Dataset(dict.fromkeys(outputs, 0.0)))
    values = np.ascontiguousarray(outputs)
    runs = Runs(space, layout, inputs, values, _errors(values))
    # Sorting rows is slow, so only those whose inputs recur are compared.
    repeated = whole.duplicated(list(space), keep=False).to_numpy()
    repeats = runs.take(repeated)
    # A run that lacks some outputs may have crashed, so its others show nothing.
    complete = np.flatnonzero(np.isfinite(repeats.output_array).all(axis=1))
    stochastic = repeats.take(complete).disagree()
    kept = np.ones(len(runs), bool)
    if not stochastic:
        kept[repeated] = _fullest(repeats)
    wave = np.repeat(np.arange(len(frames)), [len(frame) for frame in frames])
    parts = [runs.take(kept & (wave == number)) for number in range(len(frames))]
    return [part.as_replicates() for part in parts] if stochastic else parts


def _fullest(runs: Runs) -> Mask:
    """Whether each run has as many outputs as any other at its inputs."""
    present = pd.Series(np.isfinite(runs.output_array).sum(axis=1))
    return (present == present.groupby(group_rows(runs.input_array)[1]).transform("max")).to_numpy()


def _errors(outputs: Array) -> NDArray[Any]:
    """Why each run failed, which only one with no output at all has."""
    errors = np.full(len(outputs), "", object)
    errors[np.isnan(outputs).all(axis=1)] = "its outputs are empty"
    return errors


def _forgiving(runs: Runs) -> Runs:
    """The same runs, in which one that lacks some outputs keeps the others."""
    return evolve(runs, errors=_errors(runs.output_array))
