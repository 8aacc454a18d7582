"""Every analysis in turn on one study, and what each must find."""

import numpy as np
import pytest
import xarray as xr
from attrs import evolve

from discframe import (
    ABC,
    GPABC,
    PMMH,
    SMC2,
    Calibration,
    ControlChoice,
    DiscrepancyAssessment,
    DiscrepancyScaling,
    ExternalDiscrepancy,
    FixedParameter,
    Forecast,
    HistoryMatch,
    ParticleFilter,
    ParticleSmoother,
    Reduction,
    Study,
)
from tests.combinations.problem import SCATTER, START, answer, simulator

PARTICLE = ["ParticleFilter", "SMC2", "PMMH", "ParticleSmoother"]
USUAL = [
    "HistoryMatch",
    "DiscrepancyAssessment",
    "Forecast",
    "Calibration",
    "ControlChoice",
    "DiscrepancyScaling",
    "Reduction",
]
EVERY = [*PARTICLE, *USUAL, "ABC", "GPABC"]

TRUE_DISCREPANCY = ExternalDiscrepancy(mean=START.mean(), sd=START.std(), correlation=1)
POINT = {"rate": 0.25, "pump": 0.0}
PUMPS = np.array([0.0, 0.5, 0.9])
DRAWS = 40


def overflow(outputs, pump):
    return outputs["level"].sel(time=3)


def analyses(emulator=None):
    """Each by name, as small as will do."""
    forecast = Forecast(emulator=emulator, decisions={"pump": 0})
    steps = [
        ParticleFilter(POINT, particles=500, repeats=4),
        SMC2(points=200, particles=16, repeats=1),
        PMMH(draws=400, most_steps=20, particles=16),
        ParticleSmoother(POINT, filters=100, particles=32),
        HistoryMatch(TRUE_DISCREPANCY, emulator=emulator, waves=1, replicates=3),
        DiscrepancyAssessment([FixedParameter("start", START)], inputs=2, draws=DRAWS),
        forecast,
        Calibration(emulator=emulator, draws=400, most_steps=20),
        ControlChoice({"pump": PUMPS}, overflow, forecast=evolve(forecast, decisions={})),
        DiscrepancyScaling([2], forecast=forecast),
        Reduction(emulator=emulator),
        ABC(kernel="gaussian", method="rejection", draws=50),
        GPABC(inputs=30, replicates=25, waves=1, draws=400, most_steps=20),
    ]
    return {type(step).__name__: step for step in steps}


class Chain:
    """Runs analyses in turn, and opens the folder after each. One that raises fails alone."""

    def __init__(self, study, names, steps):
        self.outcomes = {}
        for name in names:
            try:
                study = steps[name].run(study)
                self.outcomes[name] = study, Study.open(study.folder, study.simulator)
            except Exception as error:  # noqa: BLE001
                self.outcomes[name] = error

    def check(self, name):
        if isinstance(self.outcomes[name], Exception):
            raise self.outcomes[name]
        study, opened = self.outcomes[name]
        check_answer(name, study)
        xr.testing.assert_identical(numbers(name, opened), numbers(name, study))


def numbers(name, study):
    """What an analysis added. The first two use the stored emulators again."""
    points = {"rate": np.linspace(-1, 1, 9), "pump": 0.3}
    if name == "HistoryMatch":
        return study.region.implausibility(points)
    if name == "DiscrepancyAssessment":
        return study.discrepancy.moments(points).to_dataset()
    if name in ("Forecast", "ParticleSmoother"):
        return study.forecast.to_dataset()
    result = {
        "ControlChoice": "choices",
        "DiscrepancyScaling": "scaling",
        "Reduction": "reduction",
        "ParticleFilter": "filtering",
    }.get(name)
    return (study.results[result] if result else study.posterior).to_dataset()


def assert_near(mean, sd, expected, within=0.25):
    """The mean is within a share of the expected sd, and so is the sd."""
    assert float(mean) == pytest.approx(expected[0], abs=within * expected[1])
    assert float(sd) == pytest.approx(expected[1], rel=within)


def assert_posterior(study, expected, within=0.25):
    rates = study.posterior.sample(2000)["rate"]
    assert_near(rates.mean(), rates.std(), expected.rate, within)


def assert_forecast(forecast, expected):
    assert_near(forecast.mean["level"].item(), forecast.sd["level"].item(), expected.level)


def believed(study, factor=1):
    """The answer under the study's own discrepancy, whose sampling error is checked apart."""
    error = study.discrepancy.moments(POINT, simulator=simulator())
    bias, sd = (each["level"].mean().item() for each in (error.mean, error.sd))
    return answer(bias, np.hypot(factor * sd, SCATTER * study.runs.stochastic))


def check_answer(name, study):
    (check_particles if name in PARTICLE else check_usual)(name, study)


def check_particles(name, study):
    """These know of no discrepancy."""
    overall, at_point = answer(0, SCATTER), answer(0, SCATTER, np.array([POINT["rate"]]))
    if name == "ParticleFilter":
        found = study.results["filtering"].log_likelihood
        assert found == pytest.approx(at_point.log_evidence, abs=0.05)
    elif name == "ParticleSmoother":
        assert_forecast(study.forecast, at_point)
    else:
        assert_posterior(study, overall)
    if name == "SMC2":
        found = study.results["evidence"].log_evidence
        assert found == pytest.approx(overall.log_evidence, abs=0.5)


def check_usual(name, study):
    expected = believed(study)
    match name:
        case "HistoryMatch":
            # By hand, the rates from -0.07 to 0.42 are within three sds of both observations.
            kept = study.region.contains({"rate": [-0.6, -0.05, 0.2, 0.4, 0.7], "pump": 0.3})
            assert kept.tolist() == [False, True, True, True, False]
        case "DiscrepancyAssessment":
            error = study.discrepancy.moments(POINT)
            for mean, sd in zip(error.mean["level"][0], error.sd["level"][0], strict=True):
                assert_near(mean, sd, (START.mean(), START.std()), 3 / np.sqrt(DRAWS))
        case "Forecast":
            assert_forecast(study.forecast, expected)
        case "ControlChoice":
            losses = study.results["choices"].to_dataset()["loss"]
            mean, sd = expected.level
            np.testing.assert_allclose(losses, mean + PUMPS**2, atol=sd / 4)
        case "DiscrepancyScaling":
            response = study.results["scaling"]
            for factor in (1, 2):
                mean, sd = (
                    each["level"].sel(factor=factor).item() for each in (response.mean, response.sd)
                )
                assert_near(mean, sd, believed(study, factor).level)
            assert np.diff(response.to_dataset()["volume"]).item() > 0.05
        case "Reduction":
            found = study.results["reduction"]
            assert abs(found.input_directions.sel(input="rate").item()) > 0.99
            assert_posterior(study.replace(posterior=found.laplace.draw()), expected)
        case "Calibration":
            assert_posterior(study, expected)
        case "ABC" | "GPABC":
            # Three standard errors of 50 draws; the likelihoods' estimates are no better.
            assert_posterior(study, expected, 3 / np.sqrt(50))
