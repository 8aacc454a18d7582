"""Forecasting the real system, as in section 5."""

import numpy as np
from attrs import field, frozen

from discframe.analysis.prediction import (
    check_discrepancy,
    count_or_points,
    is_direct,
    new_inputs,
    predictor_for,
    usual_runs,
)
from discframe.core.arrays import Array
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import (
    DiscframeError,
    EmptyRegionError,
    InputError,
    instance,
    listing,
)
from discframe.core.forecast import PooledForecast
from discframe.core.layout import Layout, Outputs
from discframe.core.observations import Observations
from discframe.core.seeds import derive_seed
from discframe.core.space import Points
from discframe.core.update import adjust, require_adjustable
from discframe.discrepancy.experimenting import note_lost_outputs
from discframe.discrepancy.structural import StructuralDiscrepancy
from discframe.study.analysis import Analysis
from discframe.study.record import Study


@frozen(eq=False)
class Forecast(Analysis):
    """Forecasts reality at inputs from the region, (5.1) and (5.2), and pools the results.

    At each input, the way that the simulator misses the observations says how it will miss the
    future, through the correlations of the discrepancy and of the emulators' errors. The
    inputs count equally.

    Args:
        outputs: What to forecast; by default, every output that was not observed.
        inputs: The inputs to pool, or how many to draw from their priors within the region.
        given: The observations to adjust by; by default, the study's own.
        discrepancy: By default, the study's own.
        emulator: What to fit to each output. By default a ``BayesLinearEmulator``, or nothing
            if the simulator is fast.
    """

    outputs: Outputs = None
    inputs: int | Points = field(default=200, kw_only=True, converter=count_or_points)
    given: Observations | None = field(
        default=None, kw_only=True, validator=instance(Observations, optional=True)
    )
    discrepancy: Discrepancy | None = field(
        default=None, kw_only=True, validator=instance(Discrepancy, optional=True)
    )
    emulator: Emulator | None = field(
        default=None, kw_only=True, validator=instance(Emulator, optional=True)
    )

    def check(self, study: Study) -> None:
        """Refuse outputs, inputs or observations that the simulator does not have."""
        if not isinstance(self.inputs, int):
            study.space.array(self.inputs)
        if (given := self.given or study.observations) is not None:
            require_adjustable(given)
        if study.layout is not None:
            check_discrepancy(self.discrepancy, study, self._layouts(study, study.layout)[1])

    def _layouts(self, study: Study, everything: Layout) -> tuple[Layout, Layout]:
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
            return 0 if study.simulator is None else usual_runs(study)
        return self.inputs if isinstance(self.inputs, int) else len(study.space.array(self.inputs))

    def apply(self, study: Study) -> Study:
        """Give the study its forecast."""
        inputs = self._inputs(study)
        if is_direct(study, self.emulator):
            study = study.simulate(inputs)
        elif (
            study.simulator is not None
            and study.region.volume
            and (needed := usual_runs(study) - len(study.retained())) > 0
        ):
            study = study.simulate(new_inputs(study, needed))
        predictor = predictor_for(study, self.emulator)
        wanted, joint = self._layouts(study, predictor.layout)
        exists = np.where(predictor.absent(inputs, joint), np.nan, 1)
        simulated = predictor.predict_array(inputs, joint).times(exists)
        discrepancy = StructuralDiscrepancy.of(self.discrepancy or study.discrepancy, predictor)
        reality = discrepancy.apply(study.space.columns(inputs), simulated)
        unadjusted = reality.select(wanted)
        given = self.given or study.observations
        adjusted, fit = (
            (unadjusted, np.zeros(len(inputs))) if given is None else adjust(reality, given, wanted)
        )
        if not np.isfinite(fit).any():
            raise DiscframeError("At every input, the run failed or lacks an observed output.")
        weights = np.isfinite(fit).astype(float)
        forecast = PooledForecast.pool(
            study.space.dataset(inputs), weights, adjusted, unadjusted, simulated.select(wanted)
        )
        finding = f"The forecast of {len(wanted)} outputs pools {len(inputs)} inputs"
        if not weights.all():
            finding += (
                f", less {(weights == 0).sum()} where a run fails or lacks an observed output"
            )
        if (absent := np.flatnonzero(np.isnan(adjusted.means[weights > 0]).any(axis=0))).size:
            finding += f". At some there is no {listing(wanted.take(absent).labels, 4)}"
        study = study if self.discrepancy else note_lost_outputs(study, joint)
        return study.replace(forecast=forecast).noting(f"{finding}.")

    def _inputs(self, study: Study) -> Array:
        if isinstance(self.inputs, int):
            return study.space.array(
                study.region.sample(self.inputs, derive_seed(study.seed, "forecast"), prior=True)
            )
        inputs = study.space.array(self.inputs)
        if not len(inputs):
            raise EmptyRegionError("A forecast needs inputs, and none were given.")
        if not study.space.contains(inputs).all():
            raise InputError("Some of the forecast's inputs are outside the ranges.")
        return inputs
