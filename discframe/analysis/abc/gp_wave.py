"""A wave that emulates the log likelihood, and rules out inputs far below its maximum."""

from functools import cached_property

import numpy as np
import xarray as xr
from attrs import evolve, field, frozen
from scipy.spatial import KDTree

from discframe.analysis.abc.gp_estimates import Estimates
from discframe.analysis.abc.kernels import Errors
from discframe.core.arrays import Array, Mask
from discframe.core.discrepancy import Chain, Discrepancy
from discframe.core.emulator import Emulator
from discframe.core.errors import FitError
from discframe.core.failures import describe_failures
from discframe.core.implausibility import GUARD
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.observations import Observations
from discframe.core.predictor import Predictor
from discframe.core.region import Region
from discframe.core.runs import Runs
from discframe.core.scores import inputs_at
from discframe.core.wave import Wave
from discframe.discrepancy.external import ExternalDiscrepancy
from discframe.running.fingerprint import digest_of

OUTPUT = "compressed_log_likelihood"

_NEIGHBOURS = 8
_MOST_DOUBT = 1.0  # the greatest sd of a log likelihood that counts towards its expectation


def likelihood_layout() -> Layout:
    """The one output that is emulated."""
    return Layout.of(xr.Dataset({OUTPUT: 0.0}))


@frozen
class Compression:
    """z = top + depth asinh((l - top) / depth): l itself near the top, and logarithmic far below.

    A log likelihood spans thousands, but only its top matters.
    """

    top: float
    depth: float

    def forward(self, values: Array) -> Array:
        """z, given l."""
        return np.asarray(self.top + self.depth * np.arcsinh((values - self.top) / self.depth))

    def backward(self, compressed: Array) -> Array:
        """l, given z."""
        depths = ((compressed - self.top) / self.depth).clip(-100, 100)
        return np.asarray(self.top + self.depth * np.sinh(depths))

    def stretch(self, values: Array) -> Array:
        """Dl / dz, given l."""
        return np.asarray(np.hypot(1, (values - self.top) / self.depth))


