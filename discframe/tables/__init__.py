"""Ranges, targets, observations, runs and points, read from tables as people save them."""

from discframe.tables.observations import read_observations
from discframe.tables.points import read_points
from discframe.tables.ranges import read_ranges
from discframe.tables.runs import read_runs, read_waves
from discframe.tables.series import read_series
from discframe.tables.targets import Targets, read_targets
from discframe.tables.writing import write_table

__all__ = [
    "Targets",
    "read_observations",
    "read_points",
    "read_ranges",
    "read_runs",
    "read_series",
    "read_targets",
    "read_waves",
    "write_table",
]
