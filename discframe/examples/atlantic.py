"""The Atlantic's overturning as boxes of water, under two centuries of warming and melting.

The four boxes and their constants follow Zickfeld, Slawig and Rahmstorf (Ocean Dynamics 54,
2004). The forcing and the inputs' ranges are ours. So is the fifth box, which is after the idea
of Goldstein and Rougier (2009). Time is in years, volume in 1e17 m³, and flows are in Sv.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from attrs import frozen
from scipy.interpolate import CubicSpline

from discframe.core.arrays import Array
from discframe.core.layout import Layout
from discframe.core.space import ParameterSpace
from discframe_adapters import ODESimulator

SPACE = ParameterSpace(
    {
        "flow": (20.0, 31.0),  # k: the flow for a unit difference in density, 1e17 m³ a year
        "coupling": (15.0, 35.0),  # to the atmosphere, W / m² K
        "freshwater": (0.0, 0.04),  # f1: carried from the south to the tropics, Sv
        "melting": (0.0, 0.08),  # the growth of f2, which freshens the north, Sv a century
    }
)
EXTRA = ParameterSpace(
    {
        "detour": (0.0, 0.6),  # the share of the deep water that returns through the fifth box
        "fifth_melting": (0.0, 0.1),  # the growth of the fresh water that it gains, Sv a century
    }
)
YEARS = np.arange(0.0, 201.0, 5.0)
BOXES = ("south", "north", "tropics", "deep", "fifth")

SVERDRUPS = 3171.0  # in 1e17 m³ a year
EXPANSION, CONTRACTION, SALINITY = 1.7e-4, 8e-4, 35.0  # alpha (1/K), beta (1/psu) and S0 (psu)
VOLUMES = np.array([1.1, 0.4, 0.68, 0.0544, 0.3])
SOUTH_AIR, NORTH_AIR, TROPICAL_AIR, FIFTH_AIR = 6.6, 2.7, 11.7, 3.0  # T*, °C
NORTHERN_FRESHWATER = 0.065  # f2 at the start, Sv

_DEPTHS = np.array([3000, 3000, 1000, np.inf, 1000])  # metres; the deep box meets no air
_RELAXATION = 31_536_000 / (4000 * 1025 * _DEPTHS)  # a year, for each unit of coupling
_WARMING_PATTERN = (0.85, 1.1, 0.8)
_NEWTON_STEPS = 12


def overturning(state: Array, flow: Array, least: float = 0.0) -> Array:
    """The flow m = k (beta (S2 - S1) - alpha (T2 - T1)), in Sv, but no less than ``least``."""
    south_temperature, south_salinity, north_temperature, north_salinity = state[:4]
    salt, heat = north_salinity - south_salinity, north_temperature - south_temperature
    return np.asarray(np.maximum(SVERDRUPS * flow * (CONTRACTION * salt - EXPANSION * heat), least))


def four_boxes(
    time: Array,
    state: Array,
    flow: Array,
    coupling: Array,
    freshwater: Array,
    melting: Array,
    warming: float = 2.0,
    northern_freshwater: float = NORTHERN_FRESHWATER,
    south_air: float = SOUTH_AIR,
    north_air: float = NORTH_AIR,
    tropical_air: float = TROPICAL_AIR,
) -> Array:
    """The yearly change in each box's temperature and salinity, (states, runs).

    Water goes from the south through the tropics to the north, sinks, and returns at depth.
    ``warming`` is the world's, in K a century.
    """
    boxes = state.reshape(4, 2, -1)
    change = overturning(state, flow) / SVERDRUPS * (boxes[[3, 2, 0, 1]] - boxes)
    northward = northern_freshwater + melting * time / 100
    for box, loss in enumerate([freshwater, -northward, northward - freshwater]):
        change[box, 1] += SALINITY * loss / SVERDRUPS
    change /= VOLUMES[:4, None, None]
    for box, air in enumerate([south_air, north_air, tropical_air]):
        warmed = air + _WARMING_PATTERN[box] * warming * time / 100
        change[box, 0] += coupling * _RELAXATION[box] * (warmed - boxes[box, 0])
    return change.reshape(state.shape)


def five_boxes(
    time: Array,
    state: Array,
    flow: Array,
    coupling: Array,
    freshwater: Array,
    melting: Array,
    detour: Array,
    fifth_melting: Array,
) -> Array:
    """As :func:`four_boxes`, but some deep water reaches the south by way of a fifth box.

    That box is a Southern Ocean whose air stays at 3 °C, and which Antarctic ice freshens. With no
    ``detour`` it is cut off, and the other four behave as if it were not there.
    """
    deep, fifth = state[6:8], state[8:]
    exchange = detour * overturning(state, flow) / SVERDRUPS * (deep - fifth)
    four = four_boxes(time, state[:8], flow, coupling, freshwater, melting)
    four[:2] -= exchange / VOLUMES[0]
    change = exchange / VOLUMES[4]
    change[0] += coupling * _RELAXATION[4] * (FIFTH_AIR - fifth[0])
    change[1] -= SALINITY * fifth_melting * time / 100 / SVERDRUPS / VOLUMES[4]
    return np.vstack([four, change])


def balance(current: Array, given: Mapping[str, Any]) -> Array:
    """The state (10, runs) in which a steady ``current``, in Sv, leaves each box unchanged."""
    passing, detour = current / SVERDRUPS, given.get("detour", 0.0)

    def leaving(box: int, inflow: Array, entering: Array, air: Array | float) -> Array:
        exchange = given["coupling"] * _RELAXATION[box] * VOLUMES[box]
        return np.asarray((inflow * entering + exchange * air) / (inflow + exchange))

    def circuit(deep: Array) -> list[Array]:
        fifth = leaving(4, detour * passing, deep, FIFTH_AIR)
        south = leaving(
            0, passing, deep + detour * (fifth - deep), given.get("south_air", SOUTH_AIR)
        )
        tropics = leaving(2, passing, south, given.get("tropical_air", TROPICAL_AIR))
        return [
            south,
            leaving(1, passing, tropics, given.get("north_air", NORTH_AIR)),
            tropics,
            deep,
            fifth,
        ]

    # What sinks in the north is linear in the deep temperature, and must equal it.
    zero = np.zeros_like(current)
    cold, warm = circuit(zero)[1], circuit(zero + 1)[1]
    temperatures = circuit(cold / (1 - warm + cold))
    losses = [given["freshwater"], 0, given.get("northern_freshwater", NORTHERN_FRESHWATER), 0, 0]
    salinities = [SALINITY * (1 + loss / current) for loss in losses]
    return np.stack([temperatures, salinities], axis=1).reshape(10, -1)


def steady_state(given: Mapping[str, Any]) -> Array:
    """The stable state (10, runs) before any forcing; NaN if the circulation cannot last."""

    def excess(current: Array) -> Array:
        return overturning(balance(current, given), given["flow"], -np.inf) - current

    current = np.full(len(given["flow"]), 40.0)  # from above, Newton finds the stable root
    with np.errstate(all="ignore"):
        for _ in range(_NEWTON_STEPS):
            here = excess(current)
            current = np.maximum(current - here * 1e-6 / (excess(current + 1e-6) - here), 1e-3)
        found = (np.abs(excess(current)) < 1e-6) & (current > 1)
        return np.where(found, balance(current, given), np.nan)


@frozen(eq=False, repr=False)
class BoxModel(ODESimulator):
    """Starts each run from its own steady state, and reports ``overturning`` in Sv.

    Initial conditions, such as ``north_salinity``, are departures from that state.
    """

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        reported = ("time", np.zeros(len(self.times)), {"units": "Sv"})
        example = xr.Dataset({"overturning": reported}, {"time": self.times})
        object.__setattr__(self, "layout", Layout.of(example))

    def simulate(self, inputs: Mapping[str, Any], settings: Mapping[str, Any], seed: int) -> Any:
        """Solve every run."""
        starts = {
            f"initial.{state}": settings[f"initial.{state}"] + steady
            for state, steady in zip(
                self.initial, steady_state({**settings, **inputs}), strict=False
            )
        }
        states = super().simulate(inputs, {**settings, **starts}, seed)
        knots = self.settings["variation.flow"].time
        variation, offset = (
            CubicSpline(knots, settings[name], axis=-1)(self.times)
            for name in ("variation.flow", "offset.flow")
        )
        flow = inputs["flow"][:, None] * variation + offset
        return {"overturning": overturning(np.array(list(states.values())), flow)}


def _model(rates: Any, space: ParameterSpace, boxes: tuple[str, ...]) -> BoxModel:
    states = [f"{box}_{part}" for box in boxes for part in ("temperature", "salinity")]
    return BoxModel(rates, space, dict.fromkeys(states, 0.0), YEARS)


def simulator(space: ParameterSpace = SPACE) -> BoxModel:
    """The four-box model."""
    return _model(four_boxes, space, BOXES[:4])


def five_box_simulator() -> BoxModel:
    """The five-box model, over the inputs of ``SPACE`` and ``EXTRA``."""
    return _model(five_boxes, ParameterSpace({**SPACE.parameters, **EXTRA.parameters}), BOXES)
