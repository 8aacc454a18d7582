"""Plots of a discrepancy assessment."""
