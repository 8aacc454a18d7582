"""Synthetic worlds whose reality is drawn from the discrepancy that is stated for them."""

from typing import Any, NamedTuple

import numpy as np
from attrs import evolve
from scipy import stats

from discframe import (
    Combined,
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    FixedParameter,
    HistoryMatch,
    Observations,
    Pipeline,
    TimeVarying,
)
from discframe.core.seeds import derive_seed, generator
from discframe.examples import atlantic, epidemic, predator_prey

RELATIVE_SD = 0.02
EXTERNAL = ExternalDiscrepancy(relative_sd=RELATIVE_SD)
CAUTIOUS = ExternalDiscrepancy(relative_sd=0.15)


def workflow(perturbations):
    """What follows the cautious match, with every default."""
    return Pipeline([DiscrepancyAssessment(perturbations, EXTERNAL), HistoryMatch()])


class Model(NamedTuple):
    """A simulator, what is stated about it, and what is observed and forecast."""

    name: str
    simulator: Any
    perturbations: list
    variables: tuple[str, ...]
    past: np.ndarray
    future: np.ndarray
    error: float

    @property
    def outputs(self):
        """What is forecast."""
        return {name: {"time": self.future} for name in self.variables}

    @property
    def past_and_future(self):
        """What is observed or forecast."""
        return {name: {"time": np.append(self.past, self.future)} for name in self.variables}

    def slow(self):
        """The same model, declared too slow to use directly."""
        return self._replace(simulator=evolve(self.simulator, fast=False))

    def _realities(self, count, seed):
        rng, space = generator(seed, "world"), self.simulator.space
        truth = space.from_quantiles(rng.random((count, len(space))))
        change = Combined(self.perturbations).sample(
            self.simulator, count, derive_seed(seed, "change")
        )
        real = self.simulator.run(truth, change).outputs[list(self.variables)]
        real = real.map(lambda each: each * rng.normal(1, RELATIVE_SD, each.shape))
        seen = real.sel(time=self.past).map(
            lambda each: each + rng.normal(0, self.error, each.shape)
        )
        return truth, seen, real.sel(time=self.future)

    def world(self, seed):
        """The true input, the observations, and the future as exact observations."""
        truth, seen, future = self._realities(1, seed)
        return (
            truth[0],
            Observations(seen.isel(run=0), self.error),
            Observations(future.isel(run=0), 0),
        )

    def many_worlds(self, count):
        """The observations and the futures of other worlds, each as (worlds, values)."""
        return [np.hstack(list(each.values())) for each in self._realities(count, "many")[1:]]


def models():
    """The three models, by name."""
    found = [
        Model(
            "predator_prey",
            evolve(predator_prey.simulator(), times=predator_prey.TIMES[::10], rtol=1e-6),
            predator_prey.perturbations(),
            predator_prey.SPECIES,
            predator_prey.TIMES[10:101:10],
            predator_prey.TIMES[120::20],
            predator_prey.COUNT_ERROR,
        ),
        Model(
            "atlantic",
            atlantic.simulator(),
            [
                FixedParameter("warming", stats.norm(2, 0.5)),
                TimeVarying("northern_freshwater", relative_sd=0.15, timescale=40),
            ],
            ("overturning",),
            atlantic.YEARS[:21],
            atlantic.YEARS[24::4],
            0.3,
        ),
        Model(
            "epidemic",
            epidemic.simulator(),
            epidemic.perturbations(),
            ("infectious",),
            epidemic.DAYS[1:11],
            epidemic.DAYS[12:30:2],
            10.0,
        ),
    ]
    return {model.name: model for model in found}
