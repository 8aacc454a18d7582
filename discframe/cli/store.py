"""Where the commands keep a study, and how they find it again."""

import json
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path

from discframe.cli.console import command
from discframe.core.errors import InputError

STORE = "store"
"""The folder, beside study.toml, that holds the study."""

_LAST_RUN = "last-run.json"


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


def digests_of(file: Path) -> dict[str, str]:
    """A digest of a study file, and of each file that it names, by the path from its folder."""
    names = [file.name, *_texts(tomllib.loads(file.read_text("utf-8-sig")))]
    return {name: digest for name in names if (digest := _digest(file.parent / name))}


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield from (value, value.rpartition(":")[0])  # code is named as file.py:name
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)


def _digest(file: Path) -> str | None:
    with suppress(OSError):  # most text is no file's name
        if file.is_file():
            with file.open("rb") as stream:
                return file_digest(stream, "sha256").hexdigest()
    return None


def remember(store: Path, digests: dict[str, str]) -> None:
    """Keep the digests of the files that have just been run."""
    (store / _LAST_RUN).write_text(json.dumps(digests))


def edited_file(store: Path) -> str | None:
    """The study file, or else a file that it names, if that differs from when it was last run."""
    with suppress(OSError, ValueError):  # a study made in Python has no such record
        for name, digest in json.loads((store / _LAST_RUN).read_text()).items():
            if _digest(store.absolute().parent / name) not in (digest, None):
                return str(name)
    return None


def checkpoints_in(store: Path) -> int:
    """How many long analyses have saved their state, as those of filters do in place of runs."""
    return len(list(store.glob("checkpoints/*.nc")))
