"""Gathering a run's outputs, and telling whether they are whole."""

import json
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr
from attrs import frozen
from numpy.typing import NDArray

from discframe.core.errors import DISK_FULL, InputError, RunFailedError, SimulatorError, listing
from discframe.core.failures import describe_failures
from discframe.core.grid import match_labels
from discframe.core.returned import Returned
from discframe.tables.writing import write_text
from discframe_adapters.program.formats import read_file
from discframe_adapters.program.outputs import OutputFile


@frozen(eq=False)
class Reader:
    """Reads finished folders.

    Attributes:
        outputs: The files to read.
        parser: The user's function of a folder, if any.
        coords: The labels that a whole run has.
        record: A file that holds the sizes of the outputs so far, for those without ``coords``.
    """

    outputs: tuple[OutputFile, ...]
    parser: Callable[[Path], Any] | None
    coords: Mapping[str, NDArray[Any]]
    record: Path

    def read(self, folder: Path, untouched: Collection[str]) -> xr.Dataset:
        """A run's outputs, which must be new, whole and finite, or else RunFailedError."""
        parts = []
        for output in self.outputs:
            if output.file in untouched:
                raise RunFailedError(f"{output.file} is stale: the program did not write it")
            parts.append(
                self._part(output.file, read_file, folder / output.file, output, self.coords)
            )
        if self.parser:
            parts.append(self._part("the outputs with the parser", self.parser, folder))
        names = pd.Index([name for part in parts for name in part.data_vars])
        if names.has_duplicates:
            twice = listing(names[names.duplicated()])
            raise InputError(f"Two files hold the outputs {twice}. Choose among them with names.")
        try:
            data = xr.merge(parts, join="exact", compat="no_conflicts")
            returned = Returned.read(data, {}, None)
            layout = returned.layout()
        except ValueError as error:
            raise RunFailedError(f"The outputs' labels do not agree: {error}") from None
        if absent := [dim for dim in self.coords if dim not in data.dims]:
            raise RunFailedError(f"No output is a series along {listing(absent)}")
        if not len(layout):
            raise RunFailedError("There are no outputs")
        if failure := describe_failures(returned.flatten(layout), layout)[0]:
            raise RunFailedError(f"A value has failed: {failure}")
        self._compare({str(name): each.size for name, each in data.items()}, folder)
        return data

    def _part(self, what: str, read: Callable[..., Any], *arguments: Any) -> xr.Dataset:
        try:
            result = read(*arguments)
            if result is None:
                raise ValueError("it returned None")
            returned = Returned.read(result, self.coords, None)
            variables = {
                name: (dims, values[0], returned.attrs.get(name))
                for name, (dims, values) in returned.variables.items()
            }
            dims = {dim for own, _, _ in variables.values() for dim in own}
            coords = {name: each for name, each in returned.coords.items() if name in dims}
            return self._select(xr.Dataset(variables, coords), what)
        except RunFailedError:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno in DISK_FULL:
                raise
            raise RunFailedError(f"Cannot read {what}: {type(error).__name__}: {error}") from error

    def _select(self, data: xr.Dataset, what: str) -> xr.Dataset:
        """The values at the declared labels."""
        for dim in self.coords.keys() & data.dims:
            known, wanted = data.get_index(dim), pd.Index(self.coords[dim])
            at = match_labels(known, wanted, dim)
            if (at < 0).any():
                lacking = listing(wanted[at < 0], 3)
                raise RunFailedError(f"In {what} the series is short, with no {dim} = {lacking}")
            data = data.isel({dim: at}).assign_coords({dim: self.coords[dim]})
        return data

    def _compare(self, sizes: dict[str, int], folder: Path) -> None:
        """Fail a run that has less than an earlier one had."""
        try:
            before, where = json.loads(self.record.read_text())
        except (FileNotFoundError, ValueError):
            before, where = {}, ""
        for name, size in before.items():
            if sizes.get(name, 0) < size:
                raise RunFailedError(
                    f"{name!r} is short: it has {sizes.get(name, 0)} values, and earlier had {size}"
                )
        if sizes != before:
            write_text(self.record, [json.dumps([sizes, str(folder)])])
            if before:
                raise SimulatorError(
                    f"The run in {folder} has more outputs than the one in {where}, which was "
                    "taken as whole. Give the simulator coords, and each output file names, so "
                    "that a short run is known as such."
                )
