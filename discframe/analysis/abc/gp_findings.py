"""What GP-ABC says about how far its posterior can be trusted."""

import logging

from discframe.analysis.abc.gp_estimates import Estimates
from discframe.core.errors import counted
from discframe.study.record import Study


def note_failures(study: Study, estimates: Estimates, calls: int, cause: str) -> Study:
    """Count the runs that failed, and the inputs that gave no estimate."""
    if failed := int(estimates.failures.sum()):
        finding = f"{failed:,} of {calls:,} runs failed or lacked a summary, and count as misses."
        study = study.noting(f"{finding} One cause: {cause}" if cause else finding)
    if missing := int(estimates.missing.sum()):
        study = study.noting(
            f"{counted(missing, 'input')} gave no likelihood, since too many runs failed or the "
            "summaries' covariance was singular. The posterior keeps away from there.",
            level=logging.WARNING,
        )
    return study


def note_precision(study: Study, calls: int, doubt: float, precision: float) -> Study:
    """Say how well the log likelihood is known, as a warning if not well enough."""
    finding = f"After {calls:,} runs, the log likelihood has an sd of {doubt:.2g} where it is high."
    if doubt <= precision:
        return study.noting(finding, settled=True)
    return study.noting(
        f"{finding} That is short of the precision of {precision:g}, so the posterior is rough: "
        "raise budget, waves or replicates.",
        level=logging.WARNING,
        settled=False,
    )
