"""From TOML's values to objects, by the types of the arguments that they are for."""

from collections import abc
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime
from functools import cache, partial
from inspect import isabstract, isclass
from os import PathLike
from types import GenericAlias, NoneType, UnionType
from typing import Any, Literal, NamedTuple, NewType, TypeVar, Union, get_args, get_origin

import attrs
import numpy as np
from cattrs import Converter
from cattrs.cols import list_structure_factory, mapping_structure_factory
from numpy.typing import ArrayLike

from discframe.cli.studyfile import names
from discframe.cli.studyfile.keys import keys_of
from discframe.cli.studyfile.places import at
from discframe.core.coordinates import MOST_STEPS, as_coords
from discframe.core.discrepancy import Chain, Discrepancy
from discframe.core.errors import InputError, listing, unknown
from discframe.core.observations import Observations
from discframe.tables import read_observations

T = TypeVar("T")

Distribution = NewType("Distribution", object)
"""scipy's distributions share no public type."""
_BY_NAME: dict[str, Any] = {
    **dict.fromkeys(["distribution", "factor", "prior"], Distribution),
    "times": ArrayLike,
}
"""The types of arguments that have no annotation."""

_LISTS = (list, tuple, set, abc.Sequence, abc.Iterable, abc.Collection)
_ARRAY_PARTS = set(get_args(getattr(ArrayLike, "__value__", ArrayLike)))
_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text in quotes"}


