"""
Carbon storage: from a field to fields
======================================

Carbon dioxide dissolves into brine that flows through rock. The model's input is the permeability
of 100 x 100 cells, and its outputs are two more such maps and the flux through the top. As in
Wilkinson (2018), both ends are reduced to a few numbers, and 118 runs then train an emulator.
"""

import numpy as np

from discframe import (
    DiscrepancyAssessment,
    FieldEmulator,
    HistoryMatch,
    Observations,
    Study,
    TruncatedModes,
    plot,
)
from discframe.examples import carbon

# %%
# The input field
# ---------------
# The permeability is log-Gaussian. A few Karhunen-Loève modes hold most of its variance, and their
# coefficients are the study's inputs.

simulator = carbon.simulator(cells=100)
space = simulator.space
print(space.fields["permeability"])

unseen = carbon.design(space, 30, seed=1)
rock = space.fields_at(unseen)["permeability"]
plot.field(rock.isel(point=[0, 1, 2]), log=True, label="permeability (darcy)")

# %%
# Emulating the output fields
# ---------------------------
# The two maps and the flux share one set of patterns, and the weight of each pattern is emulated.
# The runs shown here were not used in the fit.

runs = simulator.run(carbon.design(space))
emulated = FieldEmulator().fit(runs).predict(unseen)
true = simulator.run(unseen).outputs.rename(run="point")

for name in ("stream_function", "concentration"):
    pairs = {
        f"{source}, held-out run {point}": outputs[name].isel(point=point)
        for point in (0, 1)
        for source, outputs in (("true", true), ("emulated", emulated.mean))
    }
    plot.field(pairs, contours=9, columns=2)

# %%
# The error is small beside the spread of the runs, and the emulator knows how large it is.

error = emulated.mean - true
for name in true:
    relative = np.sqrt((error[name] ** 2).mean() / true[name].var("point").mean())
    covered = (abs(error[name]) < 1.96 * emulated.sd[name]).mean()
    print(
        f"{name}: the error is {relative:.0%} of the spread; "
        f"95% intervals cover {covered:.0%}"
    )

flux = {"true": true, "emulated": emulated.mean, "sd": emulated.sd}
for title, outputs in flux.items():
    print(f"surface flux, {title:>8}:", outputs["surface_flux"].values[:5].round(2))

# %%
# The modes that were left out
# ----------------------------
# Real rock varies at every scale. Here a coarser model that keeps only three modes meets precise
# measurements, from nine wells, of an aquifer that has all of them.

small = carbon.simulator(cells=20, rank=3)
actual = {"permeability_1": [0.5], "permeability_2": [-1.0], "permeability_3": [0.8]}
fine_detail = TruncatedModes("permeability")
world = small.run(actual, fine_detail.sample(small, 1)).outputs.isel(run=0, drop=True)
wells = world[["concentration"]].isel(z=[11, 14, 17], x=[3, 10, 17])

noise = np.random.default_rng(0).normal(0, 0.05, (3, 3))
study = Study(small, Observations(wells + noise, sd=0.05)).simulate(
    carbon.design(small.space, 40)
)
perfect = HistoryMatch(waves=1).run(study)
print(perfect)
print("The actual coefficients are kept:", perfect.region.contains(actual).item())

# %%
# Taken as perfect, the model leaves almost nothing, and the actual coefficients are lost. But the
# dropped modes are a known simplification, so their effect can be measured. Each perturbed run
# draws them afresh. They move neighbouring wells together, so the wells are judged jointly.

assessment = DiscrepancyAssessment(
    [fine_detail], inputs=carbon.design(small.space, 12), draws=40
)
study = HistoryMatch(waves=1, multivariate=True).run(assessment.run(study))
print(study)
print("The actual coefficients are kept:", study.region.contains(actual).item())

# %%
# The region now holds the truth, and is wide: nine wells say little about the rock, once the detail
# between them is admitted to be unknown.

kept = small.space.fields_at(study.region.sample(200, prior=True))["permeability"]
maps = {
    "the actual three modes": small.space.fields_at(actual)["permeability"],
    "median of the region": kept.median("point"),
    "one of the region": kept.isel(point=0),
}
plot.field(maps, log=True, label="permeability (darcy)")
