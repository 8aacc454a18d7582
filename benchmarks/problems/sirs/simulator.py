"""SIRS ODE: 950 S, 50 I, 0 R, read at t = 10.  simulate(X[n, 3]) -> Y[n, 3]."""

import numpy as np

RANGES = {"aSI": [0.1, 0.8], "aIR": [0.0, 0.5], "aSR": [0.0, 0.05]}
OUTPUTS = ["nS", "nI", "nR"]
# hmer's vignette gives nS and nR as intervals; here they are midpoint and width / 6.
TARGETS = {
    "nS": {"value": 615.5, "sd": 71 / 6},
    "nI": {"value": 169.0, "sd": 8.45},
    "nR": {"value": 210.0, "sd": 22 / 6},
}


def simulate(X, dt=0.05):
    a_si, a_ir, a_sr = np.atleast_2d(np.asarray(X, float)).T

    def rate(y):
        infect, recover, wane = a_si * y[0] * y[1] / 1000.0, a_ir * y[1], a_sr * y[2]
        return np.array([wane - infect, infect - recover, recover - wane])

    y = np.outer([950.0, 50.0, 0.0], np.ones_like(a_si))
    for _ in range(round(10 / dt)):
        k1 = rate(y)
        k2 = rate(y + dt / 2 * k1)
        k3 = rate(y + dt / 2 * k2)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + rate(y + dt * k3))
    return y.T
