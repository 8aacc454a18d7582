"""A digest of a simulator, by which stale runs are known."""

import ctypes
import io
import logging
import random
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from hashlib import blake2b
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import attrs
import numpy as np
import pandas as pd
import xarray as xr

from discframe.core.display import Described
from discframe.core.simulator import Simulator
from discframe.running.bytecode import all_instructions, instructions, tallies

# A new version of these must not make a month of runs stale.
_STEADY = {"discframe", "discframe_adapters", "numpy", "pandas", "scipy", "xarray"}
_SUMMARIES: tuple[object, ...] = (Described.__repr__, Simulator.__repr__)
_OPAQUE = (logging.Logger, io.IOBase, random.Random, np.random.RandomState)
_NO_BEARING = {"space", "fast", "layout"}


def fingerprint(simulator: Simulator, project: Path | None) -> str:
    """Sixteen hex digits that change whenever what the simulator computes may have.

    The digest follows the user's own code through the functions, classes and values that it
    names. An installed package counts by its version. Comments and line numbers do not count,
    and nor does a tally that the code only ever adds to.

    Args:
        simulator: The simulator.
        project: Paths inside this folder count relative to it, so that it can move.
    """
    names, identity = sorted(simulator.space.names), simulator.identity()
    return digest_of([names, simulator.stochastic, simulator.version, identity], project)


def digest_of(value: Any, project: Path | None = None) -> str:
    """The same for any value, or any function."""
    digest = _Digest(project)
    digest.add(value)
    return digest.state.hexdigest()


class _Digest:
    def __init__(self, project: Path | None) -> None:
        self.state, self._project = blake2b(digest_size=8), project
        self._seen: dict[int, Any] = {}

    def add(self, value: Any) -> None:
        if isinstance(value, str | Path):
            path, project = Path(value), self._project
            value = str(
                path.relative_to(project) if project and path.is_relative_to(project) else value
            )
        if isinstance(value, np.ndarray) and value.dtype.kind != "O":
            self.state.update(f"{value.dtype}{value.shape}".encode() + value.tobytes())
        elif value is None or isinstance(value, str | bytes | int | float | complex | np.generic):
            self.state.update(f"{value!r};".encode())
        elif id(value) in self._seen:
            self.state.update(b"again;")
        else:
            self._seen[id(value)] = value
            self.state.update(f"{type(value).__name__}(".encode())
            for part in self._parts(value):
                self.add(part)
            self.state.update(b")")
            if isinstance(value, tuple | frozenset):  # Python may or may not share equal ones
                del self._seen[id(value)]

    def _parts(self, value: Any) -> Any:
        match value:
            case xr.DataArray():
                return [value.variable, dict(value.coords.variables)]
            case xr.Dataset():
                return [dict(value.variables)]
            case xr.Variable():
                return [value.dims, value.values]
            case pd.DataFrame() | pd.Series() | pd.Index():
                return [
                    pd.util.hash_pandas_object(value).to_numpy(),
                    list(getattr(value, "columns", [])),
                ]
            case np.ndarray():
                return value.ravel().tolist()
            case Mapping():
                return list(value.items())
            case list() | tuple():
                return value
            case set() | frozenset():
                return sorted(value, key=repr)
            case partial():
                return [value.func, value.args, value.keywords]
            case MethodType():
                return [value.__func__, value.__self__]
            case property():
                return [value.fget, value.fset]
            case cached_property():
                return [value.func]
            case np.random.Generator():
                return [value.bit_generator.state]
            case ctypes.CDLL():
                library = Path(value._name or "")
                return [library.read_bytes() if library.is_file() else library.name]
            case _ if isinstance(value, ctypes._CFuncPtr):  # type: ignore[attr-defined]
                return [getattr(value, "__name__", None), value._objects]
            case CodeType():
                return instructions(value)
            case ModuleType():
                return (
                    [_source(value.__name__)]
                    if _is_own(value.__name__)
                    else _installed(value.__name__)
                )
            case FunctionType() | type() if not _is_own(value.__module__):
                return [value.__qualname__, *_installed(value.__module__)]
            case FunctionType():
                return _function(value)
            case type():
                members = {
                    name: member
                    for name, member in vars(value).items()
                    if isinstance(member, FunctionType) or not name.startswith(("__", "_abc"))
                }
                return [_without(members, _idle(value)), value.__bases__]
        return _instance(value)


