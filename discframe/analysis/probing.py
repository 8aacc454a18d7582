"""Finding the slopes of reality: by runs, by a user's Jacobian, or from an emulator."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from attrs import define

from discframe.analysis.linearisation import MOST_SCORE, Linearisation
from discframe.core.arrays import Array
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import InputError, SimulatorError, listing
from discframe.core.failures import commonest_failure
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.predictor import Predictor
from discframe.core.scores import inputs_at
from discframe.study.record import Study

STEP_LENGTHS = 0.5 ** np.arange(6)


@define(eq=False)
class Probe:
    """Evaluates reality at normal scores. Its ``study`` gains every run that this takes.

    Attributes:
        study: The study so far.
        observations: The measurements.
        discrepancy: How reality differs from the simulator.
        emulator: What to ask in place of the simulator, if anything.
        jacobian: The user's derivatives, if any.
        step: Of finite differences, in scores.
    """

    study: Study
    observations: Observations
    discrepancy: Discrepancy
    emulator: Predictor | None
    jacobian: Callable[..., xr.Dataset] | None
    step: float

    def linearise(self, scores: Array) -> Linearisation:
        """The slopes at one point. They pass through the discrepancy, which may rescale them."""
        stencil = scores + self.step * np.eye(len(scores) + 1, len(scores), -1)
        inputs = inputs_at(self.study.space, stencil)
        simulated = self._tangent(inputs) if self.jacobian else self._simulated(inputs)
        reality = self._reality(inputs, simulated)
        if not np.isfinite(reality.means).all():
            runs = self.study.runs
            raise SimulatorError(
                "A run that the slopes need failed, or lacks an observed output. "
                + (commonest_failure(runs.errors) if runs.failed.any() else "")
            )
        slopes, responses = ((m.means[1:] - m.means[0]).T / self.step for m in (reality, simulated))
        return Linearisation(
            scores, self.observations, reality.at(0), slopes, simulated.layout, responses
        )

    def towards(self, here: Linearisation, target: Array) -> Array | None:
        """The best of some ever shorter steps to ``target``; None if none improves the fit."""
        best, least = None, here.cost(here.scores, here.reality.means)
        for length in STEP_LENGTHS:
            scores = (here.scores + length * (target - here.scores)).clip(-MOST_SCORE, MOST_SCORE)
            inputs = inputs_at(self.study.space, scores[None])
            cost = here.cost(scores, self._reality(inputs, self._simulated(inputs)).means)
            if cost < least:
                best, least = scores, cost
            elif best is not None:
                break
        return best

    @property
    def _needed(self) -> Layout:
        outputs = self.study.runs.layout
        return self.discrepancy.needs(outputs.take(np.unique(self.observations.locate(outputs))))

    def _simulated(self, inputs: Array) -> Moments:
        if self.emulator is not None:
            return self.emulator.predict_array(inputs, self._needed)
        self.study = self.study.simulate(inputs)
        runs = self.study.runs
        return Moments.exact(runs.layout, runs.take(runs.find(inputs)).usable_array)

    def _reality(self, inputs: Array, simulated: Moments) -> Moments:
        columns = self.study.space.columns(inputs)
        reality = self.discrepancy.apply(columns, simulated.select(self._needed))
        return reality.take(self.observations.locate(reality.layout))

    def _tangent(self, inputs: Array) -> Moments:
        """F near the first of ``inputs``, by the user's Jacobian there."""
        assert self.jacobian is not None
        names = list(self.study.space)
        given = self.jacobian(**dict(zip(names, inputs[0].tolist(), strict=True)))
        if not isinstance(given, xr.Dataset) or given.sizes.get("input") != len(names):
            raise InputError(
                f"jacobian must return a Dataset whose dimension 'input' has {len(names)} entries."
            )
        if "input" in given.indexes:
            if absent := [name for name in names if name not in given.indexes["input"]]:
                raise InputError(f"The Jacobian lacks the inputs {listing(absent)}.")
            given = given.sel(input=names)
        layout = Layout.of(given.isel(input=0, drop=True))
        slopes = layout.flatten(given, "input")
        try:
            finite = np.isfinite(slopes[:, layout.locate(self._needed)]).all()
        except InputError as error:
            raise InputError(f"The Jacobian lacks an observed output. {error}") from None
        if not finite:
            raise InputError("The Jacobian of an observed output is missing or infinite.")
        centre = self._simulated(inputs[:1]).select(layout).at(np.zeros(len(inputs), np.intp))
        return centre.plus((inputs - inputs[0]) @ slopes)
