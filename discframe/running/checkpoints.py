"""The state of a long analysis, kept so that it can go on after it is killed."""

import json
from pathlib import Path
from typing import Any

from attrs import frozen

from discframe.running.codec import decode, encode
from discframe.running.folder import Folder, write_netcdf
from discframe.running.results import UNFINISHED, checksum, packed, read_packed


@frozen
class Checkpoint:
    """One file, whose name is a digest of everything that its contents depend on."""

    folder: Folder
    file: Path

    def load(self) -> Any:
        """What was last saved; None if nothing was, or if it has been damaged."""
        if not self.file.exists():
            return None
        try:
            text, data = read_packed(self.file)
        except ValueError as error:
            self.folder.set_aside(self.file, error)
            return None
        return decode(json.loads(text), data)

    def save(self, state: Any) -> None:
        """Replace the contents, all at once."""
        tree, data = encode(state)
        text = json.dumps(tree).encode()
        self.folder.write_text(self.folder.path / UNFINISHED, "")
        with self.folder.replacing(self.file) as partial:
            self.file.parent.mkdir(parents=True, exist_ok=True)
            write_netcdf(packed(text, data).assign_attrs(checksum=checksum(text, data)), partial)
