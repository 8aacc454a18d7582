"""Fortran namelists, in which the variables that share a name with a value are replaced."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import f90nml
import numpy as np
from attrs import frozen

from discframe.core.errors import InputError, listing


@frozen
class Namelist:
    """A working namelist. A name may be ``variable``, ``group.variable`` or ``variable%part``.

    Attributes:
        where: What messages call it.
        text: Its source.
    """

    where: str
    text: str

    def uses(self, known: Collection[str]) -> set[str]:
        """The ``known`` names that are variables here."""
        return set(self._places(self._parse(), known))

    def fill(self, values: Mapping[str, Any], grids: Mapping[str, Any]) -> str:
        """The text for one run."""
        groups = self._parse()
        for name, (holder, key) in self._places(groups, values).items():
            # f90nml nests the last index outermost.
            holder[key] = np.transpose(values[name]).tolist()
        return f"{groups}\n"

    def _parse(self) -> Any:
        try:
            return f90nml.reads(self.text)
        except (AssertionError, IndexError, StopIteration, ValueError) as error:
            raise InputError(f"Cannot read {self.where}. {error}".strip()) from None

    def _places(self, groups: Any, names: Collection[str]) -> dict[str, tuple[Any, str]]:
        variables = [
            (f"{title}.{path}", holder, key)
            for title, group in groups.items()
            for path, holder, key in _variables(group)
        ]
        places, taken = {}, dict[str, str]()
        for name in names:
            found = [each for each in variables if name.lower() in (each[0], _short(each[0]))]
            if len(found) > 1:
                paths = listing(path for path, _, _ in found)
                raise InputError(f"In {self.where}, {name!r} could be any of: {paths}.")
            for path, holder, key in found:
                if (first := taken.setdefault(path, name)) != name:
                    raise InputError(f"In {self.where}, {first!r} and {name!r} are both {path}.")
                places[name] = holder, key
        return places


def _short(path: str) -> str:
    return path.partition(".")[2]


def _variables(holder: Any, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    for key, value in holder.items():
        if isinstance(value, Mapping):
            yield from _variables(value, f"{prefix}{key}%")
        else:
            yield f"{prefix}{key}", holder, str(key)
