"""Where the commands keep a study, and how they find it again."""

from pathlib import Path

from discframe.cli.console import command
from discframe.core.errors import InputError

STORE = "store"
"""The folder, beside study.toml, that holds the study."""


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


def checkpoints_in(store: Path) -> int:
    """How many long analyses have saved their state, as those of filters do in place of runs."""
    return len(list(store.glob("checkpoints/*.nc")))
