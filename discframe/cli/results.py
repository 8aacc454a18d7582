"""Which files a command may write and remove in its folder."""

import json
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from pathlib import Path
from typing import Self

from attrs import frozen

from discframe.cli.files import REPORT, SUMMARY, is_among, prepare
from discframe.core.errors import InputError
from discframe.core.runs import Runs
from discframe.tables.source import Source
from discframe.tables.text import locate

logger = logging.getLogger(__name__)


@frozen
class Results:
    """The plan for a folder.

    Attributes:
        paths: Where to write each kind of result.
        stale: What an earlier command wrote, and this one will not replace.
    """

    paths: dict[str, Path]
    stale: list[Path]

    @classmethod
    def plan(cls, folder: Path, given: Sequence[Path], runs: Runs, *, checking: bool) -> Self:
        """Choose names that spare the ``given`` files, and proposals filled in like ``runs``."""

        def precious(path: Path) -> bool:
            return is_among(path, given) or (path.name.startswith("next") and _filled(path, runs))

        kinds = ["next", *["checked"] * checking]
        return cls._sparing(precious, folder, kinds, _earlier(folder, ["next", "checked"]), given)

    @classmethod
    def of_study(cls, folder: Path, kinds: Iterable[str], possible: Iterable[str]) -> Self:
        """Choose names that spare any table which the last summary does not list as written."""
        earlier = _earlier(folder, possible)
        return cls._sparing(lambda p: p.exists() and p not in earlier, folder, kinds, earlier, ())

    @classmethod
    def _sparing(
        cls,
        precious: Callable[[Path], bool],
        folder: Path,
        kinds: Iterable[str],
        earlier: list[Path],
        given: Sequence[Path],
    ) -> Self:
        def free(kind: str) -> str:
            if not precious(usual := folder / f"{kind}.csv"):
                return usual.name
            spares = (folder / f"{kind}-{number}.csv" for number in count(2))
            spare = next(p for p in spares if not p.exists() or (p in earlier and not precious(p)))
            logger.warning("%s is yours now, so the new one is %s.", usual, spare.name)
            return spare.name

        names = {kind: free(kind) for kind in kinds}
        names |= {"summary": SUMMARY, "report": REPORT}
        paths = prepare(folder, *names.values(), given=given)
        stale = [path for path in earlier if path not in paths and not precious(path)]
        return cls(dict(zip(names, paths, strict=True)), stale)


def _earlier(folder: Path, kinds: Iterable[str]) -> list[Path]:
    """The tables that the folder's summary says were written with it."""
    try:
        names = json.loads((folder / SUMMARY).read_bytes())["files"].values()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return []  # without a summary of ours, nothing here is known to be ours
    table = re.compile(rf"({'|'.join(kinds)})(-\d+)?\.csv")
    paths = [folder / name for name in names if table.fullmatch(str(name))]
    return [path for path in paths if path.is_file()]


def _filled(path: Path, runs: Runs) -> bool:
    inputs, outputs = runs.space.names, runs.layout.labels
    try:
        header = Source.read(path, [*inputs, *outputs]).header
    except InputError:
        return False  # it is absent, or no table
    # The inputs are looked for too, lest an input r be taken for an output R.
    return not locate([*inputs, *outputs], header).keys().isdisjoint(outputs)
