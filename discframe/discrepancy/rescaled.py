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
from discframe.discrepancy.internal import Correlations, InternalDiscrepancy
from discframe.emulators.local_correlation import Draws, LocalCorrelation
from discframe.study.record import Study

INTERNAL = "internal"
EXTERNAL = "external"

_VANISHING = 1e-6


def source_names(study: Study) -> list[str]:
    """What :func:`rescale` can scale: each source that was run alone, and each whole part."""
    return [*_alone(study), *_named_parts(study)]


def rescale(study: Study, factors: Mapping[str, float]) -> Discrepancy:
    """The study's discrepancy, with the sd of each named source times a factor. It makes no run.

    Expected errors stay as they are, since they are corrected for already. What scaling a source
    of the internal part does at the test point is carried over to the other inputs.

    Args:
        study: A study with a discrepancy.
        factors: By ``"internal"``, ``"external"`` (numbered, if it has several parts), or the
            name of an internal source.
    """
    if not isinstance(factors, Mapping):
        raise InputError(f"factors must be by source, as in {{'internal': 0.5}}, not {factors!r}.")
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
            part = _Reshared(part, tuple(alone.values()), each, bool(study.results.get("sources")))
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
    """An internal discrepancy whose sources, as run ``alone``, are each times a factor.

    If those runs are ``paired`` with the draws of all together, the interaction is known too, and
    takes the sources' average factor.
    """

    internal: InternalDiscrepancy
    alone: tuple[Experiment, ...]
    factors: Array
    paired: bool

    @cached_property
    def correlation(self) -> LocalCorrelation:
        sd, together = self.internal.sd_at_inputs[0], self.internal.experiment.at(0)
        parts = [each.scaled_draws(0, sd) for each in self.alone]
        if not self.paired or together.unperturbed.stochastic:
            before, after = (_stacked(parts, each) for each in (np.ones(len(parts)), self.factors))
            return self.internal.correlation.carried(before, after)
        alone = np.array([draws for draws, _ in parts])
        first = evolve(together, perturbed=together.perturbed.take(slice(alone.shape[1])))
        whole = first.scaled_draws(0, sd)[0]
        typical = np.sqrt(np.average(self.factors**2, weights=(alone**2).sum(axis=(1, 2)) + 1e-300))
        scaled = np.tensordot(self.factors, alone, 1) + typical * (whole - alone.sum(axis=0))
        return self.internal.correlation.carried((whole, None), (scaled, None))

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        experiment = self.internal.experiment
        whole = self.internal.moments(inputs, prediction.layout)
        unit = experiment.space.to_unit(experiment.space.array(inputs))
        columns = experiment.layout.locate(prediction.layout)
        after, before = (
            each.correlation.variances(unit, columns) for each in (self, self.internal)
        )
        variances = whole.variances * np.where(before > 0, divide(after, before), 1)
        return prediction.plus(whole.means, np.sqrt(variances), Correlations(self, unit, columns))

    def derive(self, *outputs: DerivedOutput) -> "_Reshared":
        alone = tuple(each.derive(*outputs) for each in self.alone)
        return evolve(self, internal=self.internal.derive(*outputs), alone=alone)


def _stacked(parts: list[Draws], factors: Array) -> Draws:
    """Draws of the sum of independent parts, each times its factor."""
    pairs = list(zip(factors, parts, strict=True))
    noises = [factor * noise for factor, (_, noise) in pairs if noise is not None]
    draws = np.vstack([factor * draws for factor, (draws, _) in pairs])
    return draws, np.vstack(noises) if noises else None
