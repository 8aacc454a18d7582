"""What each public feature costs, on a usual input and on one ten times as large."""

import gc
from contextlib import chdir
from resource import RUSAGE_CHILDREN, getrusage
from tempfile import TemporaryDirectory
from time import process_time

from benchmarks.features import analyses, commands, emulators, plots, runs

QUICK_SHARE = 5
"""The quick sizes are this many times smaller."""

_LINE = "{:<28}{:<15}{:>7}{:>9}{:>9}{:>7}"

CASES = {
    name: case
    for module in (runs, emulators, analyses, plots, commands)
    for name, case in vars(module).items()
    if hasattr(case, "grows")
}


def measure(quick, names=CASES):
    """Time the cases that are named, by default all, and print each as it ends."""
    print(_LINE.format("feature", "what grows", "from", "seconds", "tenfold", "ratio"))
    figures = {}
    for name in names:
        case = CASES[name]
        size = case.size and max(case.size // QUICK_SHARE if quick else case.size, case.least)
        found = _figures(case, size)
        cells = (found.get(each, "") for each in ("seconds", "tenfold_seconds", "ratio"))
        print(_LINE.format(name, case.grows or "", size or "", *cells), flush=True)
        figures |= {f"{name}_{figure}": value for figure, value in found.items()}
    return figures


def _figures(case, size):
    usual = _seconds(case, size)
    if usual < 1 and case.__module__ != commands.__name__:
        usual = _seconds(case, size)  # the first call also pays for imports
    figures = {"seconds": round(usual, 3)}
    if size:
        large = _seconds(case, 10 * size)
        figures |= {"tenfold_seconds": round(large, 3), "ratio": round(large / usual, 1)}
    return figures


def _seconds(case, size):
    with TemporaryDirectory() as folder, chdir(folder):
        work = case(size) if size else case()
        gc.collect()  # or this case may pay for the garbage of the last
        began = _clock()
        work()
        return _clock() - began


def _clock():
    """The CPU seconds of this process, and of the children that have ended."""
    children = getrusage(RUSAGE_CHILDREN)
    return process_time() + children.ru_utime + children.ru_stime
