"""Filtering at given inputs."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
import xarray as xr
from attrs import evolve, field, frozen
from scipy.special import logsumexp

from discframe.core.arrays import Array, Mask, divide
from discframe.core.errors import InputError, count, one_of
from discframe.core.progress import progress
from discframe.core.seeds import derive_seed
from discframe.core.space import Points
from discframe.statespace.filter import MOST_PARTICLES, Filter, Proposal, Weights, row_dots
from discframe.statespace.model import State, on_host
from discframe.statespace.noise import Values
from discframe.statespace.passes import Passes, Tick, blocks_of
from discframe.study.analysis import Analysis
from discframe.study.record import Study

_FEW = 10  # effective particles
_WAITING = 2**15


@frozen(eq=False, repr=False)
class Filtering:
    """What some independent filters found at each time, up to the last observation.

    Attributes:
        inputs: The value of each input.
        times: The times.
        states: The names of the state's parts.
        cumulative: The log likelihood so far, (repeats, times).
        sizes: The effective number of particles before resampling, (repeats, times).
        moments: The state's mean and sd given the observations so far, (2, states, times).
        warning: Any reason to doubt the filters, with advice.
    """

    inputs: Mapping[str, float]
    times: xr.DataArray
    states: tuple[str, ...]
    cumulative: Array
    sizes: Array
    moments: Array
    warning: str = ""

    @property
    def log_likelihoods(self) -> Array:
        """Each filter's estimate. Its exponential is unbiased."""
        return self.cumulative[:, -1]

    @property
    def log_likelihood(self) -> float:
        """The log of the filters' mean likelihood."""
        return float(self._pooled[-1])

    @property
    def _pooled(self) -> Array:
        return np.asarray(logsumexp(self.cumulative, axis=0) - np.log(len(self.cumulative)))

    def _labelled(self, variables: dict[str, Array]) -> xr.Dataset:
        dim = self.times.dims[0]
        return xr.Dataset(
            {name: (dim, each) for name, each in variables.items()}, {dim: self.times}
        )

    @property
    def mean(self) -> xr.Dataset:
        """The filtered mean of each part of the state."""
        return self._labelled(dict(zip(self.states, self.moments[0], strict=True)))

    @property
    def sd(self) -> xr.Dataset:
        """Its sd."""
        return self._labelled(dict(zip(self.states, self.moments[1], strict=True)))

    def to_dataset(self) -> xr.Dataset:
        """By time: the states along ``moment``, the ``ess``, and the ``log_likelihood`` terms."""
        with np.errstate(invalid="ignore"):
            terms = np.diff(self._pooled, prepend=0)
        steps = self._labelled({"ess": self.sizes.mean(axis=0), "log_likelihood": terms})
        states = xr.concat([self.mean, self.sd], xr.DataArray(["mean", "sd"], dims="moment"))
        return states.merge(steps, compat="override")

    def __repr__(self) -> str:
        return (
            f"<Filtering of {len(self.times):,} times: log likelihood {self.log_likelihood:.6g}, "
            f"least ESS {self.sizes.mean(axis=0).min():.0f}>"
        )


