"""A wave that judges a whole field by its summaries."""

from attrs import field, frozen

from discframe.analysis.prediction import focused
from discframe.analysis.projected import ProjectedDiscrepancy
from discframe.analysis.projection import Projection
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import FittedEmulator
from discframe.core.observations import Observations
from discframe.core.runs import Runs
from discframe.core.wave import Wave
from discframe.emulators.field.emulator import FittedField
from discframe.study.record import Study


@frozen(eq=False, repr=False, slots=False)
class FieldWave(Wave):
    """A wave on a projection's summaries, whose discrepancy is still that of the field."""

    projection: Projection = field(kw_only=True)

    def as_seen(self, runs: Runs) -> Runs:
        """The runs, with their summaries as outputs."""
        own = runs.layout.grid.key == self.predictor.layout.grid.key
        return runs if own else self.projection.of_runs(runs)

    def for_targets(self, discrepancy: Discrepancy) -> Discrepancy:
        """A discrepancy of the field as one of the summaries."""
        return ProjectedDiscrepancy(self.projection, discrepancy)


def summarised(
    study: Study,
    field: FittedField,
    observations: Observations,
    discrepancy: Discrepancy,
    correcting: bool = False,
) -> tuple[Projection, FittedEmulator]:
    """The summaries that stand for a field's observations, and their emulators."""
    projection = Projection.of(field.runs, observations, discrepancy, field.options, correcting)
    return projection, projection.emulated(
        focused(study, field.options.emulator), field.failed_inputs
    )


def field_wave(study: Study, wave: Wave, cutoff: float | None) -> FieldWave:
    """``wave``, which has a field emulator, as one that judges all its summaries together."""
    assert isinstance(wave.predictor, FittedField)
    projection, fitted = summarised(study, wave.predictor, wave.observations, wave.discrepancy)
    return FieldWave(
        fitted,
        projection.observations,
        wave.discrepancy,
        cutoff or 3.0,
        wave.rule,
        multivariate=True,
        projection=projection,
    )
