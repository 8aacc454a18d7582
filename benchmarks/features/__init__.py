"""What each public feature costs, on a usual input and on one ten times as large."""

from contextlib import chdir
from resource import RUSAGE_CHILDREN, getrusage
from tempfile import TemporaryDirectory
from time import process_time

import pandas as pd

from benchmarks.features import analyses, commands, emulators, plots, runs

QUICK_SHARE = 5
"""The quick sizes are this many times smaller."""

CASES = {
    name: case
    for module in (runs, emulators, analyses, plots, commands)
    for name, case in vars(module).items()
    if hasattr(case, "grows")
}


def measure(quick, names=CASES):
    """Time the cases that are named, by default all."""
    rows = {name: _row(CASES[name], quick) for name in names}
    table = pd.DataFrame.from_dict(rows, orient="index").astype({"size": "Int64"})
    print(table.astype(object).fillna("").to_string())
    return {
        f"{name}_{figure}": row[figure]
        for name, row in rows.items()
        for figure in ("seconds", "tenfold_seconds", "ratio")
        if row[figure] is not None
    }


def _row(case, quick):
    size = case.size and max(case.size // QUICK_SHARE if quick else case.size, case.least)
    small = _seconds(case, size)
    if small < 1 and case.__module__ != commands.__name__:
        small = _seconds(case, size)  # the first call also pays for imports
    large = _seconds(case, 10 * size) if size else None
    return {
        "grows": case.grows,
        "size": size,
        "seconds": round(small, 4),
        "tenfold_seconds": large and round(large, 4),
        "ratio": large and round(large / small, 1),
    }


def _seconds(case, size):
    with TemporaryDirectory() as folder, chdir(folder):
        work = case(size) if size else case()
        began = _clock()
        work()
        return _clock() - began


def _clock():
    """The CPU seconds of this process, and of the children that have ended."""
    children = getrusage(RUSAGE_CHILDREN)
    return process_time() + children.ru_utime + children.ru_stime
