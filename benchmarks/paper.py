"""The claims of section 7 of the paper, measured over many synthetic worlds."""

from itertools import product

import numpy as np
import pandas as pd

from benchmarks.workers import each
from discframe import sources
from discframe.emulators.regression import evaluate, polynomial
from discframe.examples import predator_prey
from discframe.examples.paper import CAUTIOUS, PaperStudy
from discframe.examples.predator_prey import PRESENT, SPECIES, TRUE_INPUT, peak_names

AMPLITUDE_SDS = (predator_prey.PRINTED_AMPLITUDE_SD, 0.01)
SERIES = {name: {"time": slice(0.01, None)} for name in SPECIES}
SHARES = ("too_bold", "survives", "found", "coverage")  # averaged, where the rest take the median


def measure(quick):
    """Study each world with each sd of c, and summarise over the worlds."""
    cases = list(product(AMPLITUDE_SDS, range(3 if quick else 24)))
    worlds = pd.DataFrame(each(one_world, cases), pd.MultiIndex.from_tuples(cases))
    figures, table = {"worlds": len(cases) // 2}, {}
    for sd, found in worlds.groupby(level=0, sort=False):
        shares = [name for name in found if name.endswith(SHARES)]
        typical = found.median().mask(found.columns.isin(shares), found.mean())
        spans = found.min().map(" ({:.3g}".format) + found.max().map(" to {:.3g})".format)
        table[f"sd of c = {sd}"] = typical.map("{:.3g}".format) + spans.mask(
            found.columns.isin(shares), ""
        )
        figures[f"sd_of_c_{sd}"] = typical.dropna().round(4).to_dict()
    print(pd.DataFrame(table).to_string())
    return figures


def one_world(amplitude_sd, seed):
    """Every figure for one world."""
    study = PaperStudy.run(seed, predator_prey.perturbations(amplitude_sd))
    figures = {**_matches(study), **_test_point(study), **_over_inputs(study)}
    for wave, forecast in study.forecasts.items():
        found = _forecast(forecast, study.world.peaks)
        figures |= {f"{wave.replace(' ', '')}_{name}": value for name, value in found.items()}
    if study.final.forecast is not None:
        figures["wave3_over_wave2_sd"] = np.mean(
            np.sqrt(study.final.forecast.variances / study.early.forecast.variances)
        )
    return {name: float(value) for name, value in figures.items()}


def _matches(study):
    return {
        "retained": len(study.cautious.retained()),
        "too_bold": "rejudged" in study.assessed.results,
        "first_match_survives": study.cautious.region.contains(TRUE_INPUT)[0],
        "second_match_survives": study.final.region.contains(TRUE_INPUT)[0],
        "second_match_found": study.final.region.volume > 0,
        "second_over_first_volume": study.final.region.volume / study.cautious.region.volume,
    }


def _test_point(study):
    start, seasons, together = sources(study.assessed).values()
    total = study.assessed.discrepancy.moments(together.inputs, SERIES)
    cautious = CAUTIOUS.moments(together.inputs, SERIES, simulator=study.assessed.simulator)
    seasons_lead = (seasons.sd > start.sd)[list(SPECIES)].to_dataarray().isel(time=slice(1, None))
    first_cycle = together.sd[list(SPECIES)].sel(time=slice(0, PRESENT)).squeeze()
    peaks = study.assessed.runs.take(study.assessed.runs.find(together.inputs)).outputs
    times = np.tile(total.mean["time"], 2)
    apart = total.correlation().values[0][np.abs(times[:, None] - times) >= 1]
    return {
        "largest_total_over_cautious_sd": np.sqrt(total.variances / cautious.variances).max(),
        "rates_lead_early": seasons_lead.sel(time=slice(0, 0.5)).mean(),
        "rates_lead_overall": seasons_lead.mean(),
        "sd_peak_from_population_peak": max(
            abs(first_cycle[name].idxmax() - peaks[f"{name}_peak1_time"].item()) for name in SPECIES
        ),
        "least_correlation": apart.min(),
        "greatest_correlation": apart.max(),
    }


def _over_inputs(study):
    internal = study.assessed.discrepancy.internal
    experiment, count = internal.experiment, len(study.cautious.retained())
    columns = experiment.layout.columns(SERIES)
    points = predator_prey.SPACE.to_unit(experiment.input_array[:count])
    basis = evaluate(polynomial(range(3), 2), points)
    varies = internal.variation[list(SPECIES)].isel(time=slice(1, None)).to_dataarray() < 0.05
    figures = {}
    for name, values in {
        "sd": np.sqrt(experiment.summary.variance),
        "bias": experiment.summary.mean,
    }.items():
        values = values[:count, columns]
        explained = 1 - (values - basis @ np.linalg.lstsq(basis, values)[0]).var(
            axis=0
        ) / values.var(axis=0)
        figures[f"{name}_varies"] = varies.sel(statistic=name).mean()
        figures[f"{name}_median_r2"], figures[f"{name}_worst_r2"] = (
            np.median(explained),
            explained.min(),
        )
    return figures


def _forecast(forecast, peaks):
    truth = np.array([peaks[name] for name in peak_names(2)])
    naive, adjusted = (
        np.sqrt(np.nanmean((each.means - truth) ** 2, axis=0))
        for each in (forecast.simulated, forecast.adjusted)
    )
    return {
        "adjusted_over_unadjusted_sd": np.nanmean(
            np.sqrt(forecast.adjusted.variances / forecast.unadjusted.variances)
        ),
        "time_rmse_ratio": (adjusted / naive)[::2].mean(),
        "size_rmse_ratio": (adjusted / naive)[1::2].mean(),
        "size_relative_rmse": (adjusted / truth)[1::2].mean(),
        "coverage": np.mean(np.abs(forecast.means - truth) < 1.96 * np.sqrt(forecast.variances)),
    }
