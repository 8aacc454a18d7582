"""What the paper's study found in one world, in plain words. Worlds differ, so nothing is fixed."""

import numpy as np

from discframe.core.arrays import divide
from discframe.core.words import percent, series
from discframe.discrepancy.experimenting import TOGETHER, sources
from discframe.examples.paper import CAUTIOUS, EXTERNAL, PaperStudy
from discframe.examples.predator_prey import SPECIES, TRUE_INPUT
from discframe.plot.discrepancy.assessed import measured_sd, simulated, total_sd
from discframe.report.page import Finding
from discframe.report.paper_tables import NAMES, WORDS, Outcome

ALLOWANCE = f"{CAUTIOUS.relative_sd:.0%}"

_NOTICEABLE = 0.02  # a smaller change in a forecast's sd is no change


def findings(paper: PaperStudy) -> list[Finding]:
    """The findings, with the forecast first."""
    return [find(paper) for find in (_forecast, _adjustment, _region, _first_match, _sources)]


def _forecast(paper: PaperStudy) -> Finding:
    if (forecast := paper.final.forecast) is None:
        return Finding(
            "There is no final forecast.",
            "The second match left no inputs to forecast from. The wave 2 forecast below rests on "
            "inputs that have since been ruled out, so it should not be trusted.",
            caution=True,
        )
    outcome = Outcome.of(paper, forecast)
    known, missed = np.isfinite(outcome.error), outcome.missed
    detail = f"It pools the {len(forecast.weights)} inputs of wave 3."
    if not known.all():
        detail += f" The world or the model has no {series(WORDS[~known])} to compare."
    if not known.any():
        return Finding("The final forecast cannot be checked.", detail, caution=True)
    misses = np.where(known, divide(outcome.error, outcome.sd), 0)
    detail += f" Its largest miss is {misses.max():.1f} sd, in the {WORDS[misses.argmax()]}."
    held = f"{known.sum() - missed.sum()} of the" if missed.any() else "all"
    return Finding(
        f"The final forecast's 95% intervals hold {held} {known.sum()} true values of the "
        "second peaks.",
        detail,
        caution=bool(missed.any()),
    )


def _adjustment(paper: PaperStudy) -> Finding:
    wave, forecast = [*paper.forecasts.items()][-1]
    before, after = Outcome.of(paper, forecast.before), Outcome.of(paper, forecast)
    known = np.isfinite(before.error + after.error)
    if not known.any():
        return Finding("The adjustment by the first peaks cannot be checked.", caution=True)
    closer = int((after.error < before.error).sum())
    moved = "moved the forecast" if closer == known.sum() else "moved only part of the forecast"
    verdict = f"{moved if closer else 'did not move the forecast'} towards the truth"
    # Pooling adds the spread between inputs, so the pool can widen while each input narrows.
    each = divide(*(m.select(NAMES).variances for m in (forecast.adjusted, forecast.unadjusted)))
    change = divide(after.sd, before.sd) - 1
    changes = np.array([f"{words} ({by:+.0%})" for words, by in zip(WORDS, change, strict=True)])
    effects = [
        f"{word} for the {series(changes[at])}"
        for word, at in (("narrower", change < -_NOTICEABLE), ("wider", change > _NOTICEABLE))
        if at.any()
    ]
    detail = (
        f"In {wave}, {closer} of {known.sum()} values came closer. "
        "At a typical input the adjustment "
        f"cut the sd by {1 - np.sqrt(np.nanmedian(each)):.0%}. Pooled over "
        f"the inputs, the forecast is {', and '.join(effects) or 'about as wide as before'}."
    )
    if (change > _NOTICEABLE).any():
        detail += " A pool widens when the adjustment moves its inputs' forecasts apart."
    return Finding(f"Adjusting by the first peaks {verdict}.", detail, caution=not closer)


def _region(paper: PaperStudy) -> Finding:
    first, final = paper.cautious.region, paper.final.region
    was_kept, kept = (bool(region.contains(TRUE_INPUT)[0]) for region in (first, final))
    detail = (
        f"The first match, which allowed a discrepancy of {ALLOWANCE}, left "
        f"{percent(first.volume)} of the space and {len(paper.waves['wave 2'])} of "
        f"{len(paper.cautious.runs)} runs. It {'kept' if was_kept else 'ruled out'} the true input."
    )
    if not final.volume:
        headline = "With the assessed discrepancy, no input was found that matches the counts."
        return Finding(headline, detail, caution=True)
    return Finding(
        f"{percent(final.volume)} of the input space matches the counts, "
        + ("and it includes the true input." if kept else "but the true input was ruled out."),
        detail,
        caution=not kept,
    )


def _first_match(paper: PaperStudy) -> Finding:
    if "rejudged" not in paper.assessed.results:
        return Finding(
            f"The first match's {ALLOWANCE} was cautious enough.",
            "At every assessed input, it allowed for all the discrepancy that was later found.",
        )
    detail = (
        "For some counts the experiments found more discrepancy than it had allowed, so its cut "
        "was made again with the assessed discrepancy."
    )
    if (region := paper.final.region).volume:
        regained = 1 - paper.cautious.region.contains(region.witnesses).mean()
        detail += f" It had ruled out {regained:.0%} of the final region."
    return Finding(f"The first match's {ALLOWANCE} was too bold.", detail, caution=True)


def _sources(paper: PaperStudy) -> Finding:
    alone = sources(paper.assessed)
    test = alone.pop(TOGETHER)
    counts = test.layout.select(SPECIES)
    size = simulated(test, counts).means
    total = divide(total_sd(test, EXTERNAL, counts), size)
    shares = {
        name: np.nanmedian(divide(measured_sd(each, counts), size)) for name, each in alone.items()
    }
    detail = f"That is the median sd at the test point; the largest is {np.nanmax(total):.0%}."
    if shares:
        each = (
            f"{name} give {shares[name]:.1%}" for name in sorted(shares, key=lambda n: -shares[n])
        )
        detail += f" Taken alone, {series(each)}."
    if (failed := paper.assessed.experiments[TOGETHER].failed).any():
        detail += f" It may be understated: {failed.sum():,} of {len(failed):,} runs failed."
    headline = f"The discrepancy is typically {np.nanmedian(total):.0%} of a count."
    return Finding(headline, detail, caution=bool(failed.any()))
