"""Standard test functions whose matches fill much of the space."""

import numpy as np

from discframe import Observations, ParameterSpace
from discframe_adapters import FunctionSimulator


def four_branch(a, b):
    """A series system with four ways to fail, where it is below zero."""
    bowl, along, across = 3 + 0.1 * (a - b) ** 2, (a + b) / np.sqrt(2), a - b
    return {"y": np.min([bowl - along, bowl + along, 6 / np.sqrt(2) - np.abs(across)], axis=0)}


def ishigami(a, b, c):
    """The function of Ishigami and Homma."""
    return {"y": np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2}


def branin(a, b):
    """The function of Branin and Hoo."""
    valley = b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6
    return {"y": valley**2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10}


class LevelSet:
    """A function with a one-sided target, which serves wherever a ``Problem`` does."""

    def __init__(self, function, ranges, **bound):
        self.function, self.space = function, ParameterSpace(ranges)
        self.observations = Observations.between(**{end: {"y": at} for end, at in bound.items()})

    def simulator(self, fast=False):
        """The function as a simulator."""
        return FunctionSimulator(self.function, self.space, vectorised=True, fast=fast)


LEVEL_SETS = {
    "four_branch": LevelSet(four_branch, dict.fromkeys("ab", (-6, 6)), lower=0),
    "ishigami": LevelSet(ishigami, dict.fromkeys("abc", (-np.pi, np.pi)), upper=5),
    "branin": LevelSet(branin, {"a": (-5, 10), "b": (0, 15)}, upper=80),
}
