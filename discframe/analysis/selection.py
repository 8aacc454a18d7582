"""Choosing, from very many targets, the few that a wave should emulate."""

import numpy as np
from scipy.linalg import qr

from discframe.core.arrays import Index, divide
from discframe.core.runs import Runs
from discframe.core.wave import Wave, greedy_cover


def informative(wave: Wave, runs: Runs, most: int) -> Index:
    """The positions of up to ``most`` of a wave's targets, judged by the runs' own outputs.

    First come those that between them rule out every run that any target does. The rest are
    taken in turn for how much their misses add to those already chosen, by pivoted QR.
    """
    misfit = wave.misfit_of(runs)
    cover = greedy_cover(wave.target_scores(misfit) > 1)
    misses = np.nan_to_num(divide(misfit.miss, misfit.tolerance), posinf=0, neginf=0)
    # The arcsinh stops one wild run from making an output look informative.
    triangle, pivots = qr(np.arcsinh(misses / wave.cutoff), mode="r", pivoting=True)
    worthwhile = np.abs(triangle.diagonal()) > 0.01 * np.sqrt(len(runs))
    chosen = list(
        dict.fromkeys([*cover[: most // 2], *pivots[: len(worthwhile)][worthwhile], *cover])
    )
    chosen = list(dict.fromkeys([*chosen[:most], *pivots[: wave.nth]]))
    return np.sort(chosen)
