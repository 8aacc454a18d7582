"""Checks of your own subclasses, which say what to mend.

Each raises :class:`ConformanceError` with every problem that it found. None needs a test runner.
"""

from discframe.testing.analysis import check_analysis
from discframe.testing.discrepancy import check_discrepancy
from discframe.testing.emulator import check_emulator
from discframe.testing.perturbation import check_perturbation
from discframe.testing.problems import ConformanceError
from discframe.testing.simulator import check_simulator

__all__ = [
    "ConformanceError",
    "check_analysis",
    "check_discrepancy",
    "check_emulator",
    "check_perturbation",
    "check_simulator",
]
