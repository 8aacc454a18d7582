"""
Inference with no likelihood
============================

Many simulators can be run, but give no formula for the chance of the data. Approximate Bayesian
computation (ABC) keeps the inputs whose runs land near the data. We try it on the toy from
Wilkinson's talk, which is simple enough that the right answer is known.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from discframe import (
    ABC,
    ExternalDiscrepancy,
    Observations,
    ParameterSpace,
    Study,
    plot,
)
from discframe.examples.toy import exact_density
from discframe_adapters import FunctionSimulator

# %%
# The model
# ---------
# The output is a cubic in θ, with noise that grows away from zero. We have seen one
# value, 2, and three separate values of θ could have given it.


def cubic(theta, rng):
    return {
        "x": rng.normal(2 * (theta + 2) * theta * (theta - 2), np.sqrt(0.1 + theta**2))
    }


space = ParameterSpace({"theta": (-10, 10)})
simulator = FunctionSimulator(cubic, space, vectorised=True, fast=True)
start = Study(simulator, Observations({"x": 2.0}, sd=0), seed=1)

# %%
# The tolerance
# -------------
# A run is accepted if it is within ε of the data. The black line is what that
# should give, by quadrature, and the dashed one is the true posterior. The sampler is right at
# every tolerance, but only a small tolerance is near the truth.

studies = {eps: ABC(eps, draws=10_000).run(start) for eps in (10, 7.5, 5, 2.5, 1)}

figure, panels = plt.subplots(5, sharex=True, figsize=(7, 7), layout="constrained")
for axes, (eps, study) in zip(panels, studies.items(), strict=True):
    draws, weights = study.posterior.input_array, study.posterior.weight_array
    axes.hist(
        draws, np.linspace(-3, 3, 121), weights=weights, density=True, color="#56B4E9"
    )
    axes.plot(*exact_density(eps), "k", linewidth=1)
    axes.plot(*exact_density(0), "k--", linewidth=0.8)
    axes.set(xlim=(-3, 3), ylabel=rf"$\epsilon$ = {eps}")
panels[-1].set_xlabel(r"$\theta$")
figure.legend(
    panels[0].lines,
    ["quadrature", "true posterior"],
    loc="outside upper center",
    ncols=2,
)

# %%
# What it costs
# -------------
# The default method, SMC, lowers the tolerance by generations, and proposes inputs near those that
# it last accepted. Rejection proposes from the prior throughout, and so wastes more runs.

methods = {
    method: ABC(1, method=method, draws=2000).run(start).posterior.details
    for method in ("smc", "mcmc", "rejection")
}
costs = pd.DataFrame(methods.values(), index=list(methods))
print(costs[["calls", "acceptance_rate", "ess"]].round(2))

# %%
# With no tolerance given, SMC goes on until it accepts under 2% of its runs.

figure = plot.generations(ABC().run(start))

# %%
# The tolerance is an error model
# -------------------------------
# ABC at ε = 1 is the exact posterior for data that differ from the model by a
# uniform error of up to 1. If we believe in an error, we can state it as a discrepancy, and there
# is then no tolerance to choose. A Gaussian error of the same variance gives much the same answer.

stated = ABC(discrepancy=ExternalDiscrepancy(sd=1 / np.sqrt(3)), draws=10_000).run(
    start
)
both = {"uniform": studies[1].posterior.summary, "Gaussian": stated.posterior.summary}
print(pd.concat(both).round(2))
