"""Smoothing and forecasting, at given inputs or over a posterior."""

import logging
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr
from attrs import field, frozen

from discframe.core.arrays import Array
from discframe.core.errors import InputError, count, one_of
from discframe.core.forecast import PooledForecast
from discframe.core.moments import Moments
from discframe.core.progress import progress
from discframe.core.seeds import derive_seed
from discframe.core.space import Points
from discframe.statespace.filter import Filter, Proposal, Weights, systematic
from discframe.statespace.filtering import given_points
from discframe.statespace.measuring import mean_and_sd
from discframe.statespace.model import State, on_host
from discframe.statespace.noise import Values
from discframe.statespace.passes import Passes, Tick, blocks_of
from discframe.statespace.paths import Paths
from discframe.study.analysis import Analysis
from discframe.study.record import Study

MOST_HELD = 5 * 10**8
"""The most values in one filter's history, or in all the paths."""

_HELD = 2**25  # values of history in one block
_PATHS_EACH = 4
_NOISY = 9  # the variance of the log likelihood


@frozen(eq=False)
class ParticleSmoother(Analysis):
    """Draws paths of the state given all the observations, and forecasts any later times.

    Traced far enough back, one filter's particles all have the same ancestor. So many filters run,
    and each gives four paths. The study gains ``results["paths"]``, which are :class:`Paths`, and a
    ``forecast`` of the outputs at the model's times after the last observation.

    Args:
        inputs: One point, or several that are equally likely. By default, the study's posterior.
        filters: How many to run.
        particles: How many each has.
        proposal: As for a :class:`ParticleFilter`.
    """

    inputs: Points | None = None
    filters: int = field(default=250, kw_only=True, validator=count(2, 10**6))
    particles: int = field(default=500, kw_only=True, validator=count(2, 10**7))
    proposal: Proposal = field(
        default="bootstrap", kw_only=True, validator=one_of("bootstrap", "bridge")
    )

    def check(self, study: Study) -> None:
        """Refuse a study that has no state-space model, and paths that would not fit in memory."""
        values = _values_each(Filter.of(study, self.proposal))
        if self.inputs is not None:
            given_points(study, self.inputs)
        if (held := values * max(self.particles, _PATHS_EACH * self.filters)) > MOST_HELD:
            raise InputError(
                f"These paths need {held:,} values at once, and the limit is {MOST_HELD:,}. "
                "Use fewer particles or filters."
            )

    def _points(self, study: Study) -> Array:
        if self.inputs is not None:
            points = given_points(study, self.inputs)
            return points.take(np.arange(self.filters) * len(points) // self.filters, axis=0)
        if study.posterior is None:
            raise InputError("A smoother needs inputs, or a posterior from SMC2 or PMMH.")
        return study.space.array(study.posterior.sample(self.filters, study.seed))

    def apply(self, study: Study) -> Study:
        """Give the study its paths, and any forecast."""
        filter_, points = Filter.of(study, self.proposal), self._points(study)
        model, schedule, steps = filter_.model, filter_.schedule, len(filter_.schedule.instants)
        most = min(model.block, max(_HELD // _values_each(filter_), 1))
        with progress("Smoothing", self.filters * steps, "step") as bar:
            found = Passes(study.runner.unkept(), bar.update).run(
                partial(_traced, filter_, self.particles),
                lambda rows: {"points": points[rows]},
                blocks_of(self.filters, self.particles, most),
                (self.particles, steps),
                derive_seed(study.seed, "smoother"),
            )
        cumulative = np.vstack([each.cumulative for each in found])
        if not (alive := np.isfinite(cumulative[:, -1])).any():
            raise filter_.collapse(int(np.isfinite(cumulative).any(axis=0).argmin()))

        def joined(parts: list[dict[str, Array]]) -> xr.Dataset:
            arrays = {name: np.vstack([each[name] for each in parts])[alive] for name in parts[0]}
            return xr.Dataset(
                {
                    name: (("path", model.dim), each.reshape(-1, steps))
                    for name, each in arrays.items()
                },
                {model.dim: model.labels},
            )

        inputs = points[alive].repeat(_PATHS_EACH, axis=0)
        draws, sds = joined([each.means for each in found]), joined([each.sds for each in found])
        paths = Paths(draws, study.space.dataset(inputs, "path"), int(alive.sum()))
        study = self._noted(study, paths, cumulative[alive, -1])
        if steps == schedule.steps:
            return study
        layout = schedule.layout
        later = np.flatnonzero(layout.cells % steps >= schedule.steps)
        outputs = Moments.exact(layout, layout.flatten(draws, "path"))
        outputs = outputs.plus(0, layout.flatten(sds, "path")).take(later)
        forecast = PooledForecast.pool(
            study.space.dataset(inputs), np.ones(len(inputs)), outputs, outputs, outputs
        )
        finding = f"The forecast carries them on through {steps - schedule.steps} more times."
        return study.replace(forecast=forecast).noting(finding)

    def _noted(self, study: Study, paths: Paths, fits: Array) -> Study:
        finding, level = f"{paths.draws.sizes['path']:,} paths were drawn.", logging.INFO
        if lost := self.filters - paths.filters:
            finding += (
                f" {lost} of the {self.filters} filters lost all their weight, and gave none."
            )
        # A posterior's own spread adds half a unit for each input.
        if lost > self.filters / 20 or fits.var() > _NOISY + len(study.space):
            finding += " The filters disagree, so the paths may be biased: use more particles."
            level = logging.WARNING
        return study.noting(finding, level=level, paths=paths)


def _values_each(filter_: Filter) -> int:
    """In one particle's history."""
    return len(filter_.schedule.instants) * (len(filter_.model.trial()[0]) + 1)


class _Traced(NamedTuple):
    """Some filters' paths, (filters, paths, times), and their log likelihoods (filters, times)."""

    means: dict[str, Array]
    sds: dict[str, Array]
    cumulative: Array


@np.errstate(all="ignore")
def _traced(filter_: Filter, particles: int, seed: int, tick: Tick, points: Array) -> _Traced:
    model, times = filter_.model, filter_.schedule.instants
    history, cumulative = list[tuple[State, Values | None]](), []

    def watch(state: State, weights: Weights, ancestors: Values | None) -> None:
        history.append((state, ancestors))
        cumulative.append(weights.log_means())
        tick(len(points))

    noise, inputs = model.noise((len(points), particles), seed), model.inputs_for(points)
    swarm = filter_.advance(filter_.empty(*noise.shape), points, len(times), noise, watch)
    shares = np.nan_to_num(Weights.of(swarm.log_weights).shares, nan=1)
    chosen, means, sds = systematic(shares, _PATHS_EACH, noise), list[State](), list[State]()
    for time in reversed(times):
        state, ancestors = history.pop()
        chosen = chosen if ancestors is None else ancestors.take(chosen)
        state = {name: each.take(chosen) for name, each in state.items()}
        outputs = {
            name: mean_and_sd(each) for name, each in model.observe(state, time, inputs).items()
        }
        mean, sd = ({name: each[part] for name, each in outputs.items()} for part in (0, 1))
        means.append(model.filled({**state, **mean}, chosen.shape))
        sds.append(model.filled(sd, chosen.shape))

    def forwards(steps: list[State]) -> dict[str, Array]:
        return {
            name: on_host(np.stack([each[name] for each in reversed(steps)], axis=-1))
            for name in steps[0]
        }

    return _Traced(forwards(means), forwards(sds), on_host(np.stack(cumulative, axis=1)))
