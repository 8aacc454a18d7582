"""The check of an analysis."""

from typing import Any

import numpy as np

from discframe.core.errors import listing
from discframe.running.codec import Unavailable
from discframe.study.analysis import Analysis
from discframe.study.record import Study
from discframe.testing.comparing import same
from discframe.testing.probe import Probe
from discframe.testing.problems import Problems, checking
from discframe.testing.storing import check_stored


def check_analysis(analysis: Analysis, study: Study, *, stored: bool = True) -> None:
    """Check an analysis by running it twice.

    Args:
        analysis: What to check.
        study: A small study to start from, with a cheap simulator. Its folder is not touched.
        stored: Whether its results must also survive a study's folder.

    Raises:
        ConformanceError: With every problem found.
    """
    with checking(analysis, Analysis) as problems:
        probe = None if study.simulator is None else Probe(study.simulator)
        here = study.replace(folder=None, workers=1, executor=None)
        start = here.replace(simulator=probe, results=dict(study.results)).with_outputs_known()
        # An analysis that starts afresh can only be seen to if there is something to lose.
        start = start.replace(findings=(*start.findings, "An earlier finding."))
        before = _contents(start)
        result = analysis.run(start)
        problems.require(
            same(before, _contents(start)),
            "It changed the study that it was given. Return study.replace(...) or "
            "study.noting(...), and write to nothing that the study holds.",
        )
        _check_kept(problems, start, result)
        if probe is not None and not probe.fast:
            held = [result.runs, *result.experiments.values(), *start.experiments.values()]
            inputs = {tuple(row) for runs in held for row in runs.input_array.tolist()}
            problems.require(
                inputs.issuperset(probe.seen),
                "It makes runs that the study does not keep, so they would be paid for again. "
                "Make them with study.simulate, and go on from the study that it returns.",
            )
        first, second = _contents(result), _contents(analysis.run(start))
        changed = [name for name in first if not same(first[name], second[name])]
        problems.require(
            not changed,
            f"Run twice on one study, it gave different {listing(changed)}, so a study could not "
            "resume. Seed every random step from study.seed, and keep no state between calls.",
        )
        if stored:
            new = {
                k: each for k, each in result.results.items() if each is not start.results.get(k)
            }
            check_stored(problems, new, lambda copy: _intact(new, copy), probe)


def _intact(results: dict[str, Any], copy: dict[str, Any]) -> bool:
    for each in copy.values():
        if isinstance(each, Unavailable):
            each()  # which says what was lost
    return same(results, copy)


def _contents(study: Study) -> dict[str, Any]:
    tables = {"": study.runs, **study.experiments}
    forecast = study.forecast
    return {
        "runs": {k: np.hstack([runs.input_array, runs.output_array]) for k, runs in tables.items()},
        "regions": (len(study.region.waves), study.region.volume),
        "forecasts": [] if forecast is None else [forecast.means.copy(), forecast.variances.copy()],
        "results": dict(study.results),
        "findings": study.findings,
    }


def _check_kept(problems: Problems, start: Study, result: Study) -> None:
    problems.require(
        not len(result.runs.lacking(start.runs)),
        "It loses runs that the study had. Add runs with study.simulate or study.including, and "
        "never replace study.runs with a part of them.",
    )
    kept = {
        "simulator": result.simulator is start.simulator,
        "seed": result.seed == start.seed,
        "findings": result.findings[: len(start.findings)] == start.findings,
        "results": result.results.keys() >= start.results.keys(),
    }
    problems.require(
        all(kept.values()),
        f"It loses the study's {listing(name for name in kept if not kept[name])}. Build on the "
        "study with study.replace or study.noting, and do not make a new Study.",
    )
