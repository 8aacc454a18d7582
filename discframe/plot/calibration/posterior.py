"""The posterior of the inputs, beside the prior and the region."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from discframe.analysis.linearisation import LaplacePosterior
from discframe.core.arrays import Array, divide
from discframe.core.errors import InputError
from discframe.core.posterior import Posterior
from discframe.core.seeds import generator
from discframe.core.space import ParameterSpace, Points
from discframe.plot.arguments import Names, is_state_space, require_study
from discframe.plot.drawing.corner import Layer, Spread, corner, marked_layers
from discframe.plot.drawing.input_axes import best_inputs, named_inputs
from discframe.plot.drawing.sheet import Sheet
from discframe.plot.drawing.style import BLUE, GREY, ORANGE
from discframe.plot.matching.projection import window
from discframe.study.record import Study

_DOTS = 1500
_QUANTILES = 20_000
_BINS = 24


def posterior(
    source: Study | Posterior | LaplacePosterior,
    names: Names | None = None,
    *,
    truth: Points | None = None,
    marked: Points | Mapping[str, Points] | None = None,
    zoom: bool = True,
) -> Figure:
    """Plot the posterior in pairs over the region, with each input's marginal on the diagonal.

    Args:
        source: A study that has a posterior; or a posterior, which is shown with no region.
        names: Which inputs to show; by default, the six that are narrowest beside their priors.
        truth: The true input to mark, such as ``{"rate": 0.3}``.
        marked: Other inputs to pick out: one such, or several by label.
        zoom: Whether an axis closes in on a posterior that spans little of its range.
    """
    found = _posterior_in(source)
    space, sheet, marks = found.space, Sheet(), marked_layers(found.space, truth, marked)
    drawn = space.array(found.sample(_DOTS))
    levels = (np.arange(_QUANTILES) + 0.5) / _QUANTILES
    spreads = [Spread(space.from_quantiles(np.tile(levels[:, None], len(space))), GREY)]
    sheet.key("prior", color=GREY)
    layers = [_dots("posterior", space, drawn, BLUE)]
    if isinstance(source, Study) and source.region.waves and source.region.volume:
        spreads.append(Spread(source.region.witnesses, ORANGE))
        layers.insert(0, _dots("not ruled out", space, source.region.witnesses[:_DOTS], ORANGE))
    spreads.append(Spread(found.input_array, BLUE, found.weight_array))
    # A prior with a long tail is narrow beside its range, though nothing has been learnt.
    after, before = (space.to_unit(each).std(axis=0) for each in (drawn, spreads[0].points))
    chosen = (
        best_inputs(space, -divide(after, before), sheet)
        if names is None
        else named_inputs(space, names)
    )
    shown = {name: space[name] for name in chosen}
    if zoom:
        seen = space.columns(np.vstack([drawn, *(layer.points for layer in marks)]))
        shown = {name: window(parameter, seen[name]) for name, parameter in shown.items()}
    if any(parameter is not space[name] for name, parameter in shown.items()):
        sheet.note("Some axes show only part of the range; zoom=False shows it all.")
    if len(shown) > 1 and any(parameter.integer for parameter in shown.values()):
        sheet.note("Dots at whole numbers are spread a little.")
    if not found.converged:
        sheet.note("This sample fails its checks of convergence: see posterior.summary.")
    return corner(sheet, space, shown, spreads, layers, marks, _BINS, "probability in each bin")


def _posterior_in(source: Study | Posterior | LaplacePosterior) -> Posterior:
    if isinstance(source, Posterior):
        return source
    if isinstance(source, LaplacePosterior):
        return source.draw(4 * _DOTS)
    if (found := require_study(source).posterior) is None:
        analysis = "SMC2 or PMMH" if is_state_space(source) else "a Calibration"
        raise InputError(f"This study has no posterior: run {analysis}.")
    return found


def _dots(label: str, space: ParameterSpace, points: Array, colour: str) -> Layer:
    """Dots whose density can be seen, even where an integer would pile them up."""
    whole = np.array([space[name].integer for name in space])
    jitter = generator(0, label).uniform(-0.3, 0.3, points.shape) * whole
    look: dict[str, Any] = {"marker": "o", "color": colour, "mew": 0, "alpha": 0.4}
    return Layer(label, points + jitter, look | {"markersize": 2.8, "linestyle": "none"})
