"""Where the commands keep a study, and how they find it again."""

import os
from contextlib import suppress
from pathlib import Path

from discframe.cli.console import command
from discframe.core.errors import InputError

STORE = "store"
"""The folder, beside study.toml, that holds the study."""

_LAST_RUN = "last-run.txt"


def folder_of(path: Path) -> Path:
    """The folder that ``DIR`` means, since study.toml itself may be given in its place."""
    return path.parent if path.is_file() else path


def store_in(folder: Path) -> Path:
    """The store, given itself, the folder of study.toml, or study.toml."""
    folder = folder_of(folder)
    if (folder / STORE).is_dir():
        return folder / STORE
    if file := min(folder.glob("*.toml"), default=None):
        raise InputError(f"{folder} holds no runs yet. Start them with: {command('run', file)}")
    return folder


def remember(store: Path, name: str, text: bytes) -> None:
    """Keep the name and the text of the study file that has just been run."""
    (store / _LAST_RUN).write_bytes(os.fsencode(name) + b"\n" + text)


def edited_file(store: Path) -> str | None:
    """The name of the study file, if it differs from when it was last run."""
    with suppress(OSError):  # a study made in Python has no such file
        name, _, text = (store / _LAST_RUN).read_bytes().partition(b"\n")
        file = store.absolute().parent / os.fsdecode(name)
        return None if file.read_bytes() == text else file.name
    return None


def checkpoints_in(store: Path) -> int:
    """How many long analyses have saved their state, as those of filters do in place of runs."""
    return len(list(store.glob("checkpoints/*.nc")))
