"""One wave of a history match: implausibility, and the cut that it makes."""

from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import xarray as xr
from attrs import field, frozen

from discframe.core.arrays import WORKING_VALUES, Array, Index, Mask, chunks, divide
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import one_of, positive
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.predictor import Predictor
from discframe.core.space import Points

Rule = Literal["guarded", "standard"]

GUARD = 3.0
"""How many emulator sds the guarded rule allows."""


class Misfit(NamedTuple):
    """The parts of (7.2), each (points, targets)."""

    distance: Array  # from the expectation of reality to the target; infinite if there is none
    tolerance: Array  # the sd that no number of runs would remove
    emulator_sd: Array

    @property
    def implausibility(self) -> Array:
        """The distance in units of the total sd."""
        return divide(self.distance, np.hypot(self.tolerance, self.emulator_sd))

    def guarded(self, guard: float = GUARD) -> Array:
        """The implausibility that would remain if the emulator were ``guard`` sds out."""
        return divide((self.distance - guard * self.emulator_sd).clip(0), self.tolerance)


@frozen(eq=False, repr=False)
class Wave:
    """Rules out the inputs whose outputs cannot be reconciled with the observations.

    The implausibility of an output is (7.2), and that of an input is the largest, (7.3)::

        I(x) = |E f(x) + E eps - z| / sqrt(Var f(x) + Var eps + Var e)

    Attributes:
        predictor: Gives the moments of f(x).
        observations: Gives z and Var e.
        discrepancy: Gives the moments of eps.
        cutoff: The greatest implausibility kept.
        rule: ``"standard"`` cuts on I(x). ``"guarded"`` cuts only if the simulator's own output
            would fail even with the emulator three sds out, and so keeps all that I(x) keeps.
    """

    predictor: Predictor
    observations: Observations
    discrepancy: Discrepancy
    cutoff: float = field(default=3.0, validator=positive)
    rule: Rule = field(default="guarded", validator=one_of("guarded", "standard"))

    def __repr__(self) -> str:
        return f"<Wave: {len(self.observations)} targets, {self.rule} cut at {self.cutoff:g}>"

    @cached_property
    def outputs(self) -> Layout:
        """The predictor's output for each target."""
        return self.predictor.layout.take(self.observations.locate(self.predictor.layout))

    def implausibility(self, points: Points) -> xr.Dataset:
        """(7.2) for each observation at each point."""
        inputs = self.predictor.space.array(points)
        return self.observations.layout.dataset(self.misfit(inputs).implausibility, "point")

    def misfit(self, inputs: Array) -> Misfit:
        """The parts of (7.2) at ``inputs`` (points, inputs)."""
        return self._compare(inputs, self.predictor.predict_array(inputs, self.outputs))

    def _compare(
        self, inputs: Array, prediction: Moments, targets: Index | slice = slice(None)
    ) -> Misfit:
        reality = self.discrepancy.apply(self.predictor.space.columns(inputs), prediction)
        lower, upper = self.observations.lower[targets], self.observations.upper[targets]
        distance = np.maximum(lower - reality.means, reality.means - upper).clip(0)
        tolerance = self._tolerance(reality, targets)
        # A failed run, or an output that does not exist, matches nothing.
        missing = np.isnan(distance + tolerance)
        return Misfit(
            np.where(missing, np.inf, distance),
            np.where(missing, 1.0, tolerance),
            np.where(missing, 0.0, np.sqrt(reality.reducible)),
        )

    def _tolerance(self, reality: Moments, targets: Index | slice) -> Array:
        error = self.observations.moments.variances[:, targets]
        return np.asarray(np.sqrt((reality.variances - reality.reducible).clip(0) + error))

    def _scores(self, misfit: Misfit) -> Array:
        return (misfit.guarded() if self.rule == "guarded" else misfit.implausibility) / self.cutoff

    def in_chunks(self, count: int) -> Iterator[slice]:
        """Slices of ``count`` points, each small enough to predict at once."""
        return chunks(count, np.clip(WORKING_VALUES // len(self.predictor.layout), 64, 2**15))

    def score(self, inputs: Array) -> Array:
        """How far each point is from being kept: the wave keeps scores up to one."""
        scores = np.empty(len(inputs))
        for part in self.in_chunks(len(inputs)):
            scores[part] = self._scores(self.misfit(inputs[part])).max(axis=1)
        return scores

    def within(self, inputs: Array, level: float = 1.0) -> Mask:
        """``score(inputs) <= level``, leaving each point at the first target that it fails."""
        kept = np.zeros(len(inputs), bool)
        for part in self.in_chunks(len(inputs)):
            kept[part][self._survivors(inputs[part], level)] = True
        return kept

    def _survivors(self, inputs: Array, level: float) -> Index:
        alive, whole = np.arange(len(inputs)), None
        if self.predictor.separable:
            alive = self._screen(inputs, alive, level * self.cutoff)
        else:
            whole = self.predictor.predict_array(inputs, self.outputs)
        for targets in self._groups:
            if not alive.size:
                break
            if whole is None:
                prediction = self.predictor.predict_array(inputs[alive], self.outputs.take(targets))
            else:
                prediction = whole.take(targets).at(alive)
            alive = alive[
                self._scores(self._compare(inputs[alive], prediction, targets)).max(axis=1) <= level
            ]
        return alive

    def _screen(self, inputs: Array, alive: Index, limit: float) -> Index:
        """Drop points that fail even with the emulators' envelopes, for as long as that pays."""
        for targets in self._groups:
            envelope = self.predictor.envelope(inputs[alive], self.outputs.take(targets))
            rough = self._compare(inputs[alive], envelope, targets)
            undecided = rough.guarded(max(limit, GUARD)).max(axis=1) <= limit
            alive = alive[undecided]
            if not alive.size or undecided.mean() > 0.8:
                break
        return alive

    @cached_property
    def _groups(self) -> list[Index]:
        """The targets in groups of doubling size, those that cut most first."""
        count = len(self.observations)
        cuts = self._scores(self.misfit(self.predictor.runs.input_array[-256:])) > 1
        order, leaders = np.argsort(-cuts.sum(axis=0), kind="stable"), []
        while cuts.any():
            leaders.append(cuts.sum(axis=0).argmax())
            cuts = cuts[~cuts[:, leaders[-1]]]
        order = np.array(list(dict.fromkeys([*leaders, *order])))
        return np.split(order, 2 ** np.arange((count - 1).bit_length()))

    def bolder_than(self, discrepancy: Discrepancy, inputs: Array) -> bool:
        """Whether ``discrepancy`` allows, at any of ``inputs``, a miss that this wave does not."""
        prediction = self.predictor.predict_array(inputs, self.outputs)
        prediction = Moments.exact(self.outputs, prediction.means)
        columns = self.predictor.space.columns(inputs)
        assumed, found = (
            each.apply(columns, prediction) for each in (self.discrepancy, discrepancy)
        )
        allowed, needed = (
            self.cutoff * self._tolerance(each, slice(None)) for each in (assumed, found)
        )
        return bool((np.abs(found.means - assumed.means) + needed > allowed * (1 + 1e-9)).any())
