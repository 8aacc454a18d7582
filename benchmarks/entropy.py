"""Sequential design: how many runs each design needs to tell which inputs match.

An input is classed as a match if the region holds it, and the latest emulators give it a chance
above a half. The error is the volume that this gets wrong, over the volume that truly matches.
"""

import time
from itertools import islice, product

import numpy as np
import pandas as pd

from benchmarks.level_sets import LEVEL_SETS
from benchmarks.problems import Problem
from benchmarks.workers import each
from discframe import HistoryMatch, Study
from discframe.analysis.classification import entropy
from discframe.analysis.entropy import match_chance
from discframe.core.arrays import divide

PROBLEMS = ("borehole", "sirs", *LEVEL_SETS)
HARDER = ("seirs9", "dosing", "catchment")
WAVES = 5  # of the default size, which set the error to reach
LEAST_ERROR = 0.005  # about 15 test points, so that chance does not decide when it is reached
BATCH = 4
DESIGNS = ("waves", "small batches", "entropy now", "expected entropy")


def figures(quick):
    """Race the designs on each problem, and print a table."""
    seeds = range(2 if quick else 8)
    designs = [design for design in DESIGNS if not (quick and design == "small batches")]
    table = pd.concat(each(race, [(name, designs, seeds) for name in PROBLEMS]), keys=PROBLEMS)
    print(f"Runs to reach the error of {WAVES} space-filling waves, on average over seeds:")
    print(table.round(4).to_string())
    ours, now = (table.xs(design, level=1) for design in ("expected entropy", "entropy now"))
    return {
        "entropy_run_ratio": round(float(ours["ratio"].max()), 3),
        "entropy_run_ratios": ours["ratio"].round(3).to_dict(),
        "entropy_now_run_ratio": round(float(now["ratio"].max()), 3),
        "entropy_reached_the_error": bool(ours["reached"].all()),
        "entropy_lost": round(float(ours["worst_lost"].max()), 4),
    }


def implausibility(problem, unit):
    """The simulator's own largest miss, in sds, at points of the unit cube."""
    outputs = problem.simulator(fast=True).run(problem.space.from_unit(unit)).output_array
    targets = problem.observations
    miss = np.abs(outputs - outputs.clip(targets.lower, targets.upper))
    return divide(miss, np.sqrt(targets.moments.variances)).max(axis=1)


def classify(region, inputs):
    """Whether the region holds each input, and whether it is classed as a match."""
    kept = region.contains(inputs)
    classed = kept.copy()
    classed[kept] = match_chance(region.waves[-1], inputs[kept]) > 0.5
    return kept, classed


class Truth:
    """Test points and whether each truly matches. Most are in a box around the matches."""

    def __init__(self, problem):
        rng = np.random.default_rng(0)
        wide = rng.random((20_000, len(problem.space)))
        near = wide[implausibility(problem, wide) < 6]
        low, high = near.min(axis=0), near.max(axis=0)
        wide = wide[((wide < low) | (wide > high)).any(axis=1)]
        boxed = rng.uniform(low, high, (60_000, len(low)))
        unit = np.vstack([wide, boxed])
        self.inputs, self.matches = (
            problem.space.from_unit(unit),
            implausibility(problem, unit) <= 3,
        )
        volumes = [1 / 20_000, np.prod(high - low) / len(boxed)]
        self.weights = np.repeat(volumes, [len(wide), len(boxed)])
        self.weights /= self.weights[self.matches].sum()

    def judge(self, region):
        """The misclassified volume, and that of true matches ruled out, over all that match."""
        kept, classed = classify(region, self.inputs)
        return self.weights @ (classed != self.matches), self.weights @ (self.matches & ~kept)


def next_inputs(design, study):
    """A design's next batch. Each starts with the same first wave."""
    if design == "waves" or not study.region.waves:
        return HistoryMatch().ask(study)
    if design == "small batches":
        return HistoryMatch().ask(study, BATCH)
    if design == "expected entropy":
        return HistoryMatch(design="entropy").ask(study, BATCH)
    pool = study.space.array(study.region.sample(1000, len(study.runs)))
    return pool[np.argsort(-entropy(match_chance(study.region.waves[-1], pool)))[:BATCH]]


def progress(problem, truth, design, seeds):
    """After each batch, the runs made, the mean error over seeds, and the mean seconds so far."""
    simulator, seconds = problem.simulator(), 0
    match = HistoryMatch(design="entropy")  # which gathers any design's small batches into waves
    studies = [Study(simulator, problem.observations, seed=seed) for seed in seeds]
    while True:
        began = time.process_time()
        studies = [match.tell(one, simulator.run(next_inputs(design, one))) for one in studies]
        seconds += (time.process_time() - began) / len(seeds)
        error, lost = np.transpose([truth.judge(study.region) for study in studies])
        runs = max(len(study.runs) for study in studies)
        yield {"runs": runs, "error": error.mean(), "worst_lost": lost.max(), "seconds": seconds}


def race(name, designs, seeds):
    """Run each design until it is as good as the waves, or has made half as many runs again."""
    problem = LEVEL_SETS.get(name) or Problem(name)
    truth = Truth(problem)
    waves = list(islice(progress(problem, truth, "waves", seeds), WAVES))
    goal, most = max(waves[-1]["error"], LEAST_ERROR), 1.5 * waves[-1]["runs"]
    rows = {}
    for design in designs:
        steps = waves if design == "waves" else progress(problem, truth, design, seeds)
        rows[design] = next(one for one in steps if one["error"] <= goal or one["runs"] >= most)
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table.assign(reached=table["error"] <= goal, ratio=table["runs"] / rows["waves"]["runs"])


def at_equal_runs(name, design, seed):
    """A whole match with default sizes, on a problem whose matches are too rare for ``Truth``.

    Its known matches show what is missed, and the region's own points what is wrongly classed.
    """
    problem, began = Problem(name), time.process_time()
    study = Study(problem.simulator(), problem.observations, seed=seed)
    study = HistoryMatch(design=design, waves=WAVES).run(study)
    seconds, region = time.process_time() - began, study.region
    kept, found = classify(region, problem.runs("matches").input_array)
    matches = implausibility(problem, problem.space.to_unit(region.witnesses)) <= 3
    wrong = classify(region, region.witnesses)[1] & ~matches
    return {
        "runs": len(study.runs),
        "error": 1 - found.mean() + kept.mean() * wrong.sum() / max(matches.sum(), 1),
        "yield": matches.mean(),
        "lost": 1 - kept.mean(),
        "seconds": seconds,
    }


def harder(seeds=range(2)):
    """Print both of the product's designs on the harder problems."""
    cases = list(product(HARDER, ("space-filling", "entropy"), seeds))
    table = pd.DataFrame(each(at_equal_runs, cases), pd.MultiIndex.from_tuples(cases))
    groups = table.groupby(level=[0, 1], sort=False)
    print(groups.mean().assign(lost=groups["lost"].max()).round(4).to_string())


if __name__ == "__main__":
    figures(quick=False)
    harder()
