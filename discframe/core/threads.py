"""Keeping BLAS to one thread for small matrices."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401 - SciPy's BLAS must be loaded before the controller looks
from threadpoolctl import ThreadpoolController

_SMALL = 1000


@cache
def _controller() -> Any:
    return ThreadpoolController()


def threads_for(rows: int) -> AbstractContextManager[Any]:
    """Use one BLAS thread while working on matrices of few ``rows``.

    More gain nothing there, and on a busy machine they wait for each other, tenfold.
    """
    return _controller().limit(limits=1, user_api="blas") if rows < _SMALL else nullcontext()
