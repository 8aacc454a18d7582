"""From study.toml to a study and its pipeline. Paths start at the current directory."""

import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from attrs import evolve, field, frozen

from discframe.cli.studyfile.building import Distribution, call, function, instance
from discframe.cli.studyfile.keys import keys_of
from discframe.cli.studyfile.names import mistake_in, split_kind
from discframe.cli.studyfile.places import MistakeError, at
from discframe.core.derived import DerivedOutput
from discframe.core.discrepancy import Discrepancy
from discframe.core.errors import InputError, count, unknown
from discframe.core.field_parameter import FieldParameter
from discframe.core.observations import Observations
from discframe.core.parameter import Parameter
from discframe.core.perturbation import Perturbation
from discframe.core.runs import Runs
from discframe.core.simulator import Simulator
from discframe.core.space import ParameterSpace
from discframe.discrepancy.external import ExternalDiscrepancy
from discframe.statespace.model import StateSpaceModel
from discframe.study.analysis import Analysis, Pipeline
from discframe.study.record import Study
from discframe.tables import read_ranges, read_runs, read_series, read_targets
from discframe_adapters import load_adapter

Table = Mapping[str, Any]

RUN_FOLDERS = "work"
"""Where a program's runs keep their files and logs, unless the study file says otherwise."""

_NO_RANGES = "a study needs [ranges], or [fields]."


