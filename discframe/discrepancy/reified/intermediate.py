"""The intermediate f'(x, w) of structural reification, from a few runs of a richer simulator."""

from collections.abc import Callable, Mapping
from functools import cached_property
from math import comb
from typing import NamedTuple

import numpy as np
from attrs import evolve, field, frozen
from scipy.stats import qmc, rankdata

from discframe.core.arrays import Array
from discframe.core.correlation import LowRankCorrelation
from discframe.core.cross_validation import (
    error_correlation,
)
from discframe.core.derived import DerivedOutput
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator, FittedEmulator
from discframe.core.errors import InputError, instance, listing
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.runs import Runs
from discframe.core.space import ParameterSpace
from discframe.core.surface import Surface
from discframe.discrepancy.reified.errors import CommonCauses, error, squares
from discframe.discrepancy.reified.memory import by_layout
from discframe.discrepancy.reified.regression import basis
from discframe.emulators.bayes_linear import BayesLinearEmulator
from discframe.emulators.exact import LEAST_RUNS
from discframe.emulators.regression import Term, polynomial

_NODES = 64  # values of w, each standing for an equal share of the prior
_MOST_TERMS, _MOST_DEGREE = 100, 6
_ANCHORS_PER_TERM = 3


class _Polynomials(NamedTuple):
    """The difference f' - f with w integrated out, as polynomials in x. Outputs come first."""

    mean: Array  # (outputs, terms)
    loadings: Array  # (outputs, terms, nodes): each node's departure from the mean, weighted
    log_variance: Array  # (outputs, terms): of the emulator's error
    remainder: Array  # (outputs,): the mean square of what the polynomials miss


@frozen(eq=False)
class _Anchors:
    """The values of x at which the emulator is summarised, and the polynomial through them."""

    terms: tuple[Term, ...]
    unit: Array

    @classmethod
    def of(cls, inputs: int) -> "_Anchors":
        fitting = [n for n in range(_MOST_DEGREE + 1) if comb(inputs + n, n) <= _MOST_TERMS]
        terms = polynomial(range(inputs), max(fitting[-1], 1))
        even = qmc.Sobol(inputs, rng=0).random_base2((_ANCHORS_PER_TERM * len(terms)).bit_length())
        # A polynomial errs most at the edges, so more anchors go there.
        return cls(terms, np.sin(np.pi * even / 2) ** 2)

    @cached_property
    def _solver(self) -> tuple[Array, Array]:
        design = basis(self.terms, self.unit)
        return design, np.asarray(np.linalg.pinv(design))

    def fit(self, values: Array) -> tuple[Array, Array]:
        """The coefficients for ``values`` (anchors, ...), and what they miss."""
        design, inverse = self._solver
        coefficients = inverse @ values
        return coefficients, values - design @ coefficients


