"""A rainfall-runoff bucket model, full of thresholds.  simulate(X[n, 7]) -> Y[n, 8].

Snow lies below a threshold temperature, the soil spills above its capacity, and a fast channel
opens only when the groundwater passes a sill. Outputs are flows (mm) in a year of fixed weather.
"""

import numpy as np

RANGES = {
    "freezing": [-2, 3],
    "melt": [1, 6],
    "capacity": [40, 250],
    "wilting": [0.2, 0.9],
    "sill": [10, 90],
    "fast": [0.05, 0.5],
    "slow": [0.005, 0.06],
}
OUTPUTS = ["winter", "spring", "summer", "autumn", "flood", "drought", "snowpack", "overflow"]
TRUTH = [0.8, 3.1, 120, 0.55, 45, 0.22, 0.021]

_DAYS = np.arange(360)
_WARMTH = 7 - 11 * np.cos(2 * np.pi * (_DAYS - 15) / 360) + 3 * np.sin(0.7 * _DAYS)
_RAIN = 14 * np.maximum(np.sin(0.9 * _DAYS) * np.sin(0.23 * _DAYS + 1), 0)


def simulate(X):
    freezing, melt, capacity, wilting, sill, fast, slow = np.atleast_2d(np.asarray(X, float)).T
    snow, soil, ground = np.zeros(len(sill)), 0.7 * capacity, np.full(len(sill), 30.0)
    flows, deepest, overflow = [], 0, 0
    for warmth, rain in zip(_WARMTH, _RAIN):
        frozen = np.clip(0.5 + (freezing - warmth) / 2, 0, 1)
        thaw = np.minimum(snow, melt * np.maximum(warmth - freezing, 0))
        snow = snow + frozen * rain - thaw
        soil = soil + (1 - frozen) * rain + thaw
        soil = soil - 0.2 * max(warmth, 0) * np.minimum(soil / (wilting * capacity), 1)
        spill = np.maximum(soil - capacity, 0)
        quick = fast * np.maximum(ground + spill - sill, 0)
        flows.append(quick + slow * ground)
        soil, ground = soil - spill, ground + spill - flows[-1]
        deepest, overflow = np.maximum(deepest, snow), overflow + quick
    flows = np.array(flows)
    seasons = flows.reshape(4, 90, -1).sum(axis=1)
    return np.vstack([seasons, flows.max(axis=0), flows.min(axis=0), deepest, overflow]).T
