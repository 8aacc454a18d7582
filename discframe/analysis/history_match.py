"""History matching: ruling out the inputs that cannot reproduce the observations."""

from collections.abc import Mapping
from math import ceil
from typing import Any, Literal

import pandas as pd
import xarray as xr
from attrs import evolve, field, frozen
from attrs.validators import optional

from discframe.analysis.batches import without_short_wave
from discframe.analysis.entropy import NOT_JOINT, entropy_design
from discframe.analysis.field_wave import field_wave
from discframe.analysis.prediction import (
    by_summaries,
    check_discrepancy,
    check_emulator,
    is_direct,
    new_inputs,
    predictor_for,
)
from discframe.analysis.selection import informative
from discframe.analysis.stopping import is_confirmed, is_precise, keeps_nearly_all, second_look
from discframe.analysis.stopwatch import Stopwatch
from discframe.analysis.validation import cut_checked, note_unreachable, note_validation
from discframe.core.arrays import Array
from discframe.core.dependence import learns
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import InputError, count, counted, instance, one_of, positive
from discframe.core.implausibility import FEW_TARGETS, default_cutoff
from discframe.core.layout import Outputs
from discframe.core.observations import Observations
from discframe.core.runs import Runs
from discframe.core.seeds import derive_seed
from discframe.core.wave import Rule, Wave, check_measure
from discframe.core.words import percent
from discframe.discrepancy.structural import StructuralDiscrepancy
from discframe.emulators.field.emulator import FieldEmulator
from discframe.study.analysis import Analysis
from discframe.study.record import Study

Design = Literal["space-filling", "entropy"]

MOST_WAVES = 15

DIRECT_RUNS = 750
"""The runs that a direct match makes by default, as in the paper."""


_EMPTY = "no matching input was found"
_DIRECT = "the simulator was used directly, so there is no emulator error"
_PRECISE = "emulator error no longer matters"


