"""The base class of perturbations."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from discframe.core.display import Described
from discframe.core.errors import InputError, unknown
from discframe.core.runs import Settings
from discframe.core.simulator import Simulator


class NoSettingError(InputError):
    """A perturbation needs a setting that the simulator lacks."""

    def __init__(self, setting: str) -> None:
        super().__init__(f"The simulator has no setting {setting!r}.")
        self.setting = setting

    def explain(self, simulator: Simulator) -> str:
        """What is wrong, and how to put it right."""
        if self.setting in simulator.space.names:
            return (
                f"{self.setting!r} is an input of the simulator, not a fixed setting. An input "
                "can vary between groups, in time or in space."
            )
        return (
            f"In the simulator, {unknown('setting', self.setting, simulator.settings)} Declare one "
            "as an argument that has a default, or for a program or a subclass, in settings."
        )


class Perturbation(Described, ABC):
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
            changes = self.draw(count, np.random.default_rng(seed), _defaults(simulator))
            if not changes:
                raise InputError("It changes no setting.")
            return simulator.check_settings(changes, count)
        except InputError as error:
            cause = error.explain(simulator) if isinstance(error, NoSettingError) else error
            raise InputError(
                f"The simulator cannot take the perturbation {self.label!r}. {cause}"
            ) from None


def _defaults(simulator: Simulator) -> dict[str, Any]:
    """Its settings. An input's offset gains the low end of its range as the attribute ``least``."""
    defaults = dict(simulator.settings)
    for name, parameter in simulator.space.parameters.items():
        for setting in (f"offset.{name}", f"offset_{name}"):
            if isinstance(grid := defaults.get(setting), xr.DataArray):
                defaults[setting] = grid.assign_attrs(least=parameter.lower)
    return defaults
