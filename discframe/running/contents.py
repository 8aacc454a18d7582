"""Looking into a study's folder, without changing it or needing its simulator."""

from os import PathLike
from pathlib import Path

import pandas as pd
from attrs import frozen

from discframe.core.runs import Runs
from discframe.running.folder import Folder
from discframe.running.lineage import Lineage
from discframe.running.results import STATE, UNFINISHED, made_by
from discframe.running.store import RunStore


@frozen(eq=False)
class Contents:
    """What a study's folder holds.

    Attributes:
        folder: The folder.
        fingerprint: That of the simulator that last used it.
        runs: That simulator's unperturbed runs; None if there are none.
        perturbed: Its perturbed runs, in a table for each set of changed settings.
        stale: How many runs each other simulator has there, by fingerprint.
        damaged: The files that cannot be read, or that have been set aside.
        active: Whether a process is writing to it now.
        finished: Whether its last analysis ended, and its results are there.
    """

    folder: Path
    fingerprint: str
    runs: Runs | None
    perturbed: tuple[Runs, ...]
    stale: dict[str, int]
    damaged: tuple[Path, ...]
    active: bool
    finished: bool

    @property
    def failures(self) -> pd.DataFrame:
        """A row a failed run: its inputs, the settings ``perturbed``, and the ``failure``."""
        tables = [
            failed.inputs.to_dataframe().assign(
                perturbed=", ".join(failed.settings), failure=failed.errors
            )
            for runs in (self.runs, *self.perturbed)
            if runs and (failed := runs.take(runs.failed))
        ]
        return (
            pd.concat(tables, ignore_index=True)
            if tables
            else pd.DataFrame(columns=["perturbed", "failure"])
        )


def inspect(folder: str | PathLike[str]) -> Contents:
    """Read what a study's folder holds, even while a run is going on."""
    place = Folder(folder)
    place.require_readable()
    lineage, results = Lineage(place), made_by(place)
    latest, state = lineage.latest, place.path / STATE
    stores = {name: RunStore(place, name, repair=False) for name in lineage.known()}
    tables = stores[latest].all_runs() if latest in stores else []
    damaged = [file for store in stores.values() for file in store.damaged]
    if results is None and state.exists():
        damaged.append(state)
    damaged += sorted(place.path.glob("damaged/*"))
    return Contents(
        place.path,
        latest,
        next((runs for runs in tables if not runs.settings), None),
        tuple(runs for runs in tables if runs.settings),
        {
            name: sum(map(len, store.files.values()))
            for name, store in stores.items()
            if name != latest
        },
        tuple(damaged),
        place.has_writer(),
        results in ("", latest) and not (place.path / UNFINISHED).exists(),
    )
