"""Run folders. Each attempt at a run has its own, so that no two processes ever share one."""

import json
import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Self

from attrs import frozen

from discframe.core.errors import DISK_FULL
from discframe.tables.writing import write_text
from discframe_adapters.program.process import STDERR, STDOUT

_FINISHED, _READ = ".discframe-finished", ".discframe-read"
_TAIL_BYTES, _TAIL_LINES = 1000, 5


@frozen
class Attempt:
    """The folder ``ROOT/ab/abcdef.../NUMBER``, where the digest is of what decides the run."""

    folder: Path

    @classmethod
    def fresh(cls, root: Path, key: str) -> Self:
        """Make an empty folder."""
        numbers = count(1)
        while True:
            folder = root / key[:2] / key / str(next(numbers))
            # Another process may take the number, or tidy the parent away.
            with suppress(FileExistsError, FileNotFoundError):
                folder.mkdir(parents=True)
                return cls(folder)

    @classmethod
    def finished(cls, root: Path, key: str) -> list[Self]:
        """The attempts in which the program ended with status 0."""
        try:
            folders = sorted((root / key[:2] / key).iterdir())
        except FileNotFoundError:
            return []
        return [cls(folder) for folder in folders if (folder / _FINISHED).exists()]

    def finish(self, untouched: list[str]) -> None:
        """Write the completion marker, which lists the files that the program did not write."""
        write_text(self.folder / _FINISHED, [json.dumps(untouched)])

    def untouched(self) -> list[str]:
        """The files that the program did not write."""
        return list(json.loads((self.folder / _FINISHED).read_text()))

    def trust(self) -> None:
        """Note that the outputs have been read, and were whole."""
        if not (self.folder / _READ).exists():
            (self.folder / _READ).touch()

    def distrust(self) -> bool:
        """Take that note back, and say whether there was one."""
        try:
            (self.folder / _READ).unlink()
        except FileNotFoundError:
            return False
        return True

    def remove(self) -> None:
        """Delete the folder, marker first, and its parents if that leaves them empty."""
        (self.folder / _FINISHED).unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        with suppress(OSError):
            self.folder.parent.rmdir()
            self.folder.parent.parent.rmdir()

    def explain(self, cause: str) -> str:
        """A failure's cause, and below it, its folder and the program's last words."""
        log = STDERR if self._tail(STDERR) else STDOUT
        ending = f"\n{log} ends:\n{tail}" if (tail := self._tail(log)) else ""
        return f"{cause.removesuffix('.')}.\nSee {self.folder}{ending}"

    def require_space(self, cause: str) -> None:
        """Raise OSError if the disk is full, or the failed program said that it was."""
        said = cause + self._tail(STDERR) + self._tail(STDOUT)
        for number in DISK_FULL:
            if os.strerror(number) in said:
                raise OSError(number, os.strerror(number))
        # Many programs ignore a failed write. Unlike a count of free blocks, this sees quotas.
        with TemporaryFile(dir=self.folder) as probe:
            probe.write(os.urandom(2**16))

    def _tail(self, log: str) -> str:
        with suppress(FileNotFoundError), (self.folder / log).open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            text = file.read().decode(errors="replace").replace("\0", "")
            return "\n".join([line for line in text.splitlines() if line.strip()][-_TAIL_LINES:])
        return ""


def tidy(record: Path) -> None:
    """Remove the last file of a temporary root, and the root unless it holds failed runs."""
    with suppress(OSError):
        record.unlink(missing_ok=True)
        record.parent.rmdir()
