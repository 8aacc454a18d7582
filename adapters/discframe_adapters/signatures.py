"""Matching a space's inputs to the arguments of a user's function."""

import inspect
from collections.abc import Callable, Collection
from typing import Any

from attrs import frozen

from discframe.core.errors import InputError, listing, unknown


@frozen
class Arguments:
    """The arguments that a function takes by name.

    Attributes:
        defaults: The default of each; ``inspect.Parameter.empty`` for one that is required.
        open_ended: Whether it also takes ``**kwargs``.
    """

    defaults: dict[str, Any]
    open_ended: bool

    @classmethod
    def of(cls, function: Callable[..., Any], skip: int = 0) -> "Arguments":
        """Read a function's signature, after its first ``skip`` arguments."""
        if not callable(function):
            raise InputError(f"Expected a function, found {function!r:.60}.")
        arguments = list(inspect.signature(function).parameters.values())[skip:]
        named = [
            each
            for each in arguments
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        ]
        open_ended = any(each.kind is each.VAR_KEYWORD for each in arguments)
        return cls({each.name: each.default for each in named}, open_ended)

    def takes(self, name: str) -> bool:
        """Whether the function can be given ``name``."""
        return self.open_ended or name in self.defaults

    def check(self, given: Collection[str], optional: Collection[str] = ()) -> None:
        """Refuse names that the function cannot take, and required arguments left without one."""
        for name in given:
            if not self.takes(name):
                raise InputError(
                    f"In the model's function, {unknown('argument', name, self.defaults)}"
                )
        if unfilled := [
            name
            for name, default in self.defaults.items()
            if default is inspect.Parameter.empty and name not in given and name not in optional
        ]:
            raise InputError(
                f"The model's function needs {listing(unfilled)}: give each a range in the "
                "ParameterSpace, or a default."
            )

    def constants(self, given: Collection[str]) -> dict[str, Any]:
        """The arguments that keep their defaults, when ``given`` are supplied."""
        return {name: default for name, default in self.defaults.items() if name not in given}
