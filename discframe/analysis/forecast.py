"""Forecasting the real system, as in section 5."""

import logging
from collections.abc import Mapping
from math import ceil
from typing import Literal

import numpy as np
from attrs import evolve, field, frozen

from discframe.analysis.prediction import (
    check_discrepancy,
    check_emulator,
    check_observations,
    count_or_points,
    is_direct,
)
from discframe.analysis.reality import Reality, check_decisions, note_consistency
from discframe.analysis.refining import most_runs, ready_to_emulate, refined
from discframe.analysis.rehearsal import rehearsed
from discframe.analysis.risk import Risk, Thresholds, no_later
from discframe.analysis.sampler import weighted_scores
from discframe.core.arrays import Array, group_rows
from discframe.core.coordinates import chosen_labels
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import EmptyRegionError, InputError, counted, instance, listing, one_of
from discframe.core.forecast import PooledForecast
from discframe.core.grid import PerOutput
from discframe.core.layout import Layout, Outputs
from discframe.core.observations import Observations
from discframe.core.seeds import derive_seed, generator
from discframe.core.space import Points
from discframe.core.tempering import KEPT_SHARE
from discframe.core.weights import resample
from discframe.discrepancy.experimenting import note_lost_outputs
from discframe.study.analysis import Analysis
from discframe.study.record import Study

Weighting = Literal["fit", "equal", "posterior"]

MOST_FORECAST_VALUES = 10**8

_LEAST_POINTS = 500
_FEW_INPUTS = 20


