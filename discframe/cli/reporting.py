"""The report, the summary and the tables that ``run`` and ``report`` write."""

from pathlib import Path
from typing import Self

import pandas as pd
from attrs import evolve, frozen

from discframe.cli.console import result, show
from discframe.cli.files import write_json
from discframe.cli.results import Results
from discframe.cli.store import checkpoints_in
from discframe.core.errors import InputError, counted
from discframe.report import Finding, Page, study_report, study_summary
from discframe.report.sheets import SHEETS, sheets
from discframe.report.summary import Summary
from discframe.running import Contents
from discframe.running.results import STATE
from discframe.study.record import Study
from discframe.tables import write_table


@frozen
class Report:
    """A page, and the same as plain data."""

    page: Page
    summary: Summary
    tables: dict[str, pd.DataFrame]

    @classmethod
    def of(cls, study: Study, *first: Finding, finished: bool = True) -> Self:
        """The report on a study, with some findings put ``first``."""
        summary = study_summary(study)
        page = study_report(study, summary if study.region.waves else None)
        page = evolve(page, findings=[*first, *page.findings])
        summary = {"finished": finished, **summary, "findings": list(map(str, page.findings))}
        return cls(page, summary, sheets(study))

    @classmethod
    def of_stopped(cls, study: Study, error: Exception) -> Self:
        """The report on as much of a study as came before an error."""
        stopped = Finding("This study has not finished.", str(error), caution=True)
        return cls.of(study, stopped, finished=False)

    @classmethod
    def of_stored(cls, contents: Contents) -> Self:
        """The report on a study's folder, which need not have finished."""
        perturbed = sum(map(len, contents.perturbed))
        held = (
            "These results are from the last time that it finished."
            if contents.finished
            else f"It has stored {counted(len(contents.runs or ()), 'run')} and "
            f"{counted(perturbed, 'perturbed run')} so far."
        )
        if not contents.finished and not contents.runs and checkpoints_in(contents.folder):
            if not (contents.folder / STATE).exists():
                raise InputError(
                    "No step of this study has finished, so there is nothing to report."
                )
            held = "These results are from the steps that it has completed."
        first = []
        if contents.active or not contents.finished:
            state = "is running now" if contents.active else "has not finished"
            first.append(Finding(f"This study {state}.", held, caution=True))
        return cls.of(Study.open(contents.folder), *first, finished=not first)

    def write(self, folder: Path) -> None:
        """Write every file, and show the findings."""
        results = Results.of_study(folder, self.tables, SHEETS)
        paths = results.paths
        for kind, table in self.tables.items():
            write_table(paths[kind], table)
        self.page.write(paths["report"])
        for path in results.stale:
            path.unlink(missing_ok=True)
        files = {kind: path.name for kind, path in paths.items()}
        write_json(paths["summary"], {**self.summary, "files": files})
        result("\n".join(self.summary["findings"]))
        for kind, path in paths.items():
            show(kind.capitalize(), path)
