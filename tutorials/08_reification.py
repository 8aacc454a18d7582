"""
Reifying a model of the Atlantic
================================

How much will the Atlantic's overturning circulation weaken? We ask Zickfeld's model of four
boxes. Reality, here, has a fifth: a Southern Ocean through which some deep water returns, and
which melting ice freshens. We watch reality for a century, and forecast the next in three ways.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from discframe import (
    ExternalDiscrepancy,
    Forecast,
    HistoryMatch,
    IntermediateModel,
    Observations,
    Pipeline,
    ReifiedDiscrepancy,
    Study,
    latin_hypercube,
)
from discframe.examples import atlantic

# %%
# Reality and its observations
# ----------------------------
# The five-box model has the four inputs x of the four-box one, and two extra inputs w: the share
# of the water that takes the ``detour``, and the ``fifth_melting``. Both are high in our reality.
# We observe the flow every ten years, to 0.1 Sv.

four_boxes, five_boxes = atlantic.simulator(), atlantic.five_box_simulator()
true_x = {"flow": 25.4, "coupling": 23.1, "freshwater": 0.014, "melting": 0.04}
true_w = {"detour": 0.5, "fifth_melting": 0.08}
truth = five_boxes.run(true_x | true_w).outputs.isel(run=0)

seen = truth.sel(time=np.arange(0, 101, 10))
observed = Observations(seen + np.random.default_rng(0).normal(0, 0.1, 11), sd=0.1)

# %%
# Direct reification
# ------------------
# Suppose we know only that a better model would differ. We expect it to have the same broad form,
# with its level out by some 3% and its slope in each input by 10%. Those errors drift over 150
# years. It should keep most of the four-box model's finer structure, and have some of its own.


def drifting(share):
    return ExternalDiscrepancy(relative_sd=share, lengths={"time": 150})


direct = ReifiedDiscrepancy(
    drifting(0.1), by_term={"1": drifting(0.03)}, gamma=0.8, delta=0.6
)

# %%
# Structural reification
# ----------------------
# Now suppose that we can name the deficiency, and afford 40 runs of a model that mends it. We still
# do not know w. Since that model is nearer to reality, the direct link from it is five or six times
# tighter.

richer = five_boxes.run(latin_hypercube(five_boxes.space, 40, seed=1))
fifth_box = IntermediateModel(richer, four_boxes.run(richer.inputs))
structural = ReifiedDiscrepancy(
    drifting(0.02), by_term={"1": drifting(0.005)}, intermediate=fifth_box
)

# %%
# What each allows
# ----------------
# These are the discrepancies at the true x, as a mean and a 95% interval. The structural one
# has learnt that the fifth box weakens the flow at first, and that its effect later is unsure.

judgements = {"none": None, "direct": direct, "structural": structural}
actual = truth - four_boxes.run(true_x).outputs.isel(run=0)


def draw(axes, moments, line):
    lower, upper = (end["overturning"].squeeze() for end in moments.interval())
    axes.fill_between(lower.time, lower, upper, alpha=0.3, label="95% interval")
    axes.plot(lower.time, moments.mean["overturning"].squeeze(), label="mean")
    axes.plot(line.time, line["overturning"], "k--", label="reality")


_, panels = plt.subplots(1, 2, figsize=(8, 3.2), sharey=True, layout="constrained")
for axes, name in zip(panels, ["direct", "structural"], strict=True):
    draw(axes, judgements[name].moments(true_x, simulator=four_boxes), actual)
    axes.set(title=name, xlabel="year")
panels[0].set_ylabel("reality minus four boxes (Sv)")
panels[1].legend()

# %%
# Match and forecast
# ------------------
# A reified discrepancy goes wherever any other does.

future = {"overturning": {"time": slice(105, 200)}}
studies = {
    name: Pipeline([HistoryMatch(judgement), Forecast(future)]).run(
        Study(four_boxes, observed, seed=1)
    )
    for name, judgement in judgements.items()
}

_, panels = plt.subplots(1, 3, figsize=(9, 3.2), sharey=True, layout="constrained")
for axes, (name, study) in zip(panels, studies.items(), strict=True):
    draw(axes, study.forecast, truth.sel(time=slice(100, 200)))
    axes.set(title=f"discrepancy: {name}", xlabel="year")
panels[0].set_ylabel("overturning (Sv)")
panels[0].legend()

# %%
# The table gives each region, and the forecast for year 200.


def summary(study):
    last = study.forecast.select({"overturning": {"time": 200}})
    return {
        "share of space": study.region.volume,
        "keeps true x": study.region.contains(true_x).item(),
        "mean": last.mean["overturning"].item(),
        "sd": last.sd["overturning"].item(),
        "P(below 13 Sv)": last.exceedance(13.0, below=True)["overturning"].item(),
    }


print(f"In year 200, reality has {truth['overturning'][-1]:.2f} Sv.")
table = pd.DataFrame(map(summary, studies.values()), index=list(studies))
print(table.round(3).to_string())

# %%
# With no discrepancy, four boxes fit the first century well, but only at wrong inputs. The match
# rules out the true x, and the forecast is four sds too low. Direct reification keeps the true x,
# and its interval holds reality, but it is no more accurate: it says how wrong the model may be,
# not in which direction. Structural reification keeps the true x in a quarter of that region, and
# halves the sd. Its forecast is the nearest, and is still two sds too low, since a century of
# observations says little about a melting that acts late and is near the top of its range.
#
# That is one world. Over 26 others, with x and w drawn uniformly, the same code gave this for year
# 200. The intervals are the forecasts' own, of 95%.
#
# .. code-block:: text
#
#    discrepancy  keeps true x  interval holds reality  RMSE (Sv)  median sd (Sv)
#    none                    5                      17       0.54            0.25
#    direct                 26                      26       0.68            0.89
#    structural             26                      25       0.41            0.45
#
# The test flatters structural reification, because its richer model is reality itself. In practice
# the direct link must also cover every deficiency that nobody has named.
