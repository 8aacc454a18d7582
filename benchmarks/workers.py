"""Spreading a benchmark's independent cases over the cores."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from threadpoolctl import threadpool_limits
from tqdm import tqdm


def each(function, cases, fresh=True):
    """``function(*case)`` for each case in order, on one BLAS thread, in a ``fresh`` process."""
    with ProcessPoolExecutor(
        mp_context=get_context("spawn"), max_tasks_per_child=1 if fresh else None
    ) as pool:
        futures = [pool.submit(_on_one_thread, function, case) for case in cases]
        return [future.result() for future in tqdm(futures, disable=None, leave=False)]


def _on_one_thread(function, case):
    with threadpool_limits(1):
        return function(*case)
