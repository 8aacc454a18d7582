"""A model's evidence, and Bayes factors between models."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import xarray as xr
from attrs import frozen
from scipy.special import logsumexp, softmax

from discframe.core.arrays import Array
from discframe.core.errors import InputError, unknown
from discframe.statespace.population import Renewal
from discframe.study.record import Study


@frozen(eq=False, repr=False)
class Evidence:
    """The marginal likelihood p(z), from independent repeats of SMC².

    Attributes:
        times: The times, up to the last observation.
        cumulative: The log evidence of the observations so far, (repeats, times).
        renewals: For each repeat, its resamplings.
        points: The points of the input space in each repeat.
        warning: Any reason to doubt the evidence, with advice.
    """

    times: xr.DataArray
    cumulative: Array
    renewals: tuple[tuple[Renewal, ...], ...]
    points: int
    warning: str = ""

    @property
    def log_evidences(self) -> Array:
        """That of each repeat."""
        return self.cumulative[:, -1]

    @property
    def log_evidence(self) -> float:
        """The natural logarithm of the repeats' mean evidence."""
        return float(logsumexp(self.log_evidences) - np.log(len(self.cumulative)))

    @property
    def error(self) -> float:
        """Its Monte Carlo standard error; NaN from a single repeat.

        It is the repeats' sd over the root of their effective number, or what the weights alone
        imply if that is more: few repeats can agree by chance.
        """
        if (repeats := len(self.cumulative)) == 1:
            return np.nan
        spread = self.log_evidences.var(ddof=1) * (softmax(self.log_evidences) ** 2).sum()
        sizes = np.array([each.ess for own in self.renewals for each in own])
        return float(np.sqrt(max(spread, (1 / sizes - 1 / self.points).sum() / repeats**2)))

    @property
    def table(self) -> pd.DataFrame:
        """A row for each resampling.

        ``power`` is how much of that time's observation had been taken in, and ``ess`` the
        effective points left. ``noise`` is the variance of a log likelihood from so many
        ``particles``, and ``acceptance`` the mean over the ``moves`` that followed.
        """
        rows = [(repeat, *each) for repeat, own in enumerate(self.renewals) for each in own]
        table = pd.DataFrame(rows, columns=["repeat", *Renewal._fields])
        table["step"] = self.times.values[table["step"].to_numpy(int)]
        return table.rename(columns={"step": self.times.dims[0]})

    def to_dataset(self) -> xr.Dataset:
        """The ``log_evidence`` so far, along ``repeat`` and time."""
        dim = self.times.dims[0]
        return xr.Dataset({"log_evidence": (("repeat", dim), self.cumulative)}, {dim: self.times})

    def __repr__(self) -> str:
        return f"<Evidence: log {self.log_evidence:.2f} ± {self.error:.2f}>"


def evidences_of(studies: Mapping[str, Study]) -> dict[str, Evidence]:
    """The evidence of each study, which must all have the same observations."""
    if not isinstance(studies, Mapping) or not studies:
        raise InputError("Give the studies to compare in a dict, by the name of each model.")
    found, values = {}, []
    for name, study in studies.items():
        evidence = study.results.get("evidence") if isinstance(study, Study) else None
        if not isinstance(evidence, Evidence) or study.observations is None:
            raise InputError(f"{name!r} is not a study with an evidence: run SMC2 on it.")
        values.append(np.sort(study.observations.moments.means[0]))
        if not np.array_equal(values[0], values[-1]):
            raise InputError(
                f"{name!r} and {next(iter(studies))!r} have different observations, so their "
                "evidences cannot be compared."
            )
        found[name] = evidence
    return found


def bayes_factors(studies: Mapping[str, Study], reference: str | None = None) -> pd.DataFrame:
    """Compare models of the same observations by their evidence.

    Args:
        studies: For each model's name, a study on which :class:`SMC2` has run.
        reference: The model to compare the others with; by default, the best.

    Returns:
        A row for each, best first: its ``log_evidence`` and that one's ``error``; the
        ``log10_factor`` over the reference and its ``log10_error``; and its ``probability``, if
        the models were equally likely beforehand.
    """
    found = evidences_of(studies)
    table = pd.DataFrame(
        [(each.log_evidence, each.error) for each in found.values()],
        list(found),
        ["log_evidence", "error"],
    ).sort_values("log_evidence", ascending=False)
    if reference is not None and reference not in found:
        raise InputError(f"For the reference, {unknown('model', reference, list(found))}")
    base = found[table.index[0] if reference is None else reference]
    others = np.array([found[name] is not base for name in table.index])
    return table.assign(
        log10_factor=(table["log_evidence"] - base.log_evidence) / np.log(10),
        log10_error=np.where(others, np.hypot(table["error"], base.error) / np.log(10), 0),
        probability=softmax(table["log_evidence"].to_numpy()),
    )
