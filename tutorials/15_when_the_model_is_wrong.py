"""
When the model is wrong
=======================

More data make a posterior narrower, whether or not the model is right. We measure a machine more
and more precisely, fit a model that leaves out its friction, and see what each method then says
about an input whose true value we know. The machine is that of Brynjarsdóttir and O'Hagan (2014).
"""

import logging

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr

from discframe import (
    ABC,
    Calibration,
    ExternalDiscrepancy,
    HistoryMatch,
    Observations,
    ParameterSpace,
    Study,
)
from discframe_adapters import FunctionSimulator

log = logging.getLogger("discframe")
log.setLevel(logging.ERROR)  # we tabulate its warnings below

# %%
# The machine and the model
# -------------------------
# The model says that work is efficiency times effort. The real machine has an efficiency of 0.65,
# and loses up to a sixth of its work to friction. We measure it at ten efforts with an error of
# 0.1, and average ever more repeats.

TRUTH, effort = 0.65, np.linspace(0.4, 4, 10)
real = TRUTH * effort / (1 + effort / 20)
measured = real + np.random.default_rng(1).normal(0, 0.1, (1000, len(effort)))


def model(efficiency):
    return {"work": efficiency[:, None] * effort}


space = ParameterSpace({"efficiency": (0.3, 1.0)})
simulator = FunctionSimulator(
    model, space, vectorised=True, fast=True, coords={"effort": effort}
)


def study_of(repeats):
    mean = xr.DataArray(
        measured[:repeats].mean(axis=0), {"effort": effort}, name="work"
    )
    return Study(simulator, Observations(mean, sd=0.1 / np.sqrt(repeats)), seed=1)


# %%
# The methods
# -----------
# Two take the model at its word. The others share one judgement: that it is good to about 10%, with
# errors that change smoothly. ABC is given that as a tolerance, a tenth of the size of the data,
# and then as a kernel. None is told that friction can only lose work.

doubt = ExternalDiscrepancy(relative_sd=0.1, lengths={"effort": 3})
methods = {
    "plain Bayes": Calibration(),
    "history match, no discrepancy": HistoryMatch(),
    "history match with discrepancy": HistoryMatch(doubt),
    "ABC, fixed tolerance": ABC(0.1 * np.linalg.norm(measured[0]), scale=1),
    "ABC, discrepancy as kernel": ABC(discrepancy=doubt),
    "calibration with discrepancy": Calibration(doubt),
}


def interval(study):
    """The posterior's 95% interval, or the ends of what is not ruled out."""
    if study.posterior:
        return study.posterior.summary.loc["efficiency", ["lower", "upper"]].tolist()
    kept = study.region.witnesses if study.region.volume else np.array(np.nan)
    return [kept.min(), kept.max()]


REPEATS = (1, 10, 100, 1000)
studies = {
    (name, n): each.run(study_of(n)) for name, each in methods.items() for n in REPEATS
}
log.setLevel(logging.NOTSET)
ends = pd.DataFrame(
    {key: interval(each) for key, each in studies.items()}, ["lower", "upper"]
).T
print(ends.unstack(sort=False).swaplevel(axis=1)[list(REPEATS)].round(3).to_string())

# %%
# The table gives each interval by the number of repeats, with NaN where everything is ruled out.
# The figure shows the same.

figure, panels = plt.subplots(
    2, 3, sharex=True, sharey=True, figsize=(9, 5), layout="constrained"
)
for axes, name in zip(panels.flat, methods, strict=True):
    for repeats, (lower, upper) in ends.loc[name].iterrows():
        axes.plot(
            [10 * repeats] * 2,
            [lower, upper],
            "_-",
            color="#0072B2",
            linewidth=3,
            ms=10,
        )
        if np.isnan(lower):
            axes.text(
                10 * repeats, 0.56, "empty", ha="center", va="center", rotation=90
            )
    axes.axhline(TRUTH, color="k", linestyle="--", linewidth=1)
    axes.set(xscale="log", xlim=(4, 25_000))
    axes.set_title(name, fontsize=10)
figure.supxlabel("measurements")
figure.supylabel("efficiency (dashed: the truth)")

# %%
# What we find
# ------------
# - Plain Bayes closes in on 0.56, the slope of the best straight line. With 10,000 measurements its
#   interval is about 0.001 wide, and 0.09 from the truth.
# - A history match with no discrepancy is wrong too at first. With more data it rules out
#   everything, which is the right verdict on a model that was said to be perfect.
# - ABC with a fixed tolerance never grows sure. But it is centred on the same wrong value, and
#   misses the truth, at which the model is 16% from the data: more than the tolerance.
# - The three that use the discrepancy keep the truth, and stay wide. ABC with that kernel and the
#   calibration agree, as they sample one posterior. The truth is near its upper end, and nearer as
#   the data grow. The history match is the most cautious.
#
# No method learns the efficiency from more data. That would take knowing more about the error, such
# as that friction vanishes at low effort.

# %%
# Would we have known?
# --------------------
# A calibration checks the observations against what it assumed.

for name in ("plain Bayes", "calibration with discrepancy"):
    print(
        name,
        {n: bool(studies[name, n].results["consistency"].consistent) for n in REPEATS},
    )
