"""A core whose ages are inferred along with the climate (Carson et al. 2019)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from discframe.core.errors import InputError
from discframe.examples.glacial.climate import ClimateModel, Priors, space_of
from discframe.examples.glacial.orbit import OLDEST_KA
from discframe.examples.glacial.priors import exponential, with_prior
from discframe.statespace.measuring import Outputs, Seen
from discframe.statespace.model import Inputs, State, StateSpaceModel
from discframe.statespace.noise import Noise, Values

_YEARS = 1000  # in a unit of age
_LEAST_LONG_GAP = 10
_MOST_DEPTH = 2000  # metres


class AgeModel(StateSpaceModel):
    """A climate model, seen at depths whose ages are uncertain.

    Sediment builds up as a Brownian motion with drift, and is compacted as it is buried. So the
    years taken to lay down a thickness u are inverse Gaussian::

        U = depth + compaction depth² / (1 - porosity)
        years ~ g(u), with mean u / sedimentation and shape u² / sedimentation_noise²

    The top of the core, at depth zero, has an age of zero. The state is the climate's and the
    ``age``, in ka. The outputs are ``d18o``, and ``date``: the age again, so that any slices that
    were dated can be observed, each with its own error. At least the deepest should be.

    Args:
        climate: The climate model. Its own ages are not used.
        depths: The slices' depths, in metres.
        priors: Replacements, by input. The usual rate, 4.5e-5 m a year, suits ODP677 and ODP846.
        long_gap: Where the time between two slices is over this many times the usual, and over
            10,000 years, the climate takes longer steps in place of more. Otherwise a few such
            particles keep all the others waiting. With ``math.inf`` every step is 100 years.
    """

    dim, clock, precision = "depth", -1.0, np.float32
    block = 2**16  # the slowest particle of each block takes many steps alone

    def __init__(
        self,
        climate: ClimateModel,
        depths: ArrayLike,
        *,
        priors: Priors | None = None,
        long_gap: float = 4.0,
    ) -> None:
        if not isinstance(climate, ClimateModel):
            raise InputError(f"An age model needs a climate model such as CR14(), not {climate!r}.")
        self.climate, self.times = climate, np.asarray(depths, float)
        if not 0 <= self.labels.min() <= self.labels.max() <= _MOST_DEPTH:
            raise InputError(f"Depths must be in metres, from 0 to {_MOST_DEPTH:,}.")
        if not long_gap >= 1:
            raise InputError(f"long_gap must be at least 1, not {long_gap!r}.")
        self.long_gap = long_gap
        own = {
            "sedimentation": with_prior(stats.gamma(180, scale=1 / 4e6)),
            "sedimentation_noise": exponential(1 / 500),
            "porosity": with_prior(stats.beta(45, 15)),
            "compaction": exponential(1 / 4000),
        }
        self.space = space_of({**climate.space.parameters, **own}, priors)
        self._deepest = float(self.labels[0])

    def _whole_core(self, inputs: Inputs) -> tuple[Values, Values]:
        """The mean and the shape of the deepest slice's age, in ka."""
        thickness = _decompacted(self._deepest, inputs).astype(float)
        shape = (thickness / inputs["sedimentation_noise"]) ** 2
        return thickness / inputs["sedimentation"] / _YEARS, shape / _YEARS

    def _with_climate(self, age: Values, inputs: Inputs, noise: Noise) -> State:
        # Beyond the orbit's table there is no forcing to give, so the particle fails.
        age = np.where((age >= 0) & (age <= OLDEST_KA), age, np.nan).astype(self.precision)
        return {**self.climate.initial(inputs, noise), "age": age}

    def initial(self, inputs: Inputs, noise: Noise) -> State:
        """The deepest slice's age is that of the whole core."""
        mean, shape = self._whole_core(inputs)
        root = _root(mean / shape, noise)
        age = np.where(noise.uniform() * (1 + root) < root, mean / root, mean * root)
        return self._with_climate(age, inputs, noise)

    def guided_initial(
        self, inputs: Inputs, noise: Noise, seen: Sequence[Seen]
    ) -> tuple[State, Values]:
        """If the deepest slice was dated, draw its age about that date."""
        if not (date := next((each for each in seen if each.output == "date"), None)):
            return super().guided_initial(inputs, noise, seen)
        mean, shape = self._whole_core(inputs)
        shock = noise.normal().astype(float)
        age = date.value + date.variance**0.5 * shock
        twice = np.log(shape * date.variance / age**3) - shape * (age / mean - 1) ** 2 / age
        return self._with_climate(age, inputs, noise), (twice + shock * shock) / 2

    def transition(
        self, state: State, start: float, end: float, inputs: Inputs, noise: Noise
    ) -> State:
        """Draw the next slice's age, and carry the climate on to it."""
        return self.guided_transition(state, start, end, inputs, noise, ())[0]

    def guided_transition(
        self,
        state: State,
        start: float,
        end: float,
        inputs: Inputs,
        noise: Noise,
        seen: Sequence[Seen],
    ) -> tuple[State, Values]:
        """The same, with the climate steered towards the slice's d18O."""
        before, clock = state["age"], self.climate.clock
        age = younger_age(before, -start, -end, inputs, noise)
        usual = (end - start) / _YEARS / inputs["sedimentation"]
        climate, log_weight = self.climate.guided_transition(
            {name: each for name, each in state.items() if name != "age"},
            clock * before,
            clock * age,
            inputs,
            noise,
            [each for each in seen if each.output == "d18o"],
            np.maximum((before - age) / np.maximum(self.long_gap * usual, _LEAST_LONG_GAP), 1),
        )
        return {**climate, "age": age}, log_weight

    def observe(self, state: State, time: float, inputs: Inputs) -> Outputs:
        """The climate model's d18O, and the age."""
        ice = np.where(np.isnan(state["age"]), np.nan, state["ice"])
        outputs = self.climate.observe(
            {**state, "ice": ice}, self.climate.clock * state["age"], inputs
        )
        return {**outputs, "date": state["age"]}


def _decompacted(depth: float, inputs: Inputs) -> Values:
    return depth + inputs["compaction"] * depth**2 / (1 - inputs["porosity"])


def _root(spread: Values, noise: Noise) -> Values:
    """R >= 1, where (r - 1)² / r is ``spread`` times a chi-squared draw (Michael et al. 1976)."""
    half = noise.normal() ** 2 * spread / 2
    return 1 + half + np.sqrt(half * (half + 2))


def younger_age(age: Values, depth: float, above: float, inputs: Inputs, noise: Noise) -> Values:
    """Draw the age of the slice at the depth ``above``, given the ``age`` of that at ``depth``.

    ::

        p(younger | age) = g(age - younger; U - U') g(younger; U') / g(age; U)

    This bridge can be drawn exactly, so no particle needs a weight for it.
    """
    rest = _decompacted(above, inputs)
    squeeze = inputs["compaction"] * (depth + above) / (1 - inputs["porosity"])
    layer = (depth - above) * (1 + squeeze)  # U - U', without the rounding of a difference
    root = _root(inputs["sedimentation_noise"] ** 2 * _YEARS / (layer * rest) * age, noise)
    typical = rest / layer
    lesser = noise.uniform() * (1 + typical) * (1 + 1 / root) < 1 + typical / root
    # The time above the slice, over that between the two. At the very top it is zero.
    ratio = np.where(rest > 0, np.where(lesser, typical / root, typical * root), 0)
    return age - age / (1 + ratio)
