"""Plots of state-space models."""