@frozen(eq=False, repr=False, slots=False)
class LikelihoodWave(Wave):
    """Rules out x if E l(x) + 3 sd l(x) < max l - T, for the log likelihood l, once compressed.

    That is the usual cut for a one-sided target. The discrepancy is already in the likelihood, and
    another cannot be put there without new runs. So if the wave is judged again under one that
    allows more, it rules nothing out.

    Attributes:
        compression: From l to what was emulated.
        assumed: The discrepancy that the likelihood was estimated with.
        data: The observed values, as outputs of the simulator.
        measured: A digest of the observations and their errors.
        likelihood: A digest of the data, summaries, tolerance and threshold. It is None once an
            analysis has used others, and the wave then rules nothing out.
    """

    compression: Compression = field(kw_only=True)
    assumed: Discrepancy = field(kw_only=True)
    data: Moments = field(kw_only=True)
    measured: str = field(kw_only=True)
    likelihood: str | None = field(kw_only=True)

    @classmethod
    def fit(
        cls, estimates: Estimates, errors: Errors, emulator: Emulator, threshold: float, name: str
    ) -> "LikelihoodWave":
        """The wave that emulates ``estimates``, and cuts ``threshold`` below their maximum."""
        space, known = errors.space, estimates.take(~estimates.missing)
        # A vague estimate may be far too high, so it has no say in where the top is.
        firm = known.take(known.variances <= max(np.median(known.variances), _MOST_DOUBT**2))
        compression = Compression(np.max(firm.values - np.sqrt(firm.variances)), threshold)
        layout = likelihood_layout()
        values = compression.forward(estimates.values)[:, None]
        noise = np.zeros(len(estimates.values))
        noise[~estimates.missing] = _from_neighbours(
            space.to_unit(known.inputs), known.variances / compression.stretch(known.values) ** 2
        )
        failures = describe_failures(values, layout)
        # As a stochastic output, so that any noise beyond the known is estimated too.
        runs = Runs(space, layout, estimates.inputs, values, failures, stochastic=True)
        fitted = emulator.fit(runs, noise=noise[:, None])
        for reason in fitted.failures.values():
            raise FitError(f"The log likelihood cannot be emulated: {reason}. Use ABC instead.")
        # The greatest of many noisy estimates is too high, so take what is sure to be reached.
        at_runs = fitted.predict_array(firm.inputs, layout)
        greatest = compression.backward((at_runs.means - GUARD * np.sqrt(at_runs.reducible)).max())
        assumed, observations = errors.discrepancy or Chain(()), errors.observations
        observed = errors.layout.take(observations.locate(errors.layout))
        return cls(
            fitted,
            Observations.between({OUTPUT: float(compression.forward(greatest - threshold))}),
            assumed,
            rule="standard",
            compression=compression,
            assumed=assumed,
            data=Moments.exact(observed, observations.moments.means),
            measured=_digest(observations),
            likelihood=name,
        )

    @property
    def least(self) -> float:
        """The log likelihood below which it cuts."""
        return float(self.compression.backward(self.observations.lower[0]))

    def log_likelihood(self, inputs: Array) -> tuple[Array, Array]:
        """The emulator's log likelihood at each input, and what one sd would add to it."""
        predicted = self.predictor.predict_array(inputs, self.outputs)
        mean, sd = predicted.means[:, 0], np.sqrt(predicted.reducible[:, 0])
        values = self.compression.backward(mean)
        return values, self.compression.backward(mean + sd) - values

    @cached_property
    def withdrawn(self) -> bool:
        """Whether it rules nothing out, as the likelihood is no longer the one that it emulates."""
        return self.likelihood is None or not self._allowed_for(self.discrepancy)

    def given(self, observations: Observations) -> "LikelihoodWave":
        """Withdrawn, unless these are the observations whose likelihood it emulates."""
        stands = self.likelihood is None or self.measured == _digest(observations.measurements())
        return self if stands else evolve(self, likelihood=None)

    def at_edge(self, inputs: Array, sds: float) -> Mask:
        """Where E l + ``sds`` sd l is less than one above the cut."""
        predicted = self.predictor.predict_array(inputs, self.outputs)
        hoped = predicted.means[:, 0] + sds * np.sqrt(predicted.variances[:, 0])
        return (self.compression.backward(hoped) < self.least + 1) & (not self.withdrawn)

    def absent(self, inputs: Array, *, surely: bool = False) -> Mask:
        """Where there may well, or ``surely``, be no estimate. Another likelihood may have one."""
        return super().absent(inputs, surely=surely) & (not self.withdrawn)

    def as_seen(self, runs: Runs) -> Runs:
        """The runs, with a missing output: a single run has no likelihood."""
        layout = self.predictor.layout
        if runs.layout.grid.key == layout.grid.key:
            return runs
        missing = np.full((len(runs), 1), np.nan)
        return evolve(runs, layout=layout, simulated=layout, output_array=missing, derived=())

    def for_targets(self, discrepancy: Discrepancy) -> Discrepancy:
        """Nothing, if the likelihood allowed for that much; or else enough to keep everything."""
        holds = self.likelihood is not None and self._allowed_for(discrepancy)
        return Chain(()) if holds else ExternalDiscrepancy(sd=1e6)

    def _allowed_for(self, discrepancy: Discrepancy) -> bool:
        if discrepancy is self.assumed:
            return True
        inputs = self.predictor.runs.input_array[-100:]
        exact = Moments.exact(self.data.layout, self.data.means.repeat(len(inputs), axis=0))
        columns = self.predictor.space.columns(inputs)
        assumed, found = (each.apply(columns, exact) for each in (self.assumed, discrepancy))
        needed = np.abs(found.means - assumed.means) + GUARD * np.sqrt(found.variances)
        return bool((needed <= GUARD * np.sqrt(assumed.variances) * (1 + 1e-9)).all())


def _digest(measured: Observations) -> str:
    return digest_of([measured.layout.labels, measured.moments])


def _from_neighbours(unit: Array, variances: Array) -> Array:
    """The mean variance of each point's neighbours.

    An estimate that errs upwards has a smaller variance of its own, and would count for too much.
    """
    ranks = np.arange(2, min(_NEIGHBOURS + 1, len(unit)) + 1)
    return np.asarray(variances[KDTree(unit).query(unit, ranks)[1]].mean(axis=1))


@frozen(eq=False)
class EmulatedLikelihood:
    """The likelihood within a region, as its last wave expects it to be.

    For a Gaussian l, log E exp(l) = E l + Var l / 2, so doubt widens the posterior. Only so much of
    it counts, or the least known corner would outweigh everything that is known.
    """

    region: Region
    wave: LikelihoodWave

    @property
    def predictor(self) -> Predictor:
        """The wave's emulator."""
        return self.wave.predictor

    def log_density(self, inputs: Array) -> Array:
        """The log of the expected likelihood at each input."""
        believed = self._believed(*self.wave.log_likelihood(inputs))
        return np.where(self.wave.absent(inputs)[:, 0], -np.inf, believed)

    def _believed(self, values: Array, sd: Array) -> Array:
        return np.asarray(values + np.minimum(sd, _MOST_DOUBT) ** 2 / 2)

    def inputs_at(self, scores: Array) -> Array:
        """The inputs whose normal scores under the priors are ``scores``."""
        return inputs_at(self.region.space, scores)

    def log_likelihood(self, scores: Array) -> Array:
        """:meth:`log_density`, by normal scores."""
        return self.log_density(self.inputs_at(scores))

    def allows(self, scores: Array) -> Mask:
        """Whether the region holds the inputs with these normal scores."""
        return self.region.contains(self.inputs_at(scores))
