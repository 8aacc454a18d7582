"""Four oscillators of the ice ages.

CR14 has the priors of Carson et al. (2019). The others are Crucifix's deterministic forms with
noise added, under priors of our own that centre on the published values. In each, a forcing of
about 0.46 P + 0.29 E is the published one.
"""

from types import MappingProxyType

import numpy as np
from scipy import stats

from discframe.core.errors import InputError
from discframe.examples.glacial.climate import ClimateModel, Priors
from discframe.examples.glacial.priors import about, exponential, normal, with_prior
from discframe.statespace.model import Inputs, State
from discframe.statespace.noise import Noise, Values


class CR14(ClimateModel):
    """A forced van der Pol oscillator, after Crucifix.

    ::

        ice'  = -(b0 + b1 ice + b2 (ice³ - ice) + delta fast + F)
        fast' = alpha delta (ice + fast - fast³ / 3)
    """

    starts = MappingProxyType({"ice": (-1.5, 1.5), "fast": (-2.5, 2.5)})

    def priors(self) -> Priors:
        """The published ones."""
        return {
            "b0": normal(0.4, 0.3),
            "b1": normal(0, 0.4),
            "b2": exponential(0.5),
            "delta": exponential(0.5),
            "alpha": with_prior(stats.gamma(10, scale=2)),
            "ice_noise": exponential(0.3),
            "fast_noise": exponential(0.5),
        }

    def drift(self, state: State, time: Values, inputs: Inputs) -> State:
        """The rates above."""
        ice, fast, delta = state["ice"], state["fast"], inputs["delta"]
        restoring = ice * (inputs["b2"] * (1 - ice * ice) - inputs["b1"])
        return {
            "ice": restoring - delta * fast - (inputs["b0"] + self.force(time, inputs)),
            "fast": inputs["alpha"] * delta * (ice + fast * (1 - fast * fast * (1 / 3))),
        }


class SM91(ClimateModel):
    """Ice, carbon dioxide and the deep ocean, after Saltzman and Maasch (1991).

    ::

        ice'    = -(ice + carbon + v ocean + F)
        carbon' = r carbon - p ocean - s carbon² - carbon³
        ocean'  = -q (ice + ocean)
    """

    starts = MappingProxyType({"ice": (-1.5, 1.5), "carbon": (-1.5, 1.5), "ocean": (-1.5, 1.5)})

    def priors(self) -> Priors:
        """Each constant is uncertain by half its published value."""
        published = {"p": 1, "q": 2.5, "r": 1.3, "s": 0.6, "v": 0.2}
        return {
            **{name: about(value, 0.5) for name, value in published.items()},
            **{f"{name}_noise": exponential(0.3) for name in self.starts},
        }

    def drift(self, state: State, time: Values, inputs: Inputs) -> State:
        """The rates above."""
        ice, carbon, ocean = state["ice"], state["carbon"], state["ocean"]
        return {
            "ice": -self.force(time, inputs) - ice - carbon - inputs["v"] * ocean,
            "carbon": carbon * (inputs["r"] - carbon * (inputs["s"] + carbon))
            - inputs["p"] * ocean,
            "ocean": -inputs["q"] * (ice + ocean),
        }


class _Switching(ClimateModel):
    """A model whose ice is never negative, and which is either ``melting`` (1) or not (0)."""

    def initial(self, inputs: Inputs, noise: Noise) -> State:
        """In either regime, with equal chances."""
        melting = (noise.uniform() < 0.5).astype(self.precision)
        return {**super().initial(inputs, noise), "melting": melting}

    def _switched(self, state: State, begins: Values, ends: Values) -> State:
        melting = np.maximum(begins, state["melting"] * ~ends)
        return {"ice": np.maximum(state["ice"], 0), "melting": melting}


