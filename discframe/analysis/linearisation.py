"""Reality as a linear function of the inputs' normal scores, and the posterior that follows."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pandas as pd
import xarray as xr
from attrs import frozen
from scipy import special

from discframe.core.arrays import Array
from discframe.core.display import Tabulated
from discframe.core.errors import InputError, counted, listing, require_count
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.posterior import Posterior
from discframe.core.scores import inputs_at
from discframe.core.seeds import generator
from discframe.core.space import ParameterSpace
from discframe.core.update import Whitener

MOST_SCORE = 6.0
"""Further out than this, a prior's quantile has too few digits to take a difference of."""


def scores_of(space: ParameterSpace, inputs: Array) -> Array:
    """The inverse of :func:`inputs_at`, by interpolation, which serves for any prior."""
    scores = np.linspace(-MOST_SCORE, MOST_SCORE, 4001)
    table = inputs_at(space, np.repeat(scores[:, None], len(space), axis=1))
    pairs = zip(inputs.T, table.T, strict=True)
    return np.column_stack([np.interp(given, known, scores) for given, known in pairs])


@frozen(eq=False, repr=False, slots=False)
class LaplacePosterior(Tabulated):
    """A Gaussian posterior for the inputs' normal scores u, whose prior is N(0, I).

    ::

        Var u = I - V' diag(s² / (1 + s²)) V

    An input's score is Φ⁻¹ of its prior quantile. So a field's coefficient is very nearly its own
    score, and every draw is within the ranges.

    Attributes:
        space: The inputs.
        centre: E u, (inputs,).
        directions: V, (directions, inputs).
        singular_values: s, (directions,).
    """

    space: ParameterSpace
    centre: Array
    directions: Array
    singular_values: Array

    @property
    def mode(self) -> xr.Dataset:
        """The inputs at the centre."""
        return self.space.dataset(inputs_at(self.space, self.centre[None])).isel(point=0)

    @property
    def covariance(self) -> xr.DataArray:
        """Var u, (input, other)."""
        resolved = self.singular_values**2 / (1 + self.singular_values**2)
        matrix = np.eye(len(self.space)) - (self.directions.T * resolved) @ self.directions
        names = list(self.space)
        return xr.DataArray(matrix, {"input": names, "other": names}, ("input", "other"))

    def scores(self, count: int, seed: int = 0) -> Array:
        """Independent draws of u, (count, inputs)."""
        require_count("The size of a sample", count)
        prior = generator(seed, "laplace").normal(size=(count, len(self.space)))
        shrinkage = 1 - 1 / np.hypot(1, self.singular_values)
        return self.centre + prior - (prior @ self.directions.T * shrinkage) @ self.directions

    def draw(self, count: int = 1000, seed: int = 0) -> Posterior:
        """Independent draws of the inputs, which can stand as ``study.posterior``."""
        draws = inputs_at(self.space, self.scores(count, seed))
        return Posterior(self.space, draws[None], np.ones((1, count)))

    def to_dataset(self) -> xr.Dataset:
        """Along ``input``: the ``mode``, and the ``centre`` and ``covariance`` of the scores."""
        mode = inputs_at(self.space, self.centre[None])[0]
        return xr.Dataset(
            {
                "mode": ("input", mode),
                "centre": ("input", self.centre),
                "covariance": self.covariance,
            }
        )

    def _heading(self) -> str:
        return f"LaplacePosterior of {counted(len(self.space), 'input')}, with 95% intervals"

    def _table(self) -> pd.DataFrame:
        resolved = self.singular_values**2 / (1 + self.singular_values**2)
        sd = np.sqrt((1 - resolved @ self.directions**2).clip(0))
        scores = self.centre + np.outer(special.ndtri([0.5, 0.025, 0.975]), sd)
        values = inputs_at(self.space, scores).T
        return pd.DataFrame(values, list(self.space), ["mode", "lower", "upper"])


@frozen(eq=False, slots=False)
class Linearisation:
    """Near the scores u0, z = E y(u0) + J (u - u0) + an error whose covariance is L L'.

    Attributes:
        scores: u0, (inputs,).
        observations: z.
        reality: The moments of the observed outputs at u0.
        slopes: J, (observations, inputs).
        outputs: The outputs whose slopes are known, observed or not.
        responses: The simulator's own slopes, (outputs, inputs).
    """

    scores: Array
    observations: Observations
    reality: Moments
    slopes: Array
    outputs: Layout
    responses: Array

    @cached_property
    def _whitener(self) -> Callable[[Array], Array]:
        each, first = np.arange(len(self.observations)), np.array([0])
        total = self.reality + self.observations.moments
        if (exact := total.variances[0] <= 0).any():
            raise InputError(
                f"There is neither error nor discrepancy in "
                f"{listing(total.layout.take(exact).labels, 4)}, so it is infinitely informative. "
                "Give the observations an sd, or state a discrepancy."
            )
        if (variances := total.structure.uncorrelated(first, each)) is not None:
            return partial(np.multiply, variances[:, :, None] ** -0.5)
        return Whitener(total.structure.block(first, each, each))

    def whiten(self, values: Array) -> Array:
        """L⁻¹ times ``values`` (observations, columns)."""
        return np.asarray(self._whitener(values[None])[0])

    def cost(self, scores: Array, expected: Array) -> float:
        """Minus the log posterior at ``scores``, where E y is ``expected``, with L held fixed."""
        misses = self.whiten((self.observations.moments.means - expected).T)
        return float((misses**2).sum() + scores @ scores) / 2

    def posterior(self, space: ParameterSpace) -> tuple[LaplacePosterior, float]:
        """The posterior if this were exact, and how many of its sds u0 lies from its centre."""
        white = self.whiten(self.slopes)
        misses = self.whiten((self.observations.moments.means - self.reality.means).T)[:, 0]
        left, values, right = np.linalg.svd(white, full_matrices=False)
        centre = (misses + white @ self.scores) @ left * (values / (1 + values**2)) @ right
        step = centre - self.scores
        distance = np.hypot(np.linalg.norm(step), np.linalg.norm(white @ step))
        return LaplacePosterior(space, centre, right, values), float(distance)
