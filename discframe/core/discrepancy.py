"""The base class of discrepancies, and several of them in turn."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
from attrs import frozen

from discframe.core.arrays import Array
from discframe.core.derived import DerivedOutput
from discframe.core.display import Described
from discframe.core.errors import InputError
from discframe.core.layout import Layout, Outputs
from discframe.core.moments import Moments
from discframe.core.predictor import DirectPredictor, Predictor
from discframe.core.simulator import Simulator
from discframe.core.space import Points


class Discrepancy(Described, ABC):
    """How reality differs from the simulator. A subclass writes :meth:`reality`.

    Attributes:
        predictor: Where :meth:`moments` finds f(x). A study's own discrepancy has one.
        reifies: Whether it replaces f itself with a better model, and so acts before any
            internal discrepancy is added.
    """

    predictor: Predictor | None = None
    reifies: bool = False

    @abstractmethod
    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        """The moments of the real system, if each point in turn were the right input.

        Build the answer with ``prediction.plus`` and ``prediction.times``.

        Args:
            inputs: Each input's value at each point.
            prediction: The moments of f(x). It may hold any few of the outputs, which
                ``prediction.layout`` names.
        """

    def moments(
        self,
        points: Points,
        outputs: Outputs = None,
        *,
        simulator: Simulator | Predictor | None = None,
    ) -> Moments:
        """Reality minus the simulator at each point, with f(x) taken at its expectation.

        Args:
            points: The inputs.
            outputs: Which outputs; all by default.
            simulator: A simulator to run, or a fitted emulator. A study's own discrepancy
                needs none.
        """
        predictor = simulator or self.predictor
        if predictor is None:
            raise InputError("This discrepancy belongs to no study, so moments needs simulator=.")
        if isinstance(predictor, Simulator):
            predictor = DirectPredictor(predictor, predictor.run(points))
        inputs = predictor.space.array(points)
        bound = self if simulator is None else self.bound_to(predictor)
        wanted = predictor.layout.select(outputs)
        predicted = predictor.predict_array(inputs, bound.needs(wanted))
        certain = Moments.exact(predicted.layout, predicted.means)
        reality = bound.apply(predictor.space.columns(inputs), certain)
        return reality.plus(-predicted.means).select(wanted)

    def needs(self, outputs: Layout) -> Layout:
        """The simulator's outputs on which reality's ``outputs`` depend, beginning with those.

        Only a discrepancy that mixes outputs overrides this. Its :meth:`reality` gives NaN for an
        output whose needs the prediction lacks.
        """
        return outputs

    def bound_to(self, predictor: Predictor) -> "Discrepancy":
        """This discrepancy for the latest runs. Only one that learns from them overrides it."""
        return self

    def followed_by(self, later: "Discrepancy") -> "Discrepancy":
        """This bound discrepancy, as a part that acts before ``later``. Most need not know."""
        return self

    @property
    def parts(self) -> tuple["Discrepancy", ...]:
        """The discrepancies that this one applies in turn; for most, just itself."""
        return (self,)

    def __add__(self, other: "Discrepancy") -> "Discrepancy":
        """Both discrepancies, with independent errors: this one is applied, and then the other."""
        return Chain((self, other)) if isinstance(other, Discrepancy) else NotImplemented

    def apply(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        """Call :meth:`reality`, and check its answer."""
        reality = self.reality(inputs, prediction)
        if not isinstance(reality, Moments) or np.shape(reality.means) != prediction.means.shape:
            raise InputError(
                f"{type(self).__name__}.reality must return Moments of the same "
                f"{prediction.means.shape} points and outputs as the prediction."
            )
        return reality

    def derive(self, *outputs: DerivedOutput) -> "Discrepancy":
        """This discrepancy, extended to new derived outputs. One that holds runs overrides it."""
        return self


class Composite(Discrepancy):
    """A discrepancy that is its :attr:`parts`, applied in turn."""

    @abstractmethod
    def _given(self) -> tuple[Discrepancy | None, ...]:
        """The parts, in the order in which they were given."""

    @property
    def parts(self) -> tuple[Discrepancy, ...]:
        """Each part, with those that reify the simulator first."""
        parts = (part for given in self._given() if given is not None for part in given.parts)
        return tuple(sorted(parts, key=lambda part: not part.reifies))

    def reality(self, inputs: Mapping[str, Array], prediction: Moments) -> Moments:
        """Apply each part in turn."""
        for part in self.parts:
            prediction = part.apply(inputs, prediction)
        return prediction

    def needs(self, outputs: Layout) -> Layout:
        """What the last part needs, and what the others need to give that."""
        for part in reversed(self.parts):
            outputs = part.needs(outputs)
        return outputs


@frozen(eq=False, repr=False)
class Chain(Composite):
    """What ``first + second`` gives."""

    links: tuple[Discrepancy, ...]

    def _given(self) -> tuple[Discrepancy, ...]:
        return self.links

    def bound_to(self, predictor: Predictor) -> "Chain":
        """Bind each part, and tell it what follows it."""
        parts = tuple(part.bound_to(predictor) for part in self.parts)
        return Chain(tuple(part.followed_by(Chain(parts[at:])) for at, part in enumerate(parts, 1)))

    def derive(self, *outputs: DerivedOutput) -> "Chain":
        """Extend each part to the new outputs."""
        return Chain(tuple(link.derive(*outputs) for link in self.links))
