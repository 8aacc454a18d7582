"""What the filters and samplers of a state-space model found, in words and in tables."""

from collections.abc import Iterator

import numpy as np

from discframe.plot.statespace.timeline import observed_steps
from discframe.report.page import Finding, Table
from discframe.report.statespace_summary import collapse_of, labels_of
from discframe.report.study_tables import first_rows
from discframe.report.words import figure, percent
from discframe.statespace.evidence import Evidence
from discframe.statespace.filtering import Filtering
from discframe.study.record import Study

_SURPRISES = 5


def findings(study: Study) -> Iterator[Finding]:
    """Those about the evidence, the paths and the filter."""
    if "evidence" in study.results:
        meaning = "It means something only beside another model's, for the same observations."
        yield from _restated(study, "The log evidence is", meaning)
    if "paths" in study.results:
        meaning = "Each is a history of the state, given all the observations."
        yield from _restated(study, "paths were drawn", meaning)
    if (found := study.results.get("filtering")) is None:
        return
    if (collapse := collapse_of(found)) is None:
        yield from _restated(
            study, "The log likelihood is", "That is at the filter's given inputs."
        )
    else:
        headline = f"Every particle lost its weight at {found.times.dims[0]} {collapse}."
        yield Finding(headline, "Check that observation, and the filter's inputs.", caution=True)


def _restated(study: Study, words: str, meaning: str) -> list[Finding]:
    """The latest step's own finding that has these words. Advice, after a colon, marks a doubt."""
    said = [each.removesuffix(".").partition(". ") for each in study.findings if words in each]
    return [
        Finding(f"{headline}.", f"{meaning} {rest}." if rest else meaning, caution=": " in rest)
        for headline, _, rest in said[-1:]
    ]


def evidence_table(found: Evidence) -> Table:
    """Each repeat of SMC²."""
    rows = []
    for number, (value, own) in enumerate(zip(found.log_evidences, found.renewals, strict=True), 1):
        last = [figure(None)] * 3
        if own:
            last = [
                f"{own[-1].particles:,}",
                f"{own[-1].noise:.2g}",
                percent(own[-1].acceptance, 2),
            ]
        rows.append([str(number), f"{value:.2f}", f"{len(own):,}", *last])
    header = ["Repeat", "Log evidence", "Resamplings", "Particles", "Variance", "Moves accepted"]
    caption = (
        "Each independent repeat of SMC², in natural logarithms. The last three columns are from "
        "its last resampling; the variance is that of one filter's log likelihood."
    )
    return first_rows(caption, header, rows)


def surprises_table(study: Study, found: Filtering) -> Table:
    """The observed times that the filter least expected."""
    seen, steps = observed_steps(study, found.times), found.to_dataset()
    terms, sizes = steps["log_likelihood"].values, steps["ess"].values
    seen, labels = seen[~np.isnan(terms[seen])], labels_of(found.times)
    rows = [
        [str(labels[step]), f"{terms[step]:.4g}", f"{sizes[step]:,.1f}"]
        for step in seen[np.argsort(terms[seen])[:_SURPRISES]]
    ]
    header = [str(found.times.dims[0]).capitalize(), "Log likelihood term", "Effective particles"]
    return Table("The observations that were least expected, given those before.", header, rows)
