"""What the filters and samplers of a state-space model found, in words and in tables."""

from collections.abc import Iterator

import numpy as np

from discframe.core.errors import counted
from discframe.core.words import figure, percent
from discframe.plot.statespace.timeline import observed_steps
from discframe.report.page import Finding, Table, first_rows
from discframe.report.statespace_summary import collapse_of, labels_of
from discframe.statespace.evidence import Evidence
from discframe.statespace.filtering import Filtering
from discframe.statespace.paths import Paths
from discframe.study.record import Study

_SURPRISES = 5


def findings(study: Study) -> Iterator[Finding]:
    """Those about the evidence, the paths and the filter."""
    if evidence := study.results.get("evidence"):
        yield _evidence(evidence)
    if paths := study.results.get("paths"):
        yield _paths(paths)
    if filtering := study.results.get("filtering"):
        yield _filtering(filtering)


def _evidence(found: Evidence) -> Finding:
    error = (
        f" ± {found.error:.2f}" if np.isfinite(found.error) else ", with no measure of its error"
    )
    detail = "It means something only beside another model's, for the same observations."
    return _warned(f"The log evidence is {found.log_evidence:.2f}{error}.", detail, found.warning)


def _paths(found: Paths) -> Finding:
    detail = (
        "Each is a history of the state, given all the observations. Together they are worth "
        f"{counted(found.filters, 'independent filter')}."
    )
    return _warned(f"{found.draws.sizes['path']:,} paths were drawn.", detail, found.warning)


def _filtering(found: Filtering) -> Finding:
    if (collapse := collapse_of(found)) is not None:
        headline = f"Every particle lost its weight at {found.times.dims[0]} {collapse}."
        return Finding(headline, "Check that observation, and the filter's inputs.", caution=True)
    detail, each = "That is at the filter's given inputs.", found.log_likelihoods
    if len(each) > 1 and np.isfinite(each).all():
        detail += f" One filter's has an sd of {each.std(ddof=1):.2g}."
    return _warned(f"The log likelihood is {found.log_likelihood:.6g}.", detail, found.warning)


def _warned(headline: str, detail: str, warning: str) -> Finding:
    return Finding(headline, f"{detail} {warning}".strip(), caution=bool(warning))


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
