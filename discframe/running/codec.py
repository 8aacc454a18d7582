"""Turning a study's objects into JSON and raw arrays, and back, with no pickle.

An object is stored as its class's name and its fields, or as what its ``to_stored`` returns if it
also has the class method ``from_stored``. Reading runs no stored code: it makes only discframe's
own classes, and subclasses of them that the program has already imported.
"""

import datetime
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from importlib import import_module
from typing import Any, NoReturn

import attrs
import numpy as np
import xarray as xr

from discframe.core.derived import Derived, DerivedOutput
from discframe.core.errors import StoreError
from discframe.core.simulator import Simulator


@attrs.frozen
class Unavailable:
    """Stands for code, which is never stored. Using it says what to do."""

    what: str
    remedy: str = "import its class, or run the analysis again, which repeats no run"

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        """Refuse."""
        raise StoreError(
            f"This needs {self.what}, which a study's folder does not hold: {self.remedy}."
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self()


def encode(value: Any) -> tuple[Any, bytes]:
    """A tree of JSON values, and the bytes of the arrays that it points into."""
    encoder = _Encoder()
    return encoder.encode(value), b"".join(encoder.blocks)


def decode(
    tree: Any,
    data: bytes,
    simulator: Simulator | None = None,
    derived: Sequence[DerivedOutput] = (),
) -> Any:
    """The inverse of :func:`encode`, given back the code that it left out.

    ``simulator`` goes wherever there was one, and each ``Derived`` wherever its name was.
    """
    return _Decoder(data, simulator, _imported, derived).decode(tree)


def stored_copy(value: Any, simulator: Simulator | None = None) -> Any:
    """What a folder would give back of ``value``, in a program that defines the same classes."""
    encoder = _Encoder()
    tree = json.loads(json.dumps(encoder.encode(value)))
    classes = {name: kind for name, kind in encoder.classes.items() if "<locals>" not in name}
    return _Decoder(b"".join(encoder.blocks), simulator, classes.get).decode(tree)


def _is_ours(kind: type) -> bool:
    return any(base.__module__.startswith("discframe.") for base in kind.__mro__)


class _Encoder:
    def __init__(self) -> None:
        self.blocks: list[bytes] = []
        self.classes: dict[str, type] = {}
        self._size = 0
        self._numbers: dict[int, tuple[int, Any]] = {}

    def encode(self, value: Any) -> Any:
        if type(value) in (type(None), bool, int, float, str):
            return value
        # What is shared, such as the runs behind several waves, is stored once.
        if id(value) in self._numbers:
            return {"same": self._numbers[id(value)][0]}
        number = len(self._numbers)
        self._numbers[id(value)] = number, value
        return {"number": number, **self._node(value)}

    def _each(self, values: Any) -> list[Any]:
        return [self.encode(value) for value in values]

    def _node(self, value: Any) -> dict[str, Any]:
        kind = type(value)
        match value:
            case np.ndarray() if value.dtype.kind == "O":
                return {"objects": self._each(value.ravel()), "shape": value.shape}
            case np.ndarray() | np.generic():
                order = "F" if value.flags.f_contiguous and value.ndim > 1 else "C"
                self.blocks.append(value.tobytes(order))  # type: ignore[arg-type]
                start, self._size = self._size, self._size + len(self.blocks[-1])
                return {
                    "array": [value.dtype.str, value.shape, order, start],
                    "scalar": isinstance(value, np.generic),
                }
            case bytes():
                return {"bytes": value.hex()}
            case datetime.date():
                return {"date": value.isoformat(), "timed": isinstance(value, datetime.datetime)}
            case slice():
                return {"slice": self._each((value.start, value.stop, value.step))}
            case xr.DataArray():
                return {"dataarray": self._each([value.to_dataset(name="__values__"), value.name])}
            case xr.Dataset():
                parts = (
                    {name: (each.dims, each.values, each.attrs) for name, each in group.items()}
                    for group in (value.data_vars, value.coords)
                )
                return {"dataset": self._each([*parts, value.attrs])}
            case Simulator() | Unavailable(what="the simulator"):
                return {"simulator": None}
            case _ if _is_ours(kind):
                self.classes[name := f"{kind.__module__}:{kind.__qualname__}"] = kind
                return {"class": name, "state": self.encode(_state(value))}
            case Mapping():
                return {"keys": self._each(value), "values": self._each(value.values())}
            case list() | tuple():
                return {"tuple" if isinstance(value, tuple) else "list": self._each(value)}
            case _ if kind.__module__.startswith("scipy.stats") and hasattr(value, "kwds"):
                return {
                    "distribution": value.dist.name,
                    "arguments": self._each([value.args, value.kwds]),
                }
        return {"unavailable": getattr(value, "__qualname__", f"a {kind.__qualname__}")}


def _state(value: Any) -> Any:
    if hasattr(type(value), "to_stored"):
        return value.to_stored()
    if isinstance(value, tuple):
        return tuple(each for each in value)
    return attrs.asdict(value, recurse=False) if attrs.has(type(value)) else dict(vars(value))


class _Decoder:
    def __init__(
        self,
        data: bytes,
        simulator: Simulator | None,
        find: Callable[[str], object],
        derived: Sequence[DerivedOutput] = (),
    ) -> None:
        self._data, self._find = data, find
        self._simulator = simulator or Unavailable("the simulator", "give it to Study.open")
        self._derived = {each.name: each for each in derived if isinstance(each, Derived)}
        self._made: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        if "same" in node:
            return self._made.get(node["same"], Unavailable("an object that contains itself"))
        self._made[node["number"]] = value = self._make(node)
        return value

    def _each(self, nodes: list[Any]) -> list[Any]:
        return [self.decode(node) for node in nodes]

    def _make(self, node: dict[str, Any]) -> Any:
        match node:
            case {"objects": items, "shape": shape}:
                return np.fromiter(self._each(items), object, len(items)).reshape(shape)
            case {"array": [dtype, shape, order, start], "scalar": scalar}:
                array = (
                    np.frombuffer(self._data, dtype, int(np.prod(shape)), start)
                    if np.dtype(dtype).itemsize
                    else np.array("")
                )
                array = array.reshape(shape, order=order).copy(order)
                return array[()] if scalar else array
            case {"bytes": text}:
                return bytes.fromhex(text)
            case {"date": text, "timed": timed}:
                return (datetime.datetime if timed else datetime.date).fromisoformat(text)
            case {"slice": parts}:
                return slice(*self._each(parts))
            case {"dataarray": parts}:
                dataset, name = self._each(parts)
                return dataset["__values__"].rename(name)
            case {"dataset": parts}:
                return xr.Dataset(*self._each(parts))
            case {"simulator": _}:
                return self._simulator
            case {"class": name, "state": state}:
                made = _restore(name, self._find(name), self.decode(state))
                return self._with_function(made) if isinstance(made, Derived) else made
            case {"keys": keys, "values": values}:
                return dict(zip(self._each(keys), self._each(values), strict=True))
            case {"tuple": items}:
                return tuple(self._each(items))
            case {"list": items}:
                return self._each(items)
            case {"distribution": name, "arguments": arguments}:
                from scipy import stats

                family = getattr(stats, name or "", None)
                positional, named = self._each(arguments)
                if isinstance(family, stats.rv_continuous | stats.rv_discrete):
                    return family(*positional, **named)
                return Unavailable("a distribution")
        return Unavailable(node["unavailable"])

    def _with_function(self, stored: Derived) -> Derived:
        if not isinstance(stored.function, Unavailable):
            return stored
        absent = Unavailable(
            f"the function of the derived output {stored.name!r}",
            f"give it back with Study.open(..., derived=[Derived({stored.name!r}, ...)])",
        )
        return self._derived.get(stored.name) or attrs.evolve(stored, function=absent)


def _imported(name: str) -> object:
    module, _, path = name.partition(":")
    found = (
        import_module(module)
        if module.startswith("discframe.") and "__" not in module
        else sys.modules.get(module)
    )
    return reduce(lambda owner, part: getattr(owner, part, None), path.split("."), found)


def _restore(name: str, kind: object, state: Any) -> Any:
    if not isinstance(kind, type) or not _is_ours(kind):
        return Unavailable(f"the class {name.partition(':')[2]}")
    if hasattr(kind, "from_stored"):
        return kind.from_stored(state)
    if issubclass(kind, tuple):
        return kind(*state)
    made: Any = object.__new__(kind)
    for field, value in state.items():
        object.__setattr__(made, field, value)
    return made
