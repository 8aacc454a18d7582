"""
History matching a slow model
=============================

An epidemic has been counted on three days, and in total. Which rates of infection, onset and
recovery, and how many first cases, could have given those counts? We pretend that the model is
slow, and allow it 100 runs.
"""

from discframe import (
    ExternalDiscrepancy,
    HistoryMatch,
    Observations,
    Parameter,
    ParameterSpace,
    Study,
    plot,
)
from discframe_adapters import FunctionSimulator

# %%
# The model and the observations
# ------------------------------
# A town of 10,000 people, each susceptible, exposed, ill or recovered. The simulator is not marked
# ``fast``, so the match will emulate it.


def epidemic(infection, onset, recovery, first_cases):
    susceptible, exposed, ill, counts = 10_000 - first_cases, 0.0, first_cases, {}
    for day in range(1, 81):
        infected, sickened = infection * susceptible * ill / 10_000, onset * exposed
        susceptible = susceptible - infected
        exposed = exposed + infected - sickened
        ill = ill + sickened - recovery * ill
        if day in (15, 30, 50):
            counts[f"ill_day_{day}"] = ill
    return counts | {"ever_infected": 10_000 - susceptible}


space = ParameterSpace(
    {
        "infection": (0.3, 0.6),
        "onset": (0.15, 0.4),
        "recovery": (0.1, 0.2),
        "first_cases": Parameter(4, 40, "log"),
    }
)
simulator = FunctionSimulator(epidemic, space)
counts = {
    "ill_day_15": 42,
    "ill_day_30": 255,
    "ill_day_50": 1650,
    "ever_infected": 9350,
}
errors = {"ill_day_15": 4, "ill_day_30": 20, "ill_day_50": 60, "ever_infected": 100}

# %%
# Waves on a budget
# -----------------
# Each wave runs the model inside what is left, fits emulators and cuts. We allow 2% for the model
# being wrong. The findings say what each wave did, and why the match stopped.

discrepancy = ExternalDiscrepancy(relative_sd=0.02)
study = HistoryMatch(discrepancy, runs=25, budget=100).run(
    Study(simulator, Observations(counts, errors), seed=1)
)
print(study)

# %%
# The runs close in on the targets, wave by wave.

plot.outputs(study, by="made")

# %%
# Can the emulators be trusted?
# -----------------------------
# Each run is predicted without it. Where the wave acts, about 95% of the errors should be within
# two sd, and no acceptable run should be ruled out. Grey runs lie where earlier waves have already
# cut, so errors there matter little. The figure gives the share with and without them.

table = study.results["validation"].diagnostics.to_dataset().to_pandas()
print(table[["relative_rmse", "within_2_sd", "within_3_sd"]].round(3))
plot.validation(study)

# %%
# Slices through the best match show what each input does. Where the band is narrow beside the
# target, more runs would change little.

plot.slices(study)

# %%
# What is left
# ------------
# In a blue cell, some choice of the two hidden inputs is not ruled out. Green shows what share of
# the choices that is. The counts fix combinations of the inputs better than any one of them.

plot.implausibility(study)

# %%
# The dark part of each bar is the space that only that observation removes.

plot.space_removed(study)

# %%
# The default rule, ``"guarded"``, cuts an input only if it would fail even with the emulator three
# sds out. The standard rule is bolder. The two agree once emulator error is small.

for rule in ("guarded", "standard"):
    region = study.region.under(rule)
    print(
        f"{rule}: {region.volume:.2g} of the space, "
        f"with standard error {region.volume_se:.1g}"
    )

# %%
# Choosing runs by entropy
# ------------------------
# So far each wave has spread its runs evenly. An entropy design instead chooses those that are
# expected to leave least doubt about which inputs match. Here each design has 40 runs, and the same
# first 20. The model is really quick, so we can check how much of each region truly matches.
# On a model as smooth as this one, the two designs do about equally well.

quick = FunctionSimulator(epidemic, space, vectorised=True, fast=True)
truth = HistoryMatch(discrepancy).run(Study(quick, study.observations)).region
for design in ("space-filling", "entropy"):
    match = HistoryMatch(discrepancy, design=design, budget=40)
    region = match.run(Study(simulator, study.observations, seed=1)).region
    print(
        f"{design}: {truth.contains(region.witnesses).mean():.0%} "
        "of the region matches, "
        f"and it holds {region.contains(truth.witnesses).mean():.1%} of the matches"
    )

# %%
# A target in the wrong units
# ---------------------------
# Suppose that the total had been entered per 100,000 people. An empty region is a result, and it
# names the target that is out of reach. With ``budget=0``, the match uses only the runs we have.


def match_again(**changes):
    observations = Observations(counts | changes, errors)
    return HistoryMatch(discrepancy, budget=0).run(
        Study(simulator, observations, runs=study.runs)
    )


print(match_again(ever_infected=93_500))

# %%
# Two targets in conflict
# -----------------------
# The model can have 150 ill on day 15, and it can have 255 on day 30, but it cannot grow so slowly
# between them. The conflict names the targets, and the further discrepancy that would reconcile
# them.

torn = match_again(ill_day_15=150)
print(torn.region.conflict)

# %%
# At the nearest input, whatever brings one output nearer to its target takes the other away.

plot.slices(torn, outputs=["ill_day_15", "ill_day_30"])
