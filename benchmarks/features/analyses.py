"""The cases of the analyses."""

from functools import partial

import numpy as np

import discframe as df
from benchmarks.features.setups import (
    EXTERNAL,
    SOURCES,
    SPACE,
    assessed,
    case,
    counted,
    gauged,
    lake,
    matched,
    observed,
)
from discframe_adapters import FunctionSimulator


@case("runs a wave", 50, least=20)
def history_match(count):
    return partial(df.HistoryMatch(EXTERNAL, runs=count, waves=2).run, observed(lake()))


@case("observations", 5)
def history_match_observations(count):
    return partial(df.HistoryMatch(EXTERNAL, runs=50, waves=2).run, observed(lake(2 * count)))


@case("observations", 500)
def history_match_field(count):
    correlated = df.ExternalDiscrepancy(sd=2, lengths={"time": 1})
    match = df.HistoryMatch(correlated, emulator=df.FieldEmulator(), runs=40, waves=1)
    return partial(match.run, observed(lake(2 * count)))


@case("points", 1000)
def region_sample(count):
    return partial(matched().region.sample, count)


@case("points", 500)
def region_propose(count):
    return partial(matched().region.propose, count)


@case("draws", 50)
def assessment(draws):
    return partial(df.DiscrepancyAssessment(SOURCES, inputs=20, draws=draws).run, matched())


@case("outputs", 10, least=2)
def assessment_outputs(outputs):
    return partial(df.DiscrepancyAssessment(SOURCES, inputs=20, draws=50).run, matched(outputs))


@case("outputs", 10, least=2)
def attribution(outputs):
    study = assessed(outputs)
    return lambda: df.attribute(study).ranking


@case("observations", 5)
def reification(count):
    reified = df.ReifiedDiscrepancy(EXTERNAL, gamma=0.8, delta=0.6)
    return partial(df.HistoryMatch(reified, runs=50, waves=1).run, observed(lake(2 * count)))


@case("outputs", 10, least=2)
def forecast(outputs):
    return partial(df.Forecast().run, assessed(outputs))


@case("inputs pooled", 200)
def forecast_inputs(count):
    return partial(df.Forecast(inputs=count).run, assessed())


@case("observations", 20)
def forecast_fast_simulator(count):
    return partial(df.Forecast(discrepancy=EXTERNAL).run, observed(lake(2 * count, fast=True)))


@case("observations", 5)
def calibration(count):
    return partial(df.Calibration().run, matched(2 * count))


@case("options", 3, least=2)
def control_choice(count):
    simulator = FunctionSimulator(
        lambda rate, level, swing, pace: {"past": rate * level, "future": level - swing * pace},
        SPACE,
    )
    study = df.Study(simulator, df.Observations({"past": 6}, sd=0.5))
    choice = df.ControlChoice({"swing": np.linspace(0, 10, count)}, above={"future": 10})
    return partial(choice.run, df.HistoryMatch(EXTERNAL, runs=60, waves=1).run(study))


@case("factors", 1)
def discrepancy_scaling(count):
    return partial(df.DiscrepancyScaling(np.linspace(2, 3, count)).run, assessed())


@case("observations", 300)
def reduction(count):
    x = {"x": np.linspace(0, 1, count)}
    prior = df.FieldParameter(x, {"x": 0.2}, sd=0.3, smoothness=1.5, log=True, rank=15)
    pipe = FunctionSimulator(
        lambda drag: {"drop": drag.cumsum(axis=1) / count},
        df.ParameterSpace({"drag": prior}),
        vectorised=True,
        fast=True,
        coords=x,
    )
    drop = pipe.run(df.sobol(pipe.space, 1)).outputs["drop"].isel(run=0, drop=True)
    return partial(df.Reduction(EXTERNAL).run, df.Study(pipe, df.Observations(drop, 0.01)))


@case("draws", 1000)
def abc(draws):
    return partial(df.ABC(0.3, draws=draws).run, counted())


@case("inputs a wave", 30, least=20)
def gp_abc(count):
    return partial(df.GPABC(inputs=count, replicates=50, waves=2, precision=1).run, counted())


@case("observations", 100)
def particle_filter(count):
    return partial(df.ParticleFilter({"rate": 0.7}).run, gauged(count))


@case("observations", 20)
def particle_smoother(count):
    return partial(df.ParticleSmoother({"rate": 0.7}, filters=50).run, gauged(count))


@case("observations", 10)
def pmmh(count):
    return partial(df.PMMH(draws=400).run, gauged(count))


@case("observations", 10)
def smc2(count):
    return partial(df.SMC2(points=100).run, gauged(count))
