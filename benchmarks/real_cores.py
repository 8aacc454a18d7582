"""Whether real records of the ice ages show the orbit's forcing."""

import os
from pathlib import Path
from time import perf_counter, process_time

import numpy as np

from discframe import SMC2, Observations, Study, bayes_factors
from discframe.examples.glacial import CR14, FORCINGS, T06, AgeModel, Orbit, read_core
from discframe.running.executors import LocalWorkers
from discframe.statespace.cloud import Filters, Sizes
from discframe.statespace.filter import Filter
from discframe.statespace.passes import Passes

# log10 of forced over unforced. The first two are for ODP677 alone on each age scale.
AUTHORS = {"LR04": 8.1, "H07": -2.7, "ODP846": 0.0}
SIZES = {"LR04": (160, 128), "H07": (160, 256), "ODP846": (128, 256)}  # points, most particles
STACK_ERROR = 0.05  # per mil; about the standard error that LR04 states
RIVALS = ("forced", "unforced")


def study_of(record, forcing, oldest):
    """A stack at every 2,000 years under T06, or ODP846 by depth under the joint model."""
    data = Path(os.environ["DISCFRAME_TEST_DATA"])
    terms = (data / "berger1978" / f"{name}_terms.csv" for name in ("precession", "obliquity"))
    options = {"forcing": FORCINGS[forcing], "orbit": Orbit.from_terms(*terms)}
    if record == "ODP846":
        path = data / "odp846" / "odp846_benthic.csv"
        core = read_core(path, "depth", oldest=oldest, date=(oldest, 2))
        return Study(AgeModel(CR14(**options), core.values["depth"]), core)
    if record == "LR04":
        stack = read_core(data / "lr04_stack" / "lr04.csv", oldest=oldest)
    else:
        stack = read_core(data / "h07_stack" / "h07.csv", column="d18o_all", oldest=oldest)
        options["priors"] = {"offset": (-1, 1)}
    stack = Observations(stack.values.where(stack.values["age"] % 2 == 0, drop=True), STACK_ERROR)
    return Study(T06(stack.values["age"], **options), stack)


def jobs(quick):
    """Each is a function and its arguments. The longest come first."""
    if "DISCFRAME_TEST_DATA" not in os.environ:
        print("DISCFRAME_TEST_DATA is not set, so the real cores are left out.")
        return []
    return [(_evidence, record, each, quick) for record in reversed(AUTHORS) for each in RIVALS]


def _evidence(record, forcing, quick, folder=None):
    points, most = (32, 16) if quick else SIZES[record]
    analysis = SMC2(
        points=points,
        particles=min(most, 32),
        most_particles=most,
        proposal="bridge",
        repeats=2,
        moves=2 if quick else None,
    )
    study, start = study_of(record, forcing, 24 if quick else 780), process_time()
    study = analysis.run(study.replace(folder=folder))
    kept = Study(None, study.observations, space=study.space, results=study.results)
    return record, forcing, kept, process_time() - start


def report(done):
    """Print each record's Bayes factor beside the authors', and return them."""
    figures = {}
    for record, theirs in AUTHORS.items() if done else ():
        studies = {forcing: study for name, forcing, study, _ in done if name == record}
        row = bayes_factors(studies, reference="unforced").loc["forced"]
        print(f"\n{record}: log10 factor {row['log10_factor']:.1f} ± {row['log10_error']:.1f}")
        for forcing, study in studies.items():
            evidence = study.results["evidence"]
            last = evidence.table.groupby("repeat").last()[["noise", "acceptance"]].mean()
            print(f"  {forcing}: {evidence.log_evidences.round(1)}, {last.round(2).to_dict()}")
        figures[record] = {
            "log10_factor": round(row["log10_factor"], 2),
            "error": round(row["log10_error"], 2),
            "authors": theirs,
            "cpu_minutes": round(sum(each[3] for each in done if each[0] == record) / 60, 1),
        }
    return figures


def pass_seconds(quick):
    """The time for 1,000 filters of 1,000 particles to cross ODP846 once, on two workers."""
    study = study_of("ODP846", "forced", 24 if quick else 780)
    filter_, workers = Filter.of(study, "bridge"), LocalWorkers(2)
    scores, start = np.random.default_rng(0).normal(size=(1000, len(study.space))), perf_counter()
    Filters(filter_, Passes(workers)).afresh(scores, Sizes(1000), filter_.schedule.steps, 0)
    workers.close()
    return round(perf_counter() - start, 1)
