"""The stored runs of one simulator."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

import numpy as np

from discframe.core.arrays import Array, Index, Mask
from discframe.core.runs import Runs, Settings, run_keys
from discframe.core.space import ParameterSpace
from discframe.running.folder import Folder, publish, read_netcdf, write_netcdf
from discframe.running.journal import Journal, read_journal
from discframe.running.netcdf import runs_from_dataset, runs_to_dataset

_MERGE_AT = 16  # files of about one size are merged once there are this many
_LARGEST_MERGED = 2**26  # bytes


class RunStore:
    """A folder of netCDF files, one a batch, named by their order and their checksum.

    Args:
        folder: The study's folder.
        fingerprint: The simulator's.
        repair: Whether to set damaged files aside and finish an interrupted batch's file, which
            only the folder's writer may do.

    Attributes:
        files: The runs of each file, in order; a reader also has those of the journal.
        damaged: The files that could not be read.
    """

    def __init__(self, folder: Folder, fingerprint: str, *, repair: bool) -> None:
        self.folder, self.fingerprint = folder, fingerprint
        self.path = folder.path / "runs" / quote(fingerprint, safe="").replace(".", "%2E")
        self.files: dict[Path, Runs] = {}
        self.damaged: list[Path] = []
        self._journal: Journal | None = None
        self._pending: list[Runs] = []
        self._index: dict[bytes, tuple[Runs, int]] = {}
        self._space: ParameterSpace | None = None
        # The journal comes first: a writer may be turning it into a file as we read.
        logged, lost = self._read_log()
        for file in sorted(self.path.glob("*.nc")):
            self._read(file, repair)
        if not repair:
            self.files |= {
                self._log / str(at): runs for at, runs in enumerate(_by_settings(logged))
            }
        elif self._log.exists():
            for runs in _by_settings(logged):
                self._write(runs)
            if lost:
                folder.set_aside(self._log, f"{lost} of its lines")
            self._log.unlink(missing_ok=True)

    @property
    def _log(self) -> Path:
        return self.path / "journal.log"

    def _read_log(self) -> tuple[list[Runs], int]:
        try:
            return read_journal(self._log)
        except FileNotFoundError:
            return [], 0

    def _read(self, file: Path, repair: bool) -> None:
        try:
            if not file.stem.endswith(_checksum(file)):
                raise ValueError("its checksum is wrong")
            self.files[file] = runs_from_dataset(read_netcdf(file))
        except FileNotFoundError:
            return  # merged into another file since it was listed
        except (ValueError, KeyError) as error:
            self.damaged.append(file)
            if repair:
                self.folder.set_aside(file, error)

    def is_current(self) -> bool:
        """Whether no other writer has changed the folder since it was read."""
        return not self._log.exists() and set(self.path.glob("*.nc")) == self.files.keys()

    def all_runs(self) -> list[Runs]:
        """The runs, in one table for each set of changed settings, each run once."""
        return [Runs.none(runs.space).plus(runs) for runs in _by_settings(self.files.values())]

    def recall(
        self, space: ParameterSpace, inputs: Array, changes: Settings, seeds: Index, *, failed: bool
    ) -> tuple[Mask, Runs | None]:
        """Which of these runs are stored, and those in order; with ``failed``, failures too."""
        if self._space != space:
            self._space, self._index = space, {}
            for runs in self.files.values():
                self._add_to_index(runs)
        places = [self._index.get(key) for key in run_keys(inputs, changes, seeds)]
        found = np.array(
            [place is not None and (failed or not place[0].failed[place[1]]) for place in places],
            bool,
        )
        wanted: dict[Runs, list[tuple[int, int]]] = defaultdict(list)
        for position, (runs, row) in enumerate(
            place for place, hit in zip(places, found, strict=True) if hit and place
        ):
            wanted[runs].append((position, row))
        if not wanted:
            return found, None
        pairs = {runs: np.array(each).T for runs, each in wanted.items()}
        joined = Runs.join([runs.take(rows) for runs, (_, rows) in pairs.items()])
        return found, joined.take(
            np.argsort(np.concatenate([positions for positions, _ in pairs.values()]))
        )

    def _add_to_index(self, runs: Runs) -> None:
        if self._space is not None:
            runs = runs.within(self._space)
            for row, key in enumerate(run_keys(runs.input_array, runs.settings, runs.seeds)):
                if key not in self._index or not runs.failed[row]:
                    self._index[key] = runs, row

    def begin(self) -> None:
        """Get ready to log runs, so that a full disk is found before any is made."""
        if self._journal is None:
            with self.folder.writing():
                self.path.mkdir(exist_ok=True)
                self._journal = Journal(self._log)

    def append(self, runs: Runs) -> None:
        """Make some finished runs safe."""
        assert self._journal is not None
        self._pending.append(runs)
        with self.folder.writing():
            self._journal.append(runs)

    def seal(self) -> None:
        """Turn the logged runs into a file."""
        journal, pending = self._journal, self._pending
        self._journal, self._pending = None, []
        if journal is not None:
            journal.close()
            for runs in _by_settings(pending):
                self._add_to_index(runs)
                self._merge_like(self._write(runs))
            self._log.unlink()

    def _write(self, runs: Runs) -> Path:
        number = max((int(file.name.partition("-")[0]) for file in self.files), default=0) + 1
        provenance = {
            "simulator": self.fingerprint,
            "created": datetime.now(UTC).isoformat(timespec="seconds"),
        }
        with self.folder.replacing(self.path / "runs.nc") as partial:
            write_netcdf(runs_to_dataset(runs).assign_attrs(provenance), partial)
            file = self.path / f"{number:06d}-{_checksum(partial)}.nc"
            publish(partial, file)
        self.files[file] = runs
        return file

    def _merge_like(self, latest: Path) -> None:
        """Merge small files in tiers, so that many small batches never mean many files."""

        def kind(runs: Runs) -> tuple[object, int]:
            return _settings(runs), int(np.log(len(runs)) / np.log(_MERGE_AT) + 1e-9)

        like = [file for file, runs in self.files.items() if kind(runs) == kind(self.files[latest])]
        if len(like) >= _MERGE_AT and sum(file.stat().st_size for file in like) < _LARGEST_MERGED:
            merged = self._write(Runs.join([self.files[file] for file in like]))
            for file in like:
                file.unlink()
                del self.files[file]
            self._merge_like(merged)


def _checksum(file: Path) -> str:
    return f"{zlib.crc32(file.read_bytes()):08x}"


def _settings(runs: Runs) -> object:
    return frozenset(
        (
            name,
            values.shape[1:],
            values.dtype.kind,
            values.dtype.kind == "U" or values.dtype.itemsize,
        )
        for name, values in runs.settings.items()
    )


def _by_settings(parts: Iterable[Runs]) -> list[Runs]:
    groups = defaultdict(list)
    for runs in parts:
        groups[_settings(runs)].append(runs)
    return [Runs.join(group) for group in groups.values()]
