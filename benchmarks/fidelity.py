"""The multi-fidelity emulator's error, coverage and fit time, beside emukit's."""

from statistics import geometric_mean
from time import process_time

import numpy as np
import pandas as pd

from benchmarks import peers
from discframe import (
    BayesLinearEmulator,
    MultiFidelityEmulator,
    ParameterSpace,
    Runs,
    SquaredExponential,
    latin_hypercube,
    sobol,
)


def forrester(unit, coarse):
    """The pair of Forrester, Sóbester and Keane (2007)."""
    (x,) = unit.T
    fine = (6 * x - 2) ** 2 * np.sin(12 * x - 4)
    return fine / 2 + 10 * (x - 0.5) - 5 if coarse else fine


def currin(unit, coarse):
    """Currin's function; Xiong, Qian and Wu (2013) blur it for a coarse one."""
    if coarse:
        steps = [(one, other) for one in (-0.05, 0.05) for other in (-0.05, 0.05)]
        return np.mean([currin(unit + step, coarse=False) for step in steps], axis=0)
    x, y = unit.T
    ratio = np.polyval([2300, 1900, 2092, 60], x) / np.polyval([100, 500, 4, 20], x)
    return -np.expm1(-0.5 / y.clip(1e-9)) * ratio


def borehole(unit, coarse):
    """The flow through a borehole; the coarse constants are those of Xiong, Qian and Wu (2013)."""
    lower = np.array([0.05, 100, 63070, 990, 63.1, 700, 1120, 9855])
    upper = np.array([0.15, 50000, 115600, 1110, 116, 820, 1680, 12045])
    well, reach, above, head, below, foot, length, conductivity = (lower + unit * (upper - lower)).T
    factor, offset = (5, 1.5) if coarse else (2 * np.pi, 1)
    log = np.log(reach / well)
    resistance = offset + 2 * length * above / (log * well**2 * conductivity) + above / below
    return factor * above * (head - foot) / (log * resistance)


def useless(unit, coarse):
    """Currin's function, with a coarse model that has nothing to do with it."""
    return np.sin(9 * unit[:, 0] * unit[:, 1] + 2) if coarse else currin(unit, coarse)


# Each function's inputs, coarse runs and fine runs. The designs are not nested.
CASES = {forrester: (1, 20, 6), currin: (2, 40, 10), borehole: (8, 60, 12), useless: (2, 40, 10)}
SMOOTH = BayesLinearEmulator(correlation=SquaredExponential())


def _runs(function, design, coarse):
    space = ParameterSpace(dict.fromkeys(design, (0, 1)))
    return Runs.from_data(space, design.assign(y=("point", function(space.array(design), coarse))))


def _draw(function, seed):
    inputs, coarse, fine = CASES[function]
    space = ParameterSpace({f"x{at}": (0, 1) for at in range(inputs)})
    return (
        _runs(function, latin_hypercube(space, coarse, 2 * seed), coarse=True),
        _runs(function, latin_hypercube(space, fine, 2 * seed + 1), coarse=False),
        _runs(function, sobol(space, 512, seed), coarse=False),
    )


def _ours(emulator, fine, test):
    start = process_time()
    fitted = emulator.fit(fine)
    seconds, predicted = process_time() - start, fitted.predict(test.inputs)
    return predicted.means[:, 0], np.sqrt(predicted.variances[:, 0]), seconds


def _emukit(draws, starts):
    task = {"cases": len(draws), "starts": starts}
    for at, (_, coarse, fine, test) in enumerate(draws):
        for name, runs in (("coarse", coarse), ("fine", fine)):
            task[f"{name}_{at}"] = np.hstack([runs.input_array, runs.output_array])
        task[f"test_{at}"] = test.input_array
    found = peers.run("emukit", task, "emukit_peer.py")
    return [[found[f"{part}_{at}"] for part in ("mean", "sd", "fit")] for at in range(len(draws))]


def figures(quick):
    """Print a table for each function, and return the figures over all of them."""
    seeds, starts = (2, 1) if quick else (10, 3)
    draws = [(each.__name__, *_draw(each, seed)) for each in CASES for seed in range(seeds)]
    rows = []
    for (case, coarse, fine, test), theirs in zip(draws, _emukit(draws, starts), strict=True):
        answers = {
            "multi-fidelity": _ours(MultiFidelityEmulator(coarse), fine, test),
            "with emukit's kernel": _ours(
                MultiFidelityEmulator(coarse, emulator=SMOOTH), fine, test
            ),
            "fine runs alone": _ours(BayesLinearEmulator(), fine, test),
            "emukit": theirs,
        }
        truth = test.output_array[:, 0]
        for name, (mean, sd, seconds) in answers.items():
            error = np.sqrt(np.mean((mean - truth) ** 2)) / truth.std()
            coverage = np.mean(abs(mean - truth) <= 1.96 * sd)
            rows.append((case, name, error, sd.mean() / truth.std(), coverage, float(seconds)))
    table = (
        pd.DataFrame(rows, columns=["case", "emulator", "error", "sd", "coverage", "seconds"])
        .groupby(["case", "emulator"], sort=False)
        .agg({"error": "median", "sd": "median", "coverage": "mean", "seconds": "median"})
    )
    print(table.to_string(float_format="{:.3g}".format), end="\n\n")
    ours, smooth, alone, emukit = (table.xs(name, level="emulator") for name in answers)
    return {
        "fidelity_error_over_emukit": geometric_mean(ours.error / emukit.error),
        "fidelity_same_kernel_error_over_emukit": geometric_mean(smooth.error / emukit.error),
        "fidelity_error_over_fine_alone": geometric_mean(
            (ours.error / alone.error).drop("useless")
        ),
        "fidelity_useless_error_over_fine_alone": float((ours.error / alone.error)["useless"]),
        "fidelity_coverage": float(ours.coverage.mean()),
        "fidelity_emukit_coverage": float(emukit.coverage.mean()),
        "fidelity_fit_speedup": geometric_mean(emukit.seconds / ours.seconds),
    }
