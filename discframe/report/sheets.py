"""A study's results as whole tables, for a spreadsheet."""

import numpy as np
import pandas as pd

from discframe.analysis.choice import Choices
from discframe.analysis.risk import Risk
from discframe.core.forecast import PooledForecast
from discframe.plot.drawing.style import interval
from discframe.study.record import Study

SHEETS = ("forecast", "choices", "posterior")


def sheets(study: Study) -> dict[str, pd.DataFrame]:
    """Those of the forecast, the choices and the posterior that a study has."""
    found = {}
    if study.forecast is not None:
        found["forecast"] = _forecast(study.forecast, study.results.get("risk"))
    if choices := study.results.get("choices"):
        found["choices"] = _choices(choices)
    if study.posterior is not None:
        found["posterior"] = study.posterior.summary.reset_index(names="input")
    return found


def _forecast(forecast: PooledForecast, risk: Risk | None) -> pd.DataFrame:
    layout = forecast.layout
    names, places = zip(*map(layout.grid.labelled, layout.cells), strict=True)
    lower, upper = interval(forecast)
    sd = np.sqrt(forecast.variances[0])
    figures = pd.DataFrame({"mean": forecast.means[0], "sd": sd, "lower": lower, "upper": upper})
    if risk:
        by_label = dict(zip(risk.thresholds.layout.labels, risk.each, strict=True))
        figures["risk"] = [by_label.get(label, np.nan) for label in layout.labels]
    return pd.concat([pd.DataFrame({"output": names}), pd.DataFrame(places), figures], axis=1)


def _choices(choices: Choices) -> pd.DataFrame:
    table = choices.to_dataset().to_dataframe().set_index(list(choices.options)).reset_index()
    return table.assign(risk_that=str(choices.thresholds)) if choices.thresholds else table
