"""Reality as a function of the inputs, and how well each input explains the observations."""

import logging
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from attrs import evolve, field, frozen
from numpy.typing import ArrayLike

from discframe.analysis.field_wave import summarised
from discframe.analysis.prediction import (
    by_summaries,
    predictor_for,
)
from discframe.analysis.projected import ProjectedDiscrepancy
from discframe.analysis.projection import Projection
from discframe.analysis.sampler import NOTHING_FITS
from discframe.core.arrays import WORKING_VALUES, Array, Index, Mask, chunks, divide
from discframe.core.consistency import Consistency
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import DiscframeError, InputError, listing, unknown
from discframe.core.forecast import PooledForecast
from discframe.core.implausibility import GUARD
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.predictor import Predictor
from discframe.core.region import Region
from discframe.core.scores import inputs_at
from discframe.core.seeds import generator
from discframe.core.space import ParameterSpace
from discframe.core.update import adjust
from discframe.core.weights import resample
from discframe.discrepancy.structural import StructuralDiscrepancy
from discframe.emulators.field.emulator import FittedField
from discframe.study.record import Study

_CHECKED_INPUTS = 40


@frozen(eq=False)
class Reality:
    """The decomposition (5.1): z = f(x) + eps(x) + e, for x within a region.

    Attributes:
        predictor: Gives f.
        discrepancy: Gives eps.
        observations: z and e.
        region: The inputs that are allowed.
        summaries: If a field's summaries stand for z: their projection, and their emulators.
        decisions: Inputs that are held at known values.
        power: The power to which the Gaussian density is raised, to be the likelihood.
    """

    predictor: Predictor
    discrepancy: Discrepancy
    observations: Observations | None
    region: Region
    summaries: tuple[Projection, Predictor] | None = None
    decisions: Mapping[str, float] = field(factory=dict)
    power: float = 1.0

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
        given, summaries = given or study.observations, None
        if isinstance(predictor, FittedField) and given and by_summaries(emulator, given):
            summaries = summarised(study, predictor, given, total, correcting=True)
        return cls(predictor, total, given, study.region, summaries)

    @cached_property
    def _brief(self) -> "Reality":
        """The same for what the likelihood is of: the summaries, if there are any."""
        if self.summaries is None:
            return self
        projection, fitted = self.summaries
        discrepancy = ProjectedDiscrepancy(projection, self.discrepancy)
        return Reality(fitted, discrepancy, projection.observations, self.region)

    def note(self, study: Study) -> Study:
        """Record any summaries, or a lowered power, in the study's findings."""
        if self.power < 1:
            study = study.noting(
                "On the perturbed runs, a Gaussian likelihood is too sure of the inputs, so it is "
                f"taken to the power {self.power:g}.",
                likelihood_power=self.power,
            )
        return self.summaries[0].note(study) if self.summaries else study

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
        """The Gaussian log density of the observations at each input, times ``power``."""
        if self.summaries:
            return self._brief.log_density(inputs)
        density = np.zeros(len(inputs))
        if self.observations is not None and self.observed.size:
            for part in chunks(len(inputs), WORKING_VALUES // len(self.observed)):
                reality = self.at(inputs[part])[1]
                density[part] = adjust(reality, self.observations, reality.layout.take(slice(0)))[1]
        return self.power * density

    def emulator_share(self, inputs: Array) -> float:
        """The emulators' mean share of each measurement's variance at ``inputs``."""
        if self.summaries:
            return self._brief.emulator_share(inputs)
        if self.observations is None or not self.observed.size or not self.predictor.separable:
            return 0.0
        measured = self.observations.measurements()
        reality = self.at(inputs)[1].select(measured.layout)
        shares = divide(reality.reducible, reality.variances + measured.moments.variances)
        return float(np.nan_to_num(shares).mean())

    def inputs_at(self, scores: Array) -> Array:
        """The inputs whose normal scores under the priors are ``scores``."""
        return self.held(inputs_at(self.region.space, scores))

    def held(self, inputs: Array) -> Array:
        """``inputs``, with the decisions' values in place of their own."""
        space = self.region.space
        return (
            space.array({**space.columns(inputs), **self.decisions}) if self.decisions else inputs
        )

    def log_likelihood(self, scores: Array) -> Array:
        """:meth:`log_density`, by normal scores."""
        return self.log_density(self.inputs_at(scores))

    def allows(self, scores: Array) -> Mask:
        """Whether the region holds the inputs with these normal scores."""
        return self.region.contains(self.inputs_at(scores))

    def forecast(self, inputs: Array, weights: Array, wanted: Layout) -> PooledForecast:
        """Adjust ``wanted`` by the observations at each input, (5.2), and pool."""
        simulated, reality = self.at(inputs, wanted)
        adjusted = unadjusted = reality.select(wanted)
        if self.observations is not None:
            given = self.observations
            if self.summaries:
                projection = self.summaries[0]
                reality, given = projection.appended_to(reality), projection.observations
            adjusted, fit = adjust(reality, given, wanted)
            adjusted = evolve(adjusted, layout=unadjusted.layout)
            if not (weights := weights * np.isfinite(fit)).any():
                raise DiscframeError(NOTHING_FITS)
        dataset = self.predictor.space.dataset(inputs)
        return PooledForecast.pool(dataset, weights, adjusted, unadjusted, simulated.select(wanted))

    def decided(self, inputs: Array, *options: Mapping[str, float]) -> list[Array]:
        """``inputs`` under each option. What was observed must not differ between them."""
        settings = [evolve(self, decisions=option).held(inputs) for option in options]
        if self.observations is None or not self.observed.size:
            return settings
        measured = self.observations.measurements()
        first, *others = (self.at(points)[0].select(measured.layout) for points in settings)
        for other in others:
            doubt = GUARD * np.sqrt(first.variances + other.variances)
            allowed = doubt + np.sqrt(measured.moments.variances) / 2 + 1e-4 * np.abs(first.means)
            moved = np.flatnonzero((np.abs(other.means - first.means) > allowed).mean(axis=0) > 0.5)
            if moved.size:
                changed = listing(measured.layout.take(moved[:5]).labels, 4)
                raise InputError(
                    f"{listing(options[0])} changes {changed}, "
                    "which was observed. A decision input must act only on the future."
                )
        return settings

    def consistency(self, inputs: Array, weights: Array) -> Consistency | None:
        """Check the observations, if there are any, over inputs that are weighted by them."""
        if self.summaries:
            return self._brief.consistency(inputs, weights)
        if self.observations is None or not self.observed.size:
            return None
        rows, counts = np.unique(
            resample(weights, _CHECKED_INPUTS, generator()), return_counts=True
        )
        return Consistency.given_the_rest(
            self.at(inputs[rows])[1], counts.astype(float), self.observations
        )


def check_decisions(space: ParameterSpace, options: Mapping[str, ArrayLike]) -> dict[str, Any]:
    """The values of decision inputs, checked, with one an option."""
    for name in options.keys() - set(space):
        raise InputError(f"A decision must be an input, and {unknown('input', name, space.names)}")
    decisions = ParameterSpace({name: space[name] for name in options})
    values = decisions.array(options)
    if not len(values) or not decisions.allows(values).all():
        raise InputError(f"The options must lie within the range of {listing(decisions)}.")
    return decisions.columns(values)


def note_consistency(study: Study, found: Consistency | None) -> Study:
    """Record a check of the observations, as a warning if it failed."""
    if found is None:
        return study
    if found.consistent and "consistency" in study.results:
        return study.replace(results={**study.results, "consistency": found})
    level = logging.INFO if found.consistent else logging.WARNING
    return study.noting(str(found), level=level, consistency=found)
