"""Whether the evidence finds the model that made a core, and whether its age bands hold."""

from functools import cache

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from discframe import SMC2, Observations, ParticleSmoother, Study
from discframe.core.seeds import generator
from discframe.examples.glacial import CR14, PP12, SM91, T06, AgeModel, Orbit

CANDIDATES = {
    "CR14": (CR14, True),
    "CR14 unforced": (CR14, False),
    "SM91": (SM91, True),
    "SM91 unforced": (SM91, False),
    "T06": (T06, True),
    "T06 unforced": (T06, False),
    "PP12": (PP12, True),
}
MAKERS = ("CR14", "SM91 unforced", "T06", "PP12")
# Each core has these, and its model's other inputs are at their priors' medians.
USUAL = {"precession": 0.46, "coprecession": 0.0, "obliquity": 0.29, "error": 0.1}
SLICE, DATE_ERROR = 0.11, 2.0  # metres, as in ODP846; ka

_orbit = cache(Orbit.berger)


def jobs(quick):
    """Each is a function and its arguments, and returns a row of figures."""
    makers = MAKERS[:1] if quick else MAKERS
    rivals = ("CR14", "CR14 unforced", "T06") if quick else CANDIDATES
    return [
        *((_evidence, maker, rival, quick) for maker in makers for rival in rivals),
        *((_coverage, seed, True, 10 if quick else 30) for seed in range(2 if quick else 24)),
        *((_coverage, seed, False, 30 if quick else 260) for seed in range(4 if quick else 16)),
    ]


def _model(name, ages):
    kind, forced = CANDIDATES[name]
    return kind(ages, orbit=_orbit()) if forced else kind(ages, ())


def _evidence(maker, rival, quick):
    ages = np.arange(0, 400, 5)
    true = _model(maker, ages)
    middle = true.space.from_quantiles(np.full((1, len(true.space)), 0.5))
    core = true.sample({**true.space.columns(middle), **USUAL}, seed=1)[["d18o"]]
    sizes = {"points": 64 if quick else 128, "particles": 32, "most_particles": 64}
    analysis = SMC2(**sizes, proposal="bridge", repeats=1)
    study = analysis.run(Study(_model(rival, ages), Observations(core, 0)))
    return {"maker": maker, "rival": rival, "log_evidence": study.results["evidence"].log_evidence}


def _coverage(seed, inferred, slices):
    """In a world drawn from the priors, the share of the true ages that are in their bands."""
    model = AgeModel(CR14(orbit=_orbit()), SLICE * np.arange(1, slices + 1))
    rng = generator(seed, "core", slices)
    while True:  # a world whose steps blow up has a likelihood of zero, so it is outside the model
        inputs = model.space.from_quantiles(rng.random((1, len(model.space))))
        world = model.sample(inputs, int(rng.integers(2**31)))
        if np.isfinite(world["d18o"]).all():
            break
    date = world["date"][:1] + rng.normal(0, DATE_ERROR)
    seen = Observations({"d18o": world["d18o"], "date": date}, {"d18o": 0, "date": DATE_ERROR})
    study = Study(model, seen, seed=seed)
    if inferred:
        options = {"points": 128, "particles": 32, "most_particles": 64, "repeats": 1}
        study = SMC2(**options, proposal="bridge").run(study)
    smoother = ParticleSmoother(None if inferred else inputs, filters=64, proposal="bridge")
    held = smoother.run(study).results["paths"].covers(xr.Dataset({"age": world["age"]}))
    return {"inferred": inferred, "coverage": float(held["age"].mean())}


def report(rows):
    """Print the jobs' results, and return their figures."""
    table = pd.DataFrame([row for row in rows if "maker" in row])
    table = table.pivot_table("log_evidence", "maker", "rival", sort=False) / np.log(10)
    factors = table.sub([table.loc[maker, maker] for maker in table.index], axis=0)
    print(
        f"\nlog10 Bayes factors over the model that made each core\n{factors.round(1).to_string()}"
    )
    figures = {"generating_model_best": float((factors.idxmax(axis=1) == factors.index).mean())}
    for inferred, name in (True, "age_coverage"), (False, "age_coverage_at_true_inputs"):
        shares = [row["coverage"] for row in rows if row.get("inferred") is inferred]
        figures |= {name: round(np.mean(shares), 4), f"{name}_se": round(stats.sem(shares), 4)}
    return figures
