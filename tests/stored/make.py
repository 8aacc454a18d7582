"""Storing a few small studies, with the figures that each must give again."""

import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from attrs import evolve

from discframe import ExternalDiscrepancy, Forecast, HistoryMatch, ReifiedDiscrepancy, Study, Total
from tests.combinations.chain import PARTICLE, USUAL, analyses, numbers
from tests.combinations.problem import OBSERVED, Tank, random_level, simulator
from tests.combinations.test_emulators import EMULATORS

MATCHED = ["HistoryMatch", "Forecast"]


def plans():
    """Each study's start, its analyses, and the names of those to run."""
    plain, noisy = Study(simulator(), OBSERVED), Study(simulator(random_level), OBSERVED)
    reified = ReifiedDiscrepancy(ExternalDiscrepancy(sd=0.1), gamma=0.8, delta=0.5)
    yield "usual", plain.derive(Total("level")), analyses(), USUAL
    yield "abc", noisy, analyses(), ["HistoryMatch", "DiscrepancyAssessment", "ABC"]
    yield "gp-abc", noisy, analyses(), ["HistoryMatch", "GPABC"]
    yield "state-space", Study(Tank(), OBSERVED), analyses(), [*PARTICLE[:2], PARTICLE[3]]
    steps = {"HistoryMatch": HistoryMatch(reified, waves=1), "Forecast": Forecast()}
    yield "reified", plain, steps, MATCHED
    for kind in "GPy", "Symmetric", "Bounded", "MultiFidelity", "Field":
        steps = analyses(EMULATORS[kind])
        steps["Forecast"] = evolve(steps["Forecast"], inputs=100)
        yield kind.lower(), plain, steps, MATCHED


def figures(study, names):
    """The runs, and what each analysis found, as lists of numbers."""
    found = {"runs": study.runs.output_array}
    found |= {f"runs of {name}": runs.output_array for name, runs in study.experiments.items()}
    for name in names:
        result = numbers(name, study)
        for key, values in getattr(result, "data_vars", {"values": result}).items():
            if values.dtype.kind == "f":
                found[f"{name}: {key}"] = values.values
    return {key: np.ravel(values)[:50].tolist() for key, values in found.items()}


def make(archive):
    """Write an archive in the current format."""
    with tempfile.TemporaryDirectory() as place, tarfile.open(archive, "x:xz") as tar:
        expected = {}
        for title, start, steps, names in plans():
            study = start.replace(folder=Path(place, title))
            for name in names:
                study = steps[name].run(study)
            expected[title] = {
                "analyses": names,
                "findings": study.findings,
                "figures": figures(study, names),
            }
        Path(place, "expected.json").write_text(json.dumps(expected))
        tar.add(place, ".", filter=lambda info: info.replace(uname="", gname="", deep=False))
