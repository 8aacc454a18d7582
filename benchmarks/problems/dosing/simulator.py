"""A drug in two compartments, with saturable clearance.  simulate(X[n, 6]) -> Y[n, 9].

Inputs are base-10 logarithms. Outputs are plasma levels (mg/l) at nine times (hours) after 500 mg
by mouth, and span many decades over the ranges.
"""

import numpy as np

RANGES = {
    "absorption": [-0.7, 0.5],
    "volume": [1.0, 1.8],
    "capacity": [1.2, 2.1],
    "saturation": [0.4, 1.4],
    "outward": [-1.5, -0.2],
    "inward": [-1.5, -0.2],
}
HOURS = [0.5, 1, 2, 4, 6, 9, 12, 18, 24]
OUTPUTS = [f"level{number}" for number in range(1, 10)]
TRUTH = [0.05, 1.45, 1.7, 0.85, -0.6, -0.9]


def simulate(X, dt=0.05):
    absorption, volume, capacity, saturation, outward, inward = 10 ** np.atleast_2d(X).T

    def rate(y):
        gut, plasma, tissue = y
        exchange = outward * plasma - inward * tissue
        cleared = capacity * plasma / (saturation * volume + plasma)
        return np.array([-absorption * gut, absorption * gut - cleared - exchange, exchange])

    y, levels = np.outer([500.0, 0, 0], np.ones(len(volume))), []
    for gap in np.diff(HOURS, prepend=0):
        for _ in range(round(gap / dt)):
            k1 = rate(y)
            k2 = rate(y + dt / 2 * k1)
            k3 = rate(y + dt / 2 * k2)
            y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + rate(y + dt * k3))
        levels.append(y[1] / volume)
    return np.array(levels).T
