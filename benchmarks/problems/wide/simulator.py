"""Five-age-group SEIRS ODE with mostly within-group mixing.  simulate(X[n, 20]) -> Y[n, 30].

Outputs per age group: infectious at days 20, 45 and 90; recovered at days 45 and 120;
cumulative hospital admissions at day 120.
"""

import numpy as np

AGES = "ABCDE"
RANGES = {f"beta{a}": [0.22, 0.42] for a in AGES}
RANGES |= {f"gamma{a}": [0.09, 0.15] for a in AGES}
RANGES |= {f"hosp{a}": [0.01 * (k + 1), 0.03 * (k + 1)] for k, a in enumerate(AGES)}
RANGES |= {
    "mixing": [0.02, 0.12],
    "latent": [0.2, 0.4],
    "waning": [0.001, 0.006],
    "lockdown": [0.1, 0.5],
    "seeded": [0.004, 0.012],
}
READ = [("I", 20), ("I", 45), ("I", 90), ("R", 45), ("R", 120), ("H", 120)]
OUTPUTS = [f"{c}{t}{a}" for c, t in READ for a in AGES]
SIZE = np.array([2200.0, 2600.0, 2400.0, 1800.0, 1000.0])[:, None]
_NEAR = np.exp(-np.abs(np.subtract.outer(range(5), range(5)))) - np.eye(5)
_NEAR /= _NEAR.sum(1, keepdims=True)


def simulate(X, dt=0.5):
    p = np.atleast_2d(np.asarray(X, float)).T
    beta, gamma, hosp = p[:5], p[5:10], p[10:15]
    mixing, latent, waning, lockdown, seeded = p[15:]

    def rate(t, y):
        s, e, i, r, _ = y
        share = i / SIZE
        cut = 1 - lockdown / (1 + np.exp(-(t - 50) / 3))
        new = cut * beta * s * ((1 - mixing) * share + mixing * (_NEAR @ share))
        return np.array(
            [
                waning * r - new,
                new - latent * e,
                latent * e - gamma * i,
                gamma * i - waning * r,
                hosp * latent * e,
            ]
        )

    y, seen = np.zeros((5, 5, p.shape[1])), {}
    y[0], y[1] = SIZE * (1 - seeded), SIZE * seeded
    for step in range(round(120 / dt)):
        t = step * dt
        k1 = rate(t, y)
        k2 = rate(t + dt / 2, y + dt / 2 * k1)
        k3 = rate(t + dt / 2, y + dt / 2 * k2)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + rate(t + dt, y + dt * k3))
        if round(t + dt, 6) in (20, 45, 90, 120):
            seen[round(t + dt)] = y
    return np.vstack([seen[t]["SEIRH".index(c)] for c, t in READ]).T


_LO, _HI = np.array(list(RANGES.values())).T
TRUTH = _LO + (_HI - _LO) * (0.2 + 0.6 * (np.arange(1, 21) * 0.6180339887 % 1))
TARGETS = {
    o: {"value": round(float(v), 3), "sd": round(0.05 * float(v), 4)}
    for o, v in zip(OUTPUTS, simulate(TRUTH)[0])
}
