"""The files that commands write."""

import json
import os
from pathlib import Path
from tempfile import TemporaryFile

from discframe.core.errors import InputError


def prepare(folder: Path, *names: str) -> list[Path]:
    """The paths of files to write later, refused now if that would fail. Nothing is replaced."""
    paths = [folder / name for name in names]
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
    text = json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False)
    path.write_text(f"{text}\n", encoding="utf-8")