@frozen(eq=False, repr=False)
class IntermediateModel(Discrepancy):
    """A richer simulator f'(x, w) that mends one named deficiency, known from a few runs.

    It emulates the difference d = f' - f, and integrates out the extra inputs w under their
    priors. More runs of f would not remove any of this variance::

        E f' = E f + E_w E d,    Var f' = Var f + Var_w E d + E_w Var d

    Args:
        richer: Runs of f'. Its space has the simulator's inputs, and the extra inputs w.
        plain: Runs of f at the same x: ``simulator.run(richer.inputs)``.
        emulator: What to fit to each output's difference.
    """

    richer: Runs = field(validator=instance(Runs))
    plain: Runs = field(validator=instance(Runs))
    emulator: Emulator = field(
        factory=lambda: BayesLinearEmulator(transform="none"),
        kw_only=True,
        validator=instance(Emulator),
    )
    reifies: bool = field(default=True, init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if missing := [name for name in self.plain.space if name not in self.richer.space.names]:
            raise InputError(f"The richer runs lack the simulator's inputs {listing(missing)}.")
        if (count := len(self.difference.runs)) < LEAST_RUNS:
            raise InputError(
                f"An intermediate model needs {LEAST_RUNS} inputs at which both simulators "
                f"succeeded, and has {count}."
            )

    @cached_property
    def difference(self) -> FittedEmulator:
        """The emulator of f' - f over x and w, for the outputs that both have."""
        richer, plain = self.richer.successful(), self.plain
        # Replicates of a stochastic simulator are paired in turn, so none is used twice.
        rows: dict[bytes, list[int]] = {}
        for row, inputs in enumerate(plain.input_array):
            rows.setdefault(inputs.tobytes(), []).append(row)
        partners = []
        for inputs in plain.space.array(richer.inputs):
            if not (waiting := rows.get(inputs.tobytes())):
                raise InputError(
                    "Each richer run needs a plain run at the same inputs: make them with "
                    "simulator.run(richer.inputs)."
                )
            partners.append(waiting.pop(0) if len(waiting) > 1 else waiting[0])
        found = plain.layout.grid.find(richer.layout.grid)[richer.layout.cells]
        richer = richer.select(richer.layout.take(np.isin(found, plain.layout.cells)))
        if len(richer) and not len(richer.layout):
            raise InputError("The richer runs and the plain runs have no output in common.")
        plain = plain.take(np.array(partners, np.intp)).select(richer.layout)
        runs = evolve(
            richer,
            output_array=richer.output_array - plain.output_array,
            stochastic=richer.stochastic or plain.stochastic,
        ).take(~plain.failed)
        return FittedEmulator(self.emulator, runs, np.zeros(runs.output_array.shape))

    def derive(self, *outputs: DerivedOutput) -> "IntermediateModel":
        """The same model, with the derived outputs of both simulators."""
        return evolve(self, richer=self.richer.derive(*outputs), plain=self.plain.derive(*outputs))

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        """Add the difference."""
        layout = prediction.layout
        fitted, correlation = self._summaries(layout)
        unit = self._shared.to_unit(np.column_stack([inputs[name] for name in self._shared]))
        values = basis(self._anchors.terms, unit.clip(0, 1))
        spread = CommonCauses(values, fitted.loadings)
        change = error(layout, values @ fitted.mean.T, squares(values, fitted.loadings), spread)
        doubt = np.exp(values @ fitted.log_variance.T) + fitted.remainder
        return (prediction + change).plus(0, np.sqrt(doubt), correlation)

    @cached_property
    def _shared(self) -> ParameterSpace:
        """x, over the ranges of the richer runs."""
        return ParameterSpace({name: self.richer.space[name] for name in self.plain.space})

    @cached_property
    def _anchors(self) -> _Anchors:
        return _Anchors.of(len(self._shared))

    @cached_property
    def _design(self) -> Array:
        """Each anchor with each value of w, (anchors, nodes, inputs) in the richer unit cube."""
        space = self.richer.space
        extra = [name for name in space if name not in self._shared.names]
        columns = dict(zip(self._shared, self._anchors.unit.T[:, :, None], strict=True))
        if extra:
            # The middle of each slice of the prior gives its variance better than any point does.
            ranks = rankdata(qmc.Sobol(len(extra), rng=0).random(_NODES), axis=0)
            for name, chances in zip(extra, (ranks.T - 0.5) / _NODES, strict=True):
                columns[name] = space[name].to_unit(space[name].prior_quantile(chances))
        return np.stack(np.broadcast_arrays(*(columns[name] for name in space)), axis=-1)

    @cached_property
    def _summaries(self) -> Callable[[Layout], tuple[_Polynomials, LowRankCorrelation]]:
        known: dict[Surface, _Polynomials] = {}

        def summarise(outputs: Layout) -> tuple[_Polynomials, LowRankCorrelation]:
            surfaces = self.difference.surfaces(outputs)
            known.update({each: self._integrate(each) for each in surfaces if each not in known})
            values = self.difference.runs.select(outputs).output_array
            return (
                _Polynomials(*map(np.array, zip(*map(known.get, surfaces), strict=True))),
                error_correlation(values, self.difference.held_out(outputs)),
            )

        return by_layout(summarise)

    def _integrate(self, surface: Surface) -> _Polynomials:
        """One output's polynomials, which are far quicker to ask than its emulator at every w."""
        anchors, nodes, inputs = self._design.shape
        predicted = surface.predict(self._design.reshape(-1, inputs))
        means, variances = (each.reshape(anchors, nodes) for each in predicted)
        at_nodes, missed = self._anchors.fit(means)
        mean = at_nodes.mean(axis=1)
        variance = variances.clip(0).mean(axis=1)
        log_variance = np.log(np.maximum(variance, max(1e-3 * variance.mean(), 1e-300)))
        return _Polynomials(
            mean,
            (at_nodes - mean[:, None]) / np.sqrt(nodes),
            self._anchors.fit(log_variance)[0],
            (missed**2).mean() * anchors / (anchors - len(mean)),
        )
