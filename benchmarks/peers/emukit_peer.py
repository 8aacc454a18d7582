"""Runs in emukit's own environment: ``emukit_peer.py TASK.npz`` answers in that file.

For each case ``k`` the task has ``coarse_k`` and ``fine_k``, which are inputs with the value in the
last column, and ``test_k``. The model is emukit's linear one, on standardised values, with a
squared-exponential kernel at each level that has a length for each input. As in emukit's tutorial
the noise is fixed; the best of ``starts`` optimisations is kept.
"""

import sys
import warnings
from time import process_time

import GPy
import numpy as np
from emukit.multi_fidelity.convert_lists_to_array import convert_xy_lists_to_arrays
from emukit.multi_fidelity.kernels import LinearMultiFidelityKernel
from emukit.multi_fidelity.models import GPyLinearMultiFidelityModel

NOISE = 1e-6


def answer(coarse, fine, test, starts):
    """The mean and sd of the fine level at ``test``, and the CPU seconds of the fit."""
    centre, scale = coarse[:, -1].mean(), coarse[:, -1].std()
    inputs, values = convert_xy_lists_to_arrays(
        [each[:, :-1] for each in (coarse, fine)],
        [(each[:, -1:] - centre) / scale for each in (coarse, fine)],
    )
    start = process_time()
    kernels = [GPy.kern.RBF(test.shape[1], lengthscale=0.5, ARD=True) for _ in range(2)]
    model = GPyLinearMultiFidelityModel(inputs, values, LinearMultiFidelityKernel(kernels), 2)
    for level in model.mixed_noise.likelihoods_list:
        level.variance.fix(NOISE)
    model.optimize_restarts(starts, verbose=False, robust=True, max_iters=200)
    seconds = process_time() - start
    level = np.ones((len(test), 1), int)
    mean, variance = model.predict(np.hstack([test, level]), Y_metadata={"output_index": level})
    return {
        "mean": centre + scale * mean[:, 0],
        "sd": scale * variance[:, 0] ** 0.5,
        "fit": seconds,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    np.random.seed(0)  # noqa: NPY002 - GPy draws its restarts from the global generator
    task, answers = dict(np.load(sys.argv[1])), {}
    for case in range(task["cases"]):
        given = [task[f"{part}_{case}"] for part in ("coarse", "fine", "test")]
        found = answer(*given, int(task["starts"]))
        answers |= {f"{part}_{case}": value for part, value in found.items()}
    np.savez(sys.argv[1], **answers)
