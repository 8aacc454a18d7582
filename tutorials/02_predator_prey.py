"""
The paper's predator-prey study
===============================

This is section 7 of Goldstein, Vernon and Cumming (2025), step by step; ``discframe demo`` runs the
same study and writes it up. Reality is a random world of whole animals with seasonal rates. The
model is the plain Lotka-Volterra equations, which cannot reproduce it.
"""

from discframe import (
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    Forecast,
    HistoryMatch,
    Study,
    plot,
)
from discframe.examples import predator_prey

world = predator_prey.World.gillespie(seed=0)

# %%
# A cautious match
# ----------------
# The model is fast, so its 750 runs are judged directly. Only the counts up to time 5 are used.

cautious = ExternalDiscrepancy(relative_sd=0.15)
study = HistoryMatch(cautious, runs=750).run(
    Study(predator_prey.simulator(), world.past)
)
plot.outputs(study, later=world.future)

# %%
# Experiments on the model
# ------------------------
# Two things that the model holds fixed are let loose: where the populations start, and the
# constancy of the rates. A further 2% stands for everything else.

assessment = DiscrepancyAssessment(
    predator_prey.perturbations(), external=ExternalDiscrepancy(relative_sd=0.02)
)
study = assessment.run(study)
print(study)
plot.discrepancy_sources(study, compare=cautious)

# %%
# Near the peaks the measured discrepancy passes the 15% that was meant to be cautious, so the
# assessment judged the first wave again. The errors at different times are strongly related, which
# is what lets the past correct the future.

plot.correlation(study)

# %%
# The bias and the sd both change with the inputs, so they are emulated rather than averaged.

plot.discrepancy_by_input(study)

# %%
# Forecasting the second peaks
# ----------------------------
# The peaks are derived from the runs already made, and so is their discrepancy. As in the paper,
# the inputs count equally; by default they would be weighted by how well they fit.

study = HistoryMatch().run(study).derive(*predator_prey.PEAKS)
second_peaks = predator_prey.peak_names(2)
study = Forecast(
    second_peaks, weighting="equal", inputs=60, given=world.first_peaks
).run(study)
print(study.forecast)
print(world.peaks[second_peaks].to_pandas())
plot.forecast_pairs(study, [second_peaks[:2], second_peaks[2:]], truth=world.peaks)

# %%
# One world proves little. The manual's page on the paper sets each of its claims beside what
# happens over many.
