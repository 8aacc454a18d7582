"""The direct link (4.3) from f to f*, worked out for some outputs."""

from collections.abc import Mapping, Sequence

import numpy as np
from attrs import evolve, frozen

from discframe.core.arrays import Array, divide
from discframe.core.correlation import LowRankCorrelation
from discframe.core.covariance import Mapped
from discframe.core.discrepancy import Discrepancy
from discframe.core.moments import Moments
from discframe.core.runs import Runs
from discframe.discrepancy.reified.errors import TermByTerm, error, squares
from discframe.discrepancy.reified.regression import Regression, basis
from discframe.emulators.regression import Term

_UNKNOWN = 1e30  # times an output's size: an sd that rules nothing out


@frozen(eq=False)
class Link:
    """Since u = f - g' a, the reified model less u** is ``gamma f + t + g' v + delta u'``.

    Here t = g' ((c - gamma) a), which is correlated with the emulator's error in f.

    Attributes:
        terms: g.
        regressions: Each output's beliefs about a.
        gamma: (outputs,).
        shift: E ((c - gamma) a + v), (terms, outputs).
        doubt: A root of Var ((c - gamma) a), (outputs, terms, terms).
        changes: The moments of each term's c E a + v, as one point.
        fresh_sd: The sd of delta u', (outputs,).
        correlation: That of u between outputs, which u' and the doubt about a share.
    """

    terms: tuple[Term, ...]
    regressions: Sequence[Regression]
    gamma: Array
    shift: Array
    doubt: Array
    changes: tuple[Moments, ...]
    fresh_sd: Array
    correlation: LowRankCorrelation | None

    @classmethod
    def of(
        cls,
        runs: Runs,
        regressions: Sequence[Regression],
        judgements: Mapping[Term, Discrepancy],
        gamma: Array,
        delta: Array,
    ) -> "Link":
        """Apply each term's judgement to its coefficient, in the regressions of ``runs``."""
        terms, layout = tuple(judgements), runs.layout
        expected = np.nan_to_num([each.mean for each in regressions]).T
        changes, factors = [], []
        for judgement, values in zip(judgements.values(), expected, strict=True):
            # A judgement is linear, so its values at zero and one give c.
            trials = np.stack([values, np.zeros_like(values), np.ones_like(values)])
            judged = judgement.apply({}, Moments.exact(layout, trials))
            changes.append(judged.at(0))
            factors.append((judged.means[2] - judged.means[1] - gamma).round(12))
        doubt = np.array(factors).T[:, :, None] * [each.root for each in regressions]
        fresh_sd = delta * [each.residual_sd for each in regressions]
        correlation = None
        if len(layout) > 1 and (doubt.any() or fresh_sd.any()):
            fitted = basis(terms, runs.space.to_unit(runs.input_array)) @ expected
            correlation = LowRankCorrelation.estimate(runs.output_array - fitted)
        shift = np.vstack([change.means for change in changes]) - gamma * expected
        return cls(terms, regressions, gamma, shift, doubt, tuple(changes), fresh_sd, correlation)

    def __call__(self, unit: Array, prediction: Moments) -> Moments:
        """The moments of f* less u** at points of the unit cube, given those of f."""
        values = basis(self.terms, unit)
        added = error(
            prediction.layout,
            values @ self.shift,
            values**2 @ np.vstack([change.variances for change in self.changes]),
            TermByTerm(values, tuple(change.structure for change in self.changes)),
        )
        if (self.gamma != 1).any() or self.doubt.any():
            prediction = self._carried(unit, values, prediction)
        reified = prediction + added
        if self.fresh_sd.any():
            reified = reified.plus(0, self.fresh_sd, self.correlation)
        if (unknown := np.isnan([each.mean[0] for each in self.regressions])).any():
            size = np.maximum(np.abs(prediction.means), 1)
            reified = reified.plus(0, _UNKNOWN * unknown * size, reducible=True)
        return reified

    def _carried(self, unit: Array, values: Array, prediction: Moments) -> Moments:
        """The moments of gamma f + t - E t, in which only the emulator's error is scaled."""
        emulator_sd, doubt = np.sqrt(prediction.reducible), squares(values, self.doubt)
        along = np.zeros(doubt.shape)  # the part of t's sd that moves with the emulator's error
        for column in np.flatnonzero((emulator_sd > 0).any(axis=0) & self.doubt.any(axis=(1, 2))):
            correlation = self.regressions[int(column)].error_correlation(unit)
            along[:, column] = np.einsum("ij,ij->i", values @ self.doubt[column], correlation)
        along *= emulator_sd > 0
        joint, apart = self.gamma * emulator_sd + along, (doubt - along**2).clip(0)
        scatter = (prediction.variances - prediction.reducible).clip(0)
        variances = joint**2 + scatter
        sign = np.where((joint < 0) & (joint**2 > scatter), -1, 1)
        factor = sign * np.sqrt(divide(variances, prediction.variances))
        carried = evolve(
            prediction,
            means=self.gamma * prediction.means,
            variances=variances,
            reducible=np.minimum((self.gamma * emulator_sd) ** 2, joint**2 + apart),
            structure=Mapped(prediction.structure, np.arange(len(prediction.layout)), factor),
        )
        return carried.plus(0, np.sqrt(apart), self.correlation)
