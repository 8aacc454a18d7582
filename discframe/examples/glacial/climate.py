"""What the glacial models share: their forcing, their noise and how they are observed."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from discframe.core.errors import InputError, unknown
from discframe.core.parameter import Parameter
from discframe.core.space import ParameterSpace
from discframe.examples.glacial.orbit import LATEST_KA, OLDEST_KA, Orbit
from discframe.examples.glacial.priors import exponential, normal
from discframe.statespace.measuring import Normal, Outputs, Seen
from discframe.statespace.model import Inputs, State
from discframe.statespace.noise import Noise, Values
from discframe.statespace.sde import SDEModel

COMPONENTS = ("precession", "coprecession", "obliquity")

FORCINGS = MappingProxyType(
    {
        "forced": COMPONENTS,
        **{f"no {one}": tuple(each for each in COMPONENTS if each != one) for one in COMPONENTS},
        "unforced": (),
    }
)
"""The models whose Bayes factors weigh each component of the forcing, and the whole."""

Priors = Mapping[str, Parameter | tuple[float, float]]


class ClimateModel(SDEModel):
    """An SDE for the ice and what drives it, in steps of 100 years, observed through d18O.

    ::

        F = precession P + coprecession C + obliquity E
        d18o = offset + scale x + N(0, error²),   where x is the ice on a scale of about -1 to 1

    A subclass sets ``starts``, and writes :meth:`priors` and :meth:`drift`. Each state with a prior
    for ``NAME_noise`` has a diffusion of that size.

    Args:
        ages: When the outputs are, in ka.
        forcing: Which of the orbit's components act; none for an unforced model.
        orbit: By default, :meth:`Orbit.berger`.
        priors: Replacements, by input. An anomaly needs ``{"offset": (-1, 1)}``.

    Attributes:
        starts: The range of each state at the oldest age, in which it is uniform.
        middle: The ice for which x is zero.
        swing: The change in the ice that moves x by one.
    """

    dim, clock, step, precision = "age", -0.1, 0.01, np.float32

    starts: ClassVar[Mapping[str, tuple[float, float]]]
    middle: ClassVar[float] = 0.0
    swing: ClassVar[float] = 1.0

    def __init__(
        self,
        ages: ArrayLike = (0,),
        forcing: Sequence[str] = COMPONENTS,
        *,
        orbit: Orbit | None = None,
        priors: Priors | None = None,
    ) -> None:
        self.times, self.forcing = np.asarray(ages, float), _components(forcing)
        if not LATEST_KA <= self.labels.min() <= self.labels.max() <= OLDEST_KA:
            raise InputError(f"Ages must be in thousands of years, and at most {OLDEST_KA:,}.")
        self.orbit = orbit or (Orbit.berger() if self.forcing else None)
        weights = exponential(0.3), normal(0, 0.3), exponential(0.3)
        own: Priors = {
            **self.priors(),
            **{name: weights[COMPONENTS.index(name)] for name in self.forcing},
            "offset": (3, 5),
            "scale": (0.5, 2),
            "error": exponential(0.1),
        }
        self.space = space_of(own, priors)
        self._noisy = {name: f"{name}_noise" for name in self.starts if f"{name}_noise" in own}

    @abstractmethod
    def priors(self) -> Priors:
        """The inputs of the dynamics."""

    def components(self, time: Values) -> dict[str, Values]:
        """The components that act, at some times."""
        if self.orbit is None or not self.forcing:
            return {}
        values = self.orbit.at(time, self.arrays)
        return {name: values[COMPONENTS.index(name)] for name in self.forcing}

    def force(self, time: Values, inputs: Inputs) -> Values:
        """F."""
        return sum(inputs[name] * each for name, each in self.components(time).items())

    def initial(self, inputs: Inputs, noise: Noise) -> State:
        """Uniform within ``starts``."""
        return {name: noise.uniform(*ends) for name, ends in self.starts.items()}

    def guided_initial(
        self, inputs: Inputs, noise: Noise, seen: Sequence[Seen]
    ) -> tuple[State, Values]:
        """Draw the ice about the first d18O, since few uniform draws would meet a precise one."""
        state = self.initial(inputs, noise)
        if not (first := next((each for each in seen if each.output == "d18o"), None)):
            return state, 0.0
        slope, shock = inputs["scale"] / self.swing, noise.normal()
        sd = np.sqrt(inputs["error"] ** 2 + first.variance) / np.abs(slope)
        ice = self.middle + (first.value - inputs["offset"]) / slope + sd * shock
        low, high = self.starts["ice"]
        gain = np.log(np.sqrt(2 * np.pi) * sd / (high - low)) + shock * shock / 2
        return {**state, "ice": ice}, np.where((low <= ice) & (ice <= high), gain, -np.inf)

    def diffusion(self, state: State, time: Values, inputs: Inputs) -> State:
        """Constant."""
        return {name: inputs[size] for name, size in self._noisy.items()}

    def observe(self, state: State, time: Values, inputs: Inputs) -> Outputs:
        """More ice leaves the ocean heavier in oxygen-18."""
        slope = inputs["scale"] / self.swing
        level = inputs["offset"] - slope * self.middle
        return {"d18o": Normal(level + slope * state["ice"], inputs["error"])}


def _components(forcing: Sequence[str]) -> tuple[str, ...]:
    if isinstance(forcing, str):
        forcing = (forcing,)
    if not isinstance(forcing, Sequence):
        raise InputError(f"forcing must list components, or be () for none, not {forcing!r}.")
    for name in set(forcing) - set(COMPONENTS):
        raise InputError(f"In the forcing, {unknown('component', name, COMPONENTS)}")
    return tuple(name for name in COMPONENTS if name in forcing)


def space_of(own: Priors, replacements: Priors | None) -> ParameterSpace:
    """A model's inputs, with the user's priors in place of some."""
    for name in (replacements or {}).keys() - own.keys():
        raise InputError(f"In the priors, {unknown('input', name, list(own))}")
    return ParameterSpace({**own, **(replacements or {})})
