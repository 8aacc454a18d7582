"""
Lynx and hare: real data
========================

We fit the Lotka-Volterra equations to the Hudson's Bay Company's published pelt counts up to 1910,
and forecast 1911 to 1920 with and without an assessed discrepancy. Every judgement below was fixed
before any forecast was scored, and none was changed afterwards.
"""

import numpy as np
import pandas as pd
import xarray as xr

from discframe import (
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    Forecast,
    HistoryMatch,
    Observations,
    Parameter,
    ParameterSpace,
    Pipeline,
    StateNoise,
    Study,
    TimeVarying,
    plot,
    score_forecast,
)
from discframe_adapters import ODESimulator

# %%
# The data
# --------
# Pelts are a rough index of a population, so we give each count an error of 15%.

years = np.arange(1900, 1921)
# fmt: off
hare = [30.0, 47.2, 70.2, 77.4, 36.3, 20.6, 18.1, 21.4, 22.0, 25.4, 27.1,
        40.3, 57.0, 76.6, 52.3, 19.5, 11.2, 7.6, 14.6, 16.2, 24.7]
lynx = [4.0, 6.1, 9.8, 35.2, 59.4, 41.7, 19.0, 13.0, 8.3, 9.1, 7.4,
        8.0, 12.3, 19.5, 45.7, 51.1, 29.7, 15.8, 9.7, 10.1, 8.6]
# fmt: on
pelts = xr.Dataset({"hare": ("time", hare), "lynx": ("time", lynx)}, {"time": years})
counts = Observations(pelts, sd=0.15 * pelts)
past = counts.select({name: {"time": slice(None, 1910)} for name in pelts})
later = counts.select({name: {"time": slice(1911, None)} for name in pelts})

# %%
# The model
# ---------
# Populations are in thousands of pelts, and rates are per year. The two starting values are inputs
# too, since the counts for 1900 have errors like the rest.


def lotka_volterra(time, state, birth, predation, death, conversion):
    hare, lynx = state
    return (birth - predation * lynx) * hare, (conversion * hare - death) * lynx


space = ParameterSpace(
    {
        "birth": (0.2, 1.2),
        "predation": Parameter(0.005, 0.08, "log"),
        "death": (0.3, 1.6),
        "conversion": Parameter(0.005, 0.08, "log"),
        "first_hare": (15, 50),
        "first_lynx": (2, 8),
    }
)
simulator = ODESimulator(
    lotka_volterra, space, {"hare": "first_hare", "lynx": "first_lynx"}, years
)
start = Study(simulator, past, seed=1)

# %%
# Taking the model at its word
# ----------------------------

trusting = Pipeline([HistoryMatch(), Forecast()]).run(start)
plot.forecast(trusting, later=later)

# %%
# Measuring how wrong it is
# -------------------------
# Real rates are not constant: let each drift by 10% over about three years. Real populations also
# have good and bad years, worth 5% a year. A further 5% stands for all that the model leaves out.

assessed = Pipeline(
    [
        HistoryMatch(ExternalDiscrepancy(relative_sd=0.25)),
        DiscrepancyAssessment(
            [
                TimeVarying(
                    ["birth", "predation", "death", "conversion"],
                    relative_sd=0.1,
                    timescale=3,
                ),
                StateNoise(["hare", "lynx"], relative_sd=0.05),
            ],
            external=ExternalDiscrepancy(relative_sd=0.05),
        ),
        HistoryMatch(),
        Forecast(),
    ]
).run(start)
print(assessed)
plot.discrepancy_sources(assessed)

# %%

plot.forecast(assessed, later=later)

# %%
# The scores
# ----------
# Coverage is the share of the 20 later counts inside their 95% intervals. The log score is their
# mean log density, so higher is better. Both allow for the counts' own error. A forecast weights
# its inputs by how well they fit the past; beside each is the paper's, which counts them equally.

equal = Forecast(weighting="equal")
forecasts = {
    "no discrepancy": trusting.forecast,
    "no discrepancy, equal weights": equal.run(trusting).forecast,
    "assessed, before adjustment": assessed.forecast.before,
    "assessed": assessed.forecast,
    "assessed, equal weights": equal.run(assessed).forecast,
}
print(
    pd.DataFrame(
        {name: score_forecast(each, later) for name, each in forecasts.items()}
    ).T.round(2)
)

# %%
# With no discrepancy, weighting by fit takes the model at its word. That forecast is the closest,
# but it is overconfident: its 95% intervals miss a quarter of the counts. With the assessed
# discrepancy the intervals hold every count and the log score is a little better, but the mean is
# further off, because drifting rates blur the timing of the peak. Weighting by fit and adjusting
# by the past each recover part of that. Its intervals reach below zero, since the discrepancy at
# each input is taken to be Gaussian.
#
# The best log score of all belongs to no discrepancy with equal weights. The second cycle happened
# to repeat the first, and the caution of equal weights was enough to cover what the model lacks.
#
# One decade is one draw, with strongly related errors, so it cannot show which set of intervals
# holds in the long run. It does show that discrepancy is a judgement with a price.
