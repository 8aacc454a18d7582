"""The one clock by which discframe and its peers are timed."""

from time import process_time


def timed(function, budget=0.3):
    """The result, and the least CPU seconds over as many calls as ``budget`` seconds allow."""
    times = []
    while sum(times) < budget:
        start = process_time()
        result = function()
        times.append(process_time() - start)
    return result, min(times)
