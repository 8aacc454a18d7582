import os
import shutil

import numpy as np
import pytest

from discframe import (
    Combined,
    DiscrepancyAssessment,
    ExternalDiscrepancy,
    Forecast,
    HistoryMatch,
    Observations,
    Pipeline,
    Study,
)


@pytest.fixture(scope="session")
def program():
    """``program(name)`` is that program's path. Without it the test skips, or in CI fails."""

    def find(name):
        if path := shutil.which(name):
            return path
        if os.environ.get("DISCFRAME_REQUIRE_PROGRAMS"):
            pytest.fail(f"{name} is not on PATH, and DISCFRAME_REQUIRE_PROGRAMS is set")
        pytest.skip(f"{name} is not on PATH")

    return find


@pytest.fixture
def prove():
    """Match, assess and forecast a world that the simulator makes with other settings."""

    def run(simulator, *, best, actual, perturbations, until, sd, rough):
        point = {name: [value] for name, value in best.items()}
        world = simulator.run(point, {name: [value] for name, value in actual.items()})
        assert not world.failed.any(), world.errors
        truth = world.outputs.isel(run=0, drop=True)
        past, future = truth.sel(time=truth.time <= until), truth.sel(time=truth.time > until)
        rng = np.random.default_rng(1)
        measured = past.map(lambda values: values + rng.normal(0, sd, values.shape))
        study = Pipeline(
            [
                HistoryMatch(ExternalDiscrepancy(sd=rough), waves=2),
                DiscrepancyAssessment(perturbations, inputs=10, draws=16, draws_alone=0),
                HistoryMatch(waves=1),
                Forecast(),
            ]
        ).run(Study(simulator, Observations(measured, sd=sd), seed=1))

        assert not study.runs.failed.any()
        assert study.region.contains(point).all()
        mean, spread = study.forecast.mean, study.forecast.sd
        assert (abs(mean - future) < 3 * spread).to_dataarray().all()

        # The assessed discrepancy, against fresh draws at the true inputs.
        draws = Combined(perturbations).sample(simulator, 60, seed=2)
        perturbed = simulator.run({name: [value] * 60 for name, value in best.items()}, draws)
        change = perturbed.outputs - simulator.run(point).outputs.isel(run=0)
        assessed = study.discrepancy.moments(point)
        ratio = (assessed.sd / change.std("run")).to_dataarray()
        assert 0.6 < ratio.min() <= ratio.max() < 2
        assert (abs(assessed.mean - change.mean("run")) < assessed.sd).to_dataarray().all()
        return study

    return run
