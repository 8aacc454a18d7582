"""Choosing a control under uncertainty: point (iii) of the paper's section 8."""

from collections.abc import Callable, Mapping
from math import ceil
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from attrs import field, frozen
from numpy.typing import ArrayLike

from discframe.analysis.forecast import Forecast
from discframe.analysis.reality import Reality, check_decisions
from discframe.analysis.risk import Thresholds, past_values
from discframe.core.arrays import Array
from discframe.core.display import Tabulated
from discframe.core.errors import InputError, count, counted, instance, listing
from discframe.core.forecast import PooledForecast
from discframe.core.grid import PerOutput
from discframe.core.layout import Layout
from discframe.core.seeds import derive_seed
from discframe.study.analysis import Analysis
from discframe.study.record import Study

_NEGLIGIBLE = 0.01


@frozen(eq=False, repr=False)
class Choices(Tabulated):
    """What each option would bring.

    Attributes:
        options: The decision inputs, along ``option``.
        forecasts: The forecast under each.
        measures: For ``loss`` and ``risk``, the expectation (options, inputs) at each input.
        thresholds: What the risk is of, if there is one.
    """

    options: xr.Dataset
    forecasts: tuple[PooledForecast, ...]
    measures: Mapping[str, Array]
    thresholds: Thresholds | None = None

    def _expected(self, values: Array) -> tuple[Array, Array]:
        weights = np.array([forecast.weights for forecast in self.forecasts])
        mean = (weights * values).sum(axis=1)
        return mean, np.linalg.norm(weights * (values - mean[:, None]), axis=1)

    def to_dataset(self) -> xr.Dataset:
        """Along ``option``: the expected ``loss``, the ``regret`` and the ``risk``.

        The regret is the expected loss above the best option's. Each has a Monte Carlo standard
        error, such as ``loss_se``; the options share their draws, so that of the regret is small.
        """
        measures, figures = dict(self.measures), {}
        if (losses := measures.get("loss")) is not None:
            measures["regret"] = losses - losses[self._expected(losses)[0].argmin()]
        for name, values in measures.items():
            figures[name], figures[f"{name}_se"] = self._expected(values)
        return xr.Dataset({name: ("option", each) for name, each in figures.items()}, self.options)

    def best(self, most_risk: float = 1.0) -> dict[str, float]:
        """The option of least expected loss among those within a risk; with no loss, the safest."""
        table = self.to_dataset()
        allowed = table["risk"].values <= most_risk if "risk" in table else True
        if not np.any(allowed):
            least = float(table["risk"].min())
            raise InputError(
                f"No option has a risk of {most_risk:g} or less: the least is {least:.3g}."
            )
        chosen = np.where(allowed, table["loss" if "loss" in table else "risk"], np.inf).argmin()
        return {str(name): values[chosen].item() for name, values in self.options.items()}

    def _heading(self) -> str:
        risk = f", with the risk that {self.thresholds}" if self.thresholds else ""
        return f"Choices among {counted(len(self.forecasts), 'option')}{risk}"

    def _table(self) -> pd.DataFrame:
        return self.to_dataset().to_dataframe().set_index(list(self.options))


