"""ABC on the talk's toy beside ELFI and pyabc; then GP-ABC, and design by entropy."""

from time import process_time

import numpy as np
import pandas as pd

from benchmarks import entropy, gp_abc, peers
from discframe import ABC, Study
from discframe.core.weights import effective_size
from discframe.examples import toy

TOLERANCE, ESS = 1.0, 2000


def measure(quick):
    """Every figure."""
    return figures(quick) | gp_abc.figures(quick) | entropy.figures(quick)


def figures(quick):
    """Those of the toy. Times are medians over seeds, and the KS distance is the worst."""
    seeds = 5 if quick else 21
    ours = {
        method: pd.DataFrame([own_run(method, seed) for seed in range(seeds)])
        for method in ("smc", "rejection", "mcmc")
    }
    rows = {("discframe", method): runs.median() for method, runs in ours.items()}
    rows |= peer_runs("ELFI", 3 if quick else 11) | peer_runs("pyabc", 1 if quick else 3)
    table = pd.DataFrame(rows).T
    print(table.to_string(float_format="{:.5g}".format, na_rep=""), end="\n\n")
    seconds, calls = table["seconds"], table["calls"]
    smc = seconds["discframe", "smc"]
    return {
        "ks_distance": float(ours["smc"]["ks"].max()),
        "ess": float(ours["smc"]["ess"].min()),
        "speedup_over_elfi": float(seconds["ELFI", "smc"] / smc),
        "speedup_over_elfi_rejection": float(seconds["ELFI", "rejection"] / smc),
        "speedup_over_pyabc": float(seconds["pyabc", "smc"] / smc),
        "smc_calls": int(calls["discframe", "smc"]),
        "elfi_calls": int(calls["ELFI", "smc"]),
        "pyabc_calls": int(calls["pyabc", "smc"]),
    }


def ks_distance(draws, weights):
    """The largest gap between a weighted sample's distribution function and that by quadrature."""
    theta, density = toy.exact_density(TOLERANCE)
    order = np.argsort(draws)
    exact = np.interp(draws[order], theta, (density.cumsum() - density / 2) / density.sum())
    steps = np.append(0, weights[order].cumsum()) / weights.sum()
    return max((steps[1:] - exact).max(), (exact - steps[:-1]).max())


def own_run(method, seed):
    """One run with the default settings, timed from making the study."""
    start = process_time()
    study = Study(toy.simulator(), toy.observations(), seed=seed)
    found = ABC(TOLERANCE, method=method, draws=ESS).run(study).posterior
    return {
        "seconds": process_time() - start,
        "calls": found.details["calls"],
        "ess": found.summary["ess"].item(),
        "ks": ks_distance(found.input_array[:, 0], found.weight_array),
    }


def peer_runs(peer, seeds):
    """A row for each of a peer's methods."""
    answer = peers.run(peer, {"peer": peer, "ess": ESS, "seeds": seeds}, "abc_peers.py")
    return {
        (peer, method): {
            "seconds": answer[f"{method} seconds"].item(),
            "calls": answer[f"{method} calls"].item(),
            "ess": effective_size(answer[f"{method} weights"]),
            "ks": ks_distance(answer[f"{method} draws"], answer[f"{method} weights"]),
            "settings": answer[f"{method} settings"].item(),
        }
        for method in dict.fromkeys(name.split()[0] for name in answer)
    }
