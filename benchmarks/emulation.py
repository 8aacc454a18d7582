"""The default emulator's accuracy, honesty and speed, beside other Gaussian processes."""

import tracemalloc
from statistics import geometric_mean

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.peers.timing import timed
from benchmarks.problems import Problem
from discframe import (
    BayesLinearEmulator,
    ExternalDiscrepancy,
    Observations,
    ParameterSpace,
    Runs,
    SquaredExponential,
    Wave,
    latin_hypercube,
)

# Each case's problem and runs, and the step between the outputs compared in a full run and in a
# quick one. The peers would take over ten minutes on all of wide's outputs.
CASES = {
    "sirs": ("sirs", "train", 1, 1),
    "borehole": ("borehole", "train", 1, 1),
    "seirs9_90": ("seirs9", "train", 1, 1),
    "seirs9_180": ("seirs9", "train180", 1, 2),
    "wide": ("wide", "train", 8, 30),
}
LIKE_FOR_LIKE = BayesLinearEmulator("constant", SquaredExponential(), "none", calibrate=False)
ACCURATE = 1.1  # a peer's fit time counts if its error is within this factor of the best peer's
SPEEDUPS = ("like_for_like_speedup", "fit_speedup", "predict_speedup", "screen_speedup")


def measure(quick):
    """Compare every emulator on every case, and time a large fit."""
    cases = {name: Case(*spec, quick) for name, spec in CASES.items()}
    hmer = peers.has_hmer()
    tables = {name: case.compare(hmer) for name, case in cases.items()}
    results = {name: case.summarise(tables[name]) for name, case in cases.items()}
    print(pd.concat(tables).to_string(float_format="{:.4g}".format, na_rep=""), end="\n\n")
    print(pd.DataFrame(results).to_string(float_format="{:.4g}".format), end="\n\n")
    if not hmer:
        print("hmer is left out, as Rscript cannot load it. Its accuracy when measured earlier:")
        print(pd.DataFrame(peers.HMER_ACCURACY, list(CASES)).T.to_string(), end="\n\n")
    scale = large_fit()
    print("50 inputs x 2,000 runs:", ", ".join(f"{key} {scale[key]:.4g}" for key in scale))
    means = {key: geometric_mean(each[key] for each in results.values()) for key in SPEEDUPS}
    print("Geometric means:", ", ".join(f"{key} {means[key]:.3g}" for key in means))
    return means | {"problems": results, "large_fit": scale, "hmer_run": hmer}


def accuracy(truth, mean, sd):
    """RMSE over each output's sd, averaged over outputs, and the shares within two and three sd."""
    error = np.abs(mean - truth)
    return {
        "rmse": float((np.sqrt((error**2).mean(axis=0)) / truth.std(axis=0)).mean()),
        "within_2sd": float((error <= 2 * sd).mean()),
        "within_3sd": float((error <= 3 * sd).mean()),
    }


def accuracy_of(fitted, test):
    """The :func:`accuracy` of a fitted emulator on some test runs."""
    predicted = fitted.predict_array(test.input_array, fitted.layout)
    return accuracy(test.output_array, predicted.means, np.sqrt(predicted.variances))


class Case:
    """One problem's fixed runs, and the outputs on which the emulators are compared."""

    def __init__(self, name, table, step, quick_step, quick):
        self.problem = problem = Problem(name)
        self.whole = problem.runs(table), problem.runs("test")
        self.labels = list(self.whole[0].layout.labels)[:: quick_step if quick else step]
        self.train, self.test = (runs.select(self.labels) for runs in self.whole)
        self.targets = problem.targets.loc[self.labels]
        shape = (20_000 if quick else 100_000, len(problem.space))
        self.unit = np.random.default_rng(0).random(shape)

    def compare(self, hmer):
        """A row for each emulator: its accuracy, and its CPU seconds for all the outputs."""
        space = self.problem.space
        task = {
            "inputs": space.to_unit(self.train.input_array),
            "values": self.train.output_array,
            "test": space.to_unit(self.test.input_array),
            "target": self.targets["value"].to_numpy(),
            "target_sd": self.targets["sd"].to_numpy(),
        }
        rows = {"discframe": self._default(), "like for like": self._fit(LIKE_FOR_LIKE)[1]}
        answers = {
            peer: peers.run(peer, task | {"points": self.unit} if peer == "scikit-learn" else task)
            for peer in peers.EMULATORS
        }
        for peer, answer in (answers | ({"hmer": peers.run_hmer(task)} if hmer else {})).items():
            rows[peer] = accuracy(self.test.output_array, answer.pop("mean"), answer.pop("sd"))
            rows[peer] |= {key: float(value) for key, value in answer.items()}
        return pd.DataFrame(rows).T

    def _fit(self, emulator):
        fitted, seconds = timed(lambda: emulator.fit(self.train))
        return fitted, accuracy_of(fitted, self.test) | {"fit": seconds}

    def _default(self):
        fitted, row = self._fit(BayesLinearEmulator())
        points = self.problem.space.from_unit(self.unit)
        observed = Observations(self.targets["value"].to_dict(), self.targets["sd"].to_dict())
        wave = Wave(fitted, observed, ExternalDiscrepancy())
        row["predict"] = timed(lambda: fitted.predict_array(points, fitted.layout))[1]
        row["kept"], row["screen"] = timed(lambda: wave.within(points).mean())
        return row

    def summarise(self, table):
        """The figures that have targets. Coverage is over every output, compared or not."""
        ours, scikit, python = (
            table.loc[rows] for rows in ("discframe", "scikit-learn", list(peers.EMULATORS))
        )
        fastest = python["fit"][python["rmse"] <= ACCURATE * python["rmse"].min()].min()
        whole = accuracy_of(BayesLinearEmulator().fit(self.whole[0]), self.whole[1])
        return {
            "outputs_compared": len(self.labels),
            "rmse": ours["rmse"],
            "best_peer_rmse": table["rmse"].drop(["discframe", "like for like"]).min(),
            "within_2sd": whole["within_2sd"],
            "within_3sd": whole["within_3sd"],
            "like_for_like_speedup": fastest / table.loc["like for like", "fit"],
            "fit_speedup": fastest / ours["fit"],
            "predict_speedup": scikit["predict"] / ours["predict"],
            "screen_speedup": scikit["screen"] / ours["screen"],
        }


def large_fit(inputs=50, count=2000):
    """The cost and accuracy of one default fit, to an output that 30 of the inputs affect."""
    space = ParameterSpace({f"x{number}": (-1, 1) for number in range(inputs)})
    weights = np.random.default_rng(0).normal(size=(30, 4)) * 0.8 ** np.arange(30)[:, None]

    def runs(seed):
        points = space.array(latin_hypercube(space, count, seed))
        values = np.tanh(points[:, :30] @ weights / 2 + 0.5).sum(axis=1)
        return Runs.from_data(space, space.columns(points) | {"y": values})

    train = runs(1)
    tracemalloc.start()
    fitted, seconds = timed(lambda: BayesLinearEmulator().fit(train))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    active = len(fitted.surfaces()[0].form.active)
    cost = {"seconds": seconds, "peak_mb": peak / 1e6, "active_inputs": active}
    return cost | accuracy_of(fitted, runs(2))