@frozen(eq=False, repr=False)
class ControlChoice(Analysis):
    """Compares the settings of decision inputs by expected loss, and by risk.

    A decision input is an input of the simulator that acts only on the future. The other inputs
    are weighted as for ``forecast``, and reality is drawn jointly under each option, with its
    discrepancy and the emulators' error. The study gains ``results["choices"]``: see
    :class:`Choices`.

    Args:
        options: The values of each decision input, one an option.
        loss: ``loss(outputs, **option)`` gives the loss of each draw. ``outputs`` is a Dataset of
            the forecast's outputs along ``sample``.
        above: Thresholds by variable. The risk is the chance that any value goes above its own.
        below: Likewise, for going below.
        forecast: The outputs to forecast, and how to weight the inputs. If it names no outputs,
            they are the unobserved values. The loss sees them all. The risk is narrowed to those of
            ``study.forecast`` for each variable that is in it, and leaves out the past.
        draws: The least number of joint draws for each option.
    """

    options: Mapping[str, ArrayLike] = field(validator=instance(Mapping))
    loss: Callable[..., ArrayLike] | None = None
    above: PerOutput | None = field(default=None, kw_only=True)
    below: PerOutput | None = field(default=None, kw_only=True)
    forecast: Forecast = field(factory=Forecast, kw_only=True, validator=instance(Forecast))
    draws: int = field(default=4000, kw_only=True, validator=count(1, 10**7))

    def __attrs_post_init__(self) -> None:
        if not (callable(self.loss) or self.loss is None):
            raise InputError(f"loss must be a function of the outputs, not {self.loss!r}.")
        if self.forecast.above is not None or self.forecast.below is not None:
            raise InputError("Give above= and below= to the ControlChoice, not to its forecast.")
        if self.loss is None and self.above is None and self.below is None:
            raise InputError("A choice needs a loss, or a threshold as above= or below=.")

    def _thresholds(self, study: Study, wanted: Layout) -> Thresholds | None:
        if self.above is None and self.below is None:
            return None
        if self.forecast.outputs is None and study.forecast is not None:
            standing = np.isin(wanted.labels, study.forecast.layout.labels)
            wanted = wanted.take(standing | ~np.isin(wanted.variables, wanted.variables[standing]))
        return Thresholds.of(wanted, self.above, self.below)

    def check(self, study: Study) -> None:
        """Refuse options, thresholds or a loss that do not suit the simulator."""
        options = check_decisions(study.space, self.options)
        self.forecast.check(study)
        if study.layout is not None:
            wanted = self.forecast.layouts(study, study.layout)[0]
            thresholds = self._thresholds(study, wanted)
            first = {name: each[0].item() for name, each in options.items()}
            with np.errstate(all="ignore"):
                self._measures(wanted, np.ones((2, len(wanted))), first, thresholds)

    def planned_runs(self, study: Study) -> int:
        """As for the forecast."""
        return self.forecast.planned_runs(study)

    def apply(self, study: Study) -> Study:
        """Give the study its choices."""
        study, reality, inputs, weights = self.forecast.prepared(study)
        with study.kept_on_error():
            choices = self._compare(study, reality, inputs, weights)
        study = reality.note(study)
        table, best = choices.to_dataset(), choices.best()
        by = "expected loss" if self.loss else "risk"
        chosen = listing(f"{name} = {value:g}" for name, value in best.items())
        finding = f"Of {counted(len(choices.forecasts), 'option')}, {chosen} has the least {by}"
        if choices.thresholds:
            risk = float(table["risk"][table["loss" if self.loss else "risk"].values.argmin()])
            finding += f". Under it, the risk that {choices.thresholds} is {risk:.1%}"
        return study.noting(f"{finding}.", choices=choices)

    def _compare(self, study: Study, reality: Reality, inputs: Array, weights: Array) -> Choices:
        options = check_decisions(study.space, self.options)
        seed = derive_seed(study.seed, "choice")
        wanted = self.forecast.layouts(study, reality.predictor.layout)[0]
        rows = zip(*(values.tolist() for values in options.values()), strict=True)
        each = [dict(zip(options, row, strict=True)) for row in rows]
        found_at = [reality.forecast(at, weights, wanted) for at in reality.decided(inputs, *each)]
        weights = _common_weights(found_at, each, weights)
        forecasts = [
            PooledForecast.pool(f.inputs, weights, f.adjusted, f.unadjusted, f.simulated)
            for f in found_at
        ]
        thresholds = self._thresholds(study, wanted)
        if thresholds and self.forecast.outputs is None and reality.observations is not None:
            past = past_values(thresholds.layout, reality.observations.layout, forecasts)
            thresholds = thresholds if past.all() else thresholds.take(~past)
        found = []
        for forecast, option in zip(forecasts, each, strict=True):
            used = np.flatnonzero(forecast.weights)
            draws = forecast.adjusted.at(used).sample_array(ceil(self.draws / len(used)), seed)
            measures = self._measures(wanted, draws.reshape(-1, len(wanted)), option, thresholds)
            by_input = np.zeros((len(measures), len(inputs)))
            by_input[:, used] = np.reshape(
                [*measures.values()], (len(measures), -1, len(used))
            ).mean(1)
            _require_finite(by_input, draws, wanted, option)
            found.append(by_input)
        return Choices(
            xr.Dataset({name: ("option", values) for name, values in options.items()}),
            tuple(forecasts),
            dict(zip(measures, np.stack(found, axis=1), strict=True)),
            thresholds,
        )

    def _measures(
        self, layout: Layout, draws: Array, option: dict[str, Any], thresholds: Thresholds | None
    ) -> dict[str, Array]:
        """The loss of each of ``draws`` (samples, outputs), and whether it crosses a threshold."""
        measures = {}
        if self.loss is not None:
            losses = np.asarray(self.loss(layout.dataset(draws, "sample"), **option), float)
            if losses.shape != (len(draws),):
                raise InputError(
                    f"loss must give one number for each of {len(draws)} samples, not the shape "
                    f"{losses.shape}. Reduce over every dimension but 'sample'."
                )
            measures["loss"] = losses
        if thresholds:
            measures["risk"] = thresholds.crossed(draws[:, layout.locate(thresholds.layout)])
        return measures


def _require_finite(measures: Array, draws: Array, outputs: Layout, option: dict[str, Any]) -> None:
    if not np.isfinite(measures).all():
        missing = outputs.take(np.flatnonzero(np.isnan(draws).any(axis=(0, 1)))).labels
        cause = f"Some lack {listing(missing, 4)}" if missing else "Gaussian draws can be negative"
        raise InputError(f"The loss or the risk is unknown for some draws under {option}. {cause}.")


def _common_weights(
    forecasts: list[PooledForecast], options: list[dict[str, Any]], given: Array
) -> Array:
    """The weights, less inputs at which any option fails. Failing must not pass for being safe."""
    failed = np.array(
        [(f.weights == 0) | np.isnan(f.adjusted.means).all(axis=1) for f in forecasts]
    )
    weights = given * ~failed.all(axis=0)
    lost = failed @ weights / max(weights.sum(), 1e-300)
    if lost.max() > _NEGLIGIBLE or not weights.any():
        raise InputError(
            f"Under {options[lost.argmax()]} the simulator fails at inputs that carry "
            f"{lost.max() or 1:.0%} of the weight, so that option cannot be compared."
        )
    return np.asarray(weights * ~failed.any(axis=0))
