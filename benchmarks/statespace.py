"""Particle methods beside exact answers, beside the package ``particles``, and on the ice ages."""

import logging
from time import perf_counter

import numpy as np
from scipy.special import logsumexp
from statsmodels.datasets import nile

from benchmarks import peers, real_cores, simulated_cores
from benchmarks.linear import Autoregression, Relaxation, observed
from benchmarks.peers.timing import timed
from benchmarks.workers import each
from discframe import SMC2, Observations, ParticleFilter, ParticleSmoother, Study
from discframe.examples.glacial import CR14

RANGES = {"memory": (0, 1), "noise": (0.1, 2), "error": (0.5, 0.5)}
TRUTH = {"memory": 0.9, "noise": 0.5, "error": 0.5}
RIVER = {"memory": 1, "noise": 38.3, "error": 122.9}  # the greatest likelihood
COUNTS = (1000, 100, 10_000)  # particles; the target is for the first
SMC2_SIZES = (200, 100, 3)  # points, particles, moves


def measure(quick):
    """Time first, while nothing else runs."""
    figures = {**speeds(quick), **exactness(quick)}
    real, simulated = real_cores.jobs(quick), simulated_cores.jobs(quick)
    if real:
        figures["pass_seconds"] = real_cores.pass_seconds(quick)
    done = each(_call, [*real, *simulated], fresh=False)
    figures |= simulated_cores.report(done[len(real) :])
    return {**figures, "records": real_cores.report(done[: len(real)])}


def _call(function, *arguments):
    logging.disable(logging.WARNING)
    return function(*arguments)


def _series(length, seed=0):
    model = Autoregression(np.arange(length), RANGES)
    values = model.sample(TRUTH, seed)["y"].values
    return values, Study(model, observed(values, model.times), seed=seed)


def _quadrature(values, study, cells=40):
    levels = (np.arange(cells) + 0.5) / cells
    fits = [
        study.simulator.kalman(values, a, 0.1 + 1.9 * b, 0.5).llf for a in levels for b in levels
    ]
    return logsumexp(fits) - np.log(len(fits))


def speeds(quick):
    """CPU seconds on one core, beside ``particles``; the bridge; and a second worker."""
    logging.disable(logging.WARNING)
    (long, long_study), (short, short_study) = _series(800, 1), _series(100, 1)
    task = {"long": long, "short": short, "counts": COUNTS, "smc2": SMC2_SIZES}
    theirs = peers.run("particles", task, "particles_peer.py")
    ours = [
        timed(lambda count=count: ParticleFilter(TRUTH, particles=count).run(long_study), 1)[1]
        for count in COUNTS
    ]
    points, count, moves = SMC2_SIZES
    smc2 = SMC2(points=points, particles=count, most_particles=count, moves=moves, repeats=1)
    study, seconds = timed(lambda: smc2.run(short_study), 1)
    print(f"{'CPU seconds':34}{'ours':>9}{'particles':>11}")
    for count, own, other in zip(COUNTS, ours, theirs["filter"], strict=True):
        print(f"{f'Filter, 800 x {count:,}':34}{own:9.4f}{other:11.4f}")
    print(f"{'SMC², 100 x 200 x 100':34}{seconds:9.4f}{theirs['smc2']:11.4f}")
    evidences = study.results["evidence"].log_evidence, theirs["log_evidence"]
    print(f"{'Its log evidence':34}{evidences[0]:9.2f}{evidences[1]:11.2f}")
    return {
        "filter_speedup": round(theirs["filter"][0] / ours[0], 2),
        "smc2_speedup": round(float(theirs["smc2"] / seconds), 1),
        "bridge_variance_ratio": round(max(map(_bridge_ratio, _precise_studies())), 4),
        "two_worker_speedup": _two_workers(100 if quick else 400),
    }


def _precise_studies():
    relaxing, ice = Relaxation(np.arange(100) / 2), CR14(np.arange(0, 100, 2))
    middle = dict(zip(ice.space, ice.space.from_quantiles(np.full((1, 13), 0.5))[0], strict=True))
    for model, name, inputs in [
        (relaxing, "y", {"rate": 0.5, "noise": 1, "error": 0.05}),
        (ice, "d18o", {**middle, "error": 0.03}),
    ]:
        yield Study(model, Observations(model.sample(inputs, 1)[[name]], 0)), inputs


def _bridge_ratio(case, repeats=100):
    """The variance of a log likelihood with the bridge, over that without it in the same time."""
    study, inputs = case

    def run(proposal, count):
        analysis = ParticleFilter(inputs, particles=count, proposal=proposal, repeats=repeats)
        found, seconds = timed(lambda: analysis.run(study))
        return found.results["filtering"].log_likelihoods.var(ddof=1), seconds

    (bridged, seconds), (_, plain_seconds) = run("bridge", 500), run("bootstrap", 500)
    plain, plain_seconds = run("bootstrap", count := round(500 * seconds / plain_seconds))
    print(
        f"{type(study.simulator).__name__}: variance {bridged:.3g} from a bridge of 500 in "
        f"{seconds:.2f} s, and {plain:.3g} from a bootstrap of {count} in {plain_seconds:.2f} s"
    )
    return bridged / plain


def _two_workers(length):
    analysis, seconds = SMC2(points=1000, particles=256, most_particles=256, repeats=1), []
    for workers in 1, 2:
        start = perf_counter()
        analysis.run(_series(length)[1].replace(workers=workers))
        seconds.append(perf_counter() - start)
    print(f"SMC², {length} x 1,000 x 256: {seconds[0]:.1f} s, or {seconds[1]:.1f} s on two workers")
    return round(seconds[0] / seconds[1], 2)


def exactness(quick):
    """The worst differences from Kalman's filter and smoother, and from quadrature."""
    logging.disable(logging.WARNING)
    errors = np.max([_nile_errors(gaps) for gaps in ([], [*range(20, 40), *range(60, 80)])], axis=0)
    names = "log_likelihood", "filter_mean", "filter_sd", "smoother_mean", "smoother_sd"
    misses, stated = [], []
    for seed in range(2 if quick else 10):
        values, study = _series(100, seed)
        evidence = SMC2().run(study).results["evidence"]
        misses.append(evidence.log_evidence - _quadrature(values, study))
        stated.append(evidence.error)
    print(
        f"\nLog evidence minus quadrature: {np.round(misses, 2)}\nIts error: {np.round(stated, 2)}"
    )
    return {
        **{f"nile_{name}_error": round(each, 4) for name, each in zip(names, errors, strict=True)},
        "log_evidence_error": round(np.abs(misses).max(), 3),
    }


def _nile_errors(gaps):
    flow = nile.load().data["volume"].to_numpy(float, copy=True)
    flow[gaps] = np.nan
    ranges = {"memory": (0, 1), "noise": (1, 100), "error": (10, 300)}
    model = Autoregression(np.arange(1871, 1971), ranges, 1000, 300)
    exact, study = model.kalman(flow, **RIVER), Study(model, observed(flow, model.times))
    filtering = ParticleFilter(RIVER, repeats=100).run(study).results["filtering"]
    paths = ParticleSmoother(RIVER, filters=1000).run(study).results["paths"]
    errors = [abs(filtering.log_likelihood - exact.llf)]
    for found, mean, variance in [
        (filtering, exact.filtered_state[0], exact.filtered_state_cov[0, 0]),
        (paths, exact.smoothed_state[0], exact.smoothed_state_cov[0, 0]),
    ]:
        errors.append(np.abs((found.mean["x"].values - mean) / variance**0.5).max())
        errors.append(np.abs(found.sd["x"].values / variance**0.5 - 1).max())
    return errors
