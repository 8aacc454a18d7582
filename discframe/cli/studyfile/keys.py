"""The keys that a class or a function accepts."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from inspect import Parameter, get_annotations, getmodule, isclass, signature
from types import SimpleNamespace
from typing import Any, NamedTuple, get_type_hints

from discframe.core import layout


class Key(NamedTuple):
    """An argument's type, and whether it has no default."""

    kind: Any
    needed: bool


def keys_of(target: Callable[..., Any]) -> dict[str, Key]:
    """Each argument that can be given by name, with those that ``**kwargs`` pass to a base."""
    keys: dict[str, Key] = {}
    for function in _functions(target):
        # An attrs class annotates an argument with what its converter takes, if that is known.
        hints = get_annotations(target) | get_annotations(function)
        parameters = list(signature(function).parameters.values())[isclass(target) :]
        for each in parameters:
            if each.kind in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
                kind = _resolved(hints.get(each.name, Any), target)
                keys.setdefault(each.name, Key(kind, each.default is Parameter.empty))
        if all(each.kind != Parameter.VAR_KEYWORD for each in parameters):
            break
    return keys


def _functions(target: Any) -> Iterator[Callable[..., Any]]:
    if isclass(target):
        yield from (vars(base)["__init__"] for base in target.__mro__ if "__init__" in vars(base))
    else:
        yield target


def _resolved(annotation: Any, target: Any) -> Any:
    """A type that may be given as text. Any, if that cannot be resolved."""
    # Outputs is itself text, which only its own module can resolve.
    names = vars(layout) | getattr(getmodule(target), "__dict__", {})
    with suppress(NameError, TypeError, AttributeError):
        return get_type_hints(SimpleNamespace(__annotations__={"it": annotation}), names)["it"]
    return Any
