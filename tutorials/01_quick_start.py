"""
From a function to a forecast
=============================

A mass decays, and we have weighed it three times. The model takes the starting mass to be 100,
which we know is only roughly so. What will the mass be at time 6?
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
# The model and the observations
# ------------------------------
# ``rate`` is an input, because it has a range. ``initial`` keeps its default, so it is a setting.
# Observations find their outputs by name and label.

time = np.arange(1, 7)


def decay(rate, initial=100.0):
    mass = initial * np.exp(-rate * time)
    return xr.Dataset({"mass": ("time", mass)}, {"time": time})


simulator = FunctionSimulator(decay, ParameterSpace({"rate": (0.1, 1.0)}))
observed = Observations(
    xr.Dataset({"mass": ("time", [78.0, 57.5, 43.0])}, {"time": [1, 2, 3]}), sd=1.0
)

# %%
# The study
# ---------
# The first match allows a generous 15% for the model being wrong. The assessment then measures
# what fixing ``initial`` really costs, and adds 2% for whatever else the model lacks. It
# makes at most 1,200 runs, unless it is given another ``budget``.

study = Pipeline(
    [
        HistoryMatch(ExternalDiscrepancy(relative_sd=0.15)),
        DiscrepancyAssessment(
            [FixedParameter("initial", stats.norm(103, 4))],
            external=ExternalDiscrepancy(relative_sd=0.02),
        ),
        HistoryMatch(),  # again, with the assessed discrepancy
        Forecast(),  # every output that was not observed
    ]
).run(Study(simulator, observed, seed=1))
print(study)

# %%
# The rates that remain
# ---------------------

rates = study.region.sample(100, seed=2)["rate"]
print(f"rate: {rates.min():.3f} to {rates.max():.3f}")
plot.outputs(study)

# %%
# How wrong the model is
# ----------------------
# Discrepancy is reality minus the simulator. Its mean is positive here, because we believe that
# the start is 103 and the model uses 100.

print(study.discrepancy.moments({"rate": [0.3]}))

# %%
# The forecast
# ------------
# Each rate that remains counts by how well it fits the three weighings.

print(study.forecast)
plot.forecast(study)
