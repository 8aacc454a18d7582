"""What ABC did, in words."""

from discframe.analysis.abc.particles import Generations
from discframe.analysis.abc.sampler import OUT_OF_TIME, Progress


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


def finding(record: Generations, cause: str) -> str:
    """The result, its cost and any trouble."""
    last = record.rows[-1]
    kernel = f"a tolerance of {last.tolerance:.3g}" if record.kernel == "uniform" else ""
    method = last.method if last.method == "rejection" else last.method.upper()
    text = (
        f"ABC by {method}, with {kernel or 'the Gaussian kernel'}, has {last.ess:,.0f} effective "
        f"draws from {record.calls:,} runs, and last accepted {100 * last.acceptance_rate:.2g}%."
    )
    if record.failures:
        example = " ".join(cause.splitlines()[:1]).rstrip(".") or "a summary or distance was NaN"
        text += f" {record.failures:,} runs failed and were rejected; in one, {example}."
    if record.stopped:
        text += f" That is its last whole generation: {record.stopped}"
    return text


def why_no_forecast(kernel: str, *, stochastic: bool) -> str:
    """Why a forecast's Gaussian adjustment would not agree with this posterior, if it would not."""
    if kernel == "gaussian" and not stochastic:
        return ""
    what = "of a stochastic simulator" if stochastic else "with a tolerance"
    return (
        f"A forecast adjusts by a Gaussian likelihood, which a posterior from ABC {what} does not "
        "assume. Simulate from it instead: study.run(study.posterior.sample(1000))."
    )
