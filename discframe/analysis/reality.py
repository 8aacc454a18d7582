"""Reality as a function of the inputs, and how well each input explains the observations."""

import logging
from functools import cached_property

import numpy as np
from attrs import frozen
from scipy import special

from discframe.analysis.prediction import is_direct, new_inputs, predictor_for, usual_runs
from discframe.core.arrays import WORKING_VALUES, Array, Index, Mask, chunks
from discframe.core.consistency import Consistency
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import DiscframeError
from discframe.core.forecast import PooledForecast
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.predictor import Predictor
from discframe.core.region import Region
from discframe.core.seeds import derive_seed, generator
from discframe.core.tempering import temper
from discframe.core.update import adjust
from discframe.core.weights import resample
from discframe.discrepancy.structural import StructuralDiscrepancy
from discframe.study.record import Study

_CHECKED_INPUTS = 40
_NOTHING_FITS = "At every input, the run failed or lacks an observed output."


@frozen(eq=False)
class Reality:
    """The decomposition (5.1): z = f(x) + eps(x) + e, for x within a region."""

    predictor: Predictor
    discrepancy: Discrepancy
    observations: Observations | None
    region: Region

    @classmethod
    def of(
        cls,
        study: Study,
        discrepancy: Discrepancy | None = None,
        emulator: Emulator | None = None,
        given: Observations | None = None,
    ) -> "Reality":
        """That of a study, from the runs that it has, unless the other arguments replace parts."""
        predictor = predictor_for(study, emulator)
        total = StructuralDiscrepancy.of(discrepancy or study.discrepancy, predictor)
        return cls(predictor, total, given or study.observations, study.region)

    @cached_property
    def observed(self) -> Index:
        """The predictor's columns that are measured."""
        if self.observations is None:
            return np.empty(0, np.intp)
        return np.unique(self.observations.measurements().locate(self.predictor.layout))

    def at(self, inputs: Array, wanted: Layout | None = None) -> tuple[Moments, Moments]:
        """f(x) and reality at ``inputs``, for ``wanted`` and the observed outputs at least."""
        layout, columns = self.predictor.layout, self.observed
        columns = columns if wanted is None else np.union1d(columns, layout.locate(wanted))
        needed = self.discrepancy.needs(layout.take(columns))
        simulated = self.predictor.predict_array(inputs, needed)
        if (absent := self.predictor.absent(inputs, needed)).any():
            simulated = simulated.times(np.where(absent, np.nan, 1))
        return simulated, self.discrepancy.apply(self.predictor.space.columns(inputs), simulated)

    def log_density(self, inputs: Array) -> Array:
        """The Gaussian log density of the observations at each input, determinant and all."""
        density = np.zeros(len(inputs))
        if self.observations is not None and self.observed.size:
            for part in chunks(len(inputs), WORKING_VALUES // len(self.observed)):
                reality = self.at(inputs[part])[1]
                density[part] = adjust(reality, self.observations, reality.layout.take(slice(0)))[1]
        return density

    def inputs_at(self, scores: Array) -> Array:
        """The inputs whose normal scores under the priors are ``scores``."""
        return self.region.space.from_quantiles(special.ndtr(scores))

    def log_likelihood(self, scores: Array) -> Array:
        """:meth:`log_density`, by normal scores."""
        return self.log_density(self.inputs_at(scores))

    def allows(self, scores: Array) -> Mask:
        """Whether the region holds the inputs with these normal scores."""
        return self.region.contains(self.inputs_at(scores))

    def weighted_scores(self, count: int, seed: int) -> tuple[Array, Array]:
        """The normal scores of ``count`` inputs, and weights that make them the posterior."""
        quantiles = self.region.prior_quantiles(count, derive_seed(seed, "forecast"))
        scores = special.ndtri(quantiles.clip(1e-15, 1 - 1e-15))
        if not np.isfinite(fit := self.log_likelihood(scores)).any():
            raise DiscframeError(_NOTHING_FITS)
        return temper(self, scores, fit, generator(seed, "tempering"))

    def forecast(self, inputs: Array, weights: Array, wanted: Layout) -> PooledForecast:
        """Adjust ``wanted`` by the observations at each input, (5.2), and pool."""
        simulated, reality = self.at(inputs, wanted)
        adjusted = unadjusted = reality.select(wanted)
        if self.observations is not None:
            adjusted, fit = adjust(reality, self.observations, wanted)
            if not (weights := weights * np.isfinite(fit)).any():
                raise DiscframeError(_NOTHING_FITS)
        dataset = self.predictor.space.dataset(inputs)
        return PooledForecast.pool(dataset, weights, adjusted, unadjusted, simulated.select(wanted))

    def consistency(self, inputs: Array, weights: Array) -> Consistency | None:
        """Check the observations, if there are any, over inputs that are weighted by them."""
        if self.observations is None or not self.observed.size:
            return None
        rows, counts = np.unique(
            resample(weights, _CHECKED_INPUTS, generator()), return_counts=True
        )
        return Consistency.given_the_rest(
            self.at(inputs[rows])[1], counts.astype(float), self.observations
        )


def ready_to_emulate(study: Study, emulator: Emulator | None) -> Study:
    """The study, with enough runs in its region for emulators of it, if it needs them."""
    if is_direct(study, emulator) or study.simulator is None or not study.region.volume:
        return study
    needed = usual_runs(study) - len(study.retained())
    return study.simulate(new_inputs(study, needed)) if needed > 0 else study


def note_consistency(study: Study, found: Consistency | None) -> Study:
    """Record a check of the observations, as a warning if it failed."""
    if found is None:
        return study
    level = logging.INFO if found.consistent else logging.WARNING
    return study.noting(str(found), level=level, consistency=found)