@frozen(eq=False, repr=False)
class ParticleFilter(Analysis):
    """Follows a state-space model's state through the observations, at one point of its inputs.

    The study gains ``results["filtering"]``, a :class:`Filtering`. If every particle loses its
    weight, the ``CollapseError`` names the observation, and its ``study`` has that result too.

    Args:
        inputs: The point.
        particles: How many each filter has.
        proposal: ``"bootstrap"`` draws from the model. ``"bridge"`` steers an SDE towards each
            observation, which suits precise ones.
        repeats: How many independent filters to run; their spread is the Monte Carlo error.
    """

    inputs: Points
    particles: int = field(default=1000, kw_only=True, validator=count(2, 10**7))
    proposal: Proposal = field(
        default="bootstrap", kw_only=True, validator=one_of("bootstrap", "bridge")
    )
    repeats: int = field(default=1, kw_only=True, validator=count(1, 10**5))

    takes_discrepancy = False

    def check(self, study: Study) -> None:
        """Refuse a study that has no state-space model, and anything but one point."""
        steps = Filter.of(study, self.proposal).schedule.steps
        if len(given_points(study, self.inputs)) != 1:
            raise InputError("A ParticleFilter takes one value of each input.")
        if self.repeats * steps > MOST_PARTICLES:
            raise InputError(f"The repeats times the times may not pass {MOST_PARTICLES:,}.")

    def apply(self, study: Study) -> Study:
        """Give the study its filtering."""
        filter_, point = Filter.of(study, self.proposal), given_points(study, self.inputs)
        model, steps = filter_.model, filter_.schedule.steps
        blocks = blocks_of(self.repeats, self.particles, model.block)
        with progress("Filtering", self.repeats * steps, "step") as bar:
            found = Passes(study.runner.unkept(), bar.update).run(
                partial(_recorded, filter_, self.particles),
                lambda rows: {"points": point.repeat(rows.stop - rows.start, axis=0)},
                blocks,
                (self.particles, steps),
                derive_seed(study.seed, "filter"),
            )
        cumulative, sizes, *moments = np.concatenate([record for _, record in found], axis=2).mT
        times = xr.DataArray(model.labels[:steps], dims=model.dim)
        alive = np.isfinite(cumulative)
        inputs = dict(zip(study.space, point[0].tolist(), strict=True))
        result = Filtering(
            inputs, times, found[0][0], cumulative, sizes * alive, _pooled(moments, alive)
        )
        if not alive[:, -1].any():
            with study.replace(results={**study.results, "filtering": result}).kept_on_error():
                raise filter_.collapse(int(alive.any(axis=0).argmin()))
        return self._noted(study, filter_, result)

    def _noted(self, study: Study, filter_: Filter, result: Filtering) -> Study:
        sizes, level = result.sizes.mean(axis=0), logging.INFO
        finding = f"The log likelihood is {result.log_likelihood:.6g}"
        if self.repeats > 1 and np.isfinite(result.log_likelihoods).all():
            finding += f"; one filter's has an sd of {result.log_likelihoods.std(ddof=1):.2g}"
        if sizes.min() < min(_FEW, self.particles / 10):
            warning = (
                f"At {filter_.schedule.describe(int(sizes.argmin()))}, the particles are worth "
                f"only {sizes.min():.1f}: check that value, or use more of them or a bridge."
            )
            result, level = evolve(result, warning=warning), logging.WARNING
        return study.noting(f"{finding}. {result.warning}".strip(), level=level, filtering=result)


def given_points(study: Study, points: Points) -> Array:
    """Checked inputs (points, inputs) at which to filter."""
    if not len(inputs := study.space.array(points)) or not study.space.allows(inputs).all():
        raise InputError("The inputs at which to filter must lie within their ranges.")
    return inputs


def _recorded(
    filter_: Filter, particles: int, seed: int, tick: Tick, points: Array
) -> tuple[tuple[str, ...], Array]:
    """The states' names, and what :func:`_summaries` gives for every time."""
    steps, waiting, done = filter_.schedule.steps, list[tuple[State, Weights]](), []

    def summarise() -> None:
        done.append(_summaries(waiting))
        tick(len(waiting) * len(points))
        waiting.clear()

    def watch(state: State, weights: Weights, _: object) -> None:
        # Several steps are summarised at once, since a call costs more than a small filter's sums.
        if len(waiting) * weights.shares.size >= _WAITING:
            summarise()
        waiting.append((state, weights))

    noise = filter_.model.noise((len(points), particles), seed)
    swarm = filter_.advance(filter_.empty(*noise.shape), points, steps, noise, watch)
    summarise()
    return tuple(swarm.state), np.hstack(done)


@np.errstate(all="ignore")
def _summaries(steps: list[tuple[State, Weights]]) -> Array:
    """The log likelihood, the ESS, then each state's mean and variance: (these, steps, filters)."""
    weights = Weights(*map(_stacked, zip(*(each for _, each in steps), strict=True)))
    found = [weights.log_means(), weights.sizes]
    for name in steps[0][0]:
        values = _stacked([state[name] for state, _ in steps]).astype(float, copy=False)
        if not np.isfinite(row_dots(values, values)).all():  # some have failed
            values[(weights.shares == 0) | np.isnan(values)] = 0
        mean = row_dots(weights.shares, values) / weights.totals
        values -= mean[..., None]
        found += [mean, row_dots(weights.shares, values * values) / weights.totals]
    return on_host(np.stack(found))


def _stacked(arrays: Sequence[Values]) -> Values:
    """As ``numpy.stack``, at a third of its cost for many small arrays."""
    return np.concatenate(arrays).reshape(len(arrays), *arrays[0].shape)


def _pooled(moments: list[Array], alive: Mask) -> Array:
    """The means and sds over the filters that are alive, (2, states, times)."""

    def average(values: Array) -> Array:
        shares = divide(np.where(alive, values, 0).sum(axis=1), alive.sum(axis=0))
        return np.where(alive.any(axis=0), shares, np.nan)

    means, variances = np.array(moments[0::2]), np.array(moments[1::2])
    mean = average(means)
    return np.array([mean, np.sqrt(average(variances + (means - mean[:, None]) ** 2))])
