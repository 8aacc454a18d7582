"""The tables of the report on the paper's study."""

from typing import NamedTuple

import numpy as np

from discframe.core.arrays import Array, Mask
from discframe.core.moments import Moments
from discframe.core.words import percent
from discframe.examples.paper import PaperStudy
from discframe.examples.predator_prey import peak_names
from discframe.plot.drawing.style import PROBABILITY
from discframe.report.page import Table

NAMES = peak_names(2)
WORDS = np.array([name.replace("_peak2_", " peak ") for name in NAMES])


class Outcome(NamedTuple):
    """A pooled forecast of the second peaks beside the truth, in the order of ``NAMES``."""

    truth: Array
    mean: Array
    sd: Array
    lower: Array
    upper: Array

    @classmethod
    def of(cls, paper: PaperStudy, forecast: Moments) -> "Outcome":
        """Compare one of the study's forecasts with its world."""
        sources = (paper.world.peaks, forecast.mean, forecast.sd, *forecast.interval(PROBABILITY))
        return cls(*(np.array([float(data[name]) for name in NAMES]) for data in sources))

    @property
    def error(self) -> Array:
        """The distance from the truth; NaN if the world or the forecast lacks the peak."""
        return np.abs(self.mean - self.truth)

    @property
    def missed(self) -> Mask:
        """Whether the truth is outside the 95% interval."""
        return (self.truth < self.lower) | (self.truth > self.upper)


def forecast_table(paper: PaperStudy) -> Table:
    """Each wave's forecast, before and after adjustment, beside the truth."""
    truth = [_number(name, float(paper.world.peaks[name])) for name in NAMES]
    rows = [["Truth", *truth]]
    for wave, forecast in reversed(paper.forecasts.items()):
        for stage, moments in (("adjusted", forecast), ("unadjusted", forecast.before)):
            outcome = Outcome.of(paper, moments)
            cells = [
                f"{_number(name, mean)} ±\N{NO-BREAK SPACE}{_number(name, sd)}{' †' * int(missed)}"
                if np.isfinite(mean)
                else "no peak"
                for name, mean, sd, missed in zip(
                    NAMES, outcome.mean, outcome.sd, outcome.missed, strict=True
                )
            ]
            rows.append([f"{wave.capitalize()}, {stage}", *cells])
    caption = (
        "The second peaks: each forecast's mean ± sd, pooled equally over the inputs of its wave, "
        "as the paper does. An adjusted forecast also uses the observed first peaks."
    )
    if any("†" in cell for row in rows for cell in row):
        caption += " † The truth is outside the 95% interval."
    return Table(caption, ["Forecast", *map(str.capitalize, WORDS)], rows)


def _number(name: str, value: float) -> str:
    if not np.isfinite(value):
        return "no peak"
    return f"{value:.2f}" if name.endswith("time") else f"{value:,.0f}"


def region_table(paper: PaperStudy) -> Table:
    """What is left of the input space after each match."""
    regions = paper.summary()["regions"]
    rows = [
        [
            label,
            f"{percent(regions[stage]['volume'])} ± {percent(regions[stage]['volume_se'], 2)}",
            "kept" if regions[stage]["contains_true_input"] else "ruled out",
        ]
        for stage, label in (("cautious", "Cautious"), ("final", "Assessed"))
    ]
    caption = "The share of the input space that each match leaves, ± its Monte Carlo error."
    return Table(caption, ["Discrepancy", "Space left", "True input"], rows)
