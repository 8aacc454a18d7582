"""The cases of plots and the report."""

from io import BytesIO

import discframe as df
from benchmarks.features.setups import (
    EXTERNAL,
    assessed,
    case,
    finished,
    lake,
    matched,
    observed,
    runs_of,
)
from discframe import plot
from discframe.report import study_report


def _drawing(draw, subject, **options):
    def work():
        with plot.detached():
            draw(subject, **options).savefig(BytesIO())

    return work


@case("runs", 200)
def plot_outputs(count):
    return _drawing(plot.outputs, runs_of(count, 10), by="made")


@case("runs a wave", 50, least=20)
def plot_implausibility(count):
    return _drawing(plot.implausibility, matched(runs=count))


@case("outputs", 10, least=2)
def plot_validation(outputs):
    return _drawing(plot.validation, matched(outputs))


@case("outputs", 10, least=2)
def plot_discrepancy_sources(outputs):
    return _drawing(plot.discrepancy_sources, assessed(outputs))


@case("outputs", 10, least=2)
def plot_forecast(outputs):
    return _drawing(plot.forecast, finished(outputs))


@case("draws", 1000, least=400)
def plot_posterior(draws):
    study = observed(lake(fast=True))
    return _drawing(plot.posterior, df.Calibration(EXTERNAL, draws=draws).run(study))


@case("outputs", 10, least=2)
def report(outputs):
    study = finished(outputs)
    return lambda: study_report(study).write("report.html")
