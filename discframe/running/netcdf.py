"""Runs and results as Datasets that netCDF can hold, and that xarray alone can make sense of."""

import json
import re
from base64 import b64decode, b64encode
from collections.abc import Hashable
from typing import Any
from unicodedata import normalize

import numpy as np
import xarray as xr
from attrs import evolve

from discframe.core.layout import Layout
from discframe.core.parameter import Parameter
from discframe.core.runs import Runs
from discframe.core.space import ParameterSpace
from discframe.running.codec import decode, encode

_NOTES = ("failure", "seed")


def to_text(value: Any) -> str:
    """Any small value as one line of JSON."""
    tree, data = encode(value)
    return json.dumps([tree, b64encode(data).decode()])


def from_text(text: str) -> Any:
    """The inverse of :func:`to_text`."""
    tree, data = json.loads(text)
    return decode(tree, b64decode(data))


def about(runs: Runs) -> dict[str, Any]:
    """What all the runs of a simulator share."""
    space = {
        name: (each.lower, each.upper, each.scale, each.integer)
        for name, each in runs.space.parameters.items()
    }
    grid = runs.layout.grid
    return {
        "space": space,
        "outputs": grid.template,
        "masked": grid.masked,
        "stochastic": runs.stochastic,
    }


def rows(runs: Runs) -> dict[str, Any]:
    """What each run has of its own."""
    names = ("input_array", "output_array", "errors", "seeds", "settings")
    return {name: getattr(runs, name) for name in names}


def no_runs(shared: dict[str, Any]) -> Runs:
    """Empty Runs of what :func:`about` gave."""
    space = ParameterSpace({name: Parameter(*each) for name, each in shared["space"].items()})
    return evolve(
        Runs.none(space, Layout.of(shared["outputs"], shared["masked"])),
        stochastic=shared["stochastic"],
    )


def filled(empty: Runs, own: dict[str, Any]) -> Runs:
    """Empty Runs, filled with what :func:`rows` gave."""
    return evolve(empty, **own, wave=np.zeros(len(own["seeds"]), np.intp))


class Names:
    """Gives each name one that netCDF allows, and that nothing else in the file has."""

    def __init__(self, *reserved: str) -> None:
        self._taken = set(reserved)

    def new(self, name: Hashable) -> str:
        """A name for a variable."""
        allowed = re.sub(r"[/\x00-\x1f\x7f]|^\W|\s$", "_", normalize("NFC", str(name)))[:60] or "_"
        while allowed in self._taken:
            allowed += "_"
        self._taken.add(allowed)
        return allowed

    def portable(self, data: xr.Dataset, shared: tuple[str, ...] = ()) -> xr.Dataset:
        """A Dataset under allowed names, each variable keeping its own as ``long_name``."""
        dims = {dim: dim if dim in shared else self.new(dim) for dim in data.dims}

        def converted(name: Hashable) -> xr.Variable:
            variable = data.variables[name]
            values = variable.values.astype(str) if variable.dtype.kind == "O" else variable.values
            attrs = {"long_name": str(variable.attrs.get("long_name", name))}
            if "units" in variable.attrs and variable.dtype.kind not in "Mm":
                attrs["units"] = str(variable.attrs["units"])
            return xr.Variable([dims[dim] for dim in variable.dims], values, attrs)

        variables = {self.new(name): converted(name) for name in data.data_vars}
        return xr.Dataset(
            variables, {dims[name]: converted(name) for name in data.dims if name in data.coords}
        )


def runs_to_dataset(runs: Runs) -> xr.Dataset:
    """A variable for each input, output and changed setting, along ``run``."""
    names = Names("run", *_NOTES)
    draws = {
        name: (
            ("run", *(f"{name}_dim{axis}" for axis in range(values.ndim - 1))),
            values.astype("i1") if values.dtype == bool else values,
        )
        for name, values in runs.settings.items()
    }
    inputs, outputs, settings = (
        names.portable(part, ("run",)) for part in (runs.inputs, runs.outputs, xr.Dataset(draws))
    )
    contents = {
        **about(runs),
        "input_variables": list(inputs),
        "output_variables": list(outputs),
        "settings": {
            name: (stored, values.dtype.str)
            for (name, values), stored in zip(runs.settings.items(), settings, strict=True)
        },
    }
    notes = {"failure": ("run", runs.errors.astype(str)), "seed": ("run", runs.seeds)}
    return (
        inputs.assign(outputs)
        .assign(settings)
        .assign(notes)
        .assign_attrs(contents=to_text(contents))
    )


def runs_from_dataset(data: xr.Dataset) -> Runs:
    """The inverse of :func:`runs_to_dataset`."""
    contents, count = from_text(data.attrs["contents"]), data.sizes["run"]

    def side_by_side(names: list[str]) -> np.ndarray:
        return np.hstack(
            [
                np.empty((count, 0)),
                *(data.variables[name].values.reshape(count, -1) for name in names),
            ]
        )

    own = {
        "input_array": side_by_side(contents["input_variables"]),
        "output_array": np.delete(
            side_by_side(contents["output_variables"]), contents["masked"], axis=1
        ),
        "errors": data["failure"].values.astype(object),
        "seeds": data["seed"].values,
        "settings": {
            name: data[stored].values.astype(dtype)
            for name, (stored, dtype) in contents["settings"].items()
        },
    }
    return filled(no_runs(contents), own)
