"""Sequential design: the runs that will best show which inputs match."""

import numpy as np
import xarray as xr
from attrs import evolve
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from discframe.analysis.classification import Classification, between, entropy, fantasies, tally
from discframe.core.arrays import Array, Index, divide, group_rows, new_rows
from discframe.core.designs import representative
from discframe.core.emulator import FittedEmulator
from discframe.core.errors import InputError, require_count
from discframe.core.implausibility import Misfit
from discframe.core.region import Region
from discframe.core.sampling import REJECTION_VOLUME
from discframe.core.seeds import generator
from discframe.core.space import Points
from discframe.core.wave import Wave

MOST_CHOSEN = 100
"""Past this many, the rest of a batch fills the region evenly."""

_POOL = 4000
_POINTS = 400
_CANDIDATES = 300
_SHORTLIST = 12
_FANTASIES = 32
_MOST_TARGETS = 16
_MISTRUST = 0.01  # the share of a result's variance that is treated as noise
_NEGLIGIBLE = 1e-9  # nats

NOT_JOINT = (
    "An entropy design judges targets one by one, so it cannot serve a multivariate match, or one "
    "on a field's summaries. Use the space-filling design."
)


def entropy_design(
    region: Region,
    count: int,
    seed: int = 0,
    *,
    avoid: Points | None = None,
    noise: ArrayLike | None = None,
    replicates: int = 1,
) -> xr.Dataset:
    """The inputs to run next, along ``point``, so as to learn most about which inputs match.

    With p(x) the chance, by the latest wave's emulators, that the simulator's own output at x
    would be ruled out, each input in turn minimises the expectation of::

        the mean over the region of  -p log p - (1 - p) log(1 - p)

    after it and those before it have been run. Where there is no emulator, or it is already
    certain, the inputs fill the region evenly instead.

    Args:
        region: Where to look. Its latest wave gives the emulators, targets and discrepancy.
        count: How many inputs. There are fewer only if integer inputs leave no more to try.
        seed: Seeds the candidates, and the guesses at their results.
        avoid: Inputs already run, besides those that the emulators learnt from.
        noise: The known variance of a new run's error, for all targets or for each. By default,
            that of the nearest run. A stochastic simulator's scatter is added to it.
        replicates: How many runs will be made at each input.
    """
    require_count("The number of inputs", count, most=10**4)
    require_count("replicates", replicates)
    space = region.space
    wave = region.waves[-1] if region.waves else None
    if not (wave and region.volume and isinstance(fitted := wave.predictor, FittedEmulator)):
        return region.propose(count, seed, avoid=avoid)
    if wave.multivariate:
        raise InputError(NOT_JOINT)
    known = None if noise is None else _checked(noise, len(wave.outputs))
    made = np.vstack([fitted.runs.input_array, fitted.failed_inputs.reshape(-1, len(space))])
    made = made if avoid is None else group_rows(np.vstack([made, space.array(avoid)]))[0]

    rng = generator(seed, "entropy")
    cheap = region.volume >= REJECTION_VOLUME
    pool = space.array(region.sample(_POOL, seed)) if cheap else rng.permutation(region.witnesses)
    # Emulators say nothing of whether a run will fail, so where it may gets its even share.
    failing = wave.absent(pool).sum(axis=1) >= wave.nth
    doubtful = new_rows(pool[failing], made)
    unit = space.to_unit(doubtful)
    chosen = doubtful[representative(unit, rng.binomial(count, failing.mean()), unit[:0])]
    if wanted := min(count - len(chosen), MOST_CHOSEN):
        best = _most_telling(wave, pool[~failing], made, wanted, known, replicates, rng)
        chosen = np.vstack([best, chosen])
    if left := count - len(chosen):
        even = region.propose(left, seed, avoid=np.vstack([made, chosen]))
        chosen = np.vstack([chosen, new_rows(space.array(even), np.vstack([made, chosen]))])
    return space.dataset(chosen)


def match_chance(wave: Wave, inputs: Array) -> Array:
    """The chance that ``wave`` would keep the simulator's own outputs at each of ``inputs``."""
    return np.asarray(_misses(wave, between(*_limits(wave, inputs))).sum(axis=0).clip(0, 1))


def _misses(wave: Wave, passes: Array) -> Array:
    """The chance of each number of misses that the wave forgives, (numbers, points)."""
    return tally(passes, np.eye(wave.nth, 1) * np.ones(passes.shape[1]))


