"""
Finding slow tissue in a heart
==============================

Scarred heart muscle conducts slowly, and can sustain an arrhythmia. We pace a 4 cm sheet of tissue
from three sites, time the wave at 16 electrodes, and ask where it is slow. The unknown is a whole
field, so we first find which parts of it these 48 times can tell us about. The world, the prior and
the errors were all fixed before any result was seen.
"""

import numpy as np
import xarray as xr

from discframe import (
    Calibration,
    DiscrepancyAssessment,
    Forecast,
    Pipeline,
    Reduction,
    Study,
    TruncatedModes,
    plot,
)
from discframe.examples import cardiac

# %%
# The model and the world
# -----------------------
# The wave arrives at the time T for which abs(∇T) = 1 / velocity. The model solves it on 21 by 21
# nodes, and its velocity is a log-Gaussian field with 100 modes. The world has a grid four times as
# fine, and an oval scar whose edge is sharper than the prior expects. Each time is measured to
# 1 ms, and we allow the model an error of 2%.

truth, observed = cardiac.true_velocity(), cardiac.observations()
figure = plot.field({"Electrodes (dots) and pacing sites (stars)": truth})
figure.axes[0].plot(*cardiac.ELECTRODES.T, "k.")
figure.axes[0].plot(*np.transpose(list(cardiac.PACING.values())), "r*", markersize=12)

# %%
# What can the data see?
# ----------------------
# The reduction climbs to the posterior mode, and averages the model's slopes there and at ten
# draws about it.

whole = Reduction(cardiac.DISCREPANCY, points=10).run(
    Study(cardiac.simulator(), observed)
)
informed = whole.results["reduction"]
print(whole.findings[-1])
informed = informed.at_rank(20)
print(informed.describe())

velocity = informed.field("velocity")
leading = np.log(velocity.field(np.eye(20)[:6]) / velocity.field(np.zeros(20)))
plot.field(
    {f"Direction {number}": each for number, each in enumerate(leading, 1)},
    label="change in log velocity for one prior sd",
    centre=0,
)

# %%
# Calibrate in 20 directions
# --------------------------
# We give up a little information for a space that is easy to sample. The other 80 directions, and
# all finer detail, are not set to zero: an experiment measures what they do to the times, and that
# counts as internal discrepancy.

likely = whole.space.fields_at(informed.laplace.draw(5).input_array)["velocity"]
study = Pipeline(
    [
        DiscrepancyAssessment(
            [TruncatedModes("velocity")],
            cardiac.DISCREPANCY,
            inputs=velocity.project(likely),
        ),
        Calibration(draws=400),
        Forecast("total_time", weighting="posterior"),
    ]
).run(Study(cardiac.simulator(velocity), observed))
print(*study.findings, sep="\n")

# %%
# The map
# -------
# Each posterior field gets a remainder drawn from the prior. Beside it stands the Laplace
# posterior, which uses all 100 modes but takes the model to be linear.

DRAWS = 2000
sampled = study.space.fields_at(study.posterior.sample(DRAWS))["velocity"]
posteriors = {
    "20 directions": sampled
    * np.exp(velocity.remainder(DRAWS, np.random.default_rng(0))),
    "Laplace": whole.space.fields_at(informed.laplace.draw(DRAWS).input_array)[
        "velocity"
    ],
}
means = {f"Mean: {name}": each.mean("point") for name, each in posteriors.items()}
plot.field({"Truth": truth, **means})

# %%

slow = truth < cardiac.SLOW
chances = {
    name: (each < cardiac.SLOW).mean("point") for name, each in posteriors.items()
}
plot.field(
    {"Truth": slow * 1.0, **chances}, label="probability of a velocity below 0.45 m/s"
)

for name, fields in posteriors.items():
    lower, upper = fields.quantile([0.025, 0.975], "point")
    held, flagged = (lower < truth) & (truth < upper), chances[name] > 0.5
    print(
        f"{name}: {(flagged & slow).sum():d} of "
        f"{slow.sum():d} slow nodes are probably slow, and "
        f"{(flagged & ~slow).sum():d} healthy ones. "
        "The 95% intervals hold the truth at "
        f"{held.mean():.0%} of all nodes, "
        f"and {held.where(slow).mean():.0%} of the slow ones."
    )

# %%
# Both find the scar, in the right place, and neither flags any healthy node. They miss about a
# quarter of it, at its ends, and draw it rounder than it is: the prior smooths its edge, and a
# first arrival goes round slow tissue rather than through it. The mean also has a fast patch above
# the scar, which is not real. The intervals are cautious over healthy tissue, which is more even
# than the prior supposes, and too narrow over the scar. This is one world, so it shows what can
# happen and not how often.
#
# A forecast
# ----------
# How long does the whole sheet take to activate? No electrode measured that.

lower, upper = (end["total_time"] for end in study.forecast.interval())
actual = cardiac.world()["total_time"]
print(
    xr.Dataset({"lower": lower, "upper": upper, "actual": actual})
    .to_dataframe()
    .round(1)
)

# %%
# All three intervals hold what happens in the world.
