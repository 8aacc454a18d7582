import numpy as np
import pytest
from scipy.special import logsumexp

from benchmarks.linear import Autoregression, observed
from discframe import Study


class Known:
    """A short autoregression with two unknown inputs, and its posterior by quadrature."""

    def __init__(self):
        ranges = {"memory": (0, 1), "noise": (0.1, 2), "error": (0.5, 0.5)}
        self.model = Autoregression(np.arange(25), ranges)
        self.values = self.model.sample({"memory": 0.8, "noise": 0.7, "error": 0.5}, 1)["y"].values
        self.values[[7, 8]] = np.nan
        self.observations = observed(self.values, self.model.times)
        levels = (np.arange(24) + 0.5) / 24
        grid = np.array([(a, 0.1 + 1.9 * b) for a in levels for b in levels])
        fits = np.array([self.model.kalman(self.values, *point, 0.5).llf for point in grid])
        self.log_evidence = logsumexp(fits) - np.log(len(grid))
        weights = np.exp(fits - logsumexp(fits))
        self.mean = weights @ grid
        self.sd = np.sqrt(weights @ (grid - self.mean) ** 2)

    def study(self, **options):
        return Study(self.model, self.observations, **options)


@pytest.fixture(scope="session")
def known():
    return Known()