def _limits(wave: Wave, inputs: Array) -> Array:
    """The outputs that just pass, in emulator sds from the mean: (2, targets, points)."""
    reality, targets = wave.reality(inputs), wave.observations
    miss, tolerance, sd = Misfit.of(reality, targets)
    reach = wave.cutoff * tolerance
    gaps = np.array([targets.lower - reach, targets.upper + reach]) - reality.means
    # An output that is known, and exactly on a limit, passes.
    gaps = np.where(gaps == 0, np.array([-1e-300, 1e-300])[:, None, None], gaps)
    return np.where(np.isinf(miss), np.inf, divide(gaps, sd)).transpose(0, 2, 1)


def _checked(noise: ArrayLike, targets: int) -> Array:
    variances = np.asarray(noise, float)
    if variances.shape not in ((), (1,), (targets,)) or not np.all(
        np.isfinite(variances) & (variances >= 0)
    ):
        raise InputError(
            f"noise must be a finite variance, or one for each of the {targets} targets, "
            f"not {noise!r}."
        )
    return np.broadcast_to(variances, targets)


def _most_telling(
    wave: Wave,
    pool: Array,
    made: Array,
    count: int,
    noise: Array | None,
    replicates: int,
    rng: np.random.Generator,
) -> Array:
    """Up to ``count`` of the uniform points in ``pool``, while there is anything to learn."""
    if len(pool) < 2:
        return pool[:0]
    # A candidate that was also a reference point would be credited with settling itself.
    halves = np.array_split(pool, 2)
    points, weights = _by_entropy(wave, halves[0], _POINTS, rng)
    candidates = new_rows(_by_entropy(wave, halves[1], _CANDIDATES, rng)[0], made)
    if not (len(points) and len(candidates)):
        return pool[:0]
    beliefs = classification(wave, points, weights, candidates, noise, replicates)
    # Taken at its word, a smooth emulator would pair runs up to measure slopes.
    beliefs = evolve(beliefs, among=beliefs.among * (1 + _MISTRUST * np.eye(len(candidates))))
    chosen: list[int] = []
    while len(chosen) < min(count, len(candidates)):
        ranked = np.argsort(-beliefs.promise(), kind="stable")
        shortlist: Index = ranked[~np.isin(ranked, chosen)][:_SHORTLIST]
        results = fantasies(len(beliefs.means), _FANTASIES, rng)
        gains = beliefs.gains(shortlist, results)
        if not gains.max() > _NEGLIGIBLE:
            break
        chosen.append(int(shortlist[gains.argmax()]))
        beliefs = beliefs.after(chosen[-1], results)
    return candidates[chosen]


def _by_entropy(
    wave: Wave, inputs: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """About ``count`` inputs, favouring those in doubt, and weights that undo the favour."""
    doubt = entropy(match_chance(wave, inputs))
    chance = divide(count * doubt, doubt.sum()).clip(0, 1)
    taken = rng.random(len(inputs)) < chance
    return inputs[taken], 1 / (chance[taken] * len(inputs))


def classification(
    wave: Wave,
    points: Array,
    weights: Array,
    candidates: Array,
    noise: Array | None = None,
    replicates: int = 1,
) -> Classification:
    """A wave's beliefs about ``points``, and how runs at ``candidates`` bear on them.

    Only the targets most in doubt are learnt about. Others keep their present chances.
    """
    fitted = wave.predictor
    assert isinstance(fitted, FittedEmulator)
    lower, upper = _limits(wave, points)
    passes = between(lower, upper)
    order = np.argsort(-(1 - passes) @ weights, kind="stable")
    learnt, fixed = order[:_MOST_TARGETS], order[_MOST_TARGETS:]
    here, there = fitted.space.to_unit(candidates), fitted.space.to_unit(points)
    if noise is None:
        nearest = KDTree(fitted.space.to_unit(fitted.runs.input_array)).query(here)[1]
        noise = np.nan_to_num(fitted.noise[nearest][:, fitted.layout.locate(wave.outputs)])
    noise = np.broadcast_to(noise, (len(here), len(order)))
    cross, among = [], []
    for target, surface in zip(learnt, fitted.surfaces(wave.outputs.take(learnt)), strict=True):
        scatter = (surface.scatter(here) + noise[:, target]) / replicates
        results = surface.covariance(here, here) + np.diag(scatter)
        sds, spread = np.sqrt(results.diagonal().clip(0)), surface.predict(there)[1].clip(0)
        cross.append(_standardised(surface.covariance(here, there), sds, np.sqrt(spread)))
        among.append(_standardised(results, sds, sds))
    return Classification(
        lower[learnt],
        upper[learnt],
        _misses(wave, passes[fixed]),
        weights,
        np.array(cross),
        np.array(among),
        np.zeros((len(learnt), _FANTASIES, len(points))),
        np.ones((len(learnt), len(points))),
    )


def _standardised(covariance: Array, rows: Array, columns: Array) -> Array:
    scale = np.outer(rows, columns)
    return divide(covariance * (scale > 0), scale).clip(-1, 1)
