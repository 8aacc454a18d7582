"""Reality as a reified model f*, whose emulator is that of f with its parts changed."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from attrs import evolve, field, frozen

from discframe.core.arrays import Array, group_rows
from discframe.core.dependence import Dependence
from discframe.core.derived import DerivedOutput
from discframe.core.designs import sobol, spread_out
from discframe.core.discrepancy import Discrepancy
from discframe.core.emulator import Emulator, FittedEmulator
from discframe.core.errors import InputError, instance, listing, unknown
from discframe.core.grid import PerOutput
from discframe.core.layout import Layout
from discframe.core.moments import Moments
from discframe.core.predictor import DirectPredictor, Predictor
from discframe.core.runs import Runs
from discframe.core.space import ParameterSpace
from discframe.discrepancy.external import ExternalDiscrepancy
from discframe.discrepancy.reified.link import Link
from discframe.discrepancy.reified.memory import by_layout
from discframe.discrepancy.reified.regression import GlobalForm, Regression
from discframe.emulators.bayes_linear import BayesLinearEmulator
from discframe.emulators.regression import DEGREES, Term, parse, polynomial, spell
from discframe.emulators.stochastic import StochasticEmulator

MOST_TERMS = 300

_LEAST_RUNS, _RUNS_PER_TERM = 64, 4
_DISCREPANCY = instance(Discrepancy, optional=True)


def _values(given: Any) -> list[Any]:
    return list(given.values()) if isinstance(given, Mapping) else [given]


def _check_judgement(what: str, judgement: object, inputs: Sequence[str] = ()) -> None:
    for part in judgement.parts if isinstance(judgement, Discrepancy) else [judgement]:
        if not isinstance(part, ExternalDiscrepancy):
            raise InputError(f"{what} must be an ExternalDiscrepancy, not {type(part).__name__}.")
        if part.matrix or any(
            callable(values) or set(getattr(values, "dims", ())) & set(inputs)
            for given in (part.sd, part.relative_sd, part.mean, part.scale)
            for values in _values(given)
        ):
            raise InputError(f"{what} can neither mix outputs nor depend on the inputs.")


@frozen(eq=False, repr=False)
class ReifiedDiscrepancy(Discrepancy):
    """Reality is a better model f*, (4.3). Add an ``ExternalDiscrepancy`` for the eps* of (4.2).

    ::

        f(x)     = sum a_j  g_j(x) + u(x)
        f*(x, w) = sum a*_j g_j(x) + gamma u(x) + delta u'(x) + u**(x, w),    a*_j = c_j a_j + v_j

    In g, each input's range is [-1, 1]: the intercept is the output in the middle of the space,
    and a slope is its change from there to an edge. u' is an independent copy of u. In a study,
    a and u are found from runs spread over the whole space; with too few, nothing is ruled out.

    Args:
        coefficients: How each a* differs from its a, as if that were an output: ``scale`` is c,
            and ``mean``, ``sd``, ``relative_sd`` and the correlation describe v. Different terms
            have independent v.
        by_term: Judgements that replace that one for some terms, such as ``"1"``, ``"a"`` or
            ``"a*b"``.
        gamma: The share of u that f* keeps, for all outputs or by variable.
        delta: The size of the new residual, relative to u; likewise.
        extra: u**, with w integrated out: an :class:`ExtraInput` for each w, or any discrepancy.
        intermediate: For structural reification, how f' differs from f: an
            :class:`IntermediateModel`, or any discrepancy. a and u are then those of E f'.
        terms: g: ``"constant"``, ``"linear"`` (the default), ``"quadratic"``, or a list.
        emulator: Your own source of g, a and u: a fitted ``BayesLinearEmulator`` with fixed
            ``terms`` and no ``transform``.
        predictor: Holds the runs. A study supplies it, through :meth:`bound_to`.
        mixed: Whether a later part mixes its outputs. A study supplies that too.
    """

    coefficients: Discrepancy = field(factory=ExternalDiscrepancy)
    by_term: Mapping[str, Discrepancy] = field(
        factory=dict, kw_only=True, validator=instance(Mapping)
    )
    gamma: PerOutput = field(default=1.0, kw_only=True)
    delta: PerOutput = field(default=0.0, kw_only=True)
    extra: Discrepancy | None = field(default=None, kw_only=True, validator=_DISCREPANCY)
    intermediate: Discrepancy | None = field(default=None, kw_only=True, validator=_DISCREPANCY)
    terms: str | Sequence[str] | None = field(default=None, kw_only=True)
    emulator: FittedEmulator | None = field(
        default=None, kw_only=True, validator=instance(FittedEmulator, optional=True)
    )
    predictor: Predictor | None = field(default=None, kw_only=True, repr=False)
    mixed: bool = field(default=False, kw_only=True, repr=False)
    reifies: bool = field(default=True, init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        _check_judgement("coefficients", self.coefficients)
        for term, judgement in self.by_term.items():
            _check_judgement(f"The judgement on the term {term!r}", judgement)
        for name in ("gamma", "delta"):
            for values in _values(getattr(self, name)):
                if np.asarray(values).dtype.kind not in "iuf" or (np.asarray(values) < 0).any():
                    raise InputError(f"{name} must be numbers, none negative, not {values!r}.")
        if self.emulator is not None and (self.terms or self.intermediate):
            raise InputError("With your own emulator, give neither terms nor an intermediate.")
        terms = self._named_terms
        if not len(terms) or (isinstance(terms, str) and terms not in DEGREES):
            raise InputError(f"terms must be {listing(DEGREES)} or a list, not {terms!r}.")

    @property
    def _named_terms(self) -> str | Sequence[str]:
        if self.emulator is None:
            return "linear" if self.terms is None else self.terms
        fitted = self.emulator.emulator
        fitted = fitted.emulator if isinstance(fitted, StochasticEmulator) else fitted
        if (
            not isinstance(fitted, BayesLinearEmulator)
            or fitted.terms == "auto"
            or (fitted.transform != "none" and not (fitted.prior and fitted.transform == "auto"))
        ):
            raise InputError(
                "Judgements on coefficients need a fixed basis and scale. Fit an emulator such as "
                "BayesLinearEmulator(terms='linear', transform='none')."
            )
        return fitted.terms

    def bound_to(self, predictor: Predictor) -> "ReifiedDiscrepancy":
        """This discrepancy, with a and u to be found from the runs of ``predictor``."""
        if predictor is self.predictor:
            return self
        bound = self._with(lambda part: part.bound_to(predictor), predictor=predictor)
        bound._judgements  # noqa: B018 - refuses a misspelt term before any run
        return bound

    def followed_by(self, later: Discrepancy) -> "ReifiedDiscrepancy":
        """This discrepancy, knowing whether ``later`` mixes its outputs."""
        return evolve(self, mixed=True) if not self.mixed and self._is_mixed_by(later) else self

    def _is_mixed_by(self, later: Discrepancy | None) -> bool:
        return later is not None and Dependence(later, self._source.layout).mixes

    def derive(self, *outputs: DerivedOutput) -> "ReifiedDiscrepancy":
        """The same judgements, for derived outputs too."""
        return self._with(
            lambda part: part.derive(*outputs),
            emulator=self.emulator.derive(*outputs) if self.emulator else None,
            predictor=self.predictor.derive(*outputs) if self.predictor else None,
        )

    def _with(
        self, change: Callable[[Discrepancy], Discrepancy], **others: Any
    ) -> "ReifiedDiscrepancy":
        extra = change(self.extra) if self.extra else None
        intermediate = change(self.intermediate) if self.intermediate else None
        return evolve(self, extra=extra, intermediate=intermediate, **others)

    def needs(self, outputs: Layout) -> Layout:
        """The outputs, and any others that ``extra`` and ``intermediate`` need."""
        for part in filter(None, (self.extra, self.intermediate)):
            outputs = part.needs(outputs)
        return outputs

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        """Go from f to f' if there is one, and from there to f*."""
        unit = self._space.to_unit(np.column_stack([inputs[name] for name in self._space]))
        if self.intermediate is not None:
            prediction = self.intermediate.apply(inputs, prediction)
        reified = self._links(prediction.layout)(unit, prediction)
        return reified if self.extra is None else self.extra.apply(inputs, reified)

    @property
    def _source(self) -> Predictor:
        if (source := self.emulator or self.predictor) is None:
            raise InputError(
                "A ReifiedDiscrepancy learns from runs. Use it in a study, give it a fitted "
                "emulator=, or call bound_to with one."
            )
        return source

    @property
    def _space(self) -> ParameterSpace:
        return self._source.space

    @cached_property
    def _judgements(self) -> dict[Term, Discrepancy]:
        names, named = self._space.names, self._named_terms
        terms = (
            polynomial(range(len(names)), DEGREES[named])
            if isinstance(named, str)
            else [tuple(sorted(parse(text, names))) for text in named]
        )
        if len(terms) > MOST_TERMS:
            raise InputError(f"Reification takes at most {MOST_TERMS} terms, not {len(terms):,}.")
        judgements = dict.fromkeys(terms, self.coefficients)
        for text, judgement in self.by_term.items():
            if (term := tuple(sorted(parse(text, names)))) not in judgements:
                known = [spell(each, names) for each in terms]
                raise InputError(f"In by_term, {unknown('term', text, known)}")
            judgements[term] = judgement
        for judgement in (self.coefficients, *self.by_term.values()):
            _check_judgement("A judgement on coefficients", judgement, names)
        return judgements

    @cached_property
    def _runs(self) -> Runs:
        """The runs from which a and u are found."""
        source = self._source
        count, runs = max(_LEAST_RUNS, _RUNS_PER_TERM * len(self._judgements)), source.runs
        if self.emulator is not None:
            return runs
        if isinstance(source, DirectPredictor) and source.simulator.fast and not runs.stochastic:
            # A design of its own keeps the discrepancy the same at every step of a study.
            return source.simulator.run(sobol(source.space, count), earlier=runs).successful()
        runs = runs.successful()
        distinct, group = group_rows(runs.space.to_unit(runs.input_array))
        return runs.take(np.isin(group, spread_out(distinct, count, distinct[:0])))

    @cached_property
    def _links(self) -> Callable[[Layout], Link]:
        return by_layout(self._link)

    def _link(self, outputs: Layout) -> Link:
        runs, terms = self._expected_runs(outputs), tuple(self._judgements)
        form: Emulator = GlobalForm(terms)
        fitted = self.emulator or FittedEmulator(
            StochasticEmulator(form) if runs.stochastic else form,
            runs,
            np.zeros(runs.output_array.shape),
        )
        regressions = [
            Regression.of(surface, terms, label)
            for surface, label in zip(fitted.surfaces(outputs), outputs.labels, strict=True)
        ]
        shares = [
            outputs.grid.spread(getattr(self, name), name, default)[outputs.cells]
            for name, default in (("gamma", 1.0), ("delta", 0.0))
        ]
        if (absent := ~np.isfinite(shares[0] + shares[1])).any():
            raise InputError(
                f"gamma or delta has no value for {listing(outputs.take(absent).labels, 4)}."
            )
        link = Link.of(runs, regressions, self._judgements, *shares)
        if link.correlation is None or not (self.mixed or self._is_mixed_by(self.extra)):
            return link
        # A sum's variance needs the correlation. Estimated from only the outputs asked about, it
        # would be shrunk by more or less as they are more or fewer.
        whole = self._source.layout
        among_all = link if np.array_equal(outputs.cells, whole.cells) else self._links(whole)
        assert among_all.correlation is not None
        return evolve(link, correlation=among_all.correlation.take(whole.locate(outputs)))

    def _expected_runs(self, outputs: Layout) -> Runs:
        """Some outputs of the runs, as f' is expected to give them if there is one."""
        runs = self._runs
        if not len(runs):
            return Runs.none(runs.space, outputs)
        needed = outputs if self.intermediate is None else self.intermediate.needs(outputs)
        values = Moments.exact(needed, runs.select(needed).output_array)
        if self.intermediate is not None:
            values = self.intermediate.apply(runs.space.columns(runs.input_array), values)
        return evolve(runs, layout=outputs, output_array=values.means[:, : len(outputs)])
