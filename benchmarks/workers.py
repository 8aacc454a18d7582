"""Spreading a benchmark's independent cases over the cores."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from threadpoolctl import threadpool_limits
from tqdm import tqdm


def each(function, cases):
    """``function(*case)`` for every case, in order, with one BLAS thread in each process."""
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        futures = [pool.submit(_on_one_thread, function, case) for case in cases]
        return [future.result() for future in tqdm(futures, disable=None, leave=False)]


def _on_one_thread(function, case):
    with threadpool_limits(1):
        return function(*case)
