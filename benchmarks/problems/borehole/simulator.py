"""Borehole water flow (Harper and Gupta 1983).  simulate(X[n, 8]) -> Y[n, 1]."""

import numpy as np

RANGES = {
    "rw": [0.05, 0.15],
    "ri": [100.0, 50000.0],
    "Tu": [63070.0, 115600.0],
    "Hu": [990.0, 1110.0],
    "Tl": [63.1, 116.0],
    "Hl": [700.0, 820.0],
    "Lb": [1120.0, 1680.0],
    "Kw": [9855.0, 12045.0],
}
OUTPUTS = ["flow"]
TARGETS = {"flow": {"value": 100.0, "sd": 1.0}}


def simulate(X):
    rw, ri, tu, hu, tl, hl, length, kw = np.atleast_2d(np.asarray(X, float)).T
    log = np.log(ri / rw)
    return (
        2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl))
    )[:, None]
