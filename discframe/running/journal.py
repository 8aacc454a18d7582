"""A log that makes each run safe the moment it finishes.

Writing a netCDF file for each run would be slow, and adding to one is not safe from a crash. So
runs are appended here, a line a call, and become a netCDF file when their batch ends.
"""

import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

from discframe.core.runs import Runs
from discframe.running import netcdf

_RESERVE = 2**23  # bytes held back, so that the runs in hand can be logged on a full disk
_SYNC_INTERVAL = 1.0  # seconds; a line is safe from a kill at once, and from a power cut by then


class Journal:
    """An open log. Each line is a checksum and then JSON."""

    def __init__(self, path: Path) -> None:
        self._reserve = path.with_name(".reserve")
        self._reserve.write_bytes(os.urandom(2**16) * (_RESERVE // 2**16))
        self._file = path.open("ab", buffering=0)
        self._described: bytes | None = None
        self._synced = -_SYNC_INTERVAL

    def append(self, runs: Runs) -> None:
        """Log some runs. On a full disk they go into the reserve, and OSError is raised."""
        records = [netcdf.rows(runs)]
        if runs.layout.grid.key != self._described:
            records.insert(0, netcdf.about(runs))
        texts = [netcdf.to_text(record).encode() for record in records]
        lines = b"".join(b"%08x %s\n" % (zlib.crc32(text), text) for text in texts)
        start = self._file.tell()
        try:
            self._write(lines)
        except OSError:
            self._reserve.unlink(missing_ok=True)
            self._file.truncate(start)
            with suppress(OSError):
                self._write(lines)
            raise
        self._described = runs.layout.grid.key
        if time.monotonic() - self._synced >= _SYNC_INTERVAL:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def _write(self, lines: bytes) -> None:
        while lines:
            lines = lines[self._file.write(lines) :]

    def close(self) -> None:
        """Close the log, and give back the reserve."""
        self._file.close()
        self._reserve.unlink(missing_ok=True)


def read_journal(path: Path) -> tuple[list[Runs], int]:
    """The runs of each line, and how many lines are damaged. A torn last line is no damage."""
    parts, damaged, empty = [], 0, None
    for line in path.read_bytes().split(b"\n")[:-1]:
        checksum, _, text = line.partition(b" ")
        record = netcdf.from_text(text.decode()) if checksum == b"%08x" % zlib.crc32(text) else {}
        if "space" in record:
            empty = netcdf.no_runs(record)
        elif record and empty is not None:
            parts.append(netcdf.filled(empty, record))
        else:
            damaged += 1
    return parts, damaged
