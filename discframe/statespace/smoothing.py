"""Smoothing and forecasting, at given inputs or over a posterior."""

import logging
from functools import partial

import numpy as np
import xarray as xr
from attrs import evolve, field, frozen
from scipy.special import softmax

from discframe.core.arrays import Array, Index, group_rows, split_rows
from discframe.core.errors import InputError, count, one_of
from discframe.core.forecast import PooledForecast
from discframe.core.moments import Moments
from discframe.core.progress import progress
from discframe.core.seeds import derive_seed, generator
from discframe.core.space import Points
from discframe.core.weights import effective_size, resample
from discframe.statespace.filter import Filter, Proposal
from discframe.statespace.filtering import given_points
from discframe.statespace.passes import Passes, blocks_of
from discframe.statespace.paths import Paths
from discframe.statespace.tracing import PATHS_EACH, Traced, traced
from discframe.study.analysis import Analysis
from discframe.study.record import Study

MOST_HELD = 5 * 10**8
"""The most values in one filter's history, or in all the paths."""

_HELD = 2**25  # values of history in one block
_PILOT_PAIRS = 12
_MOST_NOISE = 2  # the variance of a log likelihood, above which the particles grow
_GROWTH = 4


@frozen(eq=False, repr=False)
class ParticleSmoother(Analysis):
    """Draws paths of the state given all the observations, and forecasts any later times.

    Traced far enough back, one filter's particles all have the same ancestor. So many filters run,
    at least two at each point, and those at one point count in proportion to their likelihoods.

    The study gains ``results["paths"]``, which are :class:`Paths`, and a ``forecast`` of the
    outputs at the model's times after the last observation.

    Args:
        inputs: One point, or several that are equally likely. By default, the study's posterior.
        filters: How many to run. There are four times as many paths.
        particles: How many each starts with. They grow fourfold while the filters disagree.
        most_particles: The most to which they may grow.
        proposal: As for a :class:`ParticleFilter`.
    """

    inputs: Points | None = None
    filters: int = field(default=250, kw_only=True, validator=count(2, 10**6))
    particles: int = field(default=256, kw_only=True, validator=count(2, 10**7))
    most_particles: int = field(default=4096, kw_only=True, validator=count(2, 10**7))
    proposal: Proposal = field(
        default="bootstrap", kw_only=True, validator=one_of("bootstrap", "bridge")
    )

    takes_discrepancy = False

    def check(self, study: Study) -> None:
        """Refuse a study that has no state-space model, and paths that would not fit in memory."""
        values = _values_each(Filter.of(study, self.proposal))
        if self.inputs is not None:
            given_points(study, self.inputs)
        if (held := values * max(self.particles, PATHS_EACH * self.filters)) > MOST_HELD:
            raise InputError(
                f"These paths need {held:,} values at once, and the limit is {MOST_HELD:,}. "
                "Use fewer particles or filters."
            )

    def _points(self, study: Study, pairs: int) -> Array:
        """The inputs of each filter, twice over."""
        if self.inputs is not None:
            given = given_points(study, self.inputs)
            points = given.take(np.arange(pairs) * len(given) // pairs, axis=0)
        elif study.posterior is not None:
            points = study.space.array(study.posterior.sample(pairs, study.seed))
        else:
            raise InputError("A smoother needs inputs, or a posterior from SMC2 or PMMH.")
        return points.repeat(2, axis=0)

    def apply(self, study: Study) -> Study:
        """Give the study its paths, and any forecast."""
        filter_, points = Filter.of(study, self.proposal), self._points(study, self.filters // 2)
        particles, trial = self.particles, self._points(study, _PILOT_PAIRS)
        most = min(self.most_particles, MOST_HELD // _values_each(filter_))
        while particles < most and _noise(_run(study, filter_, trial, particles)) > _MOST_NOISE:
            particles = min(_GROWTH * particles, most)
        found = _run(study, filter_, points, particles)
        if not np.isfinite(fits := found.cumulative[:, -1]).any():
            raise filter_.collapse(int(np.isfinite(found.cumulative).any(axis=0).argmin()))
        weights, rng = _weights(points, fits), generator(study.seed, "paths")
        rows = resample(weights.repeat(PATHS_EACH), PATHS_EACH * len(points), rng)
        inputs = points[rows // PATHS_EACH]
        draws = _labelled(filter_, found.paths, rows)
        paths = Paths(draws, study.space.dataset(inputs, "path"), round(effective_size(weights)))
        finding = (
            f"{len(rows):,} paths were drawn from {len(points)} filters of {particles:,} "
            f"particles, which are worth {paths.filters}."
        )
        if doubtful := _noise(found) > 2 * _MOST_NOISE:
            warning = "The filters disagree, so the bands may be too narrow: raise most_particles."
            paths, finding = evolve(paths, warning=warning), f"{finding} {warning}"
        study = study.noting(
            finding, level=logging.WARNING if doubtful else logging.INFO, paths=paths
        )
        return _forecasting(study, filter_, inputs, found, rows)


def _values_each(filter_: Filter) -> int:
    """In one particle's history."""
    return len(filter_.schedule.instants) * (len(filter_.model.trial()[0]) + 1)


def _run(study: Study, filter_: Filter, points: Array, particles: int) -> Traced:
    steps = len(filter_.schedule.instants)
    block = min(filter_.model.block, max(_HELD // _values_each(filter_), 1))
    with progress("Smoothing", len(points) * steps, "step") as bar:
        found = Passes(study.runner.unkept(), bar.update).run(
            partial(traced, filter_, particles),
            lambda rows: {"points": points[rows]},
            blocks_of(len(points), particles, block),
            (particles, steps),
            derive_seed(study.seed, "smoother", len(points), particles),
        )
    return Traced.joined(found)


def _noise(found: Traced) -> float:
    """The variance of a log likelihood, from the median difference within the pairs."""
    with np.errstate(invalid="ignore"):
        differences = np.abs(found.cumulative[0::2, -1] - found.cumulative[1::2, -1])
    return float(np.median(np.nan_to_num(differences, nan=1e9, posinf=1e9)) / 0.954) ** 2


def _weights(points: Array, fits: Array) -> Array:
    """Each point keeps its share, and its filters divide that by their likelihoods."""
    weights = np.zeros(len(points))
    for rows in split_rows(group_rows(points)[1]):
        if np.isfinite(fits[rows]).any():
            weights[rows] = len(rows) * softmax(fits[rows])
    return weights


def _labelled(filter_: Filter, paths: dict[str, Array], rows: Index) -> xr.Dataset:
    dims, labels = ("path", filter_.model.dim), filter_.model.labels
    variables = {name: (dims, each.reshape(-1, len(labels))[rows]) for name, each in paths.items()}
    return xr.Dataset(variables, {dims[1]: labels})


def _forecasting(study: Study, filter_: Filter, inputs: Array, found: Traced, rows: Index) -> Study:
    """With the mixture over the paths of the outputs after the last observation, if any."""
    layout, times = filter_.schedule.layout, len(filter_.schedule.instants)
    if not (ahead := times - filter_.schedule.steps):
        return study
    centres, sds = (
        np.hstack([each[name].reshape(-1, ahead)[rows] for name in layout.grid.cells], dtype=float)
        for each in (found.centres, found.sds)
    )
    later = Moments.exact(layout.take(layout.cells % times >= times - ahead), centres).plus(0, sds)
    dataset = study.space.dataset(inputs)
    forecast = PooledForecast.pool(dataset, np.ones(len(inputs)), later, later, later)
    finding = f"The forecast carries them on through {ahead} more times."
    return study.replace(forecast=forecast).noting(finding)
