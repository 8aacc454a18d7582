"""Which folder of runs belongs to the simulator at hand."""

import json
import logging
from pathlib import Path
from urllib.parse import unquote

from attrs import frozen

from discframe.core.errors import StoreError, listing
from discframe.core.simulator import Simulator
from discframe.running.fingerprint import fingerprint
from discframe.running.folder import Folder

logger = logging.getLogger(__name__)

_MOST_ALIASES = 200


@frozen
class Lineage:
    """The folder's record of its simulators.

    One simulator can have several digests: its own runs may change its state, and its paths can
    be taken as they are or relative to the project. All of them lead to the one fingerprint.
    """

    folder: Folder

    @property
    def _file(self) -> Path:
        return self.folder.path / "simulators.json"

    def _read(self) -> tuple[str, dict[str, str]]:
        try:
            record = json.loads(self._file.read_bytes())
            return str(record["latest"]), dict(record["aliases"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            # It only spares some work, and the folders say most of it.
            folders = sorted(self.folder.path.glob("runs/*"), key=lambda path: path.stat().st_mtime)
            return unquote(folders[-1].name) if folders else "", {}

    @property
    def latest(self) -> str:
        """The fingerprint of the simulator that last used the folder."""
        return self._read()[0]

    def known(self) -> list[str]:
        """The fingerprints that have runs in the folder."""
        folders = sorted(self.folder.path.glob("runs/*"))
        return [unquote(path.name) for path in folders if [*path.glob("*.nc"), *path.glob("*.log")]]

    def _digests(self, simulator: Simulator) -> list[str]:
        return [fingerprint(simulator, project) for project in (self.folder.path.parent, None)]

    def of(self, simulator: Simulator) -> str:
        """The fingerprint under which a simulator's runs are filed."""
        digests, aliases = self._digests(simulator), self._read()[1]
        return next((aliases[digest] for digest in digests if digest in aliases), digests[0])

    def enter(self, simulator: Simulator, reuse: str | None) -> str:
        """Record that a simulator is using the folder, and give the fingerprint for its runs."""
        own, known = self.of(simulator), self.known()
        if reuse is not None and reuse != own:
            if reuse not in known:
                raise StoreError(
                    f"reuse={reuse!r} names no stored simulator. There are: {listing(known)}."
                )
            logger.warning(
                "Runs of the simulator %s are reused as asked, though this one differs from it.",
                reuse,
            )
            self._write(reuse, self._read()[1])
            return reuse
        if known and own not in known:
            logger.warning(
                "The simulator has changed, so the runs in %s are kept but not reused. If it still "
                "computes the same, set reuse to their fingerprint: %s.",
                self.folder.path,
                listing(known),
            )
        self.note(simulator, own)
        return own

    def note(self, simulator: Simulator, own: str) -> None:
        """Record the simulator's digests as they are now as other names for ``own``."""
        self._write(own, {**self._read()[1], **dict.fromkeys(self._digests(simulator), own)})

    def _write(self, latest: str, aliases: dict[str, str]) -> None:
        kept = dict(list(aliases.items())[-_MOST_ALIASES:])
        self.folder.write_text(self._file, json.dumps({"latest": latest, "aliases": kept}))
