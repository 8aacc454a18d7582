"""The tables of the report on a study."""

import numpy as np

from discframe.core.errors import counted
from discframe.core.forecast import PooledForecast
from discframe.core.observations import Observations
from discframe.core.words import figure, percent, span
from discframe.plot.drawing.style import interval
from discframe.report.page import MOST_ROWS, Table, first_rows
from discframe.report.summary import Summary
from discframe.study.record import Study


def forecast(pooled: PooledForecast) -> Table:
    """Each forecast value."""
    present = np.flatnonzero(np.isfinite(pooled.means[0]))
    first = pooled.take(present[:MOST_ROWS])  # quantiles are too slow to find and not show
    columns = (first.layout.labels, first.means[0], np.sqrt(first.variances[0]), interval(first).T)
    rows = [
        [label, figure(mean), figure(sd), span(*ends)]
        for label, mean, sd, ends in zip(*columns, strict=True)
    ]
    caption = "The forecast of each value. An interval need not be symmetric about the mean."
    return first_rows(caption, ["Output", "Mean", "sd", "95% interval"], rows, len(present))


def ranges(study: Study, best: Summary | None) -> Table:
    """How far each input has narrowed."""
    space, inside = study.space, study.region.witnesses
    rows = [
        [
            name,
            span(space[name].lower, space[name].upper),
            span(each.min(), each.max()),
            span(*np.quantile(each, [0.05, 0.95], method="nearest")),
            figure(best[name] if best else None),
        ]
        for name, each in zip(space, inside.T, strict=True)
    ]
    caption = (
        f"Each input over {len(inside):,} points of the region. Not every combination of these "
        "values is inside it. The best match is the point whose expected outputs miss the targets "
        "least at their worst, which need not be the likeliest."
    )
    header = ["Input", "Range", "Found in the region", "Middle 90%", "Best match"]
    return first_rows(caption, header, rows)


def estimates(inputs: Summary) -> Table:
    """The inputs that the forecast pools."""
    rows = [
        [name, figure(each["mean"]), figure(each["sd"]), span(each["lower"], each["upper"])]
        for name, each in inputs.items()
    ]
    caption = (
        "Each input, weighted as in the forecast: by default, by its prior and its fit to the "
        "observations. A Calibration gives these more exactly."
    )
    return first_rows(caption, ["Input", "Mean", "sd", "95% interval"], rows)


def conflict(study: Study, found: Summary) -> list[Table]:
    """The nearest input, and the discrepancy that would let it match."""
    space = study.space
    nearest = [
        [name, span(space[name].lower, space[name].upper), figure(value)]
        for name, value in found["nearest"].items()
    ]
    extra = [
        [label, "yes" if label in found["targets"] else "no", figure(found["extra_sd"].get(label))]
        for label in dict.fromkeys([*found["targets"], *found["extra_sd"]])
    ]
    return [
        first_rows(
            "The least discrepancy, added in quadrature, that would let the nearest input match.",
            ["Target", "In conflict", "Further sd"],
            extra,
        ),
        first_rows(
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
        "columns come from predicting each run so far without it."
    )
    return first_rows(caption, header, rows)


def emulators(diagnostics: Summary) -> Table:
    """Each emulator's cross-validated error."""
    outputs = sorted(diagnostics["outputs"].items(), key=lambda o: -(o[1]["relative_rmse"] or 0))
    rows = [
        [label, figure(each["rmse"]), percent(each["relative_rmse"]), percent(each["within_2_sd"])]
        for label, each in outputs
    ]
    header = ["Output", "RMS error", "Over the output's sd", "Within 2 sd"]
    return first_rows("Cross-validated errors, with the worst first.", header, rows)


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
    return (
        first_rows("Why each run failed.", ["Perturbed", "Inputs", "Cause"], rows) if rows else None
    )


def observations(observed: Observations) -> Table:
    """What the simulator had to match."""
    sds = np.sqrt(observed.moments.variances[0])
    columns = (observed.layout.labels, observed.lower, observed.upper, sds)
    rows = [
        [label, figure(lower) if lower == upper else span(lower, upper), figure(sd)]
        for label, lower, upper, sd in zip(*columns, strict=True)
    ]
    gaps = f" Left out: {counted(observed.gaps, 'gap')}." * bool(observed.gaps)
    return first_rows(f"Each observation, as it was read.{gaps}", ["Output", "Value", "sd"], rows)
