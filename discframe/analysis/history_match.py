"""History matching: ruling out the inputs that cannot reproduce the observations."""

import numpy as np
from attrs import field, frozen

from discframe.analysis.prediction import (
    check_discrepancy,
    is_direct,
    predictor_for,
    usual_runs,
    with_new_runs,
)
from discframe.core.analysis import Analysis
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import InputError, count, instance, one_of, positive
from discframe.core.layout import Outputs
from discframe.core.observations import Observations
from discframe.core.study import Study
from discframe.core.wave import Rule, Wave
from discframe.discrepancy.structural import StructuralDiscrepancy

DIRECT_RUNS = 750
"""The runs that a direct match makes by default, as in the paper."""

_NEGLIGIBLE = 0.1  # an emulator sd below this share of the tolerance no longer matters


@frozen
class HistoryMatch(Analysis):
    """Cuts the study's region by waves of runs, emulation and implausibility, (7.2) and (7.3).

    A fast simulator is matched directly, in one wave. Otherwise waves go on until emulator
    error no longer matters, or ``waves`` is reached. With no simulator there is one wave, on
    the runs at hand. An empty region is a result, not an error.

    Args:
        discrepancy: How reality may differ from the simulator. By default, the study's own; with
            neither, the simulator is taken to be perfect.
        emulator: What to fit to each output. By default a ``BayesLinearEmulator``, or nothing
            if the simulator is fast.
        runs: The runs in each wave: by default ten an input and at least 20, or 750 for a
            direct match. Runs already in the region count towards the first wave.
        waves: The most waves.
        cutoff: The greatest implausibility kept.
        rule: ``"guarded"`` cuts only what would fail even with the emulator three sds out;
            ``"standard"`` cuts on (7.3) alone. For a direct match they are the same.
        outputs: Which of the observed outputs to match; all by default.
    """

    discrepancy: Discrepancy | None = field(
        default=None, validator=instance(Discrepancy, optional=True)
    )
    emulator: Emulator | None = field(
        default=None, kw_only=True, validator=instance(Emulator, optional=True)
    )
    runs: int | None = field(default=None, kw_only=True, validator=count(1, 10**6))
    waves: int = field(default=5, kw_only=True, validator=count(1, 100))
    cutoff: float = field(default=3.0, kw_only=True, validator=positive)
    rule: Rule = field(default="guarded", kw_only=True, validator=one_of("guarded", "standard"))
    outputs: Outputs = field(default=None, kw_only=True)

    def check(self, study: Study) -> None:
        """Refuse a study without observations, and a discrepancy that does not cover them."""
        targets = self._targets(study)
        if study.layout is not None:
            check_discrepancy(
                self.discrepancy, study, study.layout.take(targets.locate(study.layout))
            )

    def _targets(self, study: Study) -> Observations:
        if study.observations is None:
            raise InputError("A history match needs observations: Study(simulator, observations).")
        return (
            study.observations if self.outputs is None else study.observations.select(self.outputs)
        )

    def apply(self, study: Study) -> Study:
        """Add waves to the study's region."""
        if self.discrepancy is not None and study.region.waves:
            region = study.region.rejudged(self.discrepancy, study.runs.successful().input_array)
            if region is not study.region:
                study = study.replace(region=region).noting(
                    "Earlier waves assumed less discrepancy than this match, and were judged again."
                )
        size = self.runs or (DIRECT_RUNS if is_direct(study, self.emulator) else usual_runs(study))
        needed = size - int(study.region.contains(study.runs.input_array).sum())
        for number in range(1, self.waves + 1):
            study = self._wave(with_new_runs(study, needed if number == 1 else size))
            if reason := self._reason_to_stop(study):
                break
        else:
            reason = (
                f"it reached its limit of {self.waves} waves while emulator error still mattered"
            )
        return study.noting(f"The match stopped because {reason}.", stopped=reason)

    def _wave(self, study: Study) -> Study:
        predictor = predictor_for(study, self.emulator)
        discrepancy = StructuralDiscrepancy.of(self.discrepancy or study.discrepancy, predictor)
        region = study.region.cut(
            Wave(predictor, self._targets(study), discrepancy, self.cutoff, self.rule)
        )
        study = study.replace(region=region, discrepancy=discrepancy)
        if not region.volume:
            return study.noting(f"Wave {len(region.waves)}: {region.explain_empty()}")
        return study.noting(
            f"Wave {len(region.waves)} leaves {100 * region.volume:.3g}% of the space, "
            f"and {len(study.retained())} of {len(study.runs)} runs."
        )

    def _reason_to_stop(self, study: Study) -> str | None:
        if not study.region.volume:
            return "no matching input was found"
        if is_direct(study, self.emulator):
            return "the simulator was used directly, so there is no emulator error"
        misfit = study.region.waves[-1].misfit(study.region.witnesses[:500])
        # A point is settled once the emulator is precise, or it matches whatever the error.
        certain = misfit.distance + 3 * misfit.emulator_sd <= self.cutoff * misfit.tolerance
        if (
            np.mean((certain | (misfit.emulator_sd <= _NEGLIGIBLE * misfit.tolerance)).all(axis=1))
            >= 0.95
        ):
            return "emulator error no longer matters"
        return "there is no simulator to make more runs" if study.simulator is None else None
