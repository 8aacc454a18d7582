"""The tables of the report on a study."""

import numpy as np

from discframe.core.forecast import PooledForecast
from discframe.core.observations import Observations
from discframe.plot.style import REACH
from discframe.report.page import Table
from discframe.report.summary import Summary
from discframe.report.words import counted, figure, percent
from discframe.study.record import Study

MOST_ROWS = 50


def _table(caption: str, header: list[str], rows: list[list[str]]) -> Table:
    if len(rows) > MOST_ROWS:
        caption += f" These are the first {MOST_ROWS} of {len(rows):,}."
    return Table(caption, header, rows[:MOST_ROWS])


def _range(lower: float, upper: float) -> str:
    return f"{lower:.4g} to {upper:.4g}"


def forecast(pooled: PooledForecast) -> Table:
    """Each forecast value."""
    columns = (pooled.layout.labels, pooled.means[0], np.sqrt(pooled.variances[0]))
    rows = [
        [label, figure(mean), figure(sd), _range(mean - REACH * sd, mean + REACH * sd)]
        for label, mean, sd in zip(*columns, strict=True)
        if np.isfinite(mean)
    ]
    return _table("The forecast of each value.", ["Output", "Mean", "sd", "95% interval"], rows)


def ranges(study: Study) -> Table:
    """How far each input has narrowed."""
    space, inside = study.space, study.region.witnesses
    rows = [
        [
            name,
            _range(space[name].lower, space[name].upper),
            _range(each.min(), each.max()),
            _range(*np.quantile(each, [0.05, 0.95], method="nearest")),
        ]
        for name, each in zip(space, inside.T, strict=True)
    ]
    caption = (
        f"Each input over {len(inside):,} points of the region. Not every combination of these "
        "values is inside it."
    )
    return _table(caption, ["Input", "Range", "Found in the region", "Middle 90%"], rows)


def conflict(study: Study, found: Summary) -> list[Table]:
    """The nearest input, and the discrepancy that would let it match."""
    space = study.space
    nearest = [
        [name, _range(space[name].lower, space[name].upper), figure(value)]
        for name, value in found["nearest"].items()
    ]
    extra = [
        [label, "yes" if label in found["targets"] else "no", figure(found["extra_sd"].get(label))]
        for label in dict.fromkeys([*found["targets"], *found["extra_sd"]])
    ]
    return [
        _table(
            "The least discrepancy, added in quadrature, that would let the nearest input match.",
            ["Target", "In conflict", "Further sd"],
            extra,
        ),
        _table(
            "The input that comes nearest. One at the end of its range may need a wider range.",
            ["Input", "Range", "Nearest"],
            nearest,
        ),
    ]


def waves(summary: Summary) -> Table:
    """What each wave used, and how its emulators fared."""
    rows = []
    for wave in summary["waves"]:
        found = wave["diagnostics"] or {}
        lost = found and f"{found['wrongly_ruled_out']} of {found['acceptable_runs']}"
        counts = [f"{wave[name]:,}" for name in ("wave", "runs", "failed_runs", "targets")]
        rows.append([*counts, percent(found.get("within_2_sd")), lost or figure(None)])
    header = ["Wave", "New runs", "Failed", "Targets", "Within 2 sd", "Matching runs lost"]
    caption = (
        f"The last wave cuts at an implausibility of {summary['cutoff']:.3g}. The last two "
        "columns come from predicting each run without it."
    )
    return _table(caption, header, rows)


def emulators(diagnostics: Summary) -> Table:
    """Each emulator's cross-validated error."""
    outputs = sorted(diagnostics["outputs"].items(), key=lambda o: -(o[1]["relative_rmse"] or 0))
    rows = [
        [label, figure(each["rmse"]), percent(each["relative_rmse"]), percent(each["within_2_sd"])]
        for label, each in outputs
    ]
    header = ["Output", "RMS error", "Over the output's sd", "Within 2 sd"]
    return _table("Cross-validated errors, with the worst first.", header, rows)


def failures(study: Study) -> Table | None:
    """Each run that failed, if any did."""
    rows = [
        [
            name,
            ", ".join(f"{n} = {figure(x)}" for n, x in zip(runs.space, inputs, strict=True)),
            why,
        ]
        for name, runs in [("nothing", study.runs), *study.experiments.items()]
        for inputs, why in zip(runs.input_array[runs.failed], runs.errors[runs.failed], strict=True)
    ]
    return _table("Why each run failed.", ["Perturbed", "Inputs", "Cause"], rows) if rows else None


def observations(observed: Observations) -> Table:
    """What the simulator had to match."""
    sds = np.sqrt(observed.moments.variances[0])
    columns = (observed.layout.labels, observed.lower, observed.upper, sds)
    rows = [
        [label, figure(lower) if lower == upper else _range(lower, upper), figure(sd)]
        for label, lower, upper, sd in zip(*columns, strict=True)
    ]
    gaps = f" Left out: {counted(observed.gaps, 'gap')}." * bool(observed.gaps)
    return _table(f"Each observation, as it was read.{gaps}", ["Output", "Value", "sd"], rows)
