"""Plots of emulators."""
