"""Our versions of the paper's six figures, with their captions."""

import numpy as np

from discframe import plot
from discframe.core.observations import Observations
from discframe.core.space import Points
from discframe.discrepancy.experimenting import experiment_of
from discframe.examples.paper import CAUTIOUS, EXTERNAL, PaperStudy
from discframe.examples.predator_prey import PRESENT, SPECIES, TRUE_INPUT, peak_names, simulator
from discframe.plot.drawing.style import INK
from discframe.report.page import Picture
from discframe.report.paper_findings import ALLOWANCE


def matching(paper: PaperStudy) -> list[Picture]:
    """Figures 1 and 2."""
    world, waves = paper.world, paper.waves
    single = plot.outputs({"run at the true input": simulator().run(TRUE_INPUT)})
    runs = plot.outputs(waves, SPECIES, observations=world.past, later=world.future)
    for axes in runs.axes:
        axes.axvline(PRESENT, color=INK, linestyle="dashed", linewidth=0.8)
    test_point = experiment_of(paper.assessed).input_array[:1]
    marked: dict[str, Points] = {"true input": TRUE_INPUT, "test point": test_point}
    third = (
        "Wave 3 is drawn afresh from what the second match leaves."
        if "wave 3" in waves
        else "There is no wave 3, because the second match left nothing."
    )
    return [
        Picture.of(
            single,
            "Figure 1. One run of the model.",
            "Prey multiply while predators are few; the predators follow, and eat them back down.",
        ),
        Picture.of(
            runs,
            "Figure 2a. The runs of each wave.",
            "Wave 1 fills the input ranges. Wave 2 is those of its runs that pass the first "
            f"match. {third} The dashed line is the present: no step uses the counts beyond it.",
        ),
        Picture.of(
            plot.inputs(waves, marked=marked),
            "Figure 2b. The inputs of the same runs.",
            "The diagonal shows how each wave is spread over one input. The test point is the "
            "best match among the inputs first assessed; the true input is the world's own.",
        ),
    ]


def discrepancy(paper: PaperStudy) -> list[Picture]:
    """Figures 3 and 4."""
    study = paper.assessed
    experiment = experiment_of(study)
    return [
        Picture.of(
            plot.discrepancy_sources(study, SPECIES, compare={f"cautious {ALLOWANCE}": CAUTIOUS}),
            "Figure 3a. Where the discrepancy comes from.",
            "Coloured lines show how far the counts spread at the test point when parts of the "
            "model are perturbed, alone and together. The total "
            f"adds an external {EXTERNAL.relative_sd:.0%} for what no experiment reaches. Where "
            "it rises above the dashed line, it exceeds the first match's allowance.",
        ),
        Picture.of(
            plot.correlation(study, SPECIES),
            "Figure 3b. How the internal discrepancy is correlated.",
            "Red marks two counts that the perturbations push the same way, and blue two that "
            "they push apart, pooled over the assessed inputs. Such links are what let a miss in "
            "the past correct a forecast.",
        ),
        Picture.of(
            plot.discrepancy_by_input(study, SPECIES),
            "Figure 4. The internal discrepancy at each input.",
            f"There is a line for each of {len(experiment.input_array)} inputs, from "
            f"{len(experiment.perturbed):,} perturbed runs in all. The bias is the unperturbed "
            "count minus the mean of the perturbed ones.",
        ),
    ]


def forecasting(paper: PaperStudy) -> list[Picture]:
    """Figures 5 and 6."""
    peaks = {name: float(paper.world.peaks[name]) for name in peak_names(2)}
    truth = Observations(peaks, sd=0) if np.isfinite([*peaks.values()]).any() else None
    first, second = ([names[:2], names[2:]] for names in map(peak_names, (1, 2)))
    by_species = [pair for pairs in zip(first, second, strict=True) for pair in pairs]
    return [
        Picture.of(
            plot.adjustment(paper.assessed, by_species, given=paper.world.first_peaks, truth=truth),
            "Figure 5. The adjustment at the test point.",
            "On the left, the observed first peaks show how the model misses at this input. On "
            "the right, that miss shifts the forecast of the second peaks and narrows it, as far "
            "as the perturbed runs tie the two together. The ellipses include the external "
            f"{EXTERNAL.relative_sd:.0%}, which the runs do not.",
        ),
        Picture.of(
            plot.forecast_pairs(paper.forecasts, second, truth=truth),
            "Figure 6. The forecast from every input.",
            "A thin ellipse is the forecast if one input were the right one. A thick ellipse "
            "pools them, so it also counts their disagreement; these are the forecasts in the "
            "table above.",
        ),
    ]
