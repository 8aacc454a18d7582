"""One step of an ODE solver for many runs at once, each with its own time and step size.

States are (states, runs), and times and step sizes are (runs,).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.integrate import RK45

from discframe.core.arrays import Array

Rates = Callable[[Array, Array], Array]


class Step(NamedTuple):
    """An attempted step."""

    state: Array
    rate: Array  # at the new state
    error: Array
    curve: Sequence[Array]  # the change after a share s of the step is sum curve[j] s^(j + 1)


def _combine(weights: Sequence[float] | Array, stages: Sequence[Array]) -> Array:
    # Plain products rather than BLAS, so that no run's rounding depends on its neighbours.
    total = np.zeros_like(stages[0])
    for weight, stage in zip(weights, stages, strict=False):
        if weight:
            total += weight * stage
    return total


def dormand_prince(rates: Rates, time: Array, state: Array, rate: Array, size: Array) -> Step:
    """The explicit method of order 5(4) of Dormand and Prince, with SciPy's coefficients."""
    stages = [rate]
    for weights, share in zip(RK45.A[1:], RK45.C[1:], strict=True):
        stages.append(rates(time + share * size, state + size * _combine(weights, stages)))
    new = state + size * _combine(RK45.B, stages)
    stages.append(rates(time + size, new))
    curve = [size * _combine(weights, stages) for weights in RK45.P.T]
    return Step(new, stages[-1], size * _combine(RK45.E, stages), curve)


# RODAS, from Hairer and Wanner, Solving Ordinary Differential Equations II, section VI.4.
_GAMMA = 0.25
_SHARES = (0.0, 0.386, 0.21, 0.63, 1.0, 1.0)
_DRIFTS = (0.25, -0.1043, 0.1035, -0.0362, 0.0, 0.0)
_LAST = (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895)
_ADVANCE = (
    (1.544,),
    (0.9466785280815826, 0.2557011698983284),
    (3.314825187068521, 2.896124015972201, 0.9986419139977817),
    _LAST,
    (*_LAST, 1.0),
)
_COUPLING = (
    (-5.6688,),
    (-2.430093356833875, -0.2063599157091915),
    (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
    (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616),
    (
        8.083246795921522,
        -7.981132988064893,
        -31.52159432874371,
        16.31930543123136,
        -6.058818238834054,
    ),
)
_DENSE = (
    (
        10.12623508344586,
        -7.487995877610167,
        -34.80091861555747,
        -7.992771707568823,
        1.025137723295662,
    ),
    (
        -0.6762803392801253,
        6.087714651680015,
        16.43084320892478,
        24.76722511418386,
        -6.594389125716872,
    ),
)
_NUDGE = np.sqrt(np.finfo(float).eps)


def rosenbrock(rates: Rates, time: Array, state: Array, rate: Array, size: Array) -> Step:
    """An L-stable, linearly implicit method of order 4(3), for stiff systems."""
    jacobian = np.empty((state.shape[1], len(state), len(state)))
    floor = 1e-6 * np.abs(state).max(axis=0) + np.finfo(float).tiny ** 0.5
    for column, values in enumerate(state):
        nudged = state.copy()
        nudged[column] += _NUDGE * np.maximum.reduce(
            [np.abs(values), np.abs(size * rate[column]), floor]
        )
        jacobian[:, :, column] = ((rates(time, nudged) - rate) / (nudged[column] - values)).T
    # Looking beyond the step could find a pulse that has not begun.
    later = time + np.minimum(_NUDGE * np.maximum(np.abs(time), size), size)
    later = np.maximum(later, np.nextafter(time, np.inf))
    drift = size * (rates(later, state) - rate) / (later - time)
    system = np.eye(len(state)) / (_GAMMA * size[:, None, None]) - jacobian
    # A run whose system is singular gets NaN, and so a shorter step, without stopping the rest.
    singular = ~np.isfinite(np.linalg.slogdet(system).logabsdet)
    system[singular] = np.eye(len(state))
    inverse = np.linalg.inv(system)
    inverse[singular] = np.nan

    def solve(right: Array) -> Array:
        return np.asarray((inverse * right.T[:, None, :]).sum(axis=2).T)

    stages = [solve(rate + _DRIFTS[0] * drift)]
    for advance, coupling, share, weight in zip(
        _ADVANCE, _COUPLING, _SHARES[1:], _DRIFTS[1:], strict=True
    ):
        trial = state + _combine(advance, stages)
        right = rates(time + share * size, trial) + _combine(coupling, stages) / size
        stages.append(solve(right + weight * drift))
    new = trial + stages[-1]
    bend, twist = (_combine(weights, stages) for weights in _DENSE)
    return Step(
        new, rates(time + size, new), stages[-1], [new - state + bend, twist - bend, -twist]
    )