@frozen(repr=False)
class HistoryMatch(Analysis):
    """Cuts the study's region by waves of runs, emulation and implausibility, (7.2) and (7.3).

    A fast simulator is matched directly, in one wave. Otherwise waves go on until emulator
    error no longer matters, or the budget is spent. With no simulator there is one wave, on the
    runs at hand; see :meth:`ask` and :meth:`tell`. An empty region is a result, not an error.

    Args:
        discrepancy: How reality may differ from the simulator. By default, the study's own; with
            neither, the simulator is taken to be perfect.
        emulator: What to fit to each output. By default a ``BayesLinearEmulator``, or nothing
            if the simulator is fast. A ``FieldEmulator`` judges over 50 observations together,
            through a few summaries.
        design: Where runs go after the first wave: ``"space-filling"`` spreads them through the
            region, and ``"entropy"`` puts them where they best show which inputs match.
        runs: The inputs in each wave. By default, five for each input of the space at first and
            then three, and at least 20; or 750 for a direct match. Runs already in the region
            count towards the first wave. In an entropy design it is the size of a batch, and may
            be one: a wave is refitted after each batch until it has the default size.
        budget: The most runs to make; by default, those of ``waves`` waves.
        waves: The most waves; by default 15, unless there is a budget.
        cutoff: The greatest implausibility kept: by default three, rising slowly past 50 targets.
        rule: ``"guarded"`` cuts only what would fail even with the emulator three sds out;
            ``"standard"`` cuts on (7.3) alone. For a direct match they are the same.
        nth: Judge an input by its nth-largest implausibility.
        multivariate: Judge it instead by all its misses together, with their correlations.
        outputs: Which of the observed outputs to match; all by default.
        most_outputs: With more targets than this, each wave emulates the most informative.
        replicates: The runs at each input of a stochastic simulator.
    """

    discrepancy: Discrepancy | None = field(
        default=None, validator=instance(Discrepancy, optional=True)
    )
    emulator: Emulator | None = field(
        default=None, kw_only=True, validator=instance(Emulator, optional=True)
    )
    design: Design = field(
        default="space-filling", kw_only=True, validator=one_of("space-filling", "entropy")
    )
    runs: int | None = field(default=None, kw_only=True, validator=count(1, 10**6))
    budget: int | None = field(default=None, kw_only=True, validator=count(0))
    waves: int | None = field(default=None, kw_only=True, validator=count(1, 100))
    cutoff: float | None = field(default=None, kw_only=True, validator=optional(positive))
    rule: Rule = field(default="guarded", kw_only=True, validator=one_of("guarded", "standard"))
    nth: int = field(default=1, kw_only=True, validator=count())
    multivariate: bool = field(default=False, kw_only=True)
    outputs: Outputs = field(default=None, kw_only=True)
    most_outputs: int = field(default=FEW_TARGETS, kw_only=True, validator=count())
    replicates: int = field(default=5, kw_only=True, validator=count())

    @property
    def leaves_discrepancy(self) -> bool:
        """Whether it was given one."""
        return self.discrepancy is not None

    def check(self, study: Study) -> None:
        """Refuse a study without observations, and a discrepancy that does not cover them."""
        targets = self._targets(study)
        most = (
            len(targets)
            if is_direct(study, self.emulator)
            else min(len(targets), self.most_outputs)
        )
        check_measure(most, self.nth, self.multivariate)
        check_emulator(self.emulator, study)
        if self._sequential(study) and (self.multivariate or self._by_summaries(study)):
            raise InputError(NOT_JOINT)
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

    def size(self, study: Study) -> int:
        """How many inputs the next wave, or batch, has."""
        return self._size(study, first=not study.region.waves)

    def _size(self, study: Study, first: bool) -> int:
        if is_direct(study, self.emulator):
            return self.runs or DIRECT_RUNS
        usual = _usual_size(study, first)
        return (
            max(self.runs or 0, usual) if first and self._sequential(study) else self.runs or usual
        )

    def _sequential(self, study: Study) -> bool:
        return self.design == "entropy" and not is_direct(study, self.emulator)

    def _most_batches(self, study: Study) -> int:
        if not self._sequential(study):
            return self._most_waves
        each = ceil(_usual_size(study, first=False) / self._size(study, first=False))
        return self._most_waves * each if study.region.waves else 1 + (self._most_waves - 1) * each

    def planned_runs(self, study: Study) -> int:
        """The runs of every wave that it may make; it often stops sooner."""
        if study.simulator is None:
            return 0
        later = 0 if is_direct(study, self.emulator) else self._most_batches(study) - 1
        inputs = self.size(study) + later * self._size(study, first=False)
        runs = inputs * (self.replicates if study.runs.stochastic else 1)
        return runs if self.budget is None else min(runs, self.budget)

    @property
    def _most_waves(self) -> int:
        return self.waves or (100 if self.budget else MOST_WAVES)

    def ask(self, study: Study, count: int | None = None) -> xr.Dataset:
        """The inputs to run next, along ``point``: by default, one wave's or batch's worth."""
        return study.space.dataset(self._new_inputs(study, count or self.size(study)))

    def _new_inputs(self, study: Study, count: int) -> Array:
        if not (self._sequential(study) and study.region.waves):
            return new_inputs(study, count)
        chosen = entropy_design(
            study.region,
            count,
            derive_seed(study.seed, "design", len(study.runs)),
            avoid=study.runs.input_array,
            replicates=self.replicates if study.runs.stochastic else 1,
        )
        return study.space.array(chosen)

    def tell(
        self, study: Study, runs: Runs | xr.Dataset | pd.DataFrame | Mapping[str, Any]
    ) -> Study:
        """The study after one wave on these runs and all earlier ones. It makes no run itself."""
        runs = runs if isinstance(runs, Runs) else Runs.from_data(study.space, runs)
        return evolve(self, budget=0).run(study.including(runs))

    def apply(self, study: Study) -> Study:
        """Add waves to the study's region."""
        study = study.without_conclusions() if self.discrepancy else study
        study, size = self._reopened(study), self.size(study)
        replicates = self.replicates if study.runs.stochastic else 1
        # The run that showed what the outputs are belongs to this match.
        spent = int((study.runs.wave > len(study.region.waves)).sum()) if self.budget else 0
        wanted = size - int(study.region.contains(study.runs.input_array).sum()) // replicates
        stopwatch = Stopwatch()
        for _ in range(self._most_batches(study)):
            if self.budget is not None:
                wanted = min(wanted, (self.budget - spent) // replicates)
            was_empty = not study.region.volume
            if wanted > 0 and study.simulator is not None:
                choose = second_look if was_empty else self._new_inputs
                inputs = choose(study, wanted)
                study = study.simulate(inputs.repeat(replicates, axis=0))
                spent += len(inputs) * replicates
            with study.kept_on_error():
                study = self._wave(study)
            wanted = self.size(study)
            if reason := self._reason_to_stop(study, spent + replicates, was_empty):
                break
            if self.emulator is None:
                stopwatch.suggest_direct(study)
        else:
            waves = counted(self._most_waves, "wave")
            limit = f"emulator error still mattered at its limit of {waves}"
            reason = limit if study.region.volume else _EMPTY
        last = study.region.waves[-1] if self._by_summaries(study) else self._whole_wave(study)
        study = note_unreachable(study, last)
        return study.noting(
            f"The match stopped because {reason}.",
            stopped=reason,
            settled=reason in (_DIRECT, _PRECISE),
        )

    def _reopened(self, study: Study) -> Study:
        """The study, with any earlier wave that was bolder than this match judged again."""
        if (discrepancy := self.discrepancy) is None or not study.region.waves:
            return study
        if learns(discrepancy):
            discrepancy = discrepancy.bound_to(predictor_for(study, self.emulator))
        region = study.region.rejudged(discrepancy, study.runs.successful().input_array)
        if region is study.region:
            return study
        return study.replace(region=region).noting(
            "Earlier waves assumed less discrepancy than this match, and were judged again."
        )

    def _whole_wave(self, study: Study) -> Wave:
        """A wave on every target. Its emulators are not fitted until they are used."""
        predictor, targets = predictor_for(study, self.emulator), self._targets(study)
        discrepancy = StructuralDiscrepancy.of(self.discrepancy or study.discrepancy, predictor)
        return Wave(
            predictor,
            targets,
            discrepancy,
            self.cutoff or default_cutoff(len(targets)),
            self.rule,
            self.nth,
        )

    def _by_summaries(self, study: Study) -> bool:
        return self.nth == 1 and by_summaries(self.emulator, self._targets(study))

    def _wave(self, study: Study) -> Study:
        if self._sequential(study):
            study = without_short_wave(study, self._targets(study), _usual_size(study, first=False))
        wave = whole = self._whole_wave(study)
        if self._by_summaries(study):
            wave = field_wave(study, whole, self.cutoff)
            study = wave.projection.note(study)
        else:
            wave = self._narrowed(study, wave)
        region = cut_checked(study.region, wave, study.runs)
        # A discrepancy that was measured outlives one that is given for a single match.
        kept = wave.discrepancy
        if _is_measured(study.discrepancy) and not _is_measured(kept):
            kept = StructuralDiscrepancy.of(study.discrepancy, whole.predictor)
        study = study.replace(region=region, discrepancy=kept)
        if region.conflict:
            finding = f": {region.conflict}"
        else:
            kept_runs = f"{len(study.retained())} of {counted(len(study.runs), 'run')}"
            finding = f" leaves {percent(region.volume)} of the space, and {kept_runs}."
        return note_validation(study.noting(f"Wave {len(region.waves)}{finding}"))

    def _narrowed(self, study: Study, wave: Wave) -> Wave:
        """The wave on as many targets as are worth emulating, each on its own."""
        if isinstance(self.emulator, FieldEmulator):
            wave = evolve(
                wave, predictor=predictor_for(study, self.emulator.scalar(study.runs.stochastic))
            )
        if wave.predictor.separable and len(wave.observations) > self.most_outputs:
            retained = study.retained()
            chosen = informative(
                wave, retained if len(retained) > 3 else wave.predictor.runs, self.most_outputs
            )
            wave = evolve(wave, observations=wave.observations.take(chosen))
        return evolve(wave, multivariate=self.multivariate)

    def _reason_to_stop(self, study: Study, needed: int, was_empty: bool) -> str | None:
        direct = is_direct(study, self.emulator)
        unaided = study.simulator is None or self.budget == 0
        spent = self.budget is not None and needed > self.budget
        if not study.region.volume:
            # Emulators may be wrong beyond their runs, so look again before giving up.
            return _EMPTY if direct or unaided or spent or was_empty else None
        if direct:
            return _DIRECT
        if self._settled(study):
            return _PRECISE
        if unaided:
            return "it needs more runs, which it cannot make itself"
        if spent:
            budget = counted(self.budget or 0, "run")
            return f"it spent its budget of {budget} while emulator error still mattered"
        return None

    def _settled(self, study: Study) -> bool:
        """Whether more runs would remove hardly any of the region."""
        if not is_confirmed(study):
            return False
        emulated = study.region.waves[-1].observations
        narrowed = len(emulated) < len(self._targets(study)) and not self._by_summaries(study)
        # The targets that were not emulated must also have nothing left to say.
        if narrowed and not keeps_nearly_all(self._whole_wave(study), study.retained()):
            return False
        return is_precise(study)


def _is_measured(discrepancy: Discrepancy | None) -> bool:
    return getattr(discrepancy, "internal", None) is not None


def _usual_size(study: Study, first: bool) -> int:
    # Small waves put more of the runs where they matter, but the first must see everything.
    return max((5 if first else 3) * len(study.space), 20)
