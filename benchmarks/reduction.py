"""Informed directions against Karhunen-Loève modes and the outputs' SVD, at equal rank.

The linear problems have closed forms. The cardiac one is judged on new runs of the nonlinear
model, so the linearisation is not its own referee. Everywhere, less is better.
"""

import numpy as np
import pandas as pd
import xarray as xr

from discframe import (
    ExternalDiscrepancy,
    FieldParameter,
    Observations,
    ParameterSpace,
    Reduction,
    Study,
)
from discframe.examples import cardiac
from discframe_adapters import FunctionSimulator

RANKS = (5, 10, 20)
PLACES = np.linspace(0, 1, 120)


def linear(sensors: np.ndarray, sd: np.ndarray, common: float) -> dict:
    """The expected KL divergence, in nats, from the true posterior to each reduced one.

    Each sensor reads a local mean of a rough field, with its own error and one that all share.
    """
    field = FieldParameter({"x": PLACES}, {"x": 0.2}, smoothness=0.5, rank=60)
    blur = np.exp(-(((sensors[:, None] - PLACES) / 0.02) ** 2))
    blur /= blur.sum(axis=1, keepdims=True)
    simulator = FunctionSimulator(
        lambda source: {"reading": source @ blur.T},
        ParameterSpace({"source": field}),
        vectorised=True,
        coords={"sensor": sensors},
    )
    observed = Observations({"reading": xr.DataArray(0 * sd, {"sensor": sensors})}, {"reading": sd})
    reduction = Reduction(ExternalDiscrepancy(common, correlation=1), iterations=0)
    found = reduction.run(Study(simulator, observed)).results["reduction"]

    slopes = blur @ field.modes
    total = slopes @ slopes.T + np.diag(sd**2) + common**2
    modes, readings = np.eye(len(field)), np.eye(len(sensors))

    def information(inputs, sums):
        kept = slopes @ inputs.T
        before, after = (sums @ each @ sums.T for each in (total, total - kept @ kept.T))
        return (np.linalg.slogdet(before)[1] - np.linalg.slogdet(after)[1]) / 2

    whole, principal = information(modes, readings), np.linalg.svd(slopes)[0].T
    return {
        "inputs": {
            "informed": [whole - information(found.input_vectors[:r], readings) for r in RANKS],
            "plain": [whole - information(modes[:r], readings) for r in RANKS],
        },
        "outputs": {
            "informed": [whole - information(modes, found.output_weights[:r]) for r in RANKS],
            "plain": [whole - information(modes, principal[:r]) for r in RANKS],
        },
    }


def tissue(runs: int) -> dict:
    """Three measures over the cardiac prior, with directions averaged over 20 draws from it.

    inputs: the RMS change in the observed times, in ms, when the other directions are redrawn.
    outputs: the RMS error in log velocity of a linear estimate from the noisy summaries.
    prior field: the RMS error in log velocity when the other directions are dropped.
    """
    simulator, rng = cardiac.simulator(), np.random.default_rng(0)
    study = Study(simulator, cardiac.observations(), discrepancy=cardiac.DISCREPANCY)
    field = simulator.space.fields["velocity"]

    def draw(count):
        return simulator.space.from_quantiles(rng.uniform(size=(count, len(field))))

    def times(coefficients):
        found = cardiac.activation(field.values(coefficients))["activation"]
        return found.values.reshape(len(coefficients), -1)

    def rms(values):
        return float(np.sqrt(np.mean(values**2)))

    found = Reduction(iterations=0, points=draw(20)).run(study).results["reduction"]
    inputs, others = draw(runs), draw(runs)
    exact, fields, half = times(inputs), inputs @ field.modes.T, runs // 2
    sd = np.hypot(cardiac.TIMING_ERROR, cardiac.DISCREPANCY.relative_sd * exact)
    noisy = rng.normal(exact, sd) - exact[:half].mean(axis=0)

    def redrawn(kept):
        mixed = others + (inputs - others) @ kept.T @ kept
        return rms(times(mixed[:half]) - exact[:half])

    def estimated(weights):
        summaries = noisy @ weights.T
        slopes = np.linalg.lstsq(summaries[:half], fields[:half])[0]
        return rms(summaries[half:] @ slopes - fields[half:])

    def dropped(kept):
        return rms(inputs @ kept.T @ kept @ field.modes.T - fields)

    principal = np.linalg.svd(exact[:half] - exact[:half].mean(axis=0), full_matrices=False)[2]
    cases = {
        "inputs": (redrawn, found.input_vectors, np.eye(len(field))),
        "outputs": (estimated, found.output_weights, principal),
        "prior field": (dropped, found.input_vectors, np.eye(len(field))),
    }
    return {
        side: {
            "informed": [measure(informed[:rank]) for rank in RANKS],
            "plain": [measure(plain[:rank]) for rank in RANKS],
        }
        for side, (measure, informed, plain) in cases.items()
    }


def figures(quick: bool) -> dict:
    """Print the comparison, and return each informed figure over the plain one at rank 10."""
    problems = {
        "linear uneven": linear(np.linspace(0, 0.4, 40), np.geomspace(0.03, 1, 40), 0.5),
        "linear even": linear(np.linspace(0, 1, 40), np.full(40, 0.2), 0.0),
        "cardiac": tissue(2000 if quick else 10_000),
    }
    rows = {
        (problem, side): {
            (f"rank {rank}", method): values[at]
            for at, rank in enumerate(RANKS)
            for method, values in methods.items()
        }
        for problem, sides in problems.items()
        for side, methods in sides.items()
    }
    table = pd.DataFrame(rows).T
    print("Loss at equal rank. Plain is KL modes for inputs, and the runs' SVD for outputs.")
    print(table.to_string(float_format="{:.3f}".format))
    ratios = table["rank 10", "informed"] / table["rank 10", "plain"]
    return {
        f"reduction {problem} {side}".replace(" ", "_"): round(float(ratio), 3)
        for (problem, side), ratio in ratios.items()
    }
