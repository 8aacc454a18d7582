"""Plots of any study, each returned as a matplotlib Figure.

pyplot holds each figure, so that ``pyplot.show`` and notebooks display it. A program that makes
many should close them, or make them inside :func:`detached`.
"""

from discframe.plot.band import forecast
from discframe.plot.sheet import detached

__all__ = ["detached", "forecast"]
