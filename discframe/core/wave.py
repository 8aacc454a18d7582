"""One wave of a history match, and the cut that it makes."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal

import numpy as np
import xarray as xr
from attrs import evolve, field, frozen

from discframe.core.arrays import WORKING_VALUES, Array, Index, Mask, chunks, divide
from discframe.core.dependence import Dependence
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import InputError, count, counted, one_of, positive
from discframe.core.implausibility import GUARD, Misfit, multivariate, multivariate_cutoff
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.predictor import Predictor
from discframe.core.runs import Runs
from discframe.core.space import Points

Rule = Literal["guarded", "standard"]

MOST_JOINT_TARGETS = 500


@frozen(eq=False, repr=False, slots=False)
class Wave:
    """Rules out the inputs whose outputs cannot be reconciled with the observations.

    The implausibility of an output is (7.2), and that of an input is the largest, (7.3)::

        I(x) = |E f(x) + E eps - z| / sqrt(Var f(x) + Var eps + Var e)

    Args:
        predictor: Gives the moments of f(x).
        observations: Gives z and Var e.
        discrepancy: Gives the moments of eps.
        cutoff: The greatest implausibility kept.
        rule: ``"standard"`` cuts on I(x). ``"guarded"`` cuts only if the simulator's own output
            would fail even with the emulator three sds out, and so keeps all that I(x) keeps.
        nth: Judge an input by its nth-largest implausibility, forgiving the larger ones.
        multivariate: Judge it instead by all its misses together, with their correlations.
    """

    predictor: Predictor
    observations: Observations
    discrepancy: Discrepancy
    cutoff: float = field(default=3.0, validator=positive)
    rule: Rule = field(default="guarded", validator=one_of("guarded", "standard"))
    nth: int = field(default=1, validator=count())
    multivariate: bool = False

    def __attrs_post_init__(self) -> None:
        check_measure(len(self.observations), self.nth, self.multivariate)

    def __repr__(self) -> str:
        targets = counted(len(self.observations), "target")
        return f"<Wave: {targets}, {self.rule} cut at {self.cutoff:.3g}>"

    @cached_property
    def outputs(self) -> Layout:
        """The predictor's output for each target."""
        return self.predictor.layout.take(self.observations.locate(self.predictor.layout))

    @cached_property
    def dependence(self) -> Dependence:
        """Which of the predictor's outputs each target depends on."""
        return Dependence(self.for_targets(self.discrepancy), self.outputs)

    @property
    def needed(self) -> Layout:
        """The outputs to predict: :attr:`outputs`, then any that the discrepancy mixes in."""
        return self.dependence.needed

    def as_seen(self, runs: Runs) -> Runs:
        """A study's runs with the predictor's outputs, which for most waves they have already."""
        return runs

    def for_targets(self, discrepancy: Discrepancy) -> Discrepancy:
        """A study's discrepancy as one of the predictor's outputs, likewise."""
        return discrepancy

    def given(self, observations: Observations) -> "Wave":
        """This wave, once a study has these observations. Most stand, whatever else is seen."""
        return self

    def implausibility(self, points: Points) -> xr.Dataset:
        """(7.2) for each observation at each point."""
        inputs = self.predictor.space.array(points)
        return self.observations.layout.dataset(self.misfit(inputs).implausibility, "point")

    def multivariate_implausibility(self, points: Points) -> xr.DataArray:
        """D' V^-1 d at each point, for the misses d and their whole covariance V.

        At the right input it is chi-square, with a degree of freedom for each observed value.
        """
        inputs = self.predictor.space.array(points)
        return xr.DataArray(
            multivariate(self.reality(inputs), self.observations) ** 2, dims="point"
        )

    def misfit(self, inputs: Array, prediction: Moments | None = None) -> Misfit:
        """The parts of (7.2) at ``inputs`` (points, inputs), or for another prediction there."""
        return Misfit.of(self.reality(inputs, prediction), self.observations)

    def misfit_of(self, runs: Runs) -> Misfit:
        """The same for some runs' own outputs, which needs no emulator."""
        return Misfit.of(self.reality_of(runs), self.observations)

    def reality(self, inputs: Array, prediction: Moments | None = None) -> Moments:
        """The moments of reality for each target; ``prediction`` is of :attr:`needed`."""
        prediction = prediction or self.predictor.predict_array(inputs, self.needed)
        columns = self.predictor.space.columns(inputs)
        reality = self.dependence.discrepancy.apply(columns, prediction)
        targets = len(self.outputs)
        return reality.take(np.arange(targets)) if len(reality.layout) > targets else reality

    def reality_of(self, runs: Runs) -> Moments:
        """The same for some runs' own outputs."""
        values = self.as_seen(runs).select(self.needed).output_array
        return self.reality(runs.input_array, Moments.exact(self.needed, values))

    def absent(self, inputs: Array, *, surely: bool = False) -> Mask:
        """Where an output that a target needs may well, or ``surely``, not exist."""
        return self.dependence.any(self.predictor.absent(inputs, self.needed, surely=surely))

    def target_scores(self, misfit: Misfit, targets: Index | slice = slice(None)) -> Array:
        """Each target's score under this wave's rule, (points, targets): it passes up to one.

        For a value with an error, it is the rule's implausibility over the cutoff.
        """
        miss, tolerance, emulator_sd = misfit
        if self.rule == "guarded":
            excess, allowed = np.abs(miss) - GUARD * emulator_sd, self.cutoff * tolerance
        else:
            excess, allowed = np.abs(miss), self.cutoff * np.hypot(tolerance, emulator_sd)
        scores: Array = 1 + (excess - allowed) / (allowed + self._slack[targets])
        return np.maximum(scores, 0.0)

    @cached_property
    def _slack(self) -> Array:
        """A scale for missing each target, so that one with no error has a slope to descend."""
        values = self.predictor.runs.select(self.outputs).usable_array
        spread = np.fmax.reduce(values, initial=-np.inf) - np.fmin.reduce(values, initial=np.inf)
        spread = np.where(spread > 0, spread, np.abs(self.observations.moments.means[0]) + 1e-300)
        width = self.observations.upper - self.observations.lower
        return np.asarray(
            np.where(np.isinf(width), spread / 20, np.maximum(width / 2, 1e-12 * spread))
        )

    def in_chunks(self, count: int) -> Iterator[slice]:
        """Slices of ``count`` points, each small enough to predict at once."""
        outputs = self.needed if self.predictor.separable else self.predictor.layout
        return chunks(count, min(max(WORKING_VALUES // len(outputs), 64), 2**15))

    def score(self, inputs: Array) -> Array:
        """How far each point is from being kept: the wave keeps scores up to one."""
        scores = np.empty(len(inputs))
        for part in self.in_chunks(len(inputs)):
            scores[part] = np.where(self._absent(inputs[part]), np.inf, self.judge(inputs[part]))
        return scores

    def _absent(self, inputs: Array) -> Mask:
        """Where the runs show that the simulator fails, or lacks observed outputs."""
        return np.asarray(self.absent(inputs, surely=True).sum(axis=1) >= self.nth)

    def judge(self, inputs: Array, prediction: Moments | None = None) -> Array:
        """As :meth:`score` for a few points, or for another prediction there."""
        reality = self.reality(inputs, prediction)
        misfit = Misfit.of(reality, self.observations)
        each = self.target_scores(misfit)
        if not self.multivariate:
            return np.partition(each, -self.nth, axis=1)[:, -self.nth]
        joint = multivariate(reality, self.observations) / self._joint_cutoff
        values = self.observations.lower == self.observations.upper
        if self.rule == "guarded" and values.any():
            # With one target, dividing by this gives exactly the guarded rule's region.
            share = divide(misfit.emulator_sd, np.hypot(misfit.emulator_sd, misfit.tolerance))
            share = (share[:, values] ** 2).mean(axis=1)
            joint /= np.sqrt(1 - share) + GUARD / self.cutoff * np.sqrt(share)
        return np.asarray(np.maximum(joint, each[:, ~values].max(axis=1, initial=0)))

    @cached_property
    def _joint_cutoff(self) -> float:
        return multivariate_cutoff(
            self.cutoff, int((self.observations.lower == self.observations.upper).sum())
        )

    def within(self, inputs: Array, level: float = 1.0) -> Mask:
        """``score(inputs) <= level``, leaving each point as soon as it has failed."""
        kept = np.zeros(len(inputs), bool)
        for part in self.in_chunks(len(inputs)):
            alive = self._survivors(inputs[part], level)
            kept[part][alive] = ~self._absent(inputs[part][alive])
        return kept

    def _survivors(self, inputs: Array, level: float) -> Index:
        if self.dependence.mixes:
            # Envelopes bound each output, not a sum of them. And a target's variance now needs
            # the emulators' correlation, which is estimated from all the outputs together.
            return np.flatnonzero(self.judge(inputs) <= level)
        alive, whole = np.arange(len(inputs)), None
        if not self.predictor.separable:
            whole = self.predictor.predict_array(inputs, self.outputs)
        if self.multivariate:
            # The joint distance is at least each target's own, so one far miss settles it.
            limit = level * self._joint_cutoff * np.hypot(1, GUARD / self.cutoff)
            alive = alive if whole else self._screen(inputs, limit)
            scores = self.judge(inputs[alive], whole.at(alive) if whole else None)
            return alive[scores <= level]
        alive = alive if whole else self._screen(inputs, level * self.cutoff)
        misses = np.zeros(len(inputs), int)
        for targets in self._groups:
            if not alive.size:
                break
            if whole:
                prediction = whole.take(targets).at(alive)
            else:
                prediction = self.predictor.predict_array(inputs[alive], self.outputs.take(targets))
            misfit = Misfit.of(self.reality(inputs[alive], prediction), self.observations, targets)
            misses[alive] += (self.target_scores(misfit, targets) > level).sum(axis=1)
            alive = alive[misses[alive] < self.nth]
        return alive

    def _screen(self, inputs: Array, limit: float) -> Index:
        """The points that do not fail even with the emulators' envelopes, tried while that pays."""
        alive, misses = np.arange(len(inputs)), np.zeros(len(inputs), int)
        for targets in self._groups:
            envelope = self.predictor.envelope(inputs[alive], self.outputs.take(targets))
            rough = Misfit.of(self.reality(inputs[alive], envelope), self.observations, targets)
            forgiven = max(limit / self.cutoff - 1, 0) * self._slack[targets]
            rough = rough._replace(miss=(np.abs(rough.miss) - forgiven).clip(0))
            failed = (rough.guarded(max(limit, GUARD)) > limit).sum(axis=1)
            misses[alive] += failed
            alive = alive[misses[alive] < self.nth]
            if not alive.size or np.mean(failed > 0) < 0.2:
                break
        return alive

    @cached_property
    def _groups(self) -> list[Index]:
        """The targets in groups of doubling size, those that cut most first."""
        trial = self.predictor.runs.input_array[-256:]
        if self.predictor.separable:
            # At its own runs an emulator is exact, so shuffle them into points like any others.
            trial = np.random.default_rng(0).permuted(
                np.resize(trial, (256, trial.shape[1])), axis=0
            )
        envelope = self.predictor.envelope(trial, self.outputs)
        cuts = self.misfit(trial, envelope).guarded() > self.cutoff
        by_count = np.argsort(-cuts.sum(axis=0), kind="stable")
        order = np.array(list(dict.fromkeys([*greedy_cover(cuts), *by_count])))
        return np.split(order, 2 ** np.arange((len(order) - 1).bit_length()))

    def bolder_than(self, discrepancy: Discrepancy, inputs: Array) -> bool:
        """Whether ``discrepancy`` allows, at any of ``inputs``, a miss that this wave does not."""
        other = evolve(self, discrepancy=discrepancy)
        both = Layout(self.needed.grid, np.union1d(self.needed.cells, other.needed.cells))
        exact = Moments.exact(both, self.predictor.predict_array(inputs, both).means)
        assumed, found = (each.reality(inputs, exact.select(each.needed)) for each in (self, other))
        allowed, needed = (
            self.cutoff * Misfit.of(each, self.observations).tolerance for each in (assumed, found)
        )
        return bool((np.abs(found.means - assumed.means) + needed > allowed * (1 + 1e-9)).any())


def check_measure(targets: int, nth: int, joint: bool) -> None:
    """Refuse a way of combining implausibilities that ``targets`` targets do not allow."""
    if nth > targets:
        raise InputError(
            f"nth={nth} would forgive every miss, with only {counted(targets, 'target')}."
        )
    if joint and nth > 1:
        raise InputError("A match is either multivariate or by its nth-largest miss, not both.")
    if joint and targets > MOST_JOINT_TARGETS:
        raise InputError(
            f"A multivariate match takes at most {MOST_JOINT_TARGETS} targets, not {targets}."
        )


def greedy_cover(cuts: Mask) -> list[int]:
    """Columns of ``cuts`` (points, targets), each cutting most of what those before it leave."""
    chosen = []
    while cuts.any():
        chosen.append(int(cuts.sum(axis=0).argmax()))
        cuts = cuts[~cuts[:, chosen[-1]]]
    return chosen
