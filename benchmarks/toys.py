"""Trivial simulators, in a module that a worker can import at no cost."""

import math
import time
from pathlib import Path


def quick_run(a, b):
    """Two outputs, at once."""
    return {"y": math.sin(9 * a) * math.cos(5 * b) + b, "z": a * b}


def busy_run(a, b):
    """The same, after 50 ms of this process's own time."""
    until = time.process_time() + 0.05
    while time.process_time() < until:
        pass
    return quick_run(a, b)


def logged_run(a, b):
    """The same after 20 ms, noting the run in ``made.log`` if there is one."""
    time.sleep(0.02)
    if (log := Path("made.log")).exists():
        with log.open("a") as file:
            file.write(f"{a!r} {b!r}\n")
    return quick_run(a, b)
