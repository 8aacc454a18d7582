"""A study's observations, in the order in which a filter meets them."""

from typing import NamedTuple

import numpy as np

from discframe.core.errors import InputError, listing
from discframe.core.layout import Layout
from discframe.core.observations import Observations
from discframe.core.seeds import generator
from discframe.statespace.measuring import Seen, as_normal
from discframe.statespace.model import StateSpaceModel, on_host


class Schedule(NamedTuple):
    """What was seen at each of a model's times.

    Attributes:
        layout: The model's outputs.
        instants: The times, on its clock.
        seen: The observations at each.
        steps: How many of the times reach to the last observation.
    """

    layout: Layout
    instants: list[float]
    seen: list[tuple[Seen, ...]]
    steps: int

    @classmethod
    def of(cls, model: StateSpaceModel, observations: Observations) -> "Schedule":
        """Sort the observations, and refuse those that a filter cannot use."""
        tried, instants, errors = model.trial()[1], model.instants, observations.moments
        layout = model.layout_of(tried)
        if (observations.lower < observations.upper).any():
            raise InputError("A filter needs observed values, and some of these are intervals.")
        probe, each = generator().random(len(observations)), np.arange(len(observations))
        product = errors.structure.times(each[:1], each, each, probe[None, :, None]).ravel()
        if not np.allclose(product, errors.variances[0] * probe, rtol=1e-6, atol=0):
            raise InputError(
                "A filter needs independent observation errors. Put the part that is correlated "
                "in the model's state."
            )
        outputs, steps = np.divmod(observations.locate(layout), len(instants))
        names, seen = list(layout.grid.cells), [tuple[Seen, ...]()] * len(instants)
        # Sorted, so that the order of the observations has no effect on rounding.
        columns = np.array([errors.variances[0], errors.means[0], outputs, steps])
        for variance, value, output, step in columns.T[np.lexsort(columns)].tolist():
            seen[int(step)] += (Seen(names[int(output)], value, variance),)
        for number, (name, output) in enumerate(tried.items()):
            _check_errors(name, output, errors.variances[0][outputs == number])
        return cls(layout, instants, seen, int(steps.max()) + 1)

    def describe(self, step: int) -> str:
        """The observations at one step, such as ``flow[time=1913] = 456``."""
        cells, label = self.layout.grid.cells, self.layout.grid.label
        return listing(
            f"{label(cells[each.output][step])} = {each.value:g}" for each in self.seen[step]
        )


def _check_errors(name: str, output: object, variances: np.ndarray) -> None:
    if (normal := as_normal(output)) is None:
        if variances.any():
            raise InputError(
                f"The model gives {name!r} a distribution of its own, to which the observations' "
                "error cannot be added. Give them sd=0, or return a Normal."
            )
    elif not on_host(normal.sd).any() and not variances.all():
        raise InputError(
            f"{name!r} has no error, so no particle could match it. Give the observations an sd, "
            "or return a Normal with one."
        )
