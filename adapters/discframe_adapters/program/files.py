"""The user's files: where they go in a run's folder, and digests of what they hold."""

import json
import shutil
from collections.abc import Iterable, Mapping
from hashlib import file_digest, sha256
from os import PathLike, fspath, walk
from pathlib import Path, PurePosixPath
from typing import Any

from discframe.core.errors import InputError
from discframe.tables.source import File

Files = File | Iterable[File] | Mapping[str, File]


def inside(name: File) -> str:
    """The tidy name of a file in a run's folder."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise InputError(f"{fspath(name)!r} must name a file inside the run's own folder.")
    return str(path)


def placed(kind: str, given: Files, base: Path, suffix: str = "") -> list[tuple[str, Path]]:
    """Each file's name in a run's folder, which by default is its own less ``suffix``."""
    if isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        paths = [given] if isinstance(given, str | PathLike) else given
        pairs = [(Path(path).name.removesuffix(suffix), path) for path in paths]
    for _, path in pairs:
        if not (base / path).exists():
            raise InputError(f"There is no {kind} {base / path}.")
    return [(inside(name), base / path) for name, path in pairs]


def read_exact(path: Path) -> str:
    """Text that :func:`write_exact` turns back into the same bytes, whatever their encoding."""
    try:
        return path.read_bytes().decode(errors="surrogateescape")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None


def write_exact(path: Path, text: str) -> None:
    """Write a file, and make its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)  # a copy that it replaces may be read-only
    path.write_bytes(text.encode(errors="surrogateescape"))


def copy(source: Path, target: Path) -> None:
    """Copy a file or a folder. shutil.copytree would hide the number of a full disk's error."""
    if source.is_dir():
        target.mkdir(exist_ok=True)
        for part in source.iterdir():
            copy(part, target / part.name)
    elif source.is_file():
        shutil.copy2(source, target)


def stamps(root: Path, *, follow: bool = True) -> dict[str, tuple[int, int]]:
    """The size and time of change of a file, or of each file under a folder."""
    below = (Path(top, name) for top, _, names in walk(root, followlinks=follow) for name in names)
    found = {path: path.stat() for path in [root, *below] if path.is_file()}
    return {
        path.relative_to(root).as_posix(): (stat.st_size, stat.st_mtime_ns)
        for path, stat in sorted(found.items())
    }


def contents(root: Path) -> str:
    """A digest of a file, or of the files under a folder."""
    digests = {}
    for name in stamps(root):
        try:
            with (root / name).open("rb") as file:
                digests[name] = file_digest(file, sha256).hexdigest()
        except OSError as error:
            raise InputError(f"Cannot read {root / name}: {error.strerror}.") from None
    return digest(digests)


def digest(data: Any) -> str:
    """A digest of plain data."""
    return sha256(json.dumps(data, sort_keys=True, default=str).encode()).hexdigest()[:24]
