"""A command line, in which the program and any file have been found."""

import os
import shutil
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from attrs import frozen

from discframe.core.errors import InputError
from discframe.tables.source import File
from discframe_adapters.program.templates import Template

_SCRIPTS = (".py", ".sh", ".r", ".jl", ".pl")


@frozen
class Command:
    """A program and its arguments.

    Attributes:
        words: Each word's template. Where it ends in a file, this is only the part before.
        files: The file that ends each such word, by position. The first is the program.
    """

    words: list[Template]
    files: dict[int, Path]

    @classmethod
    def of(cls, command: Sequence[File], base: Path, local: Collection[str]) -> Self:
        """Find the files under ``base``, other than the ``local`` names of a run's own folder."""
        if isinstance(command, str | os.PathLike) or not command:
            raise InputError(
                "command must be a list of the program and its arguments, such as "
                f"['./model', 'input.txt'], not {command!r}. No shell is used."
            )
        words, files = [Template("the command", "")], {0: _program(str(command[0]), base)}
        for at, word in enumerate(map(str, command[1:]), 1):
            option, equals, rest = word.partition("=")
            start, name = (option + equals, rest) if word.startswith("-") else ("", word)
            if not any(Path(name).is_relative_to(own) for own in local):
                # Unlike Path.is_file, this takes words that are too long to be paths.
                if os.path.isfile(base / name):  # noqa: PTH113
                    word, files[at] = start, base / name
                elif at == 1 and word.lower().endswith(_SCRIPTS) and not {*"{="} & {*word}:
                    raise InputError(f"There is no script {base / name}.")
            words.append(Template(f"argument {at} of the command", word))
        return cls(words, files)

    def fill(self, values: Mapping[str, Any], grids: Mapping[str, Any]) -> list[str]:
        """The argument list for one run."""
        return [
            f"{word.fill(values, grids)}{self.files.get(at, '')}"
            for at, word in enumerate(self.words)
        ]


def _program(name: str, base: Path) -> Path:
    # Links are left as they are, since a virtual environment's Python goes by its own path.
    if found := (os.sep not in name and shutil.which(name)) or shutil.which(base / name):
        return Path(found).absolute()
    if (base / name).is_file():
        raise InputError(
            f"{base / name} is not executable. Use chmod +x, or put its interpreter before it."
        )
    places = "" if os.sep in name else "on PATH or "
    raise InputError(f"There is no program {name!r} {places}at {base / name}.")
