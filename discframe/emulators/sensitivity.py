"""Which inputs matter: main effects and variance-based sensitivity."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr
from attrs import frozen
from scipy import stats

from discframe.core.arrays import Array, divide
from discframe.core.display import Tabulated
from discframe.core.errors import InputError, listing
from discframe.core.layout import Layout, Outputs
from discframe.core.predictor import Predictor
from discframe.core.simulator import Simulator
from discframe.core.summary import column_means

_MEASURES = ["first_order", "total"]


@frozen(eq=False, repr=False)
class Sensitivity(Tabulated):
    """Shares of each output's variance, along ``input``.

    Attributes:
        first_order: Var E(f | x_i) / Var f: what learning that input alone would remove.
        total: E Var(f | the other inputs) / Var f: what it causes, with its interactions.
    """

    first_order: xr.Dataset
    total: xr.Dataset

    def to_dataset(self) -> xr.Dataset:
        """Both of those, along ``measure``."""
        return xr.concat([self.first_order, self.total], pd.Index(_MEASURES, name="measure"))

    def _heading(self) -> str:
        return f"Sensitivity: mean share of the variance of {listing(self.total)}"

    def _table(self) -> pd.DataFrame:
        layout = Layout.of(self.total.isel(input=0, drop=True))
        means = [column_means(layout.flatten(getattr(self, each), "input").T) for each in _MEASURES]
        table = pd.DataFrame(np.transpose(means), self.total.indexes["input"], _MEASURES)
        return table.sort_values("total", ascending=False).round(3)


def sensitivity(
    model: Predictor | Simulator, outputs: Outputs = None, *, draws: int = 4096, seed: int = 0
) -> Sensitivity:
    """Sobol' indices, with the inputs drawn independently from their priors.

    With f at two samples A and B, and at C, which is A with input i taken from B::

        first order = mean(f_B (f_C - f_A)) / Var f,   total = mean((f_C - f_A)²) / (2 Var f)

    A constant output has indices of zero, and one that is missing anywhere has NaN.

    Args:
        model: A fitted emulator, whose mean is analysed, or a fast simulator.
        outputs: Which outputs; all by default.
        draws: Rounded up to a power of two. It evaluates (inputs + 2) times as many points.
        seed: Scrambles the points; two seeds differ by the sampling error.
    """
    inputs = len(model.space)
    first, second = np.hsplit(_quantiles(model, 2 * inputs, draws, seed), 2)
    evaluate = partial(_evaluate, model, outputs)
    layout, at_first = evaluate(first)
    both = np.array([at_first, evaluate(second)[1]])
    # Measuring from one of the values keeps a constant output at exactly zero.
    origin = at_first[0] + (both - at_first[0]).mean(axis=(0, 1))
    centred = both - origin
    parts = np.empty((2, inputs, len(layout)))
    for at, swapped in enumerate(np.eye(inputs, dtype=bool)):
        change = evaluate(np.where(swapped, second, first))[1] - at_first
        parts[:, at] = (centred[1] * change).mean(axis=0), (change**2).mean(axis=0) / 2
    variance = (centred**2).mean(axis=(0, 1))
    indices = np.where(np.isnan(variance + parts.sum(axis=(0, 1))), np.nan, divide(parts, variance))
    return Sensitivity(*(_labelled(model, layout, each) for each in indices))


def main_effects(
    model: Predictor | Simulator,
    outputs: Outputs = None,
    *,
    levels: int = 21,
    draws: int = 256,
    seed: int = 0,
) -> xr.Dataset:
    """E(f | x_i) along ``input`` and ``input_level``, with x_i in ``input_value``.

    Args:
        model: A fitted emulator, whose mean is analysed, or a fast simulator.
        outputs: Which outputs; all by default.
        levels: How many values of each input, evenly over its range.
        draws: How many of the other inputs from their priors; rounded up to a power of two.
        seed: Scrambles those draws.
    """
    if levels < 2:
        raise InputError(f"levels must be at least 2, not {levels}.")
    space = model.space
    others = space.from_quantiles(_quantiles(model, len(space), draws, seed))
    grid = space.from_unit(np.linspace(np.zeros(len(space)), 1, levels)).T
    effects = []
    for at, values in enumerate(grid):
        points = np.tile(others, (levels, 1))
        points[:, at] = values.repeat(len(others))
        layout, means = _means(model, outputs, points)
        effects.append(means.reshape(levels, len(others), -1).mean(axis=1))
    labelled = _labelled(model, layout, np.array(effects), "input_level")
    return labelled.assign_coords(input_value=(("input", "input_level"), grid))


def _labelled(
    model: Predictor | Simulator, layout: Layout, values: Array, *dims: str
) -> xr.Dataset:
    if "input" in {*layout.grid.template.dims, *layout.grid.template.variables}:
        raise InputError("The result has a dimension 'input', so no output can use that name.")
    return layout.dataset(values, "input", *dims).assign_coords(input=list(model.space.names))


def _quantiles(model: Predictor | Simulator, columns: int, draws: int, seed: int) -> Array:
    if isinstance(model, Simulator) and not model.fast:
        raise InputError(
            "Sensitivity takes thousands of runs. Pass a fitted emulator, or a simulator that is "
            "marked fast=True."
        )
    if draws < 2:
        raise InputError(f"draws must be at least 2, not {draws}.")
    return stats.qmc.Sobol(columns, rng=seed).random_base2(int(draws - 1).bit_length())


def _evaluate(
    model: Predictor | Simulator, outputs: Outputs, quantiles: Array
) -> tuple[Layout, Array]:
    return _means(model, outputs, model.space.from_quantiles(quantiles))


def _means(model: Predictor | Simulator, outputs: Outputs, points: Array) -> tuple[Layout, Array]:
    if isinstance(model, Simulator):
        runs = model.run(model.space.columns(points)).select(outputs)
        return runs.layout, runs.usable_array
    predicted = model.predict_array(points, model.layout.select(outputs))
    return predicted.layout, predicted.means