def _is_own(module: str | None) -> bool:
    """Whether a module is the user's own code, and not an installed package's."""
    top = (module or "").partition(".")[0]
    if top in _STEADY or top in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
    return not {"site-packages", "dist-packages"} & set(Path(file).parts) and not file.startswith(
        sysconfig.get_path("purelib")
    )


def _installed(module: str | None) -> list[Any]:
    top = (module or "").partition(".")[0]
    steady = top in _STEADY or top in sys.stdlib_module_names
    return [] if steady else [top, str(getattr(sys.modules.get(top), "__version__", ""))]


def _idle(kind: type) -> set[str]:
    """The attributes of a class's instances that have no bearing on a simulator's outputs."""
    methods = [
        member
        for base in kind.__mro__
        if _is_own(base.__module__)
        for member in vars(base).values()
        if isinstance(member, FunctionType)
    ]
    steps = [step for method in methods for step in all_instructions(method.__code__)]
    return tallies(steps, ("LOAD_ATTR",)) | (_NO_BEARING if issubclass(kind, Simulator) else set())


def _without(values: Mapping[str, Any], names: set[str]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name not in names}


def _function(function: FunctionType) -> list[Any]:
    steps = list(all_instructions(function.__code__))
    used = {
        step.argval: function.__globals__.get(step.argval)
        for step in steps
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet assigned
            used[name] = cell.cell_contents
    attributes = list(
        dict.fromkeys(step.argval for step in steps if step.opname in ("LOAD_ATTR", "LOAD_METHOD"))
    )
    modules = [
        value
        for value in used.values()
        if isinstance(value, ModuleType) and _is_own(value.__name__)
    ]
    for module in modules:  # grows, as own modules lead to others
        for name in attributes:
            used[f"{module.__name__}.{name}"] = value = vars(module).get(name)
            if isinstance(value, ModuleType) and _is_own(value.__name__) and value not in modules:
                modules.append(value)
    imported = [_source(step.argval) for step in steps if step.opname == "IMPORT_NAME"]
    # An own module counts here by what is used of it; one that is passed on whole, by its text.
    only_used = {
        step.argval
        for step, after in pairwise(steps)
        if after.opname in ("LOAD_ATTR", "LOAD_METHOD")
    }
    skipped = {
        name
        for name, value in used.items()
        if isinstance(value, ModuleType)
        and value in modules
        and name.rpartition(".")[2] in only_used
    }
    skipped |= tallies(steps, ("LOAD_GLOBAL", "LOAD_DEREF"))
    return [
        function.__code__,
        function.__defaults__,
        function.__kwdefaults__,
        _without(used, skipped),
        imported,
    ]


def _source(module: str) -> bytes | None:
    """The text of a module, or of all its package, if that is the user's own."""
    top = module.partition(".")[0]
    spec = (
        find_spec(top)
        if top and top not in {"__main__", *_STEADY, *sys.stdlib_module_names}
        else None
    )
    if spec is None or spec.origin is None or "site-packages" in Path(spec.origin).parts:
        return None
    folders = spec.submodule_search_locations
    files = (
        sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
        if folders
        else [Path(spec.origin)]
    )
    return b"".join(file.read_bytes() for file in files)


def _instance(value: Any) -> list[Any]:
    kind = type(value)
    if isinstance(value, _OPAQUE):
        return []
    if (
        wrapped := getattr(value, "__wrapped__", None) or getattr(value, "__func__", None)
    ) is not None:
        return [wrapped]
    if attrs.has(kind):
        state = attrs.asdict(value, recurse=False)
    else:
        state = {
            name: getattr(value, name, None)
            for base in kind.__mro__
            for name in getattr(base, "__slots__", ())
        }
        state |= getattr(value, "__dict__", {})
    if not state:
        # Such as a date, a slice or a compiled function: its text, unless that is an address.
        text = repr(value)
        # A summary for display may be reworded, which must not make runs stale.
        idle = isinstance(value, Iterator) or kind.__repr__ in _SUMMARIES
        return [kind, None if idle or " at 0x" in text else text]
    cached = {name for name in state if isinstance(getattr(kind, name, None), cached_property)}
    return [kind, _without(state, cached | _idle(kind))]