@frozen(kw_only=True)
class StudyFile:
    """The top level of study.toml. A table that needs another to be built is left as it is."""

    seed: int = field(default=0, validator=count(0, 2**63))
    reuse: str | None = None
    simulator: Table | None = None
    ranges: str | Mapping[str, tuple[float, float] | Parameter] = field(factory=dict)
    fields: Mapping[str, FieldParameter] = field(factory=dict)
    priors: Mapping[str, Distribution] = field(factory=dict)
    observations: Observations | None = None
    targets: str | None = None
    derived: Sequence[DerivedOutput] = ()
    runs: str | Sequence[str] = ()
    perturbations: Sequence[Perturbation] = ()
    pipeline: Sequence[Table]
    cluster: Table | None = None

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read a file, and refuse any top-level key or type that is wrong."""
        try:
            tables = tomllib.loads(path.read_text("utf-8-sig"))
        except UnicodeDecodeError:
            raise InputError("it is not text in UTF-8. Save it as that.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"it is not valid TOML: {error}.") from None
        dim = _time_axis(tables.get("simulator"))
        if isinstance(tables.get("observations"), dict):
            tables["observations"].setdefault("dim", dim)
        try:
            return call(cls, tables)
        except MistakeError as error:
            if error.places[-1] != "lengths" or not error.cause.startswith("expected a table,"):
                raise
            hint = f"Give one for each dimension, as in {{ {dim} = 12 }}."
            raise MistakeError(f"{error.cause} {hint}", error.places) from None

    def build(self) -> tuple[Study, Pipeline]:
        """The study, with no folder yet, and its checked pipeline. No run is made."""
        space = self._space() if self.ranges or self.fields else None
        simulator = self._simulator(space)
        if space is None:
            space = self._own_space(simulator)
        observations, discrepancy = self._observations()
        study = Study(
            simulator,
            observations,
            seed=self.seed,
            reuse=self.reuse,
            space=space,
            runs=self._runs(space),  # type: ignore[arg-type]
            derived=tuple(self.derived),
            discrepancy=discrepancy,
        )
        with at("pipeline"):
            if not self.pipeline:
                raise InputError('it has no steps. Add one, such as kind = "HistoryMatch".')
            steps = [self._step(number, study) for number in range(len(self.pipeline))]
        if self.perturbations and not any(hasattr(step, "perturbations") for step in steps):
            raise InputError('no step uses the perturbations. Add a "DiscrepancyAssessment".')
        return study, Pipeline(steps)

    def _space(self) -> ParameterSpace:
        with at("ranges"):
            given = self.ranges
            given = read_ranges(given).parameters if isinstance(given, str) else given
            if twice := sorted(given.keys() & self.fields.keys()):
                raise InputError(f"{twice[0]!r} is in fields too.")
            space = ParameterSpace({**given, **self.fields})
        parameters = dict(space.parameters)
        for name, prior in self.priors.items():
            with at("priors"), at(name):
                if name not in parameters:
                    raise InputError(unknown("input", name, parameters))
                parameters[name] = evolve(parameters[name], prior=prior)
        return ParameterSpace(parameters)

    def _own_space(self, simulator: Simulator | None) -> ParameterSpace:
        if simulator is None:
            raise InputError(_NO_RANGES)
        if self.priors:
            raise InputError("[priors] go with [ranges]. This simulator has its own of both.")
        return simulator.space

    def _simulator(self, space: ParameterSpace | None) -> Simulator | None:
        if self.simulator is None:
            if not self.runs:
                raise InputError("a study needs a [simulator], or runs that were made elsewhere.")
            return None
        with at("simulator"):
            kind, table = split_kind(self.simulator, "subprocess")
            adapter = function(kind) if ":" in kind else load_adapter(kind)
            keys = keys_of(adapter)
            if space is None and (":" not in kind or "space" in keys):
                raise InputError(_NO_RANGES)
            defaults: dict[str, Any] = {"folder": RUN_FOLDERS} if kind == "subprocess" else {}
            if ":" in kind and "times" in keys and keys["times"].needed:
                defaults = self._observed_times()
            made = call(adapter, _with_series(table), {"space": space}, defaults)
            own = getattr(made, "space", None)
            if not isinstance(made, Simulator) or own is None or space not in (None, own):
                raise InputError(f"{kind} must give a Simulator whose space is the ranges.")
            if isinstance(made, StateSpaceModel):
                _try(made, kind.rpartition(":")[0])
            return made

    def _observed_times(self) -> dict[str, Any]:
        """Every row of the observations, empty ones too, if they lie along one dimension."""
        along = self.observations.layout.grid.template.indexes if self.observations else {}
        return {"times": next(iter(along.values())).to_numpy()} if len(along) == 1 else {}

    def _observations(self) -> tuple[Observations | None, Discrepancy | None]:
        if self.targets is None:
            return self.observations, None
        if self.observations is not None:
            raise InputError("give either targets or [observations], not both.")
        with at("targets"):
            observations, parts = read_targets(self.targets, labelled=True)
            return observations, ExternalDiscrepancy(**parts) if any(parts.values()) else None

    def _runs(self, space: ParameterSpace) -> Runs | None:
        files = [self.runs] if isinstance(self.runs, str) else self.runs
        with at("runs"):
            parts = [read_runs(file, space, labelled=True) for file in files]
            if not parts:
                return None
            runs = Runs.join(parts)
            return runs.as_replicates() if runs.disagree() else runs

    def _step(self, number: int, study: Study) -> Analysis:
        with at(number):
            shared = {"perturbations": self.perturbations, "external": study.discrepancy}
            step = instance(Analysis, self.pipeline[number], **shared)  # type: ignore[type-abstract]
            step.check(study)
            return step


def _time_axis(simulator: object) -> str:
    """The dimension along which a table's rows lie by default: the only one in ``coords``."""
    coords = simulator.get("coords") if isinstance(simulator, Mapping) else None
    return next(iter(coords)) if isinstance(coords, Mapping) and len(coords) == 1 else "time"


def _with_series(simulator: Table) -> Table:
    """The simulator's table, with each setting or forcing that names a ``file`` read from it."""
    read = dict(simulator)
    for key in ("settings", "forcing"):
        given = simulator.get(key)
        for name, value in given.items() if isinstance(given, Mapping) else ():
            if isinstance(value, Mapping) and "file" in value:
                with at(key), at(name):
                    # A forcing lies along time, whatever the outputs call it.
                    axis = "dim" if key == "settings" else "along"
                    defaults = {"column": name, axis: _time_axis(simulator)}
                    read[key] = {**read[key], name: call(read_series, value, defaults=defaults)}
    return read


def _try(model: StateSpaceModel, file: str) -> None:
    """A filter has no failed runs in which to record a mistake, so find it now."""
    try:
        model.trial()
    except InputError:
        raise
    except Exception as error:  # noqa: BLE001 - the user's mistake, whatever it is
        raise mistake_in(file, error) from None
