"""Checks of what the plots are given."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from discframe.analysis.abc.particles import Generations
from discframe.analysis.choice import Choices
from discframe.analysis.informed import InformedSubspace
from discframe.analysis.risk import Risk
from discframe.analysis.scaling import Response
from discframe.core.consistency import Consistency
from discframe.core.errors import InputError, require_count, unknown
from discframe.core.forecast import PooledForecast
from discframe.core.region import Region
from discframe.core.wave import Wave
from discframe.statespace.filtering import Filtering
from discframe.statespace.model import StateSpaceModel
from discframe.statespace.paths import Paths
from discframe.statespace.smc2 import NO_FORECAST
from discframe.study.record import Study

Kind = TypeVar("Kind")
Names = str | Sequence[str]

_RESULTS: dict[type, tuple[str, str]] = {
    Choices: ("choices", "a ControlChoice"),
    Consistency: ("consistency", "a Calibration, or a Forecast that is weighted by fit"),
    Filtering: ("filtering", "a ParticleFilter"),
    Generations: ("generations", "an ABC"),
    InformedSubspace: ("reduction", "a Reduction"),
    Paths: ("paths", "a ParticleSmoother"),
    Risk: ("risk", "a Forecast with above= or below="),
    Response: ("scaling", "a DiscrepancyScaling"),
}


def require_study(study: object) -> Study:
    """Refuse anything but a study."""
    if not isinstance(study, Study):
        raise InputError(f"This plot needs a Study, not {type(study).__name__}.")
    return study


def is_state_space(study: Study) -> bool:
    """Whether it is of a state-space model. One that was opened alone shows it by its results."""
    return (
        isinstance(study.simulator, StateSpaceModel)
        or not study.results.keys().isdisjoint(("evidence", "filtering", "paths"))
        or (study.posterior is not None and study.posterior.why_no_forecast == NO_FORECAST)
    )


def lacks(study: Study, what: str, analysis: str) -> InputError:
    """The refusal of a plot of another method's result, which a filter's user would not run."""
    if is_state_space(study):
        return InputError(
            f"This study has no {what}. The plots of a state-space model are filtering, paths, "
            "forecast, posterior and evidence."
        )
    return InputError(f"This study has no {what}: run {analysis}.")


def forecast_in(source: Study | PooledForecast) -> PooledForecast:
    """A forecast that is given itself, or else as a study that must have one."""
    if isinstance(source, PooledForecast):
        return source
    if (forecast := require_study(source).forecast) is None:
        advice = "a Forecast, which needs a region that is not empty"
        if is_state_space(source):
            advice = "a ParticleSmoother, on a model whose times go on past the last observation"
        raise InputError(f"This study has no forecast: run {advice}.")
    return forecast


def result_of(study: Study, kind: type[Kind]) -> Kind:
    """The result of some kind, of a study that must have one."""
    name, analysis = _RESULTS[kind]
    if not isinstance(found := require_study(study).results.get(name), kind):
        if kind in (Filtering, Paths):
            raise InputError(f"This study has no results[{name!r}]: run {analysis}.")
        raise lacks(study, f"results[{name!r}]", analysis)
    return found


def result_in(source: Study | Kind, kind: type[Kind]) -> Kind:
    """A result that is given itself, or else as the study that has it."""
    return source if isinstance(source, kind) else result_of(require_study(source), kind)


def waves_of(study: Study) -> tuple[Wave, ...]:
    """The waves of a study that must have some."""
    if not (waves := require_study(study).region.waves):
        raise lacks(study, "waves", "a HistoryMatch")
    return waves


def wave_of(study: Study, number: int | None) -> Wave:
    """One wave, counting from 1; by default, the last."""
    waves = waves_of(study)
    if number is not None:
        require_count("wave", number, 1, len(waves))
    return waves[(number or len(waves)) - 1]


def region_in(source: Study | Region) -> Region:
    """A region that has waves, given itself or as its study."""
    if not isinstance(source, Region):
        waves_of(source)
        return source.region
    if not source.waves:
        raise InputError("This region has no waves: run a HistoryMatch.")
    return source


def named(names: Names, known: Sequence[str], argument: str, what: str) -> list[str]:
    """The names that were given as ``argument``, without repeats, each of them ``known``."""
    chosen = list(dict.fromkeys([names] if isinstance(names, str) else names))
    if wrong := [name for name in chosen if name not in known]:
        raise InputError(f"In {argument}, {unknown(what, wrong[0], known)}")
    return chosen


def labelled(given: object, kind: type[Kind], label: str) -> dict[str, Kind]:
    """One ``kind`` under ``label``, or several under their own labels."""
    several: Mapping[Any, Any]
    several = given if isinstance(given, Mapping) and given else {label: given}
    for value in several.values():
        if not isinstance(value, kind):
            raise InputError(
                f"Expected {kind.__name__}, alone or in a dict by label, "
                f"but found {type(value).__name__}."
            )
    return {str(name): value for name, value in several.items()}
