"""Checking each wave's emulators against the runs, and saying what was found."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from attrs import evolve, frozen

from discframe.analysis.field_wave import FieldWave
from discframe.core.arrays import Index, Mask
from discframe.core.cuts import within_all
from discframe.core.display import Tabulated
from discframe.core.emulator import FittedEmulator
from discframe.core.errors import InputError, counted, listing
from discframe.core.implausibility import GUARD, Misfit
from discframe.core.region import Region
from discframe.core.runs import Runs
from discframe.core.seeds import generator
from discframe.core.surface import Uninformed
from discframe.core.wave import Wave
from discframe.emulators.diagnostics import Diagnostics, diagnose
from discframe.emulators.repairs import as_scattered, repair
from discframe.study.record import Study

_LEAST_LOCAL_RUNS = 10


@frozen(eq=False, repr=False)
class Validation(Tabulated):
    """How a wave judges runs that its emulators did not see.

    Attributes:
        diagnostics: The emulators' errors on those runs.
        acceptable: Whether each run's own outputs match the observations.
        ruled_out: Whether the wave would rule each run out, going by the prediction of it.
    """

    diagnostics: Diagnostics
    acceptable: Mask
    ruled_out: Mask

    def at(self, rows: Index) -> "Validation":
        """The validation on some of the runs."""
        return Validation(self.diagnostics.at(rows), self.acceptable[rows], self.ruled_out[rows])

    @property
    def wrongly_ruled_out(self) -> Runs:
        """The acceptable runs that the wave would rule out."""
        return self.diagnostics.runs.take(self.acceptable & self.ruled_out)

    def to_dataset(self) -> xr.Dataset:
        """The diagnostics' table, with ``acceptable`` and ``ruled_out`` along ``run``."""
        return self.diagnostics.to_dataset().assign(
            acceptable=("run", self.acceptable), ruled_out=("run", self.ruled_out)
        )

    def _heading(self) -> str:
        acceptable = counted(self.acceptable.sum(), "acceptable run")
        return (
            f"Validation: {self.diagnostics.within(2):.0%} of errors within two sd; "
            f"{len(self.wrongly_ruled_out)} of {acceptable} ruled out"
        )

    def _table(self) -> pd.DataFrame:
        return self.diagnostics.to_dataset().to_dataframe()

    def __repr__(self) -> str:
        return f"<{self._heading()}>"


def validate(wave: Wave, runs: Runs | None = None) -> Validation:
    """Check a wave on other runs or, by default, on its own, each predicted without it."""
    if not isinstance(wave.predictor, FittedEmulator):
        raise InputError("This wave used the simulator directly, so it has no emulator to check.")
    found = diagnose(wave.predictor, wave.as_seen(runs) if runs else runs, wave.needed)
    inputs = wave.predictor.space.array(found.runs.inputs)
    actual = found.predicted.resolved(found.runs.output_array)
    return Validation(
        found, wave.judge(inputs, actual) <= 1, wave.judge(inputs, found.predicted) > 1
    )


def cut_checked(region: Region, wave: Wave, runs: Runs) -> Region:
    """Cut, with each wave's emulators widened to cover their errors where that wave acts.

    Runs made after a wave are a true test of it. If it fails, it gives back what it cut wrongly.
    """
    widened: list[Wave] = []
    scope, sure = runs.successful(), _sure_matches(region, wave)
    for earlier in region.waves:
        fitted = earlier.predictor
        if isinstance(fitted, FittedEmulator) and len(later := fitted.runs.lacking(scope)):
            repaired = repair(fitted, diagnose(fitted, earlier.as_seen(later), earlier.needed))
            earlier = earlier if repaired is fitted else evolve(earlier, predictor=repaired)
        earlier = _admitting(earlier, sure, wave)
        widened.append(earlier)
        scope = scope.take(earlier.within(scope.input_array))
    if isinstance(fitted := wave.predictor, FittedEmulator):
        found = diagnose(fitted, outputs=wave.needed).at(_acting_on(widened, fitted.runs))
        wave = evolve(wave, predictor=_without_flat_misses(repair(fitted, found), wave))
    return region.cut(wave, widened)


def _sure_matches(region: Region, wave: Wave) -> Runs | None:
    """Points about the region's edge that the new wave is sure of, with their predicted outputs.

    Later runs all lie inside the region, so they alone cannot show that its edge is too tight.
    """
    if not (region.waves and region.volume and wave.predictor.separable):
        return None
    space, rng = region.space, generator(region.seed, "edge")
    unit = space.to_unit(region.witnesses[:1000])
    unit = unit + rng.random((len(unit), 1)) ** 2 * (rng.permutation(unit) - rng.permutation(unit))
    inputs = space.from_unit(unit.clip(0, 1))
    inputs = inputs[~region.contains(inputs)]
    inputs = inputs[wave.within(inputs)]
    predicted = wave.predictor.predict_array(inputs, wave.needed)
    reality = wave.reality(inputs, predicted)
    miss, tolerance, emulator_sd = Misfit.of(reality, wave.observations)
    means = reality.means
    margin = np.minimum(means - wave.observations.lower, wave.observations.upper - means).clip(0)
    sure = (np.abs(miss) + GUARD * emulator_sd <= wave.cutoff * tolerance + margin).all(axis=1)
    values = predicted.means[sure]
    return Runs(space, wave.needed, inputs[sure], values, np.full(sure.sum(), "", object))


