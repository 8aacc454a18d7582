"""Stochastic models of the glacial cycles, and of the sediment cores that record them.

They follow Carson, Crucifix, Preston and Wilkinson (2018, 2019). Ages are in thousands of years
before 1950 (ka), and the models' own time is in units of 10,000 years, negative in the past.
"""

from discframe.examples.glacial.ages import AgeModel
from discframe.examples.glacial.climate import COMPONENTS, FORCINGS, ClimateModel
from discframe.examples.glacial.cores import read_core
from discframe.examples.glacial.models import CR14, PP12, SM91, T06
from discframe.examples.glacial.orbit import Orbit

__all__ = [
    "COMPONENTS",
    "CR14",
    "FORCINGS",
    "PP12",
    "SM91",
    "T06",
    "AgeModel",
    "ClimateModel",
    "Orbit",
    "read_core",
]
