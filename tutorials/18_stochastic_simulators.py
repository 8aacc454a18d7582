"""
A stochastic simulator
======================

An infection spreads through a town by chance, so two runs at the same inputs differ. We have three
weeks of cases, and forecast the next two. Three things are uncertain, and are kept apart: the
inputs, the model's own noise, and the ways in which the model is wrong.
"""

import numpy as np
import xarray as xr
from scipy import stats

from discframe import (
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    FixedParameter,
    Forecast,
    HistoryMatch,
    Observations,
    ParameterSpace,
    Pipeline,
    Study,
    plot,
)
from discframe_adapters import FunctionSimulator

# %%
# The model
# ---------
# Taking ``rng`` is what makes the simulator stochastic. Draw every random number from it, and
# each run can be repeated. The model assumes that nobody is immune at the start.


def outbreak(spread, seeds, rng, immune=0.0):
    susceptible, cases = round(5000 * (1 - immune)), [rng.poisson(seeds)]
    for _ in range(5):
        risk = 1 - np.exp(-spread * cases[-1] / 5000)
        cases.append(rng.binomial(susceptible, risk))
        susceptible -= cases[-1]
    return {"cases": cases[1:]}


space = ParameterSpace({"spread": (1.1, 2.2), "seeds": (30, 120)})
simulator = FunctionSimulator(outbreak, space, coords={"week": np.arange(1, 6)})

# %%
# Replicates
# ----------
# An input that is repeated gets a new seed each time.

point = {"spread": [1.6], "seeds": [60]}
repeated = {name: np.repeat(value, 200) for name, value in point.items()}
replicates = simulator.run(repeated).outputs["cases"]
print(replicates[:3].values)

# %%
# Match, assess and forecast
# --------------------------
# The real town is one more run, in which 8% were immune. Its cases are counted exactly, so their
# ``sd`` is zero: the match allows for the simulator's noise by itself. It makes five replicates at
# each input, and emulates both their mean and their variance.

town = simulator.run(point, {"immune": [0.08]}, seed=1).outputs.squeeze(drop=True)
seen = Observations(town.sel(week=[1, 2, 3]), sd=0)
later = Observations(town.sel(week=[4, 5]), sd=0)

study = Pipeline(
    [
        HistoryMatch(ExternalDiscrepancy(relative_sd=0.2), waves=1),
        DiscrepancyAssessment([FixedParameter("immune", stats.uniform(0, 0.15))]),
        HistoryMatch(waves=2),
        Forecast(),
    ]
).run(Study(simulator, seen, seed=1))
print(study)

# %%
# Much of the space remains. One noisy outbreak cannot tell a fast spread from many seeds, and more
# runs would sharpen the emulators without removing that noise.

plot.implausibility(study)

# %%
# Noise against discrepancy
# -------------------------
# Noise is how runs differ from each other. Discrepancy is what immunity adds to that. To tell them
# apart, the assessment pairs each perturbed run with an unperturbed one of the same seed. The
# discrepancy's mean is negative, since immunity slows the outbreak. At first it is smaller than
# the noise, but by week 5 it is about twice the noise's sd.

error = study.discrepancy.moments(point)
table = xr.Dataset(
    {
        "mean": replicates.mean("run"),
        "noise sd": replicates.std("run", ddof=1),
        "discrepancy mean": error.mean["cases"].squeeze(drop=True),
        "discrepancy sd": error.sd["cases"].squeeze(drop=True),
    }
)
print(table.to_pandas().round())

# %%
# The forecast
# ------------
# This is a forecast of the one real outbreak, so its interval holds all three uncertainties. Both
# later weeks fall inside it.

print(study.forecast)
print(study.forecast.check(later))
plot.forecast(study, later=later)
