"""Jinja2 templates that say which values they use."""

from collections.abc import Collection, Mapping
from typing import Any

from attrs import frozen
from jinja2 import Environment, StrictUndefined, TemplateSyntaxError, meta, nodes

from discframe.core.errors import InputError, unknown

_FUNCTIONS = {"range": range, "zip": zip}


@frozen
class Template:
    """Text with gaps such as ``{{ rate }}``, or ``{{ values["flow m/s"] }}`` for any name.

    Attributes:
        where: What messages call it.
        text: Its source. It is compiled on each use, since compiled templates do not pickle.
    """

    where: str
    text: str

    def uses(self, known: Collection[str]) -> set[str]:
        """The names that it refers to, each of which must be ``known``."""
        try:
            tree = self._environment().parse(self.text)
            free = meta.find_undeclared_variables(tree)
        except TemplateSyntaxError as error:
            raise InputError(f"In {self.where}, line {error.lineno}: {error.message}") from None
        names = free - {"values", "grids"} - (_FUNCTIONS.keys() - set(known))
        for item in tree.find_all(nodes.Getitem):
            if item.node == nodes.Name("values", "load") and isinstance(item.arg, nodes.Const):
                names.add(item.arg.value)
        for name in sorted(names - set(known)):
            if name == "seed":
                raise InputError(f"In {self.where}, the seed is used, so set stochastic to true.")
            raise InputError(f"In {self.where}, {unknown('name', name, known)}")
        return names

    def fill(self, values: Mapping[str, Any], grids: Mapping[str, Any]) -> str:
        """The text for one run."""
        if "{" not in self.text:
            return self.text
        context = {**_FUNCTIONS, **values, "values": values, "grids": grids}
        return self._environment().from_string(self.text).render(context)

    def _environment(self) -> Environment:
        environment = Environment(
            undefined=StrictUndefined,
            keep_trailing_newline=True,
            newline_sequence="\r\n" if "\r\n" in self.text else "\n",
            finalize=_spelt,
        )
        environment.globals.clear()  # they would hide inputs of the same names
        return environment


def _spelt(value: Any) -> Any:
    """An array as numbers with spaces between them, and a line for each row."""
    if not isinstance(value, list):
        return value
    between = "\n" if value and isinstance(value[0], list) else " "
    return between.join(str(_spelt(item)) for item in value)
