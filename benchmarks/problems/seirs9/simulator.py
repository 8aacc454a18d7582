"""SEIRS ODE with a piecewise-linear infection rate.  simulate(X[n, 9]) -> Y[n, 12].

Equations, ranges and targets are those stated in the hmer tutorial
(danny-sc.github.io/short_tutorial_hmer).  Fixed-step RK4, vectorised over runs.
"""

import numpy as np

RANGES = {
    "b": [1e-5, 1e-4],
    "mu": [1e-5, 1e-4],
    "beta1": [0.2, 0.3],
    "beta2": [0.1, 0.2],
    "beta3": [0.3, 0.5],
    "epsilon": [0.07, 0.21],
    "alpha": [0.01, 0.025],
    "gamma": [0.05, 0.08],
    "omega": [0.002, 0.004],
}
DAYS = [25, 40, 100, 200, 300, 350]
OUTPUTS = [f"{c}{t}" for c in "IR" for t in DAYS]
_VALUE = [115.88, 137.84, 26.34, 0.68, 29.55, 68.89, 125.12, 256.80, 538.99, 444.23, 371.08, 549.42]
_SD = [5.79, 6.89, 1.317, 0.034, 1.48, 3.44, 6.26, 12.84, 26.95, 22.21, 15.85, 27.47]
TARGETS = {o: {"value": v, "sd": s} for o, v, s in zip(OUTPUTS, _VALUE, _SD)}
TRUTH = [1 / (76 * 365), 1 / (76 * 365), 0.214, 0.107, 0.428, 1 / 7, 1 / 50, 1 / 14, 1 / 365]


def advance(X, y, start, stop, dt=0.5):
    """Move the state y[4, n] from day start to day stop."""
    b, mu, b1, b2, b3, eps, alpha, gamma, omega = np.ascontiguousarray(X.T)

    def rate(t, y):
        s, e, i, r = y
        n = s + e + i + r
        beta = b1 + (b2 - b1) * min(t / 100, 1) + (b3 - b2) * min(max((t - 180) / 90, 0), 1)
        new = beta * s * i / n
        return np.array(
            [
                b * n - new + omega * r - mu * s,
                new - (eps + mu) * e,
                eps * e - (gamma + mu + alpha) * i,
                gamma * i - (omega + mu) * r,
            ]
        )

    for step in range(round((stop - start) / dt)):
        t = start + step * dt
        k1 = rate(t, y)
        k2 = rate(t + dt / 2, y + dt / 2 * k1)
        k3 = rate(t + dt / 2, y + dt / 2 * k2)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + rate(t + dt, y + dt * k3))
    return y


def initial(n):
    return np.outer([900.0, 100.0, 0.0, 0.0], np.ones(n))


def simulate(X, dt=0.5):
    X = np.atleast_2d(np.asarray(X, float))
    y, out = initial(len(X)), np.empty((len(X), 12))
    for k, (start, stop) in enumerate(zip([0] + DAYS, DAYS)):
        y = advance(X, y, start, stop, dt)
        out[:, k], out[:, 6 + k] = y[2], y[3]
    return out
