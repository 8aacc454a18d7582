"""A study's fitted emulators, region, discrepancy and results, in its folder."""

import json
from collections.abc import Sequence
from hashlib import blake2b
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from attrs import evolve

from discframe.core.derived import DerivedOutput
from discframe.core.errors import StoreError
from discframe.core.posterior import Posterior
from discframe.core.simulator import Simulator
from discframe.core.space import ParameterSpace
from discframe.running.codec import decode, encode
from discframe.running.folder import Folder, read_netcdf, write_netcdf
from discframe.running.netcdf import Names

STATE = "study.nc"
UNFINISHED = "unfinished"
"""An empty file that stands from the first new run until its analysis has been saved."""

_EXPORTS = ("forecast.nc", "posterior.nc", "region.nc")


def save_results(folder: Folder, state: dict[str, Any], fingerprint: str) -> None:
    """Write the study's fields, and plain copies of its main results, if they are new."""
    tree, data = encode(state)
    text = json.dumps(tree).encode()
    provenance = {
        "simulator": fingerprint,
        "seed": str(state["seed"]),
        "checksum": checksum(text, data),
    }
    files = {name: export for name in _EXPORTS if (export := _export(name, state)) is not None}
    files[STATE] = xr.DataTree(
        packed(text, data).assign_attrs(findings="\n".join(state["findings"]))
    )
    for name, contents in files.items():
        if not _is_current(folder, folder.path / name, contents, provenance):
            contents.attrs |= provenance
            with folder.replacing(folder.path / name) as partial:
                write_netcdf(contents, partial)
    for name in set(_EXPORTS) - files.keys():
        (folder.path / name).unlink(missing_ok=True)


def _export(name: str, state: dict[str, Any]) -> xr.DataTree | None:
    forecast, posterior, region = state["forecast"], state["posterior"], state["region"]
    if name == "forecast.nc":
        return None if forecast is None else xr.DataTree(Names().portable(forecast.to_dataset()))
    if name == "posterior.nc":
        return None if posterior is None else _for_arviz(posterior)
    if not region.waves:
        return None
    points = region.to_dataset()
    return xr.DataTree(Names().portable(points).assign_attrs(points.attrs))


def _for_arviz(posterior: Posterior) -> xr.DataTree:
    names, space = Names("chain", "draw", "weight"), posterior.space
    own = {names.new(name): name for name in space}
    renamed = ParameterSpace({stored: space[name] for stored, name in own.items()})
    tree = evolve(posterior, space=renamed).to_datatree()
    for group in tree.children.keys() - {"sample_stats"}:
        for stored, name in own.items():
            tree[group].variables[stored].attrs["long_name"] = name
    return tree


def packed(text: bytes, data: bytes) -> xr.Dataset:
    """Encoded objects as a Dataset."""
    structure, arrays = np.frombuffer(text, "u1"), np.frombuffer(data, "u1")
    return xr.Dataset({"structure": ("character", structure), "arrays": ("byte", arrays)})


def read_packed(file: Path) -> tuple[bytes, bytes]:
    """The encoded objects in a file, or ValueError if it is damaged."""
    return _contents(_read(file))


def checksum(text: bytes, data: bytes) -> str:
    """A digest of encoded objects."""
    digest = blake2b(text, digest_size=16)
    digest.update(data)
    return digest.hexdigest()


def _read(file: Path) -> xr.Dataset:
    """The file, or ValueError if it is damaged."""
    try:
        found = read_netcdf(file)
        if file.name not in _EXPORTS and found.attrs["checksum"] != checksum(*_contents(found)):
            raise ValueError("its checksum is wrong")
    except (OSError, RuntimeError, KeyError, AttributeError) as error:
        raise ValueError(error) from error
    return found


def _contents(found: xr.Dataset) -> tuple[bytes, bytes]:
    return found["structure"].values.tobytes(), found["arrays"].values.tobytes()


def _is_current(
    folder: Folder, file: Path, contents: xr.DataTree, provenance: dict[str, str]
) -> bool:
    try:
        if not file.exists() or not provenance.items() <= _read(file).attrs.items():
            return False
        if file.name != STATE and not _holds(file, contents):
            raise ValueError("its values have changed")
    except ValueError as error:
        folder.set_aside(file, error)
        return False
    return True


def _holds(file: Path, contents: xr.DataTree) -> bool:
    try:
        with xr.open_datatree(file, engine="netcdf4", decode_timedelta=False) as found:
            return found.equals(contents)
    except (OSError, RuntimeError, KeyError, AttributeError) as error:
        raise ValueError(error) from error


def made_by(folder: Folder) -> str | None:
    """The fingerprint of the simulator behind the stored results; None if none can be read."""
    try:
        return str(_read(folder.path / STATE).attrs["simulator"])
    except ValueError:
        return None


def load_results(
    folder: Folder, simulator: Simulator | None, latest: str, derived: Sequence[DerivedOutput] = ()
) -> dict[str, Any] | None:
    """The study's fields; None if the simulator ``latest`` has finished no analysis."""
    if not (file := folder.path / STATE).exists():
        return None
    try:
        found = _read(file)
    except ValueError as error:
        raise StoreError(
            f"{file} is damaged ({error}). Run the study again to rebuild it; no run is repeated."
        ) from None
    text, data = _contents(found)
    return (
        dict(decode(json.loads(text), data, simulator, derived))
        if found.attrs["simulator"] in ("", latest)
        else None
    )
