"""The work of ``discframe match``."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from discframe.analysis.history_match import HistoryMatch
from discframe.cli.console import only_warnings, result, show
from discframe.cli.emulating import require_enough
from discframe.cli.files import write_json
from discframe.cli.results import Results
from discframe.core.errors import InputError, counted, listing
from discframe.core.observations import Observations
from discframe.core.region import Region
from discframe.core.runs import Runs
from discframe.core.words import percent
from discframe.report import match_summary, study_report
from discframe.study.record import Study
from discframe.tables.writing import write_table

logger = logging.getLogger(__name__)

Waves = Sequence[tuple[list[str], Runs]]
History = list[dict[str, Any]]


def check(waves: Waves) -> None:
    """Refuse runs that could not be matched."""
    runs = Runs.join([runs for _, runs in waves])
    require_enough(runs)
    if (empty := np.flatnonzero(np.isnan(runs.output_array).all(axis=0))).size:
        raise InputError(
            f"No run has a value for {listing(runs.layout.take(empty).labels)}. "
            "Fill in its column, or remove its target."
        )


def tell_each(
    analysis: HistoryMatch, observations: Observations, waves: Waves, seed: int
) -> tuple[Study, History]:
    """The study after every wave, and the files of each with the volume that it left."""
    study = Study(None, observations, runs=waves[0][1].take(slice(0)), seed=seed)
    history: History = []
    files: list[str] = []
    for paths, runs in waves:
        files += paths
        if study.runs.lacking(runs).failed.all():
            logger.warning("%s has no new run with outputs, so it makes no wave.", listing(paths))
            study = study.including(runs)
            continue
        with only_warnings():
            study = analysis.tell(study, runs)
        # Each wave "stops" for want of a simulator, which is no news between files.
        stopped, region = study.results["stopped"], study.region
        study = study.replace(findings=tuple(f for f in study.findings if stopped not in f))
        history.append({"files": files, "volume": region.volume, "volume_se": region.volume_se})
        logger.info(
            "Wave %d (%s, %s) leaves %s of the space.",
            *(len(history), listing(paths), counted(len(runs), "run"), percent(region.volume)),
        )
        files = []
    return study, history


def write(
    results: Results,
    analysis: HistoryMatch,
    study: Study,
    history: History,
    count: int | None,
    points: pd.DataFrame | None,
) -> None:
    """Write every result, and show the findings and the files."""
    proposed = _proposals(analysis, study, count)
    tables = {"next": proposed}
    summary = match_summary(study)
    summary.update(seed=study.seed, proposed=len(proposed))
    summary["waves"] = [own | wave for own, wave in zip(history, summary["waves"], strict=True)]
    if points is not None:
        tables["checked"] = checked = _checked(study.region, points)
        summary["checked"] = {"points": len(checked), "ruled_out": int(checked["ruled_out"].sum())}
    page = study_report(study, summary)
    summary["findings"] = list(map(str, page.findings))
    summary["files"] = {kind: path.name for kind, path in results.paths.items()}
    for kind, table in tables.items():
        write_table(results.paths[kind], table)
    page.write(results.paths["report"])
    for path in results.stale:
        path.unlink(missing_ok=True)
    write_json(results.paths["summary"], summary)
    result("\n".join(summary["findings"]))
    for kind, path in results.paths.items():
        show(kind.capitalize(), path)


def _proposals(analysis: HistoryMatch, study: Study, count: int | None) -> pd.DataFrame:
    if count == 0 or not study.region.volume:
        return pd.DataFrame(columns=list(study.space))
    proposed = analysis.ask(study, count).to_dataframe()
    if len(proposed) < (count or 1):
        logger.warning("Only %d inputs were found in the region that are new.", len(proposed))
    return proposed


def _checked(region: Region, points: pd.DataFrame) -> pd.DataFrame:
    inputs = region.space.array(points)
    if outside := int((~region.space.contains(inputs)).sum()):
        logger.warning("%d points to check are outside the ranges, and so ruled out.", outside)
    verdict = {
        "implausibility": region.implausibility(inputs).values,
        "ruled_out": ~region.contains(inputs),
    }
    return points.drop(columns=list(verdict), errors="ignore").assign(**verdict)