def call(
    target: Callable[..., T],
    table: Mapping[str, Any],
    given: Mapping[str, Any] | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> T:
    """Call a class or a function with the keys of a table.

    Args:
        target: What to call.
        table: The user's arguments.
        given: Arguments that are not the user's to give, each passed if ``target`` takes it.
        defaults: Likewise, but the table overrides them.
    """
    keys = keys_of(target)
    arguments = {k: v for k, v in {**(defaults or {}), **(given or {})}.items() if k in keys}
    open_keys = {name: key for name, key in keys.items() if name not in (given or ())}
    for name in table:
        if name not in open_keys:
            raise InputError(unknown("key", name, open_keys))
    for name, value in table.items():
        kind = keys[name].kind
        with at(name):
            arguments[name] = structure(value, _BY_NAME.get(name, Any) if kind is Any else kind)
    if absent := [name for name, key in keys.items() if key.needed and name not in arguments]:
        raise InputError(f"the key {listing(absent)} is needed.")
    try:
        return target(**arguments)
    except InputError:
        raise
    except (TypeError, ValueError) as error:  # other people's classes refuse in their own way
        raise InputError(f"{target.__name__} refused its arguments: {error}") from None


def instance(base: type[T], value: str | Mapping[str, Any], **defaults: Any) -> T:
    """An instance of the subclass of ``base`` that ``kind`` names, from the other keys."""
    table = {"kind": value} if isinstance(value, str) else value
    known = names.subclasses(base)
    if base is Discrepancy:
        table = {"kind": "ExternalDiscrepancy", **table}
    kind, table = names.split_kind(table, next(iter(known), "file.py:name"))
    if ":" not in kind and kind not in known:
        raise InputError(unknown("kind", kind, known))
    made = call(known.get(kind) or function(kind), table, defaults=defaults)
    if not isinstance(made, base):
        raise InputError(f"{kind} gives no {base.__name__}, but a {type(made).__name__}.")
    return made


def function(reference: str) -> Callable[..., Any]:
    """The function or class ``file.py:name``."""
    found: Callable[..., Any] = names.code(reference)
    if not callable(found):
        raise InputError(f"{reference} is not a function.")
    return found


def structure(value: Any, kind: Any) -> Any:
    """A TOML value as the type ``kind``. Nothing is coerced: "3" is not a number."""
    return _converter().structure(value, kind)


class _Form(NamedTuple):
    """One way to write a type in TOML. One that is ``last`` gives way to a more exact one."""

    words: str
    types: tuple[type, ...]
    read: Callable[[Any], Any] = lambda value: value
    last: bool = False


@cache
def _converter() -> Converter:
    converter = Converter()
    converter.register_structure_hook_factory(lambda kind: kind is not Any, _hook)
    for kind in _WORDS:
        converter.register_structure_hook(kind, _hook(kind))
    return converter


def _hook(kind: Any) -> Callable[[Any, Any], Any]:
    def read(value: Any, _: Any) -> Any:
        forms = list(_forms(kind))
        for form in sorted(forms, key=lambda form: form.last):
            if type(value) in form.types:
                return form.read(value)
        if not forms:
            raise InputError("this can be given only in Python, not in a study file.")
        found = {dict: "a table", list: "a list", bool: str(value).lower()}.get(type(value))
        expected = " or ".join(dict.fromkeys(form.words for form in forms))
        raise InputError(f"expected {expected}, found {found or repr(value)}.")

    return read


def _forms(kind: Any) -> Iterator[_Form]:
    kind = getattr(kind, "__value__", kind)
    origin, parts = get_origin(kind) or kind, get_args(kind)
    if origin is np.ndarray or (origin in (Union, UnionType) and set(parts) >= _ARRAY_PARTS):
        yield _Form("a number", (int, float))
        yield _Form("a list", (list,), _array)
        yield _Form("{start, stop, step}", (dict,), partial(call, _steps))
        if any(get_origin(part) is abc.Callable for part in parts):
            yield from _forms(abc.Callable)
    elif origin in (Union, UnionType):
        for part in parts:
            yield from _forms(part)
    elif kind in (Any, object):
        yield _Form("anything", (*_WORDS, list, dict, date, datetime))
    elif origin in _WORDS:
        yield _Form(_WORDS[origin], (int, float) if origin is float else (origin,), origin)
    elif origin is Literal:
        yield _Form(_WORDS[str], (str,), partial(_choice, parts))
    elif origin is abc.Callable:
        yield _Form("'file.py:name'", (str,), function)
    elif kind is Distribution:
        yield _Form('a table such as {kind = "norm", loc = 1}', (dict,), names.distribution)
    elif origin in (dict, abc.Mapping):
        values = parts[1] if parts else Any
        kind = GenericAlias(dict, (str, values))
        hook = mapping_structure_factory(kind, _converter())
        yield _Form("a table", (dict,), lambda value: hook(value, kind), values is Any)
    elif origin in _LISTS:
        yield _Form("a list", (list,), partial(_list, origin, parts))
    elif isclass(origin) and issubclass(origin, PathLike):
        yield _Form(_WORDS[str], (str,))
    elif origin is not NoneType and isclass(origin):
        if isabstract(origin):
            yield _Form("a table", (dict, str), partial(instance, origin), last=True)
            if origin is Discrepancy:
                yield _Form("a list of tables", (list,), _chain, last=True)
        elif origin is Observations:
            yield _Form("a table", (dict,), partial(call, read_observations))
        elif attrs.has(origin):
            yield _Form("a table", (dict,), partial(call, origin))


def _chain(tables: list[Any]) -> Chain:
    return Chain(_list(tuple, (Discrepancy, ...), tables))


def _choice(choices: tuple[str, ...], value: str) -> str:
    if value not in choices:
        raise InputError(unknown("choice", value, choices))
    return value


def _list(origin: type, parts: tuple[Any, ...], values: list[Any]) -> Any:
    if origin is tuple and parts and parts[-1] is not ... and len(values) != len(parts):
        raise InputError(f"expected a list of {len(parts)} values, found {len(values)}.")
    kind: Any = GenericAlias(list, parts[0] if parts else Any)
    read = list_structure_factory(kind, _converter())(values, kind)
    return tuple(read) if origin is tuple else read


def _array(values: list[Any]) -> Any:
    if values and all(isinstance(value, date) for value in values):
        return np.array(values, "datetime64[us]")
    if len({isinstance(value, str) for value in values}) > 1:
        raise InputError("expected a list of numbers or a list of text, found both in one.")
    try:
        return np.array(values)
    except ValueError:
        raise InputError("expected rows of equal length.") from None


def _steps(start: int | float, stop: int | float, step: int | float = 1) -> Any:
    """Equal steps, with both ends."""
    if not step > 0 or not 0 <= (stop - start) / step <= MOST_STEPS:
        raise InputError(f"expected up to {MOST_STEPS:,} steps above zero, from start up to stop.")
    return as_coords({"steps": {"start": start, "stop": stop, "step": step}})["steps"]
