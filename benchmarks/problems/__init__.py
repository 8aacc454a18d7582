"""The benchmark problems.

Each folder has ``simulator.py``, whose ``simulate`` maps inputs (runs, inputs) to outputs (runs,
outputs); ``ranges.csv``; and ``targets.csv``. Some also have fixed runs: ``train`` is a maximin
Latin hypercube, ``test`` is 2,000 uniform points, and ``matches`` are uniform draws whose outputs
all lie within three sd of their targets.
"""

from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd

from discframe import Observations, ParameterSpace, Runs
from discframe_adapters import FunctionSimulator


class Problem:
    """One problem's space, simulator and targets."""

    def __init__(self, name):
        self.name, self.folder = name, Path(__file__).parent / name
        model = import_module(f"benchmarks.problems.{name}.simulator")
        self._model, self._outputs = model.simulate, model.OUTPUTS
        ranges = pd.read_csv(self.folder / "ranges.csv", index_col="name")
        self.targets = pd.read_csv(self.folder / "targets.csv", index_col="output")
        self.space = ParameterSpace(
            {row.Index: (row.lower, row.upper) for row in ranges.itertuples()}
        )
        self.observations = Observations(
            self.targets["value"].to_dict(), self.targets["sd"].to_dict()
        )

    def simulator(self, fast=False):
        """The model. Unless it is called ``fast``, analyses must emulate it."""
        return FunctionSimulator(
            self._simulate, self.space, vectorised=True, fast=fast, outputs=self._outputs
        )

    def _simulate(self, **inputs):
        return self._model(np.column_stack([inputs[name] for name in self.space]))

    def runs(self, table):
        """The fixed runs ``train``, ``test`` or ``matches``."""
        return Runs.from_data(self.space, pd.read_csv(self.folder / f"{table}.csv.gz"))
