"""Finding the directions of the inputs and the outputs that the observations inform."""

import logging
from collections.abc import Callable
from numbers import Real

import numpy as np
import xarray as xr
from attrs import evolve, field, frozen

from discframe.analysis.informed import InformedSubspace
from discframe.analysis.linearisation import MOST_SCORE, LaplacePosterior, Linearisation, scores_of
from discframe.analysis.prediction import (
    check_discrepancy,
    check_emulator,
    predictor_for,
    usual_runs,
)
from discframe.analysis.probing import STEP_LENGTHS, Probe
from discframe.analysis.refining import ready_to_emulate
from discframe.core.arrays import Array
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import (
    InputError,
    count,
    counted,
    instance,
    listing,
    positive,
    require_count,
)
from discframe.core.space import Points
from discframe.core.update import require_adjustable
from discframe.discrepancy.structural import StructuralDiscrepancy
from discframe.study.analysis import Analysis
from discframe.study.record import Study

_SETTLED = 0.3  # posterior sds from the mode


def _points(points: int | Points) -> int | Points:
    if not isinstance(points, Real | np.number):
        return points
    require_count("points", points, 0, 10_000)
    return int(points)


@frozen(eq=False, repr=False)
class Reduction(Analysis):
    """Finds the likelihood-informed subspace, and leaves it as ``results["reduction"]``.

    ::

        (Var eps + Var e)^-1/2  J  (Var x)^1/2  =  U diag(s) V

    The rows of V are the combinations of inputs that the observations say most about, and the
    columns of U are the combinations of observations that say it. For a linear simulator with
    Gaussian priors, no other directions lose less information at any rank.

    Args:
        discrepancy: By default, the study's own.
        iterations: The most Gauss-Newton steps from the priors' medians towards the posterior
            mode. With 0, J is taken at the medians.
        points: How many draws from the Laplace posterior to average J'J over, as well as the
            mode; or the inputs themselves at which to do so.
        rank: How many directions to keep. By default, the fewest that meet ``tolerance``.
        tolerance: The information that the other directions may hold, in nats.
        jacobian: A function of the inputs by name. It returns the derivatives of the observed
            outputs at least, as a Dataset with a dimension ``input``. By default, J comes from
            finite differences, at one run for each input.
        emulator: Gives J in place of the simulator. Without a simulator, or with a stochastic
            one, the usual emulator does.
        step: Of the finite differences, in prior sds. Raise it if the outputs are rounded.
    """

    discrepancy: Discrepancy | None = field(
        default=None, validator=instance(Discrepancy, optional=True)
    )
    iterations: int = field(default=20, kw_only=True, validator=count(0, 1000))
    points: int | Points = field(default=0, kw_only=True, converter=_points)
    rank: int | None = field(default=None, kw_only=True, validator=count())
    tolerance: float = field(default=0.1, kw_only=True, validator=positive)
    jacobian: Callable[..., xr.Dataset] | None = field(default=None, kw_only=True)
    emulator: Emulator | None = field(
        default=None, kw_only=True, validator=instance(Emulator, optional=True)
    )
    step: float = field(default=1e-3, kw_only=True, validator=positive)

    def __attrs_post_init__(self) -> None:
        if self.jacobian is not None and (self.emulator or not callable(self.jacobian)):
            raise InputError("jacobian must be a function, and cannot be given with an emulator.")
        if self.step > 1:
            raise InputError(f"step is in prior sds, and must be at most 1, not {self.step}.")

    def check(self, study: Study) -> None:
        """Refuse a study without measurements, integer inputs, and a rank that cannot be had."""
        if study.observations is None or not len(study.observations.measurements()):
            raise InputError("A reduction needs measurements: Study(simulator, observations).")
        require_adjustable(study.observations)
        check_emulator(self.emulator, study)
        space = study.space
        if whole := [n for n in space if space[n].integer and space[n].lower < space[n].upper]:
            raise InputError(f"A reduction needs slopes, which integers lack: {listing(whole)}.")
        if not isinstance(self.points, int) and not space.contains(self.points).all():
            raise InputError("Some of the reduction's points are outside the ranges.")
        most = min(len(space), len(study.observations.measurements()) * (1 + self._extra(study)))
        if self.rank is not None and self.rank > most:
            raise InputError(
                f"These inputs and observations give at most {most} directions, not {self.rank}."
            )
        if study.layout is not None:
            observed = study.layout.select(study.observations.layout)
            check_discrepancy(self.discrepancy, study, observed)

    def _is_emulated(self, study: Study) -> bool:
        return self.emulator is not None or study.simulator is None or study.simulator.stochastic

    def _extra(self, study: Study) -> int:
        points = self.points
        return points if isinstance(points, int) else len(study.space.array(points))

    def planned_runs(self, study: Study) -> int:
        """A run for each input at each linearisation, and a few for each step between them."""
        if self._is_emulated(study):
            return 0 if study.simulator is None else usual_runs(study)
        each = 1 + len(study.space) if self.jacobian is None else 1
        linearisations = 1 + self.iterations + self._extra(study)
        return linearisations * each + self.iterations * len(STEP_LENGTHS)

    def apply(self, study: Study) -> Study:
        """Give the study its informed subspace."""
        probe = self._probe(study)
        try:
            here, laplace, distance = self._climb(probe)
            others = [probe.linearise(scores) for scores in self._others(study, laplace)]
        except BaseException:
            with probe.study.kept_on_error():
                raise
        found = InformedSubspace.of([here, *others], laplace, self.rank, self.tolerance)
        made = counted(len(probe.study.runs) - len(study.runs), "run")
        finding = f"{found.describe()} That took {made}."
        if lost := self.iterations and distance > _SETTLED:
            finding += (
                f" The search for the mode stopped about {distance:.2g} posterior sds short: "
                "raise iterations, or step if the outputs are rough."
            )
        level = logging.WARNING if lost else logging.INFO
        return probe.study.noting(finding, level=level, reduction=found)

    def _probe(self, study: Study) -> Probe:
        assert study.observations is not None
        measured, emulated = study.observations.measurements(), self._is_emulated(study)
        study = ready_to_emulate(study, self.emulator) if emulated else study
        with study.kept_on_error():
            predictor = predictor_for(study, self.emulator)
            total = StructuralDiscrepancy.of(self.discrepancy or study.discrepancy, predictor)
        emulator = predictor if emulated else None
        return Probe(study, measured, total, emulator, self.jacobian, self.step)

    def _climb(self, probe: Probe) -> tuple[Linearisation, LaplacePosterior, float]:
        """Gauss-Newton steps, each halved until it improves the fit."""
        space = probe.study.space
        here = probe.linearise(np.zeros(len(space)))
        laplace, distance = here.posterior(space)
        for _ in range(self.iterations):
            if distance <= _SETTLED or (better := probe.towards(here, laplace.centre)) is None:
                break
            here = probe.linearise(better)
            laplace, distance = here.posterior(space)
        if self.iterations and distance > _SETTLED:
            # The last step is known, or may turn out, to make the fit worse.
            laplace = evolve(laplace, centre=here.scores)
        return here, laplace, distance

    def _others(self, study: Study, laplace: LaplacePosterior) -> Array:
        if not isinstance(self.points, int):
            return scores_of(study.space, study.space.array(self.points))
        if not self.points:
            return np.empty((0, len(study.space)))
        return laplace.scores(self.points, study.seed).clip(-MOST_SCORE, MOST_SCORE)
