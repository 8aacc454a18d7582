"""
Calibrating, and choosing what to do
====================================

It is day 35 of an epidemic in a town of 100,000. Its hospital copes while fewer than 8,000 people
are infectious. How much distancing should the town ask for? The judgements, the loss and the
world's seed below were all fixed before any result was seen.
"""

import numpy as np
import pandas as pd

from discframe import (
    Calibration,
    Combined,
    ControlChoice,
    DiscrepancyAssessment,
    DiscrepancyScaling,
    ExternalDiscrepancy,
    Forecast,
    HistoryMatch,
    Observations,
    Pipeline,
    Study,
    attribute,
    plot,
)
from discframe.examples import epidemic

CAPACITY = 8000

# %%
# The model and the world
# -----------------------
# The SEIR model has three uncertain inputs. The fourth, ``distancing``, is a decision: the share
# of contacts given up after day 35. Its range lets the experiments cover every option.

simulator = epidemic.simulator(epidemic.RANGES | {"distancing": (0, 0.6)})
nobody_acts = {"distancing": 0}

# %%
# In the world, contacts drift and the first cases are not quite as the model has them. The
# infectious are counted twice a week, with an error of 10%.

truth = {"reproduction": 2.4, "latent_days": 3.5, "infectious_days": 5.0}
quirks = Combined(epidemic.perturbations()).sample(simulator, 1, seed=1)
errors = np.random.default_rng(1).normal(1, 0.1, len(epidemic.DAYS))


def world(distancing):
    return simulator.run(truth | {"distancing": distancing}, quirks).outputs.isel(run=0)


def counted(first, last):
    counts = (world(0)[["infectious"]] * errors).sel(time=slice(first, last))
    return Observations(counts, sd=0.1 * counts)


# %%
# Match, and assess within a budget
# ---------------------------------
# The assessment shares 1,200 runs between inputs, draws and sources. A further 3%, which drifts
# over a month, stands for all that the experiments leave out.

external = ExternalDiscrepancy(relative_sd=0.03, lengths={"time": 30})
study = Pipeline(
    [
        HistoryMatch(ExternalDiscrepancy(relative_sd=0.3)),
        DiscrepancyAssessment(epidemic.perturbations(), external, budget=1200),
        HistoryMatch(),
    ]
).run(Study(simulator, counted(3.5, epidemic.PRESENT), seed=1))
print(attribute(study, "infectious"))
plot.attribution(study, outputs="infectious")

# %%
# The uncertain start matters most for the first two weeks, and drifting contacts from then on.
# Neither has a bias that these few draws can tell from zero.
#
# Calibrate
# ---------

study = Calibration().run(study)
print(study.posterior.summary.loc[list(truth)].round(2).to_string())
plot.posterior(study, list(truth), truth=truth | {"distancing": 0})

# %%
# Early growth ties the three inputs together, but does not settle any of them. The posterior leans
# to a shorter latency than the true one, though all three 95% intervals hold the truth. Before we
# rely on it, do the counts agree with the uncertainty that we stated?

print(study.results["consistency"])
plot.consistency(study)

# %%
# If nobody acts
# --------------

future = {"infectious": {"time": slice(38.5, None)}}
study = Forecast(future, decisions=nobody_acts).run(study)
chance = study.forecast.exceedance(CAPACITY)["infectious"]
print(
    f"On day {chance.idxmax():g}, "
    f"the chance of being over capacity is {chance.max():.0%}."
)
figure = plot.forecast(study, later=counted(38.5, None))
figure.axes[0].axhline(CAPACITY, color="grey", linestyle="dashed")

# %%
# Compare the options
# -------------------
# The loss is in thousands of days of illness. A day beyond the hospital's capacity counts four
# times, and distancing costs more the further it goes. The risk is the chance of passing the
# capacity on any day. We compare the options twice, the second time with no discrepancy in the
# weights or the forecast.


def loss(outputs, distancing):
    ill = outputs["infectious"]
    burden = ill + 3 * (ill - CAPACITY).clip(0)
    return burden.integrate("time") / 1000 + 1000 * distancing**2


def choosing(forecast):
    options = {"distancing": [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6]}
    return ControlChoice(
        options, loss, above={"infectious": CAPACITY}, forecast=forecast
    )


study = choosing(Forecast(future)).run(study)
trusting = choosing(Forecast(future, discrepancy=ExternalDiscrepancy())).run(study)
choices = {
    "with discrepancy": study.results["choices"],
    "without": trusting.results["choices"],
}
for name, each in choices.items():
    print(
        f"{name}: least loss {each.best()}; "
        f"within a risk of 5% {each.best(most_risk=0.05)}"
    )
plot.choices(choices)

# %%
# This world is synthetic, so we can see what each option would really have brought.

table = study.results["choices"].to_dataset().to_dataframe().set_index("distancing")
worlds = {option: world(option).sel(future["infectious"]) for option in table.index}
actual = {
    "actual loss": {
        option: loss(each, option).item() for option, each in worlds.items()
    },
    "actual peak": {
        option: each["infectious"].max().item() for option, each in worlds.items()
    },
}
table["risk without"] = choices["without"].to_dataset()["risk"].values
print(
    table[["loss", "risk", "risk without"]]
    .join(pd.DataFrame(actual).round())
    .round(2)
    .to_string()
)

# %%
# Doing nothing would very probably overwhelm the hospital. Giving up 40% of contacts has the least
# expected loss, with or without discrepancy. What the discrepancy changes is the risk: without it
# that option looks certain to be safe, and with it there is a chance of a few percent that it is
# not. With hindsight 30% would have cost a little less, but it stayed only just under the capacity,
# and on day 35 its risk was about one in three.
#
# What the model's faults cost
# ----------------------------
# Each internal source's sd is halved and doubled in turn, with no new experiment.

sources = ["time-varying reproduction", "initial exposed"]
study = DiscrepancyScaling(
    [0.5, 2],
    sources=sources,
    forecast=Forecast(future, decisions=nobody_acts, inputs=1000),
).run(study)
print(study.results["scaling"])
plot.scaling(study)

# %%
# Both sources widen the region, but only the drift in contacts matters much to the forecast.
# Halving it would narrow the forecast by about a fifth, and doubling it would widen it far more.
#
# Two more weeks
# --------------
# Suppose that the town waits. The new counts are first checked against the standing forecast. The
# region and the discrepancy are kept, so only the forecast is made again.

updated = study.observing(counted(38.5, 49))
print(updated.findings[-1])
updated = Forecast(
    {"infectious": {"time": slice(52.5, None)}}, decisions=nobody_acts
).run(updated)
for name, each in {"day 35": study, "day 49": updated}.items():
    lower, upper = (end["infectious"].sel(time=63) for end in each.forecast.interval())
    print(f"On {name}, the 95% interval for day 63 is {lower:,.0f} to {upper:,.0f}.")
print(f"The world has {world(0)['infectious'].sel(time=63):,.0f}.")
plot.forecast(updated, later=counted(52.5, None))

# %%
# The new counts agree with the forecast, and raise the lower end of its interval. It stays wide,
# because contacts will go on drifting.
