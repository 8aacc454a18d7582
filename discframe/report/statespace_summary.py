"""What the filters and samplers of a state-space model found, as plain data."""

from typing import Any

import numpy as np
import xarray as xr

from discframe.statespace.evidence import Evidence
from discframe.statespace.filtering import Filtering
from discframe.statespace.paths import Paths


def labels_of(times: xr.DataArray) -> list[Any]:
    """Times as numbers, and dates as text."""
    dated = times.dtype.kind == "M"
    return list((np.datetime_as_string(times.values, "auto") if dated else times.values).tolist())


def collapse_of(found: Filtering) -> Any:
    """The time at which the last of the filters lost its weight, if it did."""
    alive = np.isfinite(found.cumulative).any(axis=0)
    return None if alive.all() else labels_of(found.times)[int(alive.argmin())]


def _series(means: xr.Dataset, sds: xr.Dataset) -> dict[str, Any]:
    (dim,) = means.dims
    values = {
        name: {"mean": means[name].values.tolist(), "sd": sds[name].values.tolist()}
        for name in means
    }
    return {"dim": dim, "times": labels_of(means[dim]), "series": values}


def evidence_summary(found: Evidence) -> dict[str, Any]:
    """The log evidence, its error, and that of each repeat."""
    repeats = found.log_evidences.tolist()
    return {"log_evidence": found.log_evidence, "error": found.error, "repeats": repeats}


def filtering_summary(found: Filtering) -> dict[str, Any]:
    """The log likelihood, and what the filter found at each time."""
    steps = found.to_dataset()
    return {
        "log_likelihood": found.log_likelihood,
        "collapse": collapse_of(found),
        **_series(found.mean, found.sd),
        "ess": steps["ess"].values.tolist(),
        "terms": steps["log_likelihood"].values.tolist(),
    }


def paths_summary(found: Paths) -> dict[str, Any]:
    """How many paths there are, and their moments at each time."""
    counts = {"draws": found.draws.sizes["path"], "filters": found.filters}
    return counts | _series(found.mean, found.sd)
