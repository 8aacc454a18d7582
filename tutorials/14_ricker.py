"""
A population near chaos
=======================

The Ricker model has no likelihood that can be written down, and no run of it follows the data for
more than a few years. We compare summaries instead, and use GP-ABC to find the posterior from about
a hundred thousand runs, where MCMC takes millions.
"""

from functools import partial

import matplotlib.pyplot as plt
import numpy as np

from discframe import GPABC, Study, plot
from discframe.examples import ricker

simulator, observations = ricker.simulator(), ricker.observations()
counts = observations.values["count"].values

# %%
# The data
# --------
# A population grows by a factor *r*, crashes when it is crowded, and is disturbed by noise of
# size ``sigma``. Each year we count a Poisson number with mean ``phi`` times the population. The
# data came from known inputs, and yet another run at those same inputs looks nothing like them,
# year by year.

figure, axes = plt.subplots(figsize=(8, 2.8), layout="constrained")
axes.plot(ricker.TIME, counts, "ko-", markersize=3, label="observed")
axes.plot(
    ricker.TIME, simulator.run(ricker.TRUTH).outputs["count"][0], label="another run"
)
axes.set(xlabel="year", ylabel="count")
figure.legend(loc="outside upper right", ncols=2, frameon=False)

# %%
# Summaries
# ---------
# What the two share is their character: the mean, the number of zeros, the autocovariances, and how
# one year leads to the next. Wood (2010) chose 13 such summaries. Over many runs at one input they
# are roughly Gaussian, and the density of the observed ones under that Gaussian is the *synthetic
# likelihood*. A function of summaries takes an array with a row for each run.

summaries = partial(ricker.wood_summaries, observed=counts)

# %%
# Waves
# -----
# Each wave estimates the log likelihood at some hundreds of inputs, emulates it, and rules out the
# inputs that are surely more than 10 below the maximum. A few runs die out and have no summaries.

study = GPABC(summaries, budget=150_000).run(Study(simulator, observations, seed=1))
print(study)

# %%
# The estimates span thousands, so no one emulator could be precise where it matters. The later
# waves see only the top.

plot.log_likelihood(study)

# %%
# The posterior
# -------------
# The chains run on the last emulator, and make no runs. The counts say much about the growth rate
# and the scale, and less about the noise.

print(study.posterior.summary.round(3))
plot.posterior(study, truth=ricker.TRUTH)

# %%
# Does the model fit?
# -------------------
# A posterior exists even if the model is wrong. So we run the model at draws from it, and see where
# each observed summary ranks among the simulated ones. A rank of 0 or 1 would be a warning.

replicas = summaries(study.run(study.posterior.sample(1000)).output_array)
print(np.mean(replicas < summaries(counts[None]), axis=0).round(2))