def _admitting(wave: Wave, sure: Runs | None, later: Wave) -> Wave:
    """A wave widened for the outputs on which it cuts points that a later wave is sure of."""
    fitted = wave.predictor
    if (
        not sure
        or not isinstance(fitted, FittedEmulator)
        or isinstance(wave, FieldWave)  # each has summaries of its own
        or wave.needed.labels != sure.layout.labels
    ):
        return wave
    cut = wave.target_scores(wave.misfit(sure.input_array)) > 1
    if not cut.any():
        return wave
    points, targets = map(np.unique, np.nonzero(cut))
    found = diagnose(fitted, sure.take(points), wave.dependence.of(targets))
    if fitted.runs.stochastic:
        fitted = as_scattered(fitted, later.predictor, found.runs.input_array, found.layout)
    return evolve(wave, predictor=repair(fitted, found))


def _acting_on(earlier: Sequence[Wave], runs: Runs) -> Index:
    """The runs that earlier waves keep, which are those that matter; all, if they are too few."""
    inside = np.flatnonzero(within_all(tuple(earlier), runs.input_array, 1.0))
    return inside if len(inside) >= _LEAST_LOCAL_RUNS else np.arange(len(runs))


def _without_flat_misses(fitted: FittedEmulator, wave: Wave) -> FittedEmulator:
    """An output that has never moved, and misses its target, may yet move where no run has been."""
    values = fitted.runs.select(wave.needed).output_array
    flat = np.fmax.reduce(values) == np.fmin.reduce(values)
    if not flat.any():
        return fitted
    missed = (wave.target_scores(wave.misfit(fitted.runs.input_array)) > 1).all(axis=0)
    stuck = wave.dependence.of(np.flatnonzero(missed & ~wave.dependence.any(~flat[None])[0]))
    flat = np.isin(wave.needed.cells, stuck.cells)
    reason = "it is the same in every run, and misses its target"
    return fitted.with_surfaces(
        {
            column: Uninformed(each[np.isfinite(each)], reason)
            for column, each in zip(
                fitted.layout.locate(wave.needed)[flat].tolist(), values.T[flat], strict=True
            )
        }
    )


def note_validation(study: Study) -> Study:
    """Record how the latest wave's emulators fare in cross-validation, where it acts."""
    wave = study.region.waves[-1]
    if not isinstance(wave.predictor, FittedEmulator):
        return study
    for label, reason in list(wave.predictor.failures.items())[:5]:
        study = study.noting(
            f"{label} rules nothing out in this wave: {reason}.", level=logging.WARNING
        )
    found = validate(wave).at(_acting_on(study.region.waves[:-1], wave.predictor.runs))
    two, three = map(found.diagnostics.within, (2, 3))
    some = len(found.acceptable) < len(wave.predictor.runs)
    where = f" at the {counted(len(found.acceptable), 'run')} that earlier waves keep" * some
    finding = (
        f"Of its cross-validated errors{where}, {two:.0%} are within two sd, "
        f"and {three:.0%} within three"
    )
    # A stochastic run can be acceptable by luck, so its count would say little.
    if (acceptable := found.acceptable.sum()) and not study.runs.stochastic:
        lost = len(found.wrongly_ruled_out)
        finding += f"; it rules out {lost} of {counted(acceptable, 'acceptable run')}"
    return study.noting(f"{finding}.", validation=found)


def note_unreachable(study: Study, wave: Wave) -> Study:
    """Name the targets that are further from every run than the runs are from each other."""
    runs = wave.as_seen(study.runs.successful())
    if not len(runs) or (study.region.volume and not wave.predictor.separable):
        return study
    reality = wave.reality_of(runs)
    values, misfit = reality.means, Misfit.of(reality, wave.observations)
    missed = (wave.target_scores(misfit) > 1).all(axis=0)
    least, most = np.fmin.reduce(values), np.fmax.reduce(values)
    far = np.flatnonzero(missed & (np.abs(misfit.miss).min(axis=0) > most - least))
    if not far.size:
        return study
    labels, targets = wave.observations.layout.labels, wave.observations.moments.means[0]
    named = (
        f"{labels[at]} ({targets[at]:.4g}, against {least[at]:.4g} to {most[at]:.4g})" for at in far
    )
    return study.noting(
        f"Far outside every run is the target for {listing(named, 4)}. Check its units.",
        level=logging.WARNING,
        unreachable=[labels[at] for at in far],
    )
