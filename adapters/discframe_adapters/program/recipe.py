"""Everything that decides what a run does, apart from its values."""

import json
from collections.abc import Collection, Mapping
from itertools import permutations
from pathlib import Path
from typing import Any

from attrs import field, frozen

from discframe.core.errors import InputError, SimulatorError, listing
from discframe_adapters.program.command import Command
from discframe_adapters.program.files import contents, copy, digest, stamps, write_exact
from discframe_adapters.program.namelists import Namelist
from discframe_adapters.program.process import execute
from discframe_adapters.program.templates import Template


@frozen(eq=False)
class Recipe:
    """How to fill a run's folder, and what to run there.

    Attributes:
        command: The command line.
        texts: The files that are filled in, by their names in a run's folder.
        json_file: The name of a file that takes every value.
        copies: The source of each file or folder that is copied.
        links: The target of each link.
        stdin: The name of the file that is the standard input.
        environment: Variables that are added to the environment.
        grids: The coordinates of settings that are paths.
        sources: The files that ``texts`` were read from.
    """

    command: Command
    texts: Mapping[str, Template | Namelist]
    json_file: str | None
    copies: Mapping[str, Path]
    links: Mapping[str, Path]
    stdin: str | None
    environment: Mapping[str, Template]
    grids: Mapping[str, Any]
    sources: Collection[Path]
    _known: dict[Path, tuple[object, str]] = field(init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        paths = {*self.command.files.values(), *self.copies.values(), *self.links.values()}
        known = {path: (stamps(path), contents(path)) for path in {*paths, *self.sources}}
        object.__setattr__(self, "_known", known)

    def check(self, example: Mapping[str, Any], needed: Collection[str]) -> None:
        """Refuse unknown names, and any ``needed`` one that would never reach the program."""
        used = set(example if self.json_file else ())
        for text in (*self.command.words, *self.texts.values(), *self.environment.values()):
            used |= text.uses(example)
            try:
                text.fill(example, self.grids)
            except Exception as error:
                raise InputError(f"Cannot fill in {text.where}: {error}.") from error
        if unused := [repr(name) for name in needed if name not in used]:
            raise InputError(
                f"Nothing passes {listing(unused)} to the program, so changes would be ignored. "
                "Use each in a template, a namelist or an argument, or give a json_file."
            )
        names = [*self.texts, *self.copies, *self.links, *filter(None, [self.json_file])]
        for name, other in permutations(names, 2):
            if other in self.links and Path(name).is_relative_to(other):
                raise InputError(f"{name!r} would be written through the link {other!r}.")
        if self.stdin and not any(Path(self.stdin).is_relative_to(name) for name in names):
            raise InputError(f"stdin must be one of the run's files: {listing(names)}.")

    def fingerprint(self) -> str:
        """A digest of it all, with the present contents of files in place of their paths."""
        return digest(
            [
                [word.text for word in self.command.words],
                [self._contents(path) for path in self.sources],
                {name: [type(each).__name__, each.text] for name, each in self.texts.items()},
                {name: each.text for name, each in self.environment.items()},
                {at: self._contents(path) for at, path in self.command.files.items()},
                {
                    name: self._contents(path)
                    for name, path in {**self.copies, **self.links}.items()
                },
                [self.json_file, self.stdin, self.grids],
            ]
        )

    def require_unchanged(self) -> None:
        """Stop if a file has changed, or else new runs would be kept as the old simulator's."""
        for path, (_, before) in self._known.items():
            if self._contents(path) != before:
                raise SimulatorError(
                    f"{path} has changed or gone since the simulator was made. Make the "
                    "simulator again. The program must write only in its run's folder."
                )

    def _contents(self, path: Path) -> str:
        stamp, known = self._known[path]
        return known if stamps(path) == stamp else contents(path)

    def run(self, folder: Path, values: Mapping[str, Any], timeout: float | None) -> list[str]:
        """Fill a folder and run the program there. Return the files that it left untouched."""
        self._write(folder, values)
        before = stamps(folder, follow=False)
        added = {name: each.fill(values, self.grids) for name, each in self.environment.items()}
        execute(self.command.fill(values, self.grids), folder, self.stdin, added, timeout)
        self.require_unchanged()
        after = stamps(folder, follow=False)
        return [name for name, stamp in before.items() if after.get(name) == stamp]

    def _write(self, folder: Path, values: Mapping[str, Any]) -> None:
        for name, source in {**self.copies, **self.links}.items():
            (target := folder / name).parent.mkdir(parents=True, exist_ok=True)
            if name in self.links:
                target.symlink_to(source)
            else:
                copy(source, target)
        for name, text in self.texts.items():
            write_exact(folder / name, text.fill(values, self.grids))
        if self.json_file:
            write_exact(folder / self.json_file, json.dumps(values, indent=1) + "\n")
