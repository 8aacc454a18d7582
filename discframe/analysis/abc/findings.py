"""What ABC did, in words."""

import logging

import numpy as np
from attrs import evolve

from discframe.analysis.abc.particles import Generations, Stage
from discframe.analysis.abc.populations import MOST_GENERATIONS
from discframe.analysis.abc.sampler import OUT_OF_TIME, Progress
from discframe.core.words import percent
from discframe.study.record import Study

_PLATEAU = 0.95  # the least distance, as a share of the tolerance
_AS_GOOD_AS_ZERO = 1e-6  # a share of the first tolerance


def why_stopped(found: Progress, tolerance: float | None) -> str:
    """Which budget ran out, and what to do about it; empty if none did."""
    if not found.stopped:
        return ""
    budget = "time" if found.stopped == OUT_OF_TIME else "calls"
    text = f"the budget of {budget} ran out after {found.tally.calls:,} runs"
    if found.stage is None or tolerance is None or found.stage.tolerance <= tolerance:
        return f"{text}. Raise {found.stopped}."
    text += f", short of the tolerance {tolerance:g}."
    if (nearest := found.stage.particles.distances.min()) > tolerance:
        text += (
            f" No particle meets that: the nearest is at {nearest:.3g}, so the model may not fit."
        )
    return f"{text} Raise {found.stopped} or the tolerance."


def tolerance_warning(stage: Stage, wanted: float | None) -> str:
    """Why the tolerance reached gives no useful posterior; empty if there is no sign of that."""
    last, reached = stage.rows[-1], stage.tolerance
    if reached <= (wanted or 0):
        return ""
    if reached == np.inf or (last.method == "rejection" and last.acceptance_rate == 1):
        return "Every run with a distance was accepted, so this is the prior. Raise the budget."
    if last.method == "rejection" and last.acceptance_rate > 0.5:
        return "Most runs were accepted, so this is little more than the prior. Raise the budget."
    nearest, first = stage.particles.distances.min(), stage.rows[1].tolerance
    if wanted is None and nearest > _PLATEAU * reached and reached > _AS_GOOD_AS_ZERO * first:
        return (
            f"The tolerance has levelled off above zero: the nearest run is at {nearest:.3g}. The "
            "model may not fit the data, or the search is in a local minimum, so do not trust the "
            "posterior's width."
        )
    return ""


def finding(record: Generations, cause: str, wanted: float | None) -> str:
    """The result, its cost and any trouble."""
    last, uniform = record.rows[-1], record.kernel == "uniform"
    kernel = f"a tolerance of {last.tolerance:.3g}" if last.tolerance < np.inf else "no tolerance"
    method = last.method if last.method == "rejection" else last.method.upper()
    text = (
        f"ABC by {method}, with {kernel if uniform else 'the Gaussian kernel'}, has "
        f"{last.ess:,.0f} effective draws from {record.calls:,} runs, and last accepted "
        f"{percent(last.acceptance_rate)}."
    )
    generations = sum(row.method == "smc" for row in record.rows)
    if uniform and wanted is None and generations >= MOST_GENERATIONS:
        text += f" The tolerance stopped falling at the limit of {MOST_GENERATIONS} generations."
    if record.failures:
        example = " ".join(cause.splitlines()[:1]).rstrip(".") or "a summary or distance was NaN"
        if record.failures == 1:
            text += f" 1 run failed and was rejected: {example}."
        else:
            text += f" {record.failures:,} runs failed and were rejected; in one, {example}."
    if record.stopped:
        text += f" That is its last whole generation: {record.stopped}"
    return text


def counting(study: Study, unkept: int) -> Study:
    """The study, with calls of its simulator that are not among its runs added to their count."""
    total = study.results.get("unkept_calls", 0) + unkept
    return study.replace(results={**study.results, "unkept_calls": total})


def warning_of(study: Study, *warnings: str) -> Study:
    """The study with any of these that are not empty, which its posterior also carries."""
    if not (text := " ".join(filter(None, warnings))):
        return study
    assert study.posterior is not None
    posterior = evolve(study.posterior, details={**study.posterior.details, "warning": text})
    return study.replace(posterior=posterior).noting(text, level=logging.WARNING)


def why_no_forecast(kernel: str, *, stochastic: bool) -> str:
    """Why a forecast's Gaussian adjustment would not agree with this posterior, if it would not."""
    if kernel == "gaussian" and not stochastic:
        return ""
    what = "of a stochastic simulator" if stochastic else "with a tolerance"
    return (
        f"A forecast adjusts by a Gaussian likelihood, which a posterior from ABC {what} does not "
        "assume. Simulate from it instead: study.run(study.posterior.sample(1000))."
    )