@frozen(eq=False, repr=False)
class Forecast(Analysis):
    """Forecasts reality at inputs from the region, (5.1) and (5.2), and pools the results.

    At each input, the way that the simulator misses the observations says how it will miss the
    future, through the correlations of the discrepancy and of the emulators' errors.

    Args:
        outputs: What to forecast; by default, every output that was not observed.
        above: Thresholds by variable. The study gains ``results["risk"]``, the chance that any
            of the forecast's values goes above its own: see :class:`Risk`.
        below: Likewise, for going below.
        weighting: ``"fit"`` weights each input by its prior and by the density of the
            observations there. ``"equal"`` is the paper's more cautious pooling, by the prior
            alone. ``"posterior"`` takes the inputs from ``study.posterior``.
        inputs: How many inputs to draw from the region, or the inputs themselves.
        decisions: A value at which to hold each decision input; see :class:`ControlChoice`.
        given: The observations to weight and adjust by; by default, the study's own.
        discrepancy: By default, the study's own.
        emulator: What to fit to each output. By default a ``BayesLinearEmulator``, or nothing
            if the simulator is fast.
    """

    outputs: Outputs = None
    above: PerOutput | None = field(default=None, kw_only=True)
    below: PerOutput | None = field(default=None, kw_only=True)
    weighting: Weighting = field(
        default="fit", kw_only=True, validator=one_of("fit", "equal", "posterior")
    )
    inputs: int | Points = field(default=200, kw_only=True, converter=count_or_points)
    decisions: Mapping[str, float] = field(factory=dict, kw_only=True, validator=instance(Mapping))
    given: Observations | None = field(
        default=None, kw_only=True, validator=instance(Observations, optional=True)
    )
    discrepancy: Discrepancy | None = field(
        default=None, kw_only=True, validator=instance(Discrepancy, optional=True)
    )
    emulator: Emulator | None = field(
        default=None, kw_only=True, validator=instance(Emulator, optional=True)
    )

    def __attrs_post_init__(self) -> None:
        # The outputs may be unknown until a run is made, but their spelling can be checked now.
        for chosen in self.outputs.values() if isinstance(self.outputs, Mapping) else ():
            for dim, labels in chosen.items() if isinstance(chosen, Mapping) else ():
                if not isinstance(labels, slice):
                    chosen_labels(dim, labels)
        if self.weighting == "posterior" and not isinstance(self.inputs, int):
            raise InputError("A forecast from the posterior draws its inputs: say only how many.")
        if self.weighting == "posterior" and self.given is not None:
            raise InputError("The posterior is given the study's own observations, and no others.")

    def check(self, study: Study) -> None:
        """Refuse outputs, inputs or observations that the simulator does not have."""
        if not isinstance(self.inputs, int):
            if not len(inputs := study.space.array(self.inputs)):
                raise EmptyRegionError("A forecast needs inputs, and none were given.")
            if not study.space.contains(inputs).all():
                raise InputError("Some of the forecast's inputs are outside the ranges.")
        if self.decisions:
            check_decisions(study.space, self.decisions)
        if (given := self.given or study.observations) is not None:
            check_observations(self.emulator, given)
        check_emulator(self.emulator, study)
        if study.layout is not None:
            wanted, joint = self.layouts(study, study.layout)
            self._check_risk(wanted, given)
            check_discrepancy(self.discrepancy, study, joint)
            if (values := self._count(study) * len(joint)) > MOST_FORECAST_VALUES:
                raise InputError(
                    f"{len(joint):,} outputs, observed or forecast, at each input make {values:,} "
                    f"values, and the limit is {MOST_FORECAST_VALUES:,}. Pool fewer inputs."
                )

    def _check_risk(self, wanted: Layout, given: Observations | None) -> None:
        values = Thresholds.of(wanted, self.above, self.below).layout
        if self.outputs is None and given and (past := no_later(values, given.layout)).any():
            raise InputError(
                f"The risk would count {listing(values.take(past).labels, 3)}, no later than the "
                "observations. Give the forecast outputs, to say which values it is of."
            )

    def _count(self, study: Study) -> int:
        return self.inputs if isinstance(self.inputs, int) else len(study.space.array(self.inputs))

    def layouts(self, study: Study, everything: Layout) -> tuple[Layout, Layout]:
        """The outputs to forecast, and those together with the observed ones."""
        given = self.given or study.observations
        observed = np.empty(0, np.intp) if given is None else given.locate(everything)
        wanted = everything.columns(self.outputs)
        if self.outputs is None and not (wanted := np.setdiff1d(wanted, observed)).size:
            raise InputError("Every output was observed, so name the outputs to forecast.")
        return everything.take(wanted), everything.take(np.union1d(wanted, observed))

    def planned_runs(self, study: Study) -> int:
        """A run at each input if the simulator is fast, or else enough to emulate the region."""
        if not is_direct(study, self.emulator):
            return most_runs(study, self.emulator, refining=self._refines)
        return self._count(study)

    @property
    def _refines(self) -> bool:
        return self.weighting == "fit" and isinstance(self.inputs, int)

    def prepared(self, study: Study) -> tuple[Study, Reality, Array, Array]:
        """The study with the runs that its emulators need, its reality, and weighted inputs."""
        study = ready_to_emulate(study, self.emulator)
        if self._refines:
            return refined(study, self.reality, self.weighted_inputs)
        with study.kept_on_error():
            reality = self.reality(study)
            return study, reality, *self.weighted_inputs(study, reality)

    def apply(self, study: Study) -> Study:
        """Give the study its forecast."""
        study, reality, inputs, weights = self.prepared(study)
        if is_direct(study, self.emulator):
            study = study.simulate(inputs)
            reality = evolve(self._stated(study), power=reality.power)
        wanted, joint = self.layouts(study, reality.predictor.layout)
        with study.kept_on_error():
            forecast = reality.forecast(inputs, weights, wanted)
        study = reality.note(study)
        if self.weighting != "equal":
            study = note_consistency(study, reality.consistency(inputs, forecast.weights))
        study = study if self.discrepancy else note_lost_outputs(study, joint)
        results = {name: each for name, each in study.results.items() if name != "risk"}
        study = self._noted(study.replace(forecast=forecast, results=results), forecast)
        if self.above is None and self.below is None:
            return study
        risk = Risk.of(forecast, Thresholds.of(wanted, self.above, self.below), study.seed)
        # A command ends with the risk, so its progress need not say it too.
        return study.noting(str(risk), level=logging.DEBUG, risk=risk)

    def reality(self, study: Study) -> Reality:
        """What this forecast believes of reality, from the runs that the study has."""
        stated = self._stated(study)
        return rehearsed(stated) if self.weighting == "fit" else stated

    def _stated(self, study: Study) -> Reality:
        posterior = study.posterior if self.weighting == "posterior" else None
        if posterior and posterior.why_no_forecast:
            raise InputError(posterior.why_no_forecast)
        assumed = self.discrepancy or (posterior.discrepancy if posterior else None)
        reality = Reality.of(study, assumed, self.emulator, self.given)
        return evolve(reality, decisions=self.decisions)

    def weighted_inputs(self, study: Study, reality: Reality) -> tuple[Array, Array]:
        """The inputs to pool, (points, inputs), and their weights."""
        seed, by_fit = derive_seed(study.seed, "forecast"), self.weighting == "fit"
        if not isinstance(self.inputs, int):
            inputs = reality.held(study.space.array(self.inputs))
            fit = np.nan_to_num(reality.log_density(inputs)) if by_fit else np.zeros(len(inputs))
            return inputs, np.exp(fit - fit.max())
        if self.weighting == "posterior":
            if study.posterior is None:
                raise InputError("This study has no posterior: run a Calibration first.")
            drawn = study.space.array(study.posterior.sample(self.inputs, seed))
        elif by_fit and reality.observed.size:
            points = max(ceil(self.inputs / KEPT_SHARE), _LEAST_POINTS)
            scores, weights = weighted_scores(reality, points, study.seed)
            drawn = reality.inputs_at(scores[resample(weights, self.inputs, generator(seed))])
        else:
            drawn = study.space.array(reality.region.sample(self.inputs, seed, prior=True))
        inputs, group = group_rows(reality.held(drawn))
        return inputs, np.bincount(group).astype(float)

    def _noted(self, study: Study, forecast: PooledForecast) -> Study:
        used = forecast.weights > 0
        how = {"fit": "weighted by fit", "equal": "equally", "posterior": "from the posterior"}
        finding = (
            f"The forecast of {counted(len(forecast.layout), 'output')} pools "
            f"{counted(len(used), 'set')} of inputs {how[self.weighting]}"
        )
        if failed := int(np.isnan(forecast.adjusted.means).all(axis=1).sum()):
            finding += f", less {failed} where a run fails or lacks an output"
        if (absent := np.flatnonzero(np.isnan(forecast.adjusted.means[used]).any(axis=0))).size:
            finding += f". At some there is no {listing(forecast.layout.take(absent).labels, 4)}"
        chosen = self.weighting == "fit" and not isinstance(self.inputs, int)
        if chosen and forecast.effective_inputs < min(_FEW_INPUTS, len(used) / 2):
            return study.noting(
                f"{finding}. They are worth only {forecast.effective_inputs:.1f}, so it may be "
                "too narrow: give a number of inputs instead, and let it draw them.",
                level=logging.WARNING,
            )
        return study.noting(f"{finding}.")
