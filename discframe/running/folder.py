"""A study's folder: its format, its lock, and writing to it safely."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from itertools import count
from pathlib import Path

import xarray as xr
from attrs import field, frozen
from filelock import FileLock, Timeout

from discframe.core.errors import StoreError

logger = logging.getLogger(__name__)

FORMAT = 1


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().absolute()


@frozen
class Folder:
    """Where a study is kept."""

    path: Path = field(converter=_absolute)

    @property
    def _marker(self) -> Path:
        return self.path / "discframe.json"

    def require_readable(self) -> None:
        """Refuse a folder that holds no study, or one in a newer format."""
        if not self._marker.exists() and not (self.path / "runs").is_dir():
            raise StoreError(f"{self.path} holds no study.")
        try:
            found = int(json.loads(self._marker.read_bytes())["format_version"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            found = FORMAT  # every netCDF file states its format too
        require_format(found, self.path)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's one writer, making the folder if need be."""
        with self.writing():
            (self.path / "runs").mkdir(parents=True, exist_ok=True)
        self.require_readable()
        lock = FileLock(self.path / ".lock", thread_local=False)
        try:
            # A reader that asks whether there is a writer holds the lock for an instant.
            lock.acquire(timeout=0.25)
        except Timeout:
            raise StoreError(
                f"Another process is writing to the study in {self.path}. Wait for it or stop it, "
                "or use another folder."
            ) from None
        try:
            self.write_text(self._marker, json.dumps({"format_version": FORMAT}))
            yield
        finally:
            lock.release()

    def has_writer(self) -> bool:
        """Whether a process is writing to the folder now."""
        try:
            with FileLock(self.path / ".lock", timeout=0):
                return False
        except OSError as error:  # a folder that cannot be written to has no writer
            return isinstance(error, Timeout)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Report a failure to write as what it is. netCDF raises RuntimeError on a full disk."""
        try:
            yield
        except (OSError, RuntimeError) as error:
            raise StoreError(
                f"Could not write to {self.path}: {getattr(error, 'strerror', None) or error}. "
                "Every stored run is safe; free some space, and run again to resume."
            ) from error

    @contextmanager
    def replacing(self, target: Path) -> Iterator[Path]:
        """A temporary path that becomes ``target`` only once it is whole and on the disk."""
        partial = target.with_name(f".{target.name}.partial")
        try:
            with self.writing():
                yield partial
                if partial.exists():
                    publish(partial, target)
        finally:
            partial.unlink(missing_ok=True)

    def write_text(self, target: Path, text: str) -> None:
        """Write a small file, unless it already says this."""
        if not target.exists() or target.read_bytes() != text.encode():
            with self.replacing(target) as partial:
                partial.write_bytes(text.encode())

    def set_aside(self, file: Path, why: object) -> None:
        """Move a damaged file out of the way. Nothing is ever deleted."""
        (aside := self.path / "damaged").mkdir(exist_ok=True)
        suffixes = (f".{number}.damaged" if number else ".damaged" for number in count())
        names = (aside / f"{file.name}{suffix}" for suffix in suffixes)
        target = file.rename(next(name for name in names if not name.exists()))
        logger.warning("%s is damaged (%s), and was moved to %s.", file, why, target)


def publish(partial: Path, target: Path) -> None:
    """Rename a finished file, in an order that a power cut cannot spoil."""
    with partial.open("rb+") as file:
        os.fsync(file.fileno())
    partial.replace(target)
    if os.name == "posix":
        descriptor = os.open(target.parent, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def require_format(found: int, where: Path) -> None:
    """Refuse what a later version of discframe wrote."""
    if found > FORMAT:
        raise StoreError(
            f"{where} is in format {found}, but this discframe reads only {FORMAT}. Upgrade it."
        )


def write_netcdf(data: xr.Dataset | xr.DataTree, path: Path) -> None:
    """Write a Dataset or a tree of them, with the format and what wrote it."""
    stamp = {"format_version": FORMAT, "source": f"discframe {version('discframe')}"}
    stamped = data.copy()
    stamped.attrs = data.attrs | stamp
    stamped.to_netcdf(path, engine="netcdf4")


def read_netcdf(path: Path) -> xr.Dataset:
    """Read a whole file, with its values as they were written."""
    data = xr.load_dataset(path, engine="netcdf4", decode_cf=False)
    require_format(int(data.attrs["format_version"]), path)
    return data
