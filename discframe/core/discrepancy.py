"""The base class of discrepancies."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from discframe.core.arrays import Array
from discframe.core.derived import DerivedOutput
from discframe.core.errors import InputError
from discframe.core.layout import Outputs
from discframe.core.moments import Moments
from discframe.core.predictor import DirectPredictor, Predictor
from discframe.core.simulator import Simulator
from discframe.core.space import Points


class Discrepancy(ABC):
    """How reality differs from the simulator. A subclass writes :meth:`reality`.

    Attributes:
        predictor: Where :meth:`moments` finds f(x). A study's own discrepancy has one.
    """

    predictor: Predictor | None = None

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
        predicted = predictor.predict(inputs, outputs)
        certain = Moments.exact(predicted.layout, predicted.means)
        return self.apply(predictor.space.columns(inputs), certain).plus(-predicted.means)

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
