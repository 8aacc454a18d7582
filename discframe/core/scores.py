"""Normal scores: the scale on which every input's prior is a standard Gaussian."""

import numpy as np
from scipy import special

from discframe.core.arrays import Array
from discframe.core.space import ParameterSpace


def inputs_at(space: ParameterSpace, scores: Array) -> Array:
    """The inputs (points, inputs) whose normal scores under the priors are ``scores``."""
    return space.from_quantiles(special.ndtr(scores))


def normal_scores(quantiles: Array) -> Array:
    """The scores of the priors' ``quantiles``, which are finite even at the ends of a range."""
    return np.asarray(special.ndtri(quantiles.clip(1e-15, 1 - 1e-15)))
