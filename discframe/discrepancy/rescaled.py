"""A study's discrepancy, with some of its sources made larger or smaller."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from discframe.core.arrays import Array, divide
from discframe.core.derived import DerivedOutput
from discframe.core.discrepancy import Chain, Discrepancy
from discframe.core.errors import InputError, unknown
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.predictor import Predictor
from discframe.discrepancy.experiment import Experiment
from discframe.discrepancy.experimenting import TOGETHER, sources
from discframe.discrepancy.internal import InternalDiscrepancy
from discframe.study.record import Study

INTERNAL = "internal"
EXTERNAL = "external"

_VANISHING = 1e-6


def source_names(study: Study) -> list[str]:
    """What :func:`rescale` can scale: each source that was run alone, and each whole part."""
    return [*_alone(study), *_named_parts(study)]


def rescale(study: Study, factors: Mapping[str, float]) -> Discrepancy:
    """The study's discrepancy, with the sd of each named source times a factor. It makes no run.

    Expected errors stay as they are, since they are corrected for already. A source of the
    internal part has, at every input, the share of the variance that it had at the test point.

    Args:
        study: A study with a discrepancy.
        factors: By ``"internal"``, ``"external"`` (numbered, if it has several parts), or the
            name of an internal source.
    """
    names, alone = source_names(study), _alone(study)
    for name, factor in factors.items():
        if name not in names:
            raise InputError(f"In the discrepancy, {unknown('source', name, names)}")
        if not 0 <= factor < np.inf:
            raise InputError(f"The factor for {name!r} must be zero or more, not {factor}.")
    parts = []
    for name, part in _named_parts(study).items():
        if isinstance(part, InternalDiscrepancy) and factors.keys() & alone.keys():
            each = np.array([factors.get(source, 1.0) for source in alone])
            part = _Reshared(part, tuple(alone.values()), each)
        parts.append(_Rescaled(part, factors[name]) if name in factors else part)
    return Chain(tuple(parts))


def _alone(study: Study) -> dict[str, Experiment]:
    if TOGETHER not in study.experiments or INTERNAL not in _named_parts(study):
        return {}
    return {name: each for name, each in sources(study).items() if name != TOGETHER}


def _named_parts(study: Study) -> dict[str, Discrepancy]:
    parts = study.discrepancy.parts if study.discrepancy else ()
    if not parts:
        raise InputError("This study has no discrepancy to scale.")
    named: dict[str, Discrepancy] = {}
    others = [part for part in parts if not isinstance(part, InternalDiscrepancy)]
    for part in parts:
        number = f" {others.index(part) + 1}" if part in others and len(others) > 1 else ""
        named[EXTERNAL + number if part in others else INTERNAL] = part
    return named


@frozen(eq=False)
class _Rescaled(Discrepancy):
    """M V M' + c² E, for any part that gives M V M' + E: it is c² (M (V / c²) M' + E)."""

    part: Discrepancy
    factor: float

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        factor = max(self.factor, _VANISHING)
        return self.part.apply(inputs, prediction.errors_times(1 / factor)).errors_times(factor)

    @property
    def reifies(self) -> bool:  # type: ignore[override]
        return self.part.reifies

    def needs(self, outputs: Layout) -> Layout:
        return self.part.needs(outputs)

    def bound_to(self, predictor: Predictor) -> "_Rescaled":
        return evolve(self, part=self.part.bound_to(predictor))

    def derive(self, *outputs: DerivedOutput) -> "_Rescaled":
        return evolve(self, part=self.part.derive(*outputs))


@frozen(eq=False)
class _Reshared(Discrepancy):
    """b E(x) + sum (c_s² - b) E_s(x), where b is the least c_s², or one if that is less.

    E_s has source s's share of the variance of E, and its own correlation. No weight is negative,
    so the sum is a covariance, and with every factor at one it is E itself.
    """

    internal: InternalDiscrepancy
    alone: tuple[Experiment, ...]
    factors: Array

    @cached_property
    def _shares(self) -> Array:
        variances = np.nan_to_num([each.summary.variance[0] for each in self.alone])
        return np.where(
            variances.any(axis=0), divide(variances, variances.sum(axis=0)), 1 / len(variances)
        )

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        zero = Moments.exact(prediction.layout, np.zeros(prediction.means.shape))
        whole, least = self.internal.apply(inputs, zero), min(self.factors.min(), 1)
        total = prediction + whole.errors_times(least)
        for source, share, factor in zip(self.alone, self._shares, self.factors, strict=True):
            columns = source.layout.locate(prediction.layout)
            variance = (factor**2 - least**2) * share[columns] * whole.variances
            total = total.plus(0, np.sqrt(variance), source.correlation.take(columns))
        return total

    def derive(self, *outputs: DerivedOutput) -> "_Reshared":
        alone = tuple(each.derive(*outputs) for each in self.alone)
        return _Reshared(self.internal.derive(*outputs), alone, self.factors)
