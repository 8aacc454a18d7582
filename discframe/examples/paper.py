"""The study of section 7 of the paper, from its first wave to its forecasts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import frozen

from discframe.analysis.assessment import DiscrepancyAssessment
from discframe.analysis.forecast import Forecast
from discframe.analysis.history_match import HistoryMatch
from discframe.core.forecast import PooledForecast
from discframe.core.moments import Moments
from discframe.core.perturbation import Perturbation
from discframe.core.runs import Runs
from discframe.discrepancy.experimenting import sources
from discframe.discrepancy.external import ExternalDiscrepancy
from discframe.examples import predator_prey
from discframe.examples.predator_prey import PEAKS, TRUE_INPUT, World, peak_names
from discframe.study.record import Study

CAUTIOUS = ExternalDiscrepancy(relative_sd=0.15)
EXTERNAL = ExternalDiscrepancy(relative_sd=0.02)
FIRST_WAVE_RUNS = 750
THIRD_WAVE_RUNS = 60


@frozen(eq=False)
class PaperStudy:
    """The study after each of its stages.

    The paper numbers waves by their runs: wave 1 is the whole design, wave 2 is what the first
    match keeps of it, and wave 3 is drawn from what the second match keeps.

    Attributes:
        world: The reality behind the observations.
        cautious: After the match at 15%.
        assessed: After the experiments, with the peaks derived from every run.
        early: ``assessed``, with a forecast of the second peaks from the wave 2 inputs.
        final: After the second match, with a forecast from the wave 3 inputs. If that match
            found no input, there is no forecast.
    """

    world: World
    cautious: Study
    assessed: Study
    early: Study
    final: Study

    @classmethod
    def run(
        cls, seed: int = 0, perturbations: Sequence[Perturbation] | None = None
    ) -> "PaperStudy":
        """Make a world and study it; by default with the perturbations as the paper prints them."""
        world = World.gillespie(seed)
        start = Study(predator_prey.simulator(), world.past, seed=seed)
        cautious = HistoryMatch(CAUTIOUS, runs=FIRST_WAVE_RUNS).run(start)
        assessment = DiscrepancyAssessment(perturbations or predator_prey.perturbations(), EXTERNAL)
        assessed = assessment.run(cautious).derive(*PEAKS)
        early = Forecast(
            peak_names(2),
            weighting="equal",
            inputs=cautious.retained().inputs,
            given=world.first_peaks,
        ).run(assessed)
        final = HistoryMatch(runs=1).run(assessed)  # the forecast makes the wave 3 runs
        if final.region.volume:
            final = Forecast(
                peak_names(2), weighting="equal", inputs=THIRD_WAVE_RUNS, given=world.first_peaks
            ).run(final)
        return cls(world, cautious, assessed, early, final)

    @property
    def waves(self) -> dict[str, Runs]:
        """The runs of each wave."""
        waves = {"wave 1": self.cautious.runs, "wave 2": self.cautious.retained()}
        if self.final.forecast is not None:
            runs = self.final.runs
            waves["wave 3"] = runs.take(runs.find(self.final.forecast.inputs))
        return waves

    @property
    def forecasts(self) -> dict[str, PooledForecast]:
        """The forecast from each wave that has one."""
        stages = {"wave 2": self.early, "wave 3": self.final}
        return {
            name: study.forecast for name, study in stages.items() if study.forecast is not None
        }

    def summary(self) -> dict[str, Any]:
        """The study's figures, as plain data."""
        stages = {"cautious": self.cautious, "rejudged": self.assessed, "final": self.final}
        return {
            "seed": self.final.seed,
            "true_input": TRUE_INPUT,
            "runs": {name: len(runs) for name, runs in self.waves.items()},
            "perturbed_runs": {name: len(runs) for name, runs in self.final.experiments.items()},
            "perturbed_runs_at_test_point": {
                name: len(experiment.perturbed)
                for name, experiment in sources(self.assessed).items()
            },
            "regions": {
                name: {
                    "volume": study.region.volume,
                    "volume_se": study.region.volume_se,
                    "contains_true_input": bool(study.region.contains(TRUE_INPUT)[0]),
                }
                for name, study in stages.items()
            },
            "first_wave_was_too_bold": "rejudged" in self.assessed.results,
            "second_peaks": {
                "truth": {name: _number(self.world.peaks[name]) for name in peak_names(2)},
                **{
                    wave: {"unadjusted": _table(forecast.before), "adjusted": _table(forecast)}
                    for wave, forecast in self.forecasts.items()
                },
            },
            "findings": list(self.final.findings),
        }


def _number(value: Any) -> float | None:
    """JSON has no NaN."""
    return float(value) if np.isfinite(value) else None


def _table(moments: Moments) -> dict[str, dict[str, float | None]]:
    return {
        name: {"mean": _number(moments.mean[name]), "sd": _number(moments.sd[name])}
        for name in peak_names(2)
    }
