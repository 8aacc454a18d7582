"""What follows from a study's discrepancy, in words and in tables: sources, fit and decisions."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from discframe.analysis.abc.particles import Generations
from discframe.analysis.choice import Choices
from discframe.analysis.risk import Risk
from discframe.analysis.scaling import Response
from discframe.core.consistency import LEVEL, Consistency
from discframe.core.errors import counted, listing
from discframe.core.posterior import Posterior
from discframe.core.words import figure, percent, series, span
from discframe.discrepancy.attribution import INTERACTION, Attribution
from discframe.report.page import Finding, Table, first_rows


def attribution_finding(found: Attribution) -> Finding:
    """The source most worth improving."""
    largest = found.ranking.drop(INTERACTION).idxmax()
    shares = (f"{name} {share:z.0%}" for name, share in found.ranking.items())
    return Finding(
        f"The largest source of internal discrepancy is {largest}.",
        f"The mean shares of squared bias plus variance are: {listing(shares)}.",
    )


def attribution_table(found: Attribution) -> Table:
    """The sources in order."""
    rows = [[str(name), f"{share:z.0%}"] for name, share in found.ranking.items()]
    caption = "Each source's share of squared bias plus variance, averaged over the outputs."
    return first_rows(caption, ["Source", "Share"], rows)


def check_finding(found: Consistency, *, news: bool = False) -> Finding:
    """Whether the observations, or the latest of them, agree with the stated uncertainty."""
    what = "The latest observations" if news else "The observations"
    against = "the forecast made before them" if news else "the stated uncertainty"
    tested = f"all {count:,} together" if (count := len(found.layout)) > 1 else "the one value"
    detail = f"For {tested}, p = {found.p_value:.2g}."
    if found.consistent:
        return Finding(f"{what} agree with {against}.", detail)
    if found.flagged:
        detail += f" Flagged on their own: {listing(found.flagged, 4)}."
    detail += " Look for a wrong value, too small an error or a missing source of discrepancy."
    return Finding(f"{what} are at odds with {against}.", detail, caution=True)


def posterior_finding(found: Posterior) -> Finding:
    """How far the sample can be trusted."""
    table = found.summary
    detail = f"Its {len(found.input_array):,} draws are worth at least {table['ess'].min():,.0f}"
    if "r_hat" in table:
        detail += f", and the largest R-hat is {table['r_hat'].max():.3f}"
    if "tolerance" in found.details:
        detail += f", at ABC's tolerance of {found.details['tolerance']:.3g}"
    warning = found.details.get("warning", "")
    if stopped := found.details.get("stopped"):
        return Finding("ABC stopped early.", f"{detail}: {stopped} {warning}".strip(), caution=True)
    if warning:
        return Finding("The posterior is in doubt.", f"{detail}. {warning}", caution=True)
    verdict = "passes" if found.converged else "fails"
    headline = f"The posterior sample {verdict} its checks of convergence."
    return Finding(headline, f"{detail}.", caution=not found.converged)


def posterior_table(found: Posterior) -> Table:
    """Each input's posterior."""
    rows = [
        [
            str(name),
            *map(figure, row[["mean", "sd"]]),
            span(row["lower"], row["upper"]),
            figure(np.round(row["ess"])),
            figure(np.round(row.get("r_hat", np.nan), 3)),
        ]
        for name, row in found.summary.iterrows()
    ]
    header = ["Input", "Mean", "sd", "95% interval", "Effective draws", "R-hat"]
    return first_rows("The posterior of each input.", header, rows)


def generations_table(found: Generations) -> Table:
    """Each generation of ABC."""
    rows = [
        [
            str(number),
            row.method,
            figure(row.tolerance) if np.isfinite(row.tolerance) else "none",
            f"{row.calls:,}",
            f"{row.failures:,}",
            percent(row.acceptance_rate, 2),
            f"{row.ess:,.0f}",
        ]
        for number, row in enumerate(found.rows, 1)
    ]
    bar = "Tolerance" if found.kernel == "uniform" else "Minus log of the bound"
    header = ["Generation", "Method", bar, "Runs", "Failed", "Accepted", "Effective draws"]
    return first_rows("Each whole generation.", header, rows)


def risk_finding(found: Risk) -> Finding:
    """The chance of crossing a threshold, by the forecast."""
    headline = f"The risk that {found.thresholds} is {found.chance:.1%}."
    detail = f"Its Monte Carlo error is {percent(found.error, 2)}."
    if len(found.each) > 1:
        worst = int(np.nan_to_num(found.each).argmax())
        label = found.thresholds.layout.take(np.array([worst])).labels[0]
        detail += f" On its own, the likeliest to cross is {label}, at {found.each[worst]:.1%}."
    if found.unknown:
        detail += f" It leaves out {found.unknown:.1%} of draws, which lack a value."
    return Finding(headline, detail, caution=bool(found.unknown))


def choices_finding(found: Choices) -> Finding:
    """The best option."""
    table = found.to_dataset().to_dataframe()
    by = "loss" if "loss" in table else "risk"
    best = table.iloc[int(table[by].argmin())]
    chosen = series(f"{name} = {value:g}" for name, value in found.best().items())
    figures = [f"the expected loss is {figure(best['loss'])}"] if by == "loss" else []
    if "risk" in table:
        figures.append(f"the risk that {found.thresholds} is {best['risk']:.1%}")
    detail = f"Under it, {series(figures)}."
    if by == "loss" and (close := int((table["regret"] < 2 * table["regret_se"]).sum())):
        detail += f" Monte Carlo error cannot tell it from {counted(close, 'other')}."
    least = "expected loss" if by == "loss" else by
    return Finding(f"Of {counted(len(table), 'option')}, {chosen} has the least {least}.", detail)


def choices_table(found: Choices) -> Table:
    """Each option."""
    table = found.to_dataset().to_dataframe()
    names = {"loss": "Expected loss", "regret": "Regret", "risk": "Risk"}
    measures = [name for name in names if name in table]

    def cells(row: "pd.Series[float]") -> Iterator[str]:
        yield from (figure(row[str(name)]) for name in found.options)
        for name in measures:
            value, error = row[name], row[f"{name}_se"]
            yield f"{value:.1%} ± {error:.1%}" if name == "risk" else f"{value:.5g} ± {error:.2g}"

    caption = "Each option, ± its Monte Carlo error."
    caption += " Regret is the expected loss above the best option's." * ("regret" in table)
    caption += f" The risk is that {found.thresholds}." * ("risk" in table)
    header = [*map(str, found.options), *(names[name] for name in measures)]
    return first_rows(caption, header, [list(cells(row)) for _, row in table.iterrows()])


def scaling_table(found: Response) -> Table:
    """Each source at each factor."""
    table = found.to_dataset().to_dataframe().reset_index()
    rows = [
        [
            row["source"],
            figure(row["factor"]),
            percent(row["volume"]),
            percent(row["relative_sd"] if row["volume"] else None),
            figure(float(f"{row['p_value']:.2g}")),
        ]
        for _, row in table.iterrows()
    ]
    caption = (
        "Each source's sd is scaled in turn. The forecast's sd is relative to that at a factor of "
        f"1. A p below {LEVEL:g} means that the observations are at odds with that discrepancy."
    )
    return first_rows(caption, ["Source", "Factor", "Space left", "Forecast's sd", "p"], rows)
