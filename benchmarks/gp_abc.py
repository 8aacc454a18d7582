"""GP-ABC on the Ricker model, against a long synthetic-likelihood MCMC."""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import ricker_reference
from discframe import GPABC, Posterior, Study
from discframe.examples import ricker

BUDGET = 150_000


def figures(quick):
    """The worst of five seeds, whether or not it is ``quick``."""
    simulator, observations = ricker.simulator(), ricker.observations()
    chains = ricker_reference.draws(observations.lower).swapaxes(0, 1)
    reference = Posterior(simulator.space, chains).summary
    summaries = partial(ricker.wood_summaries, observed=observations.lower)
    rows = []
    for seed in range(5):
        study = GPABC(summaries, budget=BUDGET).run(Study(simulator, observations, seed=seed))
        found = study.posterior.summary
        ratios = (found["sd"] / reference["sd"]).to_numpy()
        rows.append(
            {
                "calls": study.posterior.details["calls"],
                "waves": len(study.region.waves),
                "volume": study.region.volume,
                "lost": 1 - study.region.contains(chains[:, ::10].reshape(-1, 3)).mean(),
                "mean error": (abs(found["mean"] - reference["mean"]) / reference["sd"]).max(),
                "sd ratio": ratios[np.abs(ratios - 1).argmax()],
            }
        )
    table, error = pd.DataFrame(rows).rename_axis("seed"), float(reference["ess"].min() ** -0.5)
    print(f"\nGP-ABC on Ricker. The reference's own means are known to {error:.3f} sd.")
    print(table.round(3).to_string())
    return {
        "gp_abc_calls": int(table["calls"].max()),
        "gp_abc_mean_error": round(float(table["mean error"].max()), 3),
        "gp_abc_sd_ratio": round(float(max(table["sd ratio"], key=lambda each: abs(each - 1))), 3),
        "gp_abc_reference_error": round(error, 3),
    }
