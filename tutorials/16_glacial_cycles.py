"""
Dating a core by its ice ages
=============================

A sediment core records the ice ages against depth, not time. We infer its ages, the climate and
the model's inputs together, and ask whether the orbit forced that climate. The discrepancy is noise
in the dynamics, and the tools are particle filters.

To use a core of your own, name a table with the columns ``depth_m`` and ``d18o`` in ``CORE``. This
tutorial needs the package ``inso``, which ``pip install '.[glacial]'`` brings.
"""

import matplotlib.pyplot as plt
import numpy as np

from discframe import (
    SMC2,
    Observations,
    ParticleFilter,
    ParticleSmoother,
    Study,
    bayes_factors,
    plot,
)
from discframe.examples.glacial import CR14, FORCINGS, AgeModel, read_core

CORE = None  # such as "core.csv"
DATE = (780, 2)  # its deepest age and the sd of that, in ka
PRIORS = {}  # such as {"sedimentation": (2e-5, 4e-5)}, in metres a year

# %%
# A core
# ------
# The climate is CR14, an oscillator that the orbit pushes and noise disturbs. The age model lays
# down sediment at an uneven rate and compacts it. Together they have 17 inputs. We simulate a short
# core from known ones, and keep only what a laboratory would see: d18O at each depth, and one date.

if CORE:
    core, truth = read_core(CORE, "depth", date=DATE), None
else:
    maker = AgeModel(CR14(), depths=np.arange(1, 31) * 0.15)
    medians = maker.space.from_quantiles(np.full((1, len(maker.space)), 0.5))
    inputs = maker.space.columns(medians) | {
        "precession": 0.5,
        "obliquity": 0.5,
        "error": 0.08,
    }
    truth = maker.sample(inputs, seed=1)
    date = truth["date"][:1] + np.random.default_rng(1).normal(0, 2)
    core = Observations(
        {"d18o": truth["d18o"], "date": date}, sd={"d18o": 0, "date": 2}
    )

studies = {
    name: Study(
        AgeModel(CR14(forcing=FORCINGS[name]), core.values["depth"], priors=PRIORS),
        core,
    )
    for name in ("forced", "unforced")
}

# %%
# One filter
# ----------
# At given inputs, a filter carries particles up the core, each with its own age and climate. Those
# that predict a slice well are copied, and the rest die out. The bridge steers each towards the
# next slice, so that fewer are wasted. The effective size dips where a slice surprises the model.

if truth is not None:
    plot.filtering(ParticleFilter(inputs, proposal="bridge").run(studies["forced"]))

# %%
# Which model?
# ------------
# The inputs are unknown, so SMC² runs a filter for each of many points from the priors. Their mean
# likelihood is the model's evidence. These sizes are small enough for a minute's work; for a real
# core, use the defaults or more, with ``Study(..., workers=2, folder=...)``.

analysis = SMC2(
    points=160, particles=64, most_particles=64, moves=5, repeats=2, proposal="bridge"
)
studies = {name: analysis.run(study) for name, study in studies.items()}
print(bayes_factors(studies, reference="unforced").round(2))
plot.evidence(studies, reference="unforced")

# %%
# Read each factor beside its error. Evidence for forcing builds slowly when ages are free, since an
# unforced model can stretch them to suit itself, and this core has only about one glacial cycle.
#
# Ages and climate
# ----------------
# The smoother draws whole histories over the posterior. With its trend removed, the age is
# sure at the dated slice and near the top, and least sure between.

study = ParticleSmoother(filters=100, most_particles=256, proposal="bridge").run(
    studies["forced"]
)
plot.paths(study, ["d18o", "ice", "age"], truth=truth, detrend=["age"])
print(
    study.posterior.summary.loc[["precession", "obliquity", "error", "scale"]].round(2)
)
plt.show()
