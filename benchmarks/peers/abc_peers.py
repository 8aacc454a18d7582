"""ELFI and pyabc on the toy. This runs in the peer's own environment.

The task names the ``peer``, the ``ess`` to reach and how many ``seeds`` to time. For each of the
peer's methods, the answer has its settings, and the draws, weights, calls and CPU seconds of the
run whose time is the median.
"""

import logging
import sys
from itertools import product
from math import ceil
from time import process_time

import numpy as np

# In a wider search, every further generation added to the time, and the batch mattered little.
SCHEDULES = ((2, 1), (20, 1))
BATCHES = (5000, 20_000)


def model(theta, random):
    """The toy."""
    return random.normal(2 * (theta + 2) * theta * (theta - 2), np.sqrt(0.1 + theta**2))


def by_elfi(size, seed, thresholds, batch):
    """SMC through ``thresholds``, or rejection if there is one. Only the sampling is timed."""
    import elfi

    graph = elfi.ElfiModel()
    theta = elfi.Prior("uniform", -10, 20, model=graph, name="theta")
    runs = elfi.Simulator(
        lambda theta, batch_size, random_state: model(theta, random_state),
        theta,
        observed=np.array([2.0]),
    )
    distance = elfi.Discrepancy(lambda x, observed: np.abs(x - observed[0]), runs)
    start = process_time()
    if len(thresholds) == 1:
        found = elfi.Rejection(distance, batch_size=batch, seed=seed).sample(
            size, threshold=thresholds[0], bar=False
        )
    else:
        found = elfi.SMC(distance, batch_size=batch, seed=seed).sample(
            size, thresholds=list(thresholds), bar=False
        )
    seconds, weights = process_time() - start, found.weights
    weights = np.ones(size) if weights is None else weights
    return {"draws": found.samples["theta"], "weights": weights, "calls": found.n_sim}, seconds


def by_pyabc(size, seed):
    """Its adaptive SMC on one core, with its database in memory."""
    import pyabc

    np.random.seed(seed)  # noqa: NPY002 - pyabc has no other source of randomness
    random = np.random.default_rng(seed)
    sampler = pyabc.ABCSMC(
        lambda inputs: {"x": model(inputs["theta"], random)},
        pyabc.Distribution(theta=pyabc.RV("uniform", -10, 20)),
        lambda run, observed: abs(run["x"] - observed["x"]),
        population_size=size,
        eps=pyabc.ListEpsilon([20, 1]),
        sampler=pyabc.SingleCoreSampler(),
    )
    sampler.new("sqlite://", {"x": 2.0})
    start = process_time()
    history = sampler.run(max_nr_populations=2)
    seconds, (table, weights) = process_time() - start, history.get_distribution()
    calls = history.total_nr_simulations
    return {"draws": table["theta"].to_numpy(), "weights": weights, "calls": calls}, seconds


def reaching(run, ess, seeds, settings):
    """The median run, with the least population that is worth ``ess``. Finding that is free."""
    size, found = ess, []
    while len(found) < seeds:
        answer, seconds = run(size, len(found) + 1, *settings)
        worth = answer["weights"].sum() ** 2 / (answer["weights"] ** 2).sum()
        if worth + 1e-6 >= ess:
            found.append({**answer, "seconds": seconds, "settings": f"{size}, {settings}"})
        else:
            size = ceil(1.005 * size * ess / worth)
    return sorted(found, key=lambda each: each["seconds"])[seeds // 2]


def quickest(run, ess, seeds, choices):
    """The same, for the best of several settings."""
    return min((reaching(run, ess, seeds, each) for each in choices), key=lambda r: r["seconds"])


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with np.load(sys.argv[1]) as task:
        peer, ess, seeds = (task[name].item() for name in ("peer", "ess", "seeds"))
    if peer == "ELFI":
        by_elfi(100, 0, (20, 1), 1000)  # so that no first call is timed
        methods = {
            "smc": quickest(by_elfi, ess, seeds, product(SCHEDULES, BATCHES)),
            "rejection": quickest(by_elfi, ess, seeds, product([(1,)], BATCHES)),
        }
    else:
        methods = {"smc": reaching(by_pyabc, ess, seeds, ())}
    flat = {f"{name} {key}": value for name, each in methods.items() for key, value in each.items()}
    np.savez(sys.argv[1], **flat)
