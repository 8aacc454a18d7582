"""Runs one benchmark, and prints its table and then its figures as one line of JSON."""

import argparse
import json
from importlib import import_module

from threadpoolctl import threadpool_limits

NAMES = (
    "abc",
    "emulation",
    "features",
    "fields",
    "forecast",
    "matching",
    "paper",
    "running",
    "statespace",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("name", choices=NAMES)
    parser.add_argument("--quick", action="store_true", help="the same figures from less work")
    arguments = parser.parse_args()
    benchmark = import_module(f"benchmarks.{arguments.name}")
    with threadpool_limits(1):
        figures = benchmark.measure(arguments.quick)
    print(json.dumps(figures, allow_nan=False))
