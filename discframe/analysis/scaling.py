"""What the model's quality costs: point (iv) of the paper's section 8."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from attrs import evolve, field, frozen

from discframe.analysis.forecast import Forecast
from discframe.core.arrays import Array, divide
from discframe.core.discrepancy import Discrepancy
from discframe.core.display import Tabulated
from discframe.core.errors import InputError, instance
from discframe.core.layout import Layout
from discframe.core.progress import progress
from discframe.core.region import Region
from discframe.discrepancy.rescaled import rescale, source_names
from discframe.study.analysis import Analysis
from discframe.study.record import Study


@frozen(eq=False, repr=False)
class Response(Tabulated):
    """How the region and the forecast respond as each source's sd is scaled in turn.

    Attributes:
        sources: What was scaled.
        factors: By how much; one of them is 1.
        layout: The outputs that were forecast.
        regions: The region's volume and its standard error, (2, sources, factors).
        p_values: The chance of the observations' misfit, (sources, factors); see ``Consistency``.
        forecasts: The mean and the sd, (2, sources, factors, outputs); NaN if no input is left.
    """

    sources: tuple[str, ...]
    factors: Array
    layout: Layout
    regions: Array
    p_values: Array
    forecasts: Array

    @property
    def _coords(self) -> dict[str, Sequence[object]]:
        return {"source": list(self.sources), "factor": self.factors.tolist()}

    @property
    def mean(self) -> xr.Dataset:
        """The forecast's mean, along ``source`` and ``factor``."""
        return self.layout.dataset(self.forecasts[0], *self._coords).assign_coords(self._coords)

    @property
    def sd(self) -> xr.Dataset:
        """The forecast's sd, likewise."""
        return self.layout.dataset(self.forecasts[1], *self._coords).assign_coords(self._coords)

    def to_dataset(self) -> xr.Dataset:
        """``volume``, ``volume_se``, ``p_value`` and ``relative_sd``, by source and factor.

        The last is the forecast's sd over that at a factor of one, averaged over the outputs.
        """
        sd = self.forecasts[1]
        usual = sd[:, self.factors == 1]
        relative = divide(sd, usual)[..., usual[0, 0] > 0].sum(axis=-1) / max(
            (usual[0, 0] > 0).sum(), 1
        )
        figures = dict(zip(("volume", "volume_se"), self.regions, strict=True))
        figures |= {"p_value": self.p_values, "relative_sd": relative}
        dims = tuple(self._coords)
        return xr.Dataset({name: (dims, each) for name, each in figures.items()}, self._coords)

    def _heading(self) -> str:
        return "Response to scaling"

    def _table(self) -> pd.DataFrame:
        return self.to_dataset().to_dataframe()


def _factors(factors: Sequence[float]) -> Array:
    array = np.atleast_1d(factors)
    if array.dtype.kind not in "iuf" or not ((array >= 0) & np.isfinite(array)).all():
        raise InputError(f"factors must be numbers from zero up, not {factors!r}.")
    return np.union1d(array, [1.0])


@frozen(eq=False, repr=False)
class DiscrepancyScaling(Analysis):
    """Scales each source of discrepancy in turn, and finds the region and the forecast again.

    Every wave is judged again with its own emulators, so this makes no new run; a fast simulator
    stands in for its emulators, as it does everywhere. The study gains ``results["scaling"]``, a
    :class:`Response`, and is otherwise unchanged.

    Args:
        factors: What to multiply each source's sd by.
        sources: Which to scale, as :func:`rescale` names them; by default, all.
        forecast: The forecast to make each time. Its 1,000 inputs give sds good to about 2%.
    """

    factors: Array = field(default=(0, 0.5, 2), converter=_factors)
    sources: Sequence[str] | None = field(default=None, kw_only=True)
    forecast: Forecast = field(
        default=Forecast(inputs=1000), kw_only=True, validator=instance(Forecast)
    )

    def check(self, study: Study) -> None:
        """Refuse a forecast that could not respond."""
        if self.forecast.weighting == "posterior" or self.forecast.discrepancy:
            raise InputError(
                "The forecast must follow the scaled discrepancy, so it can have neither one of "
                "its own nor the posterior's inputs."
            )
        self.forecast.check(study)

    def apply(self, study: Study) -> Study:
        """Give the study the response to each source."""
        given = [self.sources] if isinstance(self.sources, str) else self.sources
        names = tuple(given or source_names(study))
        scaled = [{name: factor} for name in names for factor in self.factors if factor != 1]
        discrepancies = [rescale(study, factors) for factors in [{}, *scaled]]
        base = self.forecast.reality(study)
        wanted = self.forecast.layouts(study, base.predictor.layout)[0]
        found = np.full((len(discrepancies), 3 + 2 * len(wanted)), np.nan)
        with progress("Scaling discrepancy", len(found), "case") as bar:
            for row, discrepancy in zip(found, discrepancies, strict=True):
                region = _under(study.region, discrepancy)
                row[:2] = region.volume, region.volume_se
                if region.volume:
                    bound = discrepancy.bound_to(base.predictor)
                    reality = evolve(base, discrepancy=bound, region=region)
                    inputs, weights = self.forecast.weighted_inputs(study, reality)
                    forecast = reality.forecast(inputs, weights, wanted)
                    by_fit = self.forecast.weighting == "fit"
                    if by_fit and (check := reality.consistency(inputs, forecast.weights)):
                        row[2] = check.p_value
                    row[3:] = np.append(forecast.means, np.sqrt(forecast.variances))
                bar.update()
        cases = np.zeros((len(names), len(self.factors)), int)
        cases[:, self.factors != 1] = 1 + np.arange(len(scaled)).reshape(len(names), -1)
        table = np.moveaxis(found[cases], -1, 0)
        forecasts = np.moveaxis(table[3:].reshape(2, len(wanted), *cases.shape), 1, -1)
        response = Response(names, self.factors, wanted, table[:2], table[2], forecasts)
        return study.noting(_finding(response), scaling=response)


def _under(region: Region, discrepancy: Discrepancy) -> Region:
    return evolve(
        region, waves=tuple(evolve(wave, discrepancy=discrepancy) for wave in region.waves)
    )


def _finding(response: Response) -> str:
    factor = response.factors[response.factors != 1][:1]
    relative = response.to_dataset()["relative_sd"].sel(factor=factor if factor.size else [1])[:, 0]
    effects = (
        f"{name} {'(no input is left)' if np.isnan(size) else f'{size - 1:+z.0%}'}"
        for name, size in zip(response.sources, relative.values, strict=True)
    )
    return (
        f"With each source's sd times {float(relative['factor']):g} in turn, the forecast's sd "
        f"changes by: {', '.join(effects)}."
    )
