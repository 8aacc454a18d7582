"""The files that commands write."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryFile

from discframe.core.errors import InputError

REPORT = "report.html"
SUMMARY = "summary.json"


def is_among(path: Path, files: Sequence[Path]) -> bool:
    """Whether ``path`` is one of ``files``, however it is spelt or linked."""
    return path.exists() and any(path.samefile(file) for file in files)


def prepare_file(path: Path, given: Sequence[Path]) -> None:
    """As :func:`prepare`, for one file. It may also be a pipe."""
    if path.is_file() or path.is_dir() or not path.exists():
        prepare(path.parent, path.name, given=given)


def prepare(folder: Path, *names: str, given: Sequence[Path] = ()) -> list[Path]:
    """The paths of files to write later, refused now if that would fail. Nothing is replaced."""
    paths = [folder / name for name in names]
    if inputs := [path for path in paths if is_among(path, given)]:
        raise InputError(f"Cannot write to {inputs[0]}: it is an input. Choose another --out.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path in paths:
            if os.path.lexists(path):
                path.open("ab").close()
        TemporaryFile(dir=folder).close()
    except FileExistsError:
        raise InputError(f"Cannot write to {folder}: it is a file, not a folder.") from None
    except OSError as error:
        where = error.filename if error.filename in map(str, paths) else folder
        raise InputError(f"Cannot write to {where}: {error.strerror}.") from None
    return paths


def write_json(path: Path, data: object) -> None:
    """Write strict JSON, in UTF-8."""
    from discframe.tables.writing import write_text

    text = json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False)
    write_text(path, [text, "\n"])
