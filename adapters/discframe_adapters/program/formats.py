"""Reading one output file. Whatever is raised here fails the run."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from netCDF4 import default_fillvals

from discframe.core.errors import RunFailedError, unknown
from discframe.tables.cells import parse
from discframe.tables.numbers import number
from discframe.tables.source import Source
from discframe.tables.table import Table
from discframe_adapters.program.outputs import OutputFile

_ASSIGNMENT = re.compile(r"^[ \t]*([^=\n]*[^=\s])[ \t]*=[ \t]*(\S+)[ \t]*$", re.MULTILINE)


def read_number(text: str) -> float:
    """A number as C or Fortran prints it, such as ``1.5D+03`` or ``-2.9-241``; NaN for ``*****``.

    Raises:
        ValueError: If it is no number.
    """
    value = number(text, ".", may_fail=True)
    if value is None:
        raise ValueError(f"{text!r:.60} is not a number")
    return value if np.isfinite(value) else np.nan


def read_file(path: Path, output: OutputFile, dims: Collection[str]) -> Mapping[Any, Any]:
    """The outputs in a file, given the dimensions that the simulator declares."""
    if not path.is_file():
        raise RunFailedError(f"The program did not write {output.file}")
    if not path.stat().st_size:
        raise RunFailedError(f"{output.file} is empty")
    if output.format == "netcdf":
        return _netcdf(path, output)
    text = path.read_text("utf-8-sig", errors="replace")
    if output.format != "json" and output.final_newline and not text.rstrip(" ").endswith("\n"):
        raise RunFailedError(
            f"{output.file} stops in the middle of a line. If it is whole, set final_newline "
            "to false"
        )
    labels = output.index or (*dims, "time")
    if output.format == "csv":
        found = _table(path, text, output, labels)
    else:
        found = _json(text) if output.format == "json" else _text(text, output)
    # In JSON and text, a lone time is more likely a result than the labels of a series.
    index = output.index or [name for name in dict.fromkeys(labels) if np.ndim(found.get(name, 0))]
    wanted = _chosen(found, [*index, *output.names] if output.names else [*index, *found], output)
    if output.format == "csv" and index:
        return pd.DataFrame(wanted).set_index(list(index)).to_xarray()
    if output.format == "csv":
        return {name: np.squeeze(values) for name, values in wanted.items()}
    return _labelled(wanted, index)


def _chosen(found: Mapping[Any, Any], names: Sequence[str], output: OutputFile) -> dict[str, Any]:
    for name in names:
        if name not in found:
            raise RunFailedError(f"In {output.file}, {unknown('output', name, list(found))}")
    if not names:
        raise RunFailedError(f"{output.file} holds no outputs")
    return {name: found[name] for name in names}


def _labelled(found: dict[str, Any], index: Sequence[str]) -> Mapping[Any, Any]:
    """Give each array the dimensions in ``index`` that its shape fits."""
    if not index:
        return found
    coords = {dim: np.atleast_1d(found.pop(dim)) for dim in index}
    variables = {}
    for name, values in found.items():
        dims = index[: np.ndim(values)]
        if np.ndim(values) == 1:
            dims = [dim for dim in index if len(coords[dim]) == len(values)][:1] or dims
        variables[name] = (dims, values)
    return xr.Dataset(variables, coords)


def _table(path: Path, text: str, output: OutputFile, labels: Sequence[str]) -> dict[str, Any]:
    if output.header:
        separator = next((mark for mark in ",\t" if mark in text), " ")
        source = Source(output.file, 0, output.header, separator, text)
        places = {name: at for at, name in enumerate(output.header)}
        every = set(places.values())
        table = Table(source, places, every, parse(source, every, "."), ".")
    else:
        table = Table.read(path, list(dict.fromkeys([*labels, *output.names])), rest=True)
    table.require([*output.index, *output.names])
    found: dict[str, Any] = {}
    for name, at in (table.columns | ({} if output.names else table.others())).items():
        if not table.has_numbers(at) and name in labels:
            found[name] = table.words(name)
        elif table.has_numbers(at) or name in output.names or not _words(table.text(at)):
            found[name] = table.numbers_at(at, may_fail=True)
    if (
        not output.header
        and found
        and all(_is_number(name) for name in table.source.header if name)
    ):
        raise RunFailedError(f"{output.file} has no header. Name its columns with header")
    return found


def _is_number(text: str) -> bool:
    return number(text, ".", may_fail=True) is not None


def _words(cells: Sequence[str]) -> bool:
    """Whether a column without finite numbers is text, rather than failed values."""
    return not all(map(_is_number, cells))


def _json(text: str) -> dict[str, Any]:
    data = json.loads(text)
    if isinstance(data, dict):
        data = pd.json_normalize(data).to_dict("records")[0]
    elif isinstance(data, list) and data and isinstance(data[0], dict):
        data = pd.json_normalize(data).to_dict("list")
    else:
        data = {"output": data}
    return {name: value for name, value in data.items() if not isinstance(value, str)}


def _text(text: str, output: OutputFile) -> dict[str, Any]:
    found: dict[str, list[str]] = defaultdict(list)
    for name, pattern in output.patterns.items():
        found[name] = re.findall(pattern, text, re.MULTILINE)
        if not found[name]:
            raise RunFailedError(f"Nothing in {output.file} matches the pattern for {name!r}")
    for name, value in [] if output.patterns else _ASSIGNMENT.findall(text):
        if _is_number(value):
            found[name].append(value)
    return {name: np.squeeze(list(map(read_number, cells))) for name, cells in found.items()}


def _netcdf(path: Path, output: OutputFile) -> xr.Dataset:
    with path.open("rb") as file:
        classic = file.read(4) in (b"CDF\x01", b"CDF\x02")
    # The netCDF library reads the lost end of a classic file as zeros, where SciPy refuses it.
    with xr.open_dataset(
        path,
        engine="scipy" if classic else "netcdf4",
        decode_timedelta=False,
        backend_kwargs={"mmap": False} if classic else None,
    ) as data:
        numeric = {name: each for name, each in data.items() if each.dtype.kind in "biuf"}
        names = list(_chosen(numeric, output.names or list(map(str, numeric)), output))
        chosen = data[names].load().drop_encoding()
    return chosen.map(_written, keep_attrs=True)


def _written(values: xr.DataArray) -> xr.DataArray:
    """NaN in place of netCDF's default fill, which xarray leaves. Bytes may take any value."""
    kind = values.dtype
    return values.where(values != default_fillvals[kind.str[1:]]) if kind.itemsize > 1 else values