class T06(_Switching):
    """Ice that grows until sea ice cuts off the snow, after Tziperman et al. (2006).

    ::

        ice' = (snow K - feedback ice) (1 - sea_ice melting) - K (ablation + F / 20),   K = 311.04

    Melting begins when the ice passes ``upper``, and ends when it falls below ``lower``.
    """

    starts = MappingProxyType({"ice": (3, 45)})
    middle, swing = 22.5, 22.5

    def priors(self) -> Priors:
        """Snow and ablation nearly balance, so each is uncertain by only a tenth."""
        return {
            "snow": about(0.26, 0.1),
            "feedback": about(0.175, 0.5),
            "sea_ice": with_prior(stats.beta(2.3, 2.7)),
            "ablation": about(0.23, 0.1),
            "upper": about(45, 0.15),
            "lower": about(3, 0.5),
            "ice_noise": exponential(0.3 * self.swing),
        }

    def drift(self, state: State, time: Values, inputs: Inputs) -> State:
        """The rate above."""
        snow = 311.04 * inputs["snow"] - inputs["feedback"] * state["ice"]
        loss = 311.04 * (inputs["ablation"] + self.force(time, inputs) / 20)
        return {"ice": snow * (1 - inputs["sea_ice"] * state["melting"]) - loss}

    def switch(self, state: State, time: Values, inputs: Inputs) -> State:
        """By the ice alone."""
        return self._switched(state, state["ice"] > inputs["upper"], state["ice"] < inputs["lower"])


class PP12(_Switching):
    """Ice that melts when it and the orbit pass a threshold, after Parrenin and Paillard (2012).

    ::

        ice' = -30 F* + (growth, or while melting: -melt - decay ice)
        Z = the sum over the components of NAME_trigger times each

    Each component is scaled to unit variance, and in F* the two of precession are also truncated
    below. Melting begins when Z + ice passes ``upper``, and otherwise ends when Z is below
    ``lower``. There is no unforced form, since it would stick at its threshold.
    """

    starts = MappingProxyType({"ice": (0, 120)})
    middle, swing = 69.0, 69.0

    _UNITS = MappingProxyType(
        {"precession": 0.8536269, "coprecession": 0.8536269, "obliquity": 1.094381}
    )

    def priors(self) -> Priors:
        """Most constants are uncertain by half their published values."""
        if not self.forcing:
            raise InputError("PP12 has no unforced form: without forcing it sticks at a threshold.")
        triggers = {
            "precession": about(14.6348, 0.5),
            "coprecession": normal(2.28061, 7),
            "obliquity": about(23.5162, 0.5),
        }
        return {
            "growth": about(9.7825, 0.5),
            "melt": about(7.469, 0.5),
            "decay": about(1.199, 0.5),
            "truncation": about(0.68034, 0.5),
            **{f"{name}_trigger": triggers[name] for name in self.forcing},
            "upper": about(122.918, 0.15),
            "lower": normal(3.10301, 7),
            "ice_noise": exponential(0.3 * self.swing),
        }

    def components(self, time: Values) -> dict[str, Values]:
        """With unit variance."""
        return {name: self._UNITS[name] * each for name, each in super().components(time).items()}

    def force(self, time: Values, inputs: Inputs) -> Values:
        """F*."""
        total, bend = 0.0, 2 * inputs["truncation"]
        for name, each in self.components(time).items():
            if name != "obliquity":
                below = each * (each < 0)
                each = (each + np.sqrt(bend * bend + below * below) - bend - 0.148) / 0.808
            total = total + inputs[name] * each
        return total

    def drift(self, state: State, time: Values, inputs: Inputs) -> State:
        """The rate above."""
        slowing = inputs["growth"] + inputs["melt"] + inputs["decay"] * state["ice"]
        return {
            "ice": inputs["growth"] - 30 * self.force(time, inputs) - state["melting"] * slowing
        }

    def switch(self, state: State, time: Values, inputs: Inputs) -> State:
        """By the ice and the orbit."""
        components = self.components(time).items()
        trigger = sum(inputs[f"{name}_trigger"] * each for name, each in components)
        begins = state["ice"] > inputs["upper"] - trigger
        return self._switched(state, begins, trigger < inputs["lower"])
