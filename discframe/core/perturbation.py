"""The base class of perturbations."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from discframe.core.errors import InputError
from discframe.core.runs import Settings
from discframe.core.simulator import Simulator


class Perturbation(ABC):
    """A source of internal discrepancy: a random change d to a simulator's settings."""

    @property
    def label(self) -> str:
        """What results and plots call this source."""
        return type(self).__name__

    @abstractmethod
    def draw(
        self, count: int, rng: np.random.Generator, defaults: Mapping[str, Any]
    ) -> Mapping[str, ArrayLike]:
        """Draw ``count`` independent changes.

        Args:
            count: How many.
            rng: The source of all randomness.
            defaults: The simulator's settings when nothing is perturbed.

        Returns:
            For each setting changed, plain data with a leading axis of length ``count``.
        """

    def sample(self, simulator: Simulator, count: int, seed: int = 0) -> Settings:
        """Draw changes, and check that ``simulator`` can take them."""
        try:
            changes = self.draw(count, np.random.default_rng(seed), simulator.settings)
            if not changes:
                raise InputError("It changes no setting.")
            return simulator.check_settings(changes, count)
        except InputError as error:
            raise InputError(
                f"The simulator cannot take the perturbation {self.label!r}. {error}"
            ) from None
